"""Keeping our own modules from pytest's assertion rewriting.

pytest rewrites every module of a plugin's distribution, and passes over the byte code that pip
made. Where it cannot keep the result, as under PYTHONDONTWRITEBYTECODE, it does so on every run.
"""

from __future__ import annotations

from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

_OURS = ("ebo_faults.", "pytest_ebo.")
_HOLDS_TESTS = "pytest_ebo.conformance"


class PlainImports:
    """Ahead of pytest's finder in `sys.meta_path`, it imports them as Python would."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith(_OURS) and name != _HOLDS_TESTS:
            return PathFinder.find_spec(name, path, target)
        return None
