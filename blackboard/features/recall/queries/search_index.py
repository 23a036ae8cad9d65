"""The search index. Searches and `background` bring it up to date, so writes never pay for it.

Invariant: the rows reflect every version up to the saved position. Memories are numbered in the
log's order, so a number means the same in every process and after a rebuild. The exception is a
file that was salvaged after an erasure or a trim. It has numbers of its own: see `numbering`.
"""

import heapq
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import repeat
from typing import Any

from blackboard.features.memory.model.lifecycle import PUT_AWAY, as_seen
from blackboard.features.recall.model import memories
from blackboard.features.recall.model.scores import Memory
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index import scans
from blackboard.kernel.index.sidecar import transaction, truncate_wal
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

from . import additions, entities
from .side_job import SideJob

NAME = "memories"
SCHEMA = f"""{entities.SCHEMA}
CREATE TABLE IF NOT EXISTS reached (one INTEGER PRIMARY KEY, position INTEGER);
CREATE TABLE IF NOT EXISTS memories (
    number INTEGER PRIMARY KEY, position INTEGER, hidden_at INTEGER, origin INTEGER, kind TEXT,
    agent TEXT, source TEXT, thread INTEGER, place INTEGER, day INTEGER, length INTEGER,
    asks INTEGER, confidence REAL, fingerprint INTEGER, topic TEXT, time REAL, tags TEXT,
    repeats INTEGER, expires REAL, run TEXT, kept_at INTEGER, optional INTEGER, about INTEGER,
    written_in TEXT);
CREATE TABLE IF NOT EXISTS data (number INTEGER PRIMARY KEY, json TEXT);
CREATE INDEX IF NOT EXISTS by_origin ON memories (origin);
CREATE INDEX IF NOT EXISTS by_fingerprint ON memories (fingerprint);
CREATE INDEX IF NOT EXISTS by_day ON memories (day);
CREATE INDEX IF NOT EXISTS by_kind ON memories (kind) WHERE kind != 'observation';
CREATE INDEX IF NOT EXISTS by_agent ON memories (agent);
CREATE INDEX IF NOT EXISTS by_topic ON memories (topic);
CREATE INDEX IF NOT EXISTS by_thread ON memories (thread, place) WHERE thread IS NOT NULL;
CREATE TABLE IF NOT EXISTS sources (source TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    headline, rest, names, content = '', tokenize = 'porter ascii');
CREATE VIRTUAL TABLE IF NOT EXISTS shelved USING fts5(
    headline, rest, names, content = '', tokenize = 'porter ascii');
CREATE TABLE IF NOT EXISTS shelf (number INTEGER PRIMARY KEY);
{additions.STAGING}"""
_NEW_WORDS = "INSERT INTO {} (rowid, headline, rest, names) VALUES (?, ?, ?, ?)"
_DROP_WORDS = "INSERT INTO {0} ({0}, rowid, headline, rest, names) VALUES ('delete', ?, ?, ?, ?)"
_OF_RECORD = "WHERE origin = ? AND kind = ?"
_HIDE_TASK = """UPDATE memories SET hidden_at = ?1
    WHERE origin = ?2 AND kind = 'task' AND position < ?1 AND hidden_at IS NULL"""
_BATCH_WEIGHT, _HANDOVER_WEIGHT = 8_000_000, 800_000
"""About how many characters one transaction indexes, and how many a second thread gets at once."""
_CHANGE_WEIGHT = 300
"""How many characters a change to a record counts as, besides its text."""


def record_of(view: View, memory: Memory) -> Record | None:
    record = view.record_at(KINDS[memory.kind], memory.origin)
    return record and as_seen(view, record)


def stands(view: View, memory: Memory) -> bool:
    record = record_of(view, memory)
    return record is not None and memories.is_live(memory.kind, vars(record))


def catch_up(db: sqlite3.Connection, view: View) -> None:
    large = False
    while advance(db, view, _BATCH_WEIGHT):
        large = True
    if large:
        truncate_wal(db)


def advance(db: sqlite3.Connection, view: View, weight: int) -> bool:
    """Index about `weight` characters, and say whether more are waiting."""
    if reached(db) >= view.position:
        return False
    with transaction(db), closing(_IndexBatch(db, view)) as batch:
        position = reached(db)
        for fields, kind in _versions(view, position):
            if batch.weight > weight and fields["valid_from"] != position:
                break
            position = fields["valid_from"]
            batch.add(kind, fields)
        else:
            position = max(position, view.position)
        batch.flush()
        db.execute("REPLACE INTO reached VALUES (1, ?)", [position])
    return position < view.position


def index_again(db: sqlite3.Connection, view: View, records: Iterable[tuple[str, int]]) -> None:
    """Index what is left of records whose rows were removed. Each is a kind and an origin."""
    db.executescript(additions.STAGING)
    last = reached(db)
    with closing(_IndexBatch(db, view)) as batch:
        for kind, origin in records:
            for fields in scans.version_rows(view, KINDS[kind], origin - 1, origin):
                if fields["valid_from"] <= last:
                    batch.add(kind, fields)
        batch.flush()


def numbering(db: sqlite3.Connection) -> int:
    """How often a file has been salvaged. Vectors fit an index only if both have the same count."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def reached(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(position), 0) FROM reached").fetchone()[0])


def _versions(view: View, after: int) -> Iterator[tuple[dict[str, Any], str]]:
    each = (
        zip(scans.version_rows(view, KINDS[kind], after), repeat(kind))
        for kind in memories.SEARCHED
    )
    return heapq.merge(*each, key=lambda version: version[0]["valid_from"])


class _IndexBatch:
    """One transaction's changes to the search index.

    While a second thread is inserting new memories, the connection is that thread's alone. So call
    `flush` before using the connection, and `close` before the transaction ends.
    """

    def __init__(self, db: sqlite3.Connection, view: View) -> None:
        [(last,)] = db.execute("SELECT coalesce(max(number), 0) FROM memories")
        self._db, self._new = db, additions.Additions(view, last)
        self._moving: SideJob | None = None
        self._next_handover = _HANDOVER_WEIGHT
        self._tasks: dict[int, int] = {}
        """The fingerprint of each standing task that this batch has added, by its origin."""
        self._hidden_tasks: list[tuple[int, int]] = []
        self.weight = 0

    def add(self, kind: str, fields: dict[str, Any]) -> None:
        """Index one version of a record."""
        text = memories.searched_text(kind, fields)
        is_indexed = fields["replaces"] is not None and self._update(kind, fields, text)
        if is_indexed or not text or not memories.is_live(kind, fields):
            self.weight += len(text) + _CHANGE_WEIGHT
            return
        self.weight += self._new.add(kind, fields, text)
        if kind == "task":
            self._tasks[fields["position"]] = self._new.fingerprint(kind, fields, text)
        if self.weight > self._next_handover and (job := self._stage()):
            job.start()

    def flush(self) -> None:
        self._stage()
        self._finish()
        if self._hidden_tasks:
            self._db.executemany(_HIDE_TASK, self._hidden_tasks)
            self._hidden_tasks = []

    def close(self) -> None:
        if self._moving:
            self._moving.abandon()

    def _stage(self) -> SideJob | None:
        self._finish()
        self._next_handover = self.weight + _HANDOVER_WEIGHT
        if self._new:
            self._new.stage(self._db)
            self._moving = SideJob(partial(additions.move, self._db))
        return self._moving

    def _finish(self) -> None:
        if self._moving:
            self._moving.finish()
            self._moving = None

    def _update(self, kind: str, fields: dict[str, Any], text: str) -> bool:
        """Apply a later version to its record's rows. Say whether it needs no row of its own."""
        if kind == "task" and fields["position"] in self._tasks:
            return self._update_new_task(fields, text)
        self.flush()
        position, record = fields["valid_from"], (fields["position"], kind)
        if kind == "task_note" and text:  # only its date can change
            time = memories.time_of(kind, fields)
            dated = f"UPDATE memories SET day = ?, time = ? {_OF_RECORD}"
            self._db.execute(dated, (time.toordinal(), time.timestamp(), *record))
            return True
        self._retire(position, record, text, fields)
        if not memories.is_live(kind, fields):
            return False
        again = f"UPDATE memories SET hidden_at = NULL {_OF_RECORD} AND fingerprint = ?"
        if kind == "task":  # the past must still tell an open task from a finished one
            again += f" AND hidden_at = {position}"
        fingerprint = self._new.fingerprint(kind, fields, text)
        return self._db.execute(again, (*record, fingerprint)).rowcount > 0

    def _update_new_task(self, fields: dict[str, Any], text: str) -> bool:
        """Tasks change often, and a flush for each change would more than double their cost."""
        origin, fingerprint = fields["position"], self._new.fingerprint("task", fields, text)
        if memories.is_live("task", fields) and self._tasks[origin] == fingerprint:
            return True
        del self._tasks[origin]
        self._hidden_tasks.append((fields["valid_from"], origin))
        return False

    def _retire(
        self, position: int, record: tuple[int, str], text: str, fields: dict[str, Any]
    ) -> None:
        """Hide a record's earlier versions.

        The words of archived and merged records move to the table `shelved`. Left in `words`, they
        would make the same words in other memories look common.
        """
        execute = self._db.execute
        hide = f"UPDATE memories SET hidden_at = ? {_OF_RECORD} AND hidden_at IS NULL"
        execute(hide, (position, *record))
        if not fields.get("working"):
            keep = f"UPDATE memories SET kept_at = ? {_OF_RECORD} AND kept_at IS NULL"
            execute(f"{keep} AND run NOT NULL", (position, *record))
        away = fields.get("status") in PUT_AWAY
        old, new = ("words", "shelved") if away else ("shelved", "words")
        shelve = "INSERT INTO shelf VALUES (?)" if away else "DELETE FROM shelf WHERE number = ?"
        moving = f"SELECT number FROM memories {_OF_RECORD} AND (number IN shelf) != ?"
        for (number,) in execute(moving, (*record, away)).fetchall():
            row = (number, *self._new.words(record[1], fields, text))
            execute(_DROP_WORDS.format(old), row)
            execute(_NEW_WORDS.format(new), row)
            execute(shelve, [number])
