# An in-process pytester run forgets the modules that it imported; these are slow to import again.
import ebo_faults.transport.switchboard
import pytest_ebo.scenarios.collector  # noqa: F401
