"""Cold storage as a folder or an S3 bucket. Within either, each log has a folder of its own."""

import os
import re
from pathlib import Path
from typing import Protocol

from blackboard.common.checkout import expand_home
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.log import disk
from blackboard.log.blobs import FolderBlobs
from blackboard.log.checks import unreachable
from blackboard.log.contract import Blobs

_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,229}")
_S3 = re.compile(r"s3://[a-z0-9][a-z0-9._-]{1,254}(/(?!\.\.?(/|$))[A-Za-z0-9_.=-]+)*")


class Store(Blobs, Protocol):
    """One log's files in cold storage. Unlike a blob's name, a file's may hold `.` and `_`."""

    address: str

    def make(self) -> None:
        """Make the log's folder, and raise unless it can be written and read."""

    def path(self, name: str) -> Path | None:
        """Where a file can be read in place, if the store is a folder."""


def resolved(given: str | os.PathLike[str], board: str) -> str:
    """Check an address of cold storage, and make it absolute. `board` is the log's location."""
    address = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    if address.lower().startswith("s3:"):
        return _bucket(address)
    if not address.strip() or "://" in address or "\0" in address:
        raise Invalid("Cold storage cannot be there.", "Give a folder, or s3://bucket/prefix.")
    try:
        folder = expand_home(address).resolve()
    except RuntimeError:
        raise Invalid(
            f"The links in {address} form a loop.", "Give the folder's full path."
        ) from None
    if folder.is_relative_to(board):
        raise Invalid("Cold storage cannot be inside the board's folder.", "Name another place.")
    return str(folder)


def _bucket(address: str) -> str:
    """A refusal never repeats the address, which may hold a secret."""
    if "@" in address or "?" in address:
        raise Invalid(
            "The address of cold storage cannot hold keys or options: every reader would see them.",
            "Give s3://bucket/prefix, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
        )
    if not _S3.fullmatch(address := f"s3{address[2:]}".rstrip("/")):
        raise Invalid(
            "That is not the address of a bucket.",
            "Give s3://bucket/prefix, made of letters, digits and . _ - =. A server of your own "
            "goes in AWS_ENDPOINT_URL.",
        )
    return address


def open_store(address: str, instance: str) -> Store:
    if address.startswith("s3://"):
        from .s3 import Bucket

        return Bucket(address, instance)
    return _Folder(address, instance)


class _Folder(FolderBlobs):
    def __init__(self, address: str, instance: str) -> None:
        super().__init__(Path(address, instance))
        self.address = address

    @staticmethod
    def _checked(name: str) -> str:
        if not _NAME.fullmatch(name):
            raise Invalid(f"{name!r} cannot name a file in cold storage.", "Restore a backup.")
        return name

    def path(self, name: str) -> Path:
        return self._folder / self._checked(name)

    def names(self, prefix: str) -> list[str]:
        """The list includes drafts that killed writers left, so that those are cleared too."""
        try:
            found = [each.name for each in self._folder.iterdir()]
        except OSError as error:
            raise unreachable(self.address, f"{self._folder}: {error.strerror}.") from error
        return sorted(name for name in found if name.startswith(prefix) and _NAME.fullmatch(name))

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
