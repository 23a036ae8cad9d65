"""Partitions: the queues of one agent, each of which keeps its own order.

Nothing stores a partition. The log says which events each call took, and a call stays filed until
it has ended for good. `queries/backlog.py` works the queues out from those two.

Invariant: calls start, and open calls change, only in commits that advance the subscription's
stream. A running call changes only in commits that advance its partition's stream. So the calls of
different partitions end without contending.
"""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any, Protocol

from .subscriptions import Subscription, SubscriptionTerms

SUBJECTS = re.compile(r"about|thread|chain|topic|data\..+")
"""What `partition_by` and `join_by` may be."""
_SCHEME_CHARS = 4


class Keyed(Protocol):
    """The parts of an event that can name its partition."""

    @property
    def id(self) -> str: ...
    @property
    def root(self) -> str | None: ...
    @property
    def run(self) -> str | None: ...
    @property
    def topic(self) -> str: ...
    @property
    def details(self) -> Mapping[str, Any]: ...
    @property
    def data(self) -> Mapping[str, Any]: ...


def value_of(by: str, event: Keyed) -> Any:
    """The event's value for one of `SUBJECTS`, or None if it has none."""
    match by:
        case "about":
            return event.details.get("about")
        case "thread":
            return event.details.get("thread") or event.run
        case "chain":
            return event.root or event.id
        case "topic":
            return event.topic or None
    return value_at(event.data, by.removeprefix("data."))


def value_at(data: Mapping[str, Any], path: str) -> Any:
    """The value that `data` holds under a key, or under a dotted path of keys."""
    if path in data:
        return data[path]
    found: Any = data
    for name in path.split("."):
        found = found.get(name) if isinstance(found, dict) else None
    return found


def partitioned_by(terms: SubscriptionTerms) -> str | None:
    """What the agent's events are partitioned by, if anything.

    A join's parts must share a partition, so a concurrent join defaults to its `join_by`.
    """
    return terms.partition_by or (terms.join_by if terms.agent_concurrency else None)


def is_unordered(terms: SubscriptionTerms) -> bool:
    """Whether the agent's events keep no order, so that each call is a partition of its own."""
    return bool(terms.agent_concurrency and not partitioned_by(terms))


def partition_of(terms: SubscriptionTerms, event: Keyed) -> Any:
    by = partitioned_by(terms)
    return value_of(by, event) if by else None


def as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True)


def key_of(seen: Subscription, event: Keyed) -> str:
    """The partition key of a call that ends with this event. It never reveals the value."""
    scheme = scheme_of(seen)
    if is_unordered(seen):
        return scheme + event.id
    if not event.topic and seen.join:  # the expiry of a join names its partition
        named = event.details.get("partition_key")
        if isinstance(named, str) and named.startswith(scheme):
            return named
    value = partition_of(seen, event)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    salted = f"{seen.id}{isinstance(value, str)}{as_text(value)}"
    return scheme + sha256(salted.encode()).hexdigest()[:20]


def scheme_of(terms: SubscriptionTerms) -> str:
    """The prefix of all the agent's partition keys. It changes when `partition_by` does."""
    return _scheme(partitioned_by(terms), is_unordered(terms))


@lru_cache(maxsize=256)
def _scheme(by: str | None, unordered: bool) -> str:
    return sha256(f"{by}{unordered}".encode()).hexdigest()[:_SCHEME_CHARS]


def stream(agent: str, key: str) -> str:
    return f"partition:{agent}:{key}"
