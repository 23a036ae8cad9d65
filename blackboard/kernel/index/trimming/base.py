"""The signed header of a base: the thinned index that replaces the entries that a trim has cut.

The header lists the base's parts, which are blobs of the index's rows, and the segments in cold
storage. The log's `start` holds the header's digest, so nobody can swap a base by replacing a blob.
"""

from contextlib import suppress
from hashlib import sha256

import msgspec

from blackboard.common.errors import Corrupt, Denied, Invalid, Unavailable
from blackboard.log.cold.segments import Segment
from blackboard.log.cold.stores import Store, open_store
from blackboard.log.contract import Cut, Log, Start
from blackboard.log.keys import Signer, verify

BLOBS = "trim-"
"""The prefix of a trim's blobs. The trim's name follows, and those names sort by age."""
LAYOUT = 1
"""The version of the rows in a base. A release that files records in another way must raise it."""
_DOMAIN = b"agent-blackboard base\n"


class Reached(msgspec.Struct, frozen=True):
    """How far the index in a base had come. The fields are those of `Progress`."""

    sequence: int
    stamp: int
    position: int
    time: int
    digest: bytes
    board: str
    access_at: int
    advanced_at: int
    erased_at: int
    shown: int
    trims: int
    fence: int
    floor: int
    trimmed_at: int


class Base(msgspec.Struct, frozen=True):
    layout: int
    name: str
    instance: str
    key: str
    reached: Reached
    parts: list[str]
    cold: str
    segments: list[Segment]
    """All the entries that have been cut, in order."""
    cut_time: int
    cut_digest: bytes
    """The board's time and digest after the last entry that was cut."""
    moved_blobs: list[str]
    """The blobs whose content is now inside segments."""

    def store(self) -> Store:
        return open_store(self.cold, self.instance)

    def signed(self, signer: Signer) -> bytes:
        body = msgspec.json.encode(self)
        return signer.sign(_DOMAIN + body).hex().encode() + b"\n" + body


def part_name(name: str, number: int) -> str:
    return f"{BLOBS}{name}-part-{number}"


def header_name(name: str) -> str:
    return f"{BLOBS}{name}-base"


def publish(log: Log, name: str, signed: bytes, cold: str) -> str:
    """Store a header. Returns the note that names it, to be put in the log's `start`."""
    log.blobs.put(header_name(name), signed)
    return f"{name} {sha256(signed).hexdigest()} {cold}"


def current(log: Log) -> Base | None:
    """The header of the log's base, or None if the log has never been cut."""
    while (start := log.start()).sequence:
        with suppress(Cut):
            return _parsed(log, signed_header(log, start))
    return None


def signed_header(log: Log, start: Start) -> bytes:
    name, digest, _ = start.note.split(" ", 2)
    return fetch(log, start, header_name(name), digest)


def blob_or_spare(log: Log, cold: str, blob: str, digest: str) -> bytes | None:
    """A blob with this digest, from the log or else from cold storage. None if neither has it.

    Any writer can delete a trim's blob from the log, which is why cold storage has a spare.
    """
    stored = log.blobs.get(blob) or b""
    if sha256(stored).hexdigest() != digest:
        with suppress(Invalid, Unavailable):
            stored = open_store(cold, log.instance).get(blob) or b""
    return stored if sha256(stored).hexdigest() == digest else None


def fetch(log: Log, start: Start, blob: str, digest: str) -> bytes:
    """One of a base's blobs. Raises `Cut` if it has gone because a later trim replaced the base."""
    if stored := blob_or_spare(log, start.note.split(" ", 2)[2], blob, digest):
        return stored
    if log.start() != start:
        raise Cut("The board was trimmed while it was being read.", "Try again.")
    raise Corrupt(
        f"The blob {blob} at {log.location} is missing or altered. It stands for trimmed history.",
        "Cold storage has a spare: make that available on this host. Or restore a backup.",
    )


def _parsed(log: Log, stored: bytes) -> Base:
    signature, _, body = stored.partition(b"\n")
    if msgspec.json.decode(body)["layout"] > LAYOUT:
        raise Denied("This board was trimmed by a later release.", "Upgrade agent-blackboard.")
    base = msgspec.json.decode(body, type=Base)
    if base.instance != log.instance or not verify(
        base.key, _DOMAIN + body, bytes.fromhex(signature.decode())
    ):
        raise Corrupt(f"The base at {log.location} is not that log's.", "Restore a backup.")
    return base
