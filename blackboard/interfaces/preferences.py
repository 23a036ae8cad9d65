"""The user's standing rules for every project, which the global board keeps."""

from contextlib import suppress

from blackboard.board import Board
from blackboard.common.errors import NotFound
from blackboard.kernel.model.quoting import quoted, visible
from blackboard.log.locate import GLOBAL, resolve

HEADING = "Your user's preferences, for every project:"


def preferences(board: Board) -> list[str]:
    """A line for each active lesson of the global board that has no scope, to go under `HEADING`.

    The list is empty if there is no global board. It is also empty if `board` is the global board,
    whose briefing already has these lessons.
    """
    if board.location == resolve(GLOBAL):
        return []
    with suppress(NotFound), Board.open(GLOBAL, agent=board.agent) as mine:
        lessons = mine.lessons.list(status="active")
        broad = [each for each in lessons if not (each.paths or each.tools or each.topics)]
        return [visible(f"- {quoted(each.text, len(each.text))}") for each in broad]
    return []
