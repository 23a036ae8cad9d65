"""The failure and rate breakers. Each pauses one agent, whose events wait and are not dropped.

Failures are counted by event, not by attempt, so one bad event cannot open the failure breaker.
For a partitioned agent they are counted by partition, so one bad partition cannot either.
"""

import math
from datetime import datetime, timedelta
from typing import Any

from blackboard.kernel.model.rules import Draft, Payload, Proposal, State

from .breakers import FAILURE, RATE, BreakerClosed, BreakerHalfOpened, BreakerOpened, announced
from .subscriptions import Subscription, stream, unchanged

FIRST_OPEN_SECONDS = 30.0
LONGEST_OPEN_SECONDS = 900.0


def counted(subscription: Subscription, now: datetime, runs: int) -> dict[str, Any]:
    """The changes to a subscription's rate window when this many more activations start."""
    if not (subscription.per and runs):
        return {}
    if subscription.window_ends_at and subscription.window_ends_at > now:
        return {"window_runs": subscription.window_runs + runs}
    return {"window_runs": runs, "window_ends_at": now + timedelta(seconds=subscription.per)}


def blocked(subscription: Subscription, now: datetime) -> tuple[str, datetime] | None:
    """The kind of breaker that holds the agent, and until when."""
    kind, ends = subscription.breaker_kind, subscription.breaker_ends_at
    if kind and ends and ends > now:
        return kind, ends
    limit, ends = subscription.max_rate, subscription.window_ends_at
    if limit and subscription.window_runs >= limit and ends and ends > now:
        return RATE, ends
    return None


def allowance(seen: Subscription, now: datetime) -> float:
    """How many more new calls the agent's `max_rate` allows now."""
    if not seen.max_rate:
        return math.inf
    if blocked(seen, now):
        return 0
    counting = seen.window_ends_at and seen.window_ends_at > now
    return seen.max_rate - (seen.window_runs if counting else 0)


def is_on_trial(seen: Subscription) -> bool:
    """Whether the agent's failure breaker is half open, and so lets one call through."""
    return seen.breaker is not None and seen.breaker_ends_at is None


def due(seen: Subscription, now: datetime, *, wanted: bool, running: int) -> Payload | None:
    """The event that the agent's breaker needs next, if any. `wanted` means an event is waiting.

    Calls tend to fail sooner than they succeed. So the failure breaker opens only once the failures
    outnumber the calls that are still `running`.
    """
    if seen.activation:
        return None
    if seen.breaker and seen.breaker_ends_at:
        if seen.breaker_ends_at > now:
            return None
        if seen.breaker_kind == RATE:
            return BreakerClosed(breaker=seen.breaker)
        return BreakerHalfOpened(breaker=seen.breaker)
    if seen.breaker:
        return _failing(seen) if seen.trial_failed else None
    if seen.max_failures and seen.failures >= max(seen.max_failures, running + 1):
        return _failing(seen)
    if wanted and (block := blocked(seen, now)):
        return BreakerOpened(
            kind=RATE,
            subscription=seen.name,
            reason="max_rate",
            limit=seen.max_rate or 0,
            seconds=(block[1] - now).total_seconds(),
            text=f"Paused {seen.name}: it reached max_rate of {seen.max_rate} in {seen.per:g} s.",
        )
    return None


def _failing(seen: Subscription) -> BreakerOpened:
    seconds = min(FIRST_OPEN_SECONDS * 2 ** min(seen.openings, 20), LONGEST_OPEN_SECONDS)
    counted = "partitions" if seen.was_partitioned and seen.partition_by else "events"
    cause = "its trial" if seen.breaker else f"{seen.failures} of its {counted} in a row"
    return BreakerOpened(
        kind=FAILURE,
        subscription=seen.name,
        reason="max_failures",
        limit=seen.max_failures or 0,
        seconds=seconds,
        text=f"Paused {seen.name} for {seconds:g} s: {cause} failed.",
    )


def switch(state: State, *, seen: Subscription, change: Payload, quietly: bool) -> Proposal:
    if not unchanged(state, seen):
        return Proposal()
    draft = announced(change, quietly) if isinstance(change, BreakerOpened) else Draft(change)
    return Proposal([draft], advances=[stream(seen.name)])
