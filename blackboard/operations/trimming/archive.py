"""The second half of a trim: entries go to cold storage, and a base takes their place.

Invariant: the log is cut only after each segment has been read back, and has been found to lead to
the digest that this host has seen. Until then nothing names the new files, so a kill leaves only
litter, which the next trim clears.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256

from blackboard.common.errors import Conflict, Corrupt, Unavailable
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import Tables
from blackboard.kernel.index.trimming import base, base_rows, marker
from blackboard.kernel.index.trimming.base import Base, Reached
from blackboard.kernel.index.view import View
from blackboard.kernel.model.access import BoardCreated, BoardTrimmed, BoardVacated, ReaderRequired
from blackboard.kernel.write.first_commit import owners_commit
from blackboard.log import contents, frames
from blackboard.log.blobs import FolderBlobs
from blackboard.log.cold import segments
from blackboard.log.cold.segments import Segment
from blackboard.log.cold.stores import Store, open_store
from blackboard.log.contract import Cut, Entry, Log
from blackboard.log.frames import Commit
from blackboard.log.keys import Signer

from . import erasures, tables


def archive(replica: Replica, trim: BoardTrimmed, digest: bytes, signer: Signer) -> None:
    """Cut the log where `trim` rolled it. `digest` is the board's there."""
    log = replica.log
    store, earlier = open_store(trim.cold, log.instance), base.current(log)
    with closing(Tables(replica.tables.path)) as frozen:
        frozen.open()
        frozen.query("BEGIN")  # writers go on, and this connection does not see them
        progress = frozen.progress()
        view = View(frozen, progress.position, lambda: progress.time)
        erased = erasures.erased_ids(view, 0)
        newly_erased = erasures.erased_ids(view, earlier.reached.erased_at) if earlier else set()
        aside = set(view.query("SELECT sequence, line FROM set_aside"))
        parts = list(_published(log, store, trim.name, base_rows.dump(frozen, trim.rolled)))
    leaving = _Leaving(log, earlier, erased, aside)
    listed = _carried_over(earlier, store, newly_erased)
    try:
        listed += segments.write(store, leaving.entries(trim.rolled), trim.name)
    except Cut as error:
        raise _overtaken() from error
    if leaving.digest != digest:
        raise Corrupt(
            "The log differs from what this host has seen, so nothing was cut from it.",
            "Run `blackboard verify`.",
        )
    header = Base(
        layout=base.LAYOUT,
        name=trim.name,
        instance=log.instance,
        key=signer.public_key,
        reached=Reached(*(getattr(progress, name) for name in Reached.__struct_fields__)),
        parts=parts,
        cold=trim.cold,
        segments=listed,
        cut_time=leaving.time,
        cut_digest=leaving.digest,
        moved_blobs=sorted({*leaving.blobs, *_still_there(log, earlier)}),
    )
    tables.clear(replica, trim.cold)  # once the log is cut, the erasures so far count as done
    signed = header.signed(signer)
    segments.put_checked(store, f"{marker.BLOBS}{trim.name}-base", signed)
    log.cut(trim.rolled, base.publish(log, trim.name, signed, trim.cold), _front(progress.board))
    clear_up(replica)


def clear_up(replica: Replica) -> None:
    """Delete what the log's base has replaced, and what killed trims left. It can be repeated."""
    log = replica.log
    header, start = base.current(log), log.start()
    trims = [trim.name for _, trim in marker.markers(replica.current())]
    if header is None or header.name != trims[-1]:
        return  # a later trim may be building on an earlier base, and will clear up itself
    log.cut(start.sequence, start.note, _front(header.reached.board))
    own, store = f"{marker.BLOBS}{header.name}", header.store()
    stale = [name for name in log.blobs.names(marker.BLOBS) if name < own]
    for name in [*stale, *log.blobs.names(contents.SNAPSHOT_BLOBS), *header.moved_blobs]:
        log.blobs.delete(name)
    if isinstance(log.blobs, FolderBlobs):
        with suppress(Cut, Unavailable):  # then the next trim or erasure does it
            contents.delete_strays(log, log.blobs)
    listed = {name for each in header.segments for name in (each.name, each.ids)}
    for name in store.names(""):
        if name not in listed and any(earlier in name for earlier in trims[:-1]):
            store.delete(name)


def _still_there(log: Log, earlier: Base | None) -> set[str]:
    """The blobs that an earlier trim moved, and was killed before it could delete."""
    moved = earlier.moved_blobs if earlier else []
    return {*moved}.intersection(log.blobs.names(contents.blob_name("")) if moved else ())


def _overtaken() -> Conflict:
    return Conflict(
        "Another trim has finished meanwhile.", "Nothing is lost. Trim again if need be."
    )


def _published(log: Log, store: Store, name: str, parts: Iterator[bytes]) -> Iterator[str]:
    """Store a base's parts beside the log, and a spare copy in cold storage. Give their digests."""
    for number, part in enumerate(parts):
        blob = base.part_name(name, number)
        log.blobs.put(blob, part)
        if log.blobs.get(blob) != part:
            raise _overtaken()
        segments.put_checked(store, blob, part)
        yield sha256(part).hexdigest()


def _carried_over(earlier: Base | None, store: Store, erased: set[str]) -> list[Segment]:
    """The segments of earlier trims: in this store, and without what has been erased since."""
    if earlier is None:
        return []
    there = set(store.names(segments.PREFIX))
    for segment in earlier.segments:
        if segment.name not in there:
            segments.copy(earlier.store(), store, segment)
        elif earlier.cold != store.address:
            segments.read(store, segment)
    erasures.blank(store, earlier.segments, erased)
    return list(earlier.segments)


def _front(board: str) -> list[bytes]:
    """All that the first release finds in a cut log: the board, and that it needs a later reader.

    The first owner's key may be gone, so a key made for the purpose signs both.
    """
    signer, said = Signer(), [BoardCreated(closed=True), ReaderRequired(min_reader=2)]
    return [owners_commit(board, payload, signer).commit.encode() for payload in said]


class _Leaving:
    """The entries that are to be cut, with their content inside them and checked."""

    def __init__(
        self, log: Log, earlier: Base | None, erased: set[str], aside: set[tuple[int, int]]
    ) -> None:
        self._log, self._erased, self._aside = log, erased, aside
        self._after = earlier.segments[-1].last if earlier else 0
        self.time = earlier.cut_time if earlier else 0
        self.digest = earlier.cut_digest if earlier else frames.FIRST_DIGEST
        self.blobs: list[str] = []

    def entries(self, through: int) -> Iterator[Entry]:
        for entry in self._log.read(self._after, through):
            lines = enumerate(frames.lines(entry.data))
            yield entry._replace(data=b"\n".join(self._line(entry, *each) for each in lines))

    def _line(self, entry: Entry, number: int, line: bytes) -> bytes:
        if not (commit := segments.commit_in(line)):
            return line
        if (entry.sequence, number) in self._aside:  # a resend holds the same content
            return commit._replace(contents=[frames.ERASED] * len(commit.contents)).encode()
        self.time = max(self.time, commit.copy.time if commit.copy else entry.time)
        self.digest = frames.next_digest(self.digest, self.time, commit.hash)
        if commit.envelope.events[0].type == BoardVacated.TYPE:
            self.time, self.digest = 0, frames.FIRST_DIGEST
        return commit._replace(contents=list(self._contents(commit))).encode()

    def _contents(self, commit: Commit) -> Iterator[bytes]:
        for heading, stored in commit.pairs():
            if stored is None or heading.digest is None:
                continue
            if stored == frames.IN_BLOB:
                self.blobs.append(contents.blob_name(heading.digest))
            if heading.id in self._erased:
                yield frames.ERASED
            elif content := contents.fetch(stored, heading.digest, self._log.blobs):
                yield content
            else:
                raise Corrupt(
                    f"The content of {heading.id} is missing from the log, so nothing was cut.",
                    "If it has just been erased, trim again. Otherwise restore the log from a "
                    "backup, or erase that record to accept the loss.",
                )
