"""Finds the skills that an eval names."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from ebo_faults.source.admission import Admission
from ebo_faults.source.problems import suggest
from pytest_ebo.scenarios.format import Config, Eval, Task

_USUAL_PLACES = (".", "skills", ".github/skills", ".claude/skills")


def find_skills(spec: Eval, config: Config, task: Task, admission: Admission) -> tuple[Path, ...]:
    """The directory of each skill to install for `task`."""
    owner = config if task.skill_directories is None else task
    found: dict[str, Path] = {}
    for entry in owner.skill_directories or ():
        skills = list(_skills_in(Path(os.path.realpath(admission.base / entry))))
        if not skills:
            message = f"`{entry}` holds no SKILL.md, and nor does a directory in it"
            admission.report(owner.at("skill_directories"), message)
        found = {skill.name: skill for skill in skills} | found
    if spec.skill and spec.skill not in found:
        if nearby := next(_named(spec.skill, admission.base.resolve()), None):
            found[spec.skill] = nearby
        else:
            message = f"no `{spec.skill}/SKILL.md` was found; add it to `config.skill_directories`"
            admission.report(spec.at("skill"), message, "warning")
    for name in config.required_skills:
        if name not in found:
            message = f"the required skill `{name}` was not found; {suggest(name, found)}"
            admission.report(config.at("required_skills"), message)
    return tuple(found.values())


def _skills_in(directory: Path) -> Iterator[Path]:
    for pattern in ("SKILL.md", "*/SKILL.md"):
        names = sorted(glob.glob(pattern, root_dir=directory))
        yield from ((directory / name).parent for name in names)


def _named(name: str, start: Path) -> Iterator[Path]:
    """Look upwards from the eval, as far as the root of its repository."""
    for directory in (start, *start.parents):
        places = [directory / place / name for place in _USUAL_PLACES]
        yield from (place for place in places if os.path.isfile(place / "SKILL.md"))
        if (directory / ".git").exists():
            return
