"""Getting erased content out of cold storage."""

from collections.abc import Sequence
from functools import partial

import msgspec

from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.trimming import base
from blackboard.kernel.index.trimming.marker import positions_of
from blackboard.kernel.index.view import View
from blackboard.log import frames
from blackboard.log.cold import segments
from blackboard.log.cold.segments import Segment
from blackboard.log.cold.stores import Store
from blackboard.log.contract import Entry


def erased_ids(view: View, after: int) -> set[str]:
    """The events that the erasures after a position list."""
    found = view.query(
        "SELECT e.facts FROM versions v CROSS JOIN events e ON e.position = v.origin"
        " WHERE v.kind = 'erasure' AND v.valid_from > ? AND v.valid_from <= ?",
        (after, view.position),
    )
    return {id for (facts,) in found for id in msgspec.json.decode(facts)["events"]}


def is_pending(replica: Replica) -> bool:
    """Whether the base or cold storage still holds something that has been erased."""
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


def blank(store: Store, listed: Sequence[Segment], ids: set[str]) -> None:
    for segment in listed if ids else ():
        if not ids.isdisjoint(segments.ids_in(store, segment).split()):
            segments.rewrite(store, segment, partial(_blanked, ids))


def _blanked(ids: set[str], entry: Entry) -> Entry:
    def line(stored: bytes) -> bytes:
        if not (commit := segments.commit_in(stored)):
            return stored
        pairs = [
            (heading.id, content) for heading, content in commit.pairs() if content is not None
        ]
        kept = [frames.ERASED if id in ids else content for id, content in pairs]
        return commit._replace(contents=kept).encode()

    return entry._replace(data=b"\n".join(map(line, frames.lines(entry.data))))
