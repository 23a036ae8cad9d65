"""Subscriptions: what wakes an agent, and how far through the log it has got.

An agent has one subscription, shared by every process that runs it. Each event that changes the
subscription advances its stream, so if two workers act on the same version of it, one is refused.
In this feature, `seen` is the version of a subscription that a decision was based on.

A serial agent has one queue, whose state is in its subscription. A partitioned agent has many: see
`partitions.py`.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from pydantic import AwareDatetime, Field

from blackboard.common.errors import NotFound
from blackboard.kernel.model.frozen import Frozen, internal
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from .cron import next_time


class SubscriptionTerms(Frozen):
    """An agent's settings. Defaults here mean "off", so that those of `team.agent` can change."""

    name: str = Field(description="The agent")
    team: str = Field(description="The team that it works in")
    on: list[str] = Field(description="Patterns of the topics that wake it")
    types: list[str] = Field(description="Patterns of the event types that wake it; empty for any")
    priority: float = Field(description="The higher, the sooner it runs")
    batch: int = Field(ge=1, le=10**9, description="The most events that it is given at once")
    cooldown: float = Field(description="Seconds of rest after it has run")
    max_attempts: int = Field(description="How often an event is tried before it is parked")
    max_depth: int = Field(description="The greatest depth that its reactions may have")
    max_events: int = Field(description="How many events a loop may make from one root")
    tags: list[str] = Field(default_factory=list, description="Tags that an event must all have")
    by: list[str] = Field(default_factory=list, description="Who may wake it; empty for anyone")
    min_confidence: float | None = Field(default=None, description="The least confidence needed")
    debounce: float = Field(default=0, description="Seconds of silence that it waits for")
    join: list[str] = Field(default_factory=list, description="Patterns that must all be met")
    join_by: str | None = Field(default=None, description="What joined events have in common")
    every: float | None = Field(default=None, description="Seconds between its timer's ticks")
    on_quiet: bool = Field(default=False, description="Whether it wakes when its team is idle")
    keep_obsolete: bool = Field(default=False, description="Whether it gets obsolete events too")
    timeout: float | None = Field(default=None, description="Seconds that its handler may take")
    max_failures: int | None = Field(default=None, description="Failing events that open a breaker")
    max_rate: int | None = Field(default=None, description="The most runs in one `per`")
    per: float | None = Field(default=None, description="Seconds over which runs are counted")
    policy: str | None = Field(default=None, description="Its team's policy, if a stock one")
    concurrency: int | None = Field(default=None, description="The most that its team runs at once")
    agent_concurrency: int | None = Field(
        default=None, description="The most calls of this agent that run at once"
    )
    partition_by: str | None = Field(default=None, description="What keeps its events in order")
    hold_when_parked: bool = Field(
        default=False, description="Whether a parked event holds up its partition"
    )
    cron: str | None = Field(default=None, description="When its timer ticks, in five fields")
    tz: str | None = Field(default=None, description="The time zone of `cron`, if not UTC")
    join_timeout: float | None = Field(default=None, description="Seconds that a join may take")
    version: str | None = Field(default=None, description="The version of its team that serves it")

    def _is_withdrawn(self) -> bool:
        return not (self.on or self.on_quiet or self._has_timer())

    def _has_timer(self) -> bool:
        return bool(self.every or self.cron)

    def _asks_for_partitions(self) -> bool:
        return bool(self.agent_concurrency or self.partition_by or self.hold_when_parked)


class Subscription(SubscriptionTerms, Record, kind="subscription"):
    """An agent's terms, and its place in the log."""

    cursor: int = Field(
        description="Every event up to here is handled, parked, not for it, or in a call"
    )
    activation: str | None = Field(default=None, description="The activation that is running")
    lease_ends_at: datetime | None = Field(default=None, description="When that may be taken over")
    cooldown_ends_at: datetime | None = Field(default=None, description="When its rest ends")
    retry_at: datetime | None = Field(default=None, description="When its back-off ends")
    attempts: int = Field(default=0, description="How often its next event has failed")
    failures: int = Field(default=0, description="How many events in a row have failed")
    breaker: str | None = Field(default=None, description="Its failure or rate breaker, if open")
    breaker_ends_at: datetime | None = Field(default=None, description="Empty once half open")
    retries: int = Field(default=0, description="Parked events that are queued for it again")
    tick_at: datetime | None = Field(default=None, description="When its timer is next due")

    revision: int = internal(0, "The position of the last event that changed it")
    last_started: int = internal(0, "The position of its latest activation")
    round_through: int = internal(0, "Events up to here have had their cooldown")
    singly_through: int = internal(0, "Events up to here go one at a time")
    lost_worker: bool = internal(False, "Whether its last worker went silent")
    failing: str | None = internal(None, "The event that failed last")
    breaker_kind: str | None = internal(None, "failure or rate")
    openings: int = internal(0, "How often in a row that breaker has opened")
    trial_failed: bool = internal(False, "Whether it failed while half open")
    window_ends_at: datetime | None = internal(None, "When its runs count afresh")
    window_runs: int = internal(0, "Its runs that count until then")
    joined: list[str] = internal([], "A complete join, yet to be run")
    last_tick: int = internal(0, "The position of its timer's latest tick")
    bid: float = internal(0, "Its latest bid")
    bid_for: str | None = internal(None, "The event that it bid for")
    open_call: str | None = internal(None, "A serial agent's activation that another must follow")
    was_partitioned: bool = internal(False, "Whether events past its cursor may have been handled")
    bookmark: int = internal(0, "The position of the last event that listed what it had left")
    leases: dict[str, datetime] = internal({}, "When each worker's hold on its partitions ends")
    failing_partitions: list[str] = internal([], "The partitions of its latest failures")

    def _filing(self) -> tuple[str | None, float]:
        return self.name, 0

    def _is_partitioned(self) -> bool:
        """Whether the agent has many queues.

        A serial agent that asks for partitions first ends the call that it has under way. Once
        partitioned, an agent stays so.
        """
        return self.was_partitioned or (
            self._asks_for_partitions() and not (self.activation or self.open_call or self.joined)
        )


def stream(name: str) -> str:
    return f"subscription:{name}"


def amended(subscription: Subscription, event: Stamp, **fields: Any) -> Change:
    """Change a subscription and raise its revision, which voids decisions based on the old one."""
    if "cursor" in fields:  # a cursor never points past the end of the log
        fields["cursor"] = min(fields["cursor"], event.position)
    return Change.to(subscription, revision=event.position, **fields)


def leased(subscription: Subscription, event: Stamp, worker: str, seconds: float) -> dict[str, Any]:
    """The change that extends a worker's lease. Leases that have ended are forgotten."""
    now = event.recorded_at
    others = {each: end for each, end in subscription.leases.items() if end > now}
    return {"leases": {**others, worker: now + timedelta(seconds=seconds)}}


def passed(subscription: Subscription, through: int) -> dict[str, Any]:
    """The changes to a subscription that has finished with every event up to `through`."""
    fields = {"cursor": max(subscription.cursor, through), "attempts": 0, "retry_at": None}
    return {**fields, "joined": []} if subscription.joined and through else fields


def unchanged(state: State, seen: Subscription) -> bool:
    """Whether the subscription is still at the revision that was `seen`."""
    current = state.occupant(Subscription, seen.name)
    return current is not None and current.revision == seen.revision


class SubscriptionDeclared(SubscriptionTerms, Payload, type="subscription.declared"):
    """Creates a subscription starting after `after`, or changes one's terms but not its place."""

    BOOKKEEPING = True

    after: int = 0
    first_tick: AwareDatetime | None = None
    """When a new `cron` is first due."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        known, times = state.occupant(Subscription, self.name), {}
        if _timer(self) != _timer(known):
            due = (
                event.recorded_at + timedelta(seconds=self.every) if self.every else self.first_tick
            )
            times["tick_at"] = due
        if known and known.cooldown_ends_at and self.cooldown < known.cooldown:
            spared = timedelta(seconds=known.cooldown - self.cooldown)
            times["cooldown_ends_at"] = known.cooldown_ends_at - spared
        if known:
            yield amended(known, event, **_terms(self), **times)
        else:
            place = {"cursor": max(0, min(self.after, event.position)), "revision": event.position}
            yield Change.new(Subscription, event, self.name, **place, **times)


class SubscriptionAdvanced(Payload, type="subscription.advanced"):
    """The agent's cursor moves to `through`, since no event up to there is waiting for it."""

    BOOKKEEPING = True

    subscription: str
    through: int
    left: list[int] = Field(default_factory=list)
    """The positions of events that a partition still holds. The cursor stops before the first."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.subscription):
            noted = {"bookmark": event.position} if self.left else {}
            through = self.left[0] - 1 if self.left else self.through
            yield amended(known, event, **passed(known, through), **noted)


class WorkerRenewed(Payload, type="worker.renewed"):
    """All the calls that one worker runs for a partitioned agent last `lease` seconds from now."""

    BOOKKEEPING = True

    subscription: str
    worker: str
    lease: float

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.subscription):
            yield Change.to(known, **leased(known, event, self.worker, self.lease))


class BidPlaced(Payload, type="subscription.bid"):
    """What an agent thinks its next event is worth."""

    BOOKKEEPING = True

    subscription: str
    event: str
    bid: float

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.subscription):
            yield amended(known, event, bid=self.bid, bid_for=self.event)


def subscribed(state: State, name: str) -> Subscription:
    if known := state.occupant(Subscription, name):
        return known
    raise NotFound(
        f"No agent called {name} has subscribed.", "Run its team, or use `agenda subscribe`."
    )


def step(state: State, *, seen: Subscription, payload: Payload) -> Proposal:
    """Propose an event, unless the subscription has changed since `seen` was read."""
    if not unchanged(state, seen):
        return Proposal()
    return Proposal([Draft(payload)], advances=[stream(seen.name)])


def renew_worker(state: State, *, name: str, worker: str, lease: float) -> Proposal:
    renewed = WorkerRenewed(subscription=name, worker=worker, lease=lease)
    return Proposal([Draft(renewed)], advances=[stream(name)])


def withdraw(state: State, *, name: str) -> Proposal:
    """Remove everything that wakes an agent, but keep its place in the log."""
    nothing: dict[str, Any] = {"on": [], "types": [], "join": [], "on_quiet": False}
    nothing |= dict.fromkeys(["every", "cron", "tz", "join_timeout"])
    return declare(state, terms=subscribed(state, name).model_copy(update=nothing), from_now=False)


def declare(state: State, *, terms: SubscriptionTerms, from_now: bool) -> Proposal:
    known = state.occupant(Subscription, terms.name)
    if known and _terms(known) == _terms(terms):
        return Proposal()
    after = state.position if from_now and not known else 0
    first = next_time(terms.cron, terms.tz, state.now) if terms.cron else None
    declared = SubscriptionDeclared(**_terms(terms), after=after, first_tick=first)
    return Proposal([Draft(declared)], advances=[stream(terms.name)])


def _timer(terms: SubscriptionTerms | None) -> object:
    return (terms.every, terms.cron, terms.tz) if terms and terms._has_timer() else None


def _terms(holder: SubscriptionTerms) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in SubscriptionTerms.model_fields}
