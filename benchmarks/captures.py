"""What capture adds to a real runtime, alone and on two workers."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import Bench
from benchmarks.figures import Figure, ratio

WORKLOAD = "workloads/one_tool.py"


def capture(bench: Bench) -> Iterator[Figure]:
    for harness in ("claude", "codex"):
        took = bench.tests(21, "body", WORKLOAD, f"--ebo-harness={harness}")
        subject = f"{harness}: captured / bare"
        yield ratio(subject, took["test_captured"], took["test_bare"], at_most=1.2)


def xdist(bench: Bench) -> Iterator[Figure]:
    def seconds(test: str, workers: int) -> float:
        options = "--ebo-harness=claude", f"--rounds={bench.size(40, 2)}", f"-n{workers}"
        return bench.pytest(f"{WORKLOAD}::test_{test}", *options).seconds

    sides = {(test, n): partial(seconds, test, n) for test in ("bare", "captured") for n in (1, 2)}
    took = bench.interleave(5, sides)
    yield (bare := ratio("bare: one worker / two", took["bare", 1], took["bare", 2]))
    one, two = took["captured", 1], took["captured", 2]
    yield ratio("captured: one worker / two", one, two, at_least=min(1.6, bare.value))
