"""How much of a bulk load is on the board already."""

from typing import TYPE_CHECKING

from blackboard.kernel.write.internal import internal

from .verbs import _chunk_key

if TYPE_CHECKING:
    from blackboard.board import Board


@internal(topics=lambda _: [])
def stored_chunks(board: "Board", key: str) -> int:
    """How many chunks this agent has stored under an idempotency key, trimmed ones included."""
    session = board._session
    view, count = session.view(), 0
    while view.is_key_used(session.author.agent, _chunk_key(key, count)):
        count += 1
    return count
