"""What a host remembers of the last sync of a checkout or a branch. Losing it costs only time."""

from contextlib import suppress
from pathlib import Path

import msgspec

from . import mirror_file


class LastSync(msgspec.Struct):
    folder: str = ""
    """A digest of the files, if nothing was left to write. Otherwise empty."""
    taken: str = ""
    """That digest, or a branch's commit, if nothing was left to take in. Otherwise empty."""
    marked: bool = False
    """Whether the folder was there, with its marker file."""
    differs: bool = False
    """Whether the files said something other than the board."""
    board: list[int | None] = []
    """What `queries.last_changes` gave."""
    clashes: list[str] = []
    warnings: list[str] = []
    synced: dict[str, str] = {}
    """For each file, the revision that the checkout last had in common with the board."""

    @classmethod
    def load(cls, file: Path) -> "LastSync":
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(file.read_bytes(), type=cls)
        return cls()

    def save(self, file: Path) -> None:
        if (data := msgspec.json.encode(self)) != (was := mirror_file.read(file)):
            mirror_file.replace(file, was, data, durably=False)
