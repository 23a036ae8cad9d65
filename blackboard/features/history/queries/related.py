"""The events that changed a record, and those that rest on it, each found through an index."""

import json
from collections.abc import Sequence
from typing import Any

from blackboard.kernel.index import selections
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.tables import COMMONEST_TYPE
from blackboard.kernel.index.view import OLD_ID, View
from blackboard.kernel.model.records import Event

MOST_CITING = 1000
"""Tasks' and lessons' evidence has no index, so this many later events of each type are read."""
_CITING_TYPES = ("task.done", "task.submitted", "lesson.added")
_OF_TYPE = f"""FROM events INDEXED BY events_by_type WHERE type != '{COMMONEST_TYPE}'
    AND type = ? AND position > ? AND position <= ?"""
_NOT_RESTING = (OLD_ID, "memory", "parent", "record", "task")
"""Relations that belong to a record's own history, or to a task's lists, and so are left out."""
_RELATIONS = """WITH RECURSIVE known (name) AS (VALUES ('') UNION ALL SELECT (
    SELECT min(relation) FROM links INDEXED BY links_by_target WHERE relation > name)
    FROM known WHERE name NOT NULL) SELECT name FROM known WHERE name > ''"""


def changes(view: View, first: Event, topics: Sequence[str] = ()) -> Selection[Event]:
    """The record's first event, each that changed it, and its erasure. `topics` narrows them."""
    args: list[Any] = [first.position, view.position, first.position]
    found = """SELECT valid_from FROM versions INDEXED BY versions_by_origin
        WHERE origin = ? AND valid_from <= ? UNION ALL SELECT ?"""
    if first.erased:
        found += f" UNION ALL SELECT position {_OF_TYPE} AND instr(CAST(facts AS TEXT), ?)"
        args += ["erasure.recorded", first.position, view.position, first.id]
    within = selections.matching("topic", topics, args) if topics else "1"
    sql = f"SELECT position FROM events NOT INDEXED WHERE position IN ({found}) AND {within}"
    return Selection(view, f"{sql} ORDER BY 1", args, view.events_at)


def resting(view: View, first: Event, *, bounded: bool = True) -> Selection[Event]:
    """The events that name the record, cite it as evidence or reacted to it, oldest first."""
    relations = [name for (name,) in view.query(_RELATIONS) if name not in _NOT_RESTING]
    sql = """SELECT origin FROM links INDEXED BY links_by_target
        WHERE relation IN (SELECT value FROM json_each(?)) AND target = ? AND origin <= ?
        UNION SELECT e.position FROM commits c INDEXED BY commits_by_root
        CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
        WHERE c.root = ? AND c.last > ? AND c.last <= ? AND c.cause = ? AND NOT e.bookkeeping"""
    args: list[Any] = [json.dumps(relations), first.id, view.position]
    args += [first.root or first.id, first.position, view.position, first.id]
    for type in _CITING_TYPES:
        sql += f""" UNION SELECT position {_OF_TYPE} AND instr(CAST(facts AS TEXT), ?)
            AND instr(json_extract(CAST(facts AS TEXT), '$.evidence'), ?)"""
        end = (bounded and _first_unread(view, first, type)) or view.position + 1
        args += [type, first.position, end - 1, first.id, first.id]
    return Selection(view, f"{sql} ORDER BY 1", args, view.events_at)


def may_be_cited_later(view: View, first: Event) -> bool:
    """Whether the bound on `resting` leaves any task or lesson unread."""
    return any(_first_unread(view, first, type) for type in _CITING_TYPES)


def _first_unread(view: View, first: Event, type: str) -> int | None:
    sql = f"SELECT position {_OF_TYPE} ORDER BY 1 LIMIT 1 OFFSET {MOST_CITING}"
    found = view.query(sql, (type, first.position, view.position))
    return int(found[0][0]) if found else None
