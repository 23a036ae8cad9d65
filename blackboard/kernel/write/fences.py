"""What becomes of a write whose cause is in a cancelled chain."""

from collections.abc import Callable

from blackboard.common.errors import LeaseLost
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import TRIGGER

_BATCH = """SELECT target FROM links WHERE relation = ?1 AND origin = (
    SELECT max(origin) FROM links INDEXED BY links_by_target WHERE relation = ?1 AND target = ?2
    AND origin <= ?3 AND (SELECT author FROM commits WHERE last >= origin LIMIT 1) = ?4)"""


def other_cause(
    view: View, agent: str, cause: Event, is_cancelled: Callable[[Event], bool]
) -> Event:
    """Another event of the batch in which the agent got `cause`, if its chain is not cancelled."""
    batch = (
        view.event(id) for (id,) in view.query(_BATCH, (TRIGGER, cause.id, view.position, agent))
    )
    if wanted := [event for event in batch if event and not is_cancelled(event)]:
        return max(wanted, key=lambda event: (event.depth, event.position))
    raise LeaseLost(
        f"This write follows from {cause.root or cause.id}, whose chain has been cancelled.",
        "Nothing was written. Stop working on it.",
    )
