"""Listing chains. Their statuses come from what is unfinished on the whole board."""

import json
from collections.abc import Collection, Iterator, Sequence, Set

from blackboard.features.agenda.model import parking
from blackboard.features.agenda.model.activations import RUNNING, WAITING, Activation, open_slot
from blackboard.features.agenda.model.cancellations import CANCELLED
from blackboard.features.agenda.model.chains import DONE, Chain
from blackboard.features.agenda.model.joins import JoinAdvanced
from blackboard.features.agenda.model.parking import PARKED, QUEUED, Parked
from blackboard.features.agenda.model.subscriptions import Subscription, SubscriptionDeclared
from blackboard.features.approvals.model import PENDING
from blackboard.features.tasks.model.tasks import AWAITING, BLOCKED, CLAIMED, DEFERRED, READY
from blackboard.kernel.index import selections
from blackboard.kernel.index.lifetimes import valid
from blackboard.kernel.index.selections import Selection, field
from blackboard.kernel.index.tables import ERASED
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import TRIGGER

from . import news, pending
from .chain_status import events_of, is_passed_over
from .chain_totals import summaries
from .joins import OPEN_JOINS
from .sql import IN_TYPE_INDEX, column
from .tracker import TriggerTracker
from .triggers import positions_of

TAKES = f"relation IN ('{TRIGGER}', '{parking.OF_EVENT}')"
"""Tests for a link from a call, or from a parked record, to its event."""
_ROOTS = """SELECT CASE WHEN c.root IS NULL THEN e.position
        ELSE (SELECT min(position) FROM events WHERE id = c.root) END
    FROM ({}) f CROSS JOIN events e ON {} CROSS JOIN commits c ON c.last = e.last"""
_OF_POSITIONS = _ROOTS.format("SELECT value FROM json_each(?)", "e.position = f.value")
_TAKEN = _ROOTS.format(
    f"""SELECT DISTINCT target AS id FROM links INDEXED BY links_by_target
    WHERE {TAKES} AND origin <= ?1
    UNION ALL SELECT json_extract(CAST(facts AS TEXT), '$.event') FROM events
    WHERE type = '{JoinAdvanced.TYPE}' AND {IN_TYPE_INDEX} AND position <= ?1""",
    "e.id = f.id",
)
_FILED = """FROM versions INDEXED BY versions_by_slot
    WHERE valid_from <= ?1 AND valid_to > ?1 AND kind ="""
_CANCELLED = f"SELECT slot {_FILED} 'cancellation' AND slot IS NOT NULL"
_CANCELLATION = f"(SELECT min(origin) {_FILED} 'cancellation' AND slot = r.id)"
_EACH_ROOT = "FROM json_each(?2) f CROSS JOIN events r ON r.position = f.value"
_CANCELLED_AMONG = f"SELECT r.position {_EACH_ROOT} WHERE {_CANCELLATION}"
_STARTS = f"""SELECT r.position, coalesce(
    (SELECT min(origin) FROM links INDEXED BY links_by_target
        WHERE {TAKES} AND target = r.id AND origin <= ?1),
    (SELECT min(origin) FROM commits c INDEXED BY commits_by_root
        CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
        CROSS JOIN links INDEXED BY links_by_target ON {TAKES} AND target = e.id AND origin <= ?1
        WHERE c.root = r.id),
    {_CANCELLATION}) {_EACH_ROOT}"""
_IN_SLOTS = "SELECT origin FROM versions INDEXED BY versions_by_slot WHERE"
_ASKING = f"kind = 'approval' AND slot = '{PENDING}'"
_TO_DO = f"kind = 'task' AND slot IN {READY, BLOCKED, DEFERRED, CLAIMED, AWAITING}"
_OPEN_WORK = f"""{_IN_SLOTS} {valid(_ASKING, "?1")} AND rank > ?2
    UNION ALL {_IN_SLOTS} {valid(_TO_DO, "?1")}"""
_HELD = f"""SELECT e.position FROM (
        SELECT {field("parts")} AS parts {OPEN_JOINS} AND slot > ?2 || char(10)
        AND slot < ?2 || char(11) AND origin > ?3 AND {field("timed_out")} IS NOT 1) j
    CROSS JOIN json_each(j.parts) p CROSS JOIN events e ON e.id = p.value
    WHERE p.key IN (SELECT value FROM json_each(?4)) AND e.fate != {ERASED}"""


class _Roots(Selection[Chain]):
    """A selection of chains. Its `args` are their roots' positions, and it has no SQL."""

    def positions(self, offset: int = 0, limit: int | None = None) -> list[int]:
        return list(self.args[offset : None if limit is None else offset + limit])

    def count(self) -> int:
        return len(self.args)


def listed(view: View, status: str | None, tracker: TriggerTracker) -> Selection[Chain]:
    taken = set[int]()
    if status in (None, DONE, WAITING):
        taken.update(filter(None, column(view, _TAKEN, view.position)))
    statuses = unfinished(view, tracker, taken) | dict.fromkeys(cancelled(view), CANCELLED)
    roots = taken.union(statuses)
    chosen = sorted(root for root in roots if status in (None, statuses.get(root, DONE)))

    def load(positions: Sequence[int]) -> list[Chain]:
        events = view.events_at(positions)
        by_id = {event.id: statuses.get(event.position, DONE) for event in events}
        return summaries(view, events, by_id)

    return _Roots(view, "", chosen, load)


def cancelled(view: View) -> set[int]:
    """The positions of the cancelled chains' roots."""
    return roots_of(view, positions_of(view, column(view, _CANCELLED, view.position)))


def unfinished(
    view: View, tracker: TriggerTracker, taken: Set[int] = frozenset()
) -> dict[int, str]:
    """The status of each chain that is running, parked or waiting, by its root's position.

    Open tasks and approvals count only in chains that have started, or whose roots are `taken`.
    """
    events = unfinished_events(view, tracker)
    open_work = roots_of(view, column(view, _OPEN_WORK, view.position, view.now.timestamp()))
    found = dict.fromkeys([*open_work & taken, *starts_of(view, open_work - taken)], WAITING)
    for status, positions in events.items():
        found |= dict.fromkeys(roots_of(view, positions), status)
    stopped = cancelled_among(view, found)
    return {root: status for root, status in found.items() if root not in stopped}


def unfinished_events(view: View, tracker: TriggerTracker) -> dict[str, set[int]]:
    """The positions of the events that make their chains waiting, parked or running."""
    tracker.prospects(view)
    # Only reading shows which events lack a join's subject. It also moves a kept tracker past
    # the events that have been handled, which it would otherwise look through at every call.
    for backlog in tracker.backlogs.values():
        backlog.read_all(view)
    events: dict[str, set[int]] = {status: set() for status in (WAITING, PARKED, RUNNING)}
    unhandled = pending.unhandled(view, tracker)
    for seen in tracker.subscriptions:
        left, put_down = tracker.offered(unhandled[seen.name]), set[int]()
        if seen.join and seen.name in tracker.searches:
            left -= {e.position for e in view.events_at([*left]) if is_passed_over(seen, e)}
        if rows := news.filed(view, Activation, open_slot(seen.name)):
            waits = (row for row in rows if row.changes.status == WAITING)
            put_down.update(positions_of(view, [id for r in waits for id in r.facts.triggers]))
        left.update(positions_of(view, [*serial_call(view, seen), *_parked(view, seen, QUEUED)]))
        events[RUNNING] |= left - put_down
        events[PARKED].update(positions_of(view, [*_parked(view, seen, PARKED)]))
        events[WAITING].update(put_down, held_parts(view, seen))
    return events


def waiting_for_quotas(view: View, tracker: TriggerTracker) -> int:
    """How many calls are waiting for a quota, whatever the status of their chains."""
    return pending.waiting_on_quotas(view, [seen.name for seen in tracker.subscriptions]).total()


def cancelled_among(view: View, roots: Collection[int]) -> set[int]:
    return set(column(view, _CANCELLED_AMONG, view.position, json.dumps([*roots])))


def starts_of(view: View, roots: Collection[int]) -> dict[int, int]:
    """By root: the position of its chain's first call, parking or cancellation, if it has any."""
    found = view.query(_STARTS, (view.position, json.dumps([*roots])))
    return {root: start for root, start in found if start}


def serial_call(view: View, seen: Subscription) -> list[str]:
    """The events of a serial agent's unfinished call or complete join.

    The cursor does not show these, since it may have passed them already.
    """
    id = seen.activation or seen.open_call
    call = view.record(Activation, id) if id else None
    return [*seen.joined, *(call.triggers if call else ())]


def _parked(view: View, seen: Subscription, status: str) -> Iterator[str]:
    for each in view.filed(Parked, parking.slot(seen.name, status)):
        yield from events_of(each)


def held_parts(view: View, seen: Subscription) -> list[int]:
    """The positions of the events in an agent's unfinished joins.

    Joins from before a change of `join_by` or `partition_by` can never finish, and are left out.
    """
    if not seen.join:
        return []
    since, declared = view.position, selections.events(view, types=[SubscriptionDeclared.TYPE])
    for event in reversed(declared.load(declared.positions())):
        if event.details.get("name") == seen.name:
            by = event.details.get("join_by"), event.details.get("partition_by")
            if _subjects(*by) != _subjects(seen.join_by, seen.partition_by):
                break
            since = event.position
    return column(view, _HELD, view.position, seen.name, since, json.dumps(seen.join))


def _subjects(join_by: str | None, partition_by: str | None) -> object:
    return join_by, partition_by or join_by


def roots_of(view: View, positions: Collection[int]) -> set[int]:
    return set(filter(None, column(view, _OF_POSITIONS, json.dumps(sorted(positions)))))
