"""Checking that a bundle is whole, and claims no more than it holds.

The files come first: only when every byte is as it was sealed is it worth asking whether they
agree with each other. Digests show integrity, not authorship.
"""

import itertools
from collections.abc import Iterator

from pytest_ebo.errors import BundleError, Problem
from pytest_ebo.evidence.foreign import ForeignRun
from pytest_ebo.evidence.journal import MALFORMED
from pytest_ebo.evidence.manifest import MANIFEST
from pytest_ebo.evidence.run import Run
from pytest_ebo.evidence.verify.claims import check_claims
from pytest_ebo.evidence.verify.events import check_events, check_journals
from pytest_ebo.evidence.verify.files import check_files, check_seal

MAX_PROBLEMS = 100
NOT_SEALED = Problem(MANIFEST, "not sealed: the attempt was killed, or is still running")


def verify(run: Run) -> list[Problem]:
    """What is wrong with the bundle of `run`; nothing, if it is whole."""
    own = not isinstance(run, ForeignRun)
    sealed = bool(run.manifest.seal) or not own
    stages = [check_seal] * own + [check_files] + [check_journals] * own + [check_events]
    if isinstance(run, ForeignRun):
        stages.append(lambda _: iter(run.problems()))
    elif sealed:
        stages.append(check_claims)
    found = (list(itertools.islice(_guarded(stage(run)), MAX_PROBLEMS)) for stage in stages)
    return [NOT_SEALED] * (not sealed) + next(filter(None, found), [])


def _guarded(problems: Iterator[Problem]) -> Iterator[Problem]:
    try:
        yield from problems
    except BundleError as error:
        yield Problem(MANIFEST, f"lists a file that cannot be read: {error}")
    except MALFORMED as error:
        yield Problem(MANIFEST, f"lists a file of an unexpected shape: {error!r}")
