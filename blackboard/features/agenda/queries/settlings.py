"""Finding when a task, a decision or a request for approval was settled."""

from datetime import datetime
from typing import NamedTuple

from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

_UNSETTLED = ("open", "claimed", "awaiting_approval", "pending")
_SETTLING = """SELECT valid_from FROM versions INDEXED BY versions_by_origin
    WHERE origin = ? AND kind = ? AND valid_from > ? AND valid_from <= ?
    AND json_extract(CAST(changes AS TEXT), '$.status') NOT IN (?, ?, ?, ?) ORDER BY valid_from"""


class Settling(NamedTuple):
    time: float
    position: int | None
    """None if the record lapsed, and no event has announced that."""


def first_settling(view: View, record: Record, since: int) -> Settling | None:
    """When a record was first settled, from a position on. Later changes make no difference."""
    later = view.query(
        _SETTLING, (record.position, record._KIND, since, view.position, *_UNSETTLED)
    )
    for position in [since, *(position for (position,) in later)]:
        then = view.at(position)
        if _is_settled(found := then.get(record.id)):
            return Settling(_time(found, then), position)
    return Settling(_time(record, view), None) if _is_settled(record) else None


def lapses_at(record: Record) -> datetime | None:
    """When a decision or a request lapses. A task never does: it only becomes open again."""
    fields = {"decision": "verdict_due_at", "approval": "expires_at"}
    return getattr(record, fields.get(record._KIND, ""), None)


def _is_settled(record: Record) -> bool:
    return getattr(record, "status", None) not in _UNSETTLED


def _time(record: Record, view: View) -> float:
    lapsed = lapses_at(record) if getattr(record, "status", None) == "expired" else None
    return (lapsed or view.now).timestamp()
