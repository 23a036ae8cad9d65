"""The texts that can be recalled, indexed as they are first searched for, off the write path.

Invariant: the rows reflect every version up to the saved position. Memories are numbered in the
log's order, so a number means the same in every process and after a rebuild.
"""

import heapq
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any

from blackboard.model.catalog import KINDS
from blackboard.model.lifecycle import PUT_AWAY
from blackboard.model.observations import DEFAULT_CONFIDENCE
from blackboard.model.ranking import Memory
from blackboard.model.records import Record
from blackboard.model.terms import headline_and_rest, terms

from . import graph
from .lifecycle import as_seen
from .sidecar import transaction
from .view import View

NAME = "memories3"
"""Its number goes up whenever the same records would give other rows."""
SCHEMA = f"""{graph.SCHEMA}
CREATE TABLE IF NOT EXISTS reached (one INTEGER PRIMARY KEY, position INTEGER);
CREATE TABLE IF NOT EXISTS memories (
    number INTEGER PRIMARY KEY, position INTEGER, hidden_at INTEGER, origin INTEGER, kind TEXT,
    agent TEXT, source TEXT, thread INTEGER, place INTEGER, day INTEGER, length INTEGER,
    asks INTEGER, confidence REAL, fingerprint INTEGER, topic TEXT, time REAL, tags TEXT,
    repeats INTEGER, expires REAL, run TEXT, kept_at INTEGER);
CREATE INDEX IF NOT EXISTS by_origin ON memories (origin);
CREATE INDEX IF NOT EXISTS by_fingerprint ON memories (fingerprint);
CREATE INDEX IF NOT EXISTS by_day ON memories (day);
CREATE INDEX IF NOT EXISTS by_thread ON memories (thread, place) WHERE thread IS NOT NULL;
CREATE TABLE IF NOT EXISTS sources (source TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    headline, rest, content = '', tokenize = 'porter ascii');
CREATE VIRTUAL TABLE IF NOT EXISTS shelved USING fts5(
    headline, rest, content = '', tokenize = 'porter ascii');
CREATE TABLE IF NOT EXISTS shelf (number INTEGER PRIMARY KEY);
"""
_BATCH = 5000
_QUESTION_CHARS = 80


def text_of(kind: type[Record], fields: Mapping[str, Any]) -> str:
    """What is searched, and shown in a hit."""
    parts = []
    for name, label in kind._MEMORY.items():
        if value := fields.get(name):
            parts.append(label + (value if isinstance(value, str) else "; ".join(value)))
    return "\n".join(parts)


def record_of(view: View, memory: Memory) -> Record | None:
    record = view.record_at(KINDS[memory.kind], memory.origin)
    return record and as_seen(view, record)


def stands(view: View, memory: Memory) -> bool:
    record = record_of(view, memory)
    return record is not None and vars(record)["status"] in record._RECALLED


def catch_up(db: sqlite3.Connection, view: View) -> None:
    while _reached(db) < view.position:
        with transaction(db):
            position, count = _reached(db), 0
            for position, rows in groupby(_versions(view, position), itemgetter(0)):  # noqa: B020
                for _, kind, fields in rows:
                    _index(db, position, kind, fields)
                if (count := count + 1) == _BATCH:
                    break
            else:
                position = max(position, view.position)
            db.execute("REPLACE INTO reached VALUES (1, ?)", [position])


def _reached(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(position), 0) FROM reached").fetchone()[0])


def _versions(view: View, after: int) -> Iterator[tuple[int, type[Record], dict[str, Any]]]:
    def of(kind: type[Record]) -> Iterator[tuple[int, type[Record], dict[str, Any]]]:
        return ((row["valid_from"], kind, row) for row in view.version_rows(kind, after))

    kinds = [kind for _, kind in sorted(KINDS.items()) if kind._MEMORY]
    return heapq.merge(*map(of, kinds), key=itemgetter(0))


def _index(
    db: sqlite3.Connection, position: int, kind: type[Record], fields: dict[str, Any]
) -> None:
    text = text_of(kind, fields)
    live = fields.get("status", kind._RECALLED[0]) in kind._RECALLED
    fingerprint = _hashed(" ".join(text.split()))
    if fields["replaces"] is not None:
        record = (fields["position"], kind._KIND)
        mine = "WHERE origin = ? AND kind = ?"
        db.execute(
            f"UPDATE memories SET hidden_at = ? {mine} AND hidden_at IS NULL", (position, *record)
        )
        if not fields.get("working"):
            kept = f"UPDATE memories SET kept_at = ? {mine} AND run NOT NULL AND kept_at IS NULL"
            db.execute(kept, (position, *record))
        _shelve(db, record, text, fields)
        again = f"UPDATE memories SET hidden_at = NULL {mine} AND fingerprint = ?"
        if live and db.execute(again, (*record, fingerprint)).rowcount:
            return
    if not (live and text):
        return
    length, words = _words(text, fields)
    time = fields["recorded_at"]
    if stated := fields.get("observed_at"):
        with suppress(TypeError, ValueError):  # another program may have spelt it as a number
            time = datetime.fromisoformat(stated)
    thread, place = fields.get("thread"), 0
    if thread is not None:
        thread = _hashed(thread)
        last = "SELECT coalesce(max(place), 0) + 1 FROM memories WHERE thread = ?"
        place = db.execute(last, [thread]).fetchone()[0]
    if source := " ".join(terms(fields.get("source") or "")[:4]):
        db.execute("INSERT OR IGNORE INTO sources VALUES (?)", [source])
    seen = db.execute("SELECT 1 FROM memories WHERE fingerprint = ? LIMIT 1", [fingerprint])
    expires = fields.get("expires_at")
    row = (
        *(position, fields["position"], kind._KIND, fields["agent"], source, thread, place),
        *(time.toordinal(), length, int("?" in text[-_QUESTION_CHARS:])),
        *(
            min(max(float(fields.get("confidence", DEFAULT_CONFIDENCE)), 0), 1),
            fingerprint,
            fields["topic"],
        ),
        *(time.timestamp(), json.dumps(fields.get("tags") or fields.get("labels") or [])),
        seen.fetchone() is not None,
        expires and datetime.fromisoformat(str(expires)).timestamp(),
        fields["run"] if fields.get("working") else None,
    )
    number = db.execute(
        f"INSERT INTO memories VALUES (NULL, ?, NULL{', ?' * 17}, NULL)", row
    ).lastrowid
    db.execute("INSERT INTO words (rowid, headline, rest) VALUES (?, ?, ?)", (number, *words))
    graph.index(db, number or 0, text, fields)


def _words(text: str, fields: dict[str, Any]) -> tuple[int, tuple[str, str]]:
    headline, rest = headline_and_rest(text)
    value = fields.get("value")
    labels = [*fields.get("tags", ()), *dict.fromkeys(graph.stated_names(fields))]
    more = terms(" ".join([*labels, value if isinstance(value, str) else ""]))
    return len(headline) + len(rest), (" ".join(headline), " ".join(rest + more))


def _shelve(
    db: sqlite3.Connection, record: tuple[int, str], text: str, fields: dict[str, Any]
) -> None:
    """Keep what is put away apart, or its words would go on making others' seem common."""
    away = fields.get("status") in PUT_AWAY
    moving = "SELECT number FROM memories WHERE origin = ? AND kind = ? AND (number IN shelf) != ?"
    old, new = ("words", "shelved") if away else ("shelved", "words")
    for (number,) in db.execute(moving, (*record, away)).fetchall():
        row = (number, *_words(text, fields)[1])
        db.execute(
            f"INSERT INTO {old} ({old}, rowid, headline, rest) VALUES ('delete', ?, ?, ?)", row
        )
        db.execute(f"INSERT INTO {new} (rowid, headline, rest) VALUES (?, ?, ?)", row)
        db.execute(
            "INSERT INTO shelf VALUES (?)" if away else "DELETE FROM shelf WHERE number = ?",
            [number],
        )


def _hashed(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())
