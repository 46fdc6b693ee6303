"""Noting how each test ended: beside its bundles, and for `--ebo-export`.

A failure is put into safe words where the test ran, as only there is its environment known. The
process that hears every report joins each test's phases into one line of `report/results.py`.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_ebo.plugin.outcome import bundles_of
from pytest_ebo.plugin.selection import harness_of
from pytest_ebo.plugin.sweeps import swept_of
from pytest_ebo.plugin.tally import trial_of
from pytest_ebo.plugin.trail import TRAIL, bundle_root

if TYPE_CHECKING:
    from collections.abc import Generator

Line = dict[str, Any]

RECORDER = pytest.StashKey["Recorder"]()

_WORST_LAST = ("incomplete", "passed", "xpassed", "skipped", "xfailed", "error", "failed")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        recorder = config.stash[RECORDER] = Recorder(config)
        config.pluginmanager.register(recorder, "ebo-recorder")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    harness = harness_of(item)
    is_ours = bool(harness) or TRAIL in item.stash
    if is_ours or item.config.option.ebo_export:
        failed = call.excinfo and (report.failed or hasattr(report, "wasxfail"))
        text = _failure(item, call.excinfo) if call.excinfo and failed else None
        vars(report)["ebo_result"] = {"is_ours": is_ours, "harness": harness, "text": text}
    return report


class Recorder:
    """`lines` has every test's result if the run is to be exported, and is otherwise empty."""

    def __init__(self, config: pytest.Config) -> None:
        self.lines: list[Line] = []
        self._config = config
        self._exporting = bool(config.option.ebo_export)
        self._run_at = time.time()
        self._running: dict[tuple[str, object], Line] = {}
        self._harnesses: dict[str, str | None] = {}
        """Of each test that uses this plugin."""
        self._unwritten: list[str] = []
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(self._run_at))
        self._file_name = f"{stamp}-{os.urandom(4).hex()}.results.jsonl"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._exporting and not report.passed:
            outcome = "error" if report.failed else "skipped"
            self.lines.append(
                self._line(report.nodeid, outcome, phase="collection", text=_words(report))
            )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if verdict := getattr(report, "ebo_verdict", None):
            return self._add_verdict(report, verdict)
        key = report.nodeid, getattr(report, "node", None)
        facts, trial = getattr(report, "ebo_result", {}), trial_of(report)
        if key not in self._running:
            # A worker's death is reported by xdist, and a verdict is followed by a teardown.
            if not (facts or (self._exporting and report.failed)):
                return None
            harness = facts.get("harness")
            self._running[key] = self._line(report.nodeid, "incomplete", harness=harness)
        if facts.get("is_ours"):
            for test in (report.nodeid, trial["test"] if trial else report.nodeid):
                self._harnesses[test] = facts["harness"]
        _add_phase(self._running[key], report)
        if report.when not in ("setup", "call"):  # Teardown, or the death of a worker.
            self._finish(self._running.pop(key))
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for line in self._running.values():
            trails = (i.stash.get(TRAIL, None) for i in session.items if i.nodeid == line["test"])
            if trail := next(trails, None):
                line["bundles"] = [str(path) for path in trail.existing()]
            if line["outcome"] == "incomplete":
                line["text"] = "pytest was stopped during this test"
            self._finish(line)

    def _add_verdict(self, report: pytest.TestReport, verdict: dict[str, Any]) -> None:
        if self._exporting or report.nodeid in self._harnesses:
            outcomes = list(verdict["trials"].values())
            counts = {"passed": outcomes.count("passed"), "trials": len(outcomes)}
            undecided = verdict["verdict"] == "inconclusive"
            line = self._line(
                report.nodeid,
                "inconclusive" if undecided else _outcome(report),
                harness=self._harnesses.get(report.nodeid),
                duration=report.duration,
                verdict={**counts, "summary": verdict["summary"]},
            )
            self._finish(line)

    def _line(self, test: str, outcome: str, **facts: object) -> Line:
        blank = {"format": "ebo.result/v1", "test": test, "run_at": self._run_at, "duration": 0}
        return {**blank, "outcome": outcome, "bundles": [], **facts}

    def _finish(self, line: Line) -> None:
        if self._exporting:
            self.lines.append(line)
        if line["test"] not in self._harnesses:
            return
        root = bundle_root(self._config)
        paths = [path for path in map(Path, line["bundles"]) if path.is_relative_to(root)]
        relative = [path.relative_to(root).as_posix() for path in paths]
        self._unwritten.append(json.dumps({**line, "bundles": relative}) + "\n")
        # No directory exists before the first bundle, and a full disk fails a test by itself.
        with suppress(OSError), (root / self._file_name).open("a") as file:
            file.writelines(self._unwritten)
            self._unwritten.clear()


def _add_phase(line: Line, report: pytest.TestReport) -> None:
    line["duration"] += report.duration
    line["bundles"] = bundles_of(report) or line["bundles"]
    if trial := trial_of(report):
        line["trial"] = trial["number"]
    if swept := swept_of(report):
        line["swept"] = swept["result"]
    outcome = _outcome(report)
    if outcome not in _WORST_LAST or (outcome == "passed" and report.when != "call"):
        return
    if _WORST_LAST.index(outcome) > _WORST_LAST.index(line["outcome"]):
        line["outcome"] = outcome
        line["phase"] = report.when if report.when in ("setup", "teardown") else "call"
    text = getattr(report, "ebo_result", {}).get("text")
    if text := text or (trial and trial["reason"]) or _words(report):
        line["text"] = "\n\n".join(filter(None, (line.get("text"), text)))


def _outcome(report: pytest.TestReport) -> str:
    if trial := trial_of(report):
        return "error" if trial["outcome"] == "infrastructure" else trial["outcome"]
    if hasattr(report, "wasxfail"):
        return "xfailed" if report.skipped else "xpassed"
    return "error" if report.failed and report.when != "call" else report.outcome


def _words(report: pytest.TestReport | pytest.CollectReport) -> str:
    """What a report with no exception says: a reason to skip, or a plugin's own message."""
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    # Of a traceback, only the message: the rest may hold source and locals.
    crash = getattr(report.longrepr, "reprcrash", None)
    return (
        f"{crash.message}\n\n{crash.path}:{crash.lineno}" if crash else str(report.longrepr or "")
    )


def _failure(item: pytest.Item, caught: pytest.ExceptionInfo[BaseException]) -> str:
    trail = item.stash.get(TRAIL, None)
    bundles = trail.existing() if trail else []
    try:
        from pytest_ebo.report.failure import describe_failure

        return describe_failure(caught, bundles, item.config.rootpath)
    except Exception as error:  # The test may have damaged its bundle, or patched what this needs.
        return f"{caught.typename} [withheld: it could not be sanitised ({type(error).__name__})]"
