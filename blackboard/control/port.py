"""All that a worker reads from its board, or writes to it.

`LocalPort` does that in this process. A thin client's port, in `thin/`, has a server do it.
"""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from functools import partial
from threading import Event as Flag
from typing import Protocol, cast

from blackboard.common.errors import BlackboardError
from blackboard.features.agenda.model import endings
from blackboard.features.agenda.model.steps import Step
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.features.agenda.queries.chain_calls import any_cancelled_since
from blackboard.features.agenda.queries.pending import count_for_any
from blackboard.features.agenda.queries.steps import results_of
from blackboard.features.agenda.queries.triggers import cancelled
from blackboard.features.agenda.verbs import call_waits, grants
from blackboard.features.agenda.verbs.call_waits import Known, Watched
from blackboard.features.agenda.verbs.grants import Asks, Grants, Line
from blackboard.features.agenda.verbs.ledger import Ledger
from blackboard.features.agenda.verbs.scheduler import NothingReady, Scheduler
from blackboard.features.agenda.verbs.starts import Load
from blackboard.features.agenda.verbs.turns import HeldActivation
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.staged import Stage, Staging, StagingSession
from blackboard.kernel.write.writer import Author, Command

Past = tuple[list[Step], dict[str, Known]]
"""The steps and waits that a call's earlier activations recorded."""
Written = Future[Accepted | None]


class Look(Protocol):
    """The board at a moment."""

    @property
    def sequence(self) -> int: ...
    @property
    def now(self) -> datetime: ...


class Port(Protocol):
    """The first group of methods is for the worker's thread. Any thread may call the others."""

    ledger: Ledger

    def declare(self, terms: SubscriptionTerms, *, from_now: bool) -> None: ...

    def next(
        self, load: Load, in_hand: Callable[[], list[str]]
    ) -> list[HeldActivation] | NothingReady:
        """As `Scheduler.next`. `in_hand` gives the activations that the worker is running."""

    def past(self, held: HeldActivation) -> Past:
        """What earlier activations of the same call recorded. Call it straight after `next`."""

    def look(self) -> Look: ...

    def grant(self, look: Look, line: Line, asks: Asks) -> Grants: ...

    def waits(self, watched: Callable[[], Collection[str]]) -> Watched:
        """End the waits that are answered or overdue, and report on those that `watched` names."""

    def renew(self, author: Author, activation: str | None) -> None:
        """Extend an activation's lease, or the one that a partitioned agent's calls share."""

    def any_cancelled(self) -> bool:
        """Whether a chain has been cancelled since this was last asked."""

    def wait(self, sequence: int, seconds: float, news: Flag) -> None:
        """Sleep until the log passes `sequence`. To end that early, set `news` and call `nudge`."""

    def pending(self) -> tuple[int, bool]:
        """How many events are unhandled, and whether waits, not breakers, are the reason."""

    @property
    def position(self) -> int:
        """The board's last position, as far as this process knows."""

    def nudge(self) -> None: ...

    def is_cancelled(self, events: Sequence[Event]) -> bool:
        """Whether all their chains have been cancelled, as far as this process knows."""

    def stage(self, session: Session, cause: Event) -> Stage: ...

    def staging(self, session: Session, stage: Staging) -> Session:
        """A session whose verbs are staged."""

    def write(self, session: Session, command: Command) -> Callable[[], object]:
        """Give a function that records a step. It is safe to call again after an outage."""

    def submit(self, session: Session, command: Command) -> Callable[[], Written]:
        """Like `write`, for a step, a wait or an ending. The function does not block."""


class LocalPort:
    """The port of a process that opens the log itself.

    Without `is_fair`, a running call may take a quota's room ahead of older calls that wait for it.
    """

    def __init__(self, scheduler: Scheduler, *, is_fair: bool = True) -> None:
        self._scheduler, self.ledger, self._is_fair = scheduler, scheduler.ledger, is_fair
        self._replica = self.ledger.session.replica
        self._swept_through = self.position

    def declare(self, terms: SubscriptionTerms, *, from_now: bool) -> None:
        self._scheduler.declare(terms, from_now=from_now)

    def next(
        self, load: Load, in_hand: Callable[[], list[str]]
    ) -> list[HeldActivation] | NothingReady:
        return self._scheduler.next(load)

    def past(self, held: HeldActivation) -> Past:
        if not (call := held.start.call):
            return [], {}
        view = self._replica.view(self._replica.progress)
        return results_of(view, call), call_waits.known_waits(view, call)

    def look(self) -> View:
        return self.ledger.session.view()

    def grant(self, look: Look, line: Line, asks: Asks) -> Grants:
        queues = self._is_fair and not line.is_pressed
        older = self._scheduler.line_for(line.quota) if queues else None
        return grants.answer(self.ledger, cast(View, look), line, asks, older)

    def waits(self, watched: Callable[[], Collection[str]]) -> Watched:
        view, book = self._scheduler.settled(), self._scheduler.tracker.waits
        # `watched` is called after the view is taken, so it names every wait that ended there.
        over = [id for id in watched() if id not in book.open]
        return Watched(call_waits.ended(view, over), book.open, book.next_deadline)

    def renew(self, author: Author, activation: str | None) -> None:
        ledger, (agent, _, cause) = self.ledger, author
        if activation:
            ledger.write(agent, endings.renew, cause, id=activation, lease=ledger.lease)
        else:
            ledger.renew(agent)

    def any_cancelled(self) -> bool:
        view = self.look()
        since, self._swept_through = self._swept_through, view.position
        return any_cancelled_since(view, since)

    def wait(self, sequence: int, seconds: float, news: Flag) -> None:
        self._replica.log.wait(sequence, seconds, news)

    def pending(self) -> tuple[int, bool]:
        view, tracker = self._scheduler.view(), self._scheduler.tracker
        count = count_for_any(view, tracker)
        return count, bool(tracker.waits.open) and not any(s.breaker for s in tracker.subscriptions)

    @property
    def position(self) -> int:
        return self._replica.progress.position

    def nudge(self) -> None:
        self._replica.log.nudge()

    def is_cancelled(self, events: Sequence[Event]) -> bool:
        replica = self._replica
        with suppress(BlackboardError):
            return len(cancelled(replica.view(replica.progress), events)) == len(events)
        return False

    def stage(self, session: Session, cause: Event) -> Stage:
        return Stage(session, cause)

    def staging(self, session: Session, stage: Staging) -> Session:
        return StagingSession(session.writer, session.author, stage=stage)

    def write(self, session: Session, command: Command) -> Callable[[], object]:
        return partial(session.writer.write, session.author, command)

    def submit(self, session: Session, command: Command) -> Callable[[], Written]:
        return partial(session.writer.submit, session.author, command)
