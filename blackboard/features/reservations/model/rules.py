"""Taking and releasing reservations.

Invariant: no two holders have live reservations that overlap. Every write here advances one
stream, so of two rivals the later decides again, and sees the earlier.
"""

from collections.abc import Sequence
from typing import NamedTuple

from blackboard.common.errors import Conflict, Denied, Invalid
from blackboard.features.runs.model import RUNNING, Run
from blackboard.features.tasks.model.tasks import claim_stream
from blackboard.kernel.model.access import OWNER, AccessSettings, Grant
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.quoting import iso, listing, name, quoted, short
from blackboard.kernel.model.rules import Draft, Payload, Proposal, State, require

from .patterns import Wanted
from .reservations import (
    GOVERNING_TOPIC,
    Reservation,
    ReservationAdded,
    ReservationReleased,
    ReservationRenewed,
)

MAX_LIVE_PATHS = 10_000
MAX_HELD_BY_ONE = 500
_MOST_NAMED = 5
_FORCE = "If the holder is gone, release it with `force`."


class Holding(NamedTuple):
    """As much of a reservation as it takes to find overlaps."""

    position: int
    id: str
    holder: tuple[str, str | None]
    """An agent and its run."""
    paths: Sequence[str]
    is_live: bool


def add(
    state: State,
    who: tuple[str, str | None],
    recent: Sequence[Holding],
    tasks: list[str],
    *,
    paths: list[str],
    lease: float | None,
    reason: str,
) -> Proposal:
    """Reserve paths, or renew the reservation that `who` has of exactly these paths.

    `recent` has the live reservations, and those that have only just lapsed. `tasks` are those that
    `who` holds.
    """
    _check_may_reserve(state, *who)
    wanted = Wanted(paths)
    met = [each for each in recent if each.holder != who and wanted.met_by(each.paths)]
    if rivals := [each for each in met if each.is_live]:
        raise _taken(state, Wanted(paths), rivals)
    live = [each for each in recent if each.is_live]
    own = [each for each in live if each.holder == who]
    same = next((each for each in own if {*each.paths} == {*paths}), None)
    replaced: list[Payload] = []
    if same:
        earlier = require(state, Reservation, same.id)
        if {*tasks} <= {*earlier.tasks}:
            return _proposal(ReservationRenewed(reservation=same.id, lease=lease, reason=reason))
        replaced, reason = [ReservationReleased(reservation=same.id)], reason or earlier.reason
    elif len(own) >= MAX_HELD_BY_ONE:
        raise Invalid(
            f"You hold {len(own)} reservations, which is the limit.",
            "Release some, and reserve a folder or several files at once.",
        )
    elif len(paths) + sum(len(each.paths) for each in live) > MAX_LIVE_PATHS:
        raise Invalid(
            f"At most {MAX_LIVE_PATHS:,} paths can be reserved at once on a board.",
            "Release some, and reserve folders or globs in place of their files.",
        )
    displaces = [each.id for each in met]
    added = ReservationAdded(
        paths=paths, lease=lease, reason=reason, tasks=tasks, displaces=displaces
    )
    return _proposal(*replaced, added, tasks=tasks)


def release(state: State, who: tuple[str, str | None], *, id: str, force: bool) -> Proposal:
    found = require(state, Reservation, id)
    if not found._is_live(state.now):
        return Proposal()
    if (found.agent, found.run) != who and not force:
        raise Conflict(
            f"That is not yours: {described(found, found.paths)}.",
            f"Ask its holder to release it. {_if_gone([found]) or _FORCE}",
        )
    if found.agent != who[0]:
        _check_may_force(state, who[0])
    return _proposal(ReservationReleased(reservation=found.id))


def described(reservation: Reservation, paths: Sequence[str], width: int = 300) -> str:
    """Who holds these of a reservation's paths, until when, and why."""
    run = f" in run {name(reservation.run)}" if reservation.run else ""
    why = f", for {quoted(reservation.reason, width)}" if reservation.reason else ""
    task = f", task {short(reservation.tasks[0])}" if reservation.tasks else ""
    return (
        f"{name(reservation.agent)}{run} holds {listing(paths, width)} until "
        f"{iso(reservation.lease_ends_at)}{why} (reservation {short(reservation.id)}{task})"
    )


def _proposal(*payloads: Payload, tasks: Sequence[str] = ()) -> Proposal:
    drafts, claims = [Draft(each) for each in payloads], [*map(claim_stream, tasks)]
    return Proposal(drafts, advances=["reservations"], rests_on=claims)


def _taken(state: State, wanted: Wanted, rivals: Sequence[Holding]) -> Conflict:
    named = [require(state, Reservation, each.id) for each in rivals[:_MOST_NAMED]]
    said = [described(each, wanted.met_by(each.paths)) for each in named]
    if more := len(rivals) - len(named):
        said.append(f"{more} more reservations overlap too")
    return Conflict(
        f"Already reserved: {'; '.join(said)}.",
        "Nothing was reserved. Work on other files, or ask the holder to release these. "
        f"{_if_gone(named)}".rstrip(),
    )


def _if_gone(reservations: Sequence[Reservation]) -> str:
    for_a_task = any(each.tasks for each in reservations)
    return "If the holder is gone, claiming its task with `takeover` frees them." * for_a_task


def _check_may_reserve(state: State, agent: str, run_name: str | None) -> None:
    _check_shares_work(state, agent)
    run = state.occupant(Run, run_name) if run_name else None
    if run and (status := run._as_of(state.now).status) != RUNNING:
        raise Conflict(
            f"Run {quoted(run.name)} is {status}, so its reservation would lapse at once.",
            "Start it again under its name, or start another.",
        )


def _check_shares_work(state: State, agent: str) -> None:
    grant = state.occupant(Grant, agent)
    topics = grant.topics if grant and OWNER not in grant.roles else [">"]
    if not any(matches(pattern, GOVERNING_TOPIC) for pattern in topics):
        raise Denied(
            f"{agent} may not reserve files: the topics run.> are outside its grant.",
            "The board's owner can grant them, or grant again without `isolated`.",
        )


def _check_may_force(state: State, agent: str) -> None:
    _check_shares_work(state, agent)
    settings, grant = state.occupant(AccessSettings, ""), state.occupant(Grant, agent)
    if settings and settings.closed and not (grant and OWNER in grant.roles):
        raise Denied(
            "On a closed board, only an owner may release another agent's reservation.",
            "Ask its holder or an owner, or wait until it lapses.",
        )
