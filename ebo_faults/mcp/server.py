"""Serving one MCP client on a pair of streams.

One reader admits requests and takes their steps, in the order read. Each call then has a worker,
and workers take turns at the writer. A call is active from its admission until its turn comes:
only so long can it be cancelled, clash with another's id, or count against the capacity, because
once its reply is under way the client may already be acting on it.

In front of a real server, everything but tool calls passes through unchanged, both ways.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

from ebo_faults.calls import IncomingCall
from ebo_faults.errors import ServingError
from ebo_faults.ledger import Ledger, Ticket
from ebo_faults.mcp import wire
from ebo_faults.mcp.endpoints import Endpoints
from ebo_faults.mcp.real import RealServer, real_server
from ebo_faults.mcp.wire import Message, RpcError
from ebo_faults.plan import ServerMock

# A stateless client need not open with a handshake, so listing tools also shows that it is there.
_GREETINGS = ("initialize", "server/discover", "tools/list")


async def serve(
    ledger: Ledger, mock: ServerMock, reader: ByteReceiveStream, writer: ByteSendStream
) -> int:
    """Serve until the input ends and accepted calls are answered, and return an exit code.

    However it ends, both streams are closed and every worker is joined.
    """
    async with Endpoints(reader, writer) as endpoints, real_server(mock) as real:
        return await _Connection(ledger, mock, endpoints, real).run()


@dataclass
class _ActiveCall:
    id: str
    request: Message
    tool: str
    ticket: Ticket
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    real_reply: Message | None = None
    real_replied: anyio.Event = field(default_factory=anyio.Event)
    ended: anyio.Event = field(default_factory=anyio.Event)


class _Connection:
    def __init__(
        self, ledger: Ledger, mock: ServerMock, endpoints: Endpoints, real: RealServer | None
    ) -> None:
        self._ledger = ledger
        self._mock = mock
        self._endpoints = endpoints
        self._real = real
        self._tasks = anyio.create_task_group()
        self._turn = anyio.Lock(fast_acquire=True)
        self._active: dict[str, _ActiveCall] = {}
        self._passed_on: dict[str, _ActiveCall | Message] = {}
        self._greeted = False
        self._outcome: int | ServingError | None = None

    async def run(self) -> int:
        async with self._tasks:
            self._tasks.start_soon(self._endpoints.close_when_cancelled)
            if self._real is not None:
                self._tasks.start_soon(self._real.feed)
                self._tasks.start_soon(self._guarded, self._read_real, self._real)
            await self._guarded(self._read_client)
        if isinstance(self._outcome, ServingError):
            raise self._outcome
        return self._outcome or 0

    async def _guarded(self, job: Callable[..., Awaitable[None]], *args: object) -> None:
        try:
            await job(*args)
        except ServingError as error:
            self._stop(error)

    def _stop(self, outcome: int | ServingError) -> None:
        if not self._tasks.cancel_scope.cancel_called:
            self._outcome = outcome
            self._tasks.cancel_scope.cancel()

    # From the client

    async def _read_client(self) -> None:
        async for line in self._endpoints.lines():
            if self._tasks.cancel_scope.cancel_called:
                return
            await self._receive(line)
        await self._drain()

    async def _receive(self, line: bytes) -> None:
        id_ = None
        try:
            message = wire.parse(line)
            id_ = message.id
            if id_ is not None and message.method is not None:
                await self._receive_request(id_, message)
            elif message.method != "tools/call":  # Without an id, that must not reach a real tool.
                if message.method == "notifications/cancelled":
                    self._cancel(message.cancelled_id)
                if self._real is not None:
                    self._real.send(message)
        except RpcError as error:
            await self._write(wire.error_frame(id_, error))

    async def _receive_request(self, id_: str, request: Message) -> None:
        if id_ in self._active:
            raise ServingError(f"the client reused the id {id_} while its call was active")
        if self._real is None:
            wire.check_version(request)
        if request.method == "tools/call":
            self._admit(id_, request)
        elif self._real is not None:
            self._passed_on[id_] = request
            self._real.send(request)
        else:
            result = wire.own_result(self._ledger.plan.server(self._mock.name), request)
            self._note_result(request, result)
            await self._write(wire.result_frame(request, result))

    def _admit(self, id_: str, request: Message) -> None:
        tool, arguments = wire.tool_and_arguments(request)
        if len(self._active) >= self._mock.capacity:
            raise ServingError(f"the client exceeded its capacity of {self._mock.capacity} calls")
        self._greet(request.version)
        call = IncomingCall(0, self._mock.name, "mcp", arguments, tool, native_id=request.native_id)
        self._active[id_] = _ActiveCall(id_, request, tool, self._ledger.take(call))
        self._tasks.start_soon(self._guarded, self._work, self._active[id_])

    def _cancel(self, id_: str | None) -> None:
        if id_ is not None and (call := self._active.pop(id_, None)):
            call.ticket.close()
            call.scope.cancel()
            if self._mock.close_on_cancel:
                self._stop(0)

    async def _drain(self) -> None:
        for call in list(self._active.values()):
            if call.ticket.step.kind == "hang":  # Nobody is left to give up on it.
                call.scope.cancel()
            await call.ended.wait()
        if self._real is not None:
            self._real.end_input()  # The connection now ends when the real server does.
        else:
            async with self._turn:
                self._stop(0)

    # To the client

    async def _work(self, call: _ActiveCall) -> None:
        try:
            with call.ticket, call.scope:
                frame = await self._prepare(call)
                async with self._turn:
                    if self._active.get(call.id) is call:
                        del self._active[call.id]
                        await self._deliver(call, frame)
        finally:
            call.ended.set()

    async def _prepare(self, call: _ActiveCall) -> bytes:
        step = call.ticket.step
        if step.delay_ms:
            await anyio.sleep(step.delay_ms / 1000)
        if step.kind == "hang":
            await anyio.sleep_forever()
        if step.kind == "real":
            return await self._ask_real(call)
        if step.kind == "crash":
            return step.stdout
        if step.kind == "garbage":
            return step.stdout + b"\n"
        schema = self._real.output_schemas.get(call.tool) if self._real else None
        return wire.result_frame(call.request, wire.tool_result(step, schema))

    async def _deliver(self, call: _ActiveCall, frame: bytes) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        call.ticket.begin()
        await self._endpoints.write(frame)
        result = call.real_reply.body.get("result") if call.real_reply else None
        call.ticket.confirm(real_failed=not isinstance(result, dict) or bool(result.get("isError")))
        if call.ticket.step.kind == "crash":
            self._stop(call.ticket.step.exit_code)

    async def _write(self, frame: bytes) -> None:
        async with self._turn:
            await self._endpoints.write(frame)

    def _note_result(self, request: Message, result: dict[str, Any]) -> None:
        if request.method in _GREETINGS:
            self._greet(result.get("protocolVersion", request.version))
        if request.method == "tools/list" and self._real is not None:
            self._real.learn_tools(result)

    def _greet(self, version: object) -> None:
        if not self._greeted:
            self._greeted = True
            self._ledger.connected(self._mock.name, version if isinstance(version, str) else None)

    # To and from the real server

    async def _ask_real(self, call: _ActiveCall) -> bytes:
        assert self._real is not None
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._passed_on[call.id] = call
        self._real.send(call.request)
        await call.real_replied.wait()
        assert call.real_reply is not None
        return call.real_reply.line + b"\n"

    async def _read_real(self, real: RealServer) -> None:
        async for line in wire.lines(real.stdout):
            asker, reply = self._asker_of(line)
            if isinstance(asker, _ActiveCall):
                asker.real_reply = reply
                asker.real_replied.set()
                await asker.ended.wait()  # Keeps the order. A cancelled call drops its reply.
                continue
            if asker and reply and isinstance(reply.body.get("result"), dict):
                self._note_result(asker, reply.body["result"])
            await self._write(line + b"\n")
        code = await real.exit_code()
        async with self._turn:
            self._stop(code)

    def _asker_of(self, line: bytes) -> tuple[_ActiveCall | Message | None, Message | None]:
        with suppress(RpcError):  # A real server's own garbage reaches the client as it is.
            reply = wire.parse(line)
            if reply.id is not None and reply.method is None:
                return self._passed_on.pop(reply.id, None), reply
        return None, None
