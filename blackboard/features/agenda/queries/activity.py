"""What agents have done lately: their latest activations, and their failures."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from blackboard.features.agenda.model.activations import Activation, ActivationStarted
from blackboard.features.agenda.model.parking import Parked, TriggerParked
from blackboard.features.agenda.model.retries import ActivationFailed
from blackboard.kernel.index import selections
from blackboard.kernel.index.tables import COMMONEST_TYPE
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros

from .sql import CHANGE, FACT, OF_TYPE

WINDOW = 1000
"""How many of the board's latest activations, failures or events are read."""
_LATEST = f"SELECT position FROM {OF_TYPE} AND position <= ?2 ORDER BY 1 DESC LIMIT ?3"
_ACTIVATIONS = f"""json_each(?1) chosen CROSS JOIN events e ON e.position = chosen.value
    CROSS JOIN versions v ON v.kind = '{Activation._KIND}' AND v.origin = e.position
    AND v.valid_from = (SELECT max(valid_from) FROM versions INDEXED BY versions_by_origin
        WHERE origin = e.position AND kind = '{Activation._KIND}' AND valid_from <= ?2)"""
"""The activations that began at the positions ?1, as they were at the position ?2."""
_COST = f"coalesce({CHANGE('v', 'cost')}, 0)"
_TOTALS = f"""SELECT {FACT("e", "subscription")}, count(*),
    count(*) FILTER (WHERE {CHANGE("v", "status")} IN ('failed', 'lost')), total({_COST})
    FROM {_ACTIVATIONS} GROUP BY 1"""
_WAKINGS = f"""SELECT DISTINCT c.author, {FACT("e", "subscription")},
    coalesce(nullif(t.topic, ''), t.type)
    FROM json_each(?1) chosen CROSS JOIN events e ON e.position = chosen.value
    CROSS JOIN events t ON t.id IN (
        SELECT value FROM json_each(CAST(e.facts AS TEXT), '$.triggers') LIMIT 10)
    CROSS JOIN commits c ON c.last = t.last WHERE e.readable"""
_DUE = """SELECT DISTINCT author, ?2, coalesce(nullif(topic, ''), type)
    FROM events CROSS JOIN commits USING (last)
    WHERE position IN (SELECT value FROM json_each(?1))"""
_FAILURES = f"""SELECT f.position, a.position, (
        SELECT position FROM events WHERE position = f.position + 1 AND last = f.last AND readable
        AND type = '{TriggerParked.TYPE}')
    FROM events f INDEXED BY events_by_type
    CROSS JOIN events a ON a.id = CASE WHEN f.readable THEN {FACT("f", "activation")} END
    WHERE f.type = ?1 AND f.type != '{COMMONEST_TYPE}' AND f.position <= ?2 AND f.position > ?3
    AND CASE WHEN a.readable THEN {FACT("a", "subscription")} END = ?4 ORDER BY 1 DESC LIMIT ?5"""


class Totals(NamedTuple):
    activations: int = 0
    failures: int = 0
    cost: float = 0


class Waking(NamedTuple):
    author: str
    agent: str
    topic: str
    """The event's topic, or its type if it has none, as a timer's tick does not."""


class Failed(NamedTuple):
    activation: Activation
    parked: Parked | None
    """Only an event's last attempt parks it, and only that keeps a traceback."""


class Lately:
    """The board's latest activations."""

    def __init__(self, view: View) -> None:
        self._view = view
        found = view.query(_LATEST, (ActivationStarted.TYPE, view.position, WINDOW + 1))
        self._positions = [position for (position,) in found[:WINDOW]]
        self.since: datetime | None = None
        """When the oldest of them began. None if they are all the activations that there are."""
        if len(found) > WINDOW:
            self.since = from_micros(view.commit_at(self._positions[-1]).time)

    def totals(self) -> dict[str, Totals]:
        found = self._view.query(_TOTALS, (str(self._positions), self._view.position))
        return {agent: Totals(*figures) for agent, *figures in found}

    def wakings(self, also: Iterable[int]) -> set[Waking]:
        """Who woke whom in these activations, and in the ones at the positions in `also`."""
        return {*map(Waking._make, self._view.query(_WAKINGS, [str([*self._positions, *also])]))}

    def due(self, agent: str, pending: list[int]) -> set[Waking]:
        """Who will wake an agent, given the positions of the events that it has yet to handle."""
        return {*map(Waking._make, self._view.query(_DUE, (str(pending), agent)))}


def has_written(view: View, author: str) -> bool:
    asked = "SELECT 1 FROM commits INDEXED BY commits_by_key WHERE author = ? AND last <= ? LIMIT 1"
    return bool(view.query(asked, (author, view.position)))


def written_by(view: View, author: str, most: int) -> tuple[list[Event], bool]:
    """An author's latest events, newest first, from among the board's last `WINDOW`.

    Also says whether that window covered the whole board.
    """
    after = max(0, view.position - WINDOW)
    positions = selections.events(view, after=after, agent=author).positions()
    return view.events_at(positions[-most:])[::-1], not after


def failures(view: View, agent: str, through: int, most: int) -> tuple[list[Failed], int | None]:
    """An agent's failures up to a position, newest first, among the board's last `WINDOW`.

    Also gives the position from which to look for older ones, or None if there can be none.
    """
    within = ActivationFailed.TYPE, min(through, view.position)
    [(beyond,)] = view.query(f"{_LATEST} OFFSET {WINDOW}", (*within, 1)) or [(0,)]
    found = view.query(_FAILURES, (*within, beyond, agent, most + 1))
    failed = [
        Failed(activation, parked and view.record_at(Parked, parked))
        for _, start, parked in found[:most]
        if (activation := view.record_at(Activation, start))
    ]
    return failed, found[most][0] if len(found) > most else beyond or None
