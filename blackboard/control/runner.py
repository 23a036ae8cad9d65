"""`team.run` and `team.run.aio`.

The worker runs in its own thread, so a signal never interrupts it in the middle of a write.
"""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Unpack

from blackboard.board import Board

from .budgets import Limits
from .event_loop import Awaiter, start_thread, wait_until_done
from .worker import Outcome, Worker

_THREAD = "blackboard-team"


class Runner:
    """Run the team's agents on a board, and say why that ended.

    It ends on `team.stop()`, SIGTERM or SIGINT, once running handlers have returned. A second
    signal has its usual effect at once.

    Args:
        until_idle: Also end when no event is left for these agents. That waits out cooldowns,
            retries and other workers' leases, but not open breakers or timers.
        goal: End once this is met: a function of the board, or a topic pattern that has an event.
        max_activations: End after this many handler calls, whether they succeed or fail.
        max_time: Start nothing after this long.
        max_cost: Start nothing once handlers have reported this much through `wake.spend`.
    """

    def __init__(
        self, open_worker: Callable[[Board, Limits, Awaiter], AbstractContextManager[Worker]]
    ) -> None:
        self._open_worker = open_worker

    def __call__(self, board: Board, **limits: Unpack[Limits]) -> Outcome:
        with self._open_worker(board, limits, Awaiter()) as worker, _draining_on_signals(worker):
            outcome = start_thread(worker.run, _THREAD)
            wait_until_done(outcome)
            return outcome.result()

    async def aio(self, board: Board, **limits: Unpack[Limits]) -> Outcome:
        """Like `run`, with async handlers on the caller's loop. Cancelling waits for handlers."""
        awaiter = Awaiter(asyncio.get_running_loop())
        with self._open_worker(board, limits, awaiter) as worker, _draining_on_signals(worker):
            outcome = asyncio.wrap_future(start_thread(worker.run, _THREAD))
            try:
                return await asyncio.shield(outcome)
            except asyncio.CancelledError:
                worker.stop("stopped")
                await asyncio.wait([outcome])
                raise


_listening: list[Worker] = []
"""The workers that a signal stops. With `aio`, the main thread can have several at once."""
_displaced: dict[signal.Signals, Callable[..., object] | int] = {}
"""The signal handlers that `_drain` has replaced."""


@contextmanager
def _draining_on_signals(worker: Worker) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _listening.append(worker)
    for number in (signal.SIGINT, signal.SIGTERM):
        if (usual := signal.getsignal(number)) not in (None, signal.SIG_IGN, _drain):
            assert usual is not None
            _displaced[number] = usual
            signal.signal(number, _drain)
    try:
        yield
    finally:
        _listening.remove(worker)
        if not _listening:
            _restore()


def _drain(*_: object) -> None:
    _restore()
    for worker in _listening:
        worker.interrupt("signal")


def _restore() -> None:
    """Put the usual handlers back. A signal may call this again while it is halfway through."""
    for number, usual in _displaced.copy().items():
        if signal.getsignal(number) is _drain:
            signal.signal(number, usual)
    _displaced.clear()
