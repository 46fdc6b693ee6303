"""Where a live model is, and the credentials that only the relay may hold."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import quote, urlsplit

REDACTED = "[REDACTED]"
# A local server's placeholder key, such as "none", is no secret, and to hide it would garble text.
MIN_SECRET_LENGTH = 8


@dataclass(frozen=True)
class Upstream:
    """A model API, the headers that authenticate to it, and the values to keep out of sight."""

    base_url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def url(self, path: str) -> str:
        """The address of a `/v1/...` path. A base that ends in a version replaces the `/v1`."""
        base = urlsplit(self.base_url)
        root = base.path.rstrip("/")
        if re.search(r"/v\d+\w*(/openai)?$", root):
            path = path.removeprefix("/v1")
        return base._replace(path=root + path).geturl()

    def redact(self, content: bytes) -> bytes:
        """`content` without the secrets, as written plainly, in JSON or in a URL."""
        for spelling in self._spellings:
            content = content.replace(spelling, REDACTED.encode())
        return content

    @cached_property
    def _spellings(self) -> list[bytes]:
        spellings = set()
        for secret in self.secrets:
            if len(secret) >= MIN_SECRET_LENGTH:
                escaped = json.dumps(secret)[1:-1]
                spellings |= {secret, escaped, escaped.replace("/", r"\/"), quote(secret, safe="")}
        return sorted((spelling.encode() for spelling in spellings), key=len, reverse=True)
