"""How much room a team's limit, or a quota, has left."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from blackboard.features.agenda.model import activations, quotas
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.quotas import Permit, Quota
from blackboard.features.agenda.model.ratings import Hold
from blackboard.features.agenda.model.subscriptions import subscribed
from blackboard.kernel.index.lifetimes import since_replaced
from blackboard.kernel.index.recent import FACTS
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.view import View
from blackboard.kernel.model.times import from_micros

from .triggers import everyone

_IN_SLOT = "kind = ?1 AND slot = ?2"
_HELD = f"""FROM (SELECT origin, rank FROM versions INDEXED BY versions_by_slot
    WHERE {_IN_SLOT} AND valid_to = {OPEN} AND valid_from <= ?3
    UNION ALL SELECT origin, rank {since_replaced(_IN_SLOT, "?3")})"""
_HOLDERS = f"""SELECT agent, worker, CASE WHEN worker IS NULL THEN activation END, count(*) FROM (
    SELECT json_extract(facts, '$.subscription') AS agent,
        json_extract(facts, '$.worker') AS worker,
        json_extract(facts, '$.activation') AS activation
    FROM (SELECT {FACTS} AS facts {_HELD} WHERE rank <= ?4)) GROUP BY 1, 2, 3"""
_CROWD = f"""SELECT count(DISTINCT origin) FROM versions INDEXED BY versions_by_slot
    WHERE kind = ? AND slot = ? AND valid_to > ? AND json_extract({FACTS}, '$.worker') = ?"""
_GRANTS = """SELECT (SELECT time FROM commits WHERE last >= origin LIMIT 1), (
        SELECT json_extract(CAST(facts AS TEXT), '$.slack') FROM events WHERE position = origin)
    FROM (SELECT origin FROM links INDEXED BY links_by_target WHERE relation = ? AND target = ?
    AND origin <= ? ORDER BY origin DESC LIMIT ? OFFSET ?) ORDER BY origin"""
_BURSTS = 10
"""A `rate` is granted a tenth at a time, so that each step starts soon after its grant."""


class Room(NamedTuple):
    """How many more may start, up to the number that was asked about."""

    free: int
    until: datetime | None = None
    """If none is free: when to look again, or None if time alone cannot make room."""
    limit: str = ""
    """If none is free: which limit was reached. It is rate, budget or concurrency."""


def all_quotas(view: View) -> list[Quota]:
    """Every quota, oldest first, with what it has spent at the view's time."""
    found = filter(None, (view.occupant(Quota, name) for name in everyone(view, Quota)))
    return sorted((each._as_of(view.now) for each in found), key=lambda each: each.position)


def slots_taken(view: View, quota: Quota) -> int:
    most = quota.concurrency or 0
    return most - _slots(view, Permit, quota.name, most, most).free


def team_room(view: View, team: str, concurrency: int | None, wanted: int) -> Room:
    return _slots(view, Activation, team, concurrency, wanted) if concurrency else Room(wanted)


def quota_room(view: View, name: str, wanted: int, *, has_slots: bool = False) -> Room:
    """How many of `wanted` steps a quota lets start. `has_slots` skips its `concurrency`."""
    now = view.now
    quota = quotas.defined(view, name)._as_of(now)
    if quota.budget is not None and quota.spent >= quota.budget:
        return Room(0, quota.period_ends_at, "budget")
    if quota.concurrency is not None and not has_slots:
        if not (room := _slots(view, Permit, name, quota.concurrency, wanted)).free:
            return room
        wanted = room.free
    if quota.rate is None:
        return Room(wanted)
    wanted = min(wanted, quota.rate, max(_BURSTS, quota.rate // _BURSTS))
    # The period slides. With a rate of N, a step may start once the Nth latest start, with its
    # slack, is a whole period old.
    found = view.query(_GRANTS, (quotas.GRANTED, name, view.position, wanted, quota.rate - wanted))
    for place, (time, slack) in enumerate(found, wanted - len(found)):
        if (end := from_micros(time) + timedelta(seconds=(quota.per or 0) + (slack or 0))) > now:
            return Room(place, end, "rate")
    return Room(wanted)


def quotas_room(view: View, names: Sequence[str], wanted: int) -> Room:
    """The room for calls that each need all of these quotas."""
    return min((quota_room(view, name, wanted) for name in names), key=lambda room: room.free)


def call_hold(view: View, call: Activation | None) -> Hold | None:
    """The wait or quota that a serial agent's call was put down for, if it must still wait."""
    if not call or call.status != activations.WAITING or call.resumes_at:
        return None
    if not call.quotas:
        return Hold(activations.WAITING, None)
    room = quotas_room(view, call.quotas, 1)
    return None if room.free else Hold("quota", room.until)


def crowd(view: View, team: str, worker: str, since: int) -> int:
    """How many of a worker's calls were running at some moment from a position on."""
    return int(view.query(_CROWD, (Activation._KIND, team, since, worker))[0][0])


def _slots(view: View, kind: type[Activation | Permit], slot: str, most: int, wanted: int) -> Room:
    """The room in a slot that may hold `most` activations or permits.

    Each counts while its lease lasts. Its rank is the earliest that the lease can end, so renewals
    are looked up only for those whose rank has passed.
    """
    args, now = (kind._KIND, slot, view.position), view.now
    sql = "SELECT count(*), count(*) FILTER (WHERE rank > ?4), min(rank) FILTER (WHERE rank > ?4)"
    [(held, live, first)] = view.query(f"{sql} {_HELD}", (*args, now.timestamp()))
    ends = [datetime.fromtimestamp(first, UTC)] if first else []
    if most - held < wanted and live < held:
        for agent, worker, id, count in view.query(_HOLDERS, (*args, now.timestamp())):
            end = subscribed(view, agent).leases.get(worker) if worker else None
            if id and (holder := view.record(Activation, id)):
                end = holder.lease_ends_at if holder.status == activations.RUNNING else None
            if end and end > now:
                live += count
                ends.append(end)
        held = live
    return Room(max(0, min(wanted, most - held)), min(ends, default=None), "concurrency")
