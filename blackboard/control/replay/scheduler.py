"""A replay's scheduler. Batches, ticks and expiries fall as they did, if their terms are the same.

It starts every activation as soon as it can. When the handler runs is for the conductor to say.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import takewhile

from blackboard.features.agenda.model.activations import WAITING
from blackboard.features.agenda.model.joins import Join, JoinDeadline, expiring
from blackboard.features.agenda.model.ratings import POLICIES, Hold, Prospect
from blackboard.features.agenda.model.subscriptions import Subscription, SubscriptionTerms
from blackboard.features.agenda.queries.backlog import Backlog
from blackboard.features.agenda.queries.picks import Pick, Picker, Queue
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.triggers import fetched
from blackboard.features.agenda.verbs.housekeeping import Housekeeper
from blackboard.features.agenda.verbs.ledger import Ledger
from blackboard.features.agenda.verbs.options import MAX_CONCURRENCY
from blackboard.features.agenda.verbs.scheduler import Scheduler
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal, State
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session

from .script import Script

_LEASE_SECONDS = 100 * 365 * 86_400.0
"""No lease may lapse as time is skipped."""


def unlimited(terms: SubscriptionTerms) -> SubscriptionTerms:
    """Lift an agent's limits on concurrency, failures and rate. The recorded times obey them."""
    lifted = dict.fromkeys(["concurrency", "max_failures", "max_rate", "per"], None)
    has_many = terms.agent_concurrency or terms.partition_by
    return terms.model_copy(
        update={**lifted, "agent_concurrency": MAX_CONCURRENCY if has_many else None}
    )


class ReplayScheduler(Scheduler):
    def __init__(self, session: Session, names: Collection[str], script: Script) -> None:
        run, worker, policy = new_id(), new_id(), POLICIES["first-in"]
        super().__init__(
            session, names, run=run, worker=worker, lease=_LEASE_SECONDS, policy=policy
        )
        self._script, self._housekeeper = script, _Housekeeper(self.ledger, script)

    def _picker(self, view: View, seen: Subscription) -> Picker:
        is_batched = seen.batch > 1 and not seen.join
        if is_batched and self._script.recording.has_same(seen, "batch", "cooldown", "debounce"):
            return _RecordedBatches(view, seen, self._script)
        return super()._picker(view, seen)


class _RecordedBatches(Picker):
    """Makes the batches that were recorded, each when the replay reaches its start."""

    def __init__(self, view: View, seen: Subscription, script: Script) -> None:
        super().__init__(view, seen, None)
        self._script = script

    def _gather(self, prospect: Prospect, queue: Queue) -> Pick:
        script, agent = self._script, self._seen.name
        first = script.runs_of(agent, [prospect.trigger])[:1]
        if first[0].start > script.position if first else self._is_pending(prospect.trigger):
            return Pick(is_held=True)

        def belongs(event: Event) -> bool:
            own = script.runs_of(agent, [event])[:1]
            return own == first if own else not self._is_pending(event)

        return super()._gather(prospect, lambda limit: [*takewhile(belongs, queue(limit))])

    def _is_pending(self, event: Event) -> bool:
        return self._script.is_pending(self._seen.name, [event])


class _Housekeeper(Housekeeper):
    """Leaves ticks and quiet spells to the recording, and expires joins when they did."""

    def __init__(self, ledger: Ledger, script: Script) -> None:
        super().__init__(ledger, {}, tick_once=False)
        self._script = script

    def next_tick(self, seen: Subscription, backlog: Backlog | None = None) -> datetime | None:
        return None if self._script.keeps_timer(seen) else super().next_tick(seen, backlog)

    def announce_quiet(self, view: View, tracker: TriggerTracker) -> bool:
        return not self._script.keeps_quiet() and super().announce_quiet(view, tracker)

    def expire(self, view: View, tracker: TriggerTracker, holds: list[Hold]) -> bool:
        """Joins expire in their recorded order, which need not be that of their deadlines."""
        for seen in filter(self._keeps_expiries, tracker.subscriptions):
            for deadline in _deadlines(view, seen):
                if deadline.ends_at > view.now:
                    holds.append(Hold(WAITING, deadline.ends_at))
                    break
                if self._may_expire(view, deadline):
                    self._ledger.write(seen.name, _expire, deadline.event, deadline=deadline)
                    return True
        return super().expire(view, tracker, holds)

    def next_deadline(self, view: View, seen: Subscription) -> JoinDeadline | None:
        return None if self._keeps_expiries(seen) else super().next_deadline(view, seen)

    def _keeps_expiries(self, seen: Subscription) -> bool:
        has_same = self._script.recording.has_same
        return bool(seen.join_timeout) and has_same(seen, "join", "join_by", "join_timeout")

    def _may_expire(self, view: View, deadline: JoinDeadline) -> bool:
        """No join expires sooner than it did, because a late worker may have let late parts in."""
        script, agent = self._script, deadline.subscription
        recorded = script.recording.joins
        if (end := recorded.get((agent, script.ids.recorded(deadline.event)))) is not None:
            return end <= script.position
        join = view.record(Join, deadline.id)
        parts = [*join.parts.values()] if join else []
        keys = [(agent, script.ids.recorded(part)) for part in parts]
        if ends := [recorded[key] for key in keys if key in recorded]:
            return min(ends) <= script.position
        return not script.is_pending(agent, fetched(view, parts))


def _deadlines(view: View, seen: Subscription) -> Iterator[JoinDeadline]:
    """An agent's deadlines, soonest first. They are read lazily, as one is usually enough."""
    given = 0
    while more := view.filed(JoinDeadline, seen.name, given * 4 + 1)[given:]:
        yield from more
        given += len(more)


def _expire(state: State, *, deadline: JoinDeadline) -> Proposal:
    return expiring(deadline)
