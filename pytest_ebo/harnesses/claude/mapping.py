"""Claude Code's frames and hook calls as uniform events."""

from collections.abc import Iterator

from pytest_ebo.evidence.events import Event, event
from pytest_ebo.evidence.projection import Journals
from pytest_ebo.harnesses.claude.tools import KINDS


def project(journals: Journals) -> Iterator[Event]:
    for record in journals("session"):
        if record.type in ("assistant", "user") and record.source == "runtime":
            for index, block in enumerate(record.payload["message"]["content"]):
                at = f"/message/content/{index}"
                match block:
                    case {"type": "text"} if record.type == "assistant":
                        yield event(
                            record, "message", actor="agent", content={"text": f"{at}/text"}
                        )
                    case {"type": "tool_use", "id": id, "name": name}:
                        yield event(
                            record,
                            "tool",
                            phase="before",
                            actor="agent",
                            operation=id,
                            content={"input": f"{at}/input"},
                            tool=name,
                            kind=KINDS.get(name, "mcp"),
                        )
                    case {"type": "tool_result", "tool_use_id": id}:
                        yield event(
                            record,
                            "tool",
                            phase="after",
                            actor="tool",
                            operation=id,
                            content={"output": f"{at}/content"},
                            status="failed" if block.get("is_error") else "completed",
                        )
