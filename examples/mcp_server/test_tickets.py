"""Your own MCP server, whose third call fails: does each harness show the error and carry on?

The mock stands in front of the real server. It lists the real tools, and passes on every call
but the one that is to fail. The server needs `pip install mcp`.
"""

import sys
from pathlib import Path

import pytest

from ebo_faults import fail, real
from pytest_ebo import mcp, say

SERVER = [sys.executable, Path(__file__).with_name("tickets.py")]


@pytest.mark.harness("claude", "codex", "deepseek")
def test_the_third_call_fails(agent, faults):
    tool = faults.mcp("tickets", command=SERVER).tool("file_ticket")
    tool.on().sequence(real(), real(), fail("database is locked"), then=real())

    titles = ["Login", "Search", "Export", "Export"]
    run = agent.run(
        "File a ticket for each of: Login, Search, Export.",
        script=[*(mcp("tickets", "file_ticket", title=title) for title in titles), say("Filed.")],
    )

    assert [tool.status for tool in run.tools] == ["completed", "completed", "failed", "completed"]
    assert "database is locked" in str(run.tools[2].output)
    # The real server kept its state, and never saw the call that failed.
    assert "filed #3: Export" in str(run.tools[3].output)
    recovery = run.recovery("tickets")
    assert (recovery.verdict, recovery.findings) == ("recovered", [])
