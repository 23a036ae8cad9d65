"""Dumping one host's index into a base's parts, and loading those into a new index on another.

The parts hold nothing that depends on the code's revision. The host that loads them computes the
checksums afresh, and folds the events of plug-ins again.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from blackboard.common.errors import Corrupt
from blackboard.kernel import installed
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import payloads, rows
from blackboard.kernel.index.fold import Fold
from blackboard.kernel.index.tables import OPEN, Progress, Tables
from blackboard.kernel.index.view import View
from blackboard.kernel.model import access
from blackboard.kernel.model.rules import Stamp
from blackboard.kernel.model.times import from_micros
from blackboard.log.contract import Log
from blackboard.log.frames import Heading

from . import base
from .marker import stock_types

_ROWS, _PART_BYTES = 20_000, 8 * 2**20
_IS_STOCK = "e.readable AND e.type IN (SELECT value FROM json_each(?2))"
_EVENTS = f"""SELECT length(e.facts) + coalesce(length(e.content), 0), e.position, e.last,
    e.version, e.bookkeeping, e.shown, {rows.EVENT} FROM {rows.EVENTS}
    WHERE e.position > ?1 AND ({_IS_STOCK}) = ?3 ORDER BY e.position LIMIT {_ROWS}"""
_VERSIONS = f"""SELECT coalesce(length(changes), 0), * FROM versions
    WHERE kind = ? AND (valid_from, origin) > (?, ?) ORDER BY valid_from, origin LIMIT {_ROWS}"""
_LINKS = f"""SELECT 1, l.* FROM links l CROSS JOIN events e ON e.position = l.origin
    WHERE (l.origin, l.relation, l.target) > (?1, ?3, ?4) AND {_IS_STOCK}
    ORDER BY l.origin, l.relation, l.target LIMIT {_ROWS}"""
_PLAIN = {
    "commits": ("last", "*", "200"),
    "used_keys": ("bucket", "*", "length(hashes)"),
    "lanes": ("lane", "*", "50"),
    "streams": ("name", "name, head, position, extended", "200"),
}
"""The tables that are dumped as they are. Each has its first column, by which it is read, the
columns to dump, and SQL for a row's size in bytes."""
Part = tuple[str, list[Any]]


def dump(tables: Tables, after: int) -> Iterator[bytes]:
    """The parts for an index, which must not change meanwhile. The log is cut after `after`."""
    for part in _parts(tables, after):
        yield zlib.compress(msgspec.msgpack.encode(part), 3)


def _parts(tables: Tables, cut: int) -> Iterator[Part]:
    """Rows are checked against their checksums, so that damage is never signed."""
    stock = stock_types()
    for table, (key, columns, size) in _PLAIN.items():
        sql = f"SELECT {size}, {columns} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_ROWS}"
        last: Any = -1
        while batch := tables.query(sql, [last], _PART_BYTES):
            yield table, batch
            last = batch[-1][0]
    yield "set_aside", tables.query("SELECT * FROM set_aside WHERE sequence > ?", [cut])
    yield from _events(tables, "events", stock)
    for kind in (kind for each in installed.stock() for kind in each.kinds):
        last = (0, 0)
        while batch := tables.query(_VERSIONS, (kind, *last), _PART_BYTES):
            for _, start, origin, end, _, slot, _, changes, checksum, filing in batch:
                rows.changes_of(origin, changes, checksum)
                if slot is not None:
                    rows.filed((origin, start, end, slot, filing))
            yield "versions", [(*row[:3], _end(row[3]), *row[4:8]) for row in batch]
            last = batch[-1][1:3]
    last = (0, "", "")
    while batch := tables.query(_LINKS, (last[0], stock, *last[1:3]), _PART_BYTES):
        yield "links", batch
        last = batch[-1]
    yield from _events(tables, "other events", stock)


def _end(valid_to: int) -> int | None:
    return None if valid_to == OPEN else valid_to


def _events(tables: Tables, name: str, stock: str) -> Iterator[Part]:
    """The parts named "events" hold readable stock events, and "other events" hold the rest."""
    after = 0
    while batch := tables.query(_EVENTS, (after, stock, name == "events"), _PART_BYTES):
        part = []
        for row in batch:
            rows.check(row[5:])
            id, _, _, _, _, _, topic, fate, facts, content, type = row[5:16]
            part.append((*row[:5], id, type, topic, fate, facts, content))
        yield name, part
        after = batch[-1][0]


def load(log: Log, tables: Tables) -> Progress:
    """Fill an empty index from the base of a log that has been cut."""
    start, header = log.start(), base.current(log)
    assert header is not None
    loader = _Loader(tables)
    for number, digest in enumerate(header.parts):
        stored = base.fetch(log, start, base.part_name(header.name, number), digest)
        loader.take(*msgspec.msgpack.decode(zlib.decompress(stored)))
    progress = Progress(phase="live", **msgspec.structs.asdict(header.reached))
    progress.vacuumed_at = progress.swept_at
    if not is_an_owners(View(tables, progress.position, lambda: progress.time), header.key):
        raise Corrupt("The board's base is signed by no owner.", "Restore a backup.")
    tables.query(
        "UPDATE streams SET unreadable = extended"
        " WHERE NOT (SELECT readable FROM events WHERE events.position = extended)"
    )
    tables.save(progress)
    return progress


def is_an_owners(view: View, public_key: str) -> bool:
    """Whether a key belongs to an owner of the board."""
    key = view.occupant(access.Key, public_key)
    who = key and access.standing(view, key.name, public_key)
    return bool(who and who.member and access.OWNER in who.roles)


class _Loader:
    def __init__(self, tables: Tables) -> None:
        self._tables, self._fold = tables, Fold(tables, None)

    def take(self, table: str, batch: list[Any]) -> None:
        def insert() -> None:
            if table == "other events":
                self._refold(batch)
            elif made := self._rows(table, batch):
                self._tables.insert(table, made)

        self._tables.atomically(insert)

    def _rows(self, table: str, batch: list[Any]) -> list[Sequence[Any]]:
        if table == "events":
            commits = self._commits(batch)
            return [_event(row, commits[row[1]]) for row in batch]
        if table == "versions":
            return [_version(*row) for row in batch]
        if table == "streams":
            return [
                (name, head, None, at, rows.checksum(head, at), None, None, None, None, extended)
                for name, head, at, extended in batch
            ]
        return batch

    def _commits(self, events: list[Any]) -> dict[int, Sequence[Any]]:
        """The time, author, key and run of these events' commits."""
        sql = "SELECT last, time, author, key, run FROM commits WHERE last BETWEEN ? AND ?"
        return {row[0]: row[1:] for row in self._tables.query(sql, (events[0][1], events[-1][1]))}

    def _refold(self, events: list[Any]) -> None:
        commits = self._commits(events)
        for position, last, version, quiet, shown, id, type, topic, fate, facts, content in events:
            time, *signed = commits[last]
            heading = Heading(id, type, version, topic, msgspec.json.decode(facts))
            stamp = Stamp._make((id, position, from_micros(time), *signed, topic))
            read = heading, *payloads.read(heading, content), fate
            self._fold.effects.refold(read, stamp, Progress(position=last, time=time))
            counted = "UPDATE events SET bookkeeping = ?, shown = ? WHERE position = ?"
            self._tables.query(counted, (quiet, shown, position))


def _event(row: Sequence[Any], commit: Sequence[Any]) -> Sequence[Any]:
    position, last, version, quiet, shown, id, type, topic, fate, facts, content = row
    readable = type in TYPES
    if readable and version != TYPES[type].VERSION:
        heading = Heading(id, type, version, topic, msgspec.json.decode(facts))
        payload, fields, content = payloads.read(heading, content)
        facts, readable = msgspec.json.encode(fields), payload is not None
        version = payload.VERSION if payload else version
    checksum = rows.event_checksum((id, position, *commit, topic), type, fate, facts, content)
    flags = quiet, readable, fate, shown, checksum, version
    return position, last, id, type, topic, *flags, facts, content


def _version(kind: str, start: int, origin: int, end: int | None, *rest: Any) -> Sequence[Any]:
    _, slot, _, changes = rest
    filing = None if slot is None and not end else rows.checksum(origin, start, end or OPEN, slot)
    return kind, start, origin, end or OPEN, *rest, rows.checksum(origin, changes), filing
