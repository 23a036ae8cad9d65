"""Blobs as files. A name appears only by renaming a synced file, so none is seen half written."""

import os
from pathlib import Path

from blackboard.log import disk
from blackboard.log.checks import BLOB_NAME, check_blob_name


class FolderBlobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, name: str, data: bytes) -> None:
        draft = self._folder / f"{check_blob_name(name)}.{os.urandom(8).hex()}"
        with disk.explained(self._folder):
            self._folder.mkdir(exist_ok=True)
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
            disk.sync(self._folder)

    def get(self, name: str) -> bytes | None:
        with disk.explained(self._folder):
            try:
                return (self._folder / check_blob_name(name)).read_bytes()
            except FileNotFoundError:
                return None

    def delete(self, name: str) -> None:
        """Remove the blob, and any draft of it that a killed writer left."""
        blob = self._folder / check_blob_name(name)
        with disk.explained(self._folder):
            if self._folder.exists():
                for file in (blob, *self._folder.glob(f"{name}.*")):
                    file.unlink(missing_ok=True)
                disk.sync(self._folder)

    def names(self, prefix: str) -> list[str]:
        with disk.explained(self._folder):
            names = (file.name for file in self._folder.glob("*"))
            return sorted(n for n in names if n.startswith(prefix) and BLOB_NAME.fullmatch(n))
