"""The pytest plugin.

Every pytest run loads the `_CORE`, so it imports nothing heavy. The packages here are features,
each with its hooks in its `__init__.py`; `features.py` loads them for a run that uses the plugin.
"""

import sys

import pytest

from pytest_ebo import hooks
from pytest_ebo.plugin.imports import PlainImports

sys.meta_path.insert(0, PlainImports())

_CORE = [
    "pytest_ebo.harnesses",
    "pytest_ebo.plugin.features",
    "pytest_ebo.plugin.fixtures",
    "pytest_ebo.plugin.selection",
    "pytest_ebo.plugin.scenarios",
    "pytest_ebo.plugin.options",
]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    from pytest_ebo.plugin.features import register

    pluginmanager.add_hookspecs(hooks)
    register(pluginmanager, _CORE)
