"""Finding the Claude Code that the SDK package bundles. To import the package would cost 2 s."""

from importlib.util import find_spec
from pathlib import Path

from pytest_ebo.capture.harness import Runtime, missing_runtime

SDK_VERSION = "0.2.205"
CLI_VERSION = "2.1.358"
REQUIREMENT = f"claude-agent-sdk=={SDK_VERSION}"


def find_runtime() -> Runtime:
    package = find_spec("claude_agent_sdk")
    if package and package.origin:
        executable = Path(package.origin).with_name("_bundled") / "claude"
        stamp = executable.with_name("claude.version")
        if executable.is_file() and stamp.is_file():
            return Runtime(executable, stamp.read_text().split()[0])
    raise missing_runtime(REQUIREMENT, "claude")
