"""Pages of events, from any position and in either direction, at a bounded cost.

The filter with the fewest events supplies candidates in order, from its index, and the other
filters sift them. A search ends after `MOST_CANDIDATES`, and says how far it came.
"""

import bisect
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import selections
from blackboard.kernel.index.phrases import saying
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.phrases import Phrase

MOST_CANDIDATES = 10_000
_CHUNK = 500


@dataclass(frozen=True)
class Wanted:
    topics: Sequence[str] = (">",)
    type: str | None = None
    """A pattern. It finds bookkeeping too, as in `events`."""
    agent: str | None = None
    run: str | None = None
    bookkeeping: bool = False
    phrase: Phrase | None = None


class Found(NamedTuple):
    positions: list[int]
    """In the order of the search."""
    gave_up_at: int | None
    """The last position that was looked at, if the bound ended the search."""


class _Source(NamedTuple):
    rows: str
    """A FROM and a WHERE, over an index."""
    args: Sequence[Any]
    first: str
    last: str
    """The columns that hold the first and last position of each row."""


class Search:
    """A search for events within a `span`: a range of positions, with a step of 1 or -1."""

    def __init__(self, view: View, wanted: Wanted, *, bounded: bool = True) -> None:
        self._view, self._wanted = view, wanted
        self._most = MOST_CANDIDATES if bounded else view.position + 1
        self._has_bookkeeping = _has_bookkeeping(wanted)
        source = self._narrowest()
        self._candidates: Callable[[range], Iterator[int]] = iter
        if source:
            self._candidates = partial(self._indexed, source)
        elif not self._has_bookkeeping:
            self._candidates = self._not_bookkeeping

    def find(self, span: range, count: int) -> Found:
        candidates, (tests, args) = self._candidates(span), self._tests()
        sift = (
            "SELECT e.position FROM json_each(?) j CROSS JOIN events e ON e.position = j.value"
            f" CROSS JOIN commits c ON c.last = e.last WHERE {tests} LIMIT ?"
        )
        found: list[int] = []
        looked = 0
        while len(found) < count and (chunk := [*islice(candidates, _CHUNK)]):
            phrase, room = self._wanted.phrase, count - len(found)
            rows = self._view.query(sift, [json.dumps(chunk), *args, -1 if phrase else room])
            fitting = [position for (position,) in rows]
            found += islice(saying(self._view, phrase, fitting), room) if phrase else fitting
            looked += len(chunk)
            if looked >= self._most and len(found) < count and next(candidates, None):
                return Found(found, chunk[-1])
        return Found(found, None)

    def total(self, span: range) -> int | None:
        """How many events there are, if that is known without a search."""
        if self._wanted == Wanted(bookkeeping=True):
            return len(span)
        if self._wanted == Wanted():
            low, high = sorted((span[0], span[-1])) if span else (1, 0)
            return self._shown(high) - self._shown(low - 1)
        return None

    def _tests(self) -> tuple[str, list[Any]]:
        wanted = self._wanted
        args: list[Any] = []
        tests = ["1" if wanted.bookkeeping or wanted.type else "NOT e.bookkeeping"]
        if ">" not in wanted.topics:
            tests.append(selections.matching("e.topic", wanted.topics, args))
        if wanted.type:
            tests.append(selections.matching("e.type", [wanted.type], args))
        for column, name in ("c.author", wanted.agent), ("c.run", wanted.run):
            if name:
                tests.append(f"{column} = ?")
                args.append(name)
        return " AND ".join(tests), args

    def _narrowest(self) -> _Source | None:
        wanted, sources = self._wanted, []
        if wanted.run:
            sources.append(_commits("commits_by_run", "run", wanted.run))
        if wanted.type:
            sources += self._routed([">"], [wanted.type])
        if not self._has_bookkeeping:  # the index of topics leaves bookkeeping out
            sources += self._routed(wanted.topics, [])
        best, least = next(iter(sources), None), self._most
        if wanted.agent:
            # This index is not in order of position, so it serves only an agent with few commits.
            sources.insert(0, _commits("commits_by_key", "author", wanted.agent))
        for source in sources if sources != [best] else ():
            if (size := self._size(source, least)) < least:
                best, least = source, size
        return best

    def _routed(self, topics: Sequence[str], types: Sequence[str]) -> list[_Source]:
        args: list[Any] = []
        access, tests = selections.route(self._view, self._view.position, topics, types, args)
        rows = f"FROM events e {access} WHERE {' AND '.join(tests)}"
        return [] if access == "NOT INDEXED" else [_Source(rows, args, "position", "position")]

    def _size(self, source: _Source, most: int) -> int:
        sql = f"SELECT count(*) FROM (SELECT 1 {source.rows} LIMIT {most})"
        return int(self._view.query(sql, source.args)[0][0])

    def _indexed(self, source: _Source, span: range) -> Iterator[int]:
        rows, args, first, last = source
        sql = f"SELECT {first}, {last} {rows} AND {last} BETWEEN ? AND ? ORDER BY {last}"
        limit = _CHUNK
        while span:
            low, high = sorted((span[0], span[-1]))
            ends = high if first == last else self._view.commit_at(high).last
            found = self._view.query(f"{sql} {_order(span)} LIMIT {limit}", [*args, low, ends])
            for begun, ended in found:
                yield from range(max(begun, low), min(ended, high) + 1)[:: span.step]
            if len(found) < limit:
                return
            reached = found[-1][span.step > 0]
            span, limit = range(reached + span.step, span.stop, span.step), limit * 2

    def _not_bookkeeping(self, span: range) -> Iterator[int]:
        """The positions that are not bookkeeping. Bisecting on `_shown` skips long gaps."""
        sql = "SELECT position FROM events NOT INDEXED WHERE position BETWEEN ? AND ?"
        sql += f" AND NOT bookkeeping ORDER BY 1 {_order(span)}"
        while span:
            near, span = span[:_CHUNK], span[_CHUNK:]
            found = self._view.query(sql, sorted((near[0], near[-1])))
            yield from (position for (position,) in found)
            if not found:
                span = self._past_bookkeeping(span, self._shown(near[0]))

    def _past_bookkeeping(self, span: range, shown: int) -> range:
        back = span.step < 0
        return span[bisect.bisect_left(span, True, key=lambda p: self._shown(p - back) != shown) :]

    def _shown(self, position: int) -> int:
        """How many events up to this position are not bookkeeping."""
        found = self._view.query("SELECT shown FROM events WHERE position = ?", [position])
        return int(found[0][0]) if found else 0


def _has_bookkeeping(wanted: Wanted) -> bool:
    if not wanted.type:
        return wanted.bookkeeping
    known = [TYPES[name] for name in TYPES if matches(wanted.type, name)]
    return not known or any(each.BOOKKEEPING for each in known)


def _commits(index: str, column: str, name: str) -> _Source:
    return _Source(f"FROM commits INDEXED BY {index} WHERE {column} = ?", [name], "first", "last")


def _order(span: range) -> str:
    return "ASC" if span.step > 0 else "DESC"
