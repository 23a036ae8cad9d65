"""A call that runs in a second thread while its caller gets on with something else."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress


class SideJob:
    """Unlike an executor, this works at exit too, and wherever no thread can be started."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._outcome: Future[object] = Future()

    def start(self) -> None:
        with suppress(RuntimeError):  # `finish` will do the work
            threading.Thread(None, self._run, "blackboard-indexing").start()

    def finish(self) -> None:
        """Wait for the work, and raise its error if it failed. If it has not begun, do it here."""
        if self._outcome.cancel():
            self._work()
        else:
            self._outcome.result()

    def abandon(self) -> None:
        """Make sure that the work has ended or will never begin."""
        if not self._outcome.cancel():
            self._outcome.exception()

    def _run(self) -> None:
        if self._outcome.set_running_or_notify_cancel():
            try:
                self._outcome.set_result(self._work())
            except BaseException as error:
                self._outcome.set_exception(error)
