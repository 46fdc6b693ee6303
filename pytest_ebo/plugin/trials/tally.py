"""The trials of one test, added up: the pass rate, its interval, and one report of the verdict."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, Literal, TypedDict

import pytest

Outcome = Literal["passed", "skipped", "failed", "infrastructure"]

_WORST_LAST: tuple[Outcome, ...] = ("passed", "skipped", "failed", "infrastructure")
_Z = 1.959964  # 95% of a normal distribution lies within this many deviations.


class Trial(TypedDict):
    """`report.ebo_trial`, on each phase of a trial. Plain data, so that workers can send it."""

    test: str
    number: int
    trials: int
    min_pass: int
    outcome: Outcome
    reason: str
    """Why the infrastructure is to blame, if it is."""
    xfail: str | None
    """The reason of an `xfail` mark that applied."""
    strict: bool


def trial_of(report: object) -> Trial | None:
    """What `report` says about one phase of a trial. Its own `outcome` no longer does."""
    return getattr(report, "ebo_trial", None)


def wilson(passes: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a pass rate."""
    centre = passes + _Z**2 / 2
    spread = _Z * math.sqrt(passes * (total - passes) / total + _Z**2 / 4)
    low, high = ((centre + sign * spread) / (total + _Z**2) for sign in (-1, 1))
    return max(0.0, low), min(1.0, high)


class Tally:
    """The reports so far of one test's trials."""

    def __init__(self, first: Trial) -> None:
        self.test, self.trials, self.min_pass = first["test"], first["trials"], first["min_pass"]
        self.ended: dict[int, pytest.TestReport] = {}
        self.last: int | None = None
        """The trial whose outcome was the last to be known."""
        self._known: set[int] = set()
        self._telling: dict[int, tuple[Trial, pytest.TestReport]] = {}
        self._duration = 0.0

    def add(self, trial: Trial, report: pytest.TestReport) -> None:
        """Take one phase of one trial. The worst phase speaks for the trial."""
        number, rank = trial["number"], _WORST_LAST.index
        self._duration += report.duration
        earlier, _ = self._telling.get(number, (trial, report))
        worse = rank(trial["outcome"]) - rank(earlier["outcome"])
        if worse > 0 or (worse == 0 and report.when != "teardown"):
            self._telling[number] = trial, report
        if not report.passed and number not in self._known:
            self._known.add(number)
            self.last = number if len(self._known) == self.trials else None
        if report.when not in ("setup", "call"):
            self.ended[number] = report

    @property
    def complete(self) -> bool:
        return len(self.ended) == self.trials

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(self._telling[number][0]["outcome"] for number in self.ended)

    @property
    def verdict(self) -> Literal["passed", "failed", "inconclusive", "skipped"]:
        """Inconclusive means that the trials which could not be judged would have decided it."""
        counts = self.counts
        if counts["skipped"] == self.trials:
            return "skipped"
        if counts["passed"] >= self.min_pass:
            return "passed"
        return "failed" if self.trials - counts["failed"] < self.min_pass else "inconclusive"

    def __str__(self) -> str:
        counts = self.counts
        passes, judged = counts["passed"], counts["passed"] + counts["failed"]
        text = f"{passes} of {self.trials} trials passed, {self.min_pass} needed"
        if judged:
            low, high = wilson(passes, judged)
            text += f"; pass rate {passes / judged:.0%} (95% interval {low:.0%}-{high:.0%})"
        if counts["infrastructure"]:
            text += f"; {counts['infrastructure']} lost to infrastructure"
        return text + (f"; {counts['skipped']} skipped" if counts["skipped"] else "")

    def describe(self) -> dict[str, Any]:
        """`report.ebo_verdict`."""
        counts = self.counts
        judged = counts["passed"] + counts["failed"]
        return {
            "verdict": self.verdict,
            "summary": str(self),
            "min_pass": self.min_pass,
            "pass_rate": counts["passed"] / judged if judged else None,
            "interval": wilson(counts["passed"], judged) if judged else None,
            "trials": {report.nodeid: trial["outcome"] for trial, report in self._in_order()},
        }

    def lapses(self) -> list[str]:
        """One line for each trial that neither passed nor was skipped."""
        return [
            f"trial{trial['number']} {trial['outcome']}: {trial['reason'] or _gist(report)}"
            for trial, report in self._in_order()
            if trial["outcome"] in ("failed", "infrastructure")
        ]

    def reports(self) -> list[pytest.TestReport]:
        """The verdict as pytest expects a test: one report that decides, and its teardown."""
        last = self.ended[self.trials]
        file, line, name = last.location
        properties = [pair for _, r in sorted(self.ended.items()) for pair in r.user_properties]
        common: dict[str, Any] = {
            "nodeid": self.test,
            "location": (file, line, without_trial(name)),
            "keywords": last.keywords,
            "user_properties": [("ebo_trials", str(self)), *properties],
        }
        if hasattr(last, "node"):
            common["node"] = last.node
        decision = pytest.TestReport(
            when="setup" if self.verdict == "inconclusive" else "call",
            duration=self._duration,
            ebo_verdict=self.describe(),
            **self._decision(),
            **common,
        )
        return [
            decision,
            pytest.TestReport(outcome="passed", longrepr=None, when="teardown", **common),
        ]

    def _in_order(self) -> list[tuple[Trial, pytest.TestReport]]:
        return [self._telling[number] for number in sorted(self.ended)]

    def _decision(self) -> dict[str, Any]:
        trials, verdict = self._in_order(), self.verdict
        if verdict == "skipped":
            return {"outcome": "skipped", "longrepr": trials[0][1].longrepr}
        # An xfail mark is about the test, so it applies to the verdict.
        marked = [trial for trial, _ in trials if trial["outcome"] == verdict]
        expected = bool(marked) and all(trial["xfail"] is not None for trial in marked)
        xfail = {"wasxfail": marked[0]["xfail"]} if expected else {}
        if verdict == "passed" and expected and marked[0]["strict"]:
            return {"outcome": "failed", "longrepr": f"[XPASS(strict)] {self}"}
        if verdict == "passed":
            return {"outcome": "passed", "longrepr": None, **xfail}
        headline = str(self) if verdict == "failed" else f"inconclusive: {self}"
        return {
            "outcome": "skipped" if expected else "failed",
            "longrepr": "\n".join([headline, *self.lapses(), *self._details()]),
            **xfail,
        }

    def _details(self) -> list[str]:
        """The whole story of the first trial to go wrong in each way."""
        firsts: dict[tuple[str, str], str] = {}
        for trial, report in self._in_order():
            if trial["outcome"] != "passed" and report.longrepr:
                parts = [(f"trial{trial['number']}", report.longreprtext), *report.sections]
                story = "".join(f"\n--- {title} ---\n{text}" for title, text in parts)
                firsts.setdefault((trial["outcome"], _gist(report)), story)
        return list(firsts.values())


def without_trial(name: str) -> str:
    """The name or node id of a trial's test."""
    before, _, after = name.rpartition("trial")
    rest = after.lstrip("0123456789")
    if before.endswith("["):
        return before[:-1] if rest == "]" else before + rest[1:]
    return before[:-1] + rest


def _gist(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr or "").strip().partition("\n")[0]
