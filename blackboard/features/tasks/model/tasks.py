"""Tasks, and the graph of what waits for what.

A task waits for its dependencies to be done, and for its children to be done or cancelled. Each
task counts what it still waits for, so that finding ready work never walks the graph.
"""

from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import Field

from blackboard.features.approvals.model import rank_of
from blackboard.kernel.model import quoting
from blackboard.kernel.model.frozen import internal
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.records import Record

OPEN, CLAIMED, DONE, FAILED, CANCELLED = "open", "claimed", "done", "failed", "cancelled"
AWAITING = "awaiting_approval"
READY, BLOCKED, DEFERRED = "ready", "blocked", "deferred"
"""The slots of open tasks. Any other task is filed under its status."""
GRAPH_STREAM = "tasks"
"""Advanced by any write that could block a task. Claims rest on it, so they cannot race one."""
TRACKERS = ("beads", "jira")
"""The keys in an imported task's metadata under which its old `id` and other fields are kept."""
UNHELD: dict[str, Any] = {"holder": None, "holder_run": None, "token": None, "lease_ends_at": None}
UNSUBMITTED: dict[str, Any] = {"summary": "", "evidence": [], "branch": None, "commit": None}


def issue_in(metadata: dict[str, Any]) -> dict[str, Any]:
    """The fields that an imported task had in its old tracker. Empty for any other task."""
    kept = (metadata.get(tracker) for tracker in TRACKERS)
    return next((k for k in kept if isinstance(k, dict) and isinstance(k.get("id"), str)), {})


class Task(Record, kind="task"):
    """A piece of work."""

    _FOLLOWED = True
    _LATER_CONTENT = ("title", "description", "metadata", "summary", "reason", "branch", "commit")
    _IN_SQL: ClassVar = {
        "overdue": f"coalesce(v.due < {{now}} AND v.status NOT IN {DONE, CANCELLED}, false)"
    }

    title: str = Field(default="", description="What is to be done")
    status: str = Field(
        default=OPEN, description="open, claimed, awaiting_approval, done, failed or cancelled"
    )
    priority: float = Field(default=0, description="The higher, the sooner it is handed out")
    holder: str | None = Field(default=None, description="The agent that has claimed it")
    description: str = Field(default="", description="More about it")
    acceptance: list[str] = Field(
        default_factory=list, description="What must hold when it is done"
    )
    labels: list[str] = Field(default_factory=list, description="Labels")
    metadata: dict[str, Any] = Field(default_factory=dict, description="The writers' own data")
    parent: str | None = Field(default=None, description="The task that it is a part of")
    depends_on: list[str] = Field(default_factory=list, description="Tasks to be done before it")
    waiting_on: int = Field(default=0, description="How many dependencies and children are left")
    not_before: datetime | None = Field(default=None, description="It is not ready until then")
    due: datetime | None = Field(default=None, description="When it should be done by")
    overdue: bool = Field(default=False, description="Whether it is past `due`, and still wanted")
    deferred_until: float = internal(0, "`not_before` as a rank, until it is seen to have passed")
    self_linked: bool = internal(False, "Whether the first release takes it to be blocked")
    holder_run: str | None = Field(default=None, description="That agent's run")
    token: str | None = Field(default=None, repr=False, description="The id of its claim")
    lease_ends_at: datetime | None = Field(default=None, description="When that claim lapses")
    needs_token: bool = internal(False, "Whether a former holder had the same name and run")
    ousted: list[str] = internal([], "Holders that lost it to a later claim")
    attempts: int = Field(default=0, description="How often it has been claimed")
    summary: str = Field(default="", description="What was done")
    evidence: list[str] = Field(
        default_factory=list, description="Records, commits, paths and URLs that show it is done"
    )
    branch: str | None = Field(default=None, description="The git branch that it was finished on")
    commit: str | None = Field(default=None, description="The commit that was checked out then")
    reason: str = Field(default="", description="Why it last failed, or was cancelled or reopened")
    approver: str | None = Field(default=None, description="Whose verdict its completion needs")
    expires_in: float | None = Field(default=None, description="Seconds that the approver has")
    approval: str | None = Field(default=None, description="The latest request for that verdict")
    verdict_due_at: datetime | None = Field(default=None, description="When that request expires")
    closed_at: datetime | None = Field(default=None, description="When it was closed")
    closed_by: str | None = Field(default=None, description="Who closed it")
    round: int = Field(default=1, description="Starts at 1, and rises when it is reopened")
    version: int = Field(default=1, description="Rises when its title or description changes")

    def _filing(self) -> tuple[str | None, float]:
        if self.status == OPEN:
            if self.deferred_until and not self.waiting_on:
                return DEFERRED, self.deferred_until
            return BLOCKED if self.waiting_on else READY, -self.priority
        if self.status == AWAITING:
            return AWAITING, rank_of(self.verdict_due_at)
        return self.status, self.lease_ends_at.timestamp() if self.lease_ends_at else 0

    def _old_id(self) -> str | None:
        return issue_in(self.metadata).get("id")

    def _is_deferred(self, now: datetime) -> bool:
        return self.deferred_until > now.timestamp()

    def _as_of(self, now: datetime) -> Self:
        task = self._reopened_by(now)
        if task.deferred_until and not task._is_deferred(now):
            task = task.model_copy(update={"deferred_until": 0})
        late = task.due is not None and task.due < now and task.status not in (DONE, CANCELLED)
        return task.model_copy(update={"overdue": True}) if late else task

    def _reopened_by(self, now: datetime) -> Self:
        """A task is open again once its lease or approval request expires; no event says so."""
        if self.status == AWAITING and self.verdict_due_at and self.verdict_due_at <= now:
            return self.model_copy(update={**UNSUBMITTED, "status": OPEN})
        lapsed = self.lease_ends_at is not None and self.lease_ends_at <= now
        return self.model_copy(update={**UNHELD, "status": OPEN}) if lapsed else self

    def _asks(self) -> str | None:
        """The approver, if the task awaits a verdict that has not been requested yet."""
        return self.approver if self.status == AWAITING and not self.approval else None

    def _judged(self) -> list[Any]:
        """The content that the approver is asked to approve."""
        return [self.title, self.description, self.acceptance, self.summary, self.evidence]


class TaskLink(Record, kind="task_link"):
    """A link from a task to another that it waits for."""

    task: str = Field(description="The task that waits")
    on: str = Field(description="The task that it waits for")
    relation: str = Field(default="dependency", description="dependency or child")
    removed: bool = Field(default=False, description="Whether it has been taken away")

    def _filing(self) -> tuple[str | None, float]:
        return None if self.removed else self.on, 0


class TaskNote(Record, kind="task_note"):
    """A remark on a task. Notes are only ever added."""

    task: str = Field(description="The task")
    text: str = Field(default="", description="The remark")
    observed_at: datetime | None = Field(
        default=None, description="When it was written in the tracker that it was imported from"
    )

    def _filing(self) -> tuple[str | None, float]:
        return self.task, 0


def task_stream(id: str) -> str:
    return f"task:{id}"


def claim_stream(id: str) -> str:
    """Advanced when a task changes hands, and not by a renewal."""
    return f"claim:{id}"


def streams(task: Task) -> list[str]:
    """The streams that a change of status advances."""
    return [task_stream(task.id), claim_stream(task.id)]


def named(task: Task) -> str:
    return f"{task.id[:8]} {titled(task, 60)}"


def titled(task: Task, most: int) -> str:
    """The task's title in quotes, cut to `most` characters. An imported task's old id leads."""
    title = quoted(task.title, most)
    return f"{quoting.name(old)} {title}" if (old := task._old_id()) else title


def standing(task: Task, now: datetime) -> str:
    """The task's status or, if it is open, whether it is ready, blocked or deferred.

    An erased task counts as blocked until it has a new title. `queries/standings.py` has the same
    rule in SQL.
    """
    task = task._as_of(now)
    if task.status != OPEN:
        return task.status
    if task.waiting_on:
        return BLOCKED
    if task.deferred_until:
        return DEFERRED
    return READY if task.title else BLOCKED


def satisfies(status: str, relation: str) -> bool:
    """Whether a task with this status no longer holds up one that waits for it."""
    return status == DONE or (status == CANCELLED and relation == "child")
