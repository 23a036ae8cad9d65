"""The second half of a trim: entries go to cold storage, and a base takes their place.

A base is a signed image of the index, from which a host starts once the log has been cut.

Invariant: the log is cut only after each segment has been read back, and has been found to lead to
the digest that this host has seen. Until then nothing names the new files, so a kill leaves only
litter, which the next trim clears.
"""

import logging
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

from . import destination, erasures, tables

_logger = logging.getLogger("blackboard.trimming")


def archive(replica: Replica, trim: BoardTrimmed, digest: bytes, signer: Signer) -> None:
    """Cut the log where `trim` rolled it. `digest` is the board's there."""
    try:
        _cut(replica, trim, digest, signer)
    except (Conflict, Cut) as error:
        clear_up(replica)  # the other trim may have cleared up before our last files were made
        raise _overtaken() from error
    clear_up(replica)


def _cut(replica: Replica, trim: BoardTrimmed, digest: bytes, signer: Signer) -> None:
    log = replica.log
    store, earlier = open_store(trim.cold, log.instance), base.current(log)
    with closing(Tables(replica.tables.path)) as frozen:
        frozen.open()
        frozen.query("BEGIN")  # writers go on, and this connection does not see them
        progress = frozen.progress()
        view = View(frozen, progress.position, lambda: progress.time)
        if progress.fence <= trim.rolled or not base_rows.is_an_owners(view, signer.public_key):
            raise Unavailable(  # no host could start from such a base
                "This host's index is being made again, or its key is no longer an owner's, so "
                "nothing was cut.",
                "Trim again, as an owner.",
            )
        aside = set(view.query("SELECT sequence, line FROM set_aside"))
        parts = list(_published(log, store, trim.name, base_rows.dump(frozen, trim.rolled)))
    leaving = _Leaving(replica, earlier, aside)
    listed = _carried_over(replica, earlier, store)
    listed += segments.write(store, leaving.entries(trim.rolled), trim.name)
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
    note = base.publish(log, trim.name, header.signed(signer), trim.cold)
    if lacking := destination.lacking(store, listed):
        is_overtaken = log.start().sequence >= trim.rolled
        raise _overtaken() if is_overtaken else segments.damaged(store, lacking[0].name)
    log.cut(trim.rolled, note, _front(progress.board))
    _logger.info("Moved %s bytes out of the log. Clearing up.", f"{leaving.size:,}")


def clear_up(replica: Replica) -> None:
    """Delete what the log's base has replaced, and what killed trims left. It can be repeated."""
    log = replica.log
    start, header = log.start(), base.current(log)
    trims = [trim.name for _, trim in marker.markers(replica.current())]
    if header is None or header.name != trims[-1] or start != log.start():
        return  # a later trim may be building on an earlier base, and will clear up itself
    log.cut(start.sequence, start.note, _front(header.reached.board))
    own, store = f"{base.BLOBS}{header.name}", header.store()
    there, spare = store.names(""), base.header_name(header.name)
    # The spare header is stored only after the cut, so a copy of the board can take it as proof.
    if spare not in there:
        with suppress(Cut):
            segments.put_checked(store, spare, base.signed_header(log, start))
    stale = [name for name in log.blobs.names(base.BLOBS) if name < own]
    for name in [*stale, *log.blobs.names(contents.SNAPSHOT_BLOBS), *header.moved_blobs]:
        log.blobs.delete(name)
    if isinstance(log.blobs, FolderBlobs):
        with suppress(Cut, Unavailable):  # then the next trim or erasure does it
            contents.delete_strays(log, log.blobs)
    listed = {name for each in header.segments for name in (each.name, each.ids)}
    for name in there:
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


def _carried_over(replica: Replica, earlier: Base | None, store: Store) -> list[Segment]:
    """The segments of earlier trims: in this store, and without what has been erased since."""
    if earlier is None:
        return []
    lacking, is_moved = destination.lacking(store, earlier.segments), earlier.cold != store.address
    for segment in earlier.segments:
        if segment in lacking:
            segments.copy(earlier.store(), store, segment)
        elif is_moved:
            segments.read(store, segment)
    # Segments in a new place may come from a backup older than any erasure, so apply them all.
    after = 0 if is_moved else earlier.reached.erased_at
    erasures.blank(replica, store, earlier.segments, after)
    return list(earlier.segments)


def _front(board: str) -> list[bytes]:
    """The two commits that the first release finds in a cut log, which tell it to upgrade.

    The first owner's key may be gone, so a key made for the purpose signs both.
    """
    signer, said = Signer(), [BoardCreated(closed=True), ReaderRequired(min_reader=2)]
    return [owners_commit(board, payload, signer).commit.encode() for payload in said]


class _Leaving:
    """The entries that are to be cut, with their content inside them and checked."""

    def __init__(self, replica: Replica, earlier: Base | None, aside: set[tuple[int, int]]) -> None:
        self._replica, self._log, self._aside = replica, replica.log, aside
        self._erased = erasures.erased_ids(replica.current(), 0)
        self._after = earlier.segments[-1].last if earlier else 0
        self.time = earlier.cut_time if earlier else 0
        self.digest = earlier.cut_digest if earlier else frames.FIRST_DIGEST
        self.blobs: list[str] = []
        self.size = 0

    def entries(self, through: int) -> Iterator[Entry]:
        for entry in self._log.read(self._after, through):
            lines = enumerate(frames.lines(entry.data))
            data = b"\n".join(self._line(entry, *each) for each in lines)
            self.size += len(data)
            yield entry._replace(data=data)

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
            content = contents.fetch(stored, heading.digest, self._log.blobs)
            if not content and heading.id not in self._erased:
                self._erased = erasures.erased_ids(self._replica.current(), 0)
            if heading.id in self._erased:
                yield frames.ERASED
            elif content:
                yield content
            elif self._log.start().sequence > self._after:
                raise _overtaken()
            else:
                raise Corrupt(
                    f"The content of {heading.id} is missing from the log, so nothing was cut.",
                    "Restore the log from a backup, or erase that record to accept the loss.",
                )
