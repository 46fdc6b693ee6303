"""What a file may contain, which follows from its eval's `schemaVersion` and `config`."""

import re
from pathlib import Path

from ebo_faults.source.admission import Admission
from ebo_faults.source.nodes import Map, as_written
from ebo_faults.source.problems import Mark, SourceError

_FIRST_MINOR = {"mcp_mocks": 1, "command_mocks": 3}
_LATEST_MINOR = 4
_NEEDS_SCENARIO = 'needs `schemaVersion: "2.0"` and a `scenario` name at the top of the eval'
_NEEDS_AGENT = "cannot be used with `executor: mock`; remove `config.executor`"
_UNREGISTERED = (
    "is unregistered in a task file on its own; use the eval that lists this task, "
    'which needs `schemaVersion: "2.0"` and a `scenario` name'
)


def open_file(path: Path) -> tuple[Map, Admission]:
    """The top of an eval, mocks or task file, and an admission with the rules it asks for."""
    admission = Admission(path.parent)
    with admission.gathering():
        root = admission.document(path, Mark(path))
        if is_task(root):
            admission.barred = {"sequence": _UNREGISTERED}
        else:
            admission.scenario = admission.strict = _is_scenario(root, admission)
            admission.barred = _barred(root, admission)
        return root, admission
    raise SourceError(admission.problems)


def is_task(root: Map) -> bool:
    """Whether a file is a task, as opposed to an eval."""
    inputs = root.get("inputs")
    has_prompt = isinstance(inputs, Map) and bool(inputs.given("prompt", "prompt_file"))
    return "tasks" not in root and ("id" in root or has_prompt)


def _version(root: Map) -> str:
    if root.get("schemaVersion") is None:
        return f"1.{_LATEST_MINOR}"
    return str(as_written(root.nodes["schemaVersion"]))


def _minor(root: Map) -> int | None:
    found = re.fullmatch(r"1\.([0-9]{1,9})", _version(root))
    return int(found[1]) if found else None


def _is_scenario(root: Map, admission: Admission) -> bool:
    version, named = _version(root), root.get("scenario") is not None
    if version != "2.0" and _minor(root) is None:
        message = f'`schemaVersion` must be "2.0" or "1.x", not "{version}"'
        admission.report(root.at("schemaVersion"), message)
    elif version == "2.0" and not named:
        admission.report(root.at("schemaVersion"), 'version "2.0" needs a `scenario` name; add one')
    elif version != "2.0" and named:
        admission.report(root.at("scenario"), '`scenario` needs `schemaVersion: "2.0"`')
    return named or _minor(root) is None


def _barred(root: Map, admission: Admission) -> dict[str, str]:
    barred = {} if admission.scenario else {"sequence": _NEEDS_SCENARIO}
    minor = _minor(root)
    for key, first in _FIRST_MINOR.items():
        if minor is not None and minor < first:
            barred[key] = f'needs `schemaVersion` "1.{first}" or later'
    config = root.get("config")
    if isinstance(config, Map):
        if config.get("executor") == "mock":
            barred["command_mocks"] = _NEEDS_AGENT
        if isinstance(sandbox := config.get("sandbox"), Map) and sandbox.get("enabled") is True:
            barred["command_mocks"] = "cannot be used with an enabled `config.sandbox`; remove that"
    return barred


def for_task(eval_root: Map, admission: Admission, *, inline: bool) -> Admission:
    """The admission for one task of an eval. A task file has no version, so it is never strict."""
    barred, config = dict(admission.barred), eval_root.get("config")
    if isinstance(config, Map) and config.get("executor") == "mock":
        barred["mcp_mocks"] = _NEEDS_AGENT
    return admission.branch(strict=admission.strict and inline, barred=barred)
