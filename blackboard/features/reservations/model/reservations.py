"""Reservations, and how they follow their run and their tasks.

A live reservation is filed by the time at which it lapses. The fold moves that time whenever the
run's lease moves, so keeping a reservation alive takes no event. One that has lapsed is never
moved again, so a run that comes back does not get back its files.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Protocol, Self

from pydantic import Field

from blackboard.features.runs.model import Run, RunStarted
from blackboard.features.tasks.model.tasks import CLAIMED, OPEN, Task
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.frozen import internal
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Payload, R, Stamp, State

HELD, RELEASED, LAPSED = "held", "released", "lapsed"
LEASE_WITHOUT_RUN = timedelta(hours=1)
GOVERNING_TOPIC = RunStarted.TYPE
"""Whoever may write on this topic may reserve. The events themselves have no topic, because the
first release would wake its agents for an unknown event that had one."""


class Reservation(Record, kind="reservation"):
    """Files that one run, or an agent outside any run, means to edit."""

    _LATER_CONTENT = ("reason",)

    paths: list[str] = Field(description="Files, folders and globs, from the checkout's root")
    reason: str = Field(default="", description="Why they are wanted")
    tasks: list[str] = Field(default_factory=list, description="The held tasks that it is for")
    status: str = Field(default=HELD, description="held, released or lapsed")
    lease_ends_at: datetime = Field(description="When it ends, unless it or its run is renewed")
    released_by: str | None = Field(default=None, description="Who released it")
    latest_end: datetime | None = internal(None, "The end of its own lease, if it was given one")

    def _filing(self) -> tuple[str | None, float]:
        return HELD if self.status == HELD else None, self.lease_ends_at.timestamp()

    def _as_of(self, now: datetime) -> Self:
        lapsed = self.status == HELD and self.lease_ends_at <= now
        return self.model_copy(update={"status": LAPSED}) if lapsed else self

    def _is_live(self, now: datetime) -> bool:
        return self.status == HELD and self.lease_ends_at > now


class Holder(Record, kind="reservation_holder"):
    """The reservations that may be live in one run. It is filed under the run's name."""

    reservations: list[str] = Field(default_factory=list, description="Their ids")


def follow_run(change: Change, event: Stamp, state: State) -> Iterator[Change]:
    """Give a run's live reservations the end that a change gives the run."""
    holder = state.occupant(Holder, change.slot or "")
    if holder is None or "lease_ends_at" not in change.fields:
        return
    now, run_ends = event.recorded_at, change.fields["lease_ends_at"]
    live = []
    for each in filter(None, (state.record(Reservation, id) for id in holder.reservations)):
        if run_ends and each._is_live(now):
            live.append(each.id)
            if (ends := min(run_ends, each.latest_end or run_ends)) != each.lease_ends_at:
                yield Change.to(each, lease_ends_at=ends)
        elif each.status == HELD:
            yield _lapse(each, now)
    if not run_ends:  # a run that is resumed gets a new holder, so a trim can take this one
        yield Change.to(holder, reservations=[]).moved(None)
    elif live != holder.reservations:
        yield Change.to(holder, reservations=live)


class _Folding(State, Protocol):
    """The state that the fold gives a follower."""

    def record_at(self, kind: type[R], position: int) -> R | None: ...


def follow_task(change: Change, event: Stamp, state: _Folding) -> Iterator[Change]:
    """End the reservations for a task that is given back or taken over, or is their last to close.

    If the task was taken over, the run that held it is probably gone. So that run also loses its
    reservations that are for no task.
    """
    task = state.record_at(Task, change.origin) if "holder" in change.fields else None
    if task is None or task.holder is None:
        return
    if (task.holder, task.holder_run) == (change.fields["holder"], change.fields["holder_run"]):
        return
    passed_on = change.fields.get("status") in (OPEN, CLAIMED)
    for each in state.naming(Reservation, "tasks", task.id):
        if each.status == HELD and task.id in each.tasks:
            left = [id for id in each.tasks if id != task.id]
            ends = passed_on or not left
            yield _lapse(each, event.recorded_at) if ends else Change.to(each, tasks=left)
    taken = change.fields["holder"] and task.holder_run
    holder = state.occupant(Holder, task.holder_run or "") if taken else None
    for id in holder.reservations if holder else ():
        other = state.record(Reservation, id)
        if other and (other.status, other.agent, other.tasks) == (HELD, task.holder, []):
            yield _lapse(other, event.recorded_at)


def _lapse(reservation: Reservation, now: datetime) -> Change:
    return Change.to(reservation, status=LAPSED, lease_ends_at=min(now, reservation.lease_ends_at))


def _term(state: State, event: Stamp, lease: float | None) -> dict[str, Any]:
    """The fields that say when a reservation ends, if this event takes or renews it."""
    now = event.recorded_at
    latest = None if lease is None else now + timedelta(seconds=lease)
    if run := state.occupant(Run, event.run) if event.run else None:
        run_ends = max(run.lease_ends_at or now, now)
        return {"latest_end": latest, "lease_ends_at": min(run_ends, latest or run_ends)}
    return {"latest_end": latest, "lease_ends_at": latest or now + LEASE_WITHOUT_RUN}


class ReservationAdded(Payload, type="reservation.added"):
    """Its author's run holds these paths, for no more than `lease` seconds if that is given."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    RECORD = Reservation
    LINKS = ("tasks",)
    BOOKKEEPING = True

    paths: list[str]
    reason: str = ""
    lease: float | None = None
    tasks: list[str] = Field(default_factory=list)
    displaces: list[str] = Field(default_factory=list)
    """Overlapping reservations that had just lapsed, and whose run's renewal may be under way."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if not may_touch(state, event, GOVERNING_TOPIC):
            return
        for id in self.displaces:
            if (other := state.record(Reservation, id)) and other.status == HELD:
                yield _lapse(other, event.recorded_at)
        if event.run and (holder := state.occupant(Holder, event.run)):
            yield Change.to(holder, reservations=[*holder.reservations, event.id])
        elif event.run:
            yield Change.new(Holder, event, event.run, reservations=[event.id])
        term = _term(state, event, self.lease)
        yield Change.new(Reservation, event, HELD, term["lease_ends_at"].timestamp(), **term)


class ReservationRenewed(Payload, type="reservation.renewed"):
    """Its holder reserved the same paths again. With no `reason`, the earlier one stays."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    SUBJECT = "reservation"
    BOOKKEEPING = True

    reservation: str
    reason: str = ""
    lease: float | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        own = state.record(Reservation, self.reservation)
        if own and own.status == HELD and (own.agent, own.run) == (event.agent, event.run):
            reason = {"reason": self.reason} if self.reason else {}
            yield Change.to(own, **_term(state, event, self.lease), **reason)


class ReservationReleased(Payload, type="reservation.released"):
    """The paths are free again."""

    BOOKKEEPING = True

    reservation: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        found = state.record(Reservation, self.reservation)
        if not (found and found.status == HELD):
            return
        if found.agent == event.agent or may_touch(state, event, GOVERNING_TOPIC):
            ends = min(event.recorded_at, found.lease_ends_at)
            yield Change.to(found, status=RELEASED, released_by=event.agent, lease_ends_at=ends)
            if holder := state.occupant(Holder, found.run) if found.run else None:
                kept = [id for id in holder.reservations if id != found.id]
                yield Change.to(holder, reservations=kept)
