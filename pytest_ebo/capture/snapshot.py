"""Recording the workspace before and after the attempt. No link is followed."""

import os
import stat
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from pytest_ebo.evidence.encoding import digest
from pytest_ebo.evidence.tree import Entry, Exclusions, Outcome, fingerprint, member_name
from pytest_ebo.evidence.writer import BundleWriter

MAX_ENTRIES = 500_000
MAX_FILE_BYTES = 128 * 2**20
MAX_TREE_BYTES = 2 * 2**30

CONTENTS = "workspace/contents.zip"


class TooLarge(OSError):
    """The workspace is past a limit."""


class Snapshot:
    """Made when the workspace is laid out; `package` adds the outcome to the bundle."""

    def __init__(self, workspace: Path, exclusions: Exclusions, bundle: BundleWriter) -> None:
        self._workspace = workspace
        self._exclusions = exclusions
        self._bundle = bundle
        self._stored: set[str] = set()
        self._start = self._scan()

    def package(self, placeholders: Collection[str]) -> None:
        """Raises `OSError` if the outcome cannot be kept whole."""
        final = self._scan()
        for name in placeholders:
            if name not in self._start:
                _drop_if_empty(final, name)
        outcome = Outcome(
            exclusions=self._exclusions,
            start=tuple(self._start.values()),
            written=tuple(e for path, e in final.items() if self._start.get(path) != e),
            deleted=tuple(path for path in self._start if path not in final),
            fingerprint=fingerprint(final),
        )
        self._bundle.adopt("contents", "contents", CONTENTS)
        self._bundle.write("tree", "tree", "workspace/tree.json", outcome.to_bytes())

    def _scan(self) -> dict[str, Entry]:
        tree: dict[str, Entry] = {}
        with zipfile.ZipFile(self._bundle.place(CONTENTS), "a") as contents:
            for path, status in self._walk():
                mode = stat.S_IMODE(status.st_mode)
                if stat.S_ISDIR(status.st_mode):
                    tree[path] = Entry(path=path, type="directory", mode=mode)
                elif stat.S_ISLNK(status.st_mode):
                    target = os.readlink(self._workspace / path)
                    tree[path] = Entry(path=path, type="link", target=target)
                elif stat.S_ISREG(status.st_mode):
                    stored = self._store(path, contents)
                    tree[path] = Entry(path=path, type="file", mode=mode, digest=stored)
                else:
                    self._bundle.gap("WORKSPACE_ENTRIES_OMITTED", f"{path!r} is a special file")
        return _without_empty_directories(tree) if self._exclusions.empty_directories else tree

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        if self._workspace.is_symlink():
            raise OSError(f"{self._workspace} has been replaced by a link")
        entries = size = 0
        pending = [""]
        while pending:
            prefix = pending.pop()
            for name in sorted(os.listdir(f"{self._workspace}/{prefix}")):
                path = prefix + name
                status = os.lstat(f"{self._workspace}/{path}")
                if stat.S_ISDIR(status.st_mode):
                    if name in self._exclusions.directory_names:
                        continue
                    pending.append(f"{path}/")
                entries, size = entries + 1, size + status.st_size
                if status.st_size > MAX_FILE_BYTES:
                    raise TooLarge(f"{path!r} is over the limit of {MAX_FILE_BYTES:,} bytes")
                if entries > MAX_ENTRIES or size > MAX_TREE_BYTES:
                    raise TooLarge(f"over {MAX_ENTRIES:,} entries or {MAX_TREE_BYTES:,} bytes")
                yield path, status

    def _store(self, path: str, contents: zipfile.ZipFile) -> str:
        with open(f"{self._workspace}/{path}", "rb") as file:
            content = self._bundle.secrets.scrub_bytes(file.read())
        if (name := digest(content)) not in self._stored:
            contents.writestr(zipfile.ZipInfo(member_name(name)), content)
            self._stored.add(name)
        return name


def _drop_if_empty(tree: dict[str, Entry], name: str) -> None:
    if name in tree:
        within = [e for path, e in tree.items() if path == name or path.startswith(f"{name}/")]
        if all(entry.type == "directory" or entry.digest == digest(b"") for entry in within):
            for entry in within:
                del tree[entry.path]


def _without_empty_directories(tree: dict[str, Entry]) -> dict[str, Entry]:
    leaves = (Path(path) for path, entry in tree.items() if entry.type != "directory")
    used = {str(parent) for leaf in leaves for parent in leaf.parents}
    return {path: e for path, e in tree.items() if e.type != "directory" or path in used}
