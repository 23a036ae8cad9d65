"""Finding the live reservations, without reading those that have come and gone."""

from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from blackboard.kernel.index.recent import in_slot
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View

from .model.patterns import Wanted
from .model.reservations import HELD, Holder, Reservation
from .model.rules import Holding

if TYPE_CHECKING:
    from blackboard.kernel.index.trimming.plan import Plan

_JUST_LAPSED = timedelta(minutes=1)
"""A reservation that lapsed this recently may yet be extended by a renewal that is on its way.

It is longer than a renewal can take, and than the error in a host's idea of the log's time.
"""
_ENDING_AFTER = in_slot(f"'{HELD}'", "rank > ?3")
_HOLDINGS = f"""SELECT origin, e.id, c.author, c.run, e.facts, rank FROM ({_ENDING_AFTER})
    CROSS JOIN events e ON e.position = origin CROSS JOIN commits c ON c.last = e.last ORDER BY 1"""
_OWN_CHANGES = """SELECT origin, valid_from FROM versions CROSS JOIN events ON position = valid_from
    WHERE kind = 'reservation' AND valid_from <= ?
    AND (valid_from = origin OR type = 'reservation.renewed' AND content IS NOT NULL)"""


def holdings(view: View, lapsed_within: timedelta = timedelta()) -> list[Holding]:
    """The live reservations, and those that lapsed within that time, oldest first."""
    now = view.now
    args = (Reservation._KIND, view.position, (now - lapsed_within).timestamp())
    return [
        Holding(
            origin, id, (agent, run), msgspec.json.decode(facts)["paths"], end > now.timestamp()
        )
        for origin, id, agent, run, facts, end in view.query(_HOLDINGS, args)
    ]


def recent(view: View) -> list[Holding]:
    return holdings(view, _JUST_LAPSED)


def live(view: View, paths: list[str] | None, agent: str | None) -> Selection[Reservation]:
    """The live reservations, oldest first. With `paths`, only those that cover any of them."""
    wanted = Wanted(paths or (), as_files=True)
    found = [
        each.position
        for each in holdings(view)
        if agent in (None, each.holder[0]) and (paths is None or wanted.met_by(each.paths))
    ]
    args = [msgspec.json.encode(found).decode()]
    return Selection(
        view, "SELECT value FROM json_each(?)", args, partial(view.records_at, Reservation)
    )


def ended(plan: "Plan") -> None:
    """Let a trim take the reservations that are over, and the old versions of the others."""
    view, live = plan.view, {each.position for each in recent(plan.view)}
    changes = view.query(_OWN_CHANGES, [plan.through])
    over = {origin for origin, _ in changes} - live
    plan.release(Reservation, over)
    plan.loosen(over)
    plan.tie(changes)
    plan.release_unfiled(Holder)
    plan.forget_versions(Reservation)
    plan.forget_versions(Holder)
