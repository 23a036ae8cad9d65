"""Why one chain is not done, found from its own events. `chain_list.py` finds it for all chains."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blackboard.features.agenda.model import joins, parking
from blackboard.features.agenda.model.activations import RUNNING, WAITING, Activation
from blackboard.features.agenda.model.cancellations import CANCELLED, Cancellation
from blackboard.features.agenda.model.parking import PARKED, QUEUED, Parked
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.model.waits import REPLY, SLEEP, CallWait, waits_of
from blackboard.features.approvals.model import PENDING, Approval, ApprovalRequested
from blackboard.features.tasks.model.events import TaskAdded
from blackboard.features.tasks.model.tasks import AWAITING, CLAIMED, OPEN, Task, named
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import iso, name, quoted, short
from blackboard.kernel.model.records import Event

from . import chain_calls
from .tracker import TriggerTracker
from .triggers import everyone, obsolete, source_of


class Reason(NamedTuple):
    status: str
    text: str


class Inquiry:
    """Finds the reasons why one chain is not done.

    It asks `tracker` only when the chain's own records cannot say whether an event was taken.
    """

    def __init__(self, view: View, root: str, tracker: TriggerTracker) -> None:
        self._view, self._root, self._tracker = view, root, tracker
        self._members = view.query(chain_calls.EVENTS_OF_CHAIN, (root, view.position))
        self._ids = {id for _, id, _ in self._members}
        self.activations = chain_calls.activations_of(view, root)

    def reasons(self) -> list[Reason]:
        view = self._view
        if ended := view.occupant(Cancellation, self._root):
            why = f": {quoted(ended.reason)}" if ended.reason else ""
            return [Reason(CANCELLED, f"{name(ended.agent)} cancelled it{why}")]
        parked = self.parked()
        found = [Reason(*_doing(view, each)) for each in self.activations if self._in_hand(each)]
        found += [Reason(PARKED, _why_parked(each)) for each in parked if each.status == PARKED]
        for agent in everyone(view):
            if seen := view.occupant(Subscription, agent):
                found += self._of_agent(seen, [p for p in parked if p.subscription == agent])
        return [*found, *self._open_work()]

    def _in_hand(self, call: Activation) -> set[str]:
        """The chain's events that this activation has yet to finish with."""
        is_live = call.status == RUNNING or call.is_open
        return self._ids.intersection(call.triggers[call.split or 0 :]) if is_live else set()

    def parked(self) -> list[Parked]:
        """The chain's parked events, including batches parked under another chain's event."""
        view, found = self._view, chain_calls.parked_of(self._view, self._root)
        for call in self.activations:
            if call.status in ("failed", "lost") and call.triggers[-1] not in self._ids:
                others = view.naming(Parked, parking.OF_EVENT, call.triggers[-1])
                found += [each for each in others if each.activation == call.id]
        return found

    def _of_agent(self, seen: Subscription, parked: Sequence[Parked]) -> Iterator[Reason]:
        calls = [each for each in self.activations if each.subscription == seen.name]
        taken = {id for each in calls if each.partition_key for id in each.triggers}
        taken.update(each.event for each in parked if each.partition_key)
        heard = self._heard(seen, 0 if seen.join else seen.cursor)
        offered = self._tracker.offered([e.position for e in heard if e.id not in taken])
        queued = {e.id for e in heard if e.position in offered and self._is_queued(seen, e)}
        queued.update(id for each in parked if each.status == QUEUED for id in events_of(each))
        queued = self._ids & {*queued, *seen.joined}
        if queued := queued.difference(*map(self._in_hand, calls)):
            what = short(min(queued)) + " is" if len(queued) == 1 else f"{len(queued)} events are"
            held = ", whose breaker is open" if seen.breaker else ""
            yield Reason(RUNNING, f"{what} queued for {name(seen.name)}{held}")
        if seen.join:
            yield from self._joins(seen, heard)

    def _heard(self, seen: Subscription, after: int) -> list[Event]:
        """The chain's events after a position that are for this agent."""
        view = self._view
        if not (later := [position for position, _, _ in self._members if position > after]):
            return []
        source, args = source_of(view, seen, view.position)  # an empty span, so it takes no index
        sql = f"SELECT e.position {source} AND e.position IN (SELECT value FROM json_each(?))"
        found = view.query(sql, [after, *args[1:], json.dumps(later)])
        return view.events_at([position for (position,) in found]) if found else []

    def _is_queued(self, seen: Subscription, event: Event) -> bool:
        """Whether an event waits for the agent. No partition's call may have been given it."""
        if event.position <= seen.cursor or is_passed_over(seen, event):
            return False
        if not seen.was_partitioned:
            return True
        # Behind a bookmark, the call that took it may have been trimmed.
        if not (seen.join or event.position < seen.bookmark or obsolete(self._view, seen, [event])):
            return True
        self._tracker.prospects(self._view)
        return self._tracker.backlogs[seen.name].is_waiting(event.position)

    def _joins(self, seen: Subscription, heard: Sequence[Event]) -> Iterator[Reason]:
        whole = {event.id: joins.subject_of(seen, event) for event in heard if not event.erased}
        for subject in dict.fromkeys(filter(None, whole.values())):
            join = self._view.occupant(joins.Join, joins.slot(seen.name, subject))
            parts = join.parts if join and not join.timed_out else {}
            if any(parts.get(pattern) in whole for pattern in seen.join):
                missing = ", ".join(pattern for pattern in seen.join if pattern not in parts)
                yield Reason(WAITING, f"{name(seen.name)}'s join waits for {missing}")

    def _open_work(self) -> Iterator[Reason]:
        view = self._view
        for position, _, type in self._members:
            if type == TaskAdded.TYPE and (task := view.record_at(Task, position)):
                if (task := task._as_of(view.now)).status in (OPEN, CLAIMED, AWAITING):
                    by = f" by {name(task.holder)}" if task.holder else ""
                    yield Reason(WAITING, f"task {named(task)} is {task.status}{by}")
            elif type == ApprovalRequested.TYPE:
                asked = view.record_at(Approval, position)
                if asked and asked._as_of(view.now).status == PENDING:
                    text = f"{asked.kind} {short(asked.subject)} awaits the verdict of "
                    until = f" until {iso(asked.expires_at)}" if asked.expires_at else ""
                    yield Reason(WAITING, text + name(asked.approver) + until)


def events_of(parked: Parked) -> list[str]:
    """The events that a parked record holds back.

    The other parts of a join that never ran are left out, since no link leads from them to it.
    """
    return [parked.event, *(parked.partners if parked.activation else ())]


def is_passed_over(seen: Subscription, event: Event) -> bool:
    """Whether an event lacks the subject that the agent's join needs."""
    return bool(seen.join and event.topic and not joins.subject_of(seen, event))


def awaited(wait: CallWait) -> str:
    """What a wait is for, and until when, in words."""
    what = f"for {wait.on}" if wait.on else f"for {short(wait.subject or '')} to be settled"
    if wait.kind == REPLY:
        what = f"for a reply to {short(wait.subject or '')}"
    words = ["for time to pass" if wait.kind == SLEEP else what]
    words += [f"where {json.dumps(wait.where)[:200]}"] if wait.where else []
    words += [f"until {iso(wait.ends_at)}"] if wait.ends_at and wait.status == WAITING else []
    return " ".join(words)


def _doing(view: View, call: Activation) -> tuple[str, str]:
    agent = name(call.subscription)
    if call.status == RUNNING:
        return RUNNING, f"{agent} is running"
    if call.status != WAITING:
        return RUNNING, f"{agent} is to try again{f', after {call.error}' if call.error else ''}"
    causes = [awaited(each) for each in waits_of(view, call._call()) if each.status == WAITING]
    causes += [f"for the quota {name(quota)}" for quota in call.quotas[:1]]
    return WAITING, f"{agent} waits {', and '.join(causes) or 'for a worker to resume it'}"


def _why_parked(parked: Parked) -> str:
    why = {"failed": "it failed", "invalid": "it is invalid"}.get(parked.reason)
    why = why or f"the breaker {short(parked.breaker or '')} stopped a loop"
    error = parked.traceback.strip().rpartition("\n")[2]
    return (
        f"{name(parked.subscription)} parked {short(parked.event)}, because {why}"
        f"{f': {quoted(error, 200)}' if error else ''} (`agenda retry {short(parked.id)}`)"
    )
