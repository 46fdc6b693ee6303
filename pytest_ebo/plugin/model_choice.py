"""Which model answers a run: its script, the test's cassette, or a live one behind a gate."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import pytest

from pytest_ebo.capture.route import Route
from pytest_ebo.errors import CassetteMismatch, SetupError
from pytest_ebo.model.source import ScriptSource
from pytest_ebo.plugin.live import is_live, open_gate, skip
from pytest_ebo.plugin.live.token_cap import budget_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pytest_ebo.capture.harness import Harness
    from pytest_ebo.capture.request import Request
    from pytest_ebo.evidence.run import Run
    from pytest_ebo.model.script import ScriptStep
    from pytest_ebo.plugin.live.cassettes import Cassette


class ModelChoice:
    """Gives each run of one test its route. A scripted run imports no relay and no cassette."""

    def __init__(self, item: pytest.Item, harness: Harness) -> None:
        self._item = item
        self._harness = harness
        self._mode: str = item.config.getoption("ebo_model")
        self._budget = budget_of(item.config)
        self._runs = 0

    def route(
        self, script: Sequence[ScriptStep] | None, request: Request, pinned_model: str | None
    ) -> Route:
        __tracebackhide__ = True
        self._runs += 1
        profile = self._harness.profile
        if is_live(self._item):
            return self._live(request, pinned_model)
        if not profile.supports("script"):
            skip(f"{self._harness.name} is live-only: {profile.capability('script').reason}")
        if script is not None:
            try:
                return Route(ScriptSource(script))
            except (TypeError, ValueError) as error:
                raise SetupError(f"script takes a list of steps: {error}") from None
        if not profile.supports("cassette"):
            reason = profile.capability("cassette").reason
            raise SetupError(
                f"this run has no script, and {self._harness.name} needs one: {reason}"
            )
        return self._cassette.replay(self._runs, request)

    def ended(self, route: Route, run: Run) -> None:
        """Take note of a sealed run. A replay that strayed fails the test, whatever its `check`."""
        __tracebackhide__ = True
        if route.source and route.source.kind == "cassette" and route.source.failure:
            raise CassetteMismatch(route.source.failure, run)
        if route.source is None:
            tokens = run.usage.tokens
            # Work that cannot be counted must not be a way round the cap.
            unknown = not tokens and run.terminal == "completed"
            self._budget.charge((self._budget.cap or 0) if unknown else tokens)
        if self._mode == "record" and run.terminal in ("failed", "interrupted"):
            self._cassette.recording.spoil(f"a run ended as {run.terminal}")

    @cached_property
    def _cassette(self) -> Cassette:
        from pytest_ebo.plugin.live.cassettes import Cassette

        return Cassette(self._item, self._harness)

    def _live(self, request: Request, pinned_model: str | None) -> Route:
        __tracebackhide__ = True
        from pytest_ebo.model.relay import Relay

        name, gate = self._harness.name, open_gate(self._harness, self._mode)
        model, credential = gate.model(pinned_model), gate.credential(self._harness)
        if reason := self._budget.exhausted():
            raise SetupError(reason)
        upstream = credential.upstream
        if self._mode != "record":
            return Route(Relay(upstream, self._budget) if upstream else None, model, credential)
        if upstream is None:
            raise SetupError(
                f"{name} cannot be recorded on its {credential.name} route, which goes straight to "
                "the provider. Only what passes through the relay, with an API key, can be."
            )
        recorder = self._cassette.recorder(upstream, self._budget, model, request)
        return Route(recorder, model, credential)
