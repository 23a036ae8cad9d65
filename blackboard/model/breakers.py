"""The cascade breaker: it stops a chain of causes that has gone too deep or grown too large.

A chain is all that follows from one root event. It gets one breaker, however many agents and
processes meet it. What the breaker stops is parked, and other chains go on.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from pydantic import Field

from .parking import TriggerParked
from .records import Event, Record
from .rules import Change, Draft, Payload, Proposal, Stamp, State, changed, created
from .subscriptions import Subscription, stream, unchanged
from .values import NOT_IN_SEGMENT

OPEN = "open"
CASCADE = "cascade"
LONG_CHAIN = 5
"""From this depth a chain is treated as a loop, although no agent may have come round yet."""
_LONGEST_CYCLE = 200


class Breaker(Record, kind="breaker"):
    """Something that holds an agent's events back."""

    topic: str = Field(description="breaker. and the name of the agent that opened it")
    kind: str = Field(description="cascade")
    subscription: str = Field(description="The agent whose limit was reached")
    reason: str = Field(description="Which limit: max_depth or max_events")
    limit: float = Field(description="That limit's value")
    chain: str | None = Field(default=None, description="The root of the chain that it stops")
    cycle: list[str] = Field(default_factory=list, description="The agents that woke each other")
    text: str = Field(default="", description="What happened, in a sentence")
    status: str = Field(default=OPEN, description="open")

    def _filing(self) -> tuple[str | None, float]:
        return _name(self.kind, self.chain or self.subscription), 0


class Chain(Record, kind="chain"):
    """A chain that batches have brought other events into. It may grow larger for each."""

    chain: str = Field(description="Its root")
    merged: int = Field(description="How many events of other chains it has taken in")

    def _filing(self) -> tuple[str | None, float]:
        return self.chain, 0


class BreakerOpened(Payload, type="breaker.opened"):
    CONTENT = frozenset({"text"})
    RECORD = Breaker

    kind: str
    subscription: str
    reason: str
    limit: int | float
    chain: str | None = None
    cycle: list[str] = Field(default_factory=list)
    text: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield created(Breaker, event, _name(self.kind, self.chain or self.subscription))


class Lineage(Protocol):
    """What the board knows of causes."""

    def authors(self, event: Event, most: int) -> list[str]:
        """Who wrote this event, its cause, and so on back."""

    def reaches(self, chain: str, size: int) -> bool:
        """Whether so many events, bookkeeping apart, have followed from this root."""


class Trip(NamedTuple):
    reason: str
    limit: int


def chain_of(event: Event) -> str:
    return event.root or event.id


def deepest(events: Sequence[Event]) -> Event:
    """The cause of what is written in answer to a batch."""
    return max(events, key=lambda event: (event.depth, event.position))


def widened(state: State, event: Stamp, chain: str, merged: int) -> Change:
    if known := state.occupant(Chain, chain):
        return changed(known, merged=known.merged + merged)
    return created(Chain, event, chain)


def loops(lineage: Lineage, name: str, event: Event) -> bool:
    """Whether waking this agent for this event looks like part of a loop."""
    if not 0 < event.depth < LONG_CHAIN:
        return event.depth > 0
    path = [name, *lineage.authors(event, LONG_CHAIN)]
    return len(set(path)) < len(path)


def trip(state: State, lineage: Lineage, subscription: Subscription, event: Event) -> Trip | None:
    """The limit that a reaction to this event would pass.

    Size counts only against loops, so that one event may lead to a large, finite job.
    """
    if event.depth >= subscription.max_depth:
        return Trip("max_depth", subscription.max_depth)
    if loops(lineage, subscription.name, event):
        chain = state.occupant(Chain, chain_of(event))
        allowance = chain.merged * subscription.max_depth if chain else 0
        if lineage.reaches(chain_of(event), subscription.max_events + allowance):
            return Trip("max_events", subscription.max_events)
    return None


def cycle(lineage: Lineage, name: str, event: Event) -> list[str]:
    """The latest lap, first agent repeated last; or the whole path, if it has no lap."""
    path = [name, *lineage.authors(event, _LONGEST_CYCLE)]
    for end, agent in enumerate(path):
        if (begin := path.index(agent)) < end:
            return path[begin : end + 1][::-1]
    return path[::-1]


def stop(
    state: State,
    *,
    id: str | None,
    seen: Subscription,
    events: Sequence[Event],
    trip: Trip,
    cycle: list[str],
) -> Proposal:
    """Park these events of one chain. Open its breaker under `id`, if given, unless it has one."""
    if seen.activation or not unchanged(state, seen):
        return Proposal()
    chain, drafts, advances = chain_of(events[0]), [], [stream(seen.name)]
    # A loop that a breaker's own event began gets no new breaker, which would begin another.
    breaker = state.occupant(Breaker, _name(CASCADE, chain)) or state.record(Breaker, chain)
    if id and not breaker:
        opened = BreakerOpened(
            kind=CASCADE,
            subscription=seen.name,
            reason=trip.reason,
            limit=trip.limit,
            chain=chain,
            cycle=cycle,
            text=f"Stopped {' -> '.join(cycle)}: the chain reached {trip.reason} of {trip.limit}.",
        )
        drafts.append(Draft(opened, topic_of(seen.name), id))
        advances.insert(0, f"breaker:{_name(CASCADE, chain)}")
    for event in events:
        parked = TriggerParked(
            subscription=seen.name,
            event=event.id,
            through=event.position,
            reason=CASCADE,
            breaker=breaker.id if breaker else id,
        )
        drafts.append(Draft(parked))
    return Proposal(drafts, advances=advances)


def topic_of(agent: str) -> str:
    return f"breaker.{NOT_IN_SEGMENT.sub('_', agent).replace('.', '_')}"


def _name(kind: str, subject: str) -> str:
    return f"{kind}:{subject}"
