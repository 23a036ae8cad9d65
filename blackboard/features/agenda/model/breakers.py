"""The records and events that every kind of breaker shares, and resetting one."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from pydantic import Field

from blackboard.common.errors import Conflict
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State, require
from blackboard.kernel.model.values import NOT_IN_SEGMENT

from .subscriptions import Subscription, amended, stream

OPEN, HALF_OPEN, CLOSED, REOPENED = "open", "half_open", "closed", "reopened"
CASCADE, FAILURE, RATE = "cascade", "failure", "rate"


class Breaker(Record, kind="breaker"):
    """Something that holds an agent's events back."""

    topic: str = Field(description="`breaker.NAME`, for the agent that opened it")
    kind: str = Field(description="cascade, failure or rate")
    subscription: str = Field(description="The agent whose limit was reached")
    reason: str = Field(description="Which limit: max_depth, max_events, max_failures or max_rate")
    limit: float = Field(description="That limit's value")
    chain: str | None = Field(default=None, description="The root of the chain that it stops")
    cycle: list[str] = Field(default_factory=list, description="The agents that woke each other")
    text: str = Field(default="", description="What happened, in a sentence")
    status: str = Field(default=OPEN, description="open, half_open, closed or reopened")
    ends_at: datetime | None = Field(default=None, description="When it lets an event through")

    def _filing(self) -> tuple[str | None, float]:
        holds = self.status in (OPEN, HALF_OPEN)
        return breaker_name(self.kind, self.chain or self.subscription) if holds else None, 0


class ChainAllowance(Record, kind="chain"):
    """A chain whose limits were raised: by a reset, or by events that a batch merged into it."""

    chain: str = Field(description="Its root")
    merged: int = Field(default=0, description="How many events of other chains it has taken in")
    resets: int = Field(default=0, description="How often its breaker has been reset")

    def _filing(self) -> tuple[str | None, float]:
        return self.chain, 0


class BreakerOpened(Payload, type="breaker.opened"):
    """A limit was reached, so a chain is stopped or an agent is paused."""

    CONTENT = frozenset({"text"})
    RECORD = Breaker

    kind: str
    subscription: str
    reason: str
    limit: int | float
    chain: str | None = None
    cycle: list[str] = Field(default_factory=list)
    text: str = ""
    seconds: float = 0
    """How long a failure or rate breaker stays open."""

    def home(self) -> str | None:
        return None if self.BOOKKEEPING else topic_of(self.subscription)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        slot = breaker_name(self.kind, self.chain or self.subscription)
        known = state.occupant(Subscription, self.subscription)
        if self.kind not in (FAILURE, RATE) or self.chain or not known:
            yield Change.new(Breaker, event, slot)
            return
        if known.breaker and (earlier := state.record(Breaker, known.breaker)):
            yield Change.to(earlier, status=REOPENED)
        ends = event.recorded_at + timedelta(seconds=self.seconds)
        yield amended(
            known,
            event,
            breaker=event.id,
            breaker_kind=self.kind,
            breaker_ends_at=ends,
            openings=known.openings + 1,
            trial_failed=False,
        )
        yield Change.new(Breaker, event, slot, ends_at=ends)


class BreakerOpenedQuietly(BreakerOpened, type="breaker.opened_quietly"):
    """A breaker opened. This form has no topic, for an agent that may not write the breaker's."""

    BOOKKEEPING = True


class BreakerHalfOpened(Payload, type="breaker.half_opened"):
    """A failure breaker lets one run through, as a trial."""

    BOOKKEEPING = True

    breaker: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        breaker = state.record(Breaker, self.breaker)
        if breaker and (known := _held_by(state, breaker)):
            yield Change.to(breaker, status=HALF_OPEN)
            yield amended(known, event, breaker_ends_at=None, trial_failed=False)


class BreakerClosed(Payload, type="breaker.closed"):
    """A breaker closed: its trial succeeded, its time was up, or someone reset it."""

    BOOKKEEPING = True

    breaker: str
    reset: bool = False
    anew: bool = False
    """Whether the chain's allowance starts afresh, since a trim may have taken the old one."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        breaker = state.record(Breaker, self.breaker)
        if breaker is None or breaker.status not in (OPEN, HALF_OPEN):
            return
        yield Change.to(breaker, status=CLOSED)
        chain = state.occupant(ChainAllowance, breaker.chain) if breaker.chain else None
        if chain and not self.anew:
            yield Change.to(chain, resets=chain.resets + 1)
        elif breaker.chain:
            yield from _unfiled(chain)
            yield Change.new(ChainAllowance, event, breaker.chain, chain=breaker.chain, resets=1)
        elif known := _held_by(state, breaker):
            gone = dict.fromkeys(["breaker", "breaker_kind", "breaker_ends_at"])
            afresh = {**recovered(known), "window_runs": 0, "retry_at": None} if self.reset else {}
            yield amended(known, event, **gone, **afresh, openings=0, trial_failed=False)


def recovered(subscription: Subscription) -> dict[str, Any]:
    """The changes that start an agent's count of failures afresh."""
    return {
        "failures": 0,
        **({"failing_partitions": []} if subscription.failing_partitions else {}),
    }


def _held_by(state: State, breaker: Breaker) -> Subscription | None:
    """The subscription that this breaker is pausing, if it still is."""
    known = state.occupant(Subscription, breaker.subscription)
    return known if known and known.breaker == breaker.id else None


def reset(state: State, *, id: str, anew: bool = False) -> Proposal:
    breaker = require(state, Breaker, id)
    if breaker.status not in (OPEN, HALF_OPEN):
        raise Conflict(
            f"Breaker {breaker.id} is already {breaker.status}.", "`breakers list` has those open."
        )
    own = cascade_stream(breaker.chain) if breaker.chain else stream(breaker.subscription)
    closed = BreakerClosed(breaker=breaker.id, reset=True, anew=anew)
    return Proposal([Draft(closed)], advances=[own])


def chain_of(event: Event) -> str:
    return event.root or event.id


def deepest(events: Sequence[Event]) -> Event:
    """The event of a batch that is recorded as the cause of the handler's writes."""
    return max(events, key=lambda event: (event.depth, event.position))


def widened(state: State, event: Stamp, chain: str, merged: int, anew: bool) -> list[Change]:
    """Record that a batch merged `merged` events of other chains into this one."""
    if (known := state.occupant(ChainAllowance, chain)) and not anew:
        return [Change.to(known, merged=known.merged + merged)]
    return [*_unfiled(known), Change.new(ChainAllowance, event, chain)]


def _unfiled(allowance: ChainAllowance | None) -> list[Change]:
    """Take an old allowance out of its slot, so that trimmed and untrimmed readers agree."""
    return [Change.to(allowance).moved(None)] if allowance else []


def announced(opened: BreakerOpened, quietly: bool, id: str | None = None) -> Draft:
    """The draft that opens a breaker. `quietly` leaves out the topic, so it needs no grant."""
    if quietly:
        return Draft(BreakerOpenedQuietly(**dict(opened)), id=id)
    return Draft(opened, topic_of(opened.subscription), id)


def cascade_stream(chain: str) -> str:
    return f"breaker:{breaker_name(CASCADE, chain)}"


def topic_of(agent: str) -> str:
    return f"breaker.{NOT_IN_SEGMENT.sub('_', agent).replace('.', '_')}"


def breaker_name(kind: str, subject: str) -> str:
    return f"{kind}:{subject}"
