"""Lists of events and records: chosen by position first, and loaded only as they are wanted."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from blackboard.kernel.model.patterns import literal_prefix, matches
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import R

from .recent import FACTS
from .tables import COMMONEST_TYPE
from .view import FILED, View

AUTHOR = "(SELECT author FROM commits WHERE last = e.last)"
_NEAR = 5000
"""Within this many events of the end, reading them all beats an index."""
_MOST_NAMES = 500
_INDEXED = {"topic": "NOT bookkeeping", "type": f"type != '{COMMONEST_TYPE}'"}
_SHOWN = "coalesce((SELECT shown FROM events WHERE position <= ?{} ORDER BY position DESC), 0)"


@dataclass(frozen=True)
class Selection(Generic[R]):
    view: View
    sql: str
    """Gives positions in its first column, in order."""
    args: Sequence[Any]
    load: Callable[[Sequence[int]], list[R]]
    trimmed_at = 0
    """For a list that a trim could change, the position of the last trim before it was made."""

    def positions(self, offset: int = 0, limit: int | None = None) -> list[int]:
        window = f"LIMIT {-1 if limit is None else limit} OFFSET {offset}"
        return [row[0] for row in self.view.query(f"{self.sql} {window}", self.args)]

    def first(self, limit: int) -> list[R]:
        return self.load(self.positions(0, limit))

    def count(self) -> int:
        return int(self.view.query(f"SELECT count(*) FROM ({self.sql})", self.args)[0][0])


class _Everything(Selection[Event]):
    """Every event that is not bookkeeping, between the two positions in `args`."""

    def count(self) -> int:
        [(found,)] = self.view.query(f"SELECT {_SHOWN.format(2)} - {_SHOWN.format(1)}", self.args)
        return max(0, int(found))


def events(
    view: View,
    patterns: Sequence[str] = (">",),
    *,
    after: int = 0,
    types: Sequence[str] = (),
    agent: str | None = None,
) -> Selection[Event]:
    """Events on any of these topics.

    Bookkeeping is left out unless a pattern in `types` matches it.
    """
    args: list[Any] = [after, view.position]
    access, tests = route(view, view.position - after, patterns, types, args)
    if agent is not None:
        tests.append(f"{AUTHOR} = ?")
        args.append(agent)
    where = " AND ".join(["e.position > ?", "e.position <= ?", *tests])
    sql = f"SELECT e.position FROM events e {access} WHERE {where} ORDER BY 1"
    unfiltered = ">" in patterns and not types and agent is None
    return (_Everything if unfiltered else Selection[Event])(view, sql, args, view.events_at)


def route(
    view: View, span: int, patterns: Sequence[str], types: Sequence[str], args: list[Any]
) -> tuple[str, list[str]]:
    """Choose how to find events among the last `span`.

    Gives an access clause for `events e`, and conditions. An index gives the events of one topic or
    type in order, so a LIMIT can end the search early if patterns are first turned into the names
    that they match. That holds only while the query joins no other table.
    """
    wanted = {"type": types} if types else {}
    if ">" not in patterns:
        wanted["topic"] = patterns
    column = "type" if types else "topic"
    far = span > _NEAR and not any(matches(each, COMMONEST_TYPE) for each in types)
    access, tests = "NOT INDEXED", [] if types else ["NOT e.bookkeeping"]
    if far and column in wanted and (names := _matched(view, column, wanted[column])) is not None:
        del wanted[column]
        access = f"INDEXED BY events_by_{column}"
        tests += [_INDEXED[column], f"e.{column} IN (SELECT value FROM json_each(?))"]
        args.append(json.dumps(names))
    tests += [matching(f"e.{name}", each, args) for name, each in wanted.items()]
    return access, tests


def _matched(view: View, column: str, patterns: Sequence[str]) -> list[str] | None:
    """The column's values that match, unless there are too many to look through."""
    names = {each for each in patterns if literal_prefix(each) == each}
    for prefix in {literal_prefix(each) for each in set(patterns) - names}:
        if len(found := _names(view, column, prefix)) > _MOST_NAMES:
            return None
        names.update(name for name in found if any(matches(each, name) for each in patterns))
    return sorted(names)


def _names(view: View, column: str, prefix: str) -> list[str]:
    """The column's distinct values with this prefix, found by stepping through its index."""
    following = (
        f"SELECT {column} FROM events INDEXED BY events_by_{column} WHERE {_INDEXED[column]}"
        f" AND {column} > name AND {column} < ?2 ORDER BY 1 LIMIT 1"
    )
    found = view.query(
        f"WITH RECURSIVE names (name) AS (VALUES (?1) UNION ALL SELECT ({following}) FROM names"
        f" WHERE name NOT NULL LIMIT {_MOST_NAMES + 2}) SELECT name FROM names WHERE name > ?1",
        (prefix, f"{prefix[:-1]}/" if prefix else b""),  # any text sorts before a blob
    )
    return [name for (name,) in found]


def records(
    view: View,
    kind: type[R],
    *,
    topic: str = ">",
    filed: bool = False,
    having: Mapping[str, Any] | None = None,
) -> Selection[R]:
    """Records of a kind, oldest first.

    `filed` keeps those that are in some slot. `having` compares fields that `evolve` set.
    """
    args: list[Any] = [kind._KIND, view.position, view.position]
    where = ["kind = ?", "valid_from <= ?", "valid_to > ?"]
    if filed:
        where.append("slot IS NOT NULL")
    if topic != ">":
        where.append(
            f"(SELECT {matching('topic', [topic], args)} FROM events WHERE position = origin)"
        )
    for name, value in (having or {}).items():
        where.append("json_extract(CAST(changes AS TEXT), ?) IS ?")
        args += [f"$.{name}", value]
    sql = f"SELECT origin FROM versions WHERE {' AND '.join(where)} ORDER BY origin"
    return Selection(view, sql, args, partial(view.records_at, kind))


def slot(view: View, kind: type[R], name: str) -> Selection[R]:
    """The records in one slot, lowest rank first."""
    return Selection(view, FILED, (kind._KIND, view.position, name), partial(view.records_at, kind))


def under(view: View, kind: type[R], prefix: str, *, newest_first: bool = False) -> Selection[R]:
    """The records in all slots that begin with a prefix, which ends in punctuation."""
    sql = (
        "SELECT origin FROM versions INDEXED BY versions_by_slot WHERE kind = ?1"
        " AND slot >= ?2 AND slot < ?3 AND valid_from <= ?4 AND valid_to > ?4"
        f" ORDER BY origin {'DESC' if newest_first else 'ASC'}"
    )
    beyond = prefix[:-1] + chr(ord(prefix[-1]) + 1)
    args = (kind._KIND, prefix, beyond, view.position)
    return Selection(view, sql, args, partial(view.records_at, kind))


def matching(column: str, patterns: Sequence[str], args: list[Any]) -> str:
    """SQL that tests a column against patterns. It adds its values to `args`."""
    tests = []
    for pattern in patterns:
        prefix = literal_prefix(pattern)
        if prefix == pattern:
            tests.append(f"{column} = ?")
            args.append(pattern)
            continue
        # A prefix ends in a dot, and "/" is the character after it.
        test = f"{column} > ? AND {column} < ?" if prefix else f"{column} > ?"
        args += [prefix, f"{prefix[:-1]}/"] if prefix else [""]
        if pattern != f"{prefix}>":
            test += f" AND matches(?, {column})"
            args.append(pattern)
        tests.append(test)
    return f"({' OR '.join(tests) or 0})"


def field(name: str) -> str:
    """SQL over `versions` for a record's field: the last change to it, or else its first value.

    A change to null counts as a change.
    """
    changed = f"CAST(changes AS TEXT), '$.{name}'"
    first = f"CASE WHEN json_type({changed}) IS NULL THEN json_extract({FACTS}, '$.{name}') END"
    return f"coalesce(json_extract({changed}), {first})"
