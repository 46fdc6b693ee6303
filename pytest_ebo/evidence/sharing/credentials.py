"""Recognising credentials and environment values in text that nobody has told us about."""

import bisect
import re
from collections.abc import Collection, Iterator

from pytest_ebo.evidence.secrets import SECRET_WORD, is_secret_name
from pytest_ebo.evidence.sharing.spans import WORD_START, Literals, Rule, Rules, Span

_KEY = r"[A-Za-z0-9_-]"
FORMATS = (
    Rule(rf"{WORD_START}sk-(?={_KEY}{{0,80}}\d|ant-|proj-){_KEY}{{16,}}", "sk-"),
    Rule(r"(?:gh[pousr]_|github_pat_)\w{8,}", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_"),
    Rule(rf"(?:glpat-|pypi-AgE|AIza|ya29\.){_KEY}{{20,}}", "glpat-", "pypi-", "aiza", "ya29."),
    Rule(rf"{WORD_START}(?:npm_|hf_|key_|crsr_)[A-Za-z0-9]{{32,}}", "npm_", "hf_", "key_", "crsr_"),
    Rule(r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}", "k_live_", "k_test_"),
    Rule(r"xox[a-z]-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/[\w/]+", "xox", "hooks.slack"),
    Rule(r"A[KS]IA[A-Z0-9]{16}", "akia", "asia"),
    Rule(rf"{WORD_START}eyJ{_KEY}{{8,4096}}\.eyJ{_KEY}{{8,}}\.{_KEY}*", ".eyj"),
    Rule(r"(?s)-----BEGIN[A-Z ]* PRIVATE KEY.*?(?:-----END[A-Z ]*-----|\Z)", "private key"),
)
"""What is a credential wherever it stands."""

_HINTS = "token", "secret", "passw", "passphrase", "credential", "key", "_pat", "_pass", "_pwd"
_NAME = rf"(?:(?i:{SECRET_WORD})|_(?:KEY|PAT|PASS|PWD|DSN))"
_QUOTED = r"""(?:"((?:[^"\\\n]|\\.)++)"|'([^'\n]++)'|\\++"((?:(?!\\++").)++))"""
_BARE = r"""(?![$<{*=|(\[])([^\s"'`&;,\\()]++)(?!\()"""
_NO_WORD = r"(?=[^\s,;]{0,200}?\d|[\w+/-]{16})"
_IN_CONTEXT = (
    Rule(
        rf"""{_NAME}\\*["']? {{0,9}}(?::=|=>|[:=]) {{0,9}}(?:{_QUOTED}|{_NO_WORD}{_BARE})""",
        *_HINTS, "_dsn",
    ),
    Rule(rf"{_NAME}={_BARE}", *_HINTS, "_dsn"),
    Rule(rf"(?m)^[ \w-]{{0,80}}(?i:passw(?:or)?d|passphrase|secret): +{_BARE}\r?$", *_HINTS),
    Rule(rf"--[\w-]{{0,40}}{_NAME} +(?:{_QUOTED}|(?!-){_BARE})", *_HINTS),
    Rule(rf"""(?i)authorization\\*["']?[:=] *\\*["']?(?:\w+ )?{_BARE}""", "authorization"),
    Rule(r"(?i)bearer +(?=\S{0,200}?\d)([\w.~+/=-]{8,})", "bearer"),
    Rule(r"""(?i)cookie: *([^\s"'=]{1,100}=[^\r\n"']+)""", "cookie"),
    Rule(r"://([^\s/:@\"']{0,200}:[^\s/\"']{1,500})@", "://"),
    Rule(r""" (?:-u|--user)[ =]["']?[^\s:"']{1,200}:(?!\d+\s)([^\s"']+)""", "curl"),
)  # fmt: skip

CREDENTIALS = (*FORMATS, *_IN_CONTEXT)

_LISTED = re.compile(r"(?m)^(?:declare -x |export )?([A-Za-z_]\w*+)=(.*)\n?")


class Stubs:
    """Finds secrets that were cut short, as in a title or a preview."""

    SHORTEST = 10
    _UP_TO_THE_CUT = re.compile(r"""[^"'\\\n…]{0,1024}?(?=\.\.\.|["'\\\n…]|\Z)""")

    def __init__(self, secrets: Collection[str]) -> None:
        self._secrets = sorted(secret for secret in secrets if len(secret) > self.SHORTEST)
        self._openings = Literals({secret[: self.SHORTEST] for secret in self._secrets})

    def find(self, text: str) -> Iterator[Span]:
        for start, opening in self._openings.find(text):
            if rest := self._UP_TO_THE_CUT.match(text, start + len(opening)):
                stub = opening + rest[0]
                at = bisect.bisect_left(self._secrets, stub)
                if at < len(self._secrets) and self._secrets[at].startswith(stub):
                    yield Span(start, rest.end())


def is_secret_option(argument: object) -> bool:
    """Whether the argument after this one is a credential."""
    return isinstance(argument, str) and argument.startswith("--") and is_secret_name(argument)


class Variables:
    """Finds the values of these variables where they follow their names, and all `env` lists."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        name = "|".join(map(re.escape, names))
        pattern = rf"""{WORD_START}(?<!_)(?:{name})(?:=|': (?=["']))(?:{_QUOTED}|([^\s"';\\]+))"""
        self._assigned = Rules(Rule(pattern, *(n + end for n in names for end in ("=", "': "))))

    def find(self, text: str) -> Iterator[Span]:
        assigned = list(self._assigned.find(text))
        yield from assigned
        for listing in _listings(text) if assigned else ():
            if len({line[1] for line in listing if line[1] in self._names}) > 1:
                yield from (Span(*line.span(2)) for line in listing if line[2])


def _listings(text: str) -> Iterator[list[re.Match[str]]]:
    """Runs of lines that each begin with an assignment."""
    lines: list[re.Match[str]] = []
    for line in _LISTED.finditer(text):
        if lines and lines[-1].end() != line.start():
            yield lines
            lines = []
        lines.append(line)
    yield lines
