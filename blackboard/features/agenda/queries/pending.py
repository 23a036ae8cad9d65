"""Counting what agents have left to do, without loading any event."""

from collections import Counter

from blackboard.features.agenda.model import parking
from blackboard.features.agenda.model.activations import WAITING, Activation, open_slot
from blackboard.features.agenda.model.parking import Parked
from blackboard.kernel.index.view import View

from . import news
from .tracker import TriggerTracker
from .triggers import positions_after, positions_of


def unhandled(view: View, tracker: TriggerTracker, most: int | None = None) -> dict[str, set[int]]:
    """For each agent, the positions of the events that it has neither finished with nor parked.

    With `most`, an agent's search ends once it has found at least that many.
    """
    found = {name: backlog.unhandled(view, most) for name, backlog in tracker.backlogs.items()}
    for name, search in tracker.searches.items():
        seen = search.subscription
        queued = (
            news.filed(view, Parked, parking.slot(name, parking.QUEUED)) if seen.retries else []
        )
        found[name] = (
            positions_after(view, seen, search.searched, most) if search.trigger else set()
        )
        found[name].update(positions_of(view, [row.facts.event or "" for row in queued]))
    return found


def waiting_on_quotas(view: View, agents: list[str]) -> Counter[tuple[str, str]]:
    """How many calls are waiting for a quota, by agent and quota."""
    return Counter(
        (name, row.changes.quotas[0])
        for name in agents
        for row in news.filed(view, Activation, open_slot(name))
        if row.changes.status == WAITING and row.changes.quotas
    )
