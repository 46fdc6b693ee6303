"""What the endpoint needs to know about a model API.

Everything turns on a *reply*: the JSON object that the API returns when it does not stream.
A script composes one, a relay assembles one from the upstream's events, a cassette keeps the
part of it that is worth keeping, and any of them can be sent whole or as events again.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from pytest_ebo.model.script import Say, Think, ToolCall

Json: TypeAlias = dict[str, Any]
Part: TypeAlias = Think | Say | ToolCall

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What a wire's methods may raise for JSON that is not in the API's form."""


@dataclass(frozen=True)
class Usage:
    """The tokens of one exchange. The input includes what was cached."""

    input_tokens: int
    output_tokens: int


SCRIPTED_USAGE = Usage(input_tokens=100, output_tokens=20)


@dataclass(frozen=True)
class Input:
    """One thing that a request shows the model."""

    role: str
    text: str
    call_id: str = ""
    """For a tool result, the call that it answers."""


OWN_TURN = Input("assistant", "")
"""Stands where a request repeats an earlier reply."""


class Wire(ABC):
    """One model API."""

    name: ClassVar[str]
    path: ClassVar[str]
    final_status: ClassVar[int] = 400
    """An error status that this API's clients neither retry nor work around."""

    @abstractmethod
    def compose(self, parts: Sequence[Part], number: int) -> Json:
        """The essence of a scripted reply. `number` keeps its ids apart from other replies'."""

    @abstractmethod
    def essence(self, reply: Json) -> Json:
        """What the model said and what it cost, without its reasoning or the envelope."""

    @abstractmethod
    def envelop(self, essence: Json, number: int, model: str) -> Json:
        """A whole reply around an essence."""

    @abstractmethod
    def events(self, reply: Json) -> Iterator[Json]:
        """A reply as a stream."""

    @abstractmethod
    def assemble(self, events: Sequence[Json]) -> Json | None:
        """The reply that a stream spells out, or None if the stream did not finish."""

    @abstractmethod
    def usage(self, reply: Json) -> Usage | None:
        """The tokens that a reply says it cost."""

    @abstractmethod
    def inputs(self, request: Json) -> Iterator[Input]:
        """The prompts, instructions and tool results in a request, and each OWN_TURN, in order."""

    def error(self, status: int, message: str) -> Json:
        """The body of an error response."""
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def frames(self, reply: Json) -> Iterator[bytes]:
        """A reply as server-sent events."""
        for event in self.events(reply):
            yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def texts(content: object) -> list[str]:
    """The blocks of a message as text. One that is not text, such as an image, is its JSON."""
    if isinstance(content, list):
        return [text for block in content for text in texts(block)]
    if isinstance(content, dict):
        if isinstance(content.get("text"), str):
            return [content["text"]]
        # Clients move their cache mark from request to request.
        return [json.dumps(without(content, "cache_control"), sort_keys=True)]
    return [] if content is None else [str(content)]


def only(value: Json, *keys: str) -> Json:
    return {key: value[key] for key in keys if value.get(key) is not None}


def without(value: Json, *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}
