"""Claude Code's tools: how a script's actions are spelled, and what kind each tool is."""

import re
from pathlib import Path

from pytest_ebo.evidence.summaries import ToolKind
from pytest_ebo.model.script import Action, Mcp, Native, Shell, ToolCall, Write

KINDS: dict[str, ToolKind] = {
    "Bash": "shell",
    **dict.fromkeys(("Write", "Edit", "NotebookEdit"), "write"),
    "Read": "read",
    **dict.fromkeys(("Glob", "Grep"), "search"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
    **dict.fromkeys(("Agent", "Task"), "delegate"),
}


def spell(action: Action, workspace: Path) -> ToolCall:
    match action:
        case Shell(command):
            return ToolCall("Bash", {"command": command})
        case Write(path, text):
            return ToolCall("Write", {"file_path": str(workspace / path), "content": text})
        case Mcp(server, tool, args):
            return ToolCall(mcp_name(server, tool), dict(args))
        case Native(name, args):
            return ToolCall(name, args if isinstance(args, str) else dict(args))


def mcp_name(*parts: str) -> str:
    """What Claude Code calls an MCP server, or a tool of one."""
    return "__".join(("mcp", *(re.sub(r"[^\w-]", "_", part, flags=re.ASCII) for part in parts)))
