"""Joins: an agent wakes once each of several patterns has an event about one subject.

The events of an incomplete join are recorded on the board. Each event is used in one join only.
When a join's deadline passes, a `join.expired` event joins its agent's queue like any other. So
parts that came before it still count, however late a worker gets to them.
"""

import json
from collections.abc import Container, Iterator, Sequence
from datetime import datetime, timedelta
from hashlib import sha256

from pydantic import AwareDatetime, Field

from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from .partitions import Keyed, value_of
from .subscriptions import Subscription, SubscriptionTerms, amended, passed


class Join(Record, kind="join"):
    """The events about one subject that an agent has, while it waits for the rest."""

    subscription: str = Field(description="The agent")
    subject: str = Field(description="A digest of the subject")
    parts: dict[str, str] = Field(description="The event that meets each pattern so far")
    complete: bool = Field(default=False, description="Whether it takes no more parts")
    timed_out: bool = Field(default=False, description="Whether it was run without some")

    def _filing(self) -> tuple[str | None, float]:
        return None if self.complete else slot(self.subscription, self.subject), 0


class JoinDeadline(Record, kind="join_deadline"):
    """When a join is to run with what it has. It goes by the join's id."""

    subscription: str = Field(description="The agent")
    subject: str = Field(description="A digest of the subject")
    event: str = Field(description="The join's first part")
    ends_at: datetime = Field(description="The deadline")
    partition_key: str | None = Field(default=None, description="The join's partition")


def _lifted(state: State, join: str) -> Iterator[Change]:
    """Remove a join's deadline, if it has one."""
    if deadline := state.record(JoinDeadline, join):
        yield Change.to(deadline).moved(None)


class JoinExpired(Payload, type="join.expired"):
    """A join's deadline has passed, which wakes its agent."""

    BOOKKEEPING = True

    subscription: str
    subject: str
    join: str
    partition_key: str | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        return _lifted(state, self.join)


class JoinAdvanced(Payload, type="join.advanced"):
    """The event at position `through` was added to a join. At 0, the join only got a deadline."""

    BOOKKEEPING = True

    subscription: str
    subject: str
    parts: dict[str, str]
    event: str
    through: int
    complete: bool = False
    partition_key: str | None = None
    """For a partitioned agent. Its call starts in the commit that completes the join."""
    ends_at: AwareDatetime | None = None
    """If set, this event begins a new join with this deadline, and replaces any open one."""
    timed_out: bool = False
    """Whether `event` is the join's expiry, which makes the join run with the parts that it has."""
    late: bool = False
    """Whether no call follows: the join has run without this part, or expired with no live part."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if not (known := state.occupant(Subscription, self.subscription)):
            return
        yield from self._changes(event, state)
        if self.partition_key:
            yield amended(known, event, was_partitioned=True)
        elif self.timed_out or (self.complete and not self.late):
            partners = [id for id in self.parts.values() if id != self.event]
            yield amended(known, event, joined=[*partners, self.event])
        else:
            yield amended(known, event, **(passed(known, self.through) if self.through else {}))

    def _changes(self, event: Stamp, state: State) -> Iterator[Change]:
        name = slot(self.subscription, self.subject)
        join = state.occupant(Join, name)
        if join and (self.late or not (join.timed_out or self.ends_at)):
            timed_out = {"timed_out": True} if self.timed_out else {}
            yield Change.to(join, parts=self.parts, complete=self.complete, **timed_out)
            yield from _lifted(state, join.id) if self.complete and not self.late else ()
            return
        if join:  # a new round begins
            yield Change.to(join, complete=True)
        yield Change.new(Join, event, None if self.complete else name)
        if self.ends_at:
            yield Change.new(JoinDeadline, event, self.subscription, self.ends_at.timestamp())


def slot(agent: str, subject: str) -> str:
    return f"{agent}\n{subject}"


def subject_of(subscription: Subscription, event: Keyed) -> str | None:
    """A digest of the event's subject. Each partition has joins of its own."""
    if (value := value_of(subscription.join_by or "", event)) is None:
        return None
    named = [subscription.id, value]
    if subscription.partition_by not in (None, subscription.join_by):
        named.append(value_of(subscription.partition_by or "", event))
    return sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:32]


def advanced(
    seen: Subscription,
    subject: str,
    join: Join | None,
    stale: Container[str],
    event: Event,
    key: str | None,
) -> JoinAdvanced:
    """Add an event to a join, whose `stale` parts no longer count.

    A join that has timed out takes only the parts that it lacked. Any other part begins a new join.
    """
    held = {p: id for p, id in join.parts.items() if p in seen.join} if join else {}
    late = bool(join and join.timed_out) and _pattern(seen, held, event) not in held
    if join and join.timed_out and not late:
        join, held = None, {}
    parts = {pattern: id for pattern, id in held.items() if late or id not in stale}
    parts[_pattern(seen, parts, event)] = event.id
    complete, ends = len(parts) == len(seen.join), None
    if seen.join_timeout and not (join or complete):
        ends = event.recorded_at + timedelta(seconds=seen.join_timeout)
    return JoinAdvanced(
        subscription=seen.name,
        subject=subject,
        parts=parts,
        event=event.id,
        through=event.position,
        complete=complete,
        partition_key=key,
        ends_at=ends,
        late=late,
    )


def missing(terms: SubscriptionTerms, events: Sequence[Event]) -> list[str]:
    """The patterns that these parts of a join leave unmet. A timer's tick is no part of one."""
    parts, met = [event for event in events if event.topic], set[str]()
    if not parts or len(parts) >= len(terms.join):
        return []
    for event in parts:
        met.add(_pattern(terms, met, event))
    return [pattern for pattern in terms.join if pattern not in met]


def expire(state: State, *, agent: str, id: str) -> Proposal:
    """Announce that a join's deadline has passed, if it is still the agent's earliest deadline."""
    first = state.filed(JoinDeadline, agent, 1)
    return expiring(first[0]) if first and first[0].id == id else Proposal()


def expiring(deadline: JoinDeadline) -> Proposal:
    expired = JoinExpired(
        subscription=deadline.subscription,
        join=deadline.id,
        subject=deadline.subject,
        partition_key=deadline.partition_key,
    )
    return Proposal([Draft(expired)], advances=[f"deadlines:{deadline.subscription}"])


def _pattern(terms: SubscriptionTerms, met: Container[str], event: Event) -> str:
    """The first unmet pattern that an event matches, or else the first that it matches."""
    fitting = [pattern for pattern in terms.join if matches(pattern, event.topic)]
    return min(fitting, key=lambda pattern: pattern in met, default="")
