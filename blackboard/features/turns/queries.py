"""Listing turns, and finding the decisions that were made during one."""

import json
from dataclasses import replace

from blackboard.features.decisions.model import Decision
from blackboard.kernel.index import selections
from blackboard.kernel.index.recent import VALID, WINDOW
from blackboard.kernel.index.view import FILED, View
from blackboard.kernel.model.values import MAX_LIST_ITEMS

from .model import OPENING, Turn, slot

_TAKEN = f"""SELECT origin FROM ({FILED}) CROSS JOIN events e ON e.position = origin
    WHERE json_extract(CAST(e.content AS TEXT), '$.attempted') != '{OPENING}'
    AND json_extract(CAST(e.facts AS TEXT), '$.rewound_to') IS NULL ORDER BY rank LIMIT ?4"""
_FILES = """SELECT file.value FROM json_each(?) turn CROSS JOIN events e ON e.position = turn.value
    CROSS JOIN json_each(CAST(e.content AS TEXT), '$.files') file
    GROUP BY 1 ORDER BY max(e.position) DESC, min(file.key)"""
_DECIDED = f"""SELECT e.id FROM (
        SELECT origin FROM versions WHERE {VALID} AND valid_from > ?3 AND +origin > ?3)
    CROSS JOIN events e ON e.position = origin CROSS JOIN commits c ON c.last = e.last
    WHERE c.author = ?4 AND c.run IS ?5 ORDER BY origin DESC LIMIT ?6"""


def newest_first(view: View) -> selections.Selection[Turn]:
    oldest_first = selections.records(view, Turn)
    return replace(oldest_first, sql=f"{oldest_first.sql} DESC")


def of_run(view: View, agent: str, run: str) -> selections.Selection[Turn]:
    """An author's turns in one run, newest first."""
    return selections.slot(view, Turn, slot(agent, run))


def taken(view: View, agent: str, run: str | None, most: int = -1) -> list[int]:
    """The positions of an author's turns, newest first.

    Erased turns, rewinds and the entry from before a conversation's first turn are left out.
    """
    rows = view.query(_TAKEN, (Turn._KIND, view.position, slot(agent, run), most))
    return [row[0] for row in rows]


def files_changed(view: View, turns: list[int]) -> list[str]:
    """The files that the turns at these positions changed, the latest first."""
    return [row[0] for row in view.query(_FILES, [json.dumps(turns)])]


def latest_speakers(view: View) -> list[tuple[str, str]]:
    """The agents and runs that recorded the board's latest turns, the most recent first."""
    sql = f"SELECT slot FROM versions WHERE {VALID} ORDER BY valid_from DESC LIMIT {WINDOW}"
    slots = dict.fromkeys(row[0] for row in view.query(sql, (Turn._KIND, view.position)))
    return [(agent, run) for agent, run in (each.split("\n", 1) for each in slots) if run]


def decided(view: View, agent: str, run: str | None) -> list[str]:
    """The ids of an author's decisions in a run since their last turn there, oldest first."""
    last = view.filed(Turn, slot(agent, run), 1)
    after = last[0].position if last else 0
    args = Decision._KIND, view.position, after, agent, run, MAX_LIST_ITEMS
    return [id for (id,) in reversed(view.query(_DECIDED, args))]
