"""The pytest plugin. Its modules import nothing heavy until a test uses one of its fixtures."""

import sys
from importlib import import_module

import pytest

from pytest_ebo import hooks
from pytest_ebo.plugin.imports import PlainImports

sys.meta_path.insert(0, PlainImports())

# Not `pytest_plugins`, for each of which pytest would search every installed distribution.
_PARTS = [
    "pytest_ebo.harnesses",
    "pytest_ebo.plugin.fixtures",
    "pytest_ebo.plugin.selection",
    "pytest_ebo.plugin.outcome",
    "pytest_ebo.plugin.trials",
    "pytest_ebo.plugin.sweeps",
    "pytest_ebo.plugin.live",
    "pytest_ebo.plugin.token_cap",
    "pytest_ebo.plugin.collect",
    "pytest_ebo.plugin.freeze",
    "pytest_ebo.plugin.remote",
    "pytest_ebo.plugin.results",
    "pytest_ebo.plugin.export",
]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hooks)
    for name in _PARTS:
        if not pluginmanager.has_plugin(name):
            pluginmanager.register(import_module(name), name)
