"""Lists. Each shows the board at one position, however slowly it is read or paged."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

from pydantic import BaseModel

from blackboard.common.caching import cached_property
from blackboard.common.delivery import caution
from blackboard.common.errors import Conflict, Invalid
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View, overtaken
from blackboard.kernel.model.frozen import name_publicly
from blackboard.kernel.model.rules import R

from .session import Session
from .steady import Steady

_BATCH = 200
M = TypeVar("M", bound=BaseModel)


class Page(Sequence[R], Generic[R]):
    """Records, fetched as they are wanted."""

    why: str | None = None
    """Why the list is empty, where a verb can say."""

    def __init__(self, selection: Selection[R], offset: int, limit: int | None) -> None:
        self._selection, self._offset, self._limit = selection, offset, limit
        self._now = selection.view.now
        self._loaded: tuple[int, list[R]] = (-1, [])
        if limit is not None or len(self) <= _BATCH:
            self[:1]  # a short list is read now, so that it outlives the board
            if self.cursor is None and (len(self) or not offset):
                self.total = offset + len(self)

    @cached_property
    def total(self) -> int:
        """How many there are on all pages together."""
        return self._selection.count()

    @cached_property
    def cursor(self) -> str | None:
        """What to pass as `cursor` for the next page; None on the last."""
        end = self._offset + len(self)
        more = self._limit is not None and self._selection.positions(end, 1)
        return _cursor(self._selection.view, self._selection.trimmed_at, end) if more else None

    @property
    def items(self) -> list[R]:
        """All on this page, fetched now."""
        return list(self)

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[R]:
        for start in range(0, len(self), _BATCH):
            yield from self._batch(start)

    @overload
    def __getitem__(self, index: int) -> R: ...
    @overload
    def __getitem__(self, index: slice) -> list[R]: ...
    def __getitem__(self, index: int | slice) -> R | list[R]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self._batch(chosen - chosen % _BATCH)[chosen % _BATCH]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Page | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Page({self[:5]!r}{f' and {len(self) - 5} more' if len(self) > 5 else ''})"

    def _as_json(self) -> dict[str, Any]:
        items = [record.model_dump(mode="json") for record in self]
        why = {"why": self.why} if self.why else {}
        return {"items": items, "total": self.total, "cursor": self.cursor, **why}

    @cached_property
    def _positions(self) -> "array[int]":
        return array("q", self._selection.positions(self._offset, self._limit))

    def _batch(self, start: int) -> list[R]:
        loaded = self._loaded
        if loaded[0] != start:
            records = self._selection.load(self._positions[start : start + _BATCH])
            loaded = start, [record._as_of(self._now) for record in records]
            self._loaded = loaded
        return loaded[1]


@name_publicly
class Listing(Sequence[M]):
    """A page of a list that is worked out whole."""

    items: list[M]
    """All on this page."""
    total: int
    """How many there are on all pages together."""
    cursor: str | None
    """What to pass as `cursor` for the next page; None on the last."""

    def __init__(self, items: list[M], total: int, cursor: str | None = None) -> None:
        self.items, self.total, self.cursor = items, total, cursor

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> M: ...
    @overload
    def __getitem__(self, index: slice) -> list[M]: ...
    def __getitem__(self, index: int | slice) -> M | list[M]:
        return self.items[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self.items == list(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.items!r})"

    def __str__(self) -> str:
        more = [f"{len(self):,} of {self.total:,}; the next page's cursor is {self.cursor}."]
        return "\n".join([*map(str, self), *more * bool(self.cursor)]) or "Nothing to list."

    def _as_json(self) -> dict[str, Any]:
        items = [each.model_dump(mode="json") for each in self]
        return {"items": items, "total": self.total, "cursor": self.cursor}


class _AtHand(Selection[R]):
    """Records that are in memory. `args` holds them, and a position is an index into `args`."""

    def positions(self, offset: int = 0, limit: int | None = None) -> list[int]:
        return list(range(len(self.args))[offset:][:limit])

    def count(self) -> int:
        return len(self.args)


def at_hand(view: View, records: Sequence[R]) -> Selection[R]:
    """Wrap records that were computed in Python as a selection, so that a page can hold them."""
    return _AtHand(view, "", records, lambda indexes: [records[index] for index in indexes])


def read_cursor(view: View, cursor: str, positions: int) -> list[int]:
    """The positions that a cursor begins with, and then its offset."""
    if re.fullmatch("[0-9]{1,18}-" * positions + "[0-9]{1,18}", cursor):
        numbers = [*map(int, cursor.split("-"))]
        if max(numbers[:-1]) <= view.position:
            return numbers
    raise Invalid(
        f"{cursor!r} is not a cursor of this list.", "Pass the last page's `cursor` as is."
    )


def _cursor(view: View, trimmed_at: int, offset: int) -> str:
    return f"{view.position}{f't{trimmed_at}' * bool(trimmed_at)}-{offset}"


def check_trim(then: int, now: int) -> None:
    """Refuse to go on with a list that a trim may have taken items out of."""
    if then != now:
        raise Conflict(
            "The board has been trimmed since this list was begun.",
            "Read the list again from its start.",
        )


def resumed(session: Session, cursor: str | None) -> tuple[View, int]:
    """The view that a list is of, and how far into it the page begins."""
    view = session.view()
    if cursor is None:
        return view, 0
    trim = re.search("t([0-9]{1,18})(?=-)", cursor)
    position, offset = read_cursor(view, cursor.replace(trim[0], "", 1) if trim else cursor, 1)
    check_trim(int(trim[1]) if trim else 0, view.trimmed_at())
    return view.at(position), offset


def page(
    session: Session, select: Callable[[View], Selection[R]], limit: int | None, cursor: str | None
) -> Page[R]:
    view, offset = resumed(session, cursor)
    return Page(Steady(session, view, select), offset, limit)


def history(
    session: Session,
    select: Callable[[View], Selection[R]],
    after: int,
    limit: int | None,
    cursor: str | None,
) -> Page[R]:
    """A page of what happened after a position. No trim changes such a list."""
    view, offset = session.view(), 0
    if cursor is not None:
        from .moments import as_of

        position, offset = read_cursor(view, cursor, 1)
        view = as_of(session, position).view()
    return Page(Steady(session, view, select, after), offset, limit)


def say_trimmed(view: View, what: str) -> None:
    """On a trimmed board, tell the caller of a list what it lacks, and how to list that."""
    if floor := view.floor():
        caution(
            f"{what} through position {floor} may be in cold storage, and so left out here. "
            f"`--at {floor}` includes them."
        )


def listing(
    session: Session,
    gather: Callable[[View], Sequence[Any]],
    limit: int | None,
    cursor: str | None,
    make: Callable[[Any], M] | None = None,
) -> Listing[M]:
    """A page of all that `gather` gives. `make` converts only the items that are on the page."""
    view, offset = resumed(session, cursor)
    trimmed_at, every = view.trimmed_at(), gather(view.frozen())
    if view.trimmed_at() != trimmed_at:
        raise overtaken()
    end = len(every) if limit is None else offset + limit
    onward = _cursor(view, trimmed_at, end) if end < len(every) else None
    items = every[offset:end]
    return Listing(list(map(make, items) if make else items), len(every), onward)
