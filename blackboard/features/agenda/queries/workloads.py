"""How each agent stands: what waits for it, what holds it back, and whether anything serves it.

Unlike `agenda list`, this reads only the start of each backlog, so a long one costs no more.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from heapq import nsmallest

from blackboard.features.agenda.model import parking
from blackboard.features.agenda.model.activations import (
    RUNNING,
    WAITING,
    Activation,
    lease_end,
    open_slot,
)
from blackboard.features.agenda.model.breakers import CASCADE, Breaker, breaker_name
from blackboard.features.agenda.model.cancellations import is_cancelled
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.ratings import Rater, breaker_hold
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.model.waits import CallWait
from blackboard.features.agenda.model.webhooks import DISABLED, Webhook
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros

from . import news
from .backlog import Backlog, Partition
from .explanations import Explanation, explained
from .items import AgendaItem, in_order, partition_lines, serial_line
from .pending import unhandled
from .tracker import TriggerTracker

IDLE, READY, UNSERVED, UNSUBSCRIBED = "idle", "ready", "no_worker", "unsubscribed"
PATIENCE = timedelta(seconds=30)
"""Work that could have started this long ago, and has not, is taken to have no worker."""
_EVENTS_READ, _PARTITIONS_RATED = 50, 5
"""How much of a partitioned agent's backlog is looked at, to tell whether it could run."""


@dataclass(frozen=True)
class Workload:
    seen: Subscription
    state: str
    """idle, ready, no_worker, unsubscribed, or the hold that the agent is under."""
    pending: int
    """Events that it has neither finished with nor parked."""
    has_more: bool
    """Whether the count of pending events stopped at its bound."""
    parked: int
    running: list[int]
    """The positions of its running activations."""
    put_down: list[int]
    """The positions of its activations that wait, or that failed and will be tried again."""
    is_failing: bool
    """Whether its latest tries have failed, and it has more to do."""
    oldest: Event | None
    """Its oldest event that is pending."""
    waits_for: Counter[str]
    """How many of its calls wait for each quota."""


class Workloads:
    """The agents of a team, or of the board. Backlogs are counted up to `most`."""

    def __init__(self, view: View, most: int, team: str | None = None) -> None:
        self._view = view = view.frozen()
        self._most, self._rater = most, Rater(view, None, {})
        self._tracker = tracker = TriggerTracker(None, team)
        prospects = tracker.prospects(view)
        self._unhandled = unhandled(view, tracker, most + 1)
        self._lines = {
            each.subscription.name: [serial_line(view, each, view.now, most + 1)]
            for each in prospects
        }
        for name, backlog in tracker.backlogs.items():
            if self._unhandled[name]:
                backlog.read_all(view, _EVENTS_READ)
                self._lines[name] = [*partition_lines(view, backlog, self._next(backlog), view.now)]
        self._running = defaultdict(list)
        for each in {seen.team for seen in tracker.subscriptions}:
            for row in news.filed(view, Activation, each):
                self._running[row.facts.subscription].append(row.position)
        seen_in_order = sorted(tracker.subscriptions, key=lambda seen: seen.name)
        self.agents = {seen.name: self._workload(seen) for seen in seen_in_order}

    def partitions(self, name: str, most: int | None) -> tuple[list[Partition], bool]:
        """An agent's busy partitions, fullest first, and whether all its events have been read.

        `most` bounds how many waiting events are read.
        """
        backlog = self._tracker.backlogs[name]
        backlog.read_all(self._view, most)
        busy = sorted(backlog.busy(), key=lambda p: (-len(p.queue) - len(p.rows), backlog.head(p)))
        return busy, backlog.read_through >= self._view.position

    def pending(self, name: str, *, everything: bool) -> list[int]:
        """The positions of an agent's pending events, oldest first: those counted, or all."""
        if everything:
            return sorted(unhandled(self._view, self._tracker)[name])
        return sorted(self._unhandled[name])[: self._most]

    def items(self, name: str, partitions: Sequence[Partition]) -> list[AgendaItem]:
        """What the agenda says of these partitions, in the order given."""
        view, backlog = self._view, self._tracker.backlogs[name]
        lines = partition_lines(view, backlog, [*partitions], view.now)
        return [item for line in lines for item in in_order(view, [line], self._rater)]

    def why(self, name: str, most_partitions: int) -> Explanation:
        """A brief form of `agenda why`. If the backlog is too long, only its start is explained."""
        view, own, lines = self._view, self.agents[name], dict(self._lines)
        is_whole = not own.has_more
        if backlog := self._tracker.backlogs.get(name):
            busy = backlog.busy()
            is_whole = backlog.read_through >= view.position and len(busy) <= most_partitions
            chosen = busy if is_whole else self._next(backlog)
            lines[name] = [*partition_lines(view, backlog, chosen, view.now)]
        listed = in_order(view, [line for each in lines.values() for line in each], self._rater)
        return explained(view, own.seen, listed, None, is_whole, is_brief=True)

    def breakers(self, *, moot_too: bool = False) -> list[Breaker]:
        """The open and half-open breakers, oldest first. `moot_too` adds cancelled chains'."""
        view, own = self._view, (each.seen.breaker for each in self.agents.values())
        of_chains = selections.under(view, Breaker, breaker_name(CASCADE, ""))
        found = [
            *of_chains.load(of_chains.positions()),
            *(view.record(Breaker, id) for id in own if id),
        ]
        kept = (each for each in found if each and (moot_too or not is_moot(view, each)))
        return sorted(kept, key=lambda each: each.position)

    def _next(self, backlog: Backlog) -> list[Partition]:
        """The few partitions that are likeliest to start next."""
        now = self._view.now.timestamp()
        return nsmallest(
            _PARTITIONS_RATED,
            backlog.busy(),
            key=lambda each: (backlog.hold(each, now) is not None, backlog.head(each)),
        )

    def _workload(self, seen: Subscription) -> Workload:
        view, left = self._view, self._unhandled[seen.name]
        put_down = sorted(news.filed(view, Activation, open_slot(seen.name)))
        waiting = [row for row in put_down if row.changes.status == WAITING]
        retries = seen.attempts or any(row.changes.status == "failed" for row in put_down)
        oldest = view.events_at([min(left)])[0] if left else None
        return Workload(
            seen,
            self._state(seen, oldest.recorded_at if oldest else None),
            pending=min(len(left), self._most),
            has_more=len(left) > self._most,
            oldest=oldest,
            parked=selections.slot(view, Parked, parking.slot(seen.name)).count(),
            running=sorted(self._running[seen.name]),
            put_down=[row.position for row in put_down],
            is_failing=bool(left and (seen.failures or retries)),
            waits_for=Counter(row.changes.quotas[0] for row in waiting if row.changes.quotas),
        )

    def _state(self, seen: Subscription, oldest_at: datetime | None) -> str:
        view, now = self._view, self._view.now
        if running := self._running[seen.name]:
            last = view.record_at(Activation, max(running))
            return RUNNING if last and lease_end(last, seen) > now else UNSERVED
        if held := breaker_hold(seen, now):
            return held.reason
        deadlines = [seen.tick_at, *(wait.ends_at for wait in view.filed(CallWait, seen.name, 1))]
        is_late = any(due and now - due > PATIENCE for due in deadlines)
        if first := in_order(view, self._lines.get(seen.name, []), self._rater)[:1]:
            if hold := first[0].hold:
                return UNSERVED if is_late and hold == WAITING else hold
            ends = [seen.cooldown_ends_at, seen.retry_at, seen.breaker_ends_at]
            # Where a team shares a limit, its worker may be busy with the others.
            mates = [
                s for s in self._tracker.subscriptions if seen.concurrency and s.team == seen.team
            ]
            touched = max([seen.revision, *(mate.last_started for mate in mates)])
            since = max([self._time_of(touched), *filter(None, [oldest_at, *ends])])
            return UNSERVED if now - since > PATIENCE else READY
        if is_late:
            return UNSERVED
        return UNSUBSCRIBED if seen._is_withdrawn() else IDLE

    def _time_of(self, position: int) -> datetime:
        return from_micros(self._view.commit_at(position).time)


def is_moot(view: View, breaker: Breaker) -> bool:
    """Whether this is a cascade breaker whose chain has been cancelled."""
    return breaker.chain is not None and is_cancelled(view, breaker.chain)


def disabled_webhooks(view: View) -> list[Webhook]:
    return view.filed(Webhook, DISABLED)
