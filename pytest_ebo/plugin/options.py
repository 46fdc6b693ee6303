"""Every option, ini key and marker."""

import pytest

MARKERS = (
    "harness(*names): run this test on each of these harnesses",
    "faults(path): take this test's mocks from a file beside its module",
    "fault_sweep(*responses, kinds=, steps=, patience=10, allow=): "
    "run this test once for each mock response and kind of fault",
    "trials(n, min_pass=n): run this test n times; it passes if min_pass of them do",
    "live: ask a real model; skipped unless EBO_LIVE_<HARNESS>_CAPTURE_SMOKE=1",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ebo", "agents under faults")
    group.addoption(
        "--ebo-harness",
        action="append",
        default=[],
        metavar="NAME[,NAME]",
        help="run marked tests on these harnesses only, and unmarked ones on these",
    )
    group.addoption(
        "--ebo-model",
        choices=("offline", "live", "record"),
        default="offline",
        help="offline (default): the script, else the test's cassette. live: ask a real model. "
        "record: ask it, and save a cassette. The last two need the harness's gate",
    )
    group.addoption(
        "--ebo-max-tokens",
        type=int,
        metavar="N",
        help="ask live models for nothing more once the whole run has spent N tokens",
    )
    group.addoption("--ebo-dir", metavar="DIR", help="keep bundles under DIR/runs (default: .ebo)")
    group.addoption(
        "--ebo-export",
        metavar="DIR",
        help="write sanitised bundles, each test's outcome and report.html to DIR, for uploading",
    )
    group.addoption(
        "--ebo-freeze",
        metavar="FILE",
        help="write the collected tests and the digests of their inputs to a queue for `ebo run`",
    )
    parser.addini("ebo_harness", "the harnesses for tests that have no marker", type="args")
    parser.addini("ebo_files", "globs of eval files to collect, besides *.ebo.yaml", type="args")
    parser.addini(
        "ebo_cassette_ignore",
        "regular expressions for text that may differ between a recording and its replay",
        type="linelist",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Freezing only collects, and does so in this process."""
    if config.option.ebo_freeze:
        config.option.collectonly = True
        if config.pluginmanager.hasplugin("xdist"):
            config.option.numprocesses = 0


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
