"""Segments: runs of a log's entries, each a gzip file. `docs/format.md` specifies them.

A segment's digest leaves out events' content, since each event has its own digest for that. So an
erasure can blank content in place, and the signed list of segments stays valid.
"""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256

import msgspec

from blackboard.common.errors import Corrupt
from blackboard.log import frames
from blackboard.log.contract import Entry
from blackboard.log.frames import Commit, Heading

from .stores import Store

SEGMENT_BYTES = 16 * 2**20
"""A segment ends once its entries come to this much."""
PREFIX = "segment-"
_UNREADABLE = (OSError, EOFError, ValueError, zlib.error)
"""What unpacking a damaged file raises."""


class Segment(msgspec.Struct, frozen=True):
    name: str
    first: int
    last: int
    digest: str

    @property
    def ids(self) -> str:
        """The name of the file that lists its events' ids."""
        return f"{self.name}-ids"


def commit_in(line: bytes) -> Commit | None:
    with suppress(frames.Malformed):
        if isinstance(frame := frames.parse(line), Commit):
            return frame
    return None


def with_contents(entry: Entry, change: Callable[[Heading, bytes], bytes]) -> Entry:
    """The entry with each event's content replaced by what `change` returns for it."""

    def line(stored: bytes) -> bytes:
        if not (commit := commit_in(stored)):
            return stored
        changed = [change(at, content) for at, content in commit.pairs() if content is not None]
        # Leave a commit with the wrong number of contents alone. Mending could change its verdict.
        is_sound = len(changed) == len(commit.contents)
        return commit._replace(contents=changed).encode() if is_sound else stored

    return entry._replace(data=b"\n".join(map(line, frames.lines(entry.data))))


def write(store: Store, entries: Iterable[Entry], trim: str) -> Iterator[Segment]:
    """Store entries as segments. Each is read back and compared before it is yielded."""
    run: list[Entry] = []
    size = 0
    for entry in entries:
        run.append(entry)
        if (size := size + len(entry.data)) >= SEGMENT_BYTES:
            yield _written(store, run, trim)
            run, size = [], 0
    if run:
        yield _written(store, run, trim)


def read(store: Store, segment: Segment) -> list[Entry]:
    entries = _entries_in(store, segment)
    if _outline(entries)[0] != segment.digest:
        raise damaged(store, segment.name)
    return entries


def ids_in(store: Store, segment: Segment) -> str:
    """The ids of a segment's events, each after a line feed."""
    with suppress(*_UNREADABLE):
        if stored := store.get(segment.ids):
            return gzip.decompress(stored).decode()
    return _outline(read(store, segment))[1]


def rewrite(store: Store, segment: Segment, change: Callable[[Entry], Entry]) -> None:
    """Change events' content in place."""
    entries = read(store, segment)
    if (changed := [*map(change, entries)]) != entries:
        put_checked(store, segment.name, _packed(changed))


def copy(source: Store, destination: Store, segment: Segment) -> None:
    entries = read(source, segment)
    put_checked(destination, segment.name, _packed(entries))
    put_checked(destination, segment.ids, gzip.compress(_outline(entries)[1].encode(), 1))


def put_checked(store: Store, name: str, data: bytes) -> None:
    store.put(name, data)
    if store.get(name) != data:
        raise damaged(store, name)


def _written(store: Store, entries: list[Entry], trim: str) -> Segment:
    first, last, (digest, ids) = entries[0].sequence, entries[-1].sequence, _outline(entries)
    segment = Segment(f"{PREFIX}{first:012}-{last:012}-{trim}", first, last, digest)
    store.put(segment.name, _packed(entries))
    if _entries_in(store, segment) != entries:
        raise damaged(store, segment.name)
    put_checked(store, segment.ids, gzip.compress(ids.encode(), 1))
    return segment


def _entries_in(store: Store, segment: Segment) -> list[Entry]:
    """A segment's entries, unchecked. There are none if its file is missing or will not unpack."""
    with suppress(*_UNREADABLE):
        return list(_unpacked(store.get(segment.name) or b""))
    return []


def _heading(entry: Entry) -> bytes:
    return b"%d %d %s" % (entry.sequence, entry.time, entry.lane.encode())


def _packed(entries: Sequence[Entry]) -> bytes:
    lines = (b"%s %d\n%s\n" % (_heading(each), len(each.data), each.data) for each in entries)
    return gzip.compress(b"".join(lines), 3, mtime=0)


def _unpacked(stored: bytes) -> Iterator[Entry]:
    source = io.BytesIO(gzip.decompress(stored))
    while heading := source.readline():
        sequence, time, lane, size = heading.split()
        yield Entry(int(sequence), int(time), lane.decode(), source.read(int(size) + 1)[:-1])


def _outline(entries: Sequence[Entry]) -> tuple[str, str]:
    """The digest of entries, and their events' ids."""
    digest, ids = sha256(), list[str]()
    for entry in entries:
        digest.update(_heading(entry) + b"\n")
        for line in frames.lines(entry.data):
            if commit := commit_in(line):
                ids += [f"\n{event.id}" for event in commit.envelope.events]
            digest.update((commit._replace(contents=[]).encode() if commit else line) + b"\n")
    return digest.hexdigest(), "".join(ids)


def damaged(store: Store, name: str) -> Corrupt:
    return Corrupt(
        f"The file {name} in the cold storage at {store.address} is missing or altered.",
        "Restore it from a backup of that storage.",
    )
