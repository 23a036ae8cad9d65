"""Quotas: limits on steps, which every process shares.

A step that names a quota needs a permit first. Invariant: permits are granted only in commits that
advance the quota's stream, and so are costs that count against a budget. A permit takes a slot
until its step is recorded, or its activation ends or loses its lease.
"""

from collections.abc import Container, Iterator
from datetime import datetime, timedelta
from typing import Any, Self

from pydantic import Field

from blackboard.common.errors import Invalid
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

GRANTED, HELD_BY = "permit.quota", "permit.activation"
"""The links from a permit to its quota and to its activation."""


class QuotaTerms(Frozen):
    name: str = Field(description="Its name")
    rate: int | None = Field(default=None, description="The most steps that start in any one `per`")
    budget: float | None = Field(default=None, description="What they may cost in `per`, or in all")
    per: float | None = Field(default=None, description="The period, in seconds")
    concurrency: int | None = Field(default=None, description="The most steps that run at once")


class Quota(QuotaTerms, Record, kind="quota"):
    """A limit on steps."""

    spent: float = Field(
        default=0, description="What its steps have cost in its budget's period, or in all"
    )
    period_ends_at: datetime | None = Field(default=None, description="When `spent` is 0 again")

    def _filing(self) -> tuple[str | None, float]:
        return self.name, 0

    def _as_of(self, now: datetime) -> Self:
        over = self.period_ends_at is not None and self.period_ends_at <= now
        return self.model_copy(update={"spent": 0, "period_ends_at": None}) if over else self


class Permit(Record, kind="permit"):
    """A step's leave to start."""

    quota: str = Field(description="The quota")
    subscription: str = Field(description="The agent")
    activation: str = Field(description="The activation that holds it")
    worker: str | None = Field(default=None, description="The worker whose lease it shares")
    held: bool = Field(default=True, description="Whether it still takes a slot")


class QuotaDefined(QuotaTerms, Payload, type="quota.defined"):
    """Creates a quota, or replaces its limits. What has been spent still counts."""

    RECORD = Quota
    BOOKKEEPING = True

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if not (known := state.occupant(Quota, self.name)):
            yield Change.new(Quota, event, self.name)
            return
        period = {}
        if _period_end(event.recorded_at, self) != _period_end(event.recorded_at, known):
            spent = known._as_of(event.recorded_at).spent
            period = {"spent": spent, "period_ends_at": _period_end(event.recorded_at, self)}
        yield Change.to(known, **_terms(self), **period)


class QuotaGranted(Payload, type="quota.granted"):
    """One step may start."""

    RECORD = Permit
    BOOKKEEPING = True
    LINKS = ("quota", "activation")

    quota: str
    subscription: str
    activation: str
    worker: str | None = None
    lease: float
    """The activation's lease lasts at least this many seconds more."""
    slack: float = 0
    """The step starts within this many seconds, so a `rate` counts it for that much longer."""
    replaces: str | None = None
    """A permit whose step could not start in time. This one takes over its slot."""

    def links(self) -> Iterator[tuple[str, str]]:
        yield from ((GRANTED, self.quota), (HELD_BY, self.activation))

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if self.replaces and (late := state.record(Permit, self.replaces)) and late.held:
            yield given_back(late)
        yield Change.new(Permit, event, self.quota, event.recorded_at.timestamp() + self.lease)


def permits_of(state: State, activation: str) -> list[Permit]:
    return [each for each in state.naming(Permit, HELD_BY, activation) if each.held]


def given_back(permit: Permit) -> Change:
    return Change.to(permit, held=False).moved(None)


def returned(state: State, activation: str, kept: Container[str]) -> list[Change]:
    """Give back all an activation's permits, apart from those that are `kept`."""
    return [given_back(each) for each in permits_of(state, activation) if each.id not in kept]


def charged(quota: Quota, cost: float, now: datetime) -> Change:
    """Add a step's cost to what its quota has spent in the current period."""
    current = quota._as_of(now)
    ends = current.period_ends_at or _period_end(now, quota)
    return Change.to(quota, spent=total([current.spent, cost]), period_ends_at=ends)


def defined(state: State, name: str) -> Quota:
    if quota := state.occupant(Quota, name):
        return quota
    raise Invalid(f"There is no quota called {name}.", "Make it first, with `quotas define`.")


def check_limits(terms: QuotaTerms) -> None:
    if terms.rate is None and terms.budget is None and terms.concurrency is None:
        raise Invalid("A quota needs a limit.", "Give `rate`, `budget` or `concurrency`.")
    if terms.rate is not None and not terms.per:
        raise Invalid("`rate` counts the steps that start in a period.", 'Give `per`, as in "1m".')


def define(state: State, **given: Any) -> Proposal:
    check_limits(terms := QuotaDefined(**given))
    known = state.occupant(Quota, terms.name)
    if known and _terms(known) == _terms(terms):
        return Proposal()
    return Proposal([Draft(terms)], advances=[stream(terms.name)])


def stream(name: str) -> str:
    return f"quota:{name}"


def _period_end(now: datetime, terms: QuotaTerms) -> datetime | None:
    """When a budget's period that began now would end. None if the quota has no such period."""
    return now + timedelta(seconds=terms.per) if terms.per and terms.budget is not None else None


def _terms(holder: QuotaTerms) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in QuotaTerms.model_fields}
