"""Waits, and the one thread of each open board that listens for all of them.

A wait has a future, and a method `look` that checks a view for its result. The listener works in
rounds: it takes a view, finds what has changed since its last view, and calls `look` on the waits
that the changes concern. Waits with the same interest form a line.

Invariant: no wake-up is lost, because a new wait gets a look in a round that begins after it
has joined, and every later change falls between the views of two rounds.
"""

import os
import time
from collections.abc import Hashable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import copy_context
from copy import copy
from enum import Enum, auto
from functools import partial
from threading import TIMEOUT_MAX, Event, RLock, Thread
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from blackboard.common.errors import BlackboardError
from blackboard.kernel.index.changes import Interest
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import closed
from blackboard.kernel.index.view import View

from .calls import GIVE_BACK_SECONDS, Call, GiveBack, begin, threads_of
from .pool import pools
from .session import Session
from .verbs import Deferred
from .wait_lines import Lines

T = TypeVar("T")
Shared = dict[Hashable, Any]
_LONGEST_SLEEP_SECONDS = 30.0
_REST_SECONDS = 0.01
"""The pause after a round that woke nobody, so that a busy writer's writes share rounds."""
_OWED_SECONDS = 0.1
"""The most that a round spends on new and timed-out waits, so that they delay no wake-up."""
_IDLE_SECONDS = 1.0


class Again(Enum):
    """What a look gives when it has no result."""

    LATER = auto()
    """Look again after a change that concerns this wait."""
    ALL_LATER = auto()
    """As `LATER`, and the other waits in its line need no look now."""
    SOON = auto()
    """The view is out of date. Look again in the next round."""


class Wait(Deferred[T]):
    """One call's wait. A subclass writes `look`, which serves the plain and the async form."""

    otherwise: T
    """The result if time runs out."""

    def __init__(self, session: Session, interest: Interest, timeout: float | None) -> None:
        self.session, self.interest = session, interest
        self.timeout = 0 if session.past is not None else timeout
        self.context = copy_context()
        self.future = Future[T]()
        self.give_back: GiveBack[T] | None = None
        self.last = False
        """Whether its next look is its last."""
        self.quiet_through = 0
        """No change from its last look through this position has concerned it."""

    def look(self, view: View, shared: Shared) -> T | Again:
        """`shared` is where the looks of one line, at one view, keep what they have read."""
        raise NotImplementedError

    def look_alone(self) -> T | Again:
        """A look on the caller's own behalf, with no listener."""
        return self.look(self.session.view(), {})

    def result(self, give_back: GiveBack[T] | None = None) -> T:
        if self.timeout == 0:
            return self._once()
        if not isinstance(answer := self.look_alone(), Again):
            return answer
        listener, call = self._join(give_back)
        with call.abandoned_if_interrupted():
            seconds = self.timeout and min(self.timeout, TIMEOUT_MAX)
            try:
                self.future.exception(seconds)
            except TimeoutError:
                listener.hurry(self)
                self.future.exception()
        return self.future.result()

    async def aio(self, give_back: GiveBack[T] | None = None) -> T:
        import asyncio

        if self.timeout == 0:
            return await begin(self.session, self._once, give_back).aio()
        listener, call = self._join(give_back)
        if self.timeout is None:
            return await call.aio()
        timer = asyncio.get_running_loop().call_later(self.timeout, listener.hurry, self)
        try:
            return await call.aio()
        finally:
            timer.cancel()

    def _once(self) -> T:
        answer = self.look_alone()
        return self.otherwise if isinstance(answer, Again) else answer

    def _join(self, give_back: GiveBack[T] | None) -> "tuple[Listener, Call[T]]":
        listener = listener_of(self.session.replica)
        self.give_back = give_back
        listener.join(self)
        stop = partial(listener.leave, self)
        return listener, Call(threads_of(self.session), self.future, give_back, stop)


class Listener:
    """Serves one board's waits, on a thread that ends when idle. It does no I/O under its lock."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._waits: set[Wait[Any]] = set()
        self._lines = Lines[Wait[Any]]()
        self._owed: dict[Wait[Any], None] = {}
        """Waits that get a look whatever has changed: new ones, and those whose time is up."""
        self._due: set[Interest] = set()
        """Lines to look at in the next round."""
        self._looking: Wait[Any] | None = None
        self._running = self.closed = False
        self._called = Event()

    def join(self, wait: Wait[Any]) -> None:
        with self._lock:
            if self.closed:
                raise closed()
            if not self._running:
                replica = wait.session.writer.replica
                Thread(None, self._listen, "blackboard-listener", [replica], daemon=True).start()
                self._running = True
            self._waits.add(wait)
            self._lines.add(wait.interest, wait)
            self._owe(wait)

    def hurry(self, wait: Wait[Any]) -> None:
        """Give a wait its last look."""
        with self._lock:
            if wait in self._waits:
                wait.last = True
                self._owe(wait)

    def leave(self, wait: Wait[Any]) -> None:
        """Cancel a wait's future, unless a look that is under way gives it a result."""
        with self._lock:
            idle = self._remove(wait) and self._looking is not wait
            if not self._waits:
                self._call(wait)
        if idle:
            wait.future.cancel()

    def close(self) -> None:
        """End every wait. A look that is under way gives back what it takes."""
        with self._lock:
            self.closed, looking = True, self._looking
        self._fail_all(closed())
        if looking and looking.give_back:
            with suppress(TimeoutError, CancelledError):
                looking.future.exception(GIVE_BACK_SECONDS)

    def _owe(self, wait: Wait[Any]) -> None:
        self._owed[wait] = None
        self._call(wait)

    def _call(self, wait: Wait[Any]) -> None:
        if not self._called.is_set():
            self._called.set()
            wait.session.writer.replica.log.nudge()

    def _remove(self, wait: Wait[Any]) -> bool:
        if wait not in self._waits:
            return False
        self._waits.remove(wait)
        self._lines.remove(wait.interest, wait)
        self._owed.pop(wait, None)
        return True

    def _listen(self, replica: Replica) -> None:
        before = None
        while True:
            if not self._waits:
                self._called.wait(_IDLE_SECONDS)
                before = None
            with self._lock:
                self._called.clear()
                if not self._waits:
                    self._running = False
                    return
            try:
                before = self._round(replica, before)
            except BaseException as error:
                self._fail_all(closed() if replica.closed else error)

    def _round(self, replica: Replica, before: View | None) -> View:
        with self._lock:
            owed, self._owed = list(self._owed), {}
            due, self._due = self._due, set()
        if replica.closed:
            raise closed()
        current = replica.current()
        view = current.frozen()
        with self._lock:  # any wait that joins from here on is owed a look at a later view
            sources = self._lines.sources()
        for source in sources:
            for change in source.changes(before or view, view):
                with self._lock:
                    due.update(self._lines.concerned(source, change))
        if before:
            self._note_quiet(before, due, owed)
        self._serve(view, due, owed)
        seconds = min([_LONGEST_SLEEP_SECONDS, *(each.until_due(view) for each in sources)])
        wake_at = time.monotonic() + seconds - (current.now - view.now).total_seconds()
        if not (due or owed):
            self._called.wait(_REST_SECONDS)
        if self._waits and not (self._due or self._owed):
            replica.log.wait(current.sequence, wake_at - time.monotonic(), self._called)
        return view

    def _note_quiet(self, before: View, due: set[Interest], owed: list[Wait[Any]]) -> None:
        """After a trim, which may have removed changes that no round saw, make every line due."""
        if before.trimmed_at() <= before.position:
            return
        with self._lock:
            due.update(wait.interest for wait in self._waits)
            for wait in self._waits.difference(owed, self._owed):
                wait.quiet_through = before.position

    def _serve(self, view: View, due: set[Interest], owed: list[Wait[Any]]) -> None:
        shared: dict[Interest, Shared] = {each: {} for each in due}
        for interest in due:
            with self._lock:
                line = self._lines.line(interest)
            for wait in line:
                if self._look(wait, view, shared[interest]) in (Again.ALL_LATER, Again.SOON):
                    break
        ends, left = time.monotonic() + _OWED_SECONDS, []
        for wait in owed:
            late = time.monotonic() > ends
            if late or self._look(wait, view, shared.setdefault(wait.interest, {})) is Again.SOON:
                left.append(wait)
        with self._lock:
            self._owed = {wait: None for wait in left if wait in self._waits} | self._owed

    def _look(self, wait: Wait[Any], view: View, shared: Shared) -> Again | None:
        with self._lock:
            if wait not in self._waits or wait in self._owed:  # the view is older than it needs
                return None
            self._looking, last = wait, wait.last
        answer, fault = None, None
        try:
            answer = wait.context.run(wait.look, view, shared)
        except BaseException as error:
            fault = error
        again = answer if isinstance(answer, Again) else None
        with self._lock:
            self._looking = None
            if self.closed or (fault and wait.session.writer.replica.closed):
                fault = closed()
            elif again is Again.SOON:
                self._due.add(wait.interest)
            if again and not fault and wait in self._waits and (again is Again.SOON or not last):
                return again
            stayed = self._remove(wait)
        if fault:
            if wait.give_back and not again:
                with suppress(BlackboardError):
                    wait.context.run(wait.give_back, answer)
            wait.future.set_exception(fault)
        elif again and not stayed:
            wait.future.cancel()
        else:
            wait.future.set_result(wait.otherwise if again else answer)
        return again

    def _fail_all(self, error: BaseException) -> None:
        with self._lock:
            failed = [w for w in list(self._waits) if w is not self._looking and self._remove(w)]
        for wait in failed:  # one error, raised by all, would gather all their tracebacks
            wait.future.set_exception(copy(error) if isinstance(error, BlackboardError) else error)


_LISTENERS: WeakKeyDictionary[Replica, Listener] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_LISTENERS.clear)


def listener_of(replica: Replica) -> Listener:
    return _LISTENERS.get(replica) or _LISTENERS.setdefault(replica, Listener())


def wind_down(replica: Replica) -> None:
    """Before a board is closed: end its waits, and let what is being given back land."""
    listener_of(replica).close()
    pools(replica).returns.drain(GIVE_BACK_SECONDS)
