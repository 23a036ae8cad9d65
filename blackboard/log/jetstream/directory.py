"""Which streams hold a log that has been rolled. Each holds one *part* of it.

The list is the last message of a small stream, and is replaced only on condition that it is still
the last. A stream's settings could not hold it, since a slow update would overwrite a newer one.
Only a trimmer writes it. The trimmer names the next part before it closes the last, so that every
other process can work out from the last part's fence where the next one begins.

A part numbers its messages from 1, and the list says what to add. JetStream's own `first_seq` is
not used: a 2.10.27 server empties such a stream when it restarts (nats-server pull request 6753).
"""

from typing import Self

import msgspec

from . import stream
from .subjects import Subjects
from .wire import NoStream, Transient, Wire


class ListedPart(msgspec.Struct, frozen=True):
    token: str = ""
    """Random, so no two parts ever have the same name. The board's first stream has none."""
    after: int = 0
    time: int = 0
    """The sequence and time of the entry before its first."""


class Directory(msgspec.Struct, frozen=True):
    instance: str
    parts: tuple[ListedPart, ...] = (ListedPart(),)
    """Oldest first. Writers use the last, and the log starts after the first's `after`."""
    note: str = ""
    next: str = ""
    """The token of the part that a roll is about to add."""
    ready: bool = False
    """Whether that part's stream exists. If so, it follows the last part's fence."""
    spent: tuple[str, ...] = ()
    """The tokens of streams that are to be deleted."""
    site: str = ""
    transformed: bool = False
    max_bytes: int = -1
    """The size that the last part should have, once there is room."""
    version: int = 0
    """The sequence of this message."""

    def rolled(self, after: int, time: int) -> Self:
        """The list as it is understood once its last part has a fence after this entry."""
        parts = (*self.parts, ListedPart(self.next, after, time))
        return msgspec.structs.replace(self, parts=parts, next="", ready=False)

    @property
    def recency(self) -> tuple[int, bool]:
        """Greater for a later list."""
        return self.version, not self.ready

    async def changed(self, wire: Wire, subjects: Subjects, **changes: object) -> Self | None:
        """Store the list with these changes. None if another process changed it first."""
        new = msgspec.structs.replace(self, **changes)
        subject = subjects.trimmers("parts", self.instance)
        version = await stream.put_after(wire, subject, msgspec.json.encode(new), self.version)
        return msgspec.structs.replace(new, version=version) if version else None


async def read_directory(wire: Wire, subjects: Subjects) -> Directory | None:
    subject = subjects.trimmers("parts", "*")
    try:
        stored = await stream.get(wire, subjects.directory, last_by_subj=subject)
    except NoStream:
        return None
    if stored is None:
        return None
    found = msgspec.json.decode(stored.data, type=Directory)
    return msgspec.structs.replace(found, version=stored.seq)


def overtaken() -> Transient:
    return Transient("another process is trimming the board")
