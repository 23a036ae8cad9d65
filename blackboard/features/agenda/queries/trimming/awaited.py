"""Keeping the events that a call may yet wait for.

A wait looks back as far as the event that woke its call, and nothing says beforehand what a handler
will wait for. So from an agent's oldest unfinished event on, a trim keeps two kinds of event: those
that match a pattern which the agent has waited for before, and publications from outside that no
agent subscribes to.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from blackboard.features.agenda.model import parking, waits
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.model.waits import WaitStarted
from blackboard.features.agenda.model.webhooks import WEBHOOK_PREFIX
from blackboard.features.agenda.queries import news
from blackboard.features.agenda.queries.arrivals import by_pattern
from blackboard.features.agenda.queries.chain_list import held_parts, serial_call
from blackboard.features.agenda.queries.sql import FACT, OF_TYPE
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.triggers import positions_of
from blackboard.features.observations.model import EventPublished
from blackboard.kernel.index.trimming.plan import Plan
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import name, short

_REMEMBERED = 20
"""How many of an agent's latest patterns outlast a trim. Each does so by its last wait staying."""
_WAITS = f"(SELECT position, last, facts FROM {OF_TYPE} AND readable) e"
_PATTERNS = f"""SELECT c.author, {FACT("e", "on")}, max(e.position) FROM {_WAITS}
    CROSS JOIN commits c ON c.last = e.last WHERE {FACT("e", "kind")} = '{waits.EVENT}'
    AND {FACT("e", "on")} IS NOT NULL GROUP BY 1, 2 ORDER BY 3 DESC"""
_SUBJECTS = f"""SELECT e.position, v.valid_from FROM {_WAITS}
    CROSS JOIN events subject INDEXED BY events_by_id ON subject.id = {FACT("e", "subject")}
    CROSS JOIN versions v INDEXED BY versions_by_origin ON v.origin = subject.position
    WHERE {FACT("e", "kind")} = '{waits.RECORD}' AND v.valid_to > e.position"""
_EVENTS = """SELECT position, iif(bookkeeping, type, topic), bookkeeping FROM events NOT INDEXED
    WHERE position > ? AND position <= ? ORDER BY 1"""
_FROM_OUTSIDE = f"""SELECT e.position, e.topic FROM (
        SELECT position, last, topic, id FROM {OF_TYPE} AND position > ?2 AND position <= ?3) e
    CROSS JOIN commits c ON c.last = e.last WHERE c.cause IS NULL ORDER BY 1"""


def keep(plan: Plan, tracker: TriggerTracker, unhandled: Mapping[str, Collection[int]]) -> None:
    view, book = plan.view, tracker.waits
    book.update(view, unhandled.keys(), view.now)
    plan.hold(positions_of(view, [each.answer for each in book.due.values() if each.answer]))
    plan.tie(view.query(_SUBJECTS, [WaitStarted.TYPE]))  # it is given as it was when settled
    patterns: dict[str, dict[str, int]] = defaultdict(dict)
    for agent, pattern, latest in view.query(_PATTERNS, [WaitStarted.TYPE]):
        patterns[agent][pattern] = latest
    since, starts = dict[str, tuple[int, str]](), []
    for seen in tracker.subscriptions:
        if seen.name.startswith(WEBHOOK_PREFIX) or seen._is_withdrawn():
            continue
        own = patterns[seen.name]
        plan.hold([*own.values()][:_REMEMBERED])
        coming = [*unhandled[seen.name], *positions_of(view, serial_call(view, seen))]
        starts += [(min(coming), seen.name)] if coming else []
        if own and (unfinished := [*coming, *held_parts(view, seen), *_parked(view, seen)]):
            start = min(unfinished), seen.name
            since |= {pattern: min(start, since.get(pattern, start)) for pattern in own}
    kept: dict[tuple[int, str], set[int]] = defaultdict(set)
    for start, position in _matching(plan, since):
        kept[start].add(position)
    if starts:
        kept[min(starts)].update(_unheard(plan, tracker.subscriptions, min(starts)[0]))
    for (first, agent), positions in kept.items():
        plan.hold(positions)
        plan.notes += [_note(view, agent, first, len(positions))] if positions else []


def _parked(view: View, seen: Subscription) -> list[int]:
    rows = news.filed(view, Parked, parking.slot(seen.name))
    parked = view.records_at(Parked, [row.position for row in rows])
    return positions_of(view, [id for each in parked for id in (each.event, *each.partners)])


def _matching(
    plan: Plan, since: Mapping[str, tuple[int, str]]
) -> Iterator[tuple[tuple[int, str], int]]:
    """The events that match each pattern after its start in `since`, each with that start."""
    if not since:
        return
    found = plan.view.query(_EVENTS, (min(since.values())[0], plan.through))
    matched = by_pattern([(at, topic) for at, topic, is_quiet in found if not is_quiet], [[*since]])
    matches = [(pattern, at) for pattern, positions in matched.items() for at in positions]
    matches += [(type, at) for at, type, is_quiet in found if is_quiet and type in since]
    yield from ((since[pattern], at) for pattern, at in matches if at > since[pattern][0])


def _unheard(plan: Plan, subscriptions: Sequence[Subscription], after: int) -> set[int]:
    """The publications after a position that have no cause, and that no agent subscribes to."""
    found = plan.view.query(_FROM_OUTSIDE, (EventPublished.TYPE, after, plan.through))
    heard = by_pattern(found, [each.on for each in subscriptions])
    return {position for position, _ in found}.difference(*heard.values())


def _note(view: View, agent: str, first: int, count: int) -> str:
    id = short(view.events_at([first])[0].id)
    return (
        f"{name(agent)} has not finished with {id}, and may yet wait for what followed it, so "
        f"{count:,} more {'event stays' if count == 1 else 'events stay'}. If that work is no "
        f"longer wanted, end it with `chains cancel {id}`."
    )
