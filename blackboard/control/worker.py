"""One `team.run` in one process: it takes activations and starts their handlers.

However it is stopped, it takes no new activations and waits for the running ones to end.
"""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from threading import Event, Thread, current_thread, main_thread
from typing import TypeVar

from pydantic import Field

from blackboard.board import Board
from blackboard.common.errors import BlackboardError
from blackboard.features.agenda.model.partitions import partition_of
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.features.agenda.verbs.ledger import logger
from blackboard.features.agenda.verbs.scheduler import NothingReady
from blackboard.features.agenda.verbs.turns import HeldActivation
from blackboard.kernel.model import records
from blackboard.kernel.model.frozen import Frozen

from .budgets import Budget
from .clocks import GivenClock
from .commits import retrying
from .event_loop import Awaiter
from .invocation import Agent, Invocation, Site
from .metrics import observing
from .permits import PermitDesk
from .port import Look, Port
from .running import Running
from .waits import WaitDesk

T = TypeVar("T")
_LONGEST_SLEEP_SECONDS = 30.0
_CLOCK_CHECK_SECONDS = 1.0
"""The log's clock may drift from this host's, so a wait for a log time is split into steps."""
_REST_SECONDS = 0.005
"""A pause after a turn that started nothing, so that not every handler's write causes a turn."""
_GATHER_SECONDS = 0.02
"""A pause while outside events are streaming in, so that the next turn starts many calls."""


class Outcome(Frozen):
    """Why a run ended, and what it did. Other processes' work is not counted."""

    team: str = Field(description="The team")
    reason: str = Field(
        description="idle, goal, max_activations, max_time, max_cost, stopped, signal or closed"
    )
    activations: int = Field(default=0, description="Handler calls that succeeded")
    handled: int = Field(default=0, description="Events in those calls")
    failed: int = Field(default=0, description="Calls that raised, or that it found lost")
    dropped: int = Field(default=0, description="Events skipped as obsolete, or by `when`")
    parked: int = Field(default=0, description="Events that were parked")
    breakers: int = Field(default=0, description="Breakers that were opened")
    cost: float = Field(default=0, description="What handlers reported spending")
    pending: int = Field(default=0, description="Events that its agents had yet to handle")


class Worker:
    def __init__(
        self,
        team: str,
        agents: Mapping[str, Agent],
        port: Port,
        awaiter: Awaiter,
        *,
        slots: int,
        budget: Budget,
    ) -> None:
        self._team, self._agents, self._port = team, agents, port
        self._ledger, self._session, self._budget = port.ledger, port.ledger.session, budget
        self._permit_desk = PermitDesk(port, self._alert)
        self._wait_desk = WaitDesk(port, self._alert)
        self._clock = GivenClock(self._session.writer.clock)
        self._site = Site(port, self._permit_desk, self._wait_desk, awaiter, self._ended)
        self._running = Running(port, agents, slots)
        self._checked: set[str] = set()
        """The agents whose `partition_by` has been tried on an event."""
        self._news = Event()
        """Set to wake the worker's thread."""
        self._busy_at: int | None = None
        """The board's position before the last turn, if that turn started calls."""
        self._reason: str | None = None
        self._fault: BaseException | None = None

    def stop(self, reason: str) -> None:
        self._reason = self._reason or reason
        self._alert()

    def interrupt(self, reason: str) -> None:
        """Like `stop`, but safe in a signal handler.

        Waking the worker takes locks, which the code that a signal interrupted may hold. Signal
        handlers run in the main thread, so that thread leaves the waking to another.
        """
        self._reason = self._reason or reason
        if current_thread() is main_thread():
            with suppress(RuntimeError):  # no thread can start while the interpreter exits
                Thread(target=self._alert, daemon=True).start()
                return
        self._alert()

    def run(self) -> Outcome:
        with observing(self._team, Board(self._session)), self._clock.alerting(self._alert):
            return self._run()

    def _run(self) -> Outcome:
        try:
            for agent in self._agents.values():
                self._port.declare(agent.terms, from_now=agent.from_now)
        except BaseException as error:
            self._abort(error)
        while not self._reason or self._running:
            try:
                self._turn()
            except BaseException as error:
                self._abort(error)
        self._site.awaiter.close()
        if self._fault:
            raise self._fault
        return Outcome(
            team=self._team,
            reason=self._reason,
            cost=self._ledger.cost,
            pending=self._pending(),
            **self._ledger.counts,
        )

    def _turn(self) -> None:
        """Check the limits, start the calls that are ready, serve the running ones, and sleep."""
        self._news.clear()
        running, budget = len(self._running), self._budget
        patience = min(self._running.tend(), _LONGEST_SLEEP_SECONDS)
        sequence: int | None = None
        if not self._reason:
            self._reason = self._retrying(lambda: budget.met(self._ledger.cost)) or self._reason
            patience = min(patience, budget.seconds_left)
        # A running activation may still be dropped by its `when`, and then it does not count.
        if budget.spent and not running:
            self._reason = self._reason or "max_activations"
        if self._reason and not running:
            return
        if self._permit_desk.is_pressed:
            self._retrying(lambda: self._permit_desk.answer(self._port.look(), pressed_only=True))
        load = self._running.load(budget.calls_left)
        if not self._reason and any(map(load.room, self._agents)):
            last, self._busy_at, position = self._busy_at, None, self._port.position
            turn = self._retrying(lambda: self._port.next(load, self._running.ids))
            if not isinstance(turn, NothingReady):
                self._begin(turn)
                self._busy_at = position
                if last is not None and _is_stream(turn, last):
                    time.sleep(_GATHER_SECONDS)
                self._clock.moved_on()
                patience = 0
            elif budget.until_idle and not running and self._ends_wait(turn.seconds):
                return
            else:
                sequence = turn.sequence
                if due := [each for each in (turn.seconds, turn.alarm) if each is not None]:
                    patience = min(patience, *due, _CLOCK_CHECK_SECONDS)
        if (
            self._permit_desk or self._wait_desk
        ):  # after the scheduler, so that older calls go first
            look = self._retrying(self._port.look)
            sequence, times = sequence or look.sequence, self._retrying(partial(self._answer, look))
            for until in filter(None, times):
                patience = min(patience, (until - look.now).total_seconds(), _CLOCK_CHECK_SECONDS)
        self._sleep(patience, sequence, rest=bool(running))

    def _ends_wait(self, seconds: float | None) -> bool:
        """Under `until_idle`, skip a test's clock to the next work, or end the run if none is due.

        False if the worker has to wait in real time.
        """
        if seconds is not None and self._clock.skip(seconds):
            return True
        if is_idle := seconds is None or self._clock.has_stopped():
            self._reason = self._reason or "idle"
        return is_idle

    def _answer(self, look: Look) -> list[datetime | None]:
        """Answer the running calls' requests for permits, and their waits. Give when to repeat."""
        return [
            self._permit_desk.answer(look),
            self._wait_desk.answer() if self._wait_desk else None,
        ]

    def _sleep(self, seconds: float, sequence: int | None, *, rest: bool) -> None:
        """Sleep until there is news from a call or, if a `sequence` is given, the log passes it."""
        if seconds <= 0:
            return
        if sequence is None:
            self._news.wait(seconds)
        elif not (rest and self._news.wait(min(seconds, _REST_SECONDS))):
            self._port.wait(sequence, seconds - rest * _REST_SECONDS, self._news)

    def _retrying(self, work: Callable[[], T]) -> T:
        return retrying(work, lambda: self._reason is not None)

    def _begin(self, started: list[HeldActivation]) -> None:
        for held in started:
            agent = self._agents[held.author.agent]
            self._check_partition(agent.terms, held.events[-1])
            call = Invocation(agent, held, self._site)
            self._running.add(call)
            self._budget.count(1)
            try:
                call.start()
            except RuntimeError:
                self._running.remove(call)
                raise

    def _check_partition(self, terms: SubscriptionTerms, event: records.Event) -> None:
        """Warn if an agent's first event lacks the key. A misspelt key makes just one partition."""
        if terms.partition_by and event.topic and terms.name not in self._checked:
            self._checked.add(terms.name)
            if partition_of(terms, event) is None:
                logger.warning(
                    "%s: event %s has no %s, so it shares a partition with all that have none.",
                    *(terms.name, event.id, terms.partition_by),
                )

    def _ended(self, call: Invocation, outcome: str, error: BaseException | None) -> None:
        if outcome in ("dropped", "waiting"):
            self._budget.count(-1)
        if error:
            self._abort(error)
        self._running.remove(call)
        self._alert()

    def _pending(self) -> int:
        with suppress(BlackboardError):  # the board may have been closed
            count, is_waiting = self._port.pending()
            if count and self._reason == "idle" and not is_waiting:
                logger.warning(
                    "The team %s is idle, but %s events are held up. `agenda list` says why.",
                    *(self._team, f"{count:,}"),
                )
            return count
        return 0

    def _abort(self, error: BaseException) -> None:
        if not self._session.writer.replica.closed:
            self._fault = self._fault or error
        self.stop("closed")

    def _alert(self) -> None:
        if not self._news.is_set():
            self._news.set()
            self._port.nudge()


def _is_stream(started: list[HeldActivation], since: int) -> bool:
    """Whether several calls started, all for events that have no cause and came after `since`."""
    firsts = [held.events[0] for held in started]
    return len(firsts) > 1 and all(e.position > since and not e.depth for e in firsts)
