"""What the fold does at a trim's marker, the commit that holds `board.trimmed`.

Invariant: no accepted commit was decided on rows that a reader has since dropped. A commit that
was decided before the marker is set aside if it lands after it. A commit can also land between the
trim's last check and its marker. If that one names an event that was to go, no reader drops a row.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import accumulate, pairwise

import msgspec

from blackboard.common.errors import Corrupt
from blackboard.kernel import installed
from blackboard.kernel.index import rows
from blackboard.kernel.index.tables import OPEN, Progress
from blackboard.kernel.index.view import View
from blackboard.kernel.model.access import BoardTrimmed, ReaderRequired
from blackboard.kernel.model.erasure import ErasureRecorded
from blackboard.kernel.model.rules import chain_stream
from blackboard.log.cold.segments import put_checked
from blackboard.log.cold.stores import Store
from blackboard.log.contract import Cut, Log
from blackboard.log.frames import Envelope

from . import base, used_keys

_ID = re.compile(rb'"([0-9a-f]{20})"')
_BATCH = 20_000
_VACUUM_SHARE = 0.2
"""A trim that drops a smaller share of the events leaves their room for later rows to use."""
_STAYS = "({0} > ?1 OR {0} IN temp.kept)"
_STAYING = {
    "commits": "(last > ?1 OR last IN temp.kept_commits)",
    "events": _STAYS.format("position"),
    "links": _STAYS.format("origin"),
    "versions": _STAYS.format("origin")
    + f" AND (valid_to = {OPEN} OR {_STAYS.format('valid_from')})",
}


def is_marker(envelope: Envelope) -> bool:
    """Whether a commit with `board.trimmed` is a marker.

    A marker begins with `reader.required`, at which the first release stops reading.
    """
    first = envelope.events[0]
    stops = (first.type, first.version, first.facts) == (ReaderRequired.TYPE, 1, {"min_reader": 2})
    return stops and len(envelope.events) == 2


def markers(view: View) -> list[tuple[int, BoardTrimmed]]:
    """The board's trims, oldest first, each with the sequence of its marker."""
    found = view.query(
        f"SELECT c.sequence, e.position FROM {rows.EVENTS} WHERE e.type = ? AND e.readable"
        " AND e.type != 'observation.recorded' AND e.position <= ? ORDER BY e.position",
        (BoardTrimmed.TYPE, view.position),
    )
    read = [(sequence, view.payload_at(position)) for sequence, position in found]
    return [(sequence, each) for sequence, each in read if isinstance(each, BoardTrimmed)]


def last_trim(view: View) -> BoardTrimmed:
    """The latest trim of a board that has had one."""
    return markers(view)[-1][1]


def publish_kept(log: Log, store: Store, name: str, positions: Iterable[int]) -> str:
    """Store the list of old events that a trim keeps, for every reader. Returns its digest."""
    steps = [later - earlier for earlier, later in pairwise([0, *sorted(positions)])]
    stored = zlib.compress(msgspec.json.encode(steps))
    blob = _kept_name(name, digest := sha256(stored).hexdigest())
    log.blobs.put(blob, stored)
    put_checked(store, blob, stored)
    return digest


def stock_types() -> str:
    """The event types that belong to no plug-in, as a JSON list for `json_each`."""
    types = [type for feature in installed.stock() for type in feature.events]
    return msgspec.json.encode(types).decode()


def ids_in(text: bytes | None) -> list[str]:
    """Every string in some JSON that has the form of an event's id."""
    return [found.decode() for found in _ID.findall(text or b"")]


def positions_of(view: View, ids: Iterable[str], through: int) -> list[int]:
    found = view.query(
        "SELECT position FROM json_each(?) CROSS JOIN events INDEXED BY events_by_id"
        " ON events.id = value WHERE position <= ?",
        (msgspec.json.encode(list(ids)).decode(), through),
    )
    return [position for (position,) in found]


def facts_between(view: View, after: int, through: int) -> Iterator[list[tuple[int, bytes | None]]]:
    """Events' positions and facts, in batches.

    An erasure's facts are left out, because the events that it names need not stay.
    """
    sql = f"""SELECT position, iif(type = '{ErasureRecorded.TYPE}', NULL, facts) FROM events
        WHERE position > ? AND position <= ? ORDER BY position LIMIT {_BATCH}"""
    while batch := view.query(sql, (after, through)):
        yield batch
        after = batch[-1][0]


def named_after(view: View, after: int, through: int) -> set[int]:
    """The positions, up to `through`, of events whose ids are in the facts of any after `after`."""
    named = set[int]()
    for batch in facts_between(view, after, view.position):
        ids = {id for _, facts in batch for id in ids_in(facts)}
        named.update(positions_of(view, ids, through))
    return named


def fold(view: View, trim: BoardTrimmed, progress: Progress, log: Log | None) -> None:
    """Apply a marker, within the fold's transaction. Without a `log`, no history is dropped."""
    progress.trims, progress.fence = progress.trims + 1, progress.sequence
    progress.advanced_at = progress.position
    _forget_streams(view)
    if log is None:
        return
    view.query("DELETE FROM lanes WHERE sequence <= ?", [trim.rolled])
    view.query("DELETE FROM set_aside WHERE sequence <= ?", [log.start().sequence])
    if not progress.floor <= trim.through <= trim.checked < progress.position:
        return
    kept = _kept(log, trim, progress)
    if not named_after(view, trim.checked, trim.through).issubset(kept):
        return
    was_vacuumed = progress.vacuumed_at >= progress.swept_at
    progress.floor, progress.trimmed_at = trim.through, progress.position
    if _drop(view, trim.through, kept) < _VACUUM_SHARE and was_vacuumed:
        progress.vacuumed_at = progress.swept_at


def _forget_streams(view: View) -> None:
    """Forget the streams' heads, since no commit that was guarded by one can be accepted now.

    A chain's stream keeps its head, which shows that the chain was cancelled.
    """
    is_chain = f"name GLOB '{chain_stream('*')}'"
    view.query(f"DELETE FROM streams WHERE extended IS NULL AND NOT {is_chain}")
    view.query("UPDATE streams SET kind = NULL, valid_from = NULL, origin = NULL, slot = NULL")
    view.query(
        f"UPDATE streams SET head = NULL, position = 0, checksum = ? WHERE NOT {is_chain}",
        [rows.checksum(None, 0)],
    )


def _kept_name(name: str, digest: str) -> str:
    return f"{base.BLOBS}{name}-kept-{digest[:16]}"


def _kept(log: Log, trim: BoardTrimmed, progress: Progress) -> set[int]:
    name = _kept_name(trim.name, trim.kept)
    if stored := base.blob_or_spare(log, trim.cold, name, trim.kept):
        return set(accumulate(msgspec.json.decode(zlib.decompress(stored), type=list[int])))
    if (header := base.current(log)) and header.reached.sequence >= progress.sequence:
        raise Cut("The board was trimmed while it was being read.", "Try again.")
    raise Corrupt(
        f"The blob {name}, which the trim at position {progress.position} needs, is missing or "
        "altered.",
        f"Cold storage has a spare: make {trim.cold} available on this host. Or finish the trim on "
        "a host that can still read the board.",
    )


def _drop(view: View, through: int, kept: set[int]) -> float:
    """Delete the events through a position, except `kept`. Returns their share of all events."""
    [(secure,)] = view.query("PRAGMA secure_delete")
    view.query("PRAGMA secure_delete = OFF")  # nothing here is secret, and zeros are slow to write
    try:
        for table in ("kept", "kept_commits"):
            view.query(f"CREATE TEMP TABLE {table} (position INTEGER PRIMARY KEY)")
        listed = msgspec.json.encode(sorted(kept)).decode()
        view.query("INSERT INTO temp.kept SELECT value FROM json_each(?)", [listed])
        view.query(
            "INSERT OR IGNORE INTO temp.kept_commits"
            " SELECT last FROM temp.kept CROSS JOIN events USING (position)"
        )
        used_keys.add(view, _leaving_keys(view, through))
        [(every, old)] = view.query("SELECT count(*), total(position <= ?) FROM events", [through])
        share = float((old - len(kept)) / every)
        for table, stays in _STAYING.items():
            _thin(view, table, stays, through, mostly=share > 0.5)
        for table in ("kept", "kept_commits"):
            view.query(f"DROP TABLE temp.{table}")
        return share
    finally:
        view.query(f"PRAGMA secure_delete = {secure}")


def _leaving_keys(view: View, through: int) -> Iterator[tuple[str, str]]:
    sql = f"""SELECT last, author, idempotency_key FROM commits WHERE last > ? AND last <= ?
        AND last NOT IN temp.kept_commits ORDER BY last LIMIT {_BATCH}"""
    after = 0
    while batch := view.query(sql, (after, through)):
        yield from (row[1:] for row in batch)
        after = batch[-1][0]


def _thin(view: View, table: str, stays: str, through: int, *, mostly: bool) -> None:
    """Delete the rows that do not match `stays`. `mostly` says that most of the table goes.

    Writers wait meanwhile, so in that case it copies the few rows that stay and empties the table.
    """
    if not mostly:
        view.query(f"DELETE FROM {table} WHERE NOT ({stays})", [through])
        return
    view.query(f"CREATE TEMP TABLE staying AS SELECT * FROM {table} WHERE {stays}", [through])
    view.query(f"DELETE FROM {table}")
    view.query(f"INSERT INTO {table} SELECT * FROM temp.staying")
    view.query("DROP TABLE temp.staying")
