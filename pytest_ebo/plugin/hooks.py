"""Hooks for other plugins, and for a conftest.py."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from pytest_ebo.capture.harness import Harness
    from pytest_ebo.scenarios import Grader


def pytest_ebo_harnesses() -> Iterable[Harness]:
    """Offer harnesses, to be chosen by their `name`. Of two with one name, the later wins."""
    raise NotImplementedError


def pytest_ebo_graders() -> Mapping[str, type[Grader]]:
    """Offer graders to scenario files, by their `type`. Of two with one name, the later wins."""
    raise NotImplementedError
