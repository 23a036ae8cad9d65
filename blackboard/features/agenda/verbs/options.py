"""Turning the options of `team.agent` or `agenda subscribe` into a subscription's terms."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from blackboard.common.errors import Invalid
from blackboard.features.agenda.model.cron import next_time
from blackboard.features.agenda.model.partitions import SUBJECTS
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.kernel.model.values import Count

MAX_BATCH = 1000
MAX_CONCURRENCY = 100_000
MAX_TAGS = 100
SHORTEST_LEASE_SECONDS = 0.1
SHORTEST_PERIOD_SECONDS = 0.01
Several = Annotated[Count, Field(ge=1, le=MAX_BATCH)]
Concurrency = Annotated[Count, Field(ge=1, le=MAX_CONCURRENCY)]
Limit = Annotated[Count, Field(ge=1, le=10**9)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Cost = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def terms_of(given: Mapping[str, Any]) -> SubscriptionTerms:
    """Check the options against each other. `given` holds them all, with their types checked."""
    on, join = given["on"], given["join"]
    if on == []:
        raise Invalid("`on` names no topic.", "Give a pattern, such as 'incident.>'.")
    if len(given["tags"]) > MAX_TAGS:
        raise Invalid(f"`tags` may hold {MAX_TAGS} at most.", "An event must have them all.")
    for name in ("every", "timeout", "per", "join_timeout"):
        if given.get(name) is not None and given[name] < SHORTEST_PERIOD_SECONDS:
            raise Invalid(f"`{name}` must be {SHORTEST_PERIOD_SECONDS} s or more.", "Lengthen it.")
    _check_timer(given)
    if given["join_timeout"] and not join:
        raise Invalid("`join_timeout` is the time that a join may take.", "Give `join` too.")
    if (
        given["hold_when_parked"]
        and given["agent_concurrency"]
        and not (given["partition_by"] or join)
    ):
        raise Invalid(
            "With `concurrency` alone events keep no order, so `hold_when_parked` would hold none.",
            "Give `partition_by` too.",
        )
    if join and given["partition_by"] == "topic":
        raise Invalid(
            "A join's parts have different topics, so they would never share a partition.",
            "Partition by something that they have in common.",
        )
    if given["partition_by"]:
        _check_subject(given, "partition_by")
    if join:
        _check_join(given)
    elif on is None:
        has_alarm = given["every"] or given["cron"] or given["on_quiet"]
        on = [] if has_alarm and not given["types"] else [">"]
    gathers = (given["cooldown"] or given["debounce"]) and not join
    derived = {
        "on": join or on,
        "join_by": given["join_by"] if join else None,
        "cooldown": given["cooldown"] or 0,
        "debounce": given["debounce"] or 0,
        "batch": given["batch"] or (MAX_BATCH if gathers else 1),
        "per": given["per"] if given["max_rate"] else None,
    }
    return SubscriptionTerms(**{**given, **derived})


def check_lease(seconds: float) -> None:
    if seconds < SHORTEST_LEASE_SECONDS:
        raise Invalid(f"`lease` must be {SHORTEST_LEASE_SECONDS} s or more.", "Lengthen it.")


def _check_timer(given: Mapping[str, Any]) -> None:
    if given["cron"] and given["every"]:
        raise Invalid("An agent has one timer.", "Give `cron` or `every`, or use two agents.")
    if given["cron"]:
        next_time(given["cron"], given["tz"], datetime.now(UTC))
    elif given["tz"]:
        raise Invalid("`tz` is the time zone of `cron`.", "Give `cron` too.")


def _check_join(given: Mapping[str, Any]) -> None:
    if len(given["join"]) < 2:
        raise Invalid("`join` needs two or more different patterns.", "For one, use `on`.")
    _check_subject(given, "join_by")
    for other in ("on", "batch", "debounce"):
        if given[other]:
            raise Invalid(
                f"`join` does not go with `{other}`: each join is one call, on its own patterns.",
                f"Leave out `{other}`.",
            )


def _check_subject(given: Mapping[str, Any], option: str) -> None:
    if not SUBJECTS.fullmatch(given[option]):
        raise Invalid(
            f"`{option}` cannot be {given[option]!r}.",
            "Use about, thread, chain, topic or data.KEY.",
        )
