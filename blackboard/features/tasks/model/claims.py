"""Claims: leases on tasks.

Invariant: a task has at most one live holder. Each write by a holder is guarded by the task's claim
stream, so once the task changes hands, no write by the old holder can land.
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from pydantic import Field

from blackboard.common.errors import Conflict, Denied, LeaseLost
from blackboard.features.approvals.model import request
from blackboard.kernel.model.evidence import resolved
from blackboard.kernel.model.place import Place
from blackboard.kernel.model.quoting import iso
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Payload, Proposal, Stamp, State, require

from . import dates
from .events import TaskEvent, TaskFailed, closed, draft, moved, undeferred, unsubmitted
from .tasks import (
    AWAITING,
    CLAIMED,
    DONE,
    GRAPH_STREAM,
    OPEN,
    Task,
    claim_stream,
    named,
    streams,
    task_stream,
)

_MOST_OUSTED = 100
"""How many former holders a task remembers, so that `fence` can refuse their late writes."""


class Claimant(NamedTuple):
    """Whoever writes as a task's holder, with the claim's token if they gave one."""

    agent: str
    run: str | None
    token: str | None = None


class TaskStep(Record, kind="task_step"):
    """A finished part of a task, which a successor need not do again."""

    task: str = Field(description="The task")
    round: int = Field(description="The task's `round` when the step was done")
    name: str = Field(description="Its name")
    result: Any = Field(default=None, description="What it returned")

    def _filing(self) -> tuple[str | None, float]:
        return step_slot(self.task, self.round, self.name), 0


def step_slot(task: str, round: int, name: str = "") -> str:
    """The slot of a step or, with no name, the prefix that all steps of that round share."""
    return f"{task}/{round}/{name}"


def _holder(agent: str, run: str | None) -> str:
    return f"{agent} (run {run})" if run else agent


class TaskClaimed(TaskEvent, type="task.claimed"):
    """Its author holds the task for `lease` seconds. The event's id is the claim's token."""

    lease: float

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        claimer = _holder(event.agent, event.run)
        ousted = (
            [*task.ousted, _holder(task.holder, task.holder_run)] if task.holder else task.ousted
        )
        others = [each for each in ousted if each != claimer][-_MOST_OUSTED:]
        yield from undeferred(state, event.recorded_at, task)
        yield from unsubmitted(state, task, event)
        yield Change.to(
            task,
            status=CLAIMED,
            holder=event.agent,
            holder_run=event.run,
            token=event.id,
            lease_ends_at=event.recorded_at + timedelta(seconds=self.lease),
            needs_token=claimer in ousted,
            attempts=task.attempts + 1,
            **({"ousted": others} if others != task.ousted else {}),
        )


class TaskRenewed(TaskEvent, type="task.renewed"):
    """The claim lasts `lease` seconds from now. Just before a finish, it says where that is."""

    CONTENT = frozenset({"branch", "commit"})
    BOOKKEEPING = True

    lease: float
    branch: str | None = None
    commit: str | None = None

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        if task.status == CLAIMED:
            ends = event.recorded_at + timedelta(seconds=self.lease)
            place = self.model_dump(include=set(self.CONTENT), exclude_none=True)
            yield Change.to(task, lease_ends_at=ends, **place)


class TaskReleased(TaskEvent, type="task.released"):
    """Its holder gave it back unfinished."""

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        return moved(state, task, OPEN)


class _Finished(TaskEvent):
    CONTENT = frozenset({"summary"})
    TEXT = "summary"

    summary: str = ""
    evidence: list[str] = Field(default_factory=list)


class TaskDone(_Finished, type="task.done"):
    """Its holder finished it. It has no effect on a task that needs a verdict."""

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        if not task.approver:
            yield from closed(
                state, task, event, DONE, summary=self.summary, evidence=self.evidence
            )


class TaskSubmitted(_Finished, type="task.submitted"):
    """Its holder finished it, and it awaits its approver's verdict."""

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        if task.status == CLAIMED:
            shown = {"summary": self.summary, "evidence": self.evidence}
            yield from moved(state, task, AWAITING, approval=None, verdict_due_at=None, **shown)


class TaskStepped(Payload, type="task.stepped"):
    """Its holder finished a step."""

    CONTENT = frozenset({"result"})
    RECORD = TaskStep
    BOOKKEEPING = True

    task: str
    round: int
    name: str
    result: Any = None

    def home(self) -> str | None:
        return self.TYPE

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(TaskStep, event, step_slot(self.task, self.round, self.name))


def is_held(task: Task, state: State) -> bool:
    return task.lease_ends_at is not None and task.lease_ends_at > state.now


def claim(state: State, *, id: str, lease: float, takeover: bool, heard: str = "") -> Proposal:
    """Claim a task. `heard` is added to a refusal, to say when the holder was last heard from."""
    task = require(state, Task, id)
    if task.status == AWAITING and (task := task._as_of(state.now)).status == AWAITING:
        raise Conflict(
            f"Task {named(task)} is finished, and awaits the verdict of {task.approver}.",
            "Choose another. It is open again if it is rejected or the request is withdrawn.",
        )
    if task.status not in (OPEN, CLAIMED):
        raise Conflict(
            f"Task {named(task)} is {task.status}, by {task.closed_by}.",
            "Choose another, or `retry` or `reopen` it.",
        )
    if is_held(task, state) and not takeover:
        raise Conflict(
            f"Task {named(task)} is {_held_by(task)}{heard}.",
            "Choose another, wait for the lease to end, or claim it with `takeover`.",
        )
    if not is_held(task, state):
        check_unblocked(state, task)
    return taking(state, task, lease)


def taking(state: State, task: Task, lease: float) -> Proposal:
    """The commit that claims a task. The caller has checked that the task may be claimed."""
    claimed = TaskClaimed(task=task.id, lease=lease)
    drafts = [draft(claimed), *dates.unlinked(state, task)]
    return Proposal(drafts, advances=streams(task), rests_on=[GRAPH_STREAM])


def held(state: State, id: str, who: Claimant) -> Task:
    """The task, if this claimant holds it. Otherwise raises `LeaseLost`."""
    task = require(state, Task, id)
    shown = (task.token or "").startswith(who.token) if who.token else task.holder_run == who.run
    mine = shown and task.holder == who.agent  # tokens are public, so check the name too
    if not (mine and is_held(task, state)):
        now = _held_by(task) if is_held(task, state) else task._as_of(state.now).status
        raise LeaseLost(
            f"You do not hold task {named(task)}: it is {now}"
            f"{', since your lease ran out' if mine else ''}.",
            "Nothing was written. Stop working on it, or claim it first.",
        )
    if task.needs_token and not who.token:
        raise LeaseLost(
            f"Task {named(task)} passed between two holders called {who.agent}.",
            "Pass the `token` that your claim gave, to show which you are.",
        )
    return task


def fence(state: State, task: Task, who: Claimant) -> list[str]:
    """Check a write that anyone may make on a free task, but only the holder on a held one.

    A former holder is refused too. Returns the streams that the write must rest on.
    """
    late = (task.holder, task.holder_run) == who[:2] or _holder(*who[:2]) in task.ousted
    if who.token or late or is_held(task, state):
        held(state, task.id, who)
    return [claim_stream(task.id)]


def renew(state: State, who: Claimant, *, id: str, lease: float) -> Proposal:
    task = held(state, id, who)
    return Proposal(
        [draft(TaskRenewed(task=task.id, lease=lease))], advances=[task_stream(task.id)]
    )


def release(state: State, who: Claimant, *, id: str) -> Proposal:
    task = held(state, id, who)
    return Proposal([draft(TaskReleased(task=task.id))], advances=streams(task))


def done(
    state: State, who: Claimant, *, id: str, summary: str, evidence: list[str], place: Place
) -> Proposal:
    task = held(state, id, who)
    check_unblocked(state, task)
    shown = resolved(state, evidence)
    if task.approver == who.agent:
        raise Denied(
            f"{who.agent} is the approver of task {named(task)}, so cannot also finish it.",
            "Release it for another agent.",
        )
    finished = TaskSubmitted if task.approver else TaskDone
    drafts = [draft(finished(task=task.id, summary=summary, evidence=shown))]
    if place.branch or place.commit:  # in a renewal, so that the first release can read it
        noted = TaskRenewed(task=task.id, lease=1, branch=place.branch, commit=place.commit)
        drafts.insert(0, draft(noted))
    if task.approver:
        asked = request(
            task.model_copy(update={"summary": summary, "evidence": shown})._judged(),
            subject=task.id,
            kind="task",
            approver=task.approver,
            expires_in=task.expires_in,
            text=f"{task.title}: {summary}",
        )
        drafts.append(asked)
    drafts[:0] = dates.unlinked(state, task)
    return Proposal(drafts, advances=streams(task), rests_on=[GRAPH_STREAM])


def fail(state: State, who: Claimant, *, id: str, reason: str, retry: bool) -> Proposal:
    task = held(state, id, who)
    failed = TaskFailed(task=task.id, reason=reason, retry=retry)
    return Proposal([draft(failed)], advances=streams(task))


def recorded_step(state: State, task: Task, name: str) -> TaskStep | None:
    return next(iter(state.filed(TaskStep, step_slot(task.id, task.round, name), 1)), None)


def step(state: State, who: Claimant, *, id: str, name: str, result: Any) -> Proposal:
    task = held(state, id, who)
    if recorded_step(state, task, name):
        return Proposal()
    stepped = TaskStepped(task=task.id, round=task.round, name=name, result=result)
    return Proposal([draft(stepped)], rests_on=[claim_stream(task.id)])


def waits_for(state: State, task: Task) -> str:
    """What a blocked task is waiting for, in words."""
    others = [other for id in task.depends_on if (other := state.record(Task, id))]
    others = [other._as_of(state.now) for other in others if other.status != DONE]
    left = [f"{named(other)} ({other.status})" for other in others]
    children = task.waiting_on - len(left)
    parts = left[:3] + [f"{len(left) - 3} more"] * (len(left) > 3)
    return ", ".join(parts + [f"{children} of its children"] * (children > 0))


def check_unblocked(state: State, task: Task) -> None:
    if task.waiting_on:
        raise Conflict(
            f"Task {named(task)} is waiting for {waits_for(state, task)}.", "Finish those first."
        )
    dates.check_begun(state, task)


def _held_by(task: Task) -> str:
    assert task.holder is not None and task.lease_ends_at is not None
    holder = _holder(task.holder, task.holder_run)
    return f"held by {holder} until {iso(task.lease_ends_at)}"
