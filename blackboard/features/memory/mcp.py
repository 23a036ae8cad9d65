"""What memory adds to the MCP tools that observe and read."""

from typing import Any

from blackboard.kernel.tools import StockTool

_MOST_RECORDS, _TEXT_CHARS = 3, 200


def _belief(belief: Any) -> dict[str, Any]:
    """A belief in brief: its value, who holds it, and the latest records for and against it."""
    said: dict[str, Any] = belief.model_dump(mode="json", include={"id", "value", "voices"})
    said["confidence"] = round(belief.confidence, 2)
    for side in ("evidence", "against"):
        if records := getattr(belief, side):
            said[side] = [*map(_record, records[-_MOST_RECORDS:])]
        if len(records) > _MOST_RECORDS:
            said[f"earlier_{side}"] = len(records) - _MOST_RECORDS
    return said


def _record(record: Any) -> dict[str, str]:
    text = record.text[:_TEXT_CHARS] + "…" * (len(record.text) > _TEXT_CHARS)
    return {"id": record.id, "agent": record.agent, "text": text}


def _dispute(dispute: Any) -> dict[str, Any]:
    return {"kind": dispute.kind, "about": dispute.about, "rivals": [*map(_belief, dispute.rivals)]}


OBSERVE = StockTool(
    "observe", "retract(id, reason): also a decision.", {"retract": "retract"}, "id reason"
)
READ = StockTool(
    "read",
    "why(id). beliefs(about). conflicts.",
    {"why": "why", "beliefs": "beliefs", "conflicts": "conflicts"},
    "id about",
    briefly={"beliefs": _belief, "conflicts": _dispute},
)
