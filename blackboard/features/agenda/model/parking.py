"""Parked events: events that an agent skipped, recorded so that they can be retried."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from blackboard.common.errors import Conflict
from blackboard.kernel.model.frozen import internal
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State, require

from .activations import Activation
from .subscriptions import Subscription, amended, passed, stream
from .waits import abandoned

PARKED, QUEUED, RETRIED, DROPPED = "parked", "queued", "retried", "dropped"
OF_EVENT = "parked.event"
"""The link from a parked record to its event."""
RETRIED_AT_ONCE = 1000
RETRIED_AT_RESET = 10_000


class Parked(Record, kind="parked"):
    """An event that one agent has not handled, and why."""

    subscription: str = Field(description="The agent that it was for")
    event: str = Field(description="The event")
    reason: str = Field(description="failed, invalid or cascade")
    breaker: str | None = Field(default=None, description="The breaker that stopped it")
    activation: str | None = Field(default=None, description="The last attempt at it")
    traceback: str = Field(default="", description="How that attempt failed")
    partners: list[str] = Field(default_factory=list, description="The rest of its join or call")
    status: str = Field(default=PARKED, description="parked, queued, retried or dropped")
    partition_key: str | None = Field(default=None, description="A digest that names its partition")

    fresh: bool = internal(False, "Whether its retry starts with no steps")

    def _filing(self) -> tuple[str | None, float]:
        return slot(self.subscription, self.status) if self.status in (PARKED, QUEUED) else None, 0


def slot(agent: str, status: str = PARKED) -> str:
    return f"{status}:{agent}"


class TriggerParked(Payload, type="trigger.parked"):
    """An agent passes over an event that failed at every attempt, or that a breaker stopped."""

    CONTENT = frozenset({"traceback"})
    TEXT = "traceback"
    RECORD = Parked
    BOOKKEEPING = True
    LINKS = ("event",)

    subscription: str
    event: str
    through: int
    reason: str
    breaker: str | None = None
    activation: str | None = None
    traceback: str = ""
    partners: list[str] = Field(default_factory=list)
    partition_key: str | None = None

    def links(self) -> Iterator[tuple[str, str]]:
        yield OF_EVENT, self.event

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        known = state.occupant(Subscription, self.subscription)
        if known and not self.partition_key:
            yield amended(known, event, **passed(known, self.through))
        elif known and not self.activation:
            yield amended(known, event, was_partitioned=True)
        yield Change.new(Parked, event, slot(self.subscription))


class TriggerRetried(Payload, type="trigger.retried"):
    """Parked events go back to their agent, ahead of its other events."""

    BOOKKEEPING = True

    subscription: str
    parked: list[str]
    fresh: bool = False
    """Whether their steps run again, instead of using the recorded results."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.subscription):
            found = [state.record(Parked, id) for id in dict.fromkeys(self.parked)]
            own = [p for p in found if p and (p.subscription, p.status) == (known.name, PARKED)]
            fresh = {"fresh": True} if self.fresh else {}
            yield from (Change.to(each, status=QUEUED, **fresh) for each in own)
            for each in own if self.fresh else ():
                yield from _without_waits(state, event, each)
            yield amended(known, event, retries=known.retries + len(own))


class TriggerDropped(Payload, type="trigger.dropped"):
    """A parked event is given up, so it no longer holds its partition."""

    BOOKKEEPING = True

    parked: str
    reason: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if (parked := state.record(Parked, self.parked)) and parked.status == PARKED:
            yield Change.to(parked, status=DROPPED)
            yield from _without_waits(state, event, parked)


def _without_waits(state: State, event: Stamp, parked: Parked) -> list[Change]:
    """End the waits of the call that parked an event."""
    last = state.record(Activation, parked.activation) if parked.activation else None
    return abandoned(state, event, last._call()) if last else []


def retry(state: State, *, ids: Sequence[str], fresh: bool = False) -> Proposal:
    by_agent: dict[str, list[str]] = {}
    for parked in (_still_parked(state, ref) for ref in ids):
        by_agent.setdefault(parked.subscription, []).append(parked.id)
    retried = [
        TriggerRetried(subscription=n, parked=own, fresh=fresh) for n, own in by_agent.items()
    ]
    return Proposal([*map(Draft, retried)], advances=[stream(name) for name in by_agent])


def give_up(state: State, *, id: str, reason: str) -> Proposal:
    parked = _still_parked(state, id)
    dropped = TriggerDropped(parked=parked.id, reason=reason)
    return Proposal([Draft(dropped)], advances=[stream(parked.subscription)])


def _still_parked(state: State, ref: str) -> Parked:
    parked = require(state, Parked, ref)
    if parked.status != PARKED:
        raise Conflict(
            f"{parked.id} is already {parked.status}.", "`agenda parked` lists what is left."
        )
    return parked
