"""Who has held a task, and when they were last heard from."""

from datetime import timedelta

from blackboard.features.tasks.model.tasks import Task
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event

_CLAIMS = """SELECT e.position FROM versions v INDEXED BY versions_by_origin
    CROSS JOIN events e ON e.position = v.valid_from
    WHERE v.origin = ?1 AND v.valid_from <= ?2 AND e.type = 'task.claimed' AND e.id != ?3
    ORDER BY 1 DESC LIMIT ?4"""
_LAST_WRITE = """SELECT time FROM commits INDEXED BY commits_by_run
    WHERE run = ? AND last <= ? AND author = ? ORDER BY last DESC LIMIT 1"""


def earlier_claims(view: View, task: Task, most: int) -> list[Event]:
    """The claims on a task other than its present one, newest first."""
    rows = view.query(_CLAIMS, (task.position, view.position, task.token or "", most))
    return sorted(view.events_at([row[0] for row in rows]), key=lambda each: -each.position)


def silence(view: View, agent: str, run: str | None) -> timedelta | None:
    """How long ago a run last wrote anything, even a renewal."""
    found = view.query(_LAST_WRITE, (run, view.position, agent)) if run else []
    return timedelta(seconds=max(view.now.timestamp() - found[0][0] / 1e6, 0)) if found else None


def last_heard(view: View, agent: str, run: str | None, *, exact: bool = False) -> str:
    """Words such as ", last heard from 3 minutes ago". With `exact`, a short time is in seconds."""
    if (quiet := silence(view, agent, run)) is None:
        return ""
    seconds = int(quiet.total_seconds())
    if seconds < 120:
        ago = f"{seconds} second{'s' * (seconds != 1)}" if exact else "under 2 minutes"
    else:
        units = ("days", 86_400), ("hours", 3600), ("minutes", 60)
        ago = next(f"{seconds // size} {unit}" for unit, size in units if seconds >= 2 * size)
    return f", last heard from {ago} ago"
