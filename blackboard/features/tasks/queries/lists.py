"""Listing tasks. A claim whose lease has ended by the view's clock counts as no claim."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from blackboard.features.tasks.model import claims
from blackboard.features.tasks.model.tasks import (
    AWAITING,
    BLOCKED,
    CLAIMED,
    DEFERRED,
    FAILED,
    READY,
    Task,
    named,
)
from blackboard.kernel.index import recent, selections, tables
from blackboard.kernel.index.selections import Selection, field
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import iso

from .filters import LABELLED, LOOKED_UP, PARENT, rare_label, with_labels
from .standings import BY_STATUS, DEFERRED_UNTIL, ERASED, TIMED

_CHILDREN = """SELECT v.origin FROM links l INDEXED BY links_by_target CROSS JOIN versions v
    ON v.kind = 'task' AND v.valid_from = l.origin
    WHERE relation = 'parent' AND target = ?5 AND +l.origin <= ?1"""
"""Without the `+`, SQLite may read every task's versions once for each child."""


def ready(view: View, labels: Sequence[str], agent: str | None = None) -> Selection[Task]:
    """The tasks that can be claimed, best first, except any that `agent` is the approver of.

    They are those filed as ready, those whose lease or request for approval has run out, and
    deferred ones whose time has come. Current versions are selected apart from replaced ones, so
    that the index gives them in order.
    """
    args: list[Any] = [view.position, view.now.timestamp()]
    lead, table = "", "versions INDEXED BY versions_by_slot"
    if label := rare_label(view, labels):
        args.append(label)
        lead, table = LOOKED_UP.format(LABELLED.format(len(args))), "looked_up"
    source = f"FROM {table} WHERE kind = 'task' AND valid_from <= ?1{with_labels(labels, args)}"
    source += f" AND NOT {ERASED}"
    if agent:
        args.append(agent)
        source += f" AND {field('approver')} IS NOT ?{len(args)}"
    come = f"-coalesce({field('priority')}, 0) {source} AND slot = '{DEFERRED}' AND rank <= ?2"
    sql = f"""{lead}
        SELECT origin, rank {source} AND slot = '{READY}' AND valid_to = {tables.OPEN}
        UNION ALL SELECT origin, rank {source} AND slot = '{READY}'
            AND valid_to > ?1 AND valid_to < {tables.OPEN}
        UNION ALL SELECT origin, -coalesce({field("priority")}, 0) {source} AND {TIMED}
            AND valid_to > ?1 AND rank <= ?2 AND NOT coalesce({field("waiting_on")}, 0)
            AND {DEFERRED_UNTIL} <= ?2
        UNION ALL SELECT origin, {come} AND valid_to = {tables.OPEN}
        UNION ALL SELECT origin, {come} AND valid_to > ?1 AND valid_to < {tables.OPEN}
        ORDER BY 2, 1"""
    return Selection(view, sql, args, partial(view.records_at, Task))


def listed(
    view: View, status: str | None, holder: str | None, parent: str | None, labels: Sequence[str]
) -> Selection[Task]:
    args: list[Any] = [view.position, view.now.timestamp(), status, holder, parent]
    tests = BY_STATUS.get(status, "slot = ?3")
    tests += f" AND {BY_STATUS[CLAIMED]} AND {field('holder')} = ?4" if holder else ""
    tests += f" AND {f'origin IN ({_CHILDREN}) AND {PARENT} = ?5' if parent else '?5 IS NULL'}"
    tests += with_labels(labels, args)
    table = "versions INDEXED BY versions_by_origin" if parent else "versions"
    sql = (
        f"SELECT origin FROM {table} WHERE kind = 'task' AND valid_from <= ?1 AND valid_to > ?1"
        f" AND {tests} ORDER BY origin"
    )
    return Selection(view, sql, args, partial(view.records_at, Task))


def why_none(view: View, labels: Sequence[str]) -> str:
    """Why no task is ready."""
    reasons = []
    if labels and (others := ready(view, ()).count()):
        reasons.append(f"{others} ready without the labels {', '.join(labels)}")
    for slot in (CLAIMED, AWAITING, BLOCKED, FAILED):
        tasks = selections.slot(view, Task, slot)
        for task in tasks.first(1):
            detail = f" by {task.holder or task.approver}" if slot != FAILED else ""
            if slot == BLOCKED:
                detail = f", which waits for {claims.waits_for(view, task)}"
            elif task._is_deferred(view.now):
                detail += f", which is deferred until {iso(task.not_before)}"
            what = slot.replace("_", " ")
            reasons.append(f"{tasks.count()} {what}, such as {named(task)}{detail}")
    for task in view.filed(Task, READY, 1):
        if not task.title:
            reasons.append(f"{task.id[:8]} was erased, so give it a title or cancel it")
    later = f"{recent.in_slot('?3', 'rank > ?4')} ORDER BY 2, 1 LIMIT 1"
    for task in recent.found(view, Task, later, DEFERRED, view.now.timestamp()):
        reasons.append(f"the next deferred one is {named(task)}, until {iso(task.not_before)}")
    return f"No task is ready: {'; '.join(reasons) or 'none is open'}."
