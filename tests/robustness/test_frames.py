"""Huge frames from the real runtimes."""

import pytest

from pytest_ebo import say
from tests.robustness.support import REAL, honest_bundle


@pytest.mark.harness(*REAL)
def test_a_30_mb_frame_is_kept_whole(agent):
    text = ("word " * 199 + "end.\n") * 30_000 + "Done."

    run = honest_bundle(agent.run("Go.", script=[say(text)]).path)

    assert (run.qualification, len(run.text), run.text == text) == ("qualified", len(text), True)
