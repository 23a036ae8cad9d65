"""Telling when the index of a trimmed board lacks something that an answer needs."""

from blackboard.features.agenda.model.breakers import chain_of
from blackboard.features.agenda.model.cancellations import CANCELLED
from blackboard.features.agenda.model.subscriptions import Subscription, subscribed
from blackboard.features.agenda.queries import chain_calls
from blackboard.features.agenda.queries.chain_list import unfinished_events
from blackboard.features.agenda.queries.chain_status import Inquiry
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.triggers import everyone
from blackboard.kernel.index.view import View

from .live_chains import WHOLE

_OLD_EVENTS = f"SELECT count(*) FROM ({chain_calls.EVENTS_OF_CHAIN} LIMIT {WHOLE + 1})"
_ACTIVE = """SELECT 1 FROM commits INDEXED BY commits_by_root
    WHERE root = ? AND last > ? AND last <= ? LIMIT 1"""
_ROOTLESS = """SELECT 1 FROM json_each(?) f CROSS JOIN events e ON e.position = f.value
    CROSS JOIN commits c ON c.last = e.last
    WHERE c.root IS NOT NULL AND NOT EXISTS (SELECT 1 FROM events WHERE id = c.root) LIMIT 1"""


def has_whole_chain(view: View, ref: str) -> bool:
    """Whether this event's chain began after the floor, or was live and small when last trimmed."""
    if not (floor := view.floor()):
        return True
    event = view.event(view.resolve(ref))
    if not (root := event and view.event(chain_of(event))):
        return False
    if root.position > floor:
        return True
    if view.query(_OLD_EVENTS, (root.id, floor))[0][0] > WHOLE:
        return False
    then = view.at(view.trimmed_at())
    if view.query(_ACTIVE, (root.id, floor, then.position)):
        return True
    reasons = Inquiry(then, root.id, TriggerTracker()).reasons()
    return any(each.status != CANCELLED for each in reasons)


def has_every_root(view: View, tracker: TriggerTracker) -> bool:
    """Whether every unfinished chain still has its root.

    A chain lacks its root if a trim took that, and a new agent has since taken up what was left.
    """
    positions = [at for each in unfinished_events(view, tracker).values() for at in each]
    return not view.query(_ROOTLESS, [str(positions)])


def has_queues(view: View) -> bool:
    """Whether partitioned agents' queues can be worked out at this moment of the past.

    A trim keeps what a worker needs to read on from the place that was saved when it ran.
    """
    if view.position >= (trimmed_at := view.trimmed_at()):
        return True
    floor, later = view.floor(), view.at(trimmed_at)
    for name in everyone(view):
        if (seen := view.occupant(Subscription, name)) and seen.was_partitioned:
            then = subscribed(later, name)
            if seen.cursor < floor and (seen.cursor, seen.bookmark) != (then.cursor, then.bookmark):
                return False
    return True
