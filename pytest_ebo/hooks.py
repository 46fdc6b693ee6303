"""Hooks for other plugins and for a conftest.py, and what has been offered through them."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    import pytest

    from pytest_ebo.capture.harness import Harness
    from pytest_ebo.scenarios import Grader


def pytest_ebo_harnesses() -> Iterable[Harness]:
    """Offer harnesses, to be chosen by their `name`. Of two with one name, the later wins."""
    raise NotImplementedError


def pytest_ebo_graders() -> Mapping[str, type[Grader]]:
    """Offer graders to scenario files, by their `type`. Of two with one name, the later wins."""
    raise NotImplementedError


def installed_harnesses(plugins: pytest.PytestPluginManager) -> dict[str, Harness]:
    offers = reversed(plugins.hook.pytest_ebo_harnesses())
    return {harness.name: harness for offer in offers for harness in offer}


def installed_plugins() -> pytest.PytestPluginManager:
    """Every installed plugin, for callers that have no pytest session or conftest.py."""
    import pytest

    plugins = pytest.PytestPluginManager()
    plugins.hook.pytest_addhooks.call_historic(kwargs={"pluginmanager": plugins})
    plugins.load_setuptools_entrypoints("pytest11")
    return plugins
