"""Counting what agents have left to do, without loading any event."""

from collections import Counter
from collections.abc import Collection

from blackboard.features.agenda.model import parking
from blackboard.features.agenda.model.activations import WAITING, Activation, open_slot
from blackboard.features.agenda.model.parking import Parked
from blackboard.kernel.index.view import View

from . import news
from .tracker import TriggerTracker
from .triggers import Unread, positions_of

COUNTED_AT_ONCE = 20_000
"""A count takes this many positions at a time, so that a long backlog costs it no more memory."""


def unhandled(view: View, tracker: TriggerTracker, most: int | None = None) -> dict[str, set[int]]:
    """For each agent, the positions of the events that it has neither finished with nor parked.

    With `most`, an agent's search ends once it has found at least that many.
    """
    left = _left(view, tracker)
    return {name: known | unread.positions(view, most) for name, (known, unread) in left.items()}


def count_for_each(view: View, tracker: TriggerTracker) -> dict[str, int]:
    """How many events are `unhandled`, for each agent."""
    return {name: _count(view, [each]) for name, each in _left(view, tracker).items()}


def count_for_any(view: View, tracker: TriggerTracker) -> int:
    """How many events are `unhandled`. One that several agents have left counts once."""
    return _count(view, _left(view, tracker).values())


def _left(view: View, tracker: TriggerTracker) -> dict[str, tuple[set[int], Unread]]:
    found = {name: backlog.unhandled(view) for name, backlog in tracker.backlogs.items()}
    for name, search in tracker.searches.items():
        seen = search.subscription
        queued = (
            news.filed(view, Parked, parking.slot(name, parking.QUEUED)) if seen.retries else []
        )
        retries = positions_of(view, [row.facts.event or "" for row in queued])
        found[name] = {*retries}, Unread(seen, search.searched if search.trigger else view.position)
    return found


def _count(view: View, left: Collection[tuple[set[int], Unread]]) -> int:
    known = {position for positions, _ in left for position in positions}
    total, first = len(known), min((unread.after for _, unread in left), default=view.position)
    for after in range(first, view.position, COUNTED_AT_ONCE):
        through, found = min(after + COUNTED_AT_ONCE, view.position), set[int]()
        for _, unread in left:
            found |= unread.between(view, after, through)
        total += len(found - known)
    return total


def waiting_on_quotas(view: View, agents: list[str]) -> Counter[tuple[str, str]]:
    """How many calls are waiting for a quota, by agent and quota."""
    return Counter(
        (name, row.changes.quotas[0])
        for name in agents
        for row in news.filed(view, Activation, open_slot(name))
        if row.changes.status == WAITING and row.changes.quotas
    )
