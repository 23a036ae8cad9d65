"""The rules for a task's dates.

The first release shares boards with this one, and a commit that it could not read would stop all
its claims. So dates are stored as `task.linked` events, which that release reads and ignores.
A deferred task is also linked to itself, which blocks it for that release alone. The link must be
removed before the task is done.
"""

from datetime import UTC, datetime, timedelta
from typing import Literal

from blackboard.common.errors import Conflict
from blackboard.kernel.model.quoting import iso
from blackboard.kernel.model.rules import Draft, State

from .events import TaskLinked, TaskUnlinked, draft
from .tasks import AWAITING, DONE, Task, named

ON_HOLD = datetime(8999, 1, 1, tzinfo=UTC)
"""The `not_before` of a task that its tracker does not offer as work, such as one in progress."""
Asked = datetime | float | Literal[""] | None
"""A time, seconds from now, "" to clear the date, or None to leave it as it is."""


def dated(state: State, id: str, task: Task | None, not_before: Asked, due: Asked) -> list[Draft]:
    """The events that give a task these dates. `task` is None if the same commit adds it."""
    now = state.now
    times = {
        name: now + timedelta(seconds=asked) if isinstance(asked, float) else asked or None
        for name, asked in (("not_before", not_before), ("due", due))
        if asked is not None
    }
    drafts = [
        draft(TaskLinked(task=id, on=f"{name}={time.isoformat() if time else ''}"))
        for name, time in times.items()
    ]
    start, self_linked = times.get("not_before"), task is not None and task.self_linked
    if start and start > now:
        if task and (status := task._as_of(now).status) in (AWAITING, DONE):
            raise Conflict(
                f"Task {named(task)} is {status.replace('_', ' ')}, so it cannot be deferred.",
                "Defer it once it is open again.",
            )
        return drafts + [draft(TaskLinked(task=id, on=id))] * (not self_linked)
    return drafts + [draft(TaskUnlinked(task=id, on=id))] * (self_linked and "not_before" in times)


def unlinked(state: State, task: Task) -> list[Draft]:
    """Once a task's time has come, the event that unblocks it for the first release."""
    over = task.self_linked and not task._is_deferred(state.now)
    return [draft(TaskUnlinked(task=task.id, on=task.id))] * over


def check_begun(state: State, task: Task) -> None:
    if task.not_before == ON_HOLD:
        raise Conflict(
            f"Task {named(task)} is on hold, since its old tracker did not offer it as work.",
            'To free it, update it with `not_before` set to "none".',
        )
    if task._is_deferred(state.now):
        raise Conflict(
            f"Task {named(task)} is deferred until {iso(task.not_before)}.",
            'Wait until then, or update it with `not_before` set to "none".',
        )


def phrase(task: Task) -> str:
    """Words such as ", due 2030-01-31T09:30Z" to follow a title. Pass the task as of now."""
    start = f", not before {iso(task.not_before)}" if task.deferred_until else ""
    start = ", on hold" if task.not_before == ON_HOLD else start
    due = f", {'OVERDUE since' if task.overdue else 'due'} {iso(task.due)}" if task.due else ""
    return start + due
