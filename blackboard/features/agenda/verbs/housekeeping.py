"""The writes that must come before agents are rated: timers, time-outs, breakers and bids."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from blackboard.features.agenda.model import (
    alarms,
    breakers,
    failure_and_rate_breakers,
    joins,
    retries,
    subscriptions,
    waits,
)
from blackboard.features.agenda.model.activations import WAITING, Activation
from blackboard.features.agenda.model.joins import JoinDeadline
from blackboard.features.agenda.model.ratings import Hold
from blackboard.features.agenda.model.subscriptions import (
    BidPlaced,
    Subscription,
    SubscriptionAdvanced,
)
from blackboard.features.agenda.queries.backlog import Backlog
from blackboard.features.agenda.queries.causes import cause_of
from blackboard.features.agenda.queries.limits import crowd
from blackboard.features.agenda.queries.quiescence import QuietDetector
from blackboard.features.agenda.queries.shortlist import Shortlist
from blackboard.features.agenda.queries.tracker import AgentSearch, TriggerTracker
from blackboard.features.approvals import model as approvals
from blackboard.features.approvals.model import Approval
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event

from .ledger import Ledger, logger
from .leftovers import Leftovers

MAX_WRITES = 20
RECLAIMED_AT_ONCE = ENDED_AT_ONCE = 200
MOST_LEFT = 20_000
FAR_BEHIND = 50_000
"""After this many events that are not for an agent, its cursor is saved, to shorten searches."""
_MOST_NAMED = 10


class Housekeeper:
    """Makes the writes that time, or a change on the board, has made due.

    With `tick_once`, each timer fires at most once, so that a run can become idle.
    """

    def __init__(
        self, ledger: Ledger, bids: Mapping[str, Callable[[Event], float]], *, tick_once: bool
    ) -> None:
        self._ledger, self._bids, self._tick_once = ledger, bids, tick_once
        self.ticked: set[str] = set()
        """With `tick_once`: the agents whose timers have fired."""
        self._detectors: dict[str, QuietDetector] = {}
        self._leftovers = Leftovers(ledger)

    def tidy(self, view: View, tracker: TriggerTracker, triggers: Mapping[str, Event]) -> bool:
        """Make the writes that are due, and say if there were any.

        It makes only a few at a time, so that the caller can renew its leases in between.
        """
        agents = ChainMap[str, Any](tracker.searches, tracker.backlogs)
        if self._ledger.worker and self._leftovers.drop_cancelled(view, agents):
            return True
        written, now = 0, view.now
        for name, search in tracker.searches.items():
            if self._tidy_serial(view, now, search, triggers.get(name)):
                written += 1
                if name in self._bids or written == MAX_WRITES:  # a bid may be slow
                    return True
        for backlog in tracker.backlogs.values():
            written += self._tidy_partitioned(view, now, backlog)
            if written == MAX_WRITES:
                break
        return written > 0

    def end_waits(self, view: View, tracker: TriggerTracker, now: datetime) -> bool:
        """End some of the waits that are answered or out of time, and say if there were any."""
        book, by_agent = tracker.waits, defaultdict[str, dict[str, waits.Outcome]](dict)
        book.update(view, tracker.searches.keys() | tracker.backlogs.keys(), now)
        for id, answer in islice(book.due.items(), ENDED_AT_ONCE):
            by_agent[book.open[id].agent][id] = answer
        for agent, answers in by_agent.items():
            self._ledger.write(agent, waits.end, agent=agent, answers=answers)
        return bool(by_agent)

    def expire(self, view: View, tracker: TriggerTracker, holds: list[Hold]) -> bool:
        """Announce one join or approval whose time is up, and say if there was one.

        Later deadlines are added to `holds`. An approval's expiry is written only if some agent
        asks to hear of it.
        """
        expiry, listener = approvals.ApprovalExpired.TYPE, None
        for seen in tracker.subscriptions:
            if self._leftovers.date_joins(view, seen):
                return True
            if seen.join_timeout and (first := self.next_deadline(view, seen)):
                if first.ends_at <= view.now:
                    cause, id = first.event, first.id
                    self._ledger.write(seen.name, joins.expire, cause, agent=seen.name, id=id)
                    return True
                holds.append(Hold(WAITING, first.ends_at))
            if tracker.waits.awaits(expiry) or any(matches(each, expiry) for each in seen.types):
                listener = seen.name
        for approval in view.filed(Approval, approvals.PENDING, 1) if listener else ():
            if listener and approval.expires_at and approval.expires_at <= view.now:
                self._ledger.write(listener, approvals.expire, approval.id, id=approval.id)
                return True
            holds.append(Hold(WAITING, approval.expires_at))
        return False

    def next_deadline(self, view: View, seen: Subscription) -> JoinDeadline | None:
        return next(iter(view.filed(JoinDeadline, seen.name, 1)), None)

    def next_tick(self, seen: Subscription, backlog: Backlog | None = None) -> datetime | None:
        """When the timer is next due. None while a tick is unhandled, so ticks never pile up."""
        if seen.name in self.ticked:
            return None
        unhandled = backlog.is_waiting(seen.last_tick) if backlog else seen.last_tick > seen.cursor
        return None if unhandled else seen.tick_at

    def announce_quiet(self, view: View, tracker: TriggerTracker) -> bool:
        """Announce that a team has run out of work, if one has and an agent listens for that."""
        listening: dict[str, Subscription] = {}
        for seen in filter(alarms.hears_quiet, tracker.subscriptions):
            listening.setdefault(seen.team, seen)
        for team, seen in listening.items():
            detector = self._detectors.setdefault(team, QuietDetector(team))
            if spell := detector.spell(view):
                self._ledger.write(seen.name, detector.announce, spell.cause, spell=spell)
                return True
        return False

    def _tidy_serial(
        self, view: View, now: datetime, search: AgentSearch, trigger: Event | None
    ) -> bool:
        seen = search.subscription
        if seen.activation and seen.lease_ends_at and seen.lease_ends_at <= now:
            self._reclaim(view, seen, [seen.activation], 1)
            return True
        searched = seen.cursor if search.trigger else search.searched
        wanted = bool(trigger and not seen.open_call)
        if self._switch_or_tick(seen, now, self.next_tick(seen), wanted, running=0):
            return True
        if searched - seen.cursor >= FAR_BEHIND:
            self._ledger.step(seen, SubscriptionAdvanced(subscription=seen.name, through=searched))
            return True
        if trigger and seen.name in self._bids and seen.bid_for != trigger.id:
            bid = self._bids[seen.name](trigger)
            self._ledger.step(seen, BidPlaced(subscription=seen.name, event=trigger.id, bid=bid))
            return True
        return False

    def _tidy_partitioned(self, view: View, now: datetime, backlog: Backlog) -> bool:
        seen = backlog.seen
        for end, rows in backlog.leases():
            if end <= now:
                worker, last = rows[0].facts.worker, max(row.position for row in rows)
                if worker and worker == self._ledger.worker:  # it was only held up
                    self._ledger.renew(seen.name)
                    return True
                crowd_size = crowd(view, seen.team, worker, last) if worker else 1
                self._reclaim(view, seen, [row.id for row in rows], crowd_size)
                return True
        wanted = bool(seen.max_rate) and Shortlist.of(backlog).has_new_call
        tick = self.next_tick(seen, backlog)
        if self._switch_or_tick(seen, now, tick, wanted, backlog.running_count):
            return True
        if backlog.read_through - backlog.saved_through < FAR_BEHIND or seen._is_withdrawn():
            return False
        if (left := backlog.left(MOST_LEFT)) is not None:
            through = backlog.read_through
            self._ledger.step(
                seen, SubscriptionAdvanced(subscription=seen.name, through=through, left=left)
            )
        return left is not None

    def _switch_or_tick(
        self, seen: Subscription, now: datetime, tick: datetime | None, wanted: bool, running: int
    ) -> bool:
        """Write a change of breaker or a timer's tick, if one is due."""
        ledger = self._ledger
        if change := failure_and_rate_breakers.due(seen, now, wanted=wanted, running=running):
            if ledger.announce(seen, failure_and_rate_breakers.switch, change=change):
                ledger.count(breakers=isinstance(change, breakers.BreakerOpened))
        elif tick and tick <= now:
            ledger.step(seen, alarms.tick(seen, now))
            if self._tick_once and self._has_ticked(seen):
                self.ticked.add(seen.name)
        else:
            return False
        return True

    def _has_ticked(self, seen: Subscription) -> bool:
        view = self._ledger.session.view()
        return subscriptions.subscribed(view, seen.name).last_tick > seen.last_tick

    def _reclaim(self, view: View, seen: Subscription, ids: list[str], crowd_size: int) -> None:
        """Take back activations whose lease ran out. Their worker ran `crowd_size` calls."""
        first = view.record(Activation, ids[0])
        cause = cause_of(view, first) if first and len(ids) == 1 else None
        for start in range(0, len(ids), RECLAIMED_AT_ONCE):
            lost = ids[start : start + RECLAIMED_AT_ONCE]
            if accepted := self._ledger.write(
                seen.name, retries.reclaim, cause, name=seen.name, ids=lost, crowd=crowd_size
            ):
                said = "%s: a worker's lease ran out, so its events are taken back: %s."
                logger.warning(said, seen.name, _named(view, lost))
                written = accepted.last - accepted.first + 1
                parked = written - 1 if crowd_size == 1 and len(ids) == 1 else 0
                self._ledger.count(failed=written - parked, parked=parked)


def _named(view: View, ids: list[str]) -> str:
    """The first few of these activations, each with its event."""
    found = filter(None, (view.record(Activation, id) for id in ids[:_MOST_NAMED]))
    named = [f"activation {each.id} on event {' '.join(each.triggers[:1])}" for each in found]
    more = len(ids) - len(named)
    return ", ".join(named) + f", and {more:,} more" * bool(more)
