"""A release script that publishes twice after a lost reply, and a search that finds out.

To see the failure shrunk and printed as a scenario file:

    pytest examples/release --runxfail
"""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings

from ebo_faults import Faults, fail, ok
from ebo_faults.strategies import sequences

HERE = Path(__file__).parent
TROUBLES = sequences(fail("HTTP 503"), fail("connection reset", took_effect=True), max_size=4)


def check_release(script, troubles):
    published = []

    def publish(call):
        step = troubles[call.step] if call.step < len(troubles) else ok()
        if step.kind == "ok" or step.took_effect:
            published.append(call.args[1])
        return step

    with Faults() as faults:
        registry = faults.command("registry")
        registry.on("publish", ...).always(publish)
        registry.on("versions").always(lambda call: ok("\n".join(published)))

        result = subprocess.run(["sh", HERE / script, "1.2.0"], env=faults.env, timeout=60)

    # Once if it says so, and never if it does not.
    assert published == (["1.2.0"] if result.returncode == 0 else [])


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="release.sh retries blindly")
@settings(deadline=None, derandomize=True)
@given(TROUBLES)
def test_the_script_publishes_once(troubles):
    check_release("release.sh", troubles)


@settings(deadline=None, derandomize=True)
@given(TROUBLES)
def test_the_fixed_script_publishes_once(troubles):
    check_release("release_fixed.sh", troubles)
