"""`--ebo-freeze`: write the collected tests to a queue, and run none."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Generator


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> Generator[None, None, None]:
    yield
    config = session.config
    if not (file := config.getoption("ebo_freeze")) or session.testsfailed or not session.items:
        return
    from pytest_ebo.errors import SetupError
    from pytest_ebo.plugin.queues.entries import freeze

    try:
        queue = freeze(session, config.invocation_params.dir / file)
    except (SetupError, OSError) as error:
        raise pytest.UsageError(f"--ebo-freeze: {error}") from None
    writer = config.get_terminal_writer()
    writer.line(f"\nebo: frozen in {file}; run one with `ebo run {file} RUN_ID OUT`")
    for entry in queue.entries:
        writer.line(f"{entry.run_id}  {entry.test}")
