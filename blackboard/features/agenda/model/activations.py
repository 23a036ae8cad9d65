"""Activations, and how they start. An activation is one run of a handler, under a lease.

A call is an agent's work on some events. It takes several activations if it fails, waits or loses
its worker. Between two of them the earlier one is "open": it keeps its events and its partition
until the next one follows it. A call that waits is "put down": no worker holds it meanwhile.

Invariant: a partition has at most one running activation, and only that one can record a result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import Field

from blackboard.common.errors import LeaseLost
from blackboard.features.approvals.model import rank_of
from blackboard.kernel.model.frozen import internal
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import TRIGGER, Change, Draft, Payload, Stamp, State

from . import partitions, subscriptions
from .breakers import chain_of, deepest, widened
from .failure_and_rate_breakers import counted
from .subscriptions import Subscription, amended, leased

RUNNING, WAITING = "running", "waiting"
DEADLINE = "deadline"
"""Why a join's expiry is left out of the activation that it starts."""


class Activation(Record, kind="activation"):
    """One run of an agent's handler on some events."""

    subscription: str = Field(description="The agent")
    team: str = Field(description="Its team")
    triggers: list[str] = Field(description="The events that it was given")
    through: int = Field(description="Where the cursor goes when it succeeds")
    attempt: int = Field(default=1, description="Which try at these events it is")
    rating: dict[str, float] = Field(default_factory=dict, description="Its rating, in parts")
    lease_ends_at: datetime = Field(
        description="When another worker may take over, unless its `worker` has renewed since"
    )
    status: str = Field(
        default=RUNNING,
        description="running, finished, dropped, released, failed, lost, or waiting: put down",
    )
    ended_at: datetime | None = Field(default=None, description="When it stopped running")
    error: str | None = Field(default=None, description="The class of the error that it raised")
    reason: str | None = Field(default=None, description="Why it was dropped")
    obsolete: dict[str, str] = Field(
        default_factory=dict, description="Events that were dropped from it, and why"
    )
    retry_of: str | None = Field(default=None, description="The parked event that it tries again")
    cost: float = Field(default=0, description="What its handler and its steps reported spending")
    partition_key: str | None = Field(default=None, description="A digest that names its partition")
    worker: str | None = Field(default=None, description="The worker whose lease it shares")
    call: str | None = Field(
        default=None, description="The first activation of its call, if that is an earlier one"
    )
    version: str | None = Field(default=None, description="The version of the team that ran it")

    is_open: bool = internal(False, "Whether another activation has yet to follow it")
    resumes_at: datetime | None = internal(None, "When that may start")
    next_attempt: int = internal(1, "Which try that will be")
    resumed: bool = internal(False, "Whether it goes on after a wait")
    quotas: list[str] = internal([], "The quota that it waits for, then others that it needs")
    split: int | None = internal(None, "For a failed batch: how many events have been retried")
    rests: bool = internal(False, "Whether its partition's cooldown runs from its end")
    round_through: int = internal(0, "Events up to here have had their cooldown")
    deaths: int = internal(0, "How many workers have died while running its call")
    company: int = internal(0, "If not 0, the most calls that its worker may run at once")

    def _filing(self) -> tuple[str | None, float]:
        if self.status == RUNNING:
            return self.team, self.lease_ends_at.timestamp()
        if self.is_open:
            return open_slot(self.subscription), rank_of(self.resumes_at)
        if self.rests and self.ended_at:
            return resting_slot(self.subscription), self.ended_at.timestamp()
        return None, 0

    def _call(self) -> str:
        return self.call or self.id

    def _stream(self) -> str:
        if self.partition_key:
            return partitions.stream(self.subscription, self.partition_key)
        return subscriptions.stream(self.subscription)

    def _is_resumable(self) -> bool:
        """Whether the next activation carries on after a wait, with no error since."""
        return self.status == WAITING or (self.resumed and not self.error)

    def _next_triggers(self) -> list[str]:
        """The events of the activation that is to follow it."""
        return self.triggers if self.split is None else self.triggers[self.split : self.split + 1]


def open_slot(agent: str) -> str:
    return f"open\n{agent}"


def resting_slot(agent: str) -> str:
    """The slot of an agent's finished activations whose end began a partition's cooldown."""
    return f"resting\n{agent}"


class ActivationStarted(Payload, type="activation.started"):
    """An agent is given events, under a lease."""

    RECORD = Activation
    BOOKKEEPING = True
    LINKS = ("triggers",)

    subscription: str
    team: str
    triggers: list[str]
    through: int
    lease: float
    """Seconds from when it is recorded."""
    attempt: int = 1
    rating: dict[str, float] = Field(default_factory=dict)
    round_through: int = 0
    """Where the cooldown round ends, if some of its events are left for the next activation."""
    chain: str | None = None
    merged: int = 0
    """How many triggers are from other chains. Reactions to them will belong to `chain`."""
    anew: bool = False
    """Whether the chain's allowance starts afresh, since a trim may have taken the old one."""
    obsolete: dict[str, str] = Field(default_factory=dict)
    retry_of: str | None = None
    partition_key: str | None = None
    worker: str | None = None
    call: str | None = None
    version: str | None = None
    follows: str | None = None
    """The open activation that this one follows."""
    resumed: bool = False
    cursor: int | None = None
    """A partitioned agent's new cursor. Only the first activation in a commit has it."""
    runs: int = 0
    """With `cursor`: how many of that commit's activations count towards `max_rate`."""

    def links(self) -> Iterator[tuple[str, str]]:
        return ((TRIGGER, id) for id in self.triggers)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        ends, inherited = event.recorded_at + timedelta(seconds=self.lease), {}
        if self.follows and (earlier := state.record(Activation, self.follows)):
            inherited = {"deaths": earlier.deaths, "company": earlier.company}
            yield _followed(earlier)
        is_first = self.cursor is not None or not self.partition_key
        if is_first and (known := state.occupant(Subscription, self.subscription)):
            shared = self._shared(known, event, ends)
            yield amended(known, event, last_started=event.position, **shared)
        if self.chain:
            yield from widened(state, event, self.chain, self.merged, self.anew)
        yield Change.new(
            Activation, event, self.team, ends.timestamp(), lease_ends_at=ends, **inherited
        )

    def _shared(self, known: Subscription, event: Stamp, ends: datetime) -> dict[str, Any]:
        """The new fields of the agent's subscription."""
        if self.cursor is not None:
            return {
                "was_partitioned": True,
                "cursor": max(known.cursor, self.cursor),
                **counted(known, event.recorded_at, self.runs),
                **(leased(known, event, self.worker, self.lease) if self.worker else {}),
            }
        return {
            "activation": event.id,
            "lease_ends_at": ends,
            "round_through": max(known.round_through, self.round_through, self.through),
            **counted(known, event.recorded_at, 0 if self.resumed else 1),
            **({"open_call": None} if known.open_call else {}),
        }


def _followed(earlier: Activation) -> Change:
    """Close an open activation, unless it is a failed batch with more events to retry."""
    if earlier.split is None:
        return Change.to(earlier, is_open=False)
    done = earlier.split + 1
    return Change.to(earlier, split=done, is_open=done < len(earlier.triggers))


class Start(NamedTuple):
    """An activation that a scheduler means to start."""

    id: str
    events: Sequence[Event]
    obsolete: Mapping[str, str]
    rating: Mapping[str, float]
    partition_key: str | None = None
    round_through: int = 0
    retry_of: str | None = None
    follows: Activation | None = None
    call: str | None = None

    @property
    def live(self) -> list[Event]:
        return [each for each in self.events if each.id not in self.obsolete]

    @property
    def resumed(self) -> bool:
        return self.follows is not None and self.follows._is_resumable()


def started(
    seen: Subscription, start: Start, is_anew: Callable[[str], bool], **shared: Any
) -> Draft:
    """The event that starts an activation. `shared` holds further fields for that event."""
    triggers, earlier = start.live, start.follows
    chain = chain_of(deepest(triggers or start.events))
    merged = 0 if earlier else sum(chain_of(each) != chain for each in triggers)
    through = 0 if start.retry_of else start.events[-1].position
    again = bool(triggers) and triggers[-1].id == seen.failing and not start.partition_key
    payload = ActivationStarted(
        subscription=seen.name,
        team=seen.team,
        triggers=[each.id for each in triggers],
        through=max(through, earlier.through) if earlier and earlier.split is None else through,
        attempt=earlier.next_attempt if earlier else seen.attempts + 1 if again else 1,
        rating={part: value for part, value in start.rating.items() if value},
        round_through=start.round_through if start.round_through > through else 0,
        chain=chain if merged else None,
        merged=merged,
        anew=bool(merged) and is_anew(chain),
        obsolete=dict(start.obsolete),
        retry_of=start.retry_of,
        partition_key=start.partition_key,
        call=start.call,
        version=seen.version,
        follows=earlier.id if earlier else None,
        resumed=start.resumed,
        **shared,
    )
    return Draft(payload, id=start.id)


def count_obsolete(reasons: Mapping[str, str]) -> int:
    """How many events were left out of an activation, not counting a join's expiry."""
    return sum(reason != DEADLINE for reason in reasons.values())


def lease_end(activation: Activation, subscription: Subscription) -> datetime:
    """When an activation's lease ends: its own, or its worker's if that lasts longer."""
    own = activation.lease_ends_at
    return max(own, subscription.leases.get(activation.worker or "", own))


def running(state: State, id: str) -> Activation:
    """The activation with this id. Raises `LeaseLost` unless it is still running."""
    activation = state.record(Activation, id)
    if activation and activation.status == RUNNING:
        return activation
    raise LeaseLost(
        f"Activation {id} has ended, or its lease has passed to another worker.",
        "Nothing was written. Its events are in other hands.",
    )
