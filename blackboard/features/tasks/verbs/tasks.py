"""Adding, changing and listing tasks. `board.tasks` also has the verbs in `claims.py`."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from blackboard.features.approvals.model import check_expiry
from blackboard.features.tasks.model import diagrams, edits
from blackboard.features.tasks.model.tasks import CANCELLED, DONE, Task, TaskNote
from blackboard.features.tasks.queries import lists
from blackboard.features.tasks.queries.standings import UNFINISHED
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import require
from blackboard.kernel.model.values import (
    Count,
    Data,
    Duration,
    Name,
    Names,
    Prose,
    Ref,
    Refs,
    Text,
    Texts,
    When,
)
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.moments import holding
from blackboard.kernel.write.pages import Page, page, say_trimmed
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import plain, verb

from .claims import ClaimVerbs
from .writes import changed_task

TaskStatus = Literal[
    "open", "blocked", "claimed", "awaiting_approval", "done", "failed", "cancelled"
]
Priority = Annotated[float, Field(ge=-1e9, le=1e9)]
_CLOSED = "Done and cancelled tasks"


class TaskVerbs(ClaimVerbs):
    """Tasks, what they depend on, and who holds them."""

    @verb(writes=True)
    def add(
        self,
        title: Text,
        *,
        description: Prose = "",
        depends_on: Refs = (),
        parent: Ref | None = None,
        priority: Priority = 0,
        labels: Names = (),
        acceptance: Texts = (),
        metadata: Data | None = None,
        approver: Name | None = None,
        expires_in: Duration | None = None,
        not_before: When | None = None,
        due: When | None = None,
        idempotency_key: Name | None = None,
    ) -> Task:
        """Add a task.

        Args:
            depends_on: Tasks that must be done first.
            parent: A task that this is a part of. A parent waits for its children.
            priority: The higher, the sooner it is handed out.
            acceptance: What must hold when it is done.
            metadata: Anything else, as a JSON object.
            approver: An agent, or a group such as @leads, that must approve it once it is done.
            expires_in: How long the approver has to answer, once the task is finished.
            not_before: It is not ready until then: a time, or a duration from now such as 2h.
            due: It is overdue after then: a time, or a duration from now.

        Example:
            blackboard tasks add "Write the migration" --priority 2 --labels db
        """
        check_expiry(approver, expires_in)
        adding = command(
            "tasks.add",
            partial(edits.add, id=new_id()),
            idempotency_key,
            title=title,
            description=description,
            depends_on=depends_on or [],
            parent=parent,
            priority=float(priority),
            labels=labels or [],
            acceptance=acceptance or [],
            metadata=metadata or {},
            approver=approver,
            expires_in=expires_in,
            not_before=None if not_before == "" else not_before,
            due=None if due == "" else due,
        )
        task = self._session.record(Task, adding)
        return task._as_of(task.recorded_at)

    @verb(writes=True)
    def depend(self, id: Ref, *, on: Refs, idempotency_key: Name | None = None) -> Task:
        """Make a task wait for others. If that would make a cycle, the error shows it.

        Example:
            blackboard tasks depend 3fa9c1 --on 77b0e2
        """
        return changed_task(
            self._session, "tasks.depend", edits.depend, idempotency_key, id=id, on=on
        )

    @verb(writes=True)
    def undepend(self, id: Ref, *, on: Refs, idempotency_key: Name | None = None) -> Task:
        """Stop a task waiting for others.

        Example:
            blackboard tasks undepend 3fa9c1 --on 77b0e2
        """
        return changed_task(
            self._session, "tasks.undepend", edits.undepend, idempotency_key, id=id, on=on
        )

    @verb(writes=True)
    def update(
        self,
        id: Ref,
        *,
        title: Text | None = None,
        description: Prose | None = None,
        expect: Count | None = None,
        priority: Priority | None = None,
        add_labels: Names = (),
        remove_labels: Names = (),
        metadata: Data | None = None,
        not_before: When | None = None,
        due: When | None = None,
        idempotency_key: Name | None = None,
    ) -> Task:
        """Change a task. Labels and metadata are merged, so no one's update is lost.

        Args:
            expect: The task's `version`, needed to replace its title or description.
            metadata: Keys to set; a null removes one.
            not_before: It is not ready until then: a time, a duration from now, or "none".
            due: It is overdue after then: a time, a duration from now, or "none".

        Example:
            blackboard tasks update 3fa9c1 --priority 5 --add-labels urgent
        """
        return changed_task(
            self._session,
            "tasks.update",
            edits.update,
            idempotency_key,
            id=id,
            title=title,
            description=description,
            expect=expect,
            priority=priority,
            add_labels=add_labels or [],
            remove_labels=remove_labels or [],
            not_before=not_before,
            due=due,
            metadata=metadata or {},
        )

    @verb(writes=True)
    def note(self, id: Ref, text: Text, *, idempotency_key: Name | None = None) -> TaskNote:
        """Add a note to a task. Anyone may.

        Example:
            blackboard tasks note 3fa9c1 "The staging copy is stale"
        """
        return self._session.record(
            TaskNote, command("tasks.note", edits.note, idempotency_key, id=id, text=text)
        )

    @verb
    def notes(
        self, id: Ref, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[TaskNote]:
        """List a task's notes, oldest first.

        Example:
            blackboard tasks notes 3fa9c1
        """
        return page(
            holding(self._session, plain(id)),
            lambda view: selections.slot(view, TaskNote, require(view, Task, plain(id)).id),
            limit,
            cursor,
        )

    @verb
    def graph(
        self,
        *,
        format: Literal["text", "mermaid"] = "text",
        labels: Names = (),
        unfinished: bool = False,
        max_tasks: Count = 200,
    ) -> str:
        """Draw the tasks, with their parents and dependencies.

        Args:
            format: An indented outline, or a Mermaid flowchart.
            labels: Only tasks that have all of these.
            unfinished: Leave out tasks that are done or cancelled.
            max_tasks: How many to draw, oldest first.

        Example:
            blackboard tasks graph --format mermaid
        """
        view = self._session.view()
        if not unfinished:
            say_trimmed(view, _CLOSED)
        chosen = lists.listed(view, UNFINISHED if unfinished else None, None, None, labels)
        tasks = [task._as_of(view.now) for task in chosen.first(max_tasks)]
        draw = diagrams.as_mermaid if format == "mermaid" else diagrams.as_text
        return draw(tasks, chosen.count() - len(tasks), view.now)

    @verb(writes=True)
    def cancel(self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None) -> Task:
        """Close a task that is no longer wanted. Tasks that depend on it stay blocked.

        Example:
            blackboard tasks cancel 3fa9c1 --reason "Out of scope"
        """
        return changed_task(
            self._session, "tasks.cancel", edits.cancel, idempotency_key, id=id, reason=reason
        )

    @verb(writes=True)
    def retry(self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None) -> Task:
        """Open a failed task again. Its recorded steps are kept.

        Example:
            blackboard tasks retry 3fa9c1
        """
        request = {"id": id, "reason": reason, "afresh": False}
        return changed_task(self._session, "tasks.retry", edits.reopen, idempotency_key, **request)

    @verb(writes=True)
    def reopen(self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None) -> Task:
        """Open any closed task again, with no recorded steps. Its dependents are blocked again.

        Example:
            blackboard tasks reopen 3fa9c1 --reason "The bug is back"
        """
        request = {"id": id, "reason": reason, "afresh": True}
        return changed_task(self._session, "tasks.reopen", edits.reopen, idempotency_key, **request)

    @verb
    def ready(
        self, *, labels: Names = (), limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Task]:
        """List the tasks that can be claimed now, best first. If there are none, `why` says why.

        Args:
            labels: Only tasks that have all of these.

        Example:
            blackboard tasks ready --labels db
        """
        found = page(self._session, lambda view: lists.ready(view, labels), limit, cursor)
        if limit != 0 and cursor is None and not found:
            found.why = lists.why_none(found._selection.view, labels)
        return found

    @verb
    def list(
        self,
        *,
        status: TaskStatus | None = None,
        holder: Name | None = None,
        parent: Ref | None = None,
        labels: Names = (),
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Task]:
        """List tasks, oldest first.

        Args:
            status: Only tasks with this status. `open` includes blocked tasks, and `blocked`
                deferred ones.
            holder: Only those that this agent holds.
            parent: Only this task's children.
            labels: Only tasks that have all of these.

        Example:
            blackboard tasks list --status claimed
        """

        def select(view: View) -> selections.Selection[Task]:
            whole = require(view, Task, plain(parent)) if parent else None
            has_all = holder or (whole and whole.status not in (DONE, CANCELLED))
            if status in (None, DONE, CANCELLED) and not (has_all or cursor):
                say_trimmed(view, _CLOSED)
            return lists.listed(view, status, holder, whole.id if whole else None, labels)

        session = holding(self._session, plain(parent)) if parent else self._session
        return page(session, select, limit, cursor)
