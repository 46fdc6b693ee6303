"""Which harnesses a test runs on. The marker lists; the option filters, or else supplies."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterable

    from pytest_ebo.capture.harness import Harness


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ebo", "agents under faults").addoption(
        "--ebo-harness",
        action="append",
        default=[],
        metavar="NAME[,NAME]",
        help="run marked tests on these harnesses only, and unmarked ones on these",
    )
    parser.addini("ebo_harness", "the harnesses for tests that have no marker", type="args")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "harness(*names): run this test on each of these harnesses")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "ebo_harness" not in metafunc.fixturenames:
        return
    config, marker = metafunc.config, metafunc.definition.get_closest_marker("harness")
    names = (
        marker.args if marker else chosen_harnesses(config) or _split(config.getini("ebo_harness"))
    )
    if names:
        metafunc.parametrize("ebo_harness", list(dict.fromkeys(names)), indirect=True)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (chosen := chosen_harnesses(config)):
        return
    if problem := next(filter(None, (_unknown(config, name) for name in chosen)), None):
        raise pytest.UsageError(f"--ebo-harness: {problem}")
    # A misspelt name in a marker stays in, to fail at set-up rather than vanish.
    left_out = installed_harnesses(config.pluginmanager).keys() - set(chosen)
    config.hook.pytest_deselected(items=[item for item in items if harness_of(item) in left_out])
    items[:] = [item for item in items if harness_of(item) not in left_out]


@pytest.fixture
def ebo_harness(request: pytest.FixtureRequest) -> Harness:
    """The adapter that this test runs on."""
    harnesses = installed_harnesses(request.config.pluginmanager)
    if (name := getattr(request, "param", None)) is None:
        pytest.fail(
            'Say which harness runs this test: @pytest.mark.harness("claude"), --ebo-harness or '
            f"the ini option ebo_harness. Installed: {', '.join(sorted(harnesses))}.",
            pytrace=False,
        )
    if problem := _unknown(request.config, name):
        pytest.fail(problem, pytrace=False)
    return harnesses[name]


def installed_harnesses(plugins: pytest.PytestPluginManager) -> dict[str, Harness]:
    offers = reversed(plugins.hook.pytest_ebo_harnesses())
    return {harness.name: harness for offer in offers for harness in offer}


def harness_of(item: pytest.Item) -> str | None:
    """The name of the harness that a collected test runs on."""
    callspec = getattr(item, "callspec", None)
    return (
        str(callspec.params["ebo_harness"])
        if callspec and "ebo_harness" in callspec.params
        else None
    )


def _unknown(config: pytest.Config, name: object) -> str | None:
    from difflib import get_close_matches

    names = sorted(installed_harnesses(config.pluginmanager))
    if name in names:
        return None
    guess = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(name), names, 1))
    return f"No harness is named {name!r}.{guess} Installed: {', '.join(names)}."


def chosen_harnesses(config: pytest.Config) -> list[str]:
    return _split(config.getoption("ebo_harness"))


def _split(values: Iterable[str]) -> list[str]:
    return [name for value in values for name in value.replace(",", " ").split()]
