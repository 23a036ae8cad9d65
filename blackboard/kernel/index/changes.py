"""What has changed between two views, in a form that finds the waits which it concerns.

A change is a set of marks, such as "its second topic segment is `db`". A wait wants one or more
sets of marks, and a change concerns it if it has all the marks of any one of them.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from .selections import AUTHOR
from .tables import OPEN
from .view import View

Marks = frozenset[Hashable]


class Source(NamedTuple):
    """One kind of change. Both views that it compares must have their clocks stopped."""

    changes: Callable[[View, View], Iterator[Marks]]
    kind: str = ""
    timed: tuple[str, ...] = ()
    """Slots whose records are ranked by a deadline, such as the end of a lease."""

    def until_due(self, view: View) -> float:
        """Seconds until the next such deadline."""
        now = view.now.timestamp()
        soonest = [view.query(_SOONEST, (self.kind, slot, now))[0][0] for slot in self.timed]
        return min((each - now for each in soonest if each), default=float("inf"))


class Interest(NamedTuple):
    """The changes that a wait wants: those from `source` that have any one set of marks."""

    source: Source
    wanted: frozenset[Marks]


_IN_FORCE = f"FROM versions INDEXED BY versions_by_slot WHERE kind = ?1 AND valid_to = {OPEN}"
_SOONEST = f"SELECT min(rank) {_IN_FORCE} AND slot = ?2 AND rank > ?3"


def changed(source: Source, before: View, view: View, columns: str, test: str) -> list[list[str]]:
    """Columns of the versions that are new and pass `test`, or whose deadline has passed."""
    timed = f"slot IN ({', '.join(map(repr, source.timed))}) AND rank <= ?5"
    return view.query(
        f"SELECT {columns} FROM versions WHERE kind = ?1 AND valid_from > ?2 AND valid_from <= ?3"
        f" AND ({test} OR {timed}) UNION SELECT {columns} {_IN_FORCE} AND {timed} AND rank > ?4",
        (source.kind, before.position, view.position, before.now.timestamp(), view.now.timestamp()),
    )


def _new_events(before: View, view: View) -> Iterator[Marks]:
    for topic, type, author, bookkeeping in view.query(
        f"SELECT DISTINCT topic, type, {AUTHOR}, bookkeeping FROM events e NOT INDEXED"
        " WHERE position > ? AND position <= ?",
        (before.position, view.position),
    ):
        names = [*_of_name("topic", topic), *_of_name("type", type)]
        yield frozenset([*names, ("by", author), ("bookkeeping", bookkeeping)])


def events(topic: str, types: Sequence[str], by: str | None) -> Interest:
    """An interest in the events that `selections.events` would list."""
    always = [*_of_pattern("topic", topic), *([("by", by)] if by else [])]
    either = [_of_pattern("type", each) for each in types] or [[("bookkeeping", False)]]
    return Interest(_EVENTS, frozenset(frozenset([*always, *each]) for each in either))


def _of_name(column: str, name: str) -> Iterator[Hashable]:
    segments = name.split(".") if name else []
    for place, segment in enumerate(segments):
        yield from ((column, place, each) for each in (segment, "*", ">"))
    yield column, len(segments)


def _of_pattern(column: str, pattern: str) -> list[Hashable]:
    segments = [] if pattern == ">" else pattern.split(".")
    marks: list[Hashable] = [(column, *each) for each in enumerate(segments)]
    return marks if pattern.endswith(">") else [*marks, (column, len(segments))]


_EVENTS = Source(_new_events)
