from contextlib import ExitStack
from pathlib import Path

import httpcore  # noqa: F401 (httpx remembers its exception classes, so it must not be loaded twice)
import pytest

# An in-process pytest run unloads what it imported, and RE2 cannot be loaded twice.
import pytest_ebo.plugin.live.cassettes  # noqa: F401
from tests.model.upstream import KEY, open_gate, upstream


@pytest.fixture
def project(pytester, monkeypatch):
    """A project whose tests run on the toy harness."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    pytester.makeini("[pytest]\nebo_harness = toy\naddopts = -p tests.model.toy -rs")
    return pytester


@pytest.fixture
def toy_provider(monkeypatch):
    """Start a provider with these steps, and open the toy harness's gate to it."""
    with ExitStack() as stack:

        def start(*steps):
            provider = stack.enter_context(upstream(*steps))
            open_gate(monkeypatch, "toy", provider.url, TOY_KEY=KEY)
            return provider

        yield start
