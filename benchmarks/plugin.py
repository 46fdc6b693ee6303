"""What the plugin costs a test that does not use it, and one that uses only `faults`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Word
from benchmarks.figures import Figure, ratio

HEAVY = {
    "pydantic",
    "ruamel",
    "claude_agent_sdk",
    "codex_cli_bin",
    "cursor_sdk",
    "deepseek_harness",
}
LIST_MODULES = """
import sys, pathlib, pytest
status = pytest.main(sys.argv[1:])
pathlib.Path("modules").write_text(" ".join(sys.modules))
sys.exit(status)
"""


def idle_plugin(bench: Bench) -> Iterator[Figure]:
    def seconds(python: Word, *options: str) -> float:
        return bench.python("-m", "pytest", test, *options, python=python).seconds

    test = bench.directory / "test_nothing.py"
    test.write_text("def test_nothing():\n    pass\n")
    environments: dict[str, tuple[Word, list[str]]] = {
        "beside xdist, anyio and cmd-mox": (sys.executable, []),
        "as the only plugin": (bench.bare_python, ["-p", "no:anyio"]),
    }
    for subject, (python, options) in environments.items():
        sides = {
            "with": partial(seconds, python, *options),
            "without": partial(seconds, python, *options, "-p", "no:ebo"),
        }
        sides["with"]()  # pytest caches the plugin's byte code at its first run.
        took = bench.interleave(25, sides)
        yield ratio(subject, took["with"], took["without"], at_most=1.05)

    bench.python("-c", LIST_MODULES, test)
    heavy = sorted(HEAVY.intersection(Path(bench.directory, "modules").read_text().split()))
    yield Figure("pydantic, ruamel or vendor imports", len(heavy), " ".join(heavy), "", at_most=0)


def faults_test(bench: Bench) -> Iterator[Figure]:
    took = bench.tests(101, "whole", "workloads/one_call.py")
    yield ratio("faults test / tmp_path test", took["test_mock"], took["test_no_op"], at_most=10)
