"""A mirror folder as a commit holds it, whether or not that commit is checked out."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from blackboard.common.checkout import git_bytes
from blackboard.common.errors import Unavailable

from .folder import LINK, MARKER, MAX_FILE_BYTES, NOT_PLAIN, ODD_NAME, Folder, is_record

_LINK_MODE = "120000"


class CommittedFolder(Folder):
    """A folder that is only read. If the commit has moved its one mirror, this follows it."""

    def __init__(self, root: Path, path: Path, commit: str) -> None:
        self._root, self.head = root, commit
        super().__init__(path)

    @property
    def is_marked(self) -> bool:
        return self._marked

    def _load(self) -> None:
        listed = self._list()
        if MARKER not in listed and len(moved := folders_in(self._root, self.head)) == 1:
            self.path = moved[0]
            listed = self._list()
        self._marked, wanted = MARKER in listed, {}
        for name, (mode, kind, blob, size) in listed.items():
            if "/." in f"/{name}" or kind != "blob" or not (mode == _LINK_MODE or is_record(name)):
                continue
            if mode == _LINK_MODE:
                self.unread[name] = LINK
            elif not size.isdigit() or int(size) > MAX_FILE_BYTES:
                self.unread[name] = NOT_PLAIN
            elif not name.isprintable():
                self.unread[name] = ODD_NAME
            else:
                wanted[name] = blob
        self._check_count(len(wanted))
        for name, raw in zip(wanted, contents(self._root, [*wanted.values()]), strict=True):
            if raw is None:
                raise self._unreadable()
            self.files[name] = raw

    def _list(self) -> dict[str, list[str]]:
        within = f"{self.path.relative_to(self._root).as_posix()}/"
        words = ["--literal-pathspecs", "ls-tree", "-r", "-l", "-z", self.head, "--", within]
        if (said := git_bytes(self._root, *words)) is None:
            raise self._unreadable()
        rows = (each.partition("\t") for each in os.fsdecode(said).split("\0") if each)
        return {name.removeprefix(within): facts.split() for facts, _, name in rows}

    def _unreadable(self) -> Unavailable:
        said = f"Git cannot read {self.path.name} at commit {self.head[:12]}."
        return Unavailable(said, "It is taken in once that commit is pulled or checked out.")


@lru_cache(16)
def folders_in(root: Path, commit: str) -> list[Path]:
    """Where a commit's mirror folders would be, if it were checked out."""
    names = (git_bytes(root, "ls-tree", "-r", "--name-only", "-z", commit) or b"").split(b"\0")
    marker = f"/{MARKER}".encode()
    found = ((root / os.fsdecode(each)).parent for each in names if each.endswith(marker))
    return [each for each in found if each.resolve() == each]


def contents(root: Path, blobs: Sequence[str]) -> Iterator[bytes | None]:
    """Each blob's bytes, or None if git does not have them."""
    given = "".join(f"{each}\n" for each in blobs).encode()
    said = BytesIO((given and git_bytes(root, "cat-file", "--batch", given=given)) or b"")
    for _ in blobs:
        header = said.readline().split()
        yield said.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None
