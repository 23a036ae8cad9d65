"""Tasks as every screen shows them: their standing, their rows and their buttons."""

import re
from typing import TYPE_CHECKING

import htpy as h
from htpy import Element, Node

from blackboard import Checkpoint, Task
from blackboard.features.tasks.model.tasks import (
    AWAITING,
    CANCELLED,
    CLAIMED,
    DONE,
    FAILED,
    standing,
)
from blackboard.features.tasks.queries import progress, survey
from blackboard.features.tasks.queries.survey import Wanted
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address
from blackboard.kernel.model.rules import require
from blackboard.kernel.model.times import to_micros
from blackboard.kernel.write.pages import read_cursor

if TYPE_CHECKING:
    from blackboard.kernel.index.view import View

_NAMED_BLOCKERS = 2


def title(task: Task) -> str:
    return task.title or ("(erased)" if task.erased else "(no title)")


def link(task: Task) -> Node:
    return values.ref(task.id, h.bdi[title(task)])


def named(visit: Visit, ref: str) -> Task:
    """The task with this id or prefix, as it is stored: a lapsed claim still names its holder."""
    return require(visit.view, Task, ref)


def has_lapsed(visit: Visit, task: Task) -> bool:
    return task.status == CLAIMED and task._as_of(visit.view.now).holder is None


def badges(visit: Visit, task: Task) -> Element:
    now = visit.view.now
    return h.span(".spaced")[
        values.badge(standing(task, now)),
        task._as_of(now).overdue and values.badge("overdue", "bad"),
    ]


def lease(visit: Visit, task: Task) -> Node:
    if task.status != CLAIMED:
        return None
    who, end = values.agent(task.holder), values.when(task.lease_ends_at)
    if has_lapsed(visit, task):
        return h.span(".warn")["The lease of ", who, " lapsed at ", end]
    return h.span["Held by ", who, " until ", end]


def labels(task: Task) -> list[Element]:
    return [
        h.a(".badge.plain.label", href=address("/tasks", label=each))[h.bdi[each]]
        for each in task.labels
    ]


def advance(checkpoint: Checkpoint) -> str:
    steps = len(checkpoint.done) + len(checkpoint.pending)
    return f"{len(checkpoint.done):,} of {steps:,} done" if steps else "saved"


def buttons(visit: Visit, task: Task, *, every: bool = False) -> list[Node]:
    """The task's buttons. A failed task gets "Reopen" beside "Retry" only with `every`."""

    def button(label: str, verb: str, done: str, effect: str | None = None) -> Node:
        name = h.bdi[values.beginning(title(task))]
        return parts.action(
            visit,
            label,
            f"tasks/{verb}",
            {"id": task.id},
            done=done,
            confirm=effect and [h.strong[f"{verb.capitalize()} “", name, "”? "], effect],
            reason="optional" if effect else None,
        )

    finished, failed = task.status in (DONE, CANCELLED), task.status == FAILED
    afresh = "It starts again with no recorded steps, and tasks that depend on it wait for it."
    unwanted = "Any claim on it ends. Tasks that depend on it stay blocked."
    return [
        button("Retry", "retry", "The task is open again.") if failed else None,
        button("Reopen", "reopen", "The task is open again.", afresh)
        if finished or (failed and every)
        else None,
        None if finished else button("Cancel task", "cancel", "The task is cancelled.", unwanted),
    ]


def listing(
    visit: Visit,
    wanted: Wanted,
    nothing: Node,
    *,
    found: dict[str, int] | None = None,
    cursor: str = "cursor",
    size: int = PAGE_SIZE,
    acts: bool = False,
) -> Node:
    """A page of tasks. `found` saves counting them again.

    Later pages keep the tasks that they had when paging began, and show each as it is now.
    """
    view, start = _resumed(visit, visit[cursor])
    if found is None or visit[cursor]:
        found = survey.counts(view, wanted)
    positions = survey.listed(view, wanted).positions(start, size + 1)
    tasks = visit.view.records_at(Task, positions[:size])
    acts = acts and visit.may_act
    rows = [
        parts.row(
            task.id,
            h.span(".spaced")[link(task), labels(task)],
            badges(visit, task),
            h.div(".task-notes")[[h.div[each] for each in _remarks(visit, task) if each]],
            f"{task.priority:.12g}" if task.priority else "",
            *[parts.actions(*buttons(visit, task))] * acts,
        )
        for task in tasks
    ]
    columns = ["Task", "Status", "*Details", "#Priority", *["Actions"] * acts]
    (total, is_more), goes_on = survey.least(found, wanted.status), len(positions) > size
    total = max(total, start + len(tasks)) if tasks else total
    said = paging.extent(start, len(tasks), total, "task", more=is_more and goes_on)
    following = f"{to_micros(view.now)}.{view.position}-{start + size}" if goes_on else None
    foot = paging.forward(visit, said, following, cursor)
    return h.div(".stack.tasks", data_key="tasks")[
        parts.table(columns, rows, nothing, flows=True), foot if tasks or start else None
    ]


def _resumed(visit: Visit, cursor: str) -> tuple["View", int]:
    """The view and offset in a cursor. It also holds a time, since leases lapse with no event."""
    if not cursor:
        return visit.view, 0
    timed = re.fullmatch(r"([0-9]{1,16})\.(.*)", cursor)
    position, start = read_cursor(visit.view, timed[2] if timed else cursor, 1)
    return visit.view.at(position, int(timed[1]) if timed else None), start


def _remarks(visit: Visit, stored: Task) -> list[Node]:
    """Why a task stands where it does."""
    task = stored._as_of(visit.view.now)
    if task.status in (DONE, FAILED, CANCELLED):
        closing = [values.agent(task.closed_by), " at ", values.when(task.closed_at)]
        words = values.text(task.summary if task.status == DONE else task.reason)
        said: list[Node] = [words, h.span(".soft")["By ", closing]]
    else:
        said = [
            lease(visit, stored),
            task.status == AWAITING and verdict(task),
            bool(task.waiting_on) and _blockers(visit, task),
            bool(task.deferred_until) and ["Not before ", values.when(task.not_before)],
        ]
    if task.status in (DONE, CANCELLED):
        return said
    if task.due:
        said.append(h.span(class_={"bad": task.overdue})["Due ", values.when(task.due)])
    for saved in progress.heads_of(visit.view, task, 1):
        said.append([values.ref(saved.id, "Checkpoint"), f": {advance(saved)}"])
    return said


def verdict(task: Task) -> Node:
    asked = values.ref(task.approval, "a verdict") or "a verdict"
    return ["Waits for ", asked, " from ", h.bdi[task.approver]]


def _blockers(visit: Visit, task: Task) -> Node:
    view, said = visit.view, list[Node]()
    needs = survey.sketches(view, Wanted(survey.ALL, ids=task.depends_on), len(task.depends_on))
    # A cancelled dependency will never be done, so it matters most.
    left = sorted((n for n in needs if n.standing != DONE), key=lambda n: n.standing != CANCELLED)
    first = left[:_NAMED_BLOCKERS]
    for need, other in zip(first, view.records_at(Task, [n.position for n in first]), strict=True):
        stuck = need.standing in (FAILED, CANCELLED)
        said.append([link(other), stuck and h.span(".bad")[f" ({need.standing})"]])
    if len(left) > len(first):
        said.append(values.ref(task.id, f"{len(left) - len(first):,} more"))
    if children := task.waiting_on - len(left):
        words = values.counted(children, "subtask")
        said.append(h.a(href=address("/tasks", parent=task.id))[words])
    return ["Waits for ", [[", " * bool(n), each] for n, each in enumerate(said)]]
