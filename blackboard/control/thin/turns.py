"""What a thin worker's own thread asks of its server. Each call may be made twice without harm."""

import time
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from blackboard.common.errors import Denied, Invalid
from blackboard.control.port import LocalPort, Past
from blackboard.features.agenda.model import endings
from blackboard.features.agenda.model.breakers import chain_of
from blackboard.features.agenda.model.quotas import Permit
from blackboard.features.agenda.queries.chain_calls import cancelled_since
from blackboard.features.agenda.queries.triggers import cancelled, everyone
from blackboard.features.agenda.verbs.grants import GRANTED_AT_ONCE, Grants, Line
from blackboard.features.agenda.verbs.options import Cost
from blackboard.features.agenda.verbs.scheduler import NothingReady
from blackboard.features.agenda.verbs.starts import Load
from blackboard.features.agenda.verbs.turns import HeldActivation, Request
from blackboard.features.topics.model.schemas import TopicSchema
from blackboard.kernel.index.changes import Interest, Marks, Source
from blackboard.kernel.index.view import View
from blackboard.kernel.model.values import Count, Duration, Name, Position
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import later, plain
from blackboard.kernel.write.waits import Again, Shared, Wait
from blackboard.kernel.write.writer import Author

from .crews import CrewScheduler, Id, granted, scheduler_for
from .limits import check_own, check_shown, token_of

for_workers = internal(writes=True, topics=lambda arguments: [])
"""Declares a call for workers. Such calls enforce a token's topics themselves: see `limits`."""
_HOUSEKEEPING_SECONDS = 0.1
"""`take` replies after this long, even if it has done only housekeeping."""
_NEW_SCHEMA = "SELECT 1 FROM versions WHERE kind = ? AND valid_from > ? LIMIT 1"
_ANY = frozenset({"any"})


class Reply(NamedTuple):
    """A result, and what has happened since the position that the worker had heard of."""

    result: Any
    position: int
    cancelled: list[str]
    warnings: list[str]


class Turn(NamedTuple):
    """The result of `take`."""

    started: list[tuple[HeldActivation, Past]]
    lull: NothingReady | None
    """How long to wait, if nothing could start. Its `sequence` is a position."""
    position: int
    counts: dict[str, int]
    ticked: list[str]
    cancelled: list[str]
    """The chains, among those of the started calls, that were cancelled earlier."""
    schemas: list[TopicSchema] | None
    """The schemas in force. None if they are unchanged, or if the token may not see them."""


def reply(view: View, since: int, result: object, warnings: list[str] | None = None) -> Reply:
    return Reply(result, view.position, cancelled_since(view, since), warnings or [])


@for_workers
def join(session: Session, crew: str) -> Reply:
    """Check the team against the token. The result is each agent's public key."""
    with scheduler_for(session, crew, []) as scheduler:
        keyring, view = session.writer.keyring, session.view()
        board = session.replica.progress.board
        keys = {name: keyring.signer(board, name).public_key for name in scheduler.terms}
    return reply(view, view.position, keys)


@for_workers
def declare(session: Session, crew: str, since: Position, name: Name, from_now: bool) -> Reply:
    with scheduler_for(session, crew, []) as scheduler:
        _check_member(scheduler, name)
        scheduler.declare(scheduler.terms[name], from_now=from_now)
    return reply(session.view(), since, None)


@for_workers
def take(
    session: Session,
    crew: str,
    since: Position,
    last_turn: Position,
    in_hand: list[str],
    rooms: dict[str, Count],
    running: Count,
    company: Count,
    delays: dict[str, Cost],
    ticked: list[str],
) -> Reply:
    """Start calls. But if calls were started earlier and are not `in_hand`, give those instead."""
    with scheduler_for(session, crew, warnings := list[str]()) as scheduler:
        port, ledger = LocalPort(scheduler), scheduler.ledger
        ledger.delays.update(delays)
        scheduler.ticked.update(ticked)
        taken: list[HeldActivation] | NothingReady
        taken = strays = scheduler.strays(scheduler.view(), set(in_hand))
        leases = {(h.author.agent, None if h.start.partition_key else h.id): h for h in strays}
        for (_, activation), held in leases.items():
            port.renew(held.author, activation)
        load = Load(running, company, lambda agent: rooms.get(agent, 0))
        ends = time.monotonic() + _HOUSEKEEPING_SECONDS
        while taken == [] and time.monotonic() < ends:
            taken = scheduler.next(load)
        view, lull = session.replica.view(session.replica.progress), None
        if isinstance(taken, NothingReady):
            lull = taken._replace(sequence=scheduler.position)
            taken = []
        started = [
            (held._replace(start=held.start._replace(events=[])), port.past(held)) for held in taken
        ]
        _check_started(session, scheduler, view, started)
        events = [event for held in taken for event in held.events]
        unwanted = cancelled(view, events)
        turn = Turn(
            started,
            lull,
            view.position,
            dict(ledger.counts),
            list(scheduler.ticked),
            [chain_of(event) for event in events if event.id in unwanted],
            _schemas(session, view, last_turn),
        )
    return reply(view, since, turn, warnings)


def _check_started(
    session: Session, scheduler: CrewScheduler, view: View, calls: list[tuple[HeldActivation, Past]]
) -> None:
    """If the token may not see all of these calls, release them for another worker, and raise."""
    try:
        for held, (_, waits) in calls:
            terms = scheduler.terms[held.author.agent]
            check_shown(token_of(session), view, terms, held.events, [*waits.values()])
    except Denied:
        for held, _ in calls:
            scheduler.ledger.write(
                held.author.agent, endings.release, held.author.cause, id=held.id
            )
        raise


def _schemas(session: Session, view: View, since: int) -> list[TopicSchema] | None:
    if token_of(session).topics or (
        since and not view.query(_NEW_SCHEMA, (TopicSchema._KIND, since))
    ):
        return None
    return [*filter(None, (view.occupant(TopicSchema, p) for p in everyone(view, TopicSchema)))]


@for_workers
def grant(
    session: Session,
    crew: str,
    since: Position,
    line: tuple[Name, Name, bool, bool],
    asks: Annotated[
        list[tuple[Position, Id, Id, Id | None]], Field(min_length=1, max_length=GRANTED_AT_ONCE)
    ],
    delays: dict[str, Cost],
) -> Reply:
    """Ask for permits.

    Each of `asks` is a position, the new permit's id, its activation, and the permit that it
    replaces.
    """
    asked = Line(*line)
    requests = [(at, Request(id, asked.quota, call, 0, old)) for at, id, call, old in asks]

    def made(view: View) -> Grants | None:
        found = [granted(view, id) for _, id, _, _ in asks if view.record(Permit, id)]
        return Grants(None, found) if found else None

    with scheduler_for(session, crew, []) as scheduler:
        _check_member(scheduler, asked.agent)
        scheduler.ledger.delays.update(delays)
        view = scheduler.view()
        for _, id, activation, replaces in asks:
            check_own(view, asked.agent, activation, filter(None, [id, replaces]))
        if not (grants := made(view)):  # by an earlier try
            grants = LocalPort(scheduler).grant(view, asked, requests)
            grants = made(view := session.view()) or grants._replace(granted=())
    return reply(view, since, grants)


@for_workers
def watch(session: Session, crew: str, since: Position, waits: list[Id]) -> Reply:
    """End the waits that can end, and say how those in `waits` stand."""
    with scheduler_for(session, crew, warnings := list[str]()) as scheduler:
        watched, view = LocalPort(scheduler).waits(lambda: waits), session.view()
        for known in watched.ended.values():
            _check_member(scheduler, known.wait.agent)
            check_shown(token_of(session), view, scheduler.terms[known.wait.agent], [], [known])
        watched = watched._replace(open={id for id in waits if id in watched.open})
    return reply(view, since, watched, warnings)


@for_workers
def renew(
    session: Session, crew: str, since: Position, agent: Name, cause: Id, activation: Id | None
) -> Reply:
    with scheduler_for(session, crew, []) as scheduler:
        _check_member(scheduler, agent)
        check_own(view := session.view(), agent, activation or "")
        LocalPort(scheduler).renew(Author(agent, None, cause), activation)
    return reply(view, since, None)


@for_workers
def pending(session: Session, crew: str, since: Position) -> Reply:
    with scheduler_for(session, crew, []) as scheduler:
        scheduler.tracker.waits.update(view := scheduler.view(), scheduler.terms.keys(), view.now)
        found = LocalPort(scheduler).pending()
    return reply(view, since, found)


def _check_member(scheduler: CrewScheduler, agent: str) -> None:
    if agent not in scheduler.terms:
        raise Invalid(f"{agent} is not one of this worker's agents.", "Name one that is.")


def _moved(before: View, view: View) -> Iterator[Marks]:
    return iter([_ANY] * (view.position > before.position))


class _Movement(Wait[Reply | None]):
    otherwise = None

    def __init__(self, session: Session, since: int, timeout: float | None) -> None:
        super().__init__(session, Interest(Source(_moved), frozenset({_ANY})), timeout)
        self._since = since

    def look(self, view: View, shared: Shared) -> Reply | Again:
        return reply(view, self._since, None) if view.position > self._since else Again.LATER


@internal(waits=True, topics=lambda arguments: [])
def news(session: Session, since: Position, timeout: Duration | None = None) -> Reply | None:
    """Wait until anything is written after a position."""
    return later(_Movement(session, since, plain(timeout)))
