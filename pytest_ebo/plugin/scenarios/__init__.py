"""Which files are scenarios. What reads them is imported only once there is one."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from pytest_ebo.scenarios import Grader

_SUFFIXES = (".yaml", ".yml")
_OUR_KEY = rb"""(?m)^\W{0,4}(tasks|tasks_from|scenario|schemaVersion|\w+_mocks|inputs)["']?\s*:"""
_SNIFFED_BYTES = 1024 * 1024


class ScenarioFile(pytest.Module):
    """An eval file. pytest also makes these for files that it then passes by, unread."""

    def collect(self) -> Iterator[pytest.Item]:
        from pytest_ebo.plugin.scenarios.tasks import collect_tasks

        return collect_tasks(self)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """A bundle keeps copies of its scenario's files. They are evidence, not more tests."""
    if collection_path.name != "sources":
        return None
    manifest = collection_path.with_name("manifest.json")
    return (manifest.is_file() and b'"ebo.bundle/' in manifest.read_bytes()) or None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in _SUFFIXES or not _is_scenario(file_path, parent):
        return None
    return ScenarioFile.from_parent(parent, path=file_path)


def installed_graders(plugins: pytest.PytestPluginManager) -> dict[str, type[Grader]]:
    from pytest_ebo.scenarios.graders import BUILT_IN

    offers = [BUILT_IN, *reversed(plugins.hook.pytest_ebo_graders())]
    return {name: grader for offer in offers for name, grader in offer.items()}


def _is_scenario(path: Path, parent: pytest.Collector) -> bool:
    if path.stem.endswith(".ebo") or any(map(path.match, parent.config.getini("ebo_files"))):
        return True
    if not parent.session.isinitpath(path):
        return False
    # Other plugins collect YAML too, so being named on the command line is not enough.
    with path.open("rb") as file:
        return re.search(_OUR_KEY, file.read(_SNIFFED_BYTES)) is not None
