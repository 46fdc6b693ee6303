"""Opening a bundle."""

import os
from pathlib import Path

from pytest_ebo.evidence.run import Run


def open_bundle(path: str | os.PathLike[str]) -> Run:
    """Open the bundle in the directory `path`, read-only."""
    return Run(Path(path))
