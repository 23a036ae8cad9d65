"""Finding the events about a subject, and the commits that were set aside."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from blackboard.common.errors import NotFound
from blackboard.features.history.model import SetAside
from blackboard.kernel.index.riders import PART_OF_A_FINISH
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros

_DECIDED_BY_HOLDER = """e.type IN ('decision.made', 'decision.proposed') AND EXISTS (
    SELECT 1 FROM versions INDEXED BY versions_by_origin
    WHERE origin = (SELECT min(position) FROM events WHERE id = ?1) AND kind = 'task'
    AND valid_from < e.position AND valid_to > e.position AND rank * 1e6 > c.time
    AND json_extract(CAST(changes AS TEXT), '$.holder') = c.author
    AND json_extract(CAST(changes AS TEXT), '$.holder_run') IS c.run)"""

_HELD_BEFORE = """SELECT json_extract(CAST(changes AS TEXT), '$.holder'),
        json_extract(CAST(changes AS TEXT), '$.holder_run'), rank
    FROM versions INDEXED BY versions_by_origin
    WHERE origin = (SELECT min(position) FROM events WHERE id = ?1) AND kind = 'task'
    AND valid_from < ?2 ORDER BY valid_from DESC LIMIT 1"""


def set_aside_rows(view: View, after: int) -> list[Any]:
    return view.query(
        "SELECT sequence, position, time, author, reason FROM set_aside"
        " WHERE sequence > ? AND position <= ? ORDER BY sequence, line",
        (after, view.position),
    )


def set_aside_from_row(row: Any) -> SetAside:
    sequence, position, time, author, reason = row
    return SetAside(
        sequence=sequence,
        after_position=position,
        time=from_micros(time),
        claimed_author=author,
        reason=reason,
    )


def audit_trail(view: View, subject: str) -> Selection[Event]:
    written = "SELECT 1 FROM commits WHERE author = ?1 AND last <= ?2 LIMIT 1"
    known = "SELECT 1 FROM versions WHERE kind = 'grant' AND slot = ?1 AND valid_from <= ?2"
    if any(view.query(sql, (subject, view.position)) for sql in (written, known)):
        test = (
            "c.author = ?1 OR e.type GLOB 'access.*'"
            " AND json_extract(CAST(e.facts AS TEXT), '$.name') = ?1"
        )
    else:
        try:
            subject = view.resolve(subject)
        except NotFound:
            raise NotFound(
                f"No agent or record is called {subject!r}.", "`access keys` lists the agents."
            ) from None
        test = (
            "e.id = ?1 OR c.cause = ?1 AND NOT e.bookkeeping OR instr(CAST(e.facts AS TEXT), ?1)"
            " OR e.position IN (SELECT valid_from FROM versions INDEXED BY versions_by_origin"
            " WHERE origin = (SELECT min(position) FROM events WHERE id = ?1))"
        )
        if (first := view.event(subject)) and first.type == "task.added":
            test = f"({test} OR {_DECIDED_BY_HOLDER})"
            test += " AND e.type NOT IN ('receipt.left', 'task.renewed')"
    sql = (
        "SELECT e.position FROM events e NOT INDEXED CROSS JOIN commits c ON c.last = e.last"
        f" WHERE e.position <= ?2 AND ({test}) AND NOT ({PART_OF_A_FINISH}) ORDER BY 1"
    )
    return Selection(view, sql, (subject, view.position), partial(_told_in_full, view))


def _told_in_full(view: View, positions: Sequence[int]) -> list[Event]:
    """Load events. A finish gains its branch and commit, and a claim gains `_claim_details`."""
    events = view.events_at(positions)
    for index, event in enumerate(events):
        if event.type in ("task.done", "task.submitted"):
            [first] = view.events_at([view.commit_at(event.position).first])
            if first.type == "task.renewed":
                place = {k: v for k, v in first.details.items() if k in ("branch", "commit")}
                events[index] = event.model_copy(update={"details": event.details | place})
        elif event.type == "task.claimed":
            events[index] = event.model_copy(
                update={"details": event.details | _claim_details(view, event)}
            )
    return events


def _claim_details(view: View, event: Event) -> dict[str, Any]:
    """The run that made a claim, and the holder that it took the task from, if there was one."""
    said: dict[str, Any] = {"run": event.run}
    rows = view.query(_HELD_BEFORE, (event.details.get("task"), event.position))
    for agent, run, lease_end in rows:
        if agent:
            said |= {"taken_from": agent, "taken_from_run": run}
            said["takeover"] = lease_end > event.recorded_at.timestamp()
    return {name: value for name, value in said.items() if value is not None}
