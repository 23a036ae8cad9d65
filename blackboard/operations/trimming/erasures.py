"""Getting erased content out of cold storage."""

from collections.abc import Sequence
from functools import partial

import msgspec

from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.trimming import base
from blackboard.kernel.index.trimming.marker import positions_of
from blackboard.kernel.index.view import View
from blackboard.kernel.write.commits import new_id
from blackboard.log import frames
from blackboard.log.cold import segments
from blackboard.log.cold.segments import Segment
from blackboard.log.cold.stores import Store
from blackboard.log.contract import Log
from blackboard.log.frames import Heading

_BEGUN = "trimming-"


def erased_ids(view: View, after: int) -> set[str]:
    """The ids of the events that were erased after a position."""
    found = view.query(
        "SELECT e.facts FROM versions v CROSS JOIN events e ON e.position = v.origin"
        " WHERE v.kind = 'erasure' AND v.valid_from > ? AND v.valid_from <= ?",
        (after, view.position),
    )
    return {id for (facts,) in found for id in msgspec.json.decode(facts)["events"]}


def is_pending(replica: Replica) -> bool:
    """Whether something erased may still be in what a trim has stored, finished or not."""
    if not (erased_at := replica.progress.erased_at):
        return False
    obeyed = (int(name.split("-")[1]) for name in begun(replica.log))
    return any(each < erased_at for each in obeyed) or is_in_trimmed(replica)


def is_in_trimmed(replica: Replica) -> bool:
    """Whether something erased lies in the base, or in the history that has been trimmed."""
    progress = replica.progress
    if not (progress.trims and progress.erased_at):
        return False
    view, header = replica.view(progress), base.current(replica.log)
    # A trim that stopped after its marker has left Parquet through the floor.
    stored = max(header.reached.position if header else 0, progress.floor)
    if not stored:
        return False
    ids = erased_ids(view, header.reached.erased_at if header else progress.floor)
    later = [at for at in positions_of(view, ids, view.position) if at > stored]
    return len(later) < len(ids)


def begin(replica: Replica, cold: str) -> None:
    """Note that a trim is about to store files. A killed trim leaves no other sign."""
    clean = 0 if is_pending(replica) else replica.progress.erased_at
    replica.log.blobs.put(f"{_BEGUN}{clean}-{new_id()}", cold.encode())


def begun(log: Log) -> list[str]:
    """The blobs of unfinished trims. Each name has the position of the last erasure applied."""
    return [name for name in log.blobs.names(_BEGUN) if name.split("-")[1].isdecimal()]


def blank(replica: Replica, store: Store, listed: Sequence[Segment], after: int) -> None:
    """Remove from these segments the content that was erased after a position.

    It repeats until no erasure is new, since it may have overwritten another trim's newer file.
    """
    done = set[str]()

    def content(event: Heading, stored: bytes) -> bytes:
        return frames.ERASED if event.id in done else stored

    while ids := erased_ids(replica.current(), after) - done:
        done |= ids
        for segment in listed:
            if not ids.isdisjoint(segments.ids_in(store, segment).split()):
                segments.rewrite(store, segment, partial(segments.with_contents, change=content))
