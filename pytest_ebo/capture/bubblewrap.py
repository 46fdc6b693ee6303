"""Trying bubblewrap, on which runtimes build their sandboxes on Linux."""

import subprocess

PROBE_SECONDS = 60


def bubblewrap_problem(*namespaces: str) -> str | None:
    """Why `bwrap` cannot start a command in these namespaces here, or None if it can."""
    unshare = (f"--unshare-{name}" for name in namespaces)
    command = ["bwrap", *unshare, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    try:
        trial = subprocess.run(
            command, capture_output=True, errors="replace", timeout=PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if trial.returncode:
        return trial.stderr.strip() or f"bwrap exited with status {trial.returncode}"
    return None
