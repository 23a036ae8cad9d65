"""Tasks brought in from another tracker.

Invariant: each task is written in one commit, after every task that it waits for. Its id is made
from its name in that tracker, so repeating or resuming an import adds only what is missing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from hashlib import sha256
from typing import Any, NamedTuple

from blackboard.common.errors import Invalid
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.rules import Draft, Proposal, State
from blackboard.kernel.model.times import parse_time

from . import dates
from .claims import TaskDone
from .cycles import circular_links
from .dates import ON_HOLD
from .edits import MAX_DEPENDENCIES
from .events import TaskAdded, TaskCancelled, TaskLinked, TaskNoted, draft
from .tasks import DONE, GRAPH_STREAM, OPEN, Task

MAX_CHILDREN = 2000
_NO_TIME = datetime(3, 1, 1, tzinfo=UTC)
"""A time before this one, such as Go's zero time, means that the export has no time there."""
_CHECKED = {"revalidate_instances": "always"}
"""The pydantic setting that makes a server validate the dataclasses that a thin client sends."""
DELETED = "tombstone"
"""The status of a deleted issue, both in beads and in its task's metadata."""


class Note(NamedTuple):
    text: str
    written_at: datetime | None


def noting(task: str, notes: Iterable[Note], had: int = 0) -> Iterator[Draft]:
    """Add notes to a task that has `had` already. Like a task's dates, theirs are kept in links."""
    for number, (text, time) in enumerate(notes, had):
        yield draft(TaskNoted(task=task, text=text), id := imported_id(task, f"note {number}"))
        if time and _NO_TIME < time < ON_HOLD:
            yield draft(TaskLinked(task=task, on=f"noted={id} {time.isoformat()}"))


@dataclass
class ImportedTask:
    """A task from another tracker. It refers to other tasks by that tracker's names."""

    __pydantic_config__ = _CHECKED

    name: str
    fields: dict[str, Any]
    """The fields of `TaskAdded`, except `parent`."""
    depends_on: list[str]
    parent: str | None
    notes: list[Note]
    status: str = OPEN
    """Open, done or cancelled."""
    summary: str = ""
    """How it was closed."""
    not_before: datetime | None = None
    due: datetime | None = None
    waits_for_children: bool = True
    names_all_blockers: bool = True
    """False if it may have further blockers, which only the lines of other issues name."""


@dataclass
class Export:
    """All that a tracker's file holds."""

    __pydantic_config__ = _CHECKED

    tracker: str
    tasks: list[ImportedTask]
    deleted: dict[str, datetime | None] = field(default_factory=dict)
    """The names of the deleted issues, each with the time of its deletion."""
    memories: dict[str, str] = field(default_factory=dict)
    other_lines: int = 0
    statuses_as_labels: set[str] = field(default_factory=set)
    children_inherit: bool = False
    """Whether what blocks a parent blocks its children."""
    names_parents: bool = True
    """False for a table that has no column for parents."""


def imported_id(source: str, name: str) -> str:
    return sha256(f"{source}\n{name}".encode()).hexdigest()[:20]


class Backlog:
    """An export, checked against the board and ready to be written.

    `tasks` is keyed by the board's ids, and so are its links. Each task comes after those that it
    waits for.
    """

    def __init__(self, state: State, source: str, export: Export, skip_missing: bool) -> None:
        self.tracker, self._source = export.tracker, source
        self._names = {self._id(item.name): item.name for item in export.tasks}
        self.deleted = {self._id(name): time for name, time in sorted(export.deleted.items())}
        self.listed = {*self._names, *self.deleted}
        self.children_inherit, self.names_parents = export.children_inherit, export.names_parents
        self.parentless = {self._id(item.name) for item in export.tasks if not item.parent}
        self.older: dict[str, str] = {}
        """The ids and names of the issues of which the board has a later version."""
        self.newer: set[str] = set()
        """The ids of the issues of which the file has a later version."""
        known = self._compare(state, export)
        self.passed_over = known - self.newer if self.older else set[str]()
        """Tasks to leave as they are. In an older file, even unchanged issues have stale links."""
        self.dropped: list[tuple[str, str]] = []
        """Each (task, target) link whose target is neither imported nor on the board."""
        self.circular: list[tuple[str, str]] = []
        """Each (task, target) link that is left out because it is part of a cycle."""
        self.tasks = {
            self._id(item.name): self._linked(state, item, export, skip_missing)
            for item in export.tasks
        }
        self.children: dict[str, list[str]] = defaultdict(list)
        """The children that each task waits for."""
        self._family(state, export.children_inherit)
        self._break_cycles()
        order = TopologicalSorter(self._graph()).static_order()
        self.tasks = {id: self.tasks[id] for id in order if id in self.tasks}

    def chunks(self, ids: Sequence[str], events: int) -> Iterator[list[str]]:
        """Split the tasks into batches, each of which makes about `events` events at most."""
        chunk: list[str] = []
        size = 0
        for id in ids:
            own = 5 + len(self.children.get(id, ()))
            if item := self.tasks.get(id):
                own += len(item.depends_on) + 2 * len(item.notes) + len(item.fields["labels"])
            if chunk and size + own > events:
                yield chunk
                chunk, size = [], 0
            chunk.append(id)
            size += own
        if chunk:
            yield chunk

    def add(self, state: State, ids: list[str]) -> Proposal:
        """Add those of the tasks that the board lacks. Nothing on it waits for them yet."""
        new = [id for id in ids if not state.record(Task, id)]
        drafts = [each for id in new for each in self._drafts(state, id)]
        return Proposal(drafts, advances=[GRAPH_STREAM])

    def _id(self, name: str) -> str:
        return imported_id(self._source, name)

    def _compare(self, state: State, export: Export) -> set[str]:
        """Fill in `older` and `newer`. Returns the ids of the issues that the board has already."""
        times, known = dict(self.deleted), set()
        for item in export.tasks:
            times[self._id(item.name)] = _updated_at(item.fields["metadata"][self.tracker])
        for id, theirs in times.items():
            task = state.record(Task, id)
            if not (task and isinstance(stored := task.metadata.get(self.tracker), dict)):
                continue
            known.add(id)
            ours = _updated_at(stored)
            is_back = stored.get("status") == DELETED and id not in self.deleted
            if ours and theirs and theirs > ours:
                self.newer.add(id)
            elif is_back or (ours and theirs and theirs < ours):
                self.older[id] = str(stored.get("id"))
        return known

    def _linked(
        self, state: State, item: ImportedTask, export: Export, skip_missing: bool
    ) -> ImportedTask:
        """A copy of the item whose links are the board's ids, and whose dates are in range."""
        ids = {}
        for name in dict.fromkeys(filter(None, [*item.depends_on, item.parent])):
            if (id := self._id(name)) in self._names or state.record(Task, id):
                ids[name] = id
                continue
            may_block = name in item.depends_on or export.children_inherit
            if may_block and item.status == OPEN and not skip_missing:
                raise Invalid(
                    f"{quoted(item.name)} refers to {quoted(name)}, "
                    "which is neither in the file nor on the board.",
                    "Export everything, closed issues too, or drop such links with --skip-missing.",
                )
            self.dropped.append((item.name, name))
        needed = [ids[name] for name in dict.fromkeys(item.depends_on) if name in ids]
        start, due = (
            min(time, ON_HOLD) if time and time > _NO_TIME else None
            for time in (item.not_before, item.due)
        )
        parent = ids.get(item.parent or "")
        return replace(item, depends_on=needed, parent=parent, not_before=start, due=due)

    def _family(self, state: State, inherit: bool) -> None:
        """Fill in `children`. With `inherit`, a parent outside the file passes its blockers on."""
        parents = {id: [item.parent] for id, item in self.tasks.items() if item.parent}
        for id, parent in circular_links(parents):
            self.circular.append((self._names[id], self._names[parent]))
            self.tasks[id].parent = None
        below: dict[str, list[str]] = defaultdict(list)
        handed_down: list[tuple[str, list[str]]] = []
        for id, item in self.tasks.items():
            if id in self.passed_over:
                continue
            if item.parent in self.tasks:
                below[item.parent].append(id)
                if self.tasks[item.parent].waits_for_children:
                    self.children[item.parent].append(id)
            elif item.parent and (outside := state.record(Task, item.parent)):
                kept = outside.metadata.get(self.tracker)
                if not inherit or (isinstance(kept, dict) and kept.get("issue_type") == "epic"):
                    self.children[outside.id].append(id)
                if inherit and outside.status != DONE:
                    handed_down.append((id, outside.depends_on))
        for id, blockers in handed_down:
            if (item := self.tasks[id]).status == OPEN:
                item.depends_on = list(dict.fromkeys([*item.depends_on, *blockers]))
                handed_down += [(child, blockers) for child in below[id]]
        for id, item in self.tasks.items():
            check_size(item.name, len(item.depends_on), len(self.children.get(id, ())))

    def _graph(self) -> Mapping[str, list[str]]:
        return {id: [*t.depends_on, *self.children.get(id, ())] for id, t in self.tasks.items()}

    def _break_cycles(self) -> None:
        """Leave out links that lie on a cycle, in three steps, until no cycle is left.

        First go the links of closed tasks, then those from parents to children, then the rest. The
        tasks that lose a dependency in the last step could never be ready, so they are put on hold.
        """
        for step in ("closed", "children", "rest"):
            if not (links := circular_links(self._graph())):
                return
            for id, on in links:
                item = self.tasks[id]
                if step == "closed" and item.status == OPEN:
                    continue
                if on in self.children.get(id, ()):
                    self.children[id].remove(on)
                if step != "children" and on in item.depends_on:
                    item.depends_on.remove(on)
                    item.not_before = ON_HOLD if item.status == OPEN else None
                if on not in item.depends_on:
                    self.circular.append((item.name, self._names[on]))

    def _drafts(self, state: State, id: str) -> Iterator[Draft]:
        item = self.tasks[id]
        yield draft(TaskAdded(parent=item.parent, **item.fields), id)
        for other in item.depends_on:
            yield draft(TaskLinked(task=id, on=other))
        for child in self.children.get(id, ()):
            yield draft(TaskLinked(task=id, on=child, relation="child"))
        yield from dates.dated(state, id, None, item.not_before, item.due)
        yield from noting(id, item.notes)
        if item.status != OPEN:
            yield closing(id, item)


def _updated_at(issue: dict[str, Any]) -> datetime | None:
    try:
        return parse_time(issue.get("updated_at"))
    except ValueError:
        return None


def closing(id: str, item: ImportedTask) -> Draft:
    if item.status == DONE:
        return draft(TaskDone(task=id, summary=item.summary))
    return draft(TaskCancelled(task=id, reason=item.summary))


def check_size(name: str, dependencies: int, children: int = 0) -> None:
    if dependencies > MAX_DEPENDENCIES or children > MAX_CHILDREN:
        raise Invalid(
            f"{quoted(name)} has more than {MAX_DEPENDENCIES:,} dependencies "
            f"or {MAX_CHILDREN:,} children.",
            "Group them under several parents.",
        )
