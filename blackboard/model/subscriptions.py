"""Subscriptions: what wakes an agent, and how far it has got.

An agent has one subscription, which its replicas share. Every event that changes it advances its
stream, so of two workers that act on the same sight of it, one is refused.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from .records import Record
from .rules import Change, Draft, Payload, Proposal, Stamp, State, changed, created


class Terms(BaseModel):
    """What an agent asks for. Each is always stored, so that the library's defaults can change."""

    name: str = Field(description="The agent")
    team: str = Field(description="The team that it works in")
    on: list[str] = Field(description="Patterns of the topics that wake it")
    types: list[str] = Field(description="Patterns of the event types that wake it; empty for any")
    priority: float = Field(description="The higher, the sooner it runs")
    batch: int = Field(description="The most events that it is given at once")
    cooldown: float = Field(description="Seconds of rest after it has run")
    max_attempts: int = Field(description="How often an event is tried before it is parked")
    max_depth: int = Field(description="The greatest depth that its reactions may have")
    max_events: int = Field(description="How many events a loop may make from one root")


class Subscription(Terms, Record, kind="subscription"):
    """An agent's terms, and its place in the log."""

    cursor: int = Field(description="Every event up to here is handled, parked or not for it")
    revision: int = Field(description="The position of the last event that changed it")
    activation: str | None = Field(default=None, description="The activation that is running")
    lease_ends_at: datetime | None = Field(default=None, description="When that may be taken over")
    last_started: int = Field(default=0, description="The position of its latest activation")
    cooldown_ends_at: datetime | None = Field(default=None, description="When its rest ends")
    round_through: int = Field(default=0, description="Events up to here have had their cooldown")
    retry_at: datetime | None = Field(default=None, description="When its back-off ends")
    attempts: int = Field(default=0, description="How often its next event has failed")
    singly_through: int = Field(default=0, description="Events up to here go one at a time")
    lost_worker: bool = Field(default=False, description="Whether its last worker went silent")

    def _filing(self) -> tuple[str | None, float]:
        return self.name, 0


def stream(name: str) -> str:
    return f"subscription:{name}"


def amended(subscription: Subscription, event: Stamp, **fields: Any) -> Change:
    return changed(subscription, revision=event.position, **fields)


def passed(subscription: Subscription, through: int) -> dict[str, Any]:
    """The fields of a subscription that has done with everything up to a position."""
    return {"cursor": max(subscription.cursor, through), "attempts": 0, "retry_at": None}


def unchanged(state: State, seen: Subscription) -> bool:
    current = state.occupant(Subscription, seen.name)
    return current is not None and current.revision == seen.revision


class SubscriptionDeclared(Terms, Payload, type="subscription.declared"):
    """Makes a subscription that starts after `after`, or gives one new terms where it stands."""

    BOOKKEEPING = True

    after: int = 0

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.name):
            yield amended(known, event, **_terms(self))
        else:
            yield created(
                Subscription, event, self.name, cursor=self.after, revision=event.position
            )


class SubscriptionAdvanced(Payload, type="subscription.advanced"):
    """Nothing up to `through` is left for the agent."""

    BOOKKEEPING = True

    subscription: str
    through: int

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.subscription):
            yield amended(known, event, **passed(known, self.through))


def declare(state: State, *, terms: Terms, from_now: bool) -> Proposal:
    known = state.occupant(Subscription, terms.name)
    if known and _terms(known) == _terms(terms):
        return Proposal()
    after = state.position if from_now and not known else 0
    declared = SubscriptionDeclared(**_terms(terms), after=after)
    return Proposal([Draft(declared)], advances=[stream(terms.name)])


def advance(state: State, *, seen: Subscription, through: int) -> Proposal:
    if not unchanged(state, seen):
        return Proposal()
    advanced = SubscriptionAdvanced(subscription=seen.name, through=through)
    return Proposal([Draft(advanced)], advances=[stream(seen.name)])


def _terms(holder: Terms) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in Terms.model_fields}
