"""Credential values that must reach no file and no message, not even in a restricted bundle."""

import json
from urllib.parse import quote

REDACTED = "[REDACTED]"
# A local server's placeholder key, such as "none", is no secret, and to hide it would garble JSON.
MIN_SECRET_LENGTH = 8


class Secrets:
    """The credentials that an attempt knows of."""

    def __init__(self, *values: str) -> None:
        self._spellings: list[str] = []
        self.add(*values)

    def add(self, *values: str) -> None:
        """Hide `values` from now on: plain, in a URL, in JSON, and in JSON inside JSON."""
        spellings = set(self._spellings)
        for value in values:
            if len(value) >= MIN_SECRET_LENGTH:
                once = json.dumps(value)[1:-1]
                for escaped in (once, once.replace("/", r"\/")):
                    spellings |= {escaped, json.dumps(escaped)[1:-1]}
                spellings |= {value, quote(value, safe="", errors="surrogateescape")}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def scrub(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, REDACTED)
        return text

    def scrub_bytes(self, content: bytes) -> bytes:
        for spelling in self._spellings:
            content = content.replace(spelling.encode(errors="surrogateescape"), REDACTED.encode())
        return content
