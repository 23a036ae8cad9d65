"""Handing a call's ended waits to its tasks, so that a race has the same winner on every run."""

import heapq
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from .journal import Journal, Need

_TURNS_APART = 8
"""Enough turns of the event loop for a handler to see one task end before the next does."""


class WaitGate:
    """Lets one call's waits through one at a time, in the order in which they ended.

    It makes no difference whether a wait ended just now or before this run. A wait's need stays
    unmet while it is queued, so the call is not put down meanwhile.
    """

    def __init__(self, journal: Journal, alert: Callable[[], object]) -> None:
        self._journal, self._alert = journal, alert
        self._queues: dict[AbstractEventLoop, list[tuple[int, int, Need, object]]] = {}
        self._arrivals = count()

    def offer(self, need: Need, ended: int, result: object) -> None:
        """Meet a need in its turn, or at once if it blocks a thread. Any thread may call this."""
        if not (need.task and need.loop):
            need.meet(result)
            return
        need.is_put_off = False
        with suppress(RuntimeError):  # its loop has closed
            need.loop.call_soon_threadsafe(self._queue, need.loop, need, ended, result)

    def _queue(self, loop: AbstractEventLoop, need: Need, ended: int, result: object) -> None:
        if loop not in self._queues:
            loop.call_soon(self._turn, loop, _TURNS_APART)
        queue = self._queues.setdefault(loop, [])
        heapq.heappush(queue, (ended, next(self._arrivals), need, result))

    def _turn(self, loop: AbstractEventLoop, left: int) -> None:
        if left:
            loop.call_soon(self._turn, loop, left - 1)
            return
        *_, need, result = heapq.heappop(self._queues[loop])
        need.meet(result)
        if self._queues[loop]:
            loop.call_soon(self._turn, loop, _TURNS_APART)
        else:
            del self._queues[loop]
            self._journal.consider()
            self._alert()
