"""Bundles that an xdist worker makes elsewhere come back to the controller, verified."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from pytest_ebo.plugin.trail import TRAIL, bundle_root

if TYPE_CHECKING:
    from collections.abc import Generator

_CHANNEL = "ebo_bundles"
_LOST = pytest.StashKey[list[str]]()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    spec = node.gateway.spec
    if spec.popen and not (spec.chdir or spec.via):
        return  # It writes straight into the controller's directory.
    from pytest_ebo.plugin.transfer import Receiver

    channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
    receiver = Receiver(bundle_root(node.config), channel)
    channel.setcallback(receiver.take)
    node.config.add_cleanup(receiver.discard)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Runs before the report names its bundles, so that it names the controller's copies."""
    trail = item.stash.get(TRAIL, None)
    channel = trail and getattr(item.config, "workerinput", {}).get(_CHANNEL)
    if not (trail and channel):
        return (yield)
    from pytest_ebo.errors import BundleError
    from pytest_ebo.plugin.transfer import send

    lost = item.stash.setdefault(_LOST, [])
    for path in trail.existing():
        if path not in trail.copies:
            try:
                trail.copies[path] = send(path, channel)
            except (BundleError, OSError) as error:
                trail.copies[path] = None
                lost.append(f"the worker's bundle {path} did not reach the controller: {error}")
    report = yield
    if lost and call.when == "teardown":
        if report.failed:
            report.sections.append(("ebo", "\n".join(lost)))
        else:
            report.outcome, report.longrepr = "failed", "\n".join(lost)
    return report
