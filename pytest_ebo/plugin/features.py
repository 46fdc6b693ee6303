"""Loading the plugin's features only once a run needs them, so that other runs pay nothing."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Generator, Iterable

# The order counts: a later one's hook wrappers go around those of an earlier one.
FEATURES = [
    f"pytest_ebo.plugin.{name}"
    for name in (
        *("bundle_output", "trials", "sweeps", "live", "live.token_cap"),
        *("queues", "remote", "results", "results.export"),
    )
]
FIXTURES = frozenset({"faults", "model", "ebo_harness", "ebo_fault", "ebo_trial"})
MARKERS = frozenset({"faults", "fault_sweep", "live", "trials"})


def register(plugins: pytest.PytestPluginManager, modules: Iterable[str]) -> None:
    """Not through `pytest_plugins`, for each of which pytest would search every distribution."""
    for name in modules:
        if not plugins.has_plugin(name):
            plugins.register(import_module(name), name)


def load_features(config: pytest.Config) -> None:
    register(config.pluginmanager, FEATURES)


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    asked = option.ebo_export or option.ebo_freeze or option.ebo_max_tokens is not None
    # An xdist controller never sees the tests, and hears of them only in reports.
    distributed = config.getoption("dist", "no") != "no" or hasattr(config, "workerinput")
    if asked or distributed or config.getini("ebo_cassette_ignore"):
        load_features(config)


@pytest.hookimpl(wrapper=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, None, None]:
    yield  # The fault and then the trial end the id.
    if not _markers(metafunc.definition):
        return
    from pytest_ebo.plugin import sweeps, trials

    load_features(metafunc.config)
    sweeps.parametrize(metafunc)
    trials.parametrize(metafunc)


def pytest_collection_finish(session: pytest.Session) -> None:
    needed = False
    for item in session.items:
        markers, fixtures = _markers(item), getattr(item, "fixturenames", [])
        # The marker alone is enough: mocks that silently stayed away would let real programs run.
        if markers & {"faults", "fault_sweep"} and "faults" not in fixtures:
            fixtures.append("faults")
        needed = needed or bool(markers) or not FIXTURES.isdisjoint(fixtures)
    if needed:
        load_features(session.config)


def _markers(item: pytest.Item) -> set[str]:
    return {marker.name for marker in item.iter_markers() if marker.name in MARKERS}
