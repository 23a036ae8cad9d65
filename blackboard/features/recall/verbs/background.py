"""Keeping the search index and the vectors current in a long-lived process, so no recall pauses."""

import atexit
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from blackboard.common import forks
from blackboard.kernel.index.purge import sidecars
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View
from blackboard.log import disk

if TYPE_CHECKING:
    from blackboard import Board

LOOK_SECONDS, RETRY_SECONDS = 1.0, 10.0
_REST_SECONDS = 0.01
"""The pause between two steps, in which a recall gets its turn."""
_JOIN_SECONDS = 1.0
"""Between steps the thread only reads the log. An exit need not wait for that if it is slow."""
_logger = logging.getLogger("blackboard.recall")


@contextmanager
def keeping_current(board: "Board") -> Iterator[None]:
    """Work in a thread until the block ends or the board closes. Leaving waits for one step."""
    if board._session.remote:  # its server does this
        yield
        return
    keeper = _Keeper(board._session.writer.replica)
    atexit.register(keeper.stop)  # the model must not be running when the interpreter exits
    try:
        yield
    finally:
        atexit.unregister(keeper.stop)
        keeper.stop()


def indexed_through(board: "Board") -> int:
    """The position that the search index has reached."""
    from blackboard.features.recall.queries.upkeep import SearchFiles

    replica = board._session.replica
    return SearchFiles.of(replica).indexed_through(replica)


class _Keeper:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._done = replica, threading.Event()
        self._stepping = forks.mutex()
        self._finished_at = 0
        self._thread = threading.Thread(None, self._run, "blackboard-search", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._done.set()
        with self._stepping:
            pass
        self._thread.join(_JOIN_SECONDS)

    def _run(self) -> None:
        pause, told = LOOK_SECONDS, None
        while not self._done.wait(pause) and not self._replica.closed:
            try:
                view = self._replica.current()
                more = view.position != self._finished_at and self._step(view)
                pause = _REST_SECONDS if more else LOOK_SECONDS
            except Exception as error:
                pause = RETRY_SECONDS
                if str(error) != told and not (self._replica.closed or self._done.is_set()):
                    _logger.warning("Search is falling behind for now. %s", told := str(error))

    def _step(self, view: View) -> bool:
        """Do a little of the work, and say whether to go straight on."""
        from blackboard.features.recall.queries.upkeep import SearchFiles

        replica, files = self._replica, SearchFiles.of(self._replica)
        with self._stepping, suppress(TimeoutError):
            if self._done.is_set():
                return False
            (folder := sidecars(replica.folder, replica.progress).parent).mkdir(exist_ok=True)
            with disk.locked(folder, 0):  # or each of a host's processes would embed the same texts
                if files.index_some(replica, view) or files.embed_some(replica, view):
                    return True
            files.load(replica)
            self._finished_at = view.position
        return False
