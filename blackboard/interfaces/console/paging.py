"""Pages of a list, and the foot that says what is on show and leads to the rest.

- `Slice` is for a list that is already in memory, whole.
- `of_verb` is for a verb's page. Its cursor keeps later pages at the first one's position.
- `oldest_first` and `newest_first` begin each page at a position, so no row is missed or repeated
  while the list changes.

`cursor` names the list's parameter in the address. The name must contain "cursor": that is how a
change of filter or of moment knows to drop it.
"""

from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

import htpy as h
from htpy import Element, Node

from . import values
from .visit import Visit

T = TypeVar("T")
Positioned = TypeVar("Positioned", int, tuple[int, int])
MOST_COUNTED = 1000
"""A list that may be as long as history is counted only this far."""
UNBOUNDED = "cursor_unbounded"
"""The parameter that lifts a screen's bound on what it reads. It is dropped as a cursor is."""


class Paged(Protocol):
    @property
    def total(self) -> int: ...
    @property
    def cursor(self) -> str | None: ...
    def __len__(self) -> int: ...


def foot(said: Node, **links: str | None) -> Element:
    """Some words, and a button for each link that is not None."""
    return h.div(".pager", data_key="pager")[
        h.span[said],
        [h.a(".button", href=to, data_key=name)[name] for name, to in links.items() if to],
    ]


def extent(start: int, shown: int, total: int, noun: str, *, more: bool = False) -> str:
    """Which rows are on show, of how many. If all are, just their number."""
    whole = values.counted(total, noun, more=more)
    is_part = shown and (shown < total or more)
    return f"{start + 1:,}–{start + shown:,} of {whole}" if is_part else whole


def forward(visit: Visit, said: Node, following: object, cursor: str = "cursor") -> Element:
    """The foot of a list that is read from its start. `following` is the next page's cursor."""
    return foot(
        said,
        First=visit.here(**{cursor: None}) if visit[cursor] else None,
        Next=visit.here(**{cursor: following}) if following else None,
    )


def backward(visit: Visit, said: Node, older: int | None, cursor: str = "cursor") -> Element:
    """The foot of a list that is read back from its newest row."""
    return foot(
        said,
        Newest=visit.here(**{cursor: None}) if visit[cursor] else None,
        Older=visit.here(**{cursor: older}) if older else None,
    )


class Slice(Generic[T]):
    """The page that `cursor` names. If the list has shrunk to less than that, its last page."""

    def __init__(self, visit: Visit, every: Sequence[T], size: int, cursor: str = "cursor") -> None:
        self._visit, self._cursor, self._size, self._total = visit, cursor, size, len(every)
        self.start = min(visit.number(cursor), max(0, len(every) - 1) // size * size)
        self.items = list(every[self.start : self.start + size])

    def said(self, noun: str) -> str:
        return extent(self.start, len(self.items), self._total, noun)

    def links(self, **kept: object) -> dict[str, str | None]:
        def to(start: int) -> str:
            return self._visit.here(**{self._cursor: max(0, start) or None}, **kept)

        end = self.start + self._size
        return {
            "Previous": to(self.start - self._size) if self.start else None,
            "Next": to(end) if end < self._total else None,
        }

    def foot(self, noun: str) -> Node:
        return foot(self.said(noun), **self.links()) if self._total else None


def of_verb(visit: Visit, page: Paged, noun: str, cursor: str = "cursor") -> Node:
    if not page.total:
        return None
    start = int(visit[cursor].rpartition("-")[2] or 0)
    return forward(visit, extent(start, len(page), page.total, noun), page.cursor, cursor)


def oldest_first(
    visit: Visit, positions: Sequence[int], noun: str, size: int, cursor: str
) -> tuple[list[int], Node]:
    """The page of these positions that the address names, and its foot."""
    after = visit.number(cursor)
    rest = [each for each in positions if each > after]
    shown = rest[:size]
    if not (positions or after):
        return shown, None
    said = extent(len(positions) - len(rest), len(shown), len(positions), noun)
    return shown, forward(visit, said, shown[-1] if len(rest) > size else None, cursor)


def newest_first(
    visit: Visit, find: Callable[[int, int], list[Positioned]], noun: str, size: int
) -> tuple[list[Positioned], Node]:
    """A page of a list that may be as long as history, and its foot.

    `find(before, most)` gives up to `most` positions below `before`, newest first. It may give
    pairs that begin with a position instead.
    """
    end = visit.view.position + 1
    before = min(visit.number("cursor"), end)
    newest = find(end, MOST_COUNTED + 1)
    rest = find(before, size + 1) if before else newest
    shown, older = rest[:size], None
    if not (newest or before):
        return shown, None
    if len(rest) > size:
        last = shown[-1]
        older = last if isinstance(last, int) else last[0]
    return shown, backward(visit, some_of(len(shown), len(newest), noun), older)


def some_of(shown: int, found: int, noun: str) -> str:
    """Such as "50 of more than 1,000 events", after a search for one more than `MOST_COUNTED`."""
    whole = values.counted(min(found, MOST_COUNTED), noun, more=found > MOST_COUNTED)
    return f"{shown:,} of {whole}" if shown < found else whole
