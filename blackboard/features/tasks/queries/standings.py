"""Where a task stands, as SQL over its row in `versions`. The time is the argument ?2.

A task's slot says where it stood when it last changed. Since then a lease, a request for approval
or a deferral may have run out.
"""

from blackboard.features.tasks.model.tasks import (
    AWAITING,
    BLOCKED,
    CANCELLED,
    CLAIMED,
    DEFERRED,
    DONE,
    OPEN,
    READY,
)
from blackboard.kernel.index import tables
from blackboard.kernel.index.selections import field

UNFINISHED = "unfinished"
TIMED = f"slot IN ('{CLAIMED}', '{AWAITING}')"
"""Tasks that open again by themselves. Their rank is the time at which they do."""
_REOPENED = f"{TIMED} AND rank <= ?2"
DEFERRED_UNTIL = f"coalesce({field('deferred_until')}, 0)"
ERASED = f"""((SELECT fate FROM events WHERE position = origin) = {tables.ERASED}
    AND coalesce({field("title")}, '') = '')"""
"""A task that was erased, and has not been given a new title. It is not offered as ready."""

BY_STATUS = {
    None: "1",
    OPEN: f"(slot IN ('{READY}', '{BLOCKED}', '{DEFERRED}') OR {_REOPENED})",
    BLOCKED: f"""(slot = '{BLOCKED}' OR slot = '{DEFERRED}' AND rank > ?2
        OR {_REOPENED} AND ({field("waiting_on")} OR {DEFERRED_UNTIL} > ?2))""",
    CLAIMED: f"slot = '{CLAIMED}' AND rank > ?2",
    UNFINISHED: f"slot NOT IN ('{DONE}', '{CANCELLED}')",
    AWAITING: f"slot = '{AWAITING}' AND rank > ?2",
}
"""The filters of `tasks list` that need more than a comparison with the slot."""

STANDING = f"""CASE WHEN slot NOT IN ('{READY}', '{DEFERRED}') AND NOT ({_REOPENED}) THEN slot
    WHEN slot != '{READY}' AND {field("waiting_on")} THEN '{BLOCKED}'
    WHEN slot != '{READY}' AND {DEFERRED_UNTIL} > ?2 THEN '{DEFERRED}'
    WHEN {ERASED} THEN '{BLOCKED}' ELSE '{READY}' END"""
"""The model's `standing`, in SQL."""
