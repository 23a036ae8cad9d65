"""What changed between two moments. Every page of a diff is of the same two positions."""

from blackboard.common.errors import Invalid
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.times import to_micros
from blackboard.kernel.model.values import Count, Moment, Name, Names
from blackboard.kernel.write.moments import as_of
from blackboard.kernel.write.pages import Page, read_cursor
from blackboard.kernel.write.steady import Steady
from blackboard.kernel.write.verbs import Verbs, plain, verb

from . import queries
from .queries import Difference as Difference


class Diff(Page[Difference]):
    """The records that differ between two positions."""

    start: int
    """The earlier position."""
    end: int
    """The later one."""

    def __init__(
        self, start: int, selection: Selection[Difference], offset: int, limit: int | None
    ) -> None:
        self.start, self.end = start, selection.view.position
        super().__init__(selection, offset, limit)

    @property
    def cursor(self) -> str | None:
        """It holds both positions, since a moment such as "2h ago" moves between pages."""
        rest = super().cursor
        return rest and f"{self.start}-{rest}"

    def _as_json(self) -> dict[str, object]:
        return {**super()._as_json(), "start": self.start, "end": self.end}


class DiffVerbs(Verbs):
    @verb
    def diff(
        self,
        a: Moment,
        b: Moment | None = None,
        *,
        kinds: Names = (),
        bookkeeping: bool = False,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Diff:
        """List the records that were added or changed between two moments, oldest first.

        Args:
            a: The earlier moment: a position, a time, a date, or text such as "2h ago".
            b: The later moment; by default, now.
            kinds: Only these kinds of record, such as decision. Bookkeeping may be named too.
            bookkeeping: Also list keys, schemas, erasures, activations and the like.

        Example:
            blackboard diff 120 180
            blackboard diff "2h ago" --kinds decision
        """
        if unknown := set(kinds).difference(KINDS):
            raise Invalid(
                f"There is no kind of record called {min(unknown)!r}.",
                f"The kinds are: {', '.join(sorted(KINDS))}.",
            )
        if cursor is None:
            old, new = (as_of(self._session, plain(when)).view() for when in (a, b))
            offset = 0
        else:
            *ends, offset = read_cursor(self._session.view(), cursor, 2)
            old, new = (as_of(self._session, position).view() for position in ends)
        if old.position > new.position:
            raise Invalid(
                f"The first moment, position {old.position}, is after the second, {new.position}.",
                "Give the earlier one first.",
            )

        def select(view: View) -> Selection[Difference]:
            earlier, every = view.at(old.position, to_micros(old.now)), sorted(set(kinds or KINDS))
            return queries.between(earlier, view, every, bookkeeping=bookkeeping or bool(kinds))

        chosen = Steady(self._session, new, select, max(old.position - 1, 0))
        return Diff(old.position, chosen, offset, limit)
