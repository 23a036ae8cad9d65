"""Alarms: events that the scheduler writes to wake agents, such as a timer's ticks."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pydantic import AwareDatetime, Field

from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Payload, Stamp, State

from .cron import next_time
from .joins import JoinExpired
from .subscriptions import Subscription, SubscriptionTerms, amended


class TimerFired(Payload, type="timer.fired"):
    """An agent's timer was due. Several missed ticks give only one event."""

    BOOKKEEPING = True

    subscription: str
    due_at: AwareDatetime | None = None
    """For `cron`: the first scheduled time that this tick stands for."""
    next_at: AwareDatetime | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        known = state.occupant(Subscription, self.subscription)
        if known and known.cron and self.next_at:
            yield amended(known, event, tick_at=self.next_at, last_tick=event.position)
        elif known and known.every and known.tick_at:
            period, now = timedelta(seconds=known.every), event.recorded_at
            due = known.tick_at + period if known.tick_at + period > now else now + period
            yield amended(known, event, tick_at=due, last_tick=event.position)


def tick(seen: Subscription, now: datetime) -> TimerFired:
    """The event for a timer that is due."""
    if not seen.cron:
        return TimerFired(subscription=seen.name)
    following = next_time(seen.cron, seen.tz, now)
    return TimerFired(subscription=seen.name, due_at=seen.tick_at, next_at=following)


class Quiet(Record, kind="quiet"):
    """The last time that a team ran out of work."""

    team: str = Field(description="The team")
    since: int = Field(description="The position at which it began")

    def _filing(self) -> tuple[str | None, float]:
        return self.team, 0


class TeamQuiesced(Payload, type="team.quiesced"):
    """No agent of the team is running, or has an event that it could run on."""

    BOOKKEEPING = True

    team: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Quiet, self.team):
            yield Change.to(known, since=event.position)
        else:
            yield Change.new(Quiet, event, self.team, since=event.position)


def hears_quiet(terms: SubscriptionTerms) -> bool:
    """Whether the agent wakes when its team runs out of work."""
    return terms.on_quiet or TeamQuiesced.TYPE in terms.types


def alarms_of(terms: SubscriptionTerms) -> list[tuple[str, str, str]]:
    """The types of an agent's alarms, each with a fact and the value that it must have."""
    alarms = [(TimerFired.TYPE, "subscription", terms.name)] * terms._has_timer()
    alarms += [(JoinExpired.TYPE, "subscription", terms.name)] * bool(terms.join_timeout)
    return alarms + [(TeamQuiesced.TYPE, "team", terms.team)] * hears_quiet(terms)
