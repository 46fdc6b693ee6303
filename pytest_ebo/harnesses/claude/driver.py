"""One conversation with Claude Code, from the handshake to its close."""

from itertools import count
from typing import Any

import anyio

from pytest_ebo.capture.attempt import Attempt
from pytest_ebo.capture.child import Child, Frame
from pytest_ebo.errors import HarnessError
from pytest_ebo.evidence.manifest import Terminal
from pytest_ebo.harnesses.claude import launch, protocol


async def drive(attempt: Attempt) -> Terminal:
    for skill in attempt.skills:
        skill.install(attempt.home / ".claude" / "skills")
    argv = [attempt.runtime.executable, *launch.arguments(attempt)]
    async with attempt.spawn(argv, launch.environment(attempt)) as child:
        conversation = Conversation(attempt, child)
        with attempt.interruptible():
            return await conversation.run()
        with anyio.move_on_after(attempt.request.grace):
            await conversation.ask({"subtype": "interrupt"})
        return Terminal.interrupted("stopped")


class Conversation:
    def __init__(self, attempt: Attempt, child: Child) -> None:
        self._attempt = attempt
        self._child = child
        self._hooks = attempt.journal("hooks")
        self._ids = count(1)

    async def run(self) -> Terminal:
        await self.ask(protocol.INITIALIZE)
        for prompt in self._attempt.request.prompts:
            await self._child.send(protocol.user_message(prompt))
            while (result := await self._next()).get("type") != "result":
                pass
            if result.get("is_error"):
                return Terminal.failed(str(result.get("result")))
        return Terminal.completed()

    async def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        id = f"req_{next(self._ids)}"
        await self._child.send(protocol.control_request(id, request))
        while True:
            match await self._next():
                case {"type": "control_response", "response": {"request_id": to} as reply} if (
                    to == id
                ):
                    if reply.get("subtype") == "error":
                        raise HarnessError(f"Claude Code refused: {reply.get('error')}")
                    return reply.get("response") or {}

    async def _next(self) -> Frame:
        match frame := await self._child.receive():
            case {"type": "control_request", "request_id": id, "request": {"input": dict(hook)}}:
                self._hooks.observe(hook["hook_event_name"], hook, "runtime")
                await self._child.send(protocol.control_response(id, "success", response={}))
        return frame
