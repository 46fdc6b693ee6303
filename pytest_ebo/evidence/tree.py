"""The workspace outcome: the starting tree, and what became of it.

File contents live once each in `workspace/contents.zip`, named by digest.
"""

from typing import Literal

from pytest_ebo.evidence.encoding import Digest, Document, digest, json_line

Change = Literal["added", "modified", "deleted"]


class Entry(Document):
    """A file (with its digest), a link (with its target) or a directory."""

    path: str
    type: Literal["file", "link", "directory"]
    mode: int = 0
    digest: Digest | None = None
    target: str | None = None


class Exclusions(Document):
    """What the outcome leaves out on purpose."""

    directory_names: tuple[str, ...] = (".git",)
    gitignored: bool = False
    empty_directories: bool = False


class Outcome(Document):
    """`workspace/tree.json`."""

    exclusions: Exclusions
    start: tuple[Entry, ...]
    written: tuple[Entry, ...]
    deleted: tuple[str, ...]
    fingerprint: Digest
    """Of the final tree as it was found, so that a rebuilt one can be checked against it."""

    def final(self) -> dict[str, Entry]:
        """Rebuild the final tree from the start and the changes."""
        deleted = set(self.deleted)
        kept = (entry for entry in self.start if entry.path not in deleted)
        return {entry.path: entry for entry in (*kept, *self.written)}

    def changes(self) -> dict[str, Change]:
        """Each file and link that differs from the start, in path order."""
        before = {entry.path for entry in self.start if entry.type != "directory"}
        changes: dict[str, Change] = {path: "deleted" for path in self.deleted if path in before}
        for entry in self.written:
            if entry.type != "directory":
                changes[entry.path] = "modified" if entry.path in before else "added"
            elif entry.path in before:
                changes[entry.path] = "deleted"
        return dict(sorted(changes.items()))


def fingerprint(tree: dict[str, Entry]) -> str:
    """One digest for every path, type, mode and content in a tree."""
    rows = sorted((e.path, e.type, e.mode, e.digest, e.target) for e in tree.values())
    return digest(json_line(rows))


def member_name(content_digest: str) -> str:
    """What the contents archive calls a file."""
    return content_digest.removeprefix("sha256:")
