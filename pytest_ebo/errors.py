"""Errors, named for whose move it is."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_ebo.evidence.run import Run


class EboError(Exception):
    """The base of every error that pytest-ebo raises on purpose."""


class SetupError(EboError):
    """The test asked for something that cannot be done here. Raised even with `check=False`."""


class HarnessError(EboError):
    """The runtime misbehaved. Raised inside an adapter; the attempt is sealed as failed."""


class BundleError(EboError):
    """A bundle cannot be written or read, or lacks the evidence that was asked for."""


class RunFailed(EboError, AssertionError):
    """An attempt ended as anything but a completed, usable capture."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run
