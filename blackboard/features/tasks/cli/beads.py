"""Reading an export of the beads issue tracker, so that what is ready there is ready here.

The board knows only dependencies and dates. So a child is given its ancestors' blockers as its own,
and whatever beads keeps out of `bd ready` for another reason is put on hold.
"""

from collections import defaultdict
from datetime import datetime
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.features.tasks.model.dates import ON_HOLD
from blackboard.features.tasks.model.imports import DELETED, Export, ImportedTask, Note, check_size
from blackboard.features.tasks.model.tasks import CANCELLED, DONE, OPEN
from blackboard.interfaces.files.columns import Columns
from blackboard.interfaces.files.json_records import document_records, line_records
from blackboard.interfaces.files.problems import at_line, shown
from blackboard.interfaces.files.source import SourceFile

from .beads_lines import EXPORT_HINT, NORMAL_PRIORITY, Dependency, Issue, Memory, parsed

_BLOCKING = ("blocks", "blocked-by", "conditional-blocks")
_PARENT, _WAITS_FOR = "parent-child", "waits-for"
_PLAIN_STATUSES = ("open", "closed")
_CLOSED = {
    **dict.fromkeys(["closed", "done", "complete", "completed", "resolved", "fixed"], DONE),
    **dict.fromkeys(["cancelled", "canceled", "wontfix", "wont_fix"], CANCELLED),
}
_NOT_WORK = ("merge-request", "gate", "molecule", "rig", "agent", "role", "message")
_NOT_WORK_FLAGS = ("pinned", "ephemeral", "wisp", "is_template")


def read_beads(source: SourceFile, format: str) -> Export:
    export = Export("beads", [], children_inherit=True)
    issues: dict[str, tuple[int, Issue]] = {}
    by_id = Columns({"text": "id"}, ["topic"])
    records = line_records(source) if format == "jsonl" else document_records(source, by_id)
    for line, record in records:
        match parsed(line, record):
            case Memory(key=key, value=value):
                text = f"{key}: {value}" if key else value
                export.other_lines += (key or value) in export.memories
                export.memories[key or value] = text
            case Issue() as issue:
                export.other_lines += issue.id in issues
                issues[issue.id] = _later(issues.get(issue.id, (line, issue)), (line, issue))
            case None:
                export.other_lines += 1
    if not (issues or export.memories):
        raise Invalid(f"{source.name} holds no issues.", EXPORT_HINT)
    export.deleted = {
        id: issue.time("deleted_at") or issue.time("updated_at")
        for id, (_, issue) in issues.items()
        if issue.status == DELETED
    }
    live = {id: issue for id, (_, issue) in issues.items() if id not in export.deleted}
    graph = _Graph(live, {*export.deleted})
    export.tasks = [graph.task(issue) for issue in live.values()]
    export.statuses_as_labels = {issue.status for issue in live.values()} - {*_PLAIN_STATUSES}
    return export


def _later(one: tuple[int, Issue], other: tuple[int, Issue]) -> tuple[int, Issue]:
    """The later of two lines for one issue. A merge in git can leave both in the file."""
    if one[1] == other[1]:
        return one
    first, second = one[1].time("updated_at"), other[1].time("updated_at")
    if not first or not second or first == second:
        message = f"{shown(one[1].id)} is on line {one[0]} too, and differs."
        raise at_line(other[0], message, "Keep one of the two.")
    return one if first > second else other


class _Graph:
    """The links between an export's issues, and the blockers and deferrals that follow."""

    def __init__(self, issues: dict[str, Issue], deleted: set[str]) -> None:
        self._issues = issues
        self._links = {
            id: [link for link in issue.dependencies if link.depends_on_id not in deleted]
            for id, issue in issues.items()
        }
        self._parents: dict[str, list[str]] = {}
        self._children: dict[str, list[str]] = defaultdict(list)
        for id, links in self._links.items():
            parents = (link.depends_on_id for link in links if link.type == _PARENT)
            self._parents[id] = list(dict.fromkeys(parents))
            for parent in self._parents[id]:
                self._children[parent].append(id)
        self._blockers = {
            id: {other: None for link in links for other in self._blocked_by(link)}
            for id, links in self._links.items()
        }
        self._inherit()
        self._deferrals = self._deferred()
        self._gated = self._under_gates()

    def task(self, issue: Issue) -> ImportedTask:
        status, parents = _CLOSED.get(issue.status, OPEN), self._parents[issue.id]
        kept: dict[str, Any] = {**(issue.model_extra or {}), "id": issue.id, "status": issue.status}
        blockers = self._blockers[issue.id]
        needed = {other: None for other in blockers if not other.startswith("external:")}
        if loose := [
            link.model_dump(include={"depends_on_id", "type"})
            for link in self._links[issue.id]
            if not (link.type in _BLOCKING and link.depends_on_id in needed)
            and not (link.type == _PARENT and link.depends_on_id == parents[0])
        ]:
            kept["dependencies"] = loose
        marks = [] if issue.status in _PLAIN_STATUSES else [issue.status]
        texts = filter(None, [issue.design and f"Design: {issue.design}", issue.notes])
        notes = [Note(text, issue.time("created_at")) for text in texts]
        notes += [
            Note(f"{c.author}: {c.text}" if c.author else c.text, c.time())
            for c in issue.comments
            if c.text
        ]
        if issue.close_reason and status == OPEN:
            kept["close_reason"] = issue.close_reason
        start = ON_HOLD if len(needed) < len(blockers) else self._start(issue)
        return ImportedTask(
            name=issue.id,
            fields={
                "title": issue.title,
                "description": issue.description,
                "acceptance": [issue.acceptance_criteria] if issue.acceptance_criteria else [],
                "priority": NORMAL_PRIORITY - issue.priority,
                "labels": list(dict.fromkeys([*issue.labels, *marks])),
                "metadata": {"beads": kept},
            },
            depends_on=list(needed),
            parent=parents[0] if parents else None,
            notes=notes,
            status=status,
            summary=issue.close_reason or "Closed in beads",
            not_before=start if status == OPEN else None,
            due=issue.time("due_at"),
            waits_for_children=kept.get("issue_type") == "epic",
            names_all_blockers=issue.id not in self._gated,
        )

    def _status(self, id: str) -> str:
        return self._issues[id].status if id in self._issues else "open"

    def _is_live(self, id: str) -> bool:
        """Whether an issue can block another, or be blocked."""
        return self._status(id) != "pinned" and _CLOSED.get(self._status(id)) != DONE

    def _blocked_by(self, link: Dependency) -> list[str]:
        other, ids = link.depends_on_id, []
        if link.type == _WAITS_FOR and other in self._issues:
            ids = self._children.get(other, [])
            any_will_do = link.metadata.get("gate") == "any-children"
            if any_will_do and any(_CLOSED.get(self._status(id)) == DONE for id in ids):
                ids = []
            ids = [*ids, other] if link.metadata.get("also_blocks") in (True, "true") else ids
        elif link.type in (*_BLOCKING, _WAITS_FOR):
            ids = [other]
        return [id for id in ids if self._status(id) != "pinned"]

    def _inherit(self) -> None:
        """Pass each unfinished blocker down to the descendants of the issue that it blocks."""
        queue = [(id, other) for id, others in self._blockers.items() for other in others]
        for id, other in queue:
            if self._is_live(id) and self._is_live(other):
                for child in self._children.get(id, ()):
                    if self._is_live(child) and other not in (own := self._blockers[child]):
                        own[other] = None
                        check_size(child, len(own))
                        queue.append((child, other))

    def _under_gates(self) -> set[str]:
        """The issues that wait for another's children, which a partial export may lack."""
        queue = [id for id, own in self._links.items() if any(k.type == _WAITS_FOR for k in own)]
        found = set(queue)
        for id in queue:
            queue += (fresh := set(self._children.get(id, ())) - found)
            found |= fresh
        return found

    def _start(self, issue: Issue) -> datetime | None:
        """When an open issue is offered as work."""
        extra = issue.model_extra or {}
        if (
            issue.status not in ("open", "deferred")
            or extra.get("issue_type") in _NOT_WORK
            or any(extra.get(flag) for flag in _NOT_WORK_FLAGS)
        ):
            return ON_HOLD
        return self._deferrals.get(issue.id)

    def _deferred(self) -> dict[str, datetime]:
        """Until when issues are deferred: the latest of their own and their ancestors' dates."""
        own = [
            (end, id)
            for id, each in self._issues.items()
            if self._is_live(id)
            and (end := each.time("defer_until") or (each.status == "deferred" and ON_HOLD))
        ]
        ends: dict[str, datetime] = {}
        for end, top in sorted(own, reverse=True):
            queue = [top]
            for id in queue:
                if id not in ends:
                    ends[id] = end
                    queue += self._children.get(id, [])
        return ends
