"""Following the log as it grows."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Self

from blackboard.index.selections import Selection
from blackboard.index.view import View
from blackboard.model.errors import BlackboardError
from blackboard.model.records import Event

from .session import Session

_BATCH = 200
_LONGEST_SLEEP_SECONDS = 30.0


class Watch:
    """Events as they arrive, each once and in order, for `for` or `async for`."""

    def __init__(
        self,
        session: Session,
        select: Callable[[View, int], Selection[Event]],
        after: int,
        timeout: float | None,
    ) -> None:
        self._session, self._select, self._timeout = session, select, timeout
        self._after = after
        self._read_at = 0
        self._ready: deque[Event] = deque()
        self._closed = threading.Event()
        self._filling = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        self._fill(self._closed)
        if not self._ready:
            raise StopIteration
        return self._take()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._ready:
            await self._fill_elsewhere()
        if not self._ready:
            raise StopAsyncIteration
        return self._take()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the iteration, from any thread."""
        self._interrupt(self._closed)

    def _take(self) -> Event:
        event, replica = self._ready.popleft(), self._session.writer.replica
        if replica.progress.erased_at > self._read_at and not replica.closed:
            return replica.view(replica.progress).events_at([event.position])[0]
        return event

    async def _fill_elsewhere(self) -> None:
        """Wait in a thread of our own: many idle watches must not use up the loop's few."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        cancelled, thread = _Either(self._closed), ThreadPoolExecutor(1, "blackboard-watch")
        try:
            await asyncio.wrap_future(thread.submit(self._fill, cancelled))
        except asyncio.CancelledError:
            self._interrupt(cancelled)
            raise
        finally:
            thread.shutdown(wait=False)

    def _interrupt(self, flag: threading.Event) -> None:
        flag.set()
        self._session.writer.replica.log.nudge()

    def _fill(self, stop: threading.Event) -> None:
        replica = self._session.writer.replica
        deadline = time.monotonic() + (float("inf") if self._timeout is None else self._timeout)
        with self._filling:
            while not (self._ready or stop.is_set() or replica.closed):
                try:
                    sequence = self._look()
                except BlackboardError:
                    if replica.closed:
                        return
                    raise
                left = deadline - time.monotonic()
                if self._ready or left <= 0 or self._session.past is not None:
                    return
                replica.log.wait(sequence, min(left, _LONGEST_SLEEP_SECONDS), stop)

    def _look(self) -> int:
        """Queue what has arrived, and give the log's sequence as of that look."""
        view = self._session.view()
        events = self._select(view, self._after).first(_BATCH)
        self._ready.extend(events)
        self._read_at = view.position
        reached = events[-1].position if len(events) == _BATCH else view.position
        self._after = max(self._after, reached)
        return view.sequence


class _Either(threading.Event):
    """Set when it is, or when another is."""

    def __init__(self, other: threading.Event) -> None:
        super().__init__()
        self._other = other

    def is_set(self) -> bool:
        return super().is_set() or self._other.is_set()
