"""Server-sent events. An event's id is its position, so a client resumes where it left off."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import anyio

from blackboard import Board
from blackboard.common.errors import BlackboardError, Invalid, Unavailable
from blackboard.features.history.verbs.feed import EventFilter, Feed
from blackboard.kernel.model.records import Event

MAX_STREAMS = 1000
PAUSE_SECONDS = 0.05
"""The least time between reads of a busy log, so that each send carries many events."""
HEARTBEAT_SECONDS = 10.0
REVOCATION_SECONDS = 1.0
"""How often an idle stream checks that its token is still valid."""
_logger = logging.getLogger("blackboard.http")


class StreamRequest(NamedTuple):
    wanted: EventFilter
    after: int
    timeout: float | None
    """Without a timeout, a stream ends only when the server stops or its token is revoked."""


class Streams:
    """All of a service's open streams, which share one feed of events."""

    def __init__(self, board: Board) -> None:
        self._feed = Feed(board, _frame)
        self._news = asyncio.Event()
        self._readers = anyio.CapacityLimiter(4)
        self._count = 0
        self._waits: set[anyio.CancelScope] = set()

    def start(self) -> None:
        args = [asyncio.get_running_loop()]
        threading.Thread(None, self._follow, "blackboard-streams", args, daemon=True).start()

    def stop(self) -> None:
        """End every stream and wait. This takes a lock, so a signal handler must not call it."""
        self._feed.stop()

    async def check_reach(self, after: int) -> None:
        """Once a stream is open it cannot report an error, so cold storage is tried first."""
        await anyio.to_thread.run_sync(self._feed.check_reach, after, limiter=self._readers)

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[anyio.CancelScope]:
        """Cancel the block after this long, or as soon as the service stops."""
        if self._feed.stopped.is_set():
            raise Unavailable("The server is stopping.", "Try again shortly.")
        with anyio.move_on_after(seconds) as scope:
            self._waits.add(scope)
            try:
                yield scope
            finally:
                self._waits.remove(scope)

    def open(
        self, request: StreamRequest, head: int, allowed: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        if request.after > head:  # waiting for that position would silently skip events
            raise Invalid(
                f"There is no position {request.after}: the board ends at {head}.",
                "Resume from an id that this board sent.",
            )
        if self._count >= MAX_STREAMS:
            raise Unavailable(f"{MAX_STREAMS:,} streams are open.", "Close some, or try later.")

        async def counted() -> AsyncIterator[bytes]:
            self._count += 1
            try:
                async for frames in self._frames(request, head, allowed):
                    yield frames
            except BlackboardError as error:  # the client will reconnect
                _logger.warning("An event stream ended. %s", error)
            finally:
                self._count -= 1

        return counted()

    async def _frames(
        self, request: StreamRequest, head: int, allowed: Callable[[], bool]
    ) -> AsyncIterator[bytes]:
        wanted, after, timeout = request
        yield b"retry: 1000\n\n"
        last_send = last_event = time.monotonic()
        while not self._feed.stopped.is_set():
            news, recent, now = self._news, self._feed.recent, time.monotonic()
            if after < recent.after:
                events, after = await anyio.to_thread.run_sync(
                    self._feed.read_older, wanted, after, limiter=self._readers
                )
            else:
                events, after = recent.read(wanted, after)
            if not allowed():
                return
            if events:
                yield b"".join(event.data for event in events)
                last_send = last_event = time.monotonic()
            elif after >= recent.through:
                left = HEARTBEAT_SECONDS if timeout is None else last_event + timeout - now
                if left <= 0 and after >= head:
                    return
                if now - last_send >= HEARTBEAT_SECONDS:
                    yield b":\n\n"
                    last_send = now
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(max(left, PAUSE_SECONDS), REVOCATION_SECONDS)):
                        await news.wait()

    def _follow(self, loop: asyncio.AbstractEventLoop) -> None:
        def on_news() -> None:
            loop.call_soon_threadsafe(self._wake_streams)
            self._feed.stopped.wait(PAUSE_SECONDS * (1 + self._count / 100))

        self._feed.follow(on_news, partial(_logger.warning, "Event streams are waiting. %s"))
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(self._wake_streams)

    def _wake_streams(self) -> None:
        news, self._news = self._news, asyncio.Event()
        news.set()
        if self._feed.stopped.is_set():
            for scope in self._waits:
                scope.cancel()


def _frame(event: Event) -> bytes:
    return f"id: {event.position}\ndata: {event.model_dump_json()}\n\n".encode()
