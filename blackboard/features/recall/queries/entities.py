"""Entities, the memories that mention them, and the relations that memories state.

Every mention and relation belongs to a memory, and counts only while that memory stands. Each step
through the graph is limited, so an entity that everything mentions costs no more than any other.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from blackboard.features.memory.model.search_terms import distinctive, entity_key, phrases, terms
from blackboard.features.recall.model.scores import RELATIONS, SHARED_IDENTIFIER, GraphLink, Memory
from blackboard.kernel.model.quoting import quoted

from .filters import Filter
from .lookups import COLUMNS, Finder

SCHEMA = """
CREATE TABLE IF NOT EXISTS mentions (
    entity TEXT, number INTEGER, name TEXT, PRIMARY KEY (entity, number)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_memory ON mentions (number);
CREATE TABLE IF NOT EXISTS edges (
    entity TEXT, other TEXT, relation TEXT, outward INTEGER, subject TEXT, object TEXT,
    number INTEGER, PRIMARY KEY (entity, other, relation, outward, number)) WITHOUT ROWID;
"""
NAMED, REACHED, BROUGHT = 4, 16, 160
"""Limits on the entities found in a query, the entities related to those, and their memories."""
EDGES = 400
"""The most statements about one entity that a recall looks at."""
HUB = 6
"""An identifier in more memories than this is too common to tie them together."""
_NAME_CHARS = 120


class Edge(NamedTuple):
    other: str
    """The key of the entity at its far end."""
    subject: str
    relation: str
    object: str
    memory: Memory


def stated_names(fields: Mapping[str, Any]) -> list[str]:
    names = [*fields.get("entities", ())]
    if "relations" in fields:
        names += [end for each in _triples(fields) for end in each[::2]]
    return names


def stated_edges(fields: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """A row of `edges` for each end of each relation, without the memory's number."""
    rows = []
    for subject, relation, object in _triples(fields):
        start, end = entity_key(subject), entity_key(object)
        for near, far in ((start, end), (end, start)):
            rows.append((near, far, relation, near == start, subject, object))
    return rows


def _triples(fields: Mapping[str, Any]) -> list[list[str]]:
    return [each for each in fields.get("relations", ()) if len(each) == 3]


class Graph:
    """The entity graph. A memory counts if it passes the filter and `stands` accepts it."""

    def __init__(
        self, db: sqlite3.Connection, filter: Filter, stands: Callable[[Memory], bool]
    ) -> None:
        self._db, self.stands = db, cache(stands)
        self._where, self._args = filter.standing().sql()

    def links(self, query: str, finder: Finder) -> dict[Memory, GraphLink]:
        """The memories that are related to entities in the query, and that `finder` allows."""
        if not (named := self._named(query)):
            return {}
        reached = dict(islice(self._walk(named), REACHED))
        found: dict[Memory, GraphLink] = {}
        for entity, link in reached.items():
            for memory in self.about(entity, finder, BROUGHT // len(reached)):
                found.setdefault(memory, link)
        for entity in named:
            for number, name in self._sharing(entity).items():
                link = GraphLink(f"linked by {quoted(name, _NAME_CHARS)}", SHARED_IDENTIFIER)
                for memory in finder.numbered([number]):
                    found.setdefault(memory, link)
        direct = self._column(
            "SELECT number FROM mentions WHERE entity IN (SELECT value FROM json_each(?))"
            " AND number IN (SELECT value FROM json_each(?))",
            json.dumps(named),
            json.dumps([memory.number for memory in found]),
        )
        return {memory: link for memory, link in found.items() if memory.number not in direct}

    def about(self, entity: str, finder: Finder, most: int) -> list[Memory]:
        """The newest memories that mention the entity, or have its name in their text."""
        found = {*finder.mentioning(entity, most), *finder.saying(distinctive(terms(entity)), most)}
        return sorted(found, reverse=True)[:most]

    def edges(self, entity: str, most: int = -1) -> Iterator[Edge]:
        """Each of the entity's relations, once, from the first standing memory that states it."""
        rows = self._db.execute(
            f"SELECT e.other, e.relation, e.outward, e.subject, e.object, {COLUMNS} FROM edges e"
            f" CROSS JOIN memories m USING (number) WHERE e.entity = ? AND {self._where}"
            " ORDER BY e.other, e.relation, e.outward, e.number LIMIT ?",
            (entity, *self._args, most),
        ).fetchall()
        seen = set()
        for other, relation, outward, subject, object, *rest in rows:
            if (other, relation, outward) not in seen and self.stands(memory := Memory(*rest)):
                seen.add((other, relation, outward))
                yield Edge(other, subject, relation, object, memory)

    def counted(self, containing: str) -> list[tuple[str, int]]:
        """Each entity's first spelling and number of mentions; the most mentioned first."""
        rows = self._db.execute(
            "SELECT e.name, count(*), min(number) FROM mentions e"
            f" CROSS JOIN memories m USING (number) WHERE instr(e.entity, ?) AND {self._where}"
            " GROUP BY e.entity ORDER BY 2 DESC, e.entity",
            (containing, *self._args),
        )
        return [row[:2] for row in rows]

    def beside(self, memories: list[Memory]) -> list[tuple[str, str]]:
        """The key and name of each entity that these memories mention; the most mentioned first."""
        return self._db.execute(
            "SELECT entity, min(name) FROM mentions INDEXED BY by_memory"
            " WHERE number IN (SELECT value FROM json_each(?))"
            " GROUP BY entity ORDER BY count(*) DESC, 1",
            [json.dumps([memory.number for memory in memories])],
        ).fetchall()

    def _named(self, query: str) -> list[str]:
        known = self._column(
            "SELECT value FROM json_each(?)"
            " WHERE EXISTS (SELECT 1 FROM mentions WHERE entity = value)",
            json.dumps(phrases(query)),
        )
        return sorted(known, key=lambda key: (-len(key), key))[:NAMED]

    def _walk(self, named: list[str]) -> Iterator[tuple[str, GraphLink]]:
        """The entities related to these, nearest first, with the relations that lead to each."""
        seen, paths = set(named), dict.fromkeys(named, "related by")
        for weight in RELATIONS:
            further = {}
            for entity, path in paths.items():
                for edge in self.edges(entity, EDGES):
                    if edge.other not in seen:
                        seen.add(edge.other)
                        said = quoted(f"{edge.subject} {edge.relation} {edge.object}", _NAME_CHARS)
                        further[edge.other] = f"{path} {said} and"
                        yield edge.other, GraphLink(f"{path} {said}", weight)
            paths = further

    def _sharing(self, entity: str) -> dict[int, str]:
        """Memories that share a second rare entity with this rare one's, and that entity's name."""
        memories = [memory for memory in self._rare(entity) if self.stands(memory)]
        return {
            memory.number: name
            for other, name in self.beside(memories)[:REACHED]
            if other != entity
            for memory in self._rare(other)
        }

    def _rare(self, entity: str) -> list[Memory]:
        """The memories that mention the entity, or none if they are too many."""
        rows = self._db.execute(
            f"SELECT {COLUMNS} FROM mentions e CROSS JOIN memories m USING (number)"
            f" WHERE e.entity = ? AND {self._where} LIMIT {HUB + 1}",
            (entity, *self._args),
        ).fetchall()
        return [Memory(*row) for row in rows] if len(rows) <= HUB else []

    def _column(self, sql: str, *args: object) -> set[Any]:
        return {value for (value,) in self._db.execute(sql, args)}
