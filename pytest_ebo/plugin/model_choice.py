"""Which model answers a run."""

from collections.abc import Sequence

import pytest

from pytest_ebo.capture.harness import Harness
from pytest_ebo.capture.route import Route
from pytest_ebo.errors import SetupError
from pytest_ebo.evidence.run import Run
from pytest_ebo.model.script import ScriptStep
from pytest_ebo.model.source import ScriptSource


class ModelChoice:
    """Gives each run of one test its route."""

    def __init__(self, item: pytest.Item, harness: Harness) -> None:
        self._item = item
        self._harness = harness

    def route(self, script: Sequence[ScriptStep] | None, pinned_model: str | None) -> Route:
        __tracebackhide__ = True
        profile = self._harness.profile
        if not profile.supports("script"):
            pytest.skip(f"{self._harness.name} is live-only: {profile.capability('script').reason}")
        if script is None:
            raise SetupError("this run has no script")
        return Route(ScriptSource(script))

    def ended(self, route: Route, run: Run) -> None:
        """Take note of a sealed run."""
