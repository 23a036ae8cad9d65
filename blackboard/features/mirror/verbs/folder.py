"""The files of a mirror folder. Links are never followed, so nothing outside it is touched."""

import os
import re
import stat
from hashlib import sha256
from pathlib import Path, PurePosixPath

from blackboard.common.errors import Invalid

from . import mirror_file

MARKER = "blackboard-mirror.txt"
MAX_FILE_BYTES = 2**18
MAX_FILES = 100_000
ABOUT = b"""This folder holds the project's rules, decisions and pinned findings, one to a file.
agent-blackboard finds it by this file, and syncs it with each clone's board. Commit all of it.

To add a rule, write a new .md file and commit it. To change one, edit its file. To drop one,
set `status: retired`, since deleting a file changes nothing. Leave `id` and `revisions` alone.
A change counts once it is on the repository's default branch.
"""
LINK = "It is a link, and links are not followed. Put the file here."
NOT_PLAIN = f"It is not a plain file of at most {MAX_FILE_BYTES:,} bytes."
ODD_NAME = "Its name is not plain text. Rename it."
_NOT_A_RECORD = re.compile(r"(readme|license|changelog|contributing)(\.[\w-]+)?\.\w+$", re.I)


def is_record(name: str) -> bool:
    markdown = name.lower().endswith((".md", ".markdown"))
    return markdown and not _NOT_A_RECORD.match(name.rpartition("/")[2])


class Folder:
    """One reading of the folder. Names are relative to it, with forward slashes."""

    head = "HEAD"
    """The commit whose history the files have."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, bytes] = {}
        self.unread: dict[str, str] = {}
        """The names that could not be read, each with the reason."""
        self._drafts: list[str] = []
        self._load()

    def _load(self) -> None:
        path = self.path
        waiting = [""] if path.is_dir() else []
        while waiting:
            within = waiting.pop()
            try:
                with os.scandir(f"{path}/{within}") as found:
                    waiting += [f"{within}{x.name}/" for x in found if self._visit(within, x)]
            except OSError as error:
                if not within:
                    raise
                self.unread[within[:-1]] = f"It cannot be read: {error.strerror}."
            self._check_count(len(self.files))

    def _check_count(self, files: int) -> None:
        if files > MAX_FILES:
            raise Invalid(f"{self.path} has over {MAX_FILES:,} files.", "Name another folder.")

    def _visit(self, within: str, found: os.DirEntry[str]) -> bool:
        """Read a file, or say that this is a folder to look into."""
        name = within + found.name
        if found.name.startswith("."):
            self._drafts += [name] * found.name.endswith(".md.draft")
        elif found.is_symlink():
            self.unread[name] = LINK
        elif found.is_dir():
            return True
        elif is_record(name):
            try:
                self._read(name, found.path)
            except OSError as error:
                self.unread[name] = f"It cannot be read: {error.strerror}."
        return False

    def _read(self, name: str, path: str) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
                self.unread[name] = NOT_PLAIN
            elif not name.isprintable():
                self.unread[name] = ODD_NAME
            else:
                self.files[name] = os.read(descriptor, status.st_size + 1)
        finally:
            os.close(descriptor)

    def digest(self) -> str:
        whole = sha256(repr(sorted(self.unread.items())).encode())
        for name, raw in sorted(self.files.items()):
            whole.update(b"%b\0%d\0%b" % (name.encode(), len(raw), raw))
        return whole.hexdigest()

    def is_free(self, name: str) -> bool:
        """Whether a new file may have this name. Any writer to the board can choose it."""
        parts = PurePosixPath(name).parts
        if not name.isprintable() or not name.lower().endswith((".md", ".markdown")):
            return False
        above = {"/".join(parts[: n + 1]) for n in range(len(parts))}
        odd = any(part.startswith((".", "/")) for part in parts)
        return not odd and above.isdisjoint(self.unread) and not os.path.lexists(self.path / name)

    def write(self, name: str, data: bytes) -> bool:
        """Write a file, unless it has changed since it was read, and say whether it was written.

        It is not flushed to disk, since the board can always write it again.
        """
        written = mirror_file.replace(self.path / name, self.files.get(name), data, durably=False)
        if written:
            self.files[name] = data
        return written

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
        del self.files[name]

    def sweep(self) -> None:
        """Delete the drafts that a killed sync left."""
        for name in self._drafts:
            (self.path / name).unlink(missing_ok=True)

    @property
    def is_marked(self) -> bool:
        return os.path.lexists(self.path / MARKER)

    def mark(self) -> None:
        if not self.is_marked:
            mirror_file.replace(self.path / MARKER, None, ABOUT)
