"""A server's regular look at cold storage, so that operators hear of trouble before users do."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import TYPE_CHECKING

from blackboard.common.errors import BlackboardError

if TYPE_CHECKING:
    from blackboard.board import Board

LOOK_SECONDS = 30.0
_logger = logging.getLogger("blackboard.trimming")


class ColdWatch:
    def __init__(self, board: "Board") -> None:
        self._replica = board._session.writer.replica
        self.is_sound: bool | None = None
        """Whether cold storage could be read at the last look. None if the board has none yet."""

    @contextmanager
    def running(self) -> Iterator[None]:
        Thread(None, self._run, "blackboard-cold", [done := Event()], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _run(self, done: Event) -> None:
        while not (done.is_set() or self._replica.closed):
            with suppress(BlackboardError):  # the log is unreachable, which is reported elsewhere
                self._look()
            done.wait(LOOK_SECONDS)

    def _look(self) -> None:
        if not self._replica.current().floor():
            return
        from .cold import cold_problems

        problems = cold_problems(self._replica)
        if problems and self.is_sound is not False:
            _logger.warning("Trimmed history cannot be read. %s", problems[0].message)
        elif not problems and self.is_sound is False:
            _logger.warning("Cold storage can be read again.")
        self.is_sound = not problems
