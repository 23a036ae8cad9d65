"""A list that stays the same if the board is trimmed while it is being read, or else raises."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from blackboard.common.errors import Unavailable
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View, overtaken
from blackboard.kernel.model.rules import R
from blackboard.log.checks import reworded
from blackboard.log.contract import Cut

from .session import Session

T = TypeVar("T")


class Steady(Selection[R]):
    """What `select` gives at a view.

    With `after`, it lists all that happened after that position, and reads cold storage if a trim
    has reached past it. Without `after`, it lists what the index holds. A trim changes that, so
    after one it can still load the items already chosen, but raises if asked to choose more.
    """

    def __init__(
        self,
        session: Session,
        view: View,
        select: Callable[[View], Selection[R]],
        after: int | None = None,
    ) -> None:
        self._session, self._select, self._after = session, select, after
        self._source = view
        self._chosen: Selection[R] | None = None
        self.trimmed_at = view.trimmed_at() if after is None else 0
        super().__init__(self._read(lambda chosen: chosen.view), "", (), self._load)

    def positions(self, offset: int = 0, limit: int | None = None) -> list[int]:
        return self._read(lambda chosen: chosen.positions(offset, limit))

    def count(self) -> int:
        return self._read(lambda chosen: chosen.count())

    def _load(self, positions: Sequence[int]) -> list[R]:
        if self._after is not None:
            return self._read(lambda chosen: chosen.load(positions))
        with suppress(Cut):
            found = self._selection().load(positions)
            if self._source.floor() <= self._source.position:
                return found
        return self._select(self._whole()).load(positions)

    def _read(self, read: Callable[[Selection[R]], T]) -> T:
        if self._is_sound():
            try:
                found = read(self._selection())
                if self._is_sound():
                    return found
            except Cut:
                if self._is_sound():
                    raise
        if self._after is None:
            raise overtaken()
        self._source, self._chosen = self._whole(), None
        return read(self._selection())

    def _selection(self) -> Selection[R]:
        self._chosen = self._chosen or self._select(self._source)
        return self._chosen

    def _is_sound(self) -> bool:
        if self._after is None:
            return self._source.trimmed_at() == self.trimmed_at
        return self._source.floor() <= self._after

    def _whole(self) -> View:
        self._session.replica.current()
        try:
            return self._session.untrimmed(self._source)
        except Unavailable as error:
            later = f"What came after position {self._source.floor()} can be read without it."
            raise reworded(error, error.message, f"{error.hint} {later}") from error
