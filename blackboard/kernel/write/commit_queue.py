"""The writes that wait for their turn in this process, and the thread that commits them in groups.

Invariant: while any write is queued, one thread is draining the queue or is about to. Every write's
future is finished, and never under the host's lock.
"""

import os
import random
import time
from collections import deque
from collections.abc import Hashable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import partial
from queue import Empty, SimpleQueue
from threading import RLock, get_ident
from weakref import WeakKeyDictionary

from blackboard.common.errors import Unavailable
from blackboard.kernel.index.judge import Outrun
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import closed
from blackboard.kernel.index.view import Accepted

from . import attempts
from .attempts import Attempt
from .commit_group import CommitGroup, Outcome, QueuedWrite, copy_of
from .pool import pools

_LINGER_SECONDS = 0.005
"""How long the drainer waits for another write, which is cheaper than being started again."""


class _Backlog:
    """The writes that the drainer has taken over, and has yet to finish.

    Those that wait for one stream form a line. A group takes from a line only until a write must
    wait again, so a commit costs a few runs of a rule however long the line is.
    """

    def __init__(self) -> None:
        self.untried: deque[QueuedWrite] = deque()
        self._lines: dict[Hashable, deque[QueuedWrite]] = {}

    def __bool__(self) -> bool:
        return bool(self.untried or self._lines)

    def put_back(self, writes: Iterable[QueuedWrite]) -> None:
        self.untried.extendleft(sorted(writes, key=lambda write: -write.number))

    def fill(self, group: CommitGroup) -> None:
        """The line that has waited longest goes first, so that none starves."""
        for awaited in sorted(self._lines, key=lambda each: self._lines[each][0].number):
            self._offer_line(awaited, group)
        while self.untried and not group.is_full:
            write = self.untried.popleft()
            if (awaited := group.add(write)) is not None:
                self._lines.setdefault(awaited, deque()).append(write)

    def take_all(self) -> list[QueuedWrite]:
        writes = [*self.untried, *(write for line in self._lines.values() for write in line)]
        self.untried.clear()
        self._lines.clear()
        return writes

    def _offer_line(self, awaited: Hashable, group: CommitGroup) -> None:
        line = self._lines[awaited]
        while line and awaited not in group.taken and not group.is_full:
            write = line.popleft()
            if not line:
                del self._lines[awaited]
            if (other := group.add(write)) is not None:
                # The rest probably want the same, as all who claim the best task do.
                line.appendleft(write)
                self._lines.pop(awaited, None)
                if (ahead := self._lines.setdefault(other, line)) is not line:
                    ahead.extend(line)
                return


class CommitQueue:
    """One replica's queue. While empty it does not hold the replica, so a dropped board closes."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._arrivals: deque[QueuedWrite] = deque()
        self._is_draining = False
        self._drainer = 0
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._is_lingering = False
        self._backlog = _Backlog()
        self._competing: set[str] = set()

    def write(self, attempt: Attempt) -> Accepted | None:
        if self._drainer == get_ident():  # a done-callback, which would wait for itself
            return attempt.alone()
        write = QueuedWrite(attempt)
        try:
            self._put(write)
            return write.future.result()
        except BaseException:
            write.future.cancel()  # if the caller was interrupted, and it is not too late
            raise
        finally:
            del write  # or an error would keep its board alive, in a cycle

    def submit(self, attempt: Attempt) -> Future[Accepted | None]:
        self._put(write := QueuedWrite(attempt))
        return write.future

    def _put(self, write: QueuedWrite) -> None:
        replica = write.attempt.writer.replica
        with self._lock:
            self._arrivals.append(write)
            if self._is_lingering:
                self._bell.put(None)
                self._is_lingering = False
                attempts.writing(replica).add(self)
            if self._is_draining:
                return
            # In an empty context, so that done-callbacks get no other caller's cause or trace.
            drain = partial(Context().run, partial(self._drain, replica))
            try:
                pools(replica).commits.submit(drain)
                has_thread = True
            except RuntimeError:  # the system has no more threads, or the interpreter is exiting
                has_thread = False
            self._is_draining = True
            attempts.writing(replica).add(self)
        if not has_thread:
            drain()

    def _drain(self, replica: Replica) -> None:
        self._drainer, pause = get_ident(), attempts.FIRST_PAUSE_SECONDS
        while self._has_work(replica):
            outcomes = self._one_group(replica)
            if self._finish(replica, outcomes):
                pause = attempts.FIRST_PAUSE_SECONDS
            else:
                time.sleep(random.uniform(0, pause))
                pause = min(2 * pause, attempts.LONGEST_PAUSE_SECONDS)

    def _has_work(self, replica: Replica) -> bool:
        with self._lock:
            if self._arrivals or self._backlog:
                return True
            attempts.writing(replica).discard(self)
            self._is_lingering = True
        with suppress(Empty):
            self._bell.get(timeout=_LINGER_SECONDS)
        with self._lock:
            self._is_lingering = False
            if self._arrivals:
                return True
            attempts.writing(replica).discard(self)
            self._is_draining, self._drainer = False, 0
            return False

    def _one_group(self, replica: Replica) -> dict[QueuedWrite, Outcome]:
        in_hand: set[QueuedWrite] = set()
        done: dict[QueuedWrite, Outcome] = {}

        def take_over() -> None:
            for _ in range(len(self._arrivals)):
                self._backlog.untried.append(self._arrivals.popleft())

        def commit() -> None:
            self._backlog.put_back(in_hand)  # this runs again once a damaged index is mended
            in_hand.clear()
            take_over()  # first, so that the group reads the log after each of its calls began
            group = CommitGroup(replica, in_hand, done, self._competing)
            self._backlog.fill(group)
            group.commit()

        take_over()
        try:
            if replica.closed:
                raise closed()
            replica.exclusively(commit)
        except BaseException as error:  # fail the backlog too, or it would wait only to fail alike
            done.update({write: copy_of(error) for write in (*in_hand, *self._backlog.take_all())})
        return done

    def _finish(self, replica: Replica, outcomes: dict[QueuedWrite, Outcome]) -> bool:
        """Tell the callers, and requeue the writes that lost a race. False if all of them lost."""
        lost, now = [], time.monotonic()
        for write, outcome in outcomes.items():
            if isinstance(outcome, Outrun):
                write.first_lost_at = write.first_lost_at or now
                if now - write.first_lost_at < attempts.CONTENTION_SECONDS:
                    lost.append(write)
                    continue
                outcome = attempts.never_ahead()
            write.finish(
                closed() if isinstance(outcome, Unavailable) and replica.closed else outcome
            )
        self._backlog.put_back(lost)
        return not lost or len(lost) < len(outcomes)


_QUEUES: WeakKeyDictionary[Replica, CommitQueue] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_QUEUES.clear)  # its writes are the parent's to make


def queue_of(replica: Replica) -> CommitQueue:
    return _QUEUES.get(replica) or _QUEUES.setdefault(replica, CommitQueue())
