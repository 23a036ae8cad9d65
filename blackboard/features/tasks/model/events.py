"""The events that add, link, change and close tasks. A holder's own events are in `claims.py`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from blackboard.features.approvals.model import dropped
from blackboard.kernel.model.rules import Change, Draft, Payload, Stamp, State
from blackboard.kernel.model.times import parse_time

from .tasks import (
    AWAITING,
    CANCELLED,
    DEFERRED,
    DONE,
    FAILED,
    OPEN,
    READY,
    UNHELD,
    UNSUBMITTED,
    Task,
    TaskLink,
    TaskNote,
    issue_in,
    satisfies,
)


def draft(payload: Payload, id: str | None = None) -> Draft:
    return Draft(payload, payload.TYPE, id)


def moved(state: State, task: Task, status: str, **fields: Any) -> Iterator[Change]:
    """Change a task's status, end any claim, and update the tasks that wait for it."""
    yield Change.to(task, **{**UNHELD, "status": status, **fields})
    if {status, task.status}.isdisjoint((DONE, CANCELLED)):
        return
    steps: dict[str, int] = {}
    for link in state.filed(TaskLink, task.id):
        step = satisfies(task.status, link.relation) - satisfies(status, link.relation)
        steps[link.task] = steps.get(link.task, 0) + step
    for id, step in steps.items():
        if step and (waiter := state.record(Task, id)):
            yield Change.to(waiter, waiting_on=waiter.waiting_on + step)


def closed(state: State, task: Task, event: Stamp, status: str, **fields: Any) -> Iterator[Change]:
    return moved(state, task, status, closed_at=event.recorded_at, closed_by=event.agent, **fields)


def undeferred(state: State, now: datetime, besides: Task) -> Iterator[Change]:
    """File as ready the deferred tasks whose time has come, so that searches need not sort them."""
    most = 1
    while True:
        first = state.filed(Task, DEFERRED, most)
        come = [task for task in first if not task._is_deferred(now)]
        if len(come) < most:
            return (Change.to(task, deferred_until=0) for task in come if task.id != besides.id)
        most *= 4


def unsubmitted(state: State, task: Task, event: Stamp) -> Iterator[Change]:
    """If the task awaits a verdict, end that request and open the task again."""
    if task.status == AWAITING:
        yield from dropped(state, task.approval, event)
        yield Change.to(task, status=OPEN, **UNSUBMITTED)


class TaskAdded(Payload, type="task.added"):
    """A new task. Its links follow in the same commit."""

    CONTENT = frozenset({"title", "description", "acceptance", "metadata"})
    TEXT = "title"
    RECORD = Task
    LINKS = ("labels", "parent")

    title: str = ""
    description: str = ""
    acceptance: list[str] = Field(default_factory=list)
    metadata: dict[str, Any] = Field(default_factory=dict)
    priority: float = 0
    labels: list[str] = Field(default_factory=list)
    parent: str | None = None
    approver: str | None = None
    expires_in: float | None = None

    def _old_id(self) -> str | None:
        return issue_in(self.metadata).get("id")

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(Task, event, READY, -self.priority, status=OPEN)


class TaskEvent(Payload):
    """Something that happens to a task. Its topic is its type, so `task.>` follows them all."""

    SUBJECT = "task"

    task: str

    def home(self) -> str | None:
        return self.TYPE

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if task := state.record(Task, self.task):
            yield from self.effects(task, event, state)

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        raise NotImplementedError


class TaskLinked(TaskEvent, type="task.linked"):
    """The task waits for another, or has a date: `on` is then such as `due=2030-01-31T09:30Z`.

    With `parent=ID`, an imported task moves to that parent, or to none if the id is empty.
    With `noted=ID TIME`, an imported note gets the time at which it was written.
    """

    RECORD = TaskLink
    LINKS = ("task",)
    BOOKKEEPING = True

    on: str
    relation: Literal["dependency", "child"] = "dependency"

    def links(self) -> Iterator[tuple[str, str]]:
        yield from super().links()
        if self.on.startswith("parent="):
            yield "parent", self.on.removeprefix("parent=")

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        name, _, value = self.on.partition("=")
        if name in ("not_before", "due"):
            time = parse_time(value) if value else None
            dates: dict[str, Any] = {name: time}
            if name == "not_before":
                dates["deferred_until"] = (
                    time.timestamp() if time and time > event.recorded_at else 0
                )
            yield Change.to(task, **dates)
        elif name == "parent":
            yield Change.to(task, parent=value or None)
        elif name == "noted":
            id, _, written = value.partition(" ")
            if (note := state.record(TaskNote, id)) and note.task == task.id:
                yield Change.to(note, observed_at=parse_time(written))
        elif self.on == task.id:  # `dates.py` says why
            yield Change.to(task, self_linked=True)
        elif other := state.record(Task, self.on):
            left = task.waiting_on + (not satisfies(other.status, self.relation))
            is_child = self.relation == "child"
            needs = {} if is_child else {"depends_on": [*task.depends_on, self.on]}
            yield Change.to(task, waiting_on=left, **needs)
            yield Change.new(TaskLink, event, self.on)


class TaskUnlinked(TaskEvent, type="task.unlinked"):
    """The task no longer depends on another or, with `child=ID`, waits for that child.

    The first release passes over the second form, and so waits until the child is closed.
    """

    on: str

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        if self.on == task.id:
            yield Change.to(task, self_linked=False)
            return
        on = self.on.removeprefix("child=")
        relation = "dependency" if on == self.on else "child"
        few = len(task.depends_on) + task.waiting_on + 1
        near = state.filed(TaskLink, on, few)
        if len(near) == few:  # many tasks wait for `on`, so this task's own links are fewer
            near = state.naming(TaskLink, "task", task.id)
        wanted = (task.id, on, relation, False)
        links = [k for k in near if (k.task, k.on, k.relation, k.removed) == wanted]
        if links and (other := state.record(Task, on)):
            left = task.waiting_on - len(links) * (not satisfies(other.status, relation))
            kept = [id for id in task.depends_on if id != self.on]
            yield Change.to(task, waiting_on=left, depends_on=kept)
            yield from (Change.to(link, removed=True) for link in links)


class TaskUpdated(TaskEvent, type="task.updated"):
    """Fields that are absent stay as they were. Metadata is merged, and a null removes its key."""

    CONTENT = frozenset({"title", "description", "metadata"})
    LINKS = ("add_labels",)

    title: str | None = None
    description: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    priority: float | None = None
    add_labels: list[str] = Field(default_factory=list)
    remove_labels: list[str] = Field(default_factory=list)
    version: int | None = None

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        fields = self.model_dump(
            include={"title", "description", "priority", "version"}, exclude_none=True
        )
        if self.metadata:
            merged = {**task.metadata, **self.metadata}
            fields["metadata"] = {name: v for name, v in merged.items() if v is not None}
        if self.version and task.status == AWAITING:  # the request was for the old wording
            yield from unsubmitted(state, task, event)
            fields["status"] = OPEN
        labels = dict.fromkeys([*task.labels, *self.add_labels])
        yield Change.to(task, labels=[x for x in labels if x not in self.remove_labels], **fields)


class TaskNoted(Payload, type="task.noted"):
    """A note on a task."""

    CONTENT = frozenset({"text"})
    RECORD = TaskNote

    task: str
    text: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(TaskNote, event, self.task)


class _Reasoned(TaskEvent):
    CONTENT = frozenset({"reason"})
    TEXT = "reason"

    reason: str = ""


class TaskFailed(_Reasoned, type="task.failed"):
    """Its holder gave up. With `retry`, the task is open again at once."""

    retry: bool = False

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        if self.retry:
            return moved(state, task, OPEN, reason=self.reason)
        return closed(state, task, event, FAILED, reason=self.reason)


class TaskCancelled(_Reasoned, type="task.cancelled"):
    """It is no longer wanted."""

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        yield from unsubmitted(state, task, event)
        yield from closed(state, task, event, CANCELLED, reason=self.reason)


class TaskReopened(_Reasoned, type="task.reopened"):
    """A closed task is open again. A new `round` starts with no recorded steps."""

    round: int

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        cleared = {**UNSUBMITTED, "closed_at": None, "closed_by": None}
        return moved(state, task, OPEN, reason=self.reason, round=self.round, **cleared)
