"""Bringing a later export's changes to tasks that were imported before.

Invariant: what was changed on the board is never overwritten. A field follows the tracker only
while it still has the value that the last import gave it. That is its value in the task's first
commit, unless the task's metadata notes a later one.
"""

from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from blackboard.kernel.model.overlay import Overlay
from blackboard.kernel.model.rules import Draft, Proposal, State, require

from . import cycles, dates
from .claims import is_held
from .edits import MAX_DEPENDENCIES
from .events import TaskCancelled, TaskLinked, TaskReopened, TaskUnlinked, TaskUpdated, draft
from .imports import DELETED, Backlog, ImportedTask, Note, closing, noting
from .tasks import AWAITING, CANCELLED, DONE, GRAPH_STREAM, OPEN, Task, TaskLink, TaskNote, streams

OLDER = "all: the file is older"
"""Stands in `Reimport.kept` for all of a task's fields."""
_LAST = "last_import"
"""The key in a task's metadata for the values that later imports gave it."""
_TEXTS, _DATES = ("title", "description"), ("not_before", "due")


class Reimport:
    """Updates the tasks of earlier imports. `as_added` gives a task as its first commit left it."""

    def __init__(self, backlog: Backlog, as_added: Callable[[Task], Task]) -> None:
        self._backlog, self._as_added = backlog, as_added
        self.changed: set[str] = set()
        self.kept: dict[str, list[str]] = {}
        """For each task's old id, the fields in which the file was not followed."""

    def update(self, state: State, ids: list[str]) -> Proposal:
        board, drafts, advances = Overlay(state), list[Draft](), [GRAPH_STREAM]
        for id in ids:
            self.changed.discard(id)
            if task := board.record(Task, id):
                for each in self._drafts(board, task):
                    board.apply(each, f"draft {len(drafts)}", "", "", None)
                    drafts.append(each)
                    self.changed.add(id)
                advances += streams(task) if id in self.changed else []
        return Proposal(drafts, advances=advances)

    def _drafts(self, state: State, task: Task) -> Iterator[Draft]:
        """The events for one task. The caller applies each to `state` before it asks for more."""
        backlog, refused = self._backlog, list[str]()
        stored = task.metadata.get(backlog.tracker)
        item = backlog.tasks.get(task.id)
        if not isinstance(stored, dict):  # erasure took its metadata, and so the last import
            if item and item.status != OPEN and task.status not in (DONE, CANCELLED):
                self.kept[item.name] = ["status: the task was erased"]
            return
        if task.id in backlog.passed_over:
            refused = [OLDER] * (task.id in backlog.older)
        elif item:
            merge = _Merge(state, task, self._as_added(task), item, backlog)
            yield from merge.drafts()
            refused = merge.refused
        elif task.id in backlog.deleted:
            yield from self._deletion(task, stored)
        for child in backlog.children.get(task.id, ()):
            links = state.filed(TaskLink, child)
            if any((link.task, link.relation) == (task.id, "child") for link in links):
                continue
            parent = require(state, Task, child).parent
            if parent not in (None, task.id) or cycles.path(state, task.id, {child}):
                refused.append("children")
            else:
                yield draft(TaskLinked(task=task.id, on=child, relation="child"))
        if refused:
            self.kept[str(stored.get("id"))] = sorted(set(refused))

    def _deletion(self, task: Task, stored: dict[str, Any]) -> Iterator[Draft]:
        """Cancel the task. Note when its issue was deleted, so that an older export is known."""
        tracker, time = self._backlog.tracker, self._backlog.deleted[task.id]
        when = {"updated_at": time.isoformat()} if time else {}
        metadata = {tracker: {**stored, "status": DELETED, **when}}
        if task.status == OPEN and task.reason in ("", f"Reopened in {tracker}"):
            yield draft(TaskCancelled(task=task.id, reason=f"Deleted in {tracker}"))
            noted = task.metadata.get(_LAST)
            metadata[_LAST] = {**(noted if isinstance(noted, dict) else {}), "status": CANCELLED}
        if metadata != {tracker: stored}:
            yield draft(TaskUpdated(task=task.id, metadata=metadata))


class _Merge:
    """Compares one task on the board, in the file, and as the last import left it."""

    def __init__(
        self, state: State, task: Task, added: Task, item: ImportedTask, backlog: Backlog
    ) -> None:
        self._state, self._task, self._item, self._backlog = state, task, item, backlog
        self._added = added
        noted = task.metadata.get(_LAST)
        self._first, self._ours = _values(vars(added)), _values(vars(task))
        self._noted: dict[str, Any] = noted if isinstance(noted, dict) else {}
        self._last = self._first | self._noted
        self._theirs = _values(vars(item) | item.fields)
        self.refused: list[str] = []

    def drafts(self) -> Iterator[Draft]:
        yield from self._status_and_dates()
        yield from self._dependencies()
        yield from self._parent()
        yield from self._notes()
        yield from self._fields()

    def _follows(self, name: str, *, safe: bool = True) -> bool:
        """Whether to give the task the file's value of a field. It also records the outcome.

        A change is refused if the board changed the field too, or if it is not `safe` just now.
        """
        last, ours, theirs = self._last[name], self._ours[name], self._theirs[name]
        if theirs == last:
            return False
        if ours != theirs and not (ours == last and safe):
            self.refused.append(name)
            return False
        self._last[name] = theirs
        return bool(ours != theirs)

    def _status_and_dates(self) -> Iterator[Draft]:
        state, task, item = self._state, self._task, self._item
        is_free = not is_held(task, state) and task.status != AWAITING
        if self._follows("status", safe=is_free):
            if task.status in (DONE, CANCELLED):
                reason = f"Reopened in {self._backlog.tracker}"
                yield draft(TaskReopened(task=task.id, reason=reason, round=task.round + 1))
            if item.status != OPEN:
                yield from dates.dated(state, task.id, task, "", None) if task.self_linked else ()
                yield closing(task.id, item)
                self._last["not_before"] = None
        task = require(state, Task, task.id)
        is_open = item.status == OPEN and task.status not in (DONE, CANCELLED)
        if is_open and self._follows("not_before", safe=is_free):
            yield from dates.dated(state, task.id, task, item.not_before or "", None)
        if self._follows("due"):
            yield from dates.dated(state, task.id, task, None, item.due or "")

    def _dependencies(self) -> Iterator[Draft]:
        id, wanted = self._task.id, self._item.depends_on
        if require(self._state, Task, id).status == DONE:
            return
        last, present = set(self._last["depends_on"]), set(self._task.depends_on)
        gone, backlog = last.difference(wanted), self._backlog
        # In Jira, a link may have come from the blocker's row, which a partial export can lack.
        is_current = backlog.children_inherit or id in backlog.newer
        if not (self._item.names_all_blockers and is_current):
            gone &= backlog.listed
        for other in sorted(gone):
            last.remove(other)
            if other in present:
                present.remove(other)
                yield draft(TaskUnlinked(task=id, on=other))
        for other in [other for other in wanted if other not in last]:
            if other not in present:
                if len(present) >= MAX_DEPENDENCIES or cycles.path(self._state, id, {other}):
                    self.refused.append("depends_on")
                    continue
                present.add(other)
                yield draft(TaskLinked(task=id, on=other))
            last.add(other)
        self._last["depends_on"] = sorted(last)

    def _parent(self) -> Iterator[Draft]:
        task, parent, backlog = self._task, self._item.parent, self._backlog
        # A parent that could not be found may be the same one, unless that one is in the file.
        has_left = task.id in backlog.parentless or task.parent in backlog.listed
        if parent == task.parent or not (parent or (backlog.names_parents and has_left)):
            return
        above: str | None = parent
        while above and above != task.id and (each := self._state.record(Task, above)):
            above = each.parent
        if above == task.id:
            self.refused.append("parent")
            return
        if task.parent:
            yield draft(TaskUnlinked(task=task.parent, on=f"child={task.id}"))
        yield draft(TaskLinked(task=task.id, on=f"parent={parent or ''}"))

    def _notes(self) -> Iterator[Draft]:
        criteria = [c for c in self._item.fields["acceptance"] if c not in self._added.acceptance]
        wanted = [*self._item.notes, *(Note(f"Acceptance criteria: {c}", None) for c in criteria)]
        notes = self._state.filed(TaskNote, self._task.id)
        have = {note.text for note in notes}
        new = {note.text: note for note in wanted if note.text not in have}
        if new and "" in have:  # one of them may be the note that was erased
            self.refused.append("notes")
        else:
            yield from noting(self._task.id, new.values(), len(notes))

    def _fields(self) -> Iterator[Draft]:
        task, given, tracker = self._task, self._item.fields, self._backlog.tracker
        safe = task.status != AWAITING
        fields = {name: given[name] for name in _TEXTS if self._follows(name, safe=safe)}
        if fields:
            fields["version"] = task.version + 1
        if self._follows("priority"):
            fields["priority"] = given["priority"]
        last, self._last["labels"] = self._last["labels"], self._theirs["labels"]
        fields["add_labels"] = [label for label in given["labels"] if label not in last]
        fields["remove_labels"] = [label for label in last if label not in given["labels"]]
        noted = {name: value for name, value in self._last.items() if value != self._first[name]}
        metadata = {tracker: given["metadata"][tracker], _LAST: noted or None}
        fields["metadata"] = {k: v for k, v in metadata.items() if v != task.metadata.get(k)}
        if (updated := TaskUpdated(task=task.id, **fields)) != TaskUpdated(task=task.id):
            yield draft(updated)


def _values(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that follow the tracker, in the short form in which metadata notes them."""
    return {
        **{name: sha256(fields[name].encode()).hexdigest()[:16] for name in _TEXTS},
        **{name: fields[name] and fields[name].timestamp() for name in _DATES},
        **{name: sorted(fields[name]) for name in ("labels", "depends_on")},
        "priority": fields["priority"],
        "status": fields["status"] if fields["status"] in (DONE, CANCELLED) else OPEN,
    }
