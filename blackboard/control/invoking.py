"""Running one agent's turn, and recording how it ended."""

import asyncio
import inspect
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import dataclass, replace
from threading import Lock, Thread
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from blackboard import tracing
from blackboard.api.board import Board
from blackboard.api.scheduling import Scheduler, Turn, logger
from blackboard.api.session import Session, caused_by
from blackboard.api.staging import Stage
from blackboard.model.activations import Setback
from blackboard.model.agenda import is_number
from blackboard.model.breakers import deepest
from blackboard.model.errors import LeaseLost, Unavailable
from blackboard.model.records import Event
from blackboard.model.subscriptions import Terms

from .metrics import record_handler
from .wake import Wake

T = TypeVar("T")
OUTAGE_SECONDS = 300
"""A worker gives up on a log that has been out of reach for this long."""
MAX_TRACEBACK_CHARS = 20_000


@dataclass(frozen=True)
class Agent:
    """The terms that go on the board, and the code that stays in this process."""

    terms: Terms
    from_now: bool
    handler: Callable[[Wake], object]
    when: Callable[[Board], object] | None
    bid: Callable[[Event], float] | None = None

    def bid_for(self, event: Event) -> float:
        """A bid that goes wrong counts as 0, so that it cannot stop the team."""
        try:
            if is_number(bid := self.bid(event) if self.bid else 0):
                return bid
            logger.warning("%s bid %.100r, which is not a finite number.", self.terms.name, bid)
        except Exception:
            logger.exception("%s failed to bid for event %s.", self.terms.name, event.id)
        return 0


class Awaiter:
    """Awaits for handlers' threads, all on one event loop: the caller's, or one made on demand."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._lock = Lock()
        self._own: tuple[Thread, asyncio.Event] | None = None

    def result(self, value: object, deadline: float | None = None) -> object:
        """Await the value if it needs that, and cancel it at the deadline."""
        if not inspect.isawaitable(value):
            return value
        future = asyncio.run_coroutine_threadsafe(_caught(value), self._running())
        try:
            result, error = future.result(deadline and deadline - time.monotonic())
        except TimeoutError:
            future.cancel()
            raise _late() from None
        if error:
            raise error
        return result

    def close(self) -> None:
        if self._loop and self._own:
            thread, done = self._own
            self._loop.call_soon_threadsafe(done.set)
            thread.join()

    def _running(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                loop, done = asyncio.new_event_loop(), asyncio.Event()

                def serve() -> None:
                    with asyncio.Runner(loop_factory=lambda: loop) as runner:
                        runner.run(done.wait())

                self._loop, self._own = loop, (Thread(target=serve, daemon=True), done)
                self._own[0].start()
            return self._loop


async def _caught(awaitable: Awaitable[Any]) -> tuple[object, BaseException | None]:
    """A `SystemExit` that left a task would end the whole loop."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error


def started(work: Callable[[], T], name: str) -> Future[T]:
    """Run `work` in a thread that does not keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=copy_context().run, args=(run,), name=name, daemon=True).start()
    return future


def _late() -> TimeoutError:
    return TimeoutError("The handler did not return within its `timeout`.")


def _call(agent: Agent, wake: Wake, awaiter: Awaiter) -> bool:
    """Ask `when`, then call the handler. A thread cannot be ended, so a late one is left behind."""
    timeout = agent.terms.timeout
    deadline = timeout and time.monotonic() + timeout

    def call() -> bool:
        if agent.when and not awaiter.result(agent.when(wake.board), deadline):
            return False
        if deadline and time.monotonic() >= deadline:
            raise _late()
        awaiter.result(agent.handler(wake), deadline)
        return True

    if not timeout:
        return call()
    future = started(call, f"blackboard-{agent.terms.name}-timed")
    if not wait([future], timeout).done:
        raise _late()
    return future.result()


def invoke(
    agent: Agent, turn: Turn, session: Session, scheduler: Scheduler, awaiter: Awaiter
) -> str:
    """Say how the turn ended: finished, dropped, failed or lost.

    Whatever the handler raises is its event's failure. Only the log's own faults get out.
    """
    name, cause = agent.terms.name, deepest(turn.events)
    session = replace(session, author=turn.author, owns=False)
    stage, costs = Stage(session, cause), list[float]()

    def spend(amount: float) -> None:
        costs.append(amount)
        scheduler.spend(amount)

    wake = Wake(session, turn.events, stage, spend)
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "blackboard.team": agent.terms.team,
        "blackboard.cause": cause.id,
        "messaging.batch.message_count": len(turn.events),
    }
    began = ended = time.monotonic()
    try:
        with tracing.span("invoke_agent", attributes, parent=cause.trace), caused_by(cause.id):
            try:
                outcome = "finished" if _call(agent, wake, awaiter) else "dropped"
            finally:
                stage.close()
                ended = time.monotonic()
            if outcome == "finished":
                patiently(lambda: scheduler.finish(turn, stage, sum(costs)))
            else:
                patiently(lambda: scheduler.drop(turn, "when"))
    except BaseException as error:
        fault, told = error, _told(error)
        try:
            patiently(lambda: scheduler.fail(turn, fault, told, sum(costs)))
        except LeaseLost:
            outcome = "lost"
            logger.warning("%s lost its lease, so what it staged is discarded.", name)
        else:
            outcome = "failed"
            shown = fault if isinstance(fault, Setback) else f"\n{told}"  # a setback is expected
            logger.warning("%s failed on event %s. %s", name, cause.id, shown)
    record_handler(agent.terms.team, name, ended - began, outcome)
    return outcome


def patiently(work: Callable[[], T], give_up: Callable[[], bool] = lambda: False) -> T:
    """Outlast an outage of the log."""
    try:
        return work()
    except Unavailable as error:
        logger.warning("%s Trying again.", error.message)
    late = stop_after_delay(OUTAGE_SECONDS)
    return Retrying(
        retry=retry_if_exception_type(Unavailable),
        stop=lambda attempt: give_up() or late(attempt),
        wait=wait_random_exponential(multiplier=0.1, max=2),
        reraise=True,
    )(work)


def _told(error: BaseException) -> str:
    """The traceback, as text that can be stored."""
    text = "".join(traceback.format_exception(error))
    if len(text) > MAX_TRACEBACK_CHARS:
        half = MAX_TRACEBACK_CHARS // 2
        text = f"{text[:half]}\n...\n{text[-half:]}"
    return text.replace("\x00", "\\x00").encode(errors="backslashreplace").decode()
