"""Turns each task into an ordinary test function, so that fixtures, marks and hooks all apply."""

import re
from collections.abc import Callable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest

from ebo_faults import Faults
from ebo_faults.source import SourceError
from ebo_faults.source.admission import warn
from pytest_ebo.plugin.agent import Agent
from pytest_ebo.plugin.collect import installed_graders
from pytest_ebo.plugin.selection import chosen_harnesses, installed_harnesses
from pytest_ebo.scenarios.case import Case
from pytest_ebo.scenarios.load import Scenario, load_scenario

_MARK_NAME = re.compile(r"[^\W_][\w.+/-]*")
# As marks these would change how a test runs, and a tag is only a label. (`live` is let through.)
_NOT_LABELS = frozenset(
    {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"}
    | {"harness", "faults", "trials", "fault_sweep", "timeout", "anyio", "asyncio"}
)


class ScenarioFile(pytest.Module):
    """An eval file, standing in for a module of test functions."""

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        self.obj = ModuleType(self.path.name)
        self.obj.__file__ = str(self.path)
        cases = self._load().cases
        self._register({tag for case in cases for tag in _labels(case)})
        for case in cases:
            name, test = case.task.id, _test_function(case, self._harnesses(case))
            vars(self.obj)[name] = test
            for item in self.ihook.pytest_pycollect_makeitem(collector=self, name=name, obj=test):
                item.extra_keyword_matches.update(case.task.tags)
                yield item

    def _load(self) -> Scenario:
        plugins = self.config.pluginmanager
        try:
            scenario = load_scenario(
                self.path, installed_graders(plugins), installed_harnesses(plugins)
            )
        except SourceError as error:
            raise self.CollectError(str(error)) from None
        if scenario.is_task:  # Without its eval's mocks, it would run the real programs.
            raise self.CollectError(
                f"{self.path} is a task; collect the eval that lists it, and choose it with -k"
            )
        warn(scenario.warnings)
        return scenario

    def _harnesses(self, case: Case) -> list[str]:
        """Those that the file lists, unless it was asked for by itself, on others only."""
        listed, chosen = case.config.harness or [], chosen_harnesses(self.config)
        by_itself = len(self.config.args) == 1 and self.session.isinitpath(self.path)
        return chosen if by_itself and chosen and set(chosen).isdisjoint(listed) else listed

    def _register(self, labels: set[str]) -> None:
        known = {re.split("[:(]", line)[0].strip() for line in self.config.getini("markers")}
        for label in sorted(labels - known):
            self.config.addinivalue_line("markers", f"{label}: a tag in a scenario file")


def _test_function(case: Case, harnesses: list[str]) -> Callable[[Agent, Faults], None]:
    def test(agent: Agent, faults: Faults) -> None:
        __tracebackhide__ = True
        case.run(agent, faults)

    mark = case.task.node.mark
    written_at = test.__code__.replace(co_filename=str(mark.path), co_firstlineno=mark.line)
    attributes: dict[str, Any] = {
        "__test__": True,
        "case": case,
        "pytestmark": list(_marks(case, harnesses)),
        "place_as": SimpleNamespace(__code__=written_at),  # Reports then point into the file.
    }
    vars(test).update(attributes)
    test.__doc__ = case.task.description or case.task.name
    return test


def _marks(case: Case, harnesses: list[str]) -> Iterator[pytest.MarkDecorator]:
    yield from (getattr(pytest.mark, label) for label in _labels(case))
    if harnesses:
        yield pytest.mark.harness(*harnesses)
    if case.config.trials_per_task > 1:
        yield pytest.mark.trials(case.config.trials_per_task)
    if not case.task.enabled:
        yield pytest.mark.skip(reason="enabled: false")


def _labels(case: Case) -> list[str]:
    return [tag for tag in case.task.tags if _MARK_NAME.fullmatch(tag) and tag not in _NOT_LABELS]
