from importlib import import_module

# An in-process pytester run forgets the modules that it imported; these are slow to import again.
for module in ("ebo_faults.transport.switchboard", "pytest_ebo.plugin.scenarios.tasks"):
    import_module(module)
