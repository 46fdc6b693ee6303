"""Hides what changes from one run to the next, so that two runs can be compared."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pytest_ebo.model.wire.base import Json, Wire

INSTRUCTION_ROLES = ("system", "developer")
IGNORED = "{{ebo:ignored}}"


class Sent(NamedTuple):
    """A text that the model was sent, masked."""

    role: str
    text: str


class Masks:
    """The masks of one attempt.

    A path becomes `{{ebo:label}}`, and is put back in a replayed reply. What a `volatile`
    pattern matches (its groups, if it has any) is dropped for good, and only from requests.
    """

    def __init__(self, paths: Mapping[str, Path], volatile: Iterable[str]) -> None:
        self._volatile = [re.compile(pattern, re.MULTILINE) for pattern in volatile]
        self._values: dict[str, str] = {}
        self._marks: dict[str, str] = {}
        for label, path in paths.items():
            # A name as short as /root or /usr says nothing of its owner, and turns up in prose.
            if len(path.parts) > 2:
                self._add(label, str(path), str(path.resolve()), json.dumps(str(path))[1:-1])
                self._add(f"{label}:slug", re.sub(r"[^A-Za-z0-9]", "-", str(path)))
        longest_first = "|".join(map(re.escape, sorted(self._marks, key=len, reverse=True)))
        self._paths = re.compile(rf"(?:{longest_first or '(?!)'})(?![A-Za-z0-9_])")
        # Each request repeats the whole conversation.
        self._mask = cache(self._mask_text)

    def request(self, wire: Wire, body: Json) -> list[Sent]:
        """All that a request shows the model, except for the model's own earlier replies."""
        tools = "\n".join(sorted(map(self._tool, body.get("tools") or ())))
        sent = [Sent("tools", tools)] if tools else []
        for _, group in groupby(wire.inputs(body), lambda item: bool(item.call_id)):
            # Tools that run side by side finish in any order.
            for item in sorted(group, key=lambda item: item.call_id):
                sent.append(Sent(item.role, self._mask(item.role, item.text)))
        return sent

    def hide(self, reply: Json) -> Json:
        """A reply without this attempt's paths."""
        return dict(_edit(reply, self._hide_paths))

    def restore(self, reply: Json) -> Json:
        """A recorded reply with this attempt's paths."""
        return dict(_edit(reply, self._restore_paths))

    def _add(self, label: str, *spellings: str) -> None:
        mark = f"{{{{ebo:{label}}}}}"
        self._values[mark] = spellings[0]
        for spelling in spellings:
            self._marks.setdefault(spelling, mark)

    def _hide_paths(self, text: str) -> str:
        text = re.sub("[\ud800-\udfff]", "\ufffd", text)  # YAML cannot hold half a character.
        return self._paths.sub(lambda match: self._marks[match[0]], text)

    def _restore_paths(self, text: str) -> str:
        return re.sub(r"\{\{ebo:[^{}]+\}\}", lambda mark: self._values.get(mark[0], mark[0]), text)

    def _mask_text(self, role: str, text: str) -> str:
        text = self._hide_paths(text)
        for pattern in self._volatile:
            text = pattern.sub(_ignore, text)
        if role in INSTRUCTION_ROLES:
            return "\n".join(line.rstrip() for line in text.strip().split("\n"))
        return text

    def _tool(self, tool: Json) -> str:
        name = str(tool.get("function", tool).get("name") or tool.get("type"))
        # A built-in tool's description is the harness's affair. An MCP tool's is the test's.
        if not name.startswith("mcp__"):
            return name
        described = self.hide({key: tool[key] for key in tool.keys() - {"cache_control"}})
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()
        return f"{name} (definition {digest[:8]})"


MasksFor: TypeAlias = Callable[[Mapping[str, Path]], Masks]
"""Makes the masks, once the attempt's paths are known."""


def _ignore(match: re.Match[str]) -> str:
    text, position = "", match.start()
    for group in range(1, match.re.groups + 1) or [0]:
        if match.start(group) >= position:
            text += match.string[position : match.start(group)] + IGNORED
            position = match.end(group)
    return text + match.string[position : match.end()]


def _edit(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """`value` with every string changed."""
    if isinstance(value, dict):
        return {name: _edit(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_edit(item, change) for item in value]
    if not isinstance(value, str):
        return value
    if key == "arguments":  # JSON in a string, where a path may need escapes
        with suppress(ValueError):
            before = json.loads(value)
            after = _edit(before, change)
            return value if after == before else json.dumps(after, ensure_ascii=False)
    return change(value)
