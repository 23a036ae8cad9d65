"""New memories on their way into the search index.

They are prepared here without touching the database, and then put into temporary tables. One
SQL statement moves them from there into the index. SQLite runs it without Python's lock, so another
thread can do that while the next memories are prepared.
"""

import sqlite3
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import msgspec

from blackboard.features.memory.model.search_terms import Lexicon, entity_key, terms
from blackboard.features.observations.model import DEFAULT_CONFIDENCE, Observation
from blackboard.features.recall.model import memories
from blackboard.features.recall.model.memories import Fields
from blackboard.kernel.index.inserts import NULL, insert
from blackboard.kernel.index.view import View

from . import entities
from .filters import hashed

_OWN = "position, origin, day, time, length, asks, confidence, fingerprint"
_SHARED = "kind, agent, source, thread, topic, tags, expires, run, optional, about, written_in"
_JOINED = "FROM new_memories m CROSS JOIN new_contexts c ON c.id = m.context"
STAGING = f"""
PRAGMA temp_store = MEMORY;  -- an erasure could not reach a temporary file
CREATE TEMP TABLE new_memories (number INTEGER PRIMARY KEY, context, place, headline, rest, {_OWN});
CREATE TEMP TABLE new_contexts (id INTEGER PRIMARY KEY, names, {_SHARED}, last_place DEFAULT 0);
CREATE TEMP TABLE new_mentions (entity, number, name);
CREATE TEMP VIEW move AS SELECT NULL;
CREATE TEMP TRIGGER moving INSTEAD OF INSERT ON move BEGIN
    UPDATE new_contexts SET last_place = (
        SELECT coalesce(max(place), 0) FROM memories WHERE thread = new_contexts.thread)
        WHERE thread NOT NULL;
    INSERT INTO memories (number, place, repeats, {_OWN}, {_SHARED})
        SELECT number, last_place + place, 0, {_OWN}, {_SHARED} {_JOINED};
    UPDATE memories SET repeats = 1 WHERE number IN (SELECT number FROM new_memories m
        WHERE number > (SELECT min(number) FROM memories WHERE fingerprint = m.fingerprint));
    INSERT INTO words (rowid, headline, rest, names) SELECT number, headline, rest, names {_JOINED};
    INSERT OR IGNORE INTO mentions SELECT * FROM new_mentions;
    DELETE FROM new_mentions;
    DELETE FROM new_memories;
    DELETE FROM new_contexts;
END;
"""
"""The script that a connection must run before it indexes anything."""
_NO_OWN_FIELDS = dict.fromkeys(
    ("id", "position", "valid_from", "text", "confidence", "observed_at", "recorded_at"), 0
)
_ROW_WEIGHT = 300
_QUESTION_CHARS = 80
_SOURCE_TERMS = 4
_OWN_ID_WEIGHT = 3
_encode = msgspec.json.Encoder().encode


class _Context(NamedTuple):
    """What is indexed of a memory besides its text, time and confidence."""

    id: int
    identity: str
    thread: str | None
    data: str
    entities: list[str]
    edges: list[tuple[Any, ...]]


class Additions:
    """The memories that are waiting to be inserted."""

    def __init__(self, view: View, last_number: int) -> None:
        self._view, self._number, self._lexicon = view, last_number, Lexicon()
        self._entity_key, self._source_terms = cache(entity_key), cache(_source_terms)
        self._clear()

    def __bool__(self) -> bool:
        return bool(self._memories)

    def add(self, kind: str, fields: dict[str, Any], text: str) -> int:
        """Add a version of a record, and return its weight: about how many characters it costs."""
        if kind == "observation":  # those that are loaded together have much in common
            key = _encode(fields | _NO_OWN_FIELDS)
            if (context := self._known.get(key)) is None:
                context = self._known[key] = self._context(kind, fields)
        else:
            context = self._context(kind, fields)
        id, identity, thread, data, named, edges = context
        number = self._number = self._number + 1
        place = 0
        if thread is not None:
            place = self._places[thread] = self._places.get(thread, 0) + 1
        headline, rest, codes = self._lexicon.read(text)
        time, confidence = (
            memories.time_of(kind, fields),
            fields.get("confidence", DEFAULT_CONFIDENCE),
        )
        self._memories.append(
            (
                number,
                id,
                place,
                headline,
                rest,
                fields["valid_from"],
                fields["position"],
                time.toordinal(),
                time.timestamp(),
                headline.count(" ") + rest.count(" "),
                1 if "?" in text[-_QUESTION_CHARS:] else 0,
                confidence if 0 <= confidence <= 1 else int(confidence > 1),
                _fingerprint(identity, text),
            )
        )
        if data:
            self._data.append((number, data))
        if named or codes:
            for name in named + codes:
                self._mentions.append((self._entity_key(name), number, name))
            for edge in edges:
                self._edges.append((*edge, number))
        return len(text) + len(data) + _ROW_WEIGHT

    def stage(self, db: sqlite3.Connection) -> None:
        """Hand what is waiting to SQLite. Call `move` next, before any other use of the index."""
        insert(db, "new_memories", self._memories)
        insert(db, f"new_contexts (id, names, {_SHARED})", self._contexts)
        insert(db, "new_mentions", self._mentions)
        insert(db, "data", self._data)
        for edge in self._edges:
            db.execute("INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?, ?, ?, ?)", edge)
        for source in self._sources - {""}:
            db.execute("INSERT OR IGNORE INTO sources VALUES (?)", [source])
        self._clear()

    def fingerprint(self, kind: str, fields: Fields, text: str) -> int:
        return _fingerprint(self._identity(kind, fields), text)

    def words(self, kind: str, fields: Fields, text: str) -> tuple[str, str, str]:
        """A memory's terms, as the three columns of the table `words` hold them."""
        headline, rest, _ = self._lexicon.read(text)
        return headline, rest, self._names(kind, fields)

    def _clear(self) -> None:
        self._known: dict[bytes, _Context] = {}
        self._places: dict[str, int] = {}
        self._sources: set[str] = set()
        self._memories: list[tuple[Any, ...]] = []
        self._contexts: list[tuple[Any, ...]] = []
        self._data: list[tuple[int, str]] = []
        self._mentions: list[tuple[str, int, str]] = []
        self._edges: list[tuple[Any, ...]] = []

    def _context(self, kind: str, fields: Fields) -> _Context:
        id, get = len(self._contexts), fields.get
        thread, tags, expires = get("thread"), get("tags") or get("labels"), get("expires_at")
        self._sources.add(source := self._source_terms(get("source") or ""))
        self._contexts.append(
            (
                id,
                self._names(kind, fields),
                kind,
                fields["agent"],
                source,
                NULL if thread is None else hashed(thread),
                fields["topic"],
                _encode(tags).decode() if tags else "[]",
                datetime.fromisoformat(str(expires)).timestamp() if expires else NULL,
                fields["run"] if get("working") else NULL,
                int(memories.is_optional(kind, fields)),
                hashed(about) if (about := get("about")) else NULL,
                get("run") or NULL,
            )
        )
        return _Context(
            id,
            self._identity(kind, fields),
            thread,
            _encode(data).decode() if (data := memories.data_of(fields)) else "",
            entities.stated_names(fields),
            entities.stated_edges(fields),
        )

    def _identity(self, kind: str, fields: Fields) -> str:
        """A copy that was promoted to a shared topic is a repeat of its original."""
        id = fields.get("promoted_from")
        original = self._view.record(Observation, id) if id else None
        return memories.identity(kind, vars(original) if original else fields)

    def _names(self, kind: str, fields: Fields) -> str:
        own, others = memories.ids_of(fields)
        names = [*memories.names_of(kind, fields), *dict.fromkeys(entities.stated_names(fields))]
        found = [*map(self._lexicon.__getitem__, " ".join(names + own).split())]
        # Only the whole of an id counts. Its own id counts for more than any mention of that id.
        found += [self._lexicon[id].partition(" ")[0] for id in own * _OWN_ID_WEIGHT + others]
        return " ".join(found)


def move(db: sqlite3.Connection) -> None:
    """Move the staged memories into the index."""
    db.execute("INSERT INTO move VALUES (NULL)")


def _fingerprint(identity: str, text: str) -> int:
    """A number that a memory shares with its repeats. Spacing does not count."""
    is_tidy = text.isprintable() and "  " not in text and text.strip() == text
    return hashed(identity + (text if is_tidy else " ".join(text.split())))


def _source_terms(source: str) -> str:
    return " ".join(terms(source)[:_SOURCE_TERMS])
