"""The user's global board: what holds in every project. Looking for it creates nothing."""

from typing import TYPE_CHECKING

from blackboard.log import locate
from blackboard.model.errors import NotFound

if TYPE_CHECKING:
    from .board import Board


def global_board(agent: str | None = None, create: bool = False) -> "Board | None":
    """Open the global board, or give None if there is none. The caller closes it."""
    from .board import Board  # a hook that needs no board must not pay for loading one

    try:
        return Board.open(locate.GLOBAL, agent=agent, create=create)
    except NotFound:
        return None
