"""A JSON-RPC client for an unattended run: one request at a time, and no to whatever is asked."""

import itertools
from collections.abc import Callable
from typing import Any

from pytest_ebo.capture.child import Child, Frame
from pytest_ebo.errors import HarnessError

METHOD_NOT_FOUND = -32601

_REFUSALS: dict[str, dict[str, Any]] = {
    "item/commandExecution/requestApproval": {"decision": "decline"},
    "item/fileChange/requestApproval": {"decision": "decline"},
    "item/permissions/requestApproval": {"permissions": {}},
    "mcpServer/elicitation/request": {"action": "decline", "content": None},
    "item/tool/call": {"success": False, "contentItems": []},
}


class Refused(HarnessError):
    """The app-server answered a request with an error."""


class Client:
    """Frames are read only while a caller waits, so `notice` sees them in their order."""

    def __init__(self, child: Child, notice: Callable[[str, Any], None]) -> None:
        self._child = child
        self._notice = notice
        self._ids = itertools.count(1)

    async def notify(self, method: str) -> None:
        await self._child.send({"method": method})

    async def post(self, method: str, **params: Any) -> int:
        """Send a request without waiting. Its response will still reach the journal."""
        id = next(self._ids)
        await self._child.send({"id": id, "method": method, "params": params})
        return id

    async def request(self, method: str, **params: Any) -> Any:
        """Send a request, and return its result."""
        id = await self.post(method, **params)
        while "method" in (frame := await self.step()) or frame.get("id") != id:
            pass
        match frame:
            case {"result": result}:
                return result
            case {"error": {"message": message}}:
                raise Refused(f"Codex refused {method}: {message}")
        raise Refused(f"Codex answered {method} with neither a result nor an error")

    async def step(self) -> Frame:
        """Take the next frame, and deal with it unless it is a response."""
        frame = await self._child.receive()
        match frame:
            case {"method": str(method), "id": id} if method in _REFUSALS:
                await self._child.send({"id": id, "result": _REFUSALS[method]})
            case {"method": method, "id": id}:
                error = {"code": METHOD_NOT_FOUND, "message": f"this client has no {method}"}
                await self._child.send({"id": id, "error": error})
            case {"method": str(method)}:
                self._notice(method, frame.get("params"))
        return frame
