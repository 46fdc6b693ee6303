"""A test's verdict on its mocks, and what it prints about its bundles."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import pytest

from pytest_ebo.plugin.trail import TRAIL, Trail, bundle_root

if TYPE_CHECKING:
    from collections.abc import Generator
    from pathlib import Path

    from pytest_ebo.evidence.run import Run

BUNDLE_PROPERTY = "ebo_bundle"
TIMELINE_ROWS = 30
LISTED_BUNDLES = 5


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ebo").addoption(
        "--ebo-dir", metavar="DIR", help="keep bundles under DIR/runs (default: .ebo)"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A call that the plan did not expect fails the test, even if the agent swallowed it."""
    try:
        yield
    except BaseException as error:
        try:
            problems = _conclude(item, final=False)
        except Exception as second:  # The test's own exception must stay the one reported.
            problems = [str(second)]
        if problems and not isinstance(error, pytest.skip.Exception):
            error.add_note("\n" + "\n\n".join(problems))
        raise
    if problems := _conclude(item, final=True):
        pytest.fail("\n\n".join(problems), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    trail = item.stash.get(TRAIL, None)
    bundles = (
        {path: trail.copies.get(path, str(path)) for path in trail.existing()} if trail else {}
    )
    for kept in filter(None, bundles.values()):
        if (BUNDLE_PROPERTY, kept) not in item.user_properties:
            item.user_properties.append((BUNDLE_PROPERTY, kept))
    report = yield
    if report.failed and call.when != "teardown":
        for path, copy in list(bundles.items())[-LISTED_BUNDLES:]:
            report.sections.append(("ebo timeline", _describe(path, copy or path, report)))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_report_to_serializable(report: object) -> Generator[None, Any, Any]:
    """Undecodable output is kept as lone surrogates, and one of those would crash xdist."""
    data = yield
    return _encodable(data) if getattr(report, "longrepr", None) else data


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    bundles = sorted({path for report in reports for path in bundles_of(report)})
    if len(bundles) > LISTED_BUNDLES:
        root = shown_path(bundle_root(terminalreporter.config))
        terminalreporter.write_line(f"ebo: {len(bundles)} bundles under {root}")
    else:
        for path in bundles:
            terminalreporter.write_line(f"ebo: bundle {shown_path(path)}")


def bundles_of(report: object) -> list[str]:
    """The paths of the bundles that a test had made by the time of `report`."""
    properties = getattr(report, "user_properties", ())
    return [str(value) for name, value in properties if name == BUNDLE_PROPERTY]


def _encodable(data: Any) -> Any:
    if type(data) is str:
        return data.encode(errors="backslashreplace").decode()
    if type(data) is dict:
        return {key: _encodable(value) for key, value in data.items()}
    return type(data)(map(_encodable, data)) if type(data) in (list, tuple) else data


def _conclude(item: pytest.Item, *, final: bool) -> list[str]:
    trail = item.stash.get(TRAIL, None)
    if trail is None:
        return []
    trail.judged = trail.faults.problems(final=final) if trail.faults else []
    problems = trail.judged.copy()
    problems += trail.model.problems(final=final and not trail.cut_short) if trail.model else []
    if trail.faults and not trail.bundles and trail.faults.plan.names:
        # An agent that never started did not leave a completed run.
        agent_never_ran = "agent" in getattr(item, "fixturenames", ()) and not trail.faults.records
        if not agent_never_ran:
            _seal_mocks_only(trail)
    return problems


def _seal_mocks_only(trail: Trail) -> None:
    from pytest_ebo.capture.dependencies import seal_mocks_only

    assert trail.faults
    seal_mocks_only(*trail.begin(), trail.faults.plan, trail.faults.records)


def _describe(path: Path, kept: str | Path, report: pytest.TestReport) -> str:
    from pytest_ebo.errors import BundleError
    from pytest_ebo.evidence.run import Run
    from pytest_ebo.evidence.timeline import headline, render

    try:
        run = Run(path)
        lines = [headline(run), render(run, most=TIMELINE_ROWS), *map(str, run.gaps)]
        told = report.longreprtext.splitlines()
        lines += [finding for finding in _findings(run) if finding not in told]
    except BundleError as error:
        lines = [str(error)]
    return "\n".join(filter(None, [*lines, f"bundle: {shown_path(kept)}"]))


def _findings(run: Run) -> list[str]:
    """Assertions cut long values short, so here is each finding in full."""
    names = run.mocks if run.has("calls") else ()
    return [str(finding) for name in names for finding in run.recovery(name).findings]


def shown_path(path: str | Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
