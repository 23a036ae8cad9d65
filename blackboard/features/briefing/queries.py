"""Finding what has changed for a run since some place, without reading what came before it.

In the queries that `after` runs, ?1 is the view's position, ?2 the agent, ?3 the run, and ?4 and ?5
the place to go on from. In `CLAIMS_LAPSED`, ?6 is the time now.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from blackboard.features.decisions.queries import CAME_INTO_FORCE
from blackboard.kernel.index.recent import AUTHOR, FACTS
from blackboard.kernel.index.tables import COMMONEST_TYPE, OPEN
from blackboard.kernel.index.view import View

from .model import Listener, Place

PAGE = 50
_DECISION_CHANGES = 200
"""How many of the latest changes to decisions `lately_superseded` reads."""
_RULE_EVENTS = json.dumps(["lesson.added", "lesson.edited", "lesson.activated", "drawers.set"])


def _by_run(position: str) -> str:
    """Whether the agent ?2 wrote the event at this position in the run ?3."""
    commit = f"FROM commits WHERE last >= {position} ORDER BY last LIMIT 1"
    return f"(SELECT author = ?2 AND run IS ?3 {commit})"


def _field(version: str, field: str) -> str:
    """SQL for a field among a version's changes."""
    return f"json_extract(CAST({version}.changes AS TEXT), '$.{field}')"


_BY_SLOT = "FROM versions v INDEXED BY versions_by_slot"
_HELD = f"""v.kind = 'task' AND v.slot = 'claimed'
    AND {_field("v", "holder")} = ?2 AND {_field("v", "holder_run")} = ?3"""
_CHANGED = f"""v.valid_from BETWEEN ?4 AND ?1 AND (v.valid_from, v.origin) > (?4, ?5)
    AND v.valid_from > v.origin AND NOT {_by_run("v.valid_from")}"""
_DUE = """v.valid_to > ?1 AND v.valid_from <= ?1 AND v.rank BETWEEN ?4 AND ?6
    AND (v.rank, v.origin) > (?4, ?5)"""

CLAIMS_ENDED = f"""SELECT v.valid_to, v.origin, v.rank {_BY_SLOT}
    WHERE v.valid_to BETWEEN ?4 AND ?1 AND (v.valid_to, v.origin) > (?4, ?5) AND {_HELD}
    AND NOT {_by_run("v.valid_to")} AND (SELECT {_field("v", "token")} IS NOT {_field("n", "token")}
        FROM versions n
        WHERE n.kind = 'task' AND n.valid_from = v.valid_to AND n.origin = v.origin)"""
"""The run's claims that others ended, each with the time at which its lease was due to end."""
CLAIMS_LAPSED = " UNION ALL ".join(
    f"SELECT v.rank, v.origin, v.valid_from {_BY_SLOT} WHERE {valid} AND {_DUE} AND {_HELD}"
    for valid in (f"v.valid_to = {OPEN}", f"v.valid_to < {OPEN}")
)
DECISIONS_CHANGED = f"""SELECT v.valid_from, v.origin FROM versions v
    WHERE v.kind = 'decision' AND {_CHANGED} AND (SELECT slot IS NOT NULL FROM versions p
        WHERE p.kind = 'decision' AND p.valid_from = v.replaces AND p.origin = v.origin)"""
"""Others' changes to decisions that were in force."""
DECISIONS_MADE = f"""SELECT v.valid_from, v.origin FROM versions v
    WHERE v.kind = 'decision' AND v.valid_from BETWEEN ?4 AND ?1
    AND (v.valid_from, v.origin) > (?4, ?5) AND {CAME_INTO_FORCE}
    AND NOT {_by_run("v.valid_from")} AND NOT {_by_run("v.origin")}"""
RULES_RETIRED = f"""SELECT e.position, v.origin, {_by_run("v.origin")}
    FROM events e INDEXED BY events_by_type
    CROSS JOIN versions v ON v.kind = 'lesson' AND v.valid_from = e.position
    WHERE e.type != '{COMMONEST_TYPE}' AND e.type = 'lesson.closed'
    AND e.position > ?4 AND e.position <= ?1 AND (e.position, v.origin) > (?4, ?5)
    AND +v.slot = 'retired' AND NOT {_by_run("e.position")}"""
"""Lessons that others retired, each with whether this run added it."""
REQUESTS_SETTLED = f"""SELECT v.valid_from, v.origin FROM versions v
    WHERE v.kind = 'approval' AND {_CHANGED} AND v.slot != 'pending'
    AND {_by_run("v.origin")}"""


def after(view: View, sql: str, who: Listener, place: Place, *more: Any) -> Iterator[Sequence[Any]]:
    """The rows of one of the queries above, in order. Each starts with its place."""
    while True:
        args = (view.position, who.agent, who.run, *place, *more)
        rows = view.query(f"{sql} ORDER BY 1, 2 LIMIT {PAGE}", args)
        yield from rows
        if len(rows) < PAGE:
            return
        place = rows[-1][:2]


def flagged_with(view: View, message: int, decision: str) -> bool:
    """Whether the commit that sent the message at this position also changed a decision."""
    sql = """SELECT 1 FROM commits c CROSS JOIN versions v INDEXED BY versions_by_origin
        WHERE c.last = (SELECT last FROM events WHERE position = ?1)
        AND v.origin = (SELECT min(position) FROM events WHERE id = ?2) AND v.kind = 'decision'
        AND v.valid_from BETWEEN c.first AND c.last AND v.valid_from > v.origin"""
    return bool(view.query(sql, (message, decision)))


def first_write(view: View, run: str) -> int:
    """The position of a run's first commit, or the view's if it has made none."""
    sql = "SELECT min(last) FROM commits INDEXED BY commits_by_run WHERE run = ?"
    return min(int(view.query(sql, [run])[0][0] or OPEN), view.position)


def has_many_changes(view: View, since: int, many: int) -> bool:
    """Whether decisions, approvals and claims have changed at least `many` times since then."""
    sql = f"""SELECT 1 FROM versions WHERE kind IN ('decision', 'approval')
            AND valid_from > ?1 AND valid_from <= ?2
        UNION ALL SELECT 1 {_BY_SLOT} WHERE kind = 'task' AND slot = 'claimed'
            AND valid_to > ?1 AND valid_to <= ?2 LIMIT 1 OFFSET ?3"""
    return bool(view.query(sql, (since, view.position, many - 1)))


def rules_may_differ(view: View, who: Listener, since: float) -> bool:
    """Whether lessons, drawers or the labels of the run's tasks may have changed."""
    events = f"""SELECT 1 FROM events INDEXED BY events_by_type
        WHERE type != '{COMMONEST_TYPE}' AND position > ?4 AND position <= ?1"""
    sql = f"""{events} AND type IN (SELECT value FROM json_each(?5))
        UNION ALL {events} AND type = 'task.claimed' AND {_by_run("position")}
        UNION ALL {events} AND type = 'task.updated'
            AND json_extract(CAST(facts AS TEXT), '$.add_labels') IS NOT NULL LIMIT 1"""
    return bool(view.query(sql, (view.position, who.agent, who.run, int(since), _RULE_EVENTS)))


def worded_by(view: View, who: Listener, lesson: int, since: int) -> bool:
    """Whether this run gave a lesson its present wording, after the position `since`."""
    sql = f"""SELECT valid_from > ?5 AND {_by_run("valid_from")}
        FROM versions INDEXED BY versions_by_origin CROSS JOIN events e ON e.position = valid_from
        WHERE origin = ?4 AND kind = 'lesson' AND valid_from <= ?1
        AND e.type IN ('lesson.added', 'lesson.edited', 'lesson.activated')
        ORDER BY valid_from DESC LIMIT 1"""
    found = view.query(sql, (view.position, who.agent, who.run, lesson, since))
    return bool(found and found[0][0])


def lately_superseded(view: View, agent: str, since: float) -> list[tuple[int, int]]:
    """An agent's decisions that were superseded since a time, newest first.

    Each is given as the position of that change and the position of the decision. Decisions from
    the repository are all included, and the caller checks their original authors.
    """
    sql = f"""SELECT valid_from, origin FROM (
            SELECT valid_from, origin, changes FROM versions WHERE kind = 'decision'
            AND valid_from <= ?1 ORDER BY valid_from DESC LIMIT {_DECISION_CHANGES}) v
        WHERE {_field("v", "status")} = 'superseded'
        AND ({AUTHOR} = ?2 OR {_field("v", "from_repository")} IS NOT NULL)
        AND (SELECT time FROM commits WHERE last >= valid_from ORDER BY last LIMIT 1) > ?3
        ORDER BY 1 DESC"""
    return [(at, origin) for at, origin in view.query(sql, (view.position, agent, since * 1e6))]


def has_been_shown(view: View, agent: str, id: str, since: int) -> bool:
    """Whether any run of the agent has a receipt for a record, after a position."""
    sql = f"""SELECT 1 FROM versions WHERE kind = 'receipt' AND valid_from > ?1 AND valid_from <= ?2
        AND {AUTHOR} = ?3 AND instr({FACTS}, ?4) LIMIT 1"""
    return bool(view.query(sql, (since, view.position, agent, json.dumps(id))))
