"""`--ebo-max-tokens`: one total for the whole run, kept by the controller if there are workers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_ebo.model.budget import Budget

_BUDGET = pytest.StashKey["Budget"]()
_CHANNEL = "ebo_tokens"


def pytest_configure(config: pytest.Config) -> None:
    if (cap := config.getoption("ebo_max_tokens")) is not None and cap < 0:
        raise pytest.UsageError(f"--ebo-max-tokens must be 0 or more, not {cap}")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give an xdist worker a line to the total: it may be on a machine that shares no file."""
    if (budget := budget_of(node.config)).cap is not None:
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(lambda tokens: channel.send(budget.charge(tokens)))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    config = terminalreporter.config
    if config.getoption("ebo_max_tokens") is not None and not hasattr(config, "workerinput"):
        budget = budget_of(config)
        terminalreporter.write_line(f"ebo: {budget.charge(0):,} of {budget.cap:,} tokens spent")


def budget_of(config: pytest.Config) -> Budget:
    """The budget of this pytest run."""
    from pytest_ebo.model.budget import Budget, RemoteBudget

    if _BUDGET not in config.stash:
        cap = config.getoption("ebo_max_tokens")
        channel = getattr(config, "workerinput", {}).get(_CHANNEL)
        config.stash[_BUDGET] = RemoteBudget(cap, channel) if channel else Budget(cap)
    return config.stash[_BUDGET]
