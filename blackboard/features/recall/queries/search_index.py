"""The search index. Searches and `background` bring it up to date, so writes never pay for it.

Invariant: the rows reflect every version up to the saved position. Memories are numbered in the
log's order, so a number means the same in every process and after a rebuild. The exception is a
file that was salvaged after an erasure or a trim: it has its own, and `numbering` tells so.
"""

import heapq
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import repeat
from typing import Any

import msgspec

from blackboard.features.memory.model.lifecycle import PUT_AWAY, as_seen
from blackboard.features.memory.model.search_terms import Lexicon, terms
from blackboard.features.observations.model import DEFAULT_CONFIDENCE, Observation
from blackboard.features.recall.model import memories
from blackboard.features.recall.model.scores import Memory
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.inserts import NULL, insert
from blackboard.kernel.index.sidecar import transaction, truncate_wal
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

from . import entities
from .lookups import hashed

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
"""
_NEW_MEMORY = """memories (number, position, origin, kind, agent, source, thread, place, day,
    length, asks, confidence, topic, time, tags, expires, run, optional, about, written_in,
    fingerprint, repeats)"""
_NEW_WORDS = "INSERT INTO {} (rowid, headline, rest, names) VALUES (?, ?, ?, ?)"
_DROP_WORDS = "INSERT INTO {0} ({0}, rowid, headline, rest, names) VALUES ('delete', ?, ?, ?, ?)"
_OF_RECORD = "WHERE origin = ? AND kind = ?"
_BATCH_WEIGHT, _ROW_WEIGHT = 4_000_000, 300
"""About how many characters one transaction indexes, and the extra that each row counts as."""
_QUESTION_CHARS = 80
_OWN_ID_WEIGHT = 3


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
    """Index about this many characters, and say whether more are waiting."""
    if reached(db) >= view.position:
        return False
    with transaction(db):
        position, batch = reached(db), _IndexBatch(db, view)
        for fields, kind in _versions(view, position):
            if fields["valid_from"] != position and batch.weight > weight:
                break
            position = fields["valid_from"]
            batch.add(position, kind, fields)
        else:
            position = max(position, view.position)
        batch.flush()
        db.execute("REPLACE INTO reached VALUES (1, ?)", [position])
    return position < view.position


def index_again(db: sqlite3.Connection, view: View, records: Iterable[tuple[str, int]]) -> None:
    """Index what is left of records whose rows were removed. Each is a kind and an origin."""
    batch, last = _IndexBatch(db, view), reached(db)
    for kind, origin in records:
        for fields in view.version_rows(KINDS[kind], origin - 1, origin):
            if fields["valid_from"] <= last:
                batch.add(fields["valid_from"], kind, fields)
    batch.flush()


def numbering(db: sqlite3.Connection) -> int:
    """How often a file has been salvaged. Vectors fit an index only if they agree in this."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def reached(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(position), 0) FROM reached").fetchone()[0])


def _versions(view: View, after: int) -> Iterator[tuple[dict[str, Any], str]]:
    each = (zip(view.version_rows(KINDS[kind], after), repeat(kind)) for kind in memories.SEARCHED)
    return heapq.merge(*each, key=lambda version: version[0]["valid_from"])


class _IndexBatch:
    """One transaction's changes to the search index. New rows are inserted together."""

    def __init__(self, db: sqlite3.Connection, view: View) -> None:
        self._db, self._view, self._lexicon = db, view, Lexicon()
        [(self._number,)] = db.execute("SELECT coalesce(max(number), 0) FROM memories")
        self._places: dict[int, int] = {}
        self._sources: dict[str, str] = {"": ""}
        self._rows: list[list[Any]] = []
        self._words: list[tuple[int, str, str, str]] = []
        self._data: list[tuple[int, str]] = []
        self.weight = 0

    def add(self, position: int, kind: str, fields: dict[str, Any]) -> None:
        text = memories.searched_text(kind, fields)
        self.weight += len(text) + _ROW_WEIGHT
        if kind == "task_note" and fields["replaces"] is not None and text:
            self._redate(kind, fields)  # nothing else about a note can change
            return
        live = memories.is_live(kind, fields)
        fingerprint = hashed(memories.identity(kind, self._original(fields), text))
        if fields["replaces"] is not None:
            record = (fields["position"], kind)
            self._retire(position, record, text, fields)
            again = f"UPDATE memories SET hidden_at = NULL {_OF_RECORD} AND fingerprint = ?"
            if kind == "task":  # the past must still tell an open task from a finished one
                again += f" AND hidden_at = {position}"
            if live and self._db.execute(again, (*record, fingerprint)).rowcount:
                return
        if live and text:
            self._new(position, kind, text, fingerprint, fields)

    def flush(self) -> None:
        if not self._rows:
            return
        known = "SELECT value FROM json_each(?) WHERE value IN (SELECT fingerprint FROM memories)"
        seen = {each for (each,) in self._db.execute(known, [_json([r[-2] for r in self._rows])])}
        for row in self._rows:
            row[-1] = 1 if row[-2] in seen else 0
            seen.add(row[-2])
        insert(self._db, _NEW_MEMORY, self._rows)
        self._db.executemany(_NEW_WORDS.format("words"), self._words)
        self._db.executemany("INSERT INTO data VALUES (?, ?)", self._data)
        self._rows, self._words, self._data = [], [], []

    def _redate(self, kind: str, fields: dict[str, Any]) -> None:
        self.flush()
        time = memories.time_of(kind, fields)
        dated = f"UPDATE memories SET day = ?, time = ? {_OF_RECORD}"
        self._db.execute(dated, (time.toordinal(), time.timestamp(), fields["position"], kind))

    def _original(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A copy that was promoted to a shared topic is a repeat of its original."""
        id = fields.get("promoted_from")
        return vars(it) if id and (it := self._view.record(Observation, id)) else fields

    def _new(
        self, position: int, kind: str, text: str, fingerprint: int, fields: dict[str, Any]
    ) -> None:
        number = self._number = self._number + 1
        get, time = fields.get, memories.time_of(kind, fields)
        thread, place = (NULL, 0) if get("thread") is None else self._next_in(fields["thread"])
        headline, rest, names, codes = self._terms(kind, text, fields)
        tags, expires = get("tags") or get("labels"), get("expires_at")
        self._words.append((number, headline, rest, names))
        if data := memories.data_of(fields):
            self._data.append((number, stored := _json(data)))
            self.weight += len(stored)
        self._rows.append(
            [
                number,
                position,
                fields["position"],
                kind,
                fields["agent"],
                self._source(get("source") or ""),
                thread,
                place,
                time.toordinal(),
                len(headline.split()) + len(rest.split()),
                1 if "?" in text[-_QUESTION_CHARS:] else 0,
                min(max(float(get("confidence", DEFAULT_CONFIDENCE)), 0), 1),
                fields["topic"],
                time.timestamp(),
                _json(tags) if tags else "[]",
                datetime.fromisoformat(str(expires)).timestamp() if expires else NULL,
                fields["run"] if get("working") else NULL,
                1 if memories.is_optional(kind, fields) else 0,
                hashed(about) if (about := get("about")) else NULL,
                get("run") or NULL,
                fingerprint,
                None,  # whether it repeats an earlier one, which `flush` finds out
            ]
        )
        if codes or "entities" in fields or "relations" in fields:
            entities.index(self._db, number, codes, fields)

    def _terms(
        self, kind: str, text: str, fields: dict[str, Any]
    ) -> tuple[str, str, str, list[str]]:
        """The terms of a memory's headline, of its other text and of its names; and its codes."""
        headline, rest, codes = self._lexicon.read(text)
        own, others = memories.ids_of(fields)
        names = memories.names_of(kind, fields)
        if stated := entities.stated_names(fields):
            names += dict.fromkeys(stated)
        spelt = [*map(self._lexicon.__getitem__, " ".join(names + own).split())]
        # Only the whole of an id counts. Its own id counts for more than any mention of that id.
        for id in own * _OWN_ID_WEIGHT + others:
            spelt.append(self._lexicon[id].partition(" ")[0])
        return headline, rest, " ".join(spelt), codes

    def _next_in(self, name: str) -> tuple[int, int]:
        if (thread := hashed(name)) not in self._places:
            last = "SELECT coalesce(max(place), 0) FROM memories WHERE thread = ?"
            [(self._places[thread],)] = self._db.execute(last, [thread])
        self._places[thread] += 1
        return thread, self._places[thread]

    def _source(self, given: str) -> str:
        if given not in self._sources:
            source = self._sources[given] = " ".join(terms(given)[:4])
            if source:
                self._db.execute("INSERT OR IGNORE INTO sources VALUES (?)", [source])
        return self._sources[given]

    def _retire(
        self, position: int, record: tuple[int, str], text: str, fields: dict[str, Any]
    ) -> None:
        """Hide a record's earlier versions.

        The words of archived and merged records move to the table `shelved`. Left in `words`, they
        would make the same words in other memories look common.
        """
        self.flush()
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
            row = (number, *self._terms(record[1], text, fields)[:3])
            execute(_DROP_WORDS.format(old), row)
            execute(_NEW_WORDS.format(new), row)
            execute(shelve, [number])


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
