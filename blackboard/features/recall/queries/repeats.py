"""Folding repeats: a memory that was recorded many times is scored, and shown, once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from blackboard.features.recall.model.memories import is_live
from blackboard.features.recall.model.scores import Memory, Scored
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

from .lookups import Finder
from .search_index import record_of

MAX_COPIES = 100


class Found(NamedTuple):
    """A record to show."""

    record: Record
    scored: Scored
    copies: int
    conflicts_with: Sequence[str] = ()


def credit_first_copies(
    finder: Finder, found: dict[int, Memory], tables: list[dict[int, Any]]
) -> set[int]:
    """Put each repeat's first copy in its place, in `found` and in these tables of evidence.

    Repeating a text then gains nothing. Returns the repeats' numbers, which must not be shown.
    """
    firsts: dict[int, Memory] = {}
    later = set()
    for copy in [memory for memory in found.values() if memory.repeats]:
        if copy.fingerprint not in firsts:
            [firsts[copy.fingerprint]] = finder.copies(copy, 1)
        if (first := firsts[copy.fingerprint]) != copy:
            found[first.number] = first
            later.add(copy.number)
            for table in tables:
                if copy.number in table:
                    table.setdefault(first.number, table[copy.number])
            if not copy.asks:  # a question asked again still leads to its new answer
                del found[copy.number]
    return later


def distinct(
    view: View, finder: Finder, ranked: Iterable[Scored], history: bool
) -> Iterator[Found]:
    """For each memory, the first of its copies that stands. With `history`, any will do."""
    told = set()
    for each in ranked:
        if (origin := (each.memory.kind, each.memory.origin)) in told:  # its text has changed
            continue
        told.add(origin)
        copies = {copy.origin: copy for copy in finder.copies(each.memory, MAX_COPIES)}
        fallen = []
        for record in filter(None, (record_of(view, copy) for copy in copies.values())):
            if is_live(record._KIND, vars(record)):
                yield Found(record, each, len(copies))
                break
            fallen.append(record)
        else:
            if history and fallen:
                yield Found(fallen[0], each, len(copies))
