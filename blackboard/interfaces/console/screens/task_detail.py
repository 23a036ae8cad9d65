"""One task in full, for its record's screen."""

from collections.abc import Callable

import htpy as h
from htpy import Node

from blackboard import Task
from blackboard.features.tasks.model.tasks import AWAITING
from blackboard.features.tasks.queries import progress, survey
from blackboard.features.tasks.queries.survey import Wanted
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.visit import Visit, address

from . import task_parts, task_work

_ROWS = 10


def task_panels(visit: Visit, task: Task) -> Node:
    """A panel with nothing to show is left out. A token limited by topic gets only the first."""
    stored = task_parts.named(visit, task.id)
    if visit.token.topics:
        return parts.panel("Task", lambda: _facts(visit, stored))
    graph = h.a(href=address("/tasks", tab="graph", id=task.id))["See it in the graph"]
    lists: dict[str, Callable[[], Node]] = {
        "Depends on": lambda: _related(visit, "needs", Wanted(survey.ALL, ids=task.depends_on)),
        "Subtasks": lambda: _related(visit, "subtasks", Wanted(survey.ALL, parent=task.id)),
        "Needed by": lambda: _related(visit, "needed", Wanted(survey.ALL, after=task.id)),
        "Checkpoints": lambda: _checkpoints(visit, task),
        "Steps": lambda: _steps(visit, task),
        "Notes": lambda: _notes(visit, task),
        "Files that its holder has reserved": lambda: _reservations(visit, stored),
    }
    drawn = {title: parts.guarded(draw) for title, draw in lists.items()}
    return [
        parts.panel(
            "Task",
            lambda: [
                _facts(visit, stored),
                parts.actions(*task_parts.buttons(visit, stored, every=True)),
            ],
            graph,
        ),
        [_panel(title, body) for title, body in drawn.items() if body],
    ]


def _panel(title: str, body: Node) -> Node:
    return parts.panel(title, lambda: body)


def _facts(visit: Visit, stored: Task) -> Node:
    task = stored._as_of(visit.view.now)
    parent = (
        visit.view.record(Task, task.parent) if task.parent and not visit.token.topics else None
    )
    awaits = task.status == AWAITING
    return parts.facts(
        {
            "Status": task_parts.badges(visit, task),
            "Holder": task_parts.lease(visit, stored),
            "Holder's run": values.run(task.holder_run),
            "Approval": task_parts.verdict(task) if awaits else None,
            "Approver": None if awaits else task.approver and h.bdi[task.approver],
            "Reason": values.text(task.reason),
            "Description": values.text(task.description),
            "Done when": [
                h.ul(".task-criteria")[[h.li[values.text(each)] for each in task.acceptance]]
            ]
            * bool(task.acceptance),
            "Summary": values.text(task.summary),
            "Evidence": values.refs(task.evidence) if task.evidence else None,
            "Branch": task.branch and h.code[task.branch],
            "Commit": task.commit and h.code[task.commit],
            "Closed": [values.when(task.closed_at), " by ", values.agent(task.closed_by)]
            if task.closed_at
            else None,
            "Part of": task_parts.link(parent) if parent else values.ref(task.parent),
            "Not before": values.when(task.not_before),
            "Due": values.when(task.due),
            "Priority": f"{task.priority:.12g}" if task.priority else None,
            "Labels": h.span(".spaced")[task_parts.labels(task)] if task.labels else None,
            "Metadata": values.data(task.metadata) if task.metadata else None,
            "Attempts": f"{task.attempts:,}" if task.attempts else None,
        }
    )


def _related(visit: Visit, name: str, wanted: Wanted) -> Node:
    found = survey.counts(visit.view, wanted)
    if not found[survey.ALL]:
        return None
    return task_parts.listing(
        visit, wanted, "No more.", found=found, cursor=f"{name}_cursor", size=_ROWS
    )


def _checkpoints(visit: Visit, task: Task) -> Node:
    if not (heads := progress.heads_of(visit.view, task)):
        return None
    verbs, cursor = visit.board.checkpoints, "checkpoints_cursor"
    history = verbs.history(task.id, **visit.page(cursor, _ROWS))
    every = [
        h.summary[f"All {history.total:,}, oldest first"],
        task_work.checkpoint_table(visit, history, "No more."),
        paging.of_verb(visit, history, "checkpoint", cursor),
    ]
    return [
        len(heads) > 1 and h.p(".warn")[f"The work has forked: {len(heads)} of these are current."],
        task_work.checkpoint_table(visit, heads, None),
        history.total > len(heads) and h.details(open=bool(visit[cursor]), data_key="all")[every],
    ]


def _steps(visit: Visit, task: Task) -> Node:
    page = visit.board.tasks.steps(task.id, **visit.page("steps_cursor", _ROWS))
    rows = [
        parts.row(
            step.id,
            values.ref(step.id, h.bdi[step.name]),
            values.badge("erased") if step.erased else values.text(values.exact(step.result)),
            values.agent(step.agent),
            values.when(step.recorded_at),
        )
        for step in page
    ]
    table = parts.table(["Step", "*Result", "By", "When"], rows, "No more.")
    return [table, paging.of_verb(visit, page, "step", "steps_cursor")] if page.total else None


def _notes(visit: Visit, task: Task) -> Node:
    page = visit.board.tasks.notes(task.id, **visit.page("notes_cursor", _ROWS))
    rows = [
        parts.row(
            note.id,
            values.badge("erased") if note.erased else values.text(note.text),
            values.agent(note.agent),
            values.ref(note.id, values.when(note.recorded_at)),
        )
        for note in page
    ]
    table = parts.table(["*Note", "By", "When"], rows, "No more.")
    return [table, paging.of_verb(visit, page, "note", "notes_cursor")] if page.total else None


def _reservations(visit: Visit, stored: Task) -> Node:
    if not (holder := stored._as_of(visit.view.now).holder):
        return None
    cursor = "reservations_cursor"
    page = visit.board.reservations.list(by=holder, **visit.page(cursor, _ROWS))
    table = task_work.reservation_table(visit, page, "No more.")
    return [table, paging.of_verb(visit, page, "reservation", cursor)] if page.total else None
