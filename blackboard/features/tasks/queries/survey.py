"""The console's counts and lists of tasks. Their cost does not grow with the finished work."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from blackboard.features.tasks.model.tasks import (
    AWAITING,
    BLOCKED,
    CANCELLED,
    CLAIMED,
    DEFERRED,
    DONE,
    FAILED,
    OPEN,
    READY,
    Task,
)
from blackboard.kernel.index import tables
from blackboard.kernel.index.lifetimes import since_replaced, valid
from blackboard.kernel.index.recent import FACTS
from blackboard.kernel.index.selections import Selection, field
from blackboard.kernel.index.view import View

from .filters import LABELLED, LOOKED_UP, PARENT, with_labels
from .standings import BY_STATUS, STANDING, UNFINISHED

ALL, OVERDUE, LAPSED = "all", "overdue", "lapsed"
LIVE, FINISHED = (FAILED, AWAITING, CLAIMED, READY, BLOCKED, DEFERRED), (CANCELLED, DONE)
"""Each task has one of these standings. Lists give them in this order."""
MOST_COUNTED = 1000
"""Done tasks, and cancelled ones, are counted only so far. One more stands for any number more."""

_CHANGED = "json_extract(CAST(changes AS TEXT), '$.{}')"
_TESTS = {
    UNFINISHED: BY_STATUS[UNFINISHED],
    **{each: f"{STANDING} = '{each}'" for each in (*LIVE, *FINISHED)},
    OPEN: BY_STATUS[OPEN],
    OVERDUE: f"""slot NOT IN {FINISHED}
        AND julianday({_CHANGED.format("due")}) < julianday(?2, 'unixepoch')""",
    LAPSED: f"slot = '{CLAIMED}' AND rank <= ?2",
    ALL: "TRUE",
}
STATUSES = tuple(_TESTS)
_URGENCY = " ".join(f"WHEN '{each}' THEN {n}" for n, each in enumerate((*LIVE, *FINISHED)))
_ORDER = f"CASE {STANDING} {_URGENCY} END, -coalesce({field('priority')}, 0), origin"
_BY_SLOT = "FROM versions INDEXED BY versions_by_slot WHERE"
_IN = "kind = 'task' AND slot = '{}'".format
_IS_LIVE = valid(f"kind = 'task' AND slot IN {LIVE}", "?1")

_CHILDREN = "SELECT origin AS given FROM links WHERE relation = 'parent' AND target = ?{}"
_POSITION = "SELECT (SELECT min(position) FROM events WHERE id = {}) AS given"
_WITH_IDS = f"{_POSITION.format('value')} FROM json_each(?{{}})"
_DEPENDANTS = f"""{_POSITION.format("json_extract(link, '$.task')")} FROM (
    SELECT {FACTS} AS link FROM versions INDEXED BY versions_by_slot
    WHERE kind = 'task_link' AND slot = ?{{}} AND valid_from <= ?1 AND valid_to > ?1
) WHERE json_extract(link, '$.relation') IS NOT 'child'"""


@dataclass(frozen=True)
class Wanted:
    """Which tasks. Give at most one of `parent`, `after` and `ids`."""

    status: str = UNFINISHED
    holder: str | None = None
    label: str | None = None
    parent: str | None = None
    after: str | None = None
    """Only those that depend on this task."""
    ids: Sequence[str] | None = None


class Sketch(NamedTuple):
    """As much of a task as a graph's shape needs."""

    position: int
    id: str
    standing: str
    parent: str | None
    depends_on: list[str]


def listed(view: View, wanted: Wanted) -> Selection[Task]:
    """The wanted tasks, most pressing first. A scan of finished tasks gives the newest first."""
    args = _args(view)
    lead, arms = _rows(view, wanted, args)
    if lead or wanted.status not in (*FINISHED, ALL):
        sql = f"{lead} SELECT origin {arms[0]} ORDER BY {_ORDER}"
    else:
        sql = f"{' UNION ALL '.join(f'SELECT origin {arm}' for arm in arms)} ORDER BY 1 DESC"
    return Selection(view, sql, args, partial(view.records_at, Task))


def counts(view: View, wanted: Wanted) -> dict[str, int]:
    """How many tasks each of `STATUSES` would give, with the other filters as they are."""
    args = _args(view)
    lead, arms = _rows(view, replace(wanted, status=ALL), args)
    sums = ", ".join(f"total({_TESTS[each]})" for each in (OVERDUE, LAPSED))
    found = dict.fromkeys(STATUSES, 0)
    grouped = f"{lead} SELECT {STANDING}, count(*), {sums} {arms[0]} GROUP BY 1"
    for name, count, overdue, lapsed in view.query(grouped, args):
        found[name] = count
        found[OVERDUE] += int(overdue)
        found[LAPSED] += int(lapsed)
    for name in FINISHED if len(arms) > 1 else ():
        found[name] = len(listed(view, replace(wanted, status=name)).positions(0, MOST_COUNTED + 1))
    for name, parts in (
        (OPEN, (READY, BLOCKED, DEFERRED)),
        (UNFINISHED, LIVE),
        (ALL, LIVE + FINISHED),
    ):
        found[name] = sum(found[each] for each in parts)
    return found


def least(found: dict[str, int], status: str) -> tuple[int, bool]:
    """The number to show for a status in `counts`, and whether the true number is higher."""
    over = [each for each in FINISHED if status in (each, ALL) and found[each] == MOST_COUNTED + 1]
    return found[status] - len(over), bool(over)


def sketches(view: View, wanted: Wanted, most: int) -> list[Sketch]:
    """The first `most` tasks of `listed`, without their content."""
    chosen = listed(view, wanted).positions(0, most)
    sql = f"""{LOOKED_UP.format("SELECT value AS given FROM json_each(?3)")}
        SELECT origin, (SELECT id FROM events WHERE position = origin), {STANDING},
        {PARENT}, {_CHANGED.format("depends_on")} FROM looked_up"""
    rows = view.query(sql, [*_args(view), json.dumps(chosen)]) if chosen else []
    found = {
        position: Sketch(position, id, stands, parent, json.loads(needs) if needs else [])
        for position, id, stands, parent, needs in rows
    }
    return [found[position] for position in chosen]


def _args(view: View) -> list[Any]:
    return [view.position, view.now.timestamp()]


def _rows(view: View, wanted: Wanted, args: list[Any]) -> tuple[str, list[str]]:
    """A WITH clause, if the tasks can be looked up one by one, and FROM clauses that give them.

    Finished tasks come from the index in order, each slot by itself, so that a limit ends the scan.
    """
    status = wanted.status
    tests = f"?2 NOT NULL AND {_TESTS[status]}"
    tests += with_labels([wanted.label] if wanted.label else [], args)
    if wanted.holder:
        args.append(wanted.holder)
        tests += f" AND {BY_STATUS[CLAIMED]} AND {field('holder')} = ?{len(args)}"
    if wanted.parent:
        args.append(wanted.parent)
        tests += f" AND {PARENT} = ?{len(args)}"
    if source := _few(view, wanted):
        args.append(source[1])
        lead = LOOKED_UP.format(source[0].format(len(args)))
        return lead, [f"FROM looked_up WHERE {tests}"]
    live = f"{_BY_SLOT} {_IS_LIVE} AND {tests}"
    finished = [
        f"{source} AND {tests}"
        for slot in FINISHED
        if status in (slot, ALL) and not wanted.holder
        for source in (
            f"{_BY_SLOT} {_IN(slot)} AND valid_to = {tables.OPEN} AND rank = 0"
            " AND origin <= ?1 AND valid_from <= ?1",
            since_replaced(_IN(slot), "?1"),
        )
    ]
    return "", finished if finished and status != ALL else [live, *finished]


def _few(view: View, wanted: Wanted) -> tuple[str, str] | None:
    """If a filter leaves few enough tasks to look up, a query for `LOOKED_UP` and its argument."""
    if wanted.ids is not None:
        return _WITH_IDS, json.dumps(wanted.ids)
    if wanted.after:
        return _DEPENDANTS, wanted.after

    def is_rare(sql: str, name: str) -> bool:
        return not view.query(f"{sql.format(1)} LIMIT 1 OFFSET {MOST_COUNTED}", [name])

    if wanted.parent and (wanted.status in (*FINISHED, ALL) or is_rare(_CHILDREN, wanted.parent)):
        return _CHILDREN, wanted.parent
    if wanted.label and not wanted.holder and is_rare(LABELLED, wanted.label):
        return LABELLED, wanted.label
    return None
