"""Running one agent's turn, and recording how it ended."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from threading import Lock, Thread
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from blackboard import tracing
from blackboard.api.board import Board
from blackboard.api.session import Session, caused_by
from blackboard.api.staging import Stage
from blackboard.model.breakers import deepest
from blackboard.model.errors import LeaseLost, Unavailable
from blackboard.model.subscriptions import Terms

from .scheduler import Scheduler, Turn, logger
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


class Awaiter:
    """Awaits for handlers' threads, all on one event loop: the caller's, or one made on demand."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._lock = Lock()
        self._own: tuple[Thread, asyncio.Event] | None = None

    def result(self, value: object) -> object:
        if not inspect.isawaitable(value):
            return value
        result, error = asyncio.run_coroutine_threadsafe(_caught(value), self._running()).result()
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


def invoke(
    agent: Agent, turn: Turn, session: Session, scheduler: Scheduler, awaiter: Awaiter
) -> None:
    """Whatever the handler raises is its event's failure. Only the log's own faults get out."""
    name, cause = agent.terms.name, deepest(turn.events)
    session = replace(session, author=turn.author, owns=False)
    stage = Stage(session, cause)
    wake = Wake(session, turn.events, stage)
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "blackboard.team": agent.terms.team,
        "blackboard.cause": cause.id,
        "messaging.batch.message_count": len(turn.events),
    }
    try:
        with tracing.span("invoke_agent", attributes, parent=cause.trace), caused_by(cause.id):
            try:
                wanted = agent.when is None or awaiter.result(agent.when(wake.board))
                if wanted:
                    awaiter.result(agent.handler(wake))
            finally:
                stage.close()
            if wanted:
                patiently(lambda: scheduler.finish(turn, stage))
            else:
                patiently(lambda: scheduler.drop(turn, "when"))
    except BaseException as error:
        kind, told = type(error).__name__, _told(error)
        try:
            patiently(lambda: scheduler.fail(turn, kind, told))
        except LeaseLost:
            logger.warning("%s lost its lease, so what it staged is discarded.", name)
        else:
            logger.warning("%s failed on event %s.\n%s", name, cause.id, told)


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
