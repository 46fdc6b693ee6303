"""The format of `command_mocks` and `mcp_mocks`, and of the files that hold them."""

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from ebo_faults.source.admission import Admission
from ebo_faults.source.fields import Count, Name, Schema, Variables
from ebo_faults.source.nodes import Map
from ebo_faults.source.problems import Mark, Problem
from ebo_faults.source.responses import CommandResponse, ToolResponse
from ebo_faults.source.section import Section


def _executable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
        raise ValueError(
            f"must start with a letter or digit, then hold only those and . _ -, not {name!r}"
        )
    return name


class Command(Section):
    """A mock executable."""

    name: Annotated[str, AfterValidator(_executable)]
    responses: list[CommandResponse] = Field(min_length=1, description="The first match answers.")
    expect_calls: Count | None = Field(None, description="The exact number of calls.")


class Tool(Section):
    """A tool of a mock MCP server."""

    description: str = ""
    input_schema: Schema | None = Field(None, description="Advertised, not enforced.")
    responses: list[ToolResponse] = Field(min_length=1, description="The first match answers.")


class Server(Section):
    """A mock MCP server."""

    needs_one_of = ("tools", "fixtures", "command")

    name: Name
    tools: dict[str, Tool] = Field({})
    fixtures: Name | None = Field(None, description="A directory of tools as JSON files.")
    command: list[str] | None = Field(None, min_length=1, description="A real server to front.")
    env: Variables = Field({}, description="Variables for the real server.")


class Mocks(Section):
    """The mocks of an eval or of a task."""

    command_mocks: list[Command] | None = None
    mcp_mocks: list[Server] | None = None

    @classmethod
    def conflicts(cls, node: Map, admission: Admission) -> Iterator[Problem]:
        yield from repeated(node.get("command_mocks"), "name", fold_case=True)
        yield from repeated(node.get("mcp_mocks"), "name")


class EvalMocks(Mocks):
    """An eval, or a file of mocks alone, read for its mocks."""

    passed_over: ClassVar[tuple[str, ...]] = (
        *("name", "description", "skill", "version", "config", "tasks", "graders", "metrics"),
        *("hooks", "inputs", "tasks_from", "range", "baseline", "adversarial", "sweep"),
    )

    schema_version: str = Field("1.4", alias="schemaVersion", description='"2.0" for a scenario.')
    scenario: Name | None = Field(None, description="The scenario's name. Sequences need one.")


class TaskMocks(Mocks):
    """A task, read for its mocks."""

    passed_over: ClassVar[tuple[str, ...]] = (
        *("id", "name", "description", "tags", "enabled", "golden", "inputs", "expected"),
        *("timeout_seconds", "tool_timeout_seconds", "context_dir", "graders", "checkpoints"),
        *("requirements", "skill_directories", "instruction_files", "script", "allow", "sweep"),
        *("max_turns", "retries", "project_config", "env", "records"),
    )

    @classmethod
    def conflicts(cls, node: Map, admission: Admission) -> Iterator[Problem]:
        yield from super().conflicts(node, admission)
        if node.get("mcp_mocks") == []:
            message = "a task's `mcp_mocks` must not be empty; remove it to keep the eval's"
            yield Problem(node.at("mcp_mocks"), message)


def repeated(items: object, key: str, *, fold_case: bool = False) -> Iterator[Problem]:
    """A problem for each mapping among `items` whose `key` an earlier one already has."""
    seen: dict[str, Mark] = {}
    for item in items if isinstance(items, list) else ():
        if isinstance(item, Map) and key in item and (text := item.nodes[key].text):
            name = text.strip().lower() if fold_case else text.strip()
            if name in seen:
                yield Problem(item.at(key), f"the {key} `{text}` is already used at {seen[name]}")
            seen.setdefault(name, item.at(key))
