"""The pytest plugin.

The modules here serve every test that uses it, and each package is one feature, with its hooks in
its `__init__.py`. Every pytest run loads the `_PARTS`, so they import nothing heavy until a test
needs it.
"""

import sys
from importlib import import_module

import pytest

from pytest_ebo import hooks
from pytest_ebo.plugin.imports import PlainImports

sys.meta_path.insert(0, PlainImports())

# Not `pytest_plugins`, for each of which pytest would search every installed distribution.
# The order counts: a later part's hook wrappers go around those of an earlier one.
_PARTS = [
    "pytest_ebo.harnesses",
    "pytest_ebo.plugin.fixtures",
    "pytest_ebo.plugin.selection",
    "pytest_ebo.plugin.bundle_output",
    "pytest_ebo.plugin.trials",
    "pytest_ebo.plugin.sweeps",
    "pytest_ebo.plugin.live",
    "pytest_ebo.plugin.live.token_cap",
    "pytest_ebo.plugin.scenarios",
    "pytest_ebo.plugin.queues",
    "pytest_ebo.plugin.remote",
    "pytest_ebo.plugin.results",
    "pytest_ebo.plugin.results.export",
]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)
    for name in _PARTS:
        if not pluginmanager.has_plugin(name):
            pluginmanager.register(import_module(name), name)
