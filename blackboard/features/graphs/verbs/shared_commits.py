"""Saving a task's writes in the same commit as the checkpoint that follows them.

LangGraph saves the two from separate threads, moments apart, and one commit takes about half as
long as two. Every call still returns only once its own events are durable.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Lock

from blackboard.features.graphs.model import GraphTaskWrote, ThreadEvent
from blackboard.kernel.write.session import Session
from blackboard.log import sizes

from . import saves

LINGER_SECONDS = 0.005
"""How long a task's writes wait for a checkpoint to share a commit with.

They wait longer while their thread is being saved, since its next checkpoint must wait as well.
"""
_MOST_SHARING = 100


class SharedCommits:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = Lock()
        self._waiting: dict[Future[bool], GraphTaskWrote] = {}
        self._under_way: list[str] = []
        """The thread of each save that is under way."""
        self._overlapping = False
        """Whether waiting is worthwhile. Set when two saves overlap; cleared when a wait fails."""

    def save_checkpoint(self, events: Sequence[ThreadEvent]) -> None:
        with self._lock:
            same_thread = [
                outcome for outcome, w in self._waiting.items() if w.thread == events[0].thread
            ]
            most = self._most_sharing()
            sharing = {outcome: self._waiting.pop(outcome) for outcome in same_thread[:most]}
        saved = False
        try:
            self._save([*sharing.values(), *events])
            saved = True
        finally:
            for outcome in sharing:
                outcome.set_result(saved)

    def save_writes(self, wrote: GraphTaskWrote) -> None:
        if not (self._overlapping and self._saved_with_checkpoint(wrote)):
            self._save([wrote])

    def _most_sharing(self) -> int:
        if self._session.remote:  # its server's log may take only small entries
            return _MOST_SHARING // 10
        return sizes.scaled(_MOST_SHARING, self._session.replica.log)

    def _saved_with_checkpoint(self, wrote: GraphTaskWrote) -> bool:
        """Wait for a checkpoint to take these writes along, and say whether one saved them.

        If that save fails, the caller saves them again. Saving writes twice is harmless.
        """
        outcome: Future[bool] = Future()
        with self._lock:
            self._waiting[outcome] = wrote
        try:
            while not _ends_soon(outcome) and wrote.thread in self._under_way:
                pass
        finally:
            with self._lock:
                left = self._waiting.pop(outcome, None)
        if left:
            self._overlapping = False
        return not left and outcome.result()

    def _save(self, events: Sequence[ThreadEvent]) -> None:
        with self._lock:
            self._overlapping |= bool(self._under_way)
            self._under_way.append(events[0].thread)
        try:
            saves.save(self._session, events)
        finally:
            with self._lock:
                self._under_way.remove(events[0].thread)


def _ends_soon(outcome: Future[bool]) -> bool:
    with suppress(TimeoutError):
        outcome.result(LINGER_SECONDS)
    return outcome.done()
