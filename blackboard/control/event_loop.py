"""Running a handler outside the calling thread: on an event loop, or in a new thread."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from threading import Lock, Thread
from typing import Any, TypeVar

T = TypeVar("T")
_SIGNAL_CHECK_SECONDS = 0.5


class Awaiter:
    """Runs async handlers on one event loop: the caller's, or one that is started on demand."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._lock = Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._own: tuple[Thread, asyncio.Event] | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        return self._loop

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` as a task, in a copy of the caller's context. It must not raise."""
        self._running().call_soon_threadsafe(self._create_task, work)

    def result(self, work: Awaitable[object]) -> object:
        result, error = asyncio.run_coroutine_threadsafe(_caught(work), self._running()).result()
        if error:
            raise error
        return result

    def close(self) -> None:
        if self._loop and self._own:
            thread, done = self._own
            self._loop.call_soon_threadsafe(done.set)
            thread.join()

    def _create_task(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)  # the loop itself would let a waiting task be collected
        task.add_done_callback(self._tasks.discard)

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
    """Return any exception as a value. A `SystemExit` that escaped a task would end the loop."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error


def start_thread(work: Callable[[], T], name: str) -> Future[T]:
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


def wait_until_done(future: Future[Any]) -> None:
    """Wait in short spells, because Python runs signal handlers only when the main thread wakes."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_SIGNAL_CHECK_SECONDS)
