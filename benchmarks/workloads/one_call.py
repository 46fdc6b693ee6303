"""A test that calls a mock once, and the least that a test which spawns anything can do."""

import subprocess
from pathlib import Path

from ebo_faults import Faults, ok


def test_mock(faults: Faults) -> None:
    faults.command("gh").on("pr", "list").sequence(ok("[]"))
    subprocess.run(["gh", "pr", "list"], capture_output=True, check=True)
    assert [call.state for call in faults.calls("gh")] == ["delivered"]


def test_no_op(tmp_path: Path) -> None:
    subprocess.run(["true"], capture_output=True, check=True)
