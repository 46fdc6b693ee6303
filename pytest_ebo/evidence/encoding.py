"""How evidence becomes bytes, and how a pointer finds its way back into it."""

import hashlib
import json
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


def digest(content: bytes) -> str:
    """Name `content` by its SHA-256."""
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def json_line(value: object) -> bytes:
    """One line of ASCII, so that U+2028 and lone surrogates survive any reader."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


class Document(BaseModel):
    """A part of the bundle format.

    It goes through the standard JSON codec, as pydantic's own refuses the lone surrogates
    that stand for undecodable bytes in file names and arguments.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls.model_validate(json.loads(content))

    def to_bytes(self) -> bytes:
        return json.dumps(self.model_dump(), indent=1).encode() + b"\n"


def resolve(value: Any, pointer: str) -> Any:
    """Follow a JSON pointer, reading through any string on the way that itself holds JSON."""
    for token in pointer.split("/")[1:]:
        if isinstance(value, str):
            value = json.loads(value)
        key = token.replace("~1", "/").replace("~0", "~")
        value = value[int(key)] if isinstance(value, list) else value[key]
    return value
