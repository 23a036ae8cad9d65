"""What chains have cost, and how long they have taken. `projections/chains.sql` says the same."""

import json
from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from blackboard.features.agenda.model.cancellations import CANCELLED, Cancellation
from blackboard.features.agenda.model.chains import Chain
from blackboard.kernel.index.view import View
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import TRIGGER
from blackboard.kernel.model.times import from_micros

_LATEST = """SELECT r.value, (SELECT time FROM commits INDEXED BY commits_by_root
    WHERE root = r.value AND last <= ?2 ORDER BY last DESC LIMIT 1) FROM json_each(?1) r"""
_SHARES = """WITH member (root, id) AS (
        SELECT value, value FROM json_each(?1) UNION ALL
        SELECT c.root, e.id FROM json_each(?1) r CROSS JOIN commits c INDEXED BY commits_by_root
        ON c.root = r.value AND c.last <= ?2
        CROSS JOIN events e ON e.position BETWEEN c.first AND c.last),
    given AS (
        SELECT m.root, l.origin, count(*) AS events FROM member m
        CROSS JOIN links l INDEXED BY links_by_target
        ON l.relation = ?3 AND l.target = m.id AND l.origin <= ?2 GROUP BY 1, 2)
    SELECT g.root, coalesce(json_extract(CAST(v.changes AS TEXT), '$.cost'), 0) * 1.0 * g.events
            / (SELECT count(*) FROM links WHERE origin = g.origin AND +relation = ?3),
        (SELECT time FROM commits WHERE last >= g.origin LIMIT 1),
        json_extract(CAST(v.changes AS TEXT), '$.ended_at')
    FROM given g CROSS JOIN versions v ON v.kind = 'activation' AND v.origin = g.origin
    AND v.valid_from = (SELECT max(valid_from) FROM versions INDEXED BY versions_by_origin
        WHERE origin = g.origin AND kind = 'activation' AND valid_from <= ?2)"""
_ROOTS = """SELECT e.position, e.id, c.time FROM json_each(?) f
    CROSS JOIN events e ON e.position = f.value CROSS JOIN commits c ON c.last = e.last"""


class Totals(NamedTuple):
    cost: float
    began: datetime
    ended: datetime
    """The time of the chain's latest activity, or of its cancellation."""


def totals(view: View, roots: Sequence[int], cancelled: Container[int]) -> dict[int, Totals]:
    """The totals of these chains, by the position of each root."""
    found = view.query(_ROOTS, [json.dumps(roots)])
    args = json.dumps([id for _, id, _ in found]), view.position
    costs: dict[str, list[float]] = {id: [] for _, id, _ in found}
    times = {id: [from_micros(time)] for _, id, time in found}
    for id, latest in view.query(_LATEST, args):
        times[id] += [from_micros(latest)] if latest else []
    for id, cost, started, ended in view.query(_SHARES, (*args, TRIGGER)):
        costs[id].append(cost)
        times[id].append(datetime.fromisoformat(ended) if ended else from_micros(started))

    def end(position: int, id: str) -> datetime:
        stopped = view.occupant(Cancellation, id) if position in cancelled else None
        return stopped.recorded_at if stopped else max(times[id])

    return {at: Totals(total(costs[id]), times[id][0], end(at, id)) for at, id, _ in found}


def summaries(view: View, roots: Sequence[Event], status: Mapping[str, str]) -> list[Chain]:
    """The chains of these roots, without their trees."""
    cancelled = {root.position for root in roots if status[root.id] == CANCELLED}
    found = totals(view, [root.position for root in roots], cancelled)
    return [
        Chain(
            **{field: getattr(root, field) for field in Record.model_fields},
            root=root.id,
            topic=root.topic or root.type,
            status=status[root.id],
            cost=found[root.position].cost,
            duration=(found[root.position].ended - root.recorded_at).total_seconds(),
        )
        for root in roots
    ]
