"""A worker's `Port` on a thin client. Its sequences are the board's positions."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from threading import Event as Flag
from threading import Lock, Thread
from typing import Any, NamedTuple, cast

from blackboard.common import tracing
from blackboard.common.errors import BlackboardError
from blackboard.control.port import Look, Past, Written
from blackboard.features.agenda.model.breakers import chain_of
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.features.agenda.verbs.call_waits import Watched
from blackboard.features.agenda.verbs.grants import Asks, Grants, Line
from blackboard.features.agenda.verbs.ledger import Ledger, logger
from blackboard.features.agenda.verbs.scheduler import NothingReady
from blackboard.features.agenda.verbs.starts import Load
from blackboard.features.agenda.verbs.turns import HeldActivation
from blackboard.features.topics.model.schemas import TopicSchema
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.internal import Internal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.staged import Stage, Staging
from blackboard.kernel.write.verbs import plain
from blackboard.kernel.write.writer import Author, Command
from blackboard.remote.session import RemoteSession
from blackboard.remote.tries import within_lease
from blackboard.remote.waits import RemoteWait

from . import commits, turns
from .commits import Write
from .crews import Crew as Crew
from .outbox import Outbox
from .stage import Outline, ThinStage, ThinStagingSession
from .turns import Reply, Turn

_SWEEP_SECONDS = 0.5
"""A worker that is running calls asks about cancellations after this long without a reply."""
_REST_SECONDS = 0.02
"""The pause before a long poll, so that a busy board does not cause a request for each write."""


class _Look(NamedTuple):
    sequence: int
    now: datetime


class ThinPort:
    """The `Port` of a thin worker. Making one has the server check the team against the token."""

    def __init__(self, session: Session, crew: Crew) -> None:
        self.ledger = Ledger(session, crew.run, crew.worker, plain(crew.lease))
        self._session, self._crew = cast(RemoteSession, session), crew.model_dump_json()
        self._agents = [terms.name for terms in crew.terms]
        self._lease: float = plain(crew.lease)
        self._lock, self._outbox = Lock(), Outbox(self._commit)
        self.position = self._last_turn = 0
        self._heard_at, self._has_cancelled = 0.0, False
        self._cancelled: set[str] = set()
        self._ticked: list[str] = []
        self._pasts: dict[str, Past] = {}
        self._schemas: dict[str, TopicSchema] | None = None
        self._poll: RemoteWait | None = None
        self._keys: dict[str, str] = self._heard(turns.join(session, self._crew))

    def close(self) -> None:
        if poll := self._poll:
            poll.end()

    def declare(self, terms: SubscriptionTerms, *, from_now: bool) -> None:
        self._ask(turns.declare, name=terms.name, from_now=from_now)

    def next(
        self, load: Load, in_hand: Callable[[], list[str]]
    ) -> list[HeldActivation] | NothingReady:
        if not (ids := in_hand()):
            self._cancelled.clear()
        turn: Turn = self._ask(
            turns.take,
            last_turn=self._last_turn,
            in_hand=ids,
            rooms={agent: load.room(agent) for agent in self._agents},
            running=load.running,
            company=load.company,
            delays=self.ledger.delays.copy(),
            ticked=self._ticked,
        )
        self.ledger.count(**turn.counts)
        self._cancelled.update(turn.cancelled)
        self._last_turn, self._ticked = turn.position, turn.ticked
        self._pasts = {held.id: past for held, past in turn.started}
        if turn.schemas is not None:
            self._schemas = {each.pattern: each for each in turn.schemas}
        return turn.lull or [held for held, _ in turn.started]

    def past(self, held: HeldActivation) -> Past:
        return self._pasts.pop(held.id)

    def look(self) -> _Look:
        return _Look(self.position, from_micros(self._session.line.now()))

    def grant(self, look: Look, line: Line, asks: Asks) -> Grants:
        asked = [(at, each.permit, each.activation, each.replaces) for at, each in asks]
        delays = self.ledger.delays.copy()
        return cast(Grants, self._ask(turns.grant, line=[*line], asks=asked, delays=delays))

    def waits(self, watched: Callable[[], Collection[str]]) -> Watched:
        ids = [*watched()]
        return cast(Watched, self._ask(turns.watch, waits=ids)) if ids else Watched({}, (), None)

    def renew(self, author: Author, activation: str | None) -> None:
        self._ask(turns.renew, agent=author.agent, cause=author.cause, activation=activation)

    def any_cancelled(self) -> bool:
        if time.monotonic() - self._heard_at > _SWEEP_SECONDS:
            with within_lease(self._lease):
                self._heard(turns.news(self._session, self.position, timeout=0))
        with self._lock:
            found, self._has_cancelled = self._has_cancelled, False
        return found

    def wait(self, sequence: int, seconds: float, news: Flag) -> None:
        """Wait for news. One long poll serves many waits, so that each needs no new connection."""
        if self.position > sequence:
            return
        if not self._poll:
            self._poll = self._session.send(turns.news.name, turns.news.verb, {"since": sequence})
            Thread(None, self._listen, "blackboard-news", [self._poll, news], daemon=True).start()
        news.wait(seconds)

    def _listen(self, poll: RemoteWait, news: Flag) -> None:
        time.sleep(_REST_SECONDS)
        try:
            with suppress(BlackboardError):  # the worker's next request will raise it
                self._heard(poll.result())
        finally:
            self._poll = None
            news.set()

    def pending(self) -> tuple[int, bool]:
        return cast(tuple[int, bool], self._ask(turns.pending))

    def nudge(self) -> None:
        """There is nothing to do, since `wait` watches the `news` flag itself."""

    def is_cancelled(self, events: Sequence[Event]) -> bool:
        return all(chain_of(event) in self._cancelled for event in events)

    def stage(self, session: Session, cause: Event) -> Stage:
        return ThinStage(session, cause, Outline(*self.look(), self._keys, self._schemas))

    def staging(self, session: Session, stage: Staging) -> Session:
        return ThinStagingSession(session.writer, session.author, stage=stage)

    def write(self, session: Session, command: Command) -> Callable[[], object]:
        send = self.submit(session, command)
        return lambda: send().result()

    def submit(self, session: Session, command: Command) -> Callable[[], Written]:
        rule = cast(partial[Any], command.rule)
        arguments = dict(rule.keywords)
        stage: ThinStage | None = arguments.pop("stage", None)
        write = Write(
            new_id(),
            plain(tuple(session.author)),
            tracing.traceparent(),
            rule.func.__name__,
            arguments,
            stage.calls if stage else [],
            command.uncontended,
        )
        return partial(self._outbox.put, write)

    def _commit(self, writes: list[Write]) -> list[Any]:
        return cast(list[Any], self._heard(commits.commit(self._session, self.position, writes)))

    def _ask(self, call: Internal[Session, ..., Reply], **arguments: Any) -> Any:
        with within_lease(self._lease):  # no lease is renewed while the worker waits here
            reply = call(self._session, crew=self._crew, since=self.position, **arguments)
        return self._heard(reply)

    def _heard(self, reply: Reply | None) -> Any:
        """Note the position, cancellations and warnings in a reply, and give its result."""
        self._heard_at = time.monotonic()
        if reply is None:
            return None
        with self._lock:
            self._cancelled.update(reply.cancelled)
            self._has_cancelled |= bool(reply.cancelled)
            self.position = max(self.position, reply.position)
        for text in reply.warnings:
            logger.warning("%s", text)
        return reply.result
