"""What a call to a mock costs, beside a no-op, cmd-mox and the official MCP SDK."""

import json
import logging
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from multiprocessing import get_context
from typing import Any

from benchmarks.bench import Bench
from benchmarks.figures import Figure, ratio
from ebo_faults import Faults, ok

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


def cli_call(bench: Bench) -> Iterator[Figure]:
    from cmd_mox import CmdMox

    logging.getLogger("cmd_mox").setLevel(logging.CRITICAL)  # It logs its own probe as an error.

    def per_call(program: str, output: bytes, calls: int) -> float:
        argv = [shutil.which(program) or program, "pr", "list"]
        start = time.perf_counter()
        for _ in range(calls):
            assert subprocess.run(argv, capture_output=True, check=True).stdout == output
        faults.drain()  # The clock stops only once every receipt is in the ledger.
        return (time.perf_counter() - start) / calls

    with Faults() as faults, CmdMox() as mox:
        faults.command("gh").on("pr", "list").always(ok("[]"))
        mox.stub("gh").with_args("pr", "list").returns(stdout="[]")
        mox.replay()
        sides = {
            "mock": partial(per_call, str(faults.bin_dir / "gh"), b"[]", 50),
            "no-op": partial(per_call, "true", b"", 50),
            "cmd-mox": partial(per_call, "gh", b"[]", 2),
        }
        took = bench.interleave(21, sides)
        assert {call.state for call in faults.calls()} == {"delivered"}
    yield ratio("mock / no-op executable", took["mock"], took["no-op"], at_most=2.5)
    yield ratio("cmd-mox / mock", took["cmd-mox"], took["mock"], at_least=30)


def mcp_start(bench: Bench) -> Iterator[Figure]:
    def until_first_reply(argv: Sequence[str]) -> float:
        start = time.perf_counter()
        with _session(argv):
            return time.perf_counter() - start

    with _servers(bench) as (mock, sdk):
        sides = {"mock": partial(until_first_reply, mock), "sdk": partial(until_first_reply, sdk)}
        took = bench.interleave(7, sides)
    yield ratio("SDK server / mock, to the first reply", took["sdk"], took["mock"], at_least=30)


def mcp_calls(bench: Bench) -> Iterator[Figure]:
    # The client is a process of its own, as a harness is.
    with _servers(bench) as servers, ProcessPoolExecutor(1, get_context("spawn")) as client:
        took = client.submit(_call_both, bench, *servers).result()
    basis = f"{1 / took['mock']:,.0f} / {1 / took['sdk']:,.0f}"
    yield Figure("mock / SDK server, calls a second", took["sdk"] / took["mock"], basis, at_least=3)


def _call_both(bench: Bench, mock: Sequence[str], sdk: Sequence[str]) -> dict[str, float]:
    calls = bench.size(300)

    def per_call(client: _Client) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = client.ask("tools/call", {"name": "get", "arguments": {"key": "a"}})
            assert result["content"][0]["text"] == "found"
        return (time.perf_counter() - start) / calls

    with _session(mock) as ours, _session(sdk) as theirs:
        sides = {"mock": partial(per_call, ours), "sdk": partial(per_call, theirs)}
        return bench.interleave(21, sides)


@contextmanager
def _servers(bench: Bench) -> Iterator[tuple[list[str], list[str]]]:
    """The commands of the mock and of the SDK's server, which offer the same tool."""
    with Faults() as faults:
        faults.mcp("store").tool("get").on(key="a").always(ok("found"))
        mock = faults.mcp_servers["store"]
        sdk = bench.directory / "workloads" / "sdk_server.py"
        yield [mock["command"], *mock["args"]], [sys.executable, "-P", str(sdk)]
        assert all(call.state == "delivered" for call in faults.calls())


class _Client:
    """As little of a client as will do, so that the time is the server's."""

    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        assert server.stdin
        assert server.stdout
        self._requests, self._replies, self._ids = server.stdin, server.stdout, count()

    def send(self, **message: object) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._requests.flush()

    def ask(self, method: str, params: object) -> Any:
        self.send(id=next(self._ids), method=method, params=params)
        return json.loads(self._replies.readline())["result"]


@contextmanager
def _session(argv: Sequence[str]) -> Iterator[_Client]:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = _Client(server)
        client.ask("initialize", HELLO)
        client.send(method="notifications/initialized")
        yield client
