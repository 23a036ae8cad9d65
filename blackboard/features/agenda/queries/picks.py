"""Choosing the events for an activation, once an agent or a partition is next."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from blackboard.features.agenda.model import breakers, cascade_breaker, joins, partitions, ratings
from blackboard.features.agenda.model.activations import DEADLINE, Activation, Start
from blackboard.features.agenda.model.cancellations import CANCELLED
from blackboard.features.agenda.model.joins import JoinAdvanced, JoinExpired
from blackboard.features.agenda.model.ratings import Prospect, Rated
from blackboard.features.agenda.model.steps import has_steps
from blackboard.features.agenda.model.subscriptions import (
    Subscription,
    SubscriptionAdvanced,
    SubscriptionTerms,
)
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event

from .causes import Causes
from .triggers import cancelled, fetched, filter_of, obsolete, waiting

PARKED_AT_ONCE = 200
FIRST_READ = 8
"""A batch is read in steps that grow by this factor, since a loop's event may end it early."""
Queue = Callable[[int], list[Event]]
"""Takes a limit, and gives that many waiting events at most, from the prospect's trigger on."""


class Stop(NamedTuple):
    """Events that the cascade breaker is to park."""

    events: list[Event]
    trip: cascade_breaker.Trip
    cycle: list[str]
    partners: list[str]
    key: str | None


class Pick(NamedTuple):
    """What to write for a prospect. An empty one means that the prospect was out of date."""

    start: Start | None = None
    note: JoinAdvanced | SubscriptionAdvanced | None = None
    stop: Stop | None = None
    undeclared: bool = False
    """Whether the event is outside the terms that this worker declared, so it is left alone."""
    is_held: bool = False
    """Whether a replay is holding the events back, to form a batch as it was recorded."""


class Picker:
    """Chooses the events for one agent's activations.

    `own` holds the terms that this worker declared, which another worker may since have replaced.
    """

    def __init__(self, view: View, seen: Subscription, own: SubscriptionTerms | None) -> None:
        self._view, self._seen, self._causes = view, seen, Causes(view)
        self._own = own = own or seen
        self._same_filter = filter_of(own) == filter_of(seen)
        self._same_join = (own.join, own.join_by) == (seen.join, seen.join_by)
        self._batch = own.batch if own.partition_by == seen.partition_by else 1

    def pick(self, rated: Rated, queue: Queue, id: str) -> Pick:
        prospect, call = rated.prospect, None
        if earlier := prospect.follows:
            pick = self._whole(fetched(self._view, earlier._next_triggers()))
            call = earlier._call() if earlier.split is None else None
        elif retry := prospect.retry:
            pick = self._whole(fetched(self._view, [*retry.partners, retry.event]))
            last = None if retry.fresh else self._view.record(Activation, retry.activation or "")
            call = last._call() if last and has_steps(self._view, last) else None
        else:
            pick = self._gather(prospect, queue)
        if not (start := pick.start):
            return pick
        if (earlier or prospect.retry) and not self._may_have(start.events):
            return Pick(undeclared=True)
        retry_of = earlier.retry_of if earlier else prospect.retry.id if prospect.retry else None
        start = start._replace(
            id=id,
            rating=rated.rating,
            partition_key=self._key(prospect, start.events[-1]),
            retry_of=retry_of,
            follows=earlier,
            call=call,
        )
        return pick._replace(start=start._replace(obsolete=self._obsolete(start)))

    def _whole(self, events: list[Event], round_through: int = 0) -> Pick:
        """A pick that starts a call on exactly these events."""
        return Pick(Start("", events, {}, {}, round_through=round_through) if events else None)

    def _key(self, prospect: Prospect, last: Event) -> str | None:
        if prospect.partition and partitions.is_unordered(self._seen):
            return partitions.key_of(self._seen, last)
        return prospect.partition

    def _obsolete(self, start: Start) -> dict[str, str]:
        """The events to leave out of an activation, each with the reason."""
        view, events = self._view, start.events
        stale = cancelled(view, events) if start.resumed else obsolete(view, self._own, events)
        is_fixed = start.call and len(stale) < len(events)
        if stale and self._seen.join and not (is_fixed and {*stale.values()} == {CANCELLED}):
            return {event.id: stale.get(event.id, "partner") for event in events}
        if events[-1].type == JoinExpired.TYPE:  # it woke the agent, but is no part of the join
            return {events[-1].id: DEADLINE}
        return {} if is_fixed else stale

    def _gather(self, prospect: Prospect, queue: Queue) -> Pick:
        """Collect the next batch, and the position where its cooldown round ends."""
        view, seen, trigger = self._view, self._seen, prospect.trigger
        room = min(ratings.room(seen, trigger), self._batch)
        is_new_round = seen.cooldown and trigger.position > prospect.pace.round_through
        limit = room if is_new_round else min(room, FIRST_READ)
        ahead = [trigger] if limit == 1 and prospect.partition else queue(limit)
        if not ahead or ahead[0].id != trigger.id:
            return Pick()
        if not (self._same_join and self._is_declared(trigger)):
            return Pick(undeclared=True)
        if seen.join:
            return self._join(prospect, ahead[0])
        if trip := cascade_breaker.trip(view, self._causes, seen, trigger):
            events = ratings.stopped(view, self._causes, seen, queue(PARKED_AT_ONCE))
            return self._stop(prospect, events, trip, [])
        while True:
            due = ratings.this_round(prospect, [*takewhile(self._is_declared, ahead)])
            events = ratings.batch(view, self._causes, seen, due) if len(due) > 1 else list(due)
            if len(events) < limit or limit == room:
                return self._whole(events, due[-1].position if seen.cooldown else 0)
            limit = min(room, limit * FIRST_READ)
            ahead = queue(limit)

    def _may_have(self, events: Sequence[Event]) -> bool:
        """Whether the events of a retried or resumed call fit this worker's own terms."""
        too_many = self._own.batch < len(events) <= self._seen.batch
        return self._same_join and not too_many and all(map(self._is_declared, events))

    def _is_declared(self, event: Event) -> bool:
        """Whether an event passes the filters that this worker declared."""
        if self._same_filter:
            return True
        found = waiting(self._view, self._own, event.position - 1, 1)
        return bool(found) and found[0].id == event.id

    def _join(self, prospect: Prospect, trigger: Event) -> Pick:
        view, seen = self._view, self._seen
        if trigger.id in seen.joined:
            return self._joined(prospect, trigger, seen.joined)
        if trigger.type == JoinExpired.TYPE:
            return self._expired(prospect, trigger)
        if not trigger.topic or obsolete(view, seen, [trigger]):
            return self._whole([trigger])
        if not (subject := joins.subject_of(seen, trigger)):
            return Pick(note=SubscriptionAdvanced(subscription=seen.name, through=trigger.position))
        join = view.occupant(joins.Join, joins.slot(seen.name, subject))
        stale = obsolete(view, seen, fetched(view, list(join.parts.values()))) if join else {}
        note = joins.advanced(seen, subject, join, stale, trigger, prospect.partition)
        return (
            self._noted(prospect, trigger, note)
            if note.complete and not note.late
            else Pick(note=note)
        )

    def _expired(self, prospect: Prospect, expiry: Event) -> Pick:
        view, seen = self._view, self._seen
        join = view.record(joins.Join, expiry.details["join"])
        held = {} if not join or join.complete or join.timed_out else join.parts
        stale = obsolete(view, seen, fetched(view, list(held.values())))
        if not held:
            return self._whole([expiry])
        parts = {pattern: id for pattern, id in held.items() if id not in stale}
        note = JoinAdvanced(
            subscription=seen.name,
            subject=expiry.details["subject"],
            parts=parts,
            event=expiry.id,
            through=expiry.position,
            partition_key=prospect.partition,
            timed_out=bool(parts),
            complete=not parts,
            late=not parts,
        )
        return self._noted(prospect, expiry, note) if parts else Pick(note=note)

    def _noted(self, prospect: Prospect, trigger: Event, note: JoinAdvanced) -> Pick:
        """The pick for a note that makes a join due.

        A partition's call starts in the same commit as the note. A serial agent's starts in the
        next.
        """
        if not prospect.partition:
            return Pick(note=note)
        pick = self._joined(prospect, trigger, [*{*note.parts.values(), trigger.id}])
        return pick if pick.stop else pick._replace(note=note)

    def _joined(self, prospect: Prospect, trigger: Event, ids: list[str]) -> Pick:
        events = fetched(self._view, ids)
        deepest = breakers.deepest(events)
        if trip := cascade_breaker.trip(self._view, self._causes, self._seen, deepest):
            return self._stop(prospect, [trigger], trip, [id for id in ids if id != trigger.id])
        return self._whole(events)

    def _stop(
        self, prospect: Prospect, events: list[Event], trip: cascade_breaker.Trip, rest: list[str]
    ) -> Pick:
        cycle = cascade_breaker.cycle(self._causes, self._seen.name, events[0])
        return Pick(stop=Stop(events, trip, cycle, rest, prospect.partition))
