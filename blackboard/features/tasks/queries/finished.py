"""What a trim may take: done and cancelled tasks with all their parts, and claims' renewals."""

from collections.abc import Iterator

from blackboard.features.approvals.model import PENDING, Approval
from blackboard.features.tasks.model.checkpoints import Checkpoint
from blackboard.features.tasks.model.claims import TaskStep
from blackboard.features.tasks.model.tasks import (
    CANCELLED,
    CLAIMED,
    DONE,
    Task,
    TaskLink,
    TaskNote,
    satisfies,
)
from blackboard.kernel.index.recent import FACTS
from blackboard.kernel.index.selections import field
from blackboard.kernel.index.tables import ERASED, OPEN
from blackboard.kernel.index.trimming.plan import Plan
from blackboard.kernel.index.view import OLD_ID, View

_FACT = "json_extract(CAST(e.facts AS TEXT), '$.{}')".format
_POSITION = "(SELECT min(position) FROM events WHERE id = {})".format
_MAY_BE_IMPORTED = f"""(origin IN (SELECT origin FROM links WHERE relation = '{OLD_ID}')
    OR (SELECT fate FROM events WHERE position = origin) = {ERASED})"""
_CLOSED = f"""SELECT origin, slot, {_MAY_BE_IMPORTED}, {_POSITION(field("parent"))} FROM versions
    WHERE kind = 'task' AND slot IN ('{DONE}', '{CANCELLED}') AND valid_to = {OPEN}"""
_IS_BARE_RENEWAL = "({0}.type = 'task.renewed' AND {0}.content IS NULL)".format
_OWN_CHANGES = f"""SELECT v.origin, v.valid_from FROM versions v
    CROSS JOIN events e ON e.position = v.valid_from LEFT JOIN events n ON n.position = v.valid_to
    WHERE v.kind = 'task' AND v.valid_from <= ?
    AND (v.slot = '{CLAIMED}' OR coalesce({_FACT("task")}, {_FACT("subject")})
        = (SELECT id FROM events WHERE position = v.origin))
    AND ({_IS_BARE_RENEWAL("e")} AND {_IS_BARE_RENEWAL("n")}) IS NOT 1"""
"""Each task with each event that is about it. Of several renewals in a row, only the last counts.

An event about another task is left out, even if it changed how many this one waits for.
"""
_PARTS = """SELECT {}, origin FROM versions v CROSS JOIN events e ON e.position = v.origin
    WHERE kind = ? AND valid_from = origin AND origin <= ? AND {}"""
_LINKS = f"""SELECT origin, {_POSITION(_FACT("task"))}, {_POSITION("slot")}, {_FACT("relation")}
    FROM versions v CROSS JOIN events e ON e.position = v.origin
    WHERE kind = 'task_link' AND valid_from = origin AND origin <= ?"""
_SETTLED = f"""SELECT origin FROM versions WHERE kind = 'approval' AND valid_to = {OPEN}
    AND slot != '{PENDING}' AND json_extract({FACTS}, '$.kind') = 'task'"""
_CLAIMS = f"""SELECT DISTINCT t.origin, c.run FROM versions t
    CROSS JOIN versions v INDEXED BY versions_by_origin ON v.origin = t.origin AND v.kind = 'task'
    CROSS JOIN events e ON e.position = v.valid_from CROSS JOIN commits c ON c.last = e.last
    WHERE t.kind = 'task' AND t.valid_to = {OPEN} AND t.slot NOT IN ('{DONE}', '{CANCELLED}')
    AND e.type = 'task.claimed' AND c.run IS NOT NULL"""


def closed_tasks(plan: Plan) -> None:
    """Let a trim take done and cancelled tasks.

    A failed task stays, because it can be retried. An imported task stays, because the next import
    would add it again.
    """
    view = plan.view
    closed = view.query(_CLOSED)
    going = {origin: parent for origin, _, imported, parent in closed if not imported}
    plan.release(Task, going)
    plan.forget_versions(Task)
    plan.tie(view.query(_OWN_CHANGES, [plan.through]))
    plan.release(Approval, (origin for (origin,) in view.query(_SETTLED)))
    for kind, fact, test in (
        (TaskNote, "task", "TRUE"),
        (TaskStep, "task", "TRUE"),
        (Checkpoint, "work", _FACT("on_task")),
    ):
        parts = view.query(_PARTS.format(_POSITION(_FACT(fact)), test), (kind._KIND, plan.through))
        plan.release(kind, (part for task, part in parts if task))
        plan.tie(parts)
    # A closed task that stays must not keep the whole chain of work that came before it.
    statuses = {origin: status for origin, status, *_ in closed}
    links = view.query(_LINKS, [plan.through])
    plan.release(TaskLink, (link for link, *_ in links))
    plan.loosen(going)
    plan.tie((task, parent) for task, parent in going.items() if parent)
    plan.loosen(
        link
        for link, task, on, relation in links
        if task in going and (on is None or satisfies(statuses.get(on, ""), relation))
    )
    if held := sum(origin <= plan.through for origin, _, imported, _ in closed if imported):
        plan.notes.append(
            f"Closed tasks that were imported or erased stay, so that no import brings them back: "
            f"{held:,}."
        )


def claims_on_open_work(view: View) -> Iterator[tuple[int, str]]:
    """Each task that is neither done nor cancelled, by position, with each run that has held it."""
    yield from view.query(_CLAIMS)
