"""The rules for adding and changing tasks. Dependencies never form a cycle."""

from typing import Any

from blackboard.common.errors import Conflict, Invalid
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.rules import Proposal, State, require

from . import cycles, dates
from .events import (
    TaskAdded,
    TaskCancelled,
    TaskLinked,
    TaskNoted,
    TaskReopened,
    TaskUnlinked,
    TaskUpdated,
    draft,
)
from .tasks import (
    CANCELLED,
    DONE,
    FAILED,
    GRAPH_STREAM,
    Task,
    claim_stream,
    named,
    streams,
    task_stream,
)

MAX_DEPENDENCIES = 1000


def add(
    state: State,
    id: str,
    *,
    depends_on: list[str],
    parent: str | None,
    not_before: dates.Asked = None,
    due: dates.Asked = None,
    **fields: Any,
) -> Proposal:
    needed = {task.id: task for task in (require(state, Task, ref) for ref in depends_on)}
    parent_task = require(state, Task, parent) if parent else None
    links = [TaskLinked(task=id, on=other) for other in needed]
    if parent_task:
        _check_unfinished(parent_task, "take another child")
        if loop := cycles.path(state, parent_task.id, set(needed)):
            raise cycles.refusal(
                state, [parent_task.id, id, *loop], f"the new task {quoted(fields['title'], 60)}"
            )
        links.append(TaskLinked(task=parent_task.id, on=id, relation="child"))
    added = TaskAdded(parent=parent_task.id if parent_task else None, **fields)
    # Only its parent can wait for a new task, so a task with no parent cannot make a cycle.
    advances = [GRAPH_STREAM] if parent_task else []
    rests_on = [claim_stream(parent_task.id)] if parent_task else []
    drafts = [draft(added, id), *map(draft, links), *dates.dated(state, id, None, not_before, due)]
    return Proposal(drafts, advances=advances, rests_on=rests_on)


def depend(state: State, *, id: str, on: list[str]) -> Proposal:
    task = require(state, Task, id)
    _check_unfinished(task, "gain a dependency")
    new = dict.fromkeys(require(state, Task, ref).id for ref in on)
    others = [other for other in new if other not in task.depends_on]
    if len(task.depends_on) + len(others) > MAX_DEPENDENCIES:
        raise Invalid(
            f"A task may depend on {MAX_DEPENDENCIES:,} others at most.",
            "Group them under a parent.",
        )
    if loop := cycles.path(state, task.id, set(others)):
        raise cycles.refusal(state, [task.id, *loop])
    links = [draft(TaskLinked(task=task.id, on=other)) for other in others]
    return Proposal(links, advances=[GRAPH_STREAM], rests_on=[claim_stream(task.id)])


def undepend(state: State, *, id: str, on: list[str]) -> Proposal:
    task = require(state, Task, id)
    gone = [other for other in dict.fromkeys(map(state.resolve, on)) if other in task.depends_on]
    return Proposal(
        [draft(TaskUnlinked(task=task.id, on=o)) for o in gone], advances=[GRAPH_STREAM]
    )


def update(
    state: State, *, id: str, not_before: dates.Asked = None, due: dates.Asked = None, **fields: Any
) -> Proposal:
    task = require(state, Task, id)
    dated = dates.dated(state, task.id, task, not_before, due)
    guarded = Proposal(dated, advances=[GRAPH_STREAM], rests_on=[claim_stream(task.id)])
    return Proposal.joined(
        [_edited(task, **fields), Proposal(dated) if not_before is None else guarded]
    )


def _edited(task: Task, *, expect: int | None, **fields: Any) -> Proposal:
    if fields["title"] is None and fields["description"] is None:
        return Proposal([draft(TaskUpdated(task=task.id, **fields))])
    if expect != task.version:
        raise Conflict(
            f"Replacing the title or description of {named(task)} needs expect={task.version}.",
            "Read it again and pass its `version`, or add a note instead.",
        )
    updated = TaskUpdated(task=task.id, version=task.version + 1, **fields)
    return Proposal([draft(updated)], advances=[task_stream(task.id)])


def note(state: State, *, id: str, text: str) -> Proposal:
    return Proposal([draft(TaskNoted(task=require(state, Task, id).id, text=text))])


def cancel(state: State, *, id: str, reason: str) -> Proposal:
    task = require(state, Task, id)
    if task.status in (DONE, CANCELLED):
        raise Conflict(f"Task {named(task)} is {task.status} already.", "Nothing needs doing.")
    return Proposal([draft(TaskCancelled(task=task.id, reason=reason))], advances=streams(task))


def reopen(state: State, *, id: str, reason: str, afresh: bool) -> Proposal:
    task = require(state, Task, id)
    if task.status not in ((DONE, FAILED, CANCELLED) if afresh else (FAILED,)):
        raise Conflict(
            f"Task {named(task)} is {task.status}.",
            "`retry` is for a failed task, and `reopen` for any that is closed.",
        )
    reopened = TaskReopened(task=task.id, reason=reason, round=task.round + afresh)
    return Proposal([draft(reopened)], advances=[*streams(task), GRAPH_STREAM])


def _check_unfinished(task: Task, what: str) -> None:
    if task.status == DONE:
        raise Conflict(f"Task {named(task)} is done, so it cannot {what}.", "Reopen it first.")
