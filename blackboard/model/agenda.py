"""The agenda: which agent runs next, on which events, and why the others wait.

It is computed, never stored, and looks only at each subscription's next events, so its cost does
not depend on the backlog.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from .breakers import Lineage, chain_of, loops, trip
from .records import Event
from .rules import State
from .subscriptions import Subscription


class Candidate(NamedTuple):
    """An agent, and the next event that is for it."""

    subscription: Subscription
    trigger: Event


class Hold(NamedTuple):
    """Why an agent cannot run yet: running, back_off or cooldown."""

    reason: str
    until: datetime


class Entry(NamedTuple):
    subscription: Subscription
    trigger: Event
    rating: Mapping[str, float]
    hold: Hold | None


Policy = Callable[[Candidate, State], Mapping[str, float]]
"""Rates a candidate in named parts. The greatest sum runs first, and then the oldest trigger."""

POLICIES: dict[str, Policy] = {
    "rated": lambda candidate, state: {"priority": candidate.subscription.priority},
    "first-in": lambda candidate, state: {},
    "round-robin": lambda candidate, state: {
        "turn": state.position - candidate.subscription.last_started
    },
}


def agenda(state: State, candidates: Iterable[Candidate], policy: Policy) -> list[Entry]:
    """Best first, whether held or not."""
    now = state.now
    entries = [Entry(*each, policy(each, state), hold(each, now)) for each in candidates]
    return sorted(
        entries, key=lambda e: (-sum(e.rating.values()), e.trigger.position, e.subscription.name)
    )


def hold(candidate: Candidate, now: datetime) -> Hold | None:
    subscription, trigger = candidate
    if subscription.lease_ends_at:
        return Hold("running", subscription.lease_ends_at)
    if subscription.retry_at and subscription.retry_at > now:
        return Hold("back_off", subscription.retry_at)
    rested = subscription.cooldown_ends_at
    if rested and rested > now and trigger.position > subscription.round_through:
        return Hold("cooldown", rested)
    return None


def room(candidate: Candidate) -> int:
    """How many events the agent may be given."""
    subscription, trigger = candidate
    return 1 if trigger.position <= subscription.singly_through else subscription.batch


def this_round(subscription: Subscription, waiting: Sequence[Event]) -> Sequence[Event]:
    """Of the waiting events, those that need no further cooldown."""
    if subscription.cooldown and waiting[0].position <= subscription.round_through:
        return [event for event in waiting if event.position <= subscription.round_through]
    return waiting


def batch(lineage: Lineage, subscription: Subscription, waiting: Sequence[Event]) -> list[Event]:
    """The first event, which no breaker stops, and those after it that may share its cause.

    Events of a loop go only with each other. Otherwise reactions to the rest would join the loop
    and be stopped with it, or the loop would leave its own chain and be counted afresh.
    """

    def company(event: Event) -> str | None:
        return chain_of(event) if loops(lineage, subscription.name, event) else None

    first = company(waiting[0])
    return list(
        takewhile(lambda e: e.depth < subscription.max_depth and company(e) == first, waiting)
    )


def stopped(
    state: State, lineage: Lineage, subscription: Subscription, waiting: Sequence[Event]
) -> list[Event]:
    """The leading events that are of one chain, and that its breaker stops."""
    chain = chain_of(waiting[0])
    return list(
        takewhile(lambda e: chain_of(e) == chain and trip(state, lineage, subscription, e), waiting)
    )
