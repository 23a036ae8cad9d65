"""The places that cold storage can be. Each log has a folder of its own within one."""

import os
from pathlib import Path
from typing import Protocol

from blackboard.common.errors import BlackboardError, Invalid, Unavailable
from blackboard.log import disk
from blackboard.log.blobs import FolderBlobs
from blackboard.log.contract import Blobs


class Store(Blobs, Protocol):
    address: str

    def make(self) -> None:
        """Make the log's folder, and raise unless it can be written and read."""


def resolved(given: str | os.PathLike[str], board: str) -> str:
    """The address as every host is to be given it. `board` is where the log is."""
    address = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if not address.strip() or "://" in address or "\0" in address:
        raise Invalid("Cold storage cannot be there.", "Give a folder.")
    if (folder := Path(address).expanduser().resolve()).is_relative_to(board):
        raise Invalid("Cold storage cannot be inside the board's folder.", "Name another place.")
    return str(folder)


def open_store(address: str, instance: str) -> Store:
    return _Folder(address, instance)


def unreachable(address: str, why: str) -> Unavailable:
    return Unavailable(
        f"This needs the board's cold storage at {address}, which cannot be reached: {why}",
        "Make it available on this host, and try again.",
    )


class _Folder(FolderBlobs):
    def __init__(self, address: str, instance: str) -> None:
        super().__init__(Path(address, instance))
        self.address = address

    def make(self) -> None:
        with disk.explained(self._folder):
            disk.make_folder(self._folder)
        self.put("probe", b"")
        self.delete("probe")

    def get(self, name: str) -> bytes | None:
        try:
            found = super().get(name)
        except BlackboardError as error:
            raise unreachable(self.address, error.message) from error
        if found is None and not self._folder.is_dir():
            raise unreachable(self.address, f"{self._folder} is not there.")
        return found
