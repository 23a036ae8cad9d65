"""The agenda: which agent runs next, on which events, and why the others wait.

It is computed, never stored, and looks only at the next events of each agent or partition, so its
cost does not depend on the backlog.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Protocol

from blackboard.common.errors import Invalid
from blackboard.features.observations.model import DEFAULT_CONFIDENCE
from blackboard.kernel.model.frozen import name_publicly
from blackboard.kernel.model.numbers import glimpse, is_number, total
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import State
from blackboard.kernel.model.times import MAX_DURATION

from .activations import Activation
from .breakers import RATE, chain_of
from .cascade_breaker import CauseLookup, loops, too_deep, trip
from .failure_and_rate_breakers import blocked
from .focus import Focus, in_force
from .parking import Parked
from .subscriptions import Subscription

SECONDS_PER_POINT = 60
LONGEST_DEBOUNCE = 10
"""If events never pause, the agent gets them anyway after this many times its `debounce`."""


class Pace(NamedTuple):
    """A partition's cooldown. A serial agent's is in its subscription, under the same names."""

    cooldown_ends_at: datetime | None = None
    round_through: int = 0


class Prospect(NamedTuple):
    """An agent, or one of its partitions, that has an event waiting and has yet to be rated."""

    subscription: Subscription
    trigger: Event
    retry: Parked | None = None
    latest_at: datetime | None = None
    """When the newest event for a debounced agent arrived."""
    passed_over_at: datetime | None = None
    """When a team-mate first ran while this agent was waiting."""
    follows: Activation | None = None
    """The open activation that must be followed before any new call starts."""
    partition: str | None = None
    own_pace: Pace | None = None

    @property
    def resumes(self) -> bool:
        return self.follows is not None and self.follows._is_resumable()

    @property
    def pace(self) -> Pace | Subscription:
        return self.own_pace or self.subscription


@name_publicly
@dataclass(frozen=True)
class Candidate:
    """What a policy is told of an agent, or of a partition, that has something to do."""

    subscription: Subscription
    """The agent's terms, and its place in the log."""
    trigger: Event
    """Its next event."""
    bid: float
    """The agent's own bid for the trigger."""
    focus: float
    """The weights of the focuses that cover the trigger's topic, summed."""
    waited: float
    """Seconds since a team-mate first ran while this agent could have."""


class Policy(Protocol):
    """Rates a candidate in named parts. The greatest sum runs first, then the oldest trigger."""

    def __call__(self, candidate: Candidate, /) -> Mapping[str, float]: ...


def rated(candidate: Candidate) -> dict[str, float]:
    confidence = candidate.trigger.details.get("confidence")
    return {
        "priority": candidate.subscription.priority,
        "bid": candidate.bid,
        "confidence": confidence if isinstance(confidence, int | float) else DEFAULT_CONFIDENCE,
        "focus": candidate.focus,
        "waiting": candidate.waited // SECONDS_PER_POINT,
    }


POLICIES: dict[str, Policy] = {
    "rated": rated,
    "first-in": lambda candidate: {},
    "round-robin": lambda candidate: {"turn": -candidate.subscription.last_started},
}


class Hold(NamedTuple):
    """Why an agent cannot run yet."""

    reason: str
    """One of the reasons that `explanations.py` puts into words."""
    until: datetime | None
    """When the hold ends. None if time alone will not end it."""

    @property
    def is_breaker(self) -> bool:
        return self.reason.endswith("_breaker")


class Rated(NamedTuple):
    """One line of the agenda, with its rating."""

    prospect: Prospect
    rating: Mapping[str, float]

    @property
    def order(self) -> tuple[float, int, str]:
        """A key to sort by. The lowest runs first."""
        seen, trigger = self.prospect[:2]
        return -total(self.rating.values()), trigger.position, seen.name


class Rater:
    """Rates prospects against one state of the board. `policy` overrides each team's own."""

    def __init__(
        self, state: State, policy: Policy | None, bids: Mapping[str, Callable[[Event], float]]
    ) -> None:
        self._state, self._policy, self._bids = state, policy, bids
        self.now = state.now

    @cached_property
    def focuses(self) -> list[Focus]:
        return in_force(self._state)

    def __call__(self, prospect: Prospect) -> Rated:
        seen, trigger = prospect[:2]
        bid = seen.bid if seen.bid_for == trigger.id else 0
        if prospect.partition and seen.name in self._bids:
            bid = self._bids[seen.name](trigger)
        since = [prospect.pace.cooldown_ends_at, seen.retry_at, prospect.passed_over_at or self.now]
        candidate = Candidate(
            seen,
            trigger,
            bid=bid,
            focus=total(f.weight for f in self.focuses if matches(f.pattern, trigger.topic)),
            waited=max(0, (self.now - max(filter(None, since))).total_seconds()),
        )
        policy = self._policy or POLICIES.get(seen.policy or "", rated)
        return Rated(prospect, _checked(policy(candidate)))


def _checked(rating: object) -> Mapping[str, float]:
    if isinstance(rating, Mapping) and all(
        isinstance(part, str) and is_number(value) for part, value in rating.items()
    ):
        return rating
    raise Invalid(
        f"The policy gave {glimpse(rating)}, which is not a rating.",
        'Return finite numbers by name, as in {"urgency": 2.0}.',
    )


def breaker_hold(subscription: Subscription, now: datetime, resumes: bool = False) -> Hold | None:
    """The hold that the agent's breaker puts on a call, if any.

    A call that `resumes` has been counted already, so the rate breaker lets it through.
    """
    block = blocked(subscription, now)
    if not block or (resumes and block[0] == RATE):
        return None
    return Hold(f"{block[0]}_breaker", block[1])


def hold(prospect: Prospect, now: datetime) -> Hold | None:
    """What holds a serial agent back, apart from quotas and its team's `concurrency`."""
    seen = prospect.subscription
    if seen.lease_ends_at:
        return Hold("running", seen.lease_ends_at)
    if held := breaker_hold(seen, now, prospect.resumes):
        return held
    if seen.retry_at and seen.retry_at > now:
        return Hold("back_off", seen.retry_at)
    return pause(prospect, now)


def pause(prospect: Prospect, now: datetime) -> Hold | None:
    """The cooldown or debounce that a new call must wait for."""
    seen, trigger, pace = prospect.subscription, prospect.trigger, prospect.pace
    if prospect.retry or prospect.follows or trigger.position <= pace.round_through:
        return None
    if (rested := pace.cooldown_ends_at) and rested > now:
        return Hold("cooldown", rested)
    if prospect.latest_at:
        # A verb refuses any other debounce, but a crafted event can hold one.
        quiet = timedelta(seconds=min(max(seen.debounce, 0), MAX_DURATION.total_seconds()))
        settled = min(prospect.latest_at + quiet, trigger.recorded_at + quiet * LONGEST_DEBOUNCE)
        if settled > now:
            return Hold("debounce", settled)
    return None


def room(subscription: Subscription, trigger: Event) -> int:
    """The most events that the agent may be given next: 1 while a failed batch is retried."""
    return 1 if trigger.position <= subscription.singly_through else subscription.batch


def this_round(prospect: Prospect, waiting: Sequence[Event]) -> Sequence[Event]:
    """The waiting events that are in the current cooldown round, and so need not wait again."""
    through = prospect.pace.round_through
    if prospect.subscription.cooldown and waiting[0].position <= through:
        return [event for event in waiting if event.position <= through]
    return waiting


def batch(
    state: State, causes: CauseLookup, subscription: Subscription, waiting: Sequence[Event]
) -> list[Event]:
    """The leading events that can share one activation. The first has passed the cascade breaker.

    Events that are part of a loop are batched only with others of the same chain. A batch's
    reactions all get one cause, so a mixed batch would either pull unrelated reactions into the
    loop, to be stopped with it, or move the loop to another chain, where its count would restart.
    """

    def loop_of(event: Event) -> str | None:
        return chain_of(event) if loops(causes, subscription.name, event) else None

    first = loop_of(waiting[0])
    return list(
        takewhile(lambda e: not too_deep(state, subscription, e) and loop_of(e) == first, waiting)
    )


def stopped(
    state: State, causes: CauseLookup, subscription: Subscription, waiting: Sequence[Event]
) -> list[Event]:
    """The leading events that belong to the first one's chain, and that its breaker stops."""
    chain = chain_of(waiting[0])
    return list(
        takewhile(lambda e: chain_of(e) == chain and trip(state, causes, subscription, e), waiting)
    )
