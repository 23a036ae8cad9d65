"""What the console needs of a board beyond its verbs, so that it can call features' queries."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import R
from blackboard.kernel.write import moments
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import Session

if TYPE_CHECKING:
    from blackboard.board import Board


def view_of(board: "Board") -> View:
    return board._session.view()


def with_cold(board: "Board") -> "Board":
    """The board including its trimmed history. If there is any, the result is read-only."""
    return _on(board, moments.with_cold(board._session))


def holding(board: "Board", ref: str) -> "Board":
    """`with_cold(board)` if this record has been trimmed, and otherwise the board itself."""
    return _on(board, moments.holding(board._session, ref))


def _on(board: "Board", session: Session) -> "Board":
    return board if session is board._session else type(board)(session)


def page_of(
    board: "Board", select: Callable[[View], Selection[R]], limit: int, cursor: str | None
) -> Page[R]:
    """One page of a query's results, with the cursors that a list verb has."""
    return page(board._session, select, limit, cursor)


def last_erasure(board: "Board") -> int:
    """A number that changes whenever content is erased."""
    return board._session.replica.progress.erased_at
