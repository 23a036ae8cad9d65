"""Lists of events and records: chosen by position first, and loaded only as they are wanted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from blackboard.model.patterns import literal_prefix
from blackboard.model.records import Event
from blackboard.model.rules import R

from .view import FILED, View

_NEAR = 5000
"""Within this many events of the end, reading them all beats the index of topics."""


@dataclass(frozen=True)
class Selection(Generic[R]):
    view: View
    sql: str
    """Gives positions in its first column, in order."""
    args: Sequence[Any]
    load: Callable[[Sequence[int]], list[R]]

    def positions(self, offset: int = 0, limit: int | None = None) -> list[int]:
        window = f"LIMIT {-1 if limit is None else limit} OFFSET {offset}"
        return [row[0] for row in self.view.query(f"{self.sql} {window}", self.args)]

    def first(self, limit: int) -> list[R]:
        return self.load(self.positions(0, limit))

    def count(self) -> int:
        return int(self.view.query(f"SELECT count(*) FROM ({self.sql})", self.args)[0][0])


def events(
    view: View,
    patterns: Sequence[str] = (">",),
    *,
    after: int = 0,
    types: Sequence[str] = (),
    agent: str | None = None,
) -> Selection[Event]:
    """Events on any of these topics. Bookkeeping shows only if `types`, patterns too, asks."""
    args: list[Any] = [after, view.position]
    where = ["e.position > ?", "e.position <= ?"]
    where.append(matching("e.type", types, args) if types else "NOT e.bookkeeping")
    narrow = ">" not in patterns
    if narrow:
        where.append(matching("e.topic", patterns, args))
    if agent is not None:
        where.append("(SELECT author FROM commits WHERE last = e.last) = ?")
        args.append(agent)
    by_topic = narrow and not types and len(patterns) == 1 and view.position - after > _NEAR
    access = "INDEXED BY events_by_topic" if by_topic else "NOT INDEXED"
    sql = f"SELECT e.position FROM events e {access} WHERE {' AND '.join(where)} ORDER BY 1"
    return Selection(view, sql, args, view.events_at)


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
