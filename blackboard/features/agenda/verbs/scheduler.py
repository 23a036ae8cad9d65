"""The scheduler: decides who runs next, and starts their activations.

Nothing here runs a handler, sleeps or starts a thread, so both a team's worker and `agenda next`
can drive it. Every commit is guarded, so any number of schedulers, in any processes, may serve the
same agents.
"""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from math import inf
from typing import NamedTuple, TypeVar

from blackboard.features.agenda.model import cascade_breaker, ratings, subscriptions
from blackboard.features.agenda.model.activations import WAITING
from blackboard.features.agenda.model.failure_and_rate_breakers import is_on_trial
from blackboard.features.agenda.model.ratings import Hold, Policy, Prospect, Rated, Rater
from blackboard.features.agenda.model.subscriptions import (
    Subscription,
    SubscriptionAdvanced,
    SubscriptionTerms,
)
from blackboard.features.agenda.model.webhooks import WEBHOOK_PREFIX
from blackboard.features.agenda.queries.backlog import Backlog
from blackboard.features.agenda.queries.limits import call_hold, quotas_room, team_room
from blackboard.features.agenda.queries.picks import Picker
from blackboard.features.agenda.queries.shortlist import Shortlist
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.trimming.races import despite_trims
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session

from .housekeeping import Housekeeper
from .ledger import Ledger, logger
from .starts import MAX_STARTS, Load, Starts
from .turns import HeldActivation

T = TypeVar("T")
SHORT_WAIT = timedelta(minutes=1)
"""A run that is to end when idle waits out sleeps, time-outs and quotas that end this soon."""
_PATIENT = ("quota", WAITING)
_SUPERSEDED = (
    "%s of the team %s has taken over, so this worker starts no more calls, even if that one "
    "stops. After a deploy, stop this worker. To give the work back to it, restart it."
)
_REMINDER_SECONDS = 60.0
_UNDECLARED = (
    "%s: another worker has declared other topics or filters, and this one leaves those events "
    "to it. If that worker has gone for good, restart this one."
)
_NO_SUBJECT = "%s: its join passes over events that have no %s. Check `join_by`."


class NothingReady(NamedTuple):
    """Nothing can start until the log passes `sequence`, or `seconds` have passed.

    `seconds` is None if the team is idle.
    """

    sequence: int
    seconds: float | None
    alarm: float | None = None
    """Seconds until a timer, an open breaker or a long wait is due. A team is idle meanwhile."""


class _Contender(NamedTuple):
    """An agent that could start something."""

    best: Rated
    others: Iterator[Rated]
    """The agent's other partitions, best first."""
    room: int
    backlog: Backlog | None = None


class Scheduler:
    """Schedules the named agents; or, with no names, all those of `team` or of the board.

    Where `policy` or `concurrency` is None, each agent's own terms apply. Without a `worker`, each
    activation has a lease of its own. A `tracker` must have been made with the same names and team.
    """

    _LEDGER = Ledger

    def __init__(
        self,
        session: Session,
        names: Collection[str] | None,
        *,
        run: str | None,
        lease: float,
        worker: str | None = None,
        policy: Policy | None = None,
        concurrency: int | None = None,
        team: str | None = None,
        bids: Mapping[str, Callable[[Event], float]] | None = None,
        tick_once: bool = False,
        tracker: TriggerTracker | None = None,
    ) -> None:
        self.ledger = self._LEDGER(session, run, worker, lease)
        self.tracker = tracker or TriggerTracker(names, team)
        self._session, self._policy, self._concurrency = session, policy, concurrency
        self._bids = bids or {}
        self._housekeeper = Housekeeper(self.ledger, self._bids, tick_once=tick_once)
        self._serves_all = names is None and team is None
        self._declared: dict[str, SubscriptionTerms] = {}
        self._warned_at: dict[tuple[str | None, ...], float] = {}
        self._erased_at = session.replica.progress.erased_at

    def declare(self, terms: SubscriptionTerms, *, from_now: bool) -> None:
        self.ledger.write(terms.name, subscriptions.declare, terms=terms, from_now=from_now)
        self._declared[terms.name] = terms

    def view(self) -> View:
        """The board as it is now, with the tracker caught up to it."""
        return self._despite_trims(self._view)

    def _despite_trims(self, attempt: Callable[[], T]) -> T:
        return despite_trims(self._session.replica, attempt, self.tracker.forget)

    def _view(self) -> View:
        view = self._session.view()
        if (erased_at := self._session.replica.progress.erased_at) != self._erased_at:
            self._erased_at = erased_at
            self.tracker.forget()
        self.tracker.prospects(view)
        return view

    def settled(self) -> View:
        """Like `view`, but first end every wait that can end."""
        return self._despite_trims(self._settled)

    def _settled(self) -> View:
        while True:
            now = self._clock()
            if not self._housekeeper.end_waits(view := self.view(), self.tracker, now):
                return view

    def _clock(self) -> datetime:
        """The time now. Read it before a view, so that the view holds all that came earlier."""
        replica = self._session.replica
        return replica.view(replica.progress).now

    def next(self, load: Load, id: str | None = None) -> list[HeldActivation] | NothingReady:
        """Start some of one agent's activations, or say how long to wait.

        An empty list means: call again at once. A caller that takes one activation at a time may
        choose its `id`.
        """
        return self._despite_trims(partial(self._next, load, id))

    def _next(self, load: Load, id: str | None) -> list[HeldActivation] | NothingReady:
        now, holds = self._clock(), list[Hold]()
        view, tracker = self.view(), self.tracker
        # Calls go on starting meanwhile, or 100,000 sleeps that end together would hold them up.
        has_written = self._housekeeper.end_waits(view, tracker, now)
        if has_written := self._housekeeper.expire(view, tracker, holds) or has_written:
            view = self.view()
        holds.append(Hold(WAITING, tracker.waits.next_deadline))
        prospects, rater = tracker.prospects(view), self._refresh_shortlists(view)
        if self._housekeeper.tidy(
            view, tracker, {p.subscription.name: p.trigger for p in prospects}
        ):
            return []
        found = [self._serial(view, rater, each, load, holds) for each in prospects]
        found += [self._partitioned(view, rater, b, load, holds) for b in tracker.backlogs.values()]
        contenders = sorted(filter(None, found), key=lambda each: each.best.order)
        for place, contender in enumerate(contenders, 1):
            rival = contenders[place].best if place < len(contenders) else None
            if (taken := self._take(view, contender, rival, load, holds, id)) is not None:
                return taken
        if has_written or self._housekeeper.announce_quiet(view, tracker):
            return []
        return self._lull(view, holds)

    def line_for(self, quota: str) -> Callable[[int], int]:
        """A function that counts the calls before a position that wait for this quota alone."""
        return self._despite_trims(partial(self._line_for, quota))

    def _line_for(self, quota: str) -> Callable[[int], int]:
        if not any(Shortlist.of(each).quotas for each in self.tracker.backlogs.values()):
            return lambda position: 0
        now = self._refresh_shortlists(self.view()).now
        lines = [
            Shortlist.of(backlog)
            for backlog in self.tracker.backlogs.values()
            if (quota,) in Shortlist.of(backlog).quotas
            and not ratings.breaker_hold(backlog.seen, now, resumes=True)
        ]
        return lambda position: sum(line.older((quota,), position) for line in lines)

    def _refresh_shortlists(self, view: View) -> Rater:
        """Bring each partitioned agent's shortlist up to the view. Give the rater that was used."""
        rater = Rater(view, self._policy, self._bids)
        for backlog in self.tracker.backlogs.values():
            Shortlist.of(backlog).refresh(view, rater)
        return rater

    def _serial(
        self, view: View, rater: Rater, prospect: Prospect, load: Load, holds: list[Hold]
    ) -> _Contender | None:
        seen = prospect.subscription
        if self._serves_all and seen.team.startswith(WEBHOOK_PREFIX):
            return None  # an outside orchestrator cannot deliver a webhook's events
        if self._is_superseded(seen) or (prospect.follows and seen._is_withdrawn()):
            return None
        if hold := ratings.hold(prospect, rater.now) or call_hold(view, prospect.follows):
            holds.append(hold)
            return None
        return _Contender(rater(prospect), iter(()), 1) if load.room(seen.name) > 0 else None

    def _partitioned(
        self, view: View, rater: Rater, backlog: Backlog, load: Load, holds: list[Hold]
    ) -> _Contender | None:
        seen, shortlist, running = backlog.seen, Shortlist.of(backlog), backlog.running_count
        if self._is_superseded(seen) or seen._is_withdrawn():
            return None
        holds += [Hold("running", end) for end, _ in backlog.leases()]
        if hold := ratings.breaker_hold(seen, rater.now):
            holds.append(hold)
            if ratings.breaker_hold(seen, rater.now, resumes=True):
                return None
        holds += shortlist.holds()
        free = (1 if is_on_trial(seen) else seen.agent_concurrency or 1) - running
        room = min(free, load.room(seen.name), MAX_STARTS)
        if room <= 0:
            return None

        def permits(quotas: Sequence[str]) -> int:
            if not (found := quotas_room(view, quotas, room)).free:
                holds.append(Hold("quota", found.until))
            return found.free

        ready = shortlist.best_first(view, rater, permits)
        if hold:
            ready = (rated for rated in ready if rated.prospect.resumes)
        if is_on_trial(seen):  # a partition that has been failing would prove little
            ready = iter(
                sorted(ready, key=lambda r: r.prospect.partition in seen.failing_partitions)
            )
        if not (best := next(ready, None)):
            return None
        return _Contender(rater(best.prospect._replace(subscription=seen)), ready, room, backlog)

    def _take(
        self,
        view: View,
        contender: _Contender,
        rival: Rated | None,
        load: Load,
        holds: list[Hold],
        id: str | None,
    ) -> list[HeldActivation] | NothingReady | None:
        """Start what the contender can. Gives None if it can start nothing, so the next may try."""
        seen = contender.best.prospect.subscription
        limit = self._concurrency or seen.concurrency
        if not (room := team_room(view, seen.team, limit, contender.room)).free:
            holds.append(Hold("concurrency", room.until))
            return None
        picker = self._picker(view, seen)
        starts = Starts(view, seen, picker, contender.backlog, load, room.free, id)
        for rated in chain([contender.best], contender.others):
            # Under a team's limit, a slot that this agent takes is one that its rival cannot.
            outranked = (
                limit and rival and rated is not contender.best and rival.order < rated.order
            )
            if outranked or not starts.add(rated):
                break
        holds += starts.holds
        if any(isinstance(pick.note, SubscriptionAdvanced) for pick in starts.picks):
            self._warn(_NO_SUBJECT, seen.name, seen.join_by)
        if starts.picks:
            return starts.write(self.ledger, limit)
        if stop := starts.stop:
            request = {"id": new_id(), **stop._asdict()}
            if accepted := self.ledger.announce(seen, cascade_breaker.stop, **request):
                opened = accepted.last - accepted.first + 1 - len(stop.events)
                self.ledger.count(parked=len(stop.events), breakers=opened)
            return []
        if starts.is_out_of_date:
            self.tracker.forget()
            return []
        if starts.undeclared:
            self._warn(_UNDECLARED, seen.name)
        return NothingReady(view.sequence, self.ledger.lease) if starts.must_drain else None

    def _picker(self, view: View, seen: Subscription) -> Picker:
        return Picker(view, seen, self._declared.get(seen.name))

    def _is_superseded(self, seen: Subscription) -> bool:
        """Whether a worker of another version has started since this one."""
        if superseded := self._declared.get(seen.name, seen).version != seen.version:
            which = "Code with no version" if seen.version is None else f"Version {seen.version}"
            self._warn(_SUPERSEDED, which, seen.team, every=_REMINDER_SECONDS)
        return superseded

    def _warn(self, *said: str | None, every: float = inf) -> None:
        """Log a warning, unless the same one was logged in the last `every` seconds."""
        if (now := time.monotonic()) - self._warned_at.get(said, -inf) >= every:
            self._warned_at[said] = now
            logger.warning(*said)

    def _lull(self, view: View, holds: list[Hold]) -> NothingReady:
        """Work out how long to wait, now that nothing can start."""
        now, tracker = view.now, self.tracker
        busy, later = [], []
        for hold in holds:
            is_long = hold.reason in _PATIENT and hold.until and hold.until - now > SHORT_WAIT
            later.append(hold.until)
            if hold.reason and not (hold.is_breaker or is_long):
                busy.append(hold.until)
        for seen in tracker.subscriptions:
            tick = self._housekeeper.next_tick(seen, tracker.backlogs.get(seen.name))
            later += [tick, seen.breaker_ends_at]
            busy.append(seen.lease_ends_at)
        soonest = partial(_soonest, now)
        return NothingReady(view.sequence, soonest(busy), soonest(later))


def _soonest(now: datetime, times: list[datetime | None]) -> float | None:
    first = min(filter(None, times), default=None)
    return max(0, (first - now).total_seconds()) if first else None
