"""Saving partitioned agents' places before a trim.

A cursor stops at the first event that is still queued. A bookmark is an event that lists which
later events are still queued. Without one, a trim would have to keep every later call, to show that
its event has been handled.
"""

from functools import partial

from blackboard.features.agenda.model import subscriptions
from blackboard.features.agenda.model.subscriptions import SubscriptionAdvanced
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.trimming.finished import takers
from blackboard.features.agenda.queries.trimming.races import despite_trims
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.writer import Command

from .housekeeping import MOST_LEFT


def save_places(session: Session, through: int) -> None:
    tracker = TriggerTracker()
    behind = despite_trims(session.replica, partial(_behind, session, tracker, through))
    for name in sorted(behind):
        rule = partial(_bookmark, tracker=tracker, name=name)
        rule(session.view())  # so that little is left to read while writers are held up
        session.write(Command("trim", {}, rule))


def _behind(session: Session, tracker: TriggerTracker, through: int) -> set[str]:
    """The agents whose saved place would make a trim keep some of their calls."""
    tracker.prospects(view := session.view())
    return {name for name, _, _ in takers(view, tracker, through)}


def _bookmark(view: View, *, tracker: TriggerTracker, name: str) -> Proposal:
    tracker.prospects(view)
    backlog = tracker.backlogs[name]
    backlog.read_all(view, MOST_LEFT)
    left, through = backlog.first_left(MOST_LEFT)
    if through <= backlog.saved_through or backlog.seen._is_withdrawn():
        return Proposal()
    saved = SubscriptionAdvanced(subscription=name, through=through, left=left)
    return subscriptions.step(view, seen=backlog.seen, payload=saved)
