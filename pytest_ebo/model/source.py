"""What stands behind the endpoint in one attempt, and what the attempt tells it."""

from abc import ABC
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from pytest_ebo.model.script import Action, Script, ScriptStep, ToolCall


@dataclass
class Session:
    """An attempt, as its model source sees it."""

    translate: Callable[[Action], ToolCall]
    """Spells an action as a call to one of the harness's tools."""
    paths: Mapping[str, Path]
    """The paths that change with every attempt, by label."""
    log: Callable[[dict[str, Any]], None]
    """Takes one small record for each exchange."""
    abort: Callable[[str], None]
    """Ends the attempt now, for this reason."""
    over_budget: Callable[[str], None]
    """Ends the attempt because the token cap is reached."""


class ModelSource(ABC):
    """Answers the model requests of one attempt."""

    kind: ClassVar[Literal["script", "cassette", "live"]]
    failure: str | None = None
    """Why the source ended the attempt, if it did."""

    def finish(self, completed: bool) -> list[str]:
        """The problems of the attempt, once it has ended."""
        if self.failure:
            return [self.failure]
        return self.left_over() if completed else []

    def left_over(self) -> list[str]:
        """What a completed attempt should have used, and did not."""
        return []


class ScriptSource(ModelSource):
    """Replies from a script."""

    kind = "script"

    def __init__(self, steps: Iterable[ScriptStep]) -> None:
        self.script = Script(steps)

    def left_over(self) -> list[str]:
        if not (steps := self.script.remaining):
            return []
        listed = ", ".join(map(repr, steps))
        return [f"The script has {len(steps)} of {len(self.script.steps)} steps unused: {listed}."]
