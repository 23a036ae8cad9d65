"""Blobs as files. A name appears only by renaming a synced file, so none is seen half written."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from blackboard.common.errors import Unavailable
from blackboard.log import disk
from blackboard.log.checks import BLOB_NAME, check_blob_name
from blackboard.log.database import BUSY_SECONDS, READER_SECONDS

_OLD_SECONDS = 86_400


class FolderBlobs:
    _checked = staticmethod(check_blob_name)

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, name: str, data: bytes) -> None:
        draft = self._folder / f"{self._checked(name)}.{os.urandom(8).hex()}"
        with disk.explained(self._folder):
            self._folder.mkdir(exist_ok=True)
            try:
                with draft.open("xb") as file:
                    os.fchmod(file.fileno(), os.fstat(file.fileno()).st_mode & 0o444)
                    file.write(data)
                    file.flush()
                    disk.flush(file.fileno())
                draft.replace(self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
            disk.sync(self._folder)

    def get(self, name: str) -> bytes | None:
        with disk.explained(self._folder):
            try:
                return (self._folder / self._checked(name)).read_bytes()
            except FileNotFoundError:
                return None

    def delete(self, name: str) -> None:
        """Remove the blob, and any draft of it that a killed writer left."""
        blob = self._folder / self._checked(name)
        with disk.explained(self._folder):
            if self._folder.exists():
                for file in (blob, *self._folder.glob(f"{name}.*")):
                    file.unlink(missing_ok=True)
                disk.sync(self._folder)

    def names(self, prefix: str) -> list[str]:
        with disk.explained(self._folder):
            names = (file.name for file in self._folder.glob("*"))
            return sorted(n for n in names if n.startswith(prefix) and BLOB_NAME.fullmatch(n))

    def files(self, prefix: str) -> list[Path]:
        """The blobs with this prefix, and the drafts of such blobs that killed writers left."""
        return [file for file in self._folder.glob(f"{prefix}*") if BLOB_NAME.fullmatch(file.stem)]

    def discard(self, files: list[Path]) -> None:
        """Delete files that no entry names. Call it within `locked(shared=False)`.

        The first release takes no lock, so one of its writes may be about to name such a file. Its
        blobs are writable and ours are read-only, so a writable one is kept until it is old.
        """
        recent = []
        for file in files:
            status = file.stat()
            if status.st_mode & stat.S_IWUSR and time.time() - status.st_mtime < _OLD_SECONDS:
                recent.append(file.name)
            else:
                file.unlink()
        disk.sync(self._folder)
        if recent:
            raise Unavailable(
                f"An older release stored {recent[0]} for a write that has not landed.",
                "It goes once it is a day old. Delete it sooner if no such writer is running.",
            )

    @contextmanager
    def locked(self, *, shared: bool) -> Iterator[None]:
        """Writers share the folder. Whoever deletes blobs that no entry names has it alone."""
        with ExitStack() as stack:
            with disk.explained(self._folder):
                self._folder.mkdir(exist_ok=True)
                patience = BUSY_SECONDS if shared else READER_SECONDS
                stack.enter_context(disk.locked(self._folder, patience, shared=shared))
            yield
