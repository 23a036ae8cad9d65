"""The board at one position. Later writes never change what a view gives; only erasure does."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from blackboard.common.errors import Corrupt, Invalid
from blackboard.kernel.catalog import TYPES, reader_of
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import Payload, R, could_be_id, perhaps_trimmed, unknown
from blackboard.kernel.model.times import from_micros, to_micros
from blackboard.log.contract import Cut

from . import rows
from .lifetimes import since_replaced
from .tables import MISSING, OPEN, Damaged, Progress, Tables

T = TypeVar("T")
OLD_ID = "old id"
"""The relation in `links` from an imported record to the id that it had before."""
_BY_OLD_ID = f"""SELECT id, origin FROM links INDEXED BY links_by_target
    CROSS JOIN events ON position = origin
    WHERE relation = '{OLD_ID}' AND target = ? AND origin <= ? LIMIT 100"""
_BATCH = 1000
LATEST = f"""FROM {rows.EVENTS} CROSS JOIN versions v
    ON v.origin = e.position AND v.kind = ?1 AND v.valid_from = (
    SELECT max(valid_from) FROM versions INDEXED BY versions_by_origin
    WHERE origin = e.position AND kind = ?1 AND valid_from <= ?2)
"""
WITH_ID = "WHERE e.position = (SELECT min(position) FROM events WHERE id = ?3)"
AT_POSITION = "WHERE e.position = ?3"
_RECORDS = f"SELECT {rows.RECORD} {LATEST}"
_IN_SLOT = """SELECT origin, valid_from, rank FROM versions INDEXED BY versions_by_slot
    WHERE kind = ?1 AND slot = ?3"""
# Open versions come from the index in order; only those replaced since this view need sorting.
FILED = f"""{_IN_SLOT} AND valid_to = {OPEN} AND valid_from <= ?2 UNION ALL
    SELECT origin, valid_from, rank {since_replaced("kind = ?1 AND slot = ?3", "?2")}
    ORDER BY 3, 1"""
_FILING = """SELECT v.origin, v.valid_from, v.valid_to, v.slot, v.filing
    FROM ({}) f CROSS JOIN versions v
    ON v.kind = ?1 AND v.valid_from = f.valid_from AND v.origin = f.origin ORDER BY f.rank, 1"""
_FIRST_FILED = _FILING.format(f"{FILED} LIMIT ?4")
_OCCUPANT = _FILING.format(f"{_IN_SLOT} AND valid_to > ?2 ORDER BY valid_to LIMIT 1")
_NEXT_SLOT = """SELECT slot FROM versions INDEXED BY versions_by_slot
    WHERE kind = ? AND slot >= ? ORDER BY slot LIMIT 1"""
_NAMING = """SELECT origin FROM links l INDEXED BY links_by_target
    WHERE relation = ?3 AND target = ?4 AND origin <= ?2 AND EXISTS (
        SELECT 1 FROM versions WHERE kind = ?1 AND valid_from = l.origin AND origin = l.origin)
    ORDER BY origin DESC LIMIT ?5"""
_FIRST = f"""SELECT {rows.RECORD}, CASE WHEN v.valid_from <= ?2 THEN v.kind END
    FROM events e INDEXED BY events_by_id CROSS JOIN commits c ON c.last = e.last
    LEFT JOIN versions v INDEXED BY versions_by_origin ON v.origin = e.position
    WHERE e.id = ?1 AND e.position <= ?2
    ORDER BY e.position, v.kind DESC, v.valid_from DESC LIMIT 1"""
"""Finds an id's first event, and the latest version of the record that the event made.

The last column is that record's kind, or NULL if the version is newer than the view. Only then does
`get` need a second query.
"""
_BISECTION = """WITH RECURSIVE search (low, step) AS (VALUES (0, 1 << (4 * length(?1))) UNION ALL
    SELECT low + iif(low + step <= ?1 AND (
        SELECT time FROM commits WHERE last >= low + step LIMIT 1) <= ?2, step, 0), step / 2
    FROM search WHERE step) SELECT max(low) FROM search"""
"""A binary search for the last position, up to ?1, that was written by the time ?2."""
_CAUSE = f"""SELECT c.cause FROM {rows.EVENTS} WHERE e.id = ? AND e.position <= ?
    ORDER BY e.position LIMIT 1"""
_RECORD_AT = f"{_RECORDS} {AT_POSITION}"


class Accepted(NamedTuple):
    """A commit that the fold took."""

    first: int
    last: int
    sequence: int
    time: int
    digest: bytes
    fingerprint: str | None


_ACCEPTED = f"SELECT {', '.join(Accepted._fields)} FROM commits"


class View:
    def __init__(
        self,
        tables: Tables,
        position: int,
        clock: Callable[[], int],
        repair: Callable[[], object] | None = None,
        sequence: int = 0,
    ) -> None:
        """In a view of the present, `sequence` is the last log entry that it covers."""
        self.sequence = sequence
        self._tables = tables
        self._clock = clock
        self._repair = repair
        self.position = self._known = position

    @property
    def now(self) -> datetime:
        return from_micros(self._clock())

    def floor(self) -> int:
        """Through this position, events may be missing. A trim can raise it at any moment."""
        return self._progress().floor

    def trimmed_at(self) -> int:
        """The position of the last trim that took rows out of the index, even a later one."""
        return self._progress().trimmed_at

    def _progress(self) -> Progress:
        try:
            return self._tables.progress()
        except Damaged as damage:
            self._mend(damage)
            return self._tables.progress()

    def query(self, sql: str, args: Sequence[Any] = (), most_bytes: int = 0) -> list[Any]:
        try:
            return self._rows(sql, args, most_bytes)
        except Damaged as damage:
            self._mend(damage)
            return self._rows(sql, args, most_bytes)

    def read(
        self, build: Callable[[Any], T], sql: str, args: Sequence[Any], most_bytes: int = 0
    ) -> list[T]:
        """What `build` makes of each row. If it finds one damaged, the index is made again."""
        try:
            return [*map(build, self._rows(sql, args, most_bytes))]
        except Damaged as damage:
            self._mend(damage)
            return [*map(build, self._rows(sql, args, most_bytes))]

    def _rows(self, sql: str, args: Sequence[Any], most_bytes: int) -> list[Any]:
        return self._tables.query(sql, args, most_bytes)

    def _mend(self, damage: Damaged) -> None:
        if self._repair is None:
            raise damage
        self._repair()

    def at(self, position: int, time: int | None = None) -> "View":
        """The board just after the commit that holds this position. No view shows half a commit."""
        commit = self.commit_at(position) if position else None
        if time is None:
            time = commit.time if commit else 0
        view = View(self._tables, commit.last if commit else 0, lambda: time, self._repair)
        view._known = self._known  # how far the board had come when it was first looked at
        return view

    def at_time(self, moment: datetime) -> "View":
        time = to_micros(moment)
        [(position,)] = self.query(_BISECTION, (self.position, time))
        return self.at(position, time)

    def resolve(self, ref: str) -> str:
        found = self.query(
            "SELECT DISTINCT id FROM events INDEXED BY events_by_id"
            " WHERE id >= ?1 AND id < ?1 || 'g' AND position <= ?2 LIMIT 3",
            (ref, self.position),
        )
        if found != [(ref,)] and (old := list(self.imported_as(ref))):
            if len(old) > 1:
                raise Invalid(
                    f"{ref} was imported from several sources, as {old[0]} and {old[1]}.",
                    "Give one of those ids.",
                )
            return old[0]
        if len(found) > 1:
            raise Invalid(
                f"Several ids start with {ref}, among them {found[0][0]} and {found[1][0]}.",
                "Give more of the id.",
            )
        if not found:
            raise perhaps_trimmed(ref) if could_be_id(ref) and self.floor() else unknown(ref)
        return str(found[0][0])

    def imported_as(self, old_id: str) -> dict[str, int]:
        """The ids and positions of the records that had this id in another system."""
        return dict(self.query(_BY_OLD_ID, (old_id.casefold(), self.position)))

    def get(self, ref: str) -> Record:
        """The record with this id or prefix, or the event if it made none."""
        [record] = self.read(self._whole, _FIRST, (ref, self.position)) or self.read(
            self._whole, _FIRST, (self.resolve(ref), self.position)
        )
        return record

    def _whole(self, row: Sequence[Any]) -> Record:
        id, position, _, _, _, _, _, fate, _, _, type, _, _, _, found = row
        if fate == MISSING:
            raise _lost(id, position)
        if (shape := TYPES.get(type)) and (kind := shape.RECORD):
            name = kind._KIND
            record = rows.record(kind, row) if found == name else self.record_at(kind, position)
            if record is not None:
                return reader_of(name)(self, record)
        return self.events_at([position])[0]

    def record(self, kind: type[R], id: str) -> R | None:
        return next(iter(self._records(kind, f"{_RECORDS} {WITH_ID}", id)), None)

    def record_at(self, kind: type[R], position: int) -> R | None:
        found = self._records(kind, _RECORD_AT, position)
        return found[0] if found else None

    def records_at(self, kind: type[R], positions: Sequence[int]) -> list[R]:
        """The records that began at these positions, in the order given."""
        where = "WHERE e.position IN (SELECT value FROM json_each(?3))"
        found = {
            r.position: r for r in self._records(kind, f"{_RECORDS} {where}", _json(positions))
        }
        self._check_untrimmed(len(found), positions)
        return [found[position] for position in positions]

    def _check_untrimmed(self, found: int, positions: Sequence[int]) -> None:
        """Raise if rows are lacking because a trim has come since this view was made."""
        if found < len(positions) and found < len({*positions}) and self.trimmed_at() > self._known:
            raise overtaken()

    def filed(self, kind: type[R], slot: str, limit: int | None = None) -> list[R]:
        args = (kind._KIND, self.position, slot, -1 if limit is None else limit)
        if not (found := self.read(rows.filed, _FIRST_FILED, args)):
            return []
        origins = [row[0] for row in found]
        if len(origins) > 2:
            return self.records_at(kind, origins)
        return [record for origin in origins if (record := self.record_at(kind, origin))]

    def occupant(self, kind: type[R], slot: str) -> R | None:
        found = self.read(rows.filed, _OCCUPANT, (kind._KIND, self.position, slot))
        return self.record_at(kind, found[0][0]) if found and found[0][1] <= self.position else None

    def is_used(self, kind: type[Record], prefix: str) -> bool:
        found = self.query(_NEXT_SLOT, (kind._KIND, prefix))
        return bool(found and found[0][0].startswith(prefix))

    def naming(self, kind: type[R], fact: str, name: str, latest: int = -1) -> list[R]:
        found = self.query(_NAMING, (kind._KIND, self.position, fact, name, latest))
        return self.records_at(kind, [row[0] for row in reversed(found)]) if found else []

    def event(self, id: str) -> Event | None:
        found = self.read(
            rows.event,
            f"SELECT {rows.EVENT} FROM {rows.EVENTS} WHERE e.id = ? AND e.position <= ?"
            " ORDER BY e.position LIMIT 1",
            (id, self.position),
        )
        return found[0] if found else None

    def has_cause(self, id: str) -> bool | None:
        """Whether an event has a cause, or None if there is no such event."""
        found = self.query(_CAUSE, (id, self.position))
        return bool(found[0][0]) if found else None

    def events_at(self, positions: Sequence[int]) -> list[Event]:
        found = self.read(
            rows.event,
            f"SELECT {rows.EVENT} FROM {rows.EVENTS}"
            " WHERE e.position IN (SELECT value FROM json_each(?)) ORDER BY e.position",
            [_json(positions)],
        )
        self._check_untrimmed(len(found), positions)
        return found

    def events_about(self, id: str) -> list[str]:
        """The ids of the event that made a record and of those that added content to it."""
        later = self.query(
            "SELECT DISTINCT e.id, e.type, e.facts FROM versions v INDEXED BY versions_by_origin"
            " JOIN events e ON e.position = v.valid_from"
            " WHERE v.origin = (SELECT min(position) FROM events WHERE id = ?)"
            " AND v.valid_from <= ? AND e.content IS NOT NULL ORDER BY e.position",
            (id, self.position),
        )
        return [id] + [
            other
            for other, type, facts in later
            if msgspec.json.decode(facts).get(TYPES[type].SUBJECT) == id
        ]

    def changes_to(self, record: Record) -> list[Payload]:
        """The later events that changed a record, oldest first."""
        return self.read(
            _payload,
            f"SELECT {rows.EVENT} FROM {rows.EVENTS} WHERE e.position IN (SELECT valid_from"
            " FROM versions INDEXED BY versions_by_origin WHERE origin = ?1 AND kind = ?2"
            " AND valid_from > ?1 AND valid_from <= ?3) ORDER BY e.position",
            (record.position, record._KIND, self.position),
        )

    def payload_at(self, position: int) -> Payload:
        """All that a readable event stores."""
        sql = f"SELECT {rows.EVENT} FROM {rows.EVENTS} WHERE e.position = ?"
        found = self.read(_payload, sql, [position])
        self._check_untrimmed(len(found), [position])
        return found[0]

    def frozen(self) -> "View":
        """The view with its clock stopped, so that nothing lapses between two looks at it."""
        return self.at(self.position, to_micros(self.now))

    def commit_at(self, position: int) -> Accepted:
        return Accepted(*self.query(f"{_ACCEPTED} WHERE last >= ? LIMIT 1", [position])[0])

    def commit_by_key(self, author: str, idempotency_key: str) -> Accepted | None:
        found = self.query(
            f"{_ACCEPTED} WHERE author = ? AND idempotency_key = ?", (author, idempotency_key)
        )
        return Accepted(*found[0]) if found else None

    def is_key_used(self, author: str, idempotency_key: str) -> bool:
        """Whether any commit has had this key, even one that a trim has taken out."""
        used = author, idempotency_key
        return bool(self.commit_by_key(*used) or (self.floor() and self.is_cold_key(*used)))

    def is_cold_key(self, author: str, idempotency_key: str) -> bool:
        """Whether a commit that a trim has taken out of the index had this key."""
        from .trimming import used_keys

        return used_keys.has(self, author, idempotency_key)

    def commits(self, after: int = 0) -> Iterator[Accepted]:
        """Every commit that ends after a position, in order."""
        last = after
        sql = f"{_ACCEPTED} WHERE last > ? AND last <= ? ORDER BY last LIMIT {_BATCH}"
        while batch := self.query(sql, (last, self.position)):
            yield from map(Accepted._make, batch)
            last = batch[-1][1]

    def _records(self, kind: type[R], sql: str, *args: object) -> list[R]:
        return self.read(partial(rows.record, kind), sql, (kind._KIND, self.position, *args))


def overtaken() -> Cut:
    return Cut("The board was trimmed while it was being read.", "Read it again from the start.")


def _lost(id: str, position: int) -> Corrupt:
    return Corrupt(
        f"The content of {id}, at position {position}, is missing or has been altered.",
        "Restore the log from a backup, or erase the record to accept the loss.",
    )


def _payload(row: Sequence[Any]) -> Payload:
    if row[7] == MISSING:
        raise _lost(row[0], row[1])
    return TYPES[row[10]].model_validate(rows.stored(row))


def _json(positions: Sequence[int]) -> str:
    return f"[{','.join(map(str, positions))}]"
