"""Holding back SIGINT and SIGTERM until the bundle is sealed."""

import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
import anyio.lowlevel
from anyio.abc import TaskStatus

HELD = (signal.SIGINT, signal.SIGTERM)


@asynccontextmanager
async def deferred_signals(on_signal: Callable[[signal.Signals], None]) -> AsyncIterator[None]:
    """Tell `on_signal` at once. The usual handler gets the signal when the block has ended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {number: signal.getsignal(number) for number in HELD}
    caught: list[signal.Signals] = []

    async def listen(task_status: TaskStatus[None]) -> None:
        with anyio.open_signal_receiver(*HELD) as signals:
            task_status.started()
            async for number in signals:
                caught.append(number)
                on_signal(number)

    try:
        async with anyio.create_task_group() as tasks:
            await tasks.start(listen)
            yield
            tasks.cancel_scope.cancel()
    finally:
        for number, handler in handlers.items():
            if handler is not None:
                signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
            await anyio.lowlevel.checkpoint()  # An event loop's own handler only cancels.
