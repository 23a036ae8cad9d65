"""Finding the events that are for an agent."""

import json
import sys
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from blackboard.features.agenda.model.alarms import alarms_of
from blackboard.features.agenda.model.breakers import chain_of
from blackboard.features.agenda.model.cancellations import CANCELLED, Cancellation, is_cancelled
from blackboard.features.agenda.model.joins import JoinExpired
from blackboard.features.agenda.model.subscriptions import Subscription, SubscriptionTerms
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import rows
from blackboard.kernel.index.riders import RIDER
from blackboard.kernel.index.selections import AUTHOR, route
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event, Record

from .sql import FACT

_SCANNED = 10
"""A count or a backward search over more events than this uses an index, if one applies."""


def waiting(view: View, subscription: SubscriptionTerms, after: int, limit: int) -> list[Event]:
    """The agent's next events after a position."""
    source, args = source_of(view, subscription, after)
    return view.read(
        rows.event,
        f"SELECT {rows.EVENT} FROM {rows.EVENTS} WHERE e.position IN"
        f" (SELECT e.position {source} ORDER BY 1 LIMIT ?) ORDER BY e.position",
        [*args, limit],
    )


def backlog(view: View, subscription: Subscription, after: int, most: int | None = None) -> int:
    """How many events after a position are for the agent, plus those queued for a retry.

    With `most`, the count of those events stops there.
    """
    source, args = source_of(view, subscription, after, whole=True)
    if most is not None:
        source = f"FROM (SELECT 1 {source} LIMIT {most})"
    return int(view.query(f"SELECT count(*) {source}", args)[0][0]) + subscription.retries


class Unread(NamedTuple):
    """An agent's events after a position, other than those that are already `taken`."""

    subscription: SubscriptionTerms
    after: int
    taken: Set[int] = frozenset()

    def positions(self, view: View, most: int | None = None) -> set[int]:
        """With `most`, the search ends once it has found at least that many."""
        limit = "" if most is None else f"ORDER BY 1 LIMIT {most + len(self.taken)}"
        return self.between(view, self.after, view.position, limit)

    def between(self, view: View, after: int, through: int, limit: str = "") -> set[int]:
        if (after := max(after, self.after)) >= through:
            return set()
        source, args = source_of(view, self.subscription, after, whole=True, through=through)
        found = view.query(f"SELECT e.position {source} {limit}", args)
        return {position for (position,) in found if position not in self.taken}


def positions_of(view: View, ids: Sequence[str]) -> list[int]:
    sql = "SELECT position FROM events WHERE id IN (SELECT value FROM json_each(?))"
    return [position for (position,) in view.query(sql, [json.dumps(ids)])] if ids else []


def source_of(
    view: View,
    subscription: SubscriptionTerms,
    after: int,
    *,
    whole: bool = False,
    through: int | None = None,
) -> tuple[str, list[Any]]:
    """The FROM and WHERE clauses that select the agent's events after a position.

    Pass `whole` if the query must read every match, and cannot stop at the first.
    """
    args: list[Any] = [after, view.position if through is None else through]
    # No single index covers both its alarms and its other events.
    alarms = alarms_of(subscription)
    span = 0 if alarms else view.position - after
    if whole and span > _SCANNED:
        span = sys.maxsize
    access, tests = route(view, span, subscription.on, subscription.types, args)
    ways = [" AND ".join(tests + _tests(subscription, args))]
    for type, fact, whose in alarms:
        ways.append(f"e.type = ? AND {FACT('e', fact)} = ?")
        args += [type, whose]
    where = f"e.position > ? AND e.position <= ? AND ({' OR '.join(ways)})"
    return f"FROM events e {access} WHERE {where}", args


def filter_of(s: SubscriptionTerms) -> object:
    """All that decides which events are for an agent."""
    return s.on, s.types, s.tags, s.by, s.min_confidence, alarms_of(s), s.team


def _tests(subscription: SubscriptionTerms, args: list[Any]) -> list[str]:
    """The SQL conditions for a subscription's filters, other than its topics and types."""
    tests = [f"NOT {RIDER}"]
    if subscription.types:
        # Skip bookkeeping caused by bookkeeping, or two agents that subscribe to it would wake each
        # other for ever.
        tests.append(
            "NOT (e.bookkeeping AND EXISTS (SELECT 1 FROM events WHERE bookkeeping"
            " AND id = (SELECT cause FROM commits WHERE last = e.last)))"
        )
    elif not any(pattern.startswith("breaker.") for pattern in subscription.on):
        # A breaker's event must not restart the loop among agents that subscribe to everything.
        tests.append("e.type NOT GLOB 'breaker.*'")
    # Whichever agent first sees an approval expire writes that, and must hear it too.
    tests.append(
        f"({AUTHOR} != ? OR e.type = 'approval.expired')"
        if subscription.types
        else f"{AUTHOR} != ?"
    )
    args.append(subscription.name)
    if subscription.by:
        tests.append(f"{AUTHOR} IN ({', '.join('?' * len(subscription.by))})")
        args += subscription.by
    if subscription.min_confidence is not None:
        tests.append(f"{FACT('e', 'confidence')} >= ?")
        args.append(subscription.min_confidence)
    for tag in subscription.tags:
        content = "CASE WHEN e.readable THEN CAST(e.content AS TEXT) END"
        tests.append(f"EXISTS (SELECT 1 FROM json_each({content}, '$.tags') WHERE value = ?)")
        args.append(tag)
    return tests


def fetched(view: View, ids: Sequence[str]) -> list[Event]:
    """These events, in the log's order."""
    return sorted(filter(None, map(view.event, ids)), key=lambda event: event.position)


def obsolete(
    view: View, subscription: SubscriptionTerms, events: Sequence[Event]
) -> dict[str, str]:
    """By id, the events that are erased, superseded, retracted, expired or cancelled, and why."""
    if subscription.keep_obsolete:
        return cancelled(view, events)
    found = view.query(
        "SELECT origin FROM versions INDEXED BY versions_by_origin WHERE origin IN"
        " (SELECT value FROM json_each(?)) AND valid_from > origin AND valid_from <= ?",
        (str([event.position for event in events]), view.position),
    )
    altered, reasons = {origin for (origin,) in found}, dict[str, str]()
    for event in events:
        kind = TYPES[event.type].RECORD if event.readable else None
        if event.erased:
            reasons[event.id] = "erased"
        elif kind and (event.position in altered or "valid_for" in event.details):
            record = view.record_at(kind, event.position)
            if (status := getattr(record, "status", "")) in ("superseded", "retracted"):
                reasons[event.id] = status
            elif (expiry := getattr(record, "expires_at", None)) and expiry <= view.now:
                reasons[event.id] = "expired"
    return reasons | cancelled(view, events)


def cancelled(view: View, events: Sequence[Event]) -> dict[str, str]:
    """The events whose chains are cancelled, in the form that `obsolete` gives.

    A join's expiry is never among them, since the join may have parts from other chains.
    """
    if not view.is_used(Cancellation, ""):
        return {}
    wanted = (event for event in events if event.type != JoinExpired.TYPE)
    return {event.id: CANCELLED for event in wanted if is_cancelled(view, chain_of(event))}


def everyone(view: View, kind: type[Record] = Subscription) -> list[str]:
    """Every name under which a subscription, or a record of another kind, was ever filed.

    Each name has many versions, so this seeks from one name to the next instead of scanning.
    """
    names = [""]
    sql = "SELECT slot FROM versions WHERE kind = ? AND slot > ? ORDER BY slot LIMIT 1"
    while found := view.query(sql, (kind._KIND, names[-1])):
        names.append(found[0][0])
    return names[1:]
