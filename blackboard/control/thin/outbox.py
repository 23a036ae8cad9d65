"""Sending a thin worker's writes. Those that come while a request is under way share the next."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from copy import copy
from threading import Condition, Thread
from typing import Any

from blackboard.common.errors import BlackboardError, Invalid
from blackboard.control.port import Written
from blackboard.remote.tries import error_of

from .commits import MAX_WRITES, Write

_IDLE_SECONDS = 1.0
_Queued = tuple[Write, Written]


class Outbox:
    """Sends writes from a thread that runs only while there are some. Callbacks run there too."""

    def __init__(self, send: Callable[[list[Write]], list[Any]]) -> None:
        self._send, self._queue = send, deque[_Queued]()
        self._changed, self._is_running = Condition(), False

    def put(self, write: Write) -> Written:
        future: Written = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            if not self._is_running:
                Thread(target=self._run, name="blackboard-outbox", daemon=True).start()
                self._is_running = True
            self._queue.append((write, future))
            self._changed.notify()
        return future

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._queue, _IDLE_SECONDS):
                    self._is_running = False
                    return
                batch = [self._queue.popleft() for _ in range(min(len(self._queue), MAX_WRITES))]
            self._deliver(batch)

    def _deliver(self, batch: list[_Queued]) -> None:
        try:
            outcomes = self._send([write for write, _ in batch])
        except Exception as error:
            if isinstance(error, Invalid) and (half := len(batch) // 2):  # perhaps too large
                self._deliver(batch[:half])
                self._deliver(batch[half:])
                return
            for _, future in batch:
                future.set_exception(copy(error) if isinstance(error, BlackboardError) else error)
            return
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, dict):
                future.set_exception(error_of(outcome))
            else:
                future.set_result(outcome)
