"""A lock that makes one host's writers take turns. It only saves retries; safety rests on guards.

A writer goes on without it when it cannot be had, since the holder may be stopped or the folder
read-only. With `flock` alone a busy process retakes the lock before a sleeper has woken. So the
next in line holds a second file, the gate, which everyone must pass. When there is a queue, a
process keeps the lock for a few milliseconds, because its second write costs half as much as its
first.
"""

import os
import time
import weakref
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock
from pathlib import Path
from threading import Event, Lock, Thread

TURN_SECONDS = 0.012
_LOOK_SECONDS = 0.0003
_FREE_LOOKS = 3
"""So many looks in a row must find the lock free before its holder counts as gone."""


class HostLock:
    """Exclusive across threads always, and across processes for `patience` seconds of waiting."""

    _files: "_Files | None"
    _held: "_Files | None"

    def __init__(self, path: str | os.PathLike[str], *, patience: float = 2.0) -> None:
        self._path = Path(path)
        self._patience = patience
        self._reset()
        _LOCKS.add(self)

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            files = self._files = self._files or _Files(self._path)
            self._held = files if files.acquire(self._patience) else None
        except OSError:
            self._files = self._held = None
        except BaseException:
            self._files = None
            self._threads.release()
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            if self._held is not None:
                self._held.release()
        finally:
            self._held = None
            self._threads.release()

    def close(self) -> None:
        """Close the files, as soon as nothing holds or awaits them."""
        self._files = None

    def _reset(self) -> None:
        self._threads = Lock()
        self._files = self._held = None


class _Files:
    """The open lock and gate, closed when the last reference to them goes."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = self._open(path)
        self._gate = self._open(path.with_name(f"{path.name}.gate"))
        self._overdue: Thread | None = None
        self._turn_ends = 0.0

    def acquire(self, patience: float) -> bool:
        if self._overdue is not None:
            if self._overdue.is_alive():
                return False
            self._overdue = None
        if time.monotonic() < self._turn_ends and _took(self._lock):
            return True
        at_gate = _took(self._gate)
        if at_gate and _took(self._lock):
            flock(self._gate, LOCK_UN)
        elif not self._queue(patience, crowded=not at_gate):
            return False
        self._turn_ends = time.monotonic() + TURN_SECONDS
        return True

    def release(self) -> None:
        flock(self._lock, LOCK_UN)

    def _open(self, path: Path) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, descriptor).atexit = False
        return descriptor

    def _queue(self, patience: float, *, crowded: bool) -> bool:
        """`flock` has no timeout, so a thread waits in it, and lets go if we have given up."""
        arrived = Event()
        first = Lock()  # taken by whichever comes first: the thread's success, or our giving up

        def wait() -> None:
            flock(self._gate, LOCK_EX)
            if crowded:
                self._sit_out_turn()
            flock(self._lock, LOCK_EX)
            flock(self._gate, LOCK_UN)
            if first.acquire(blocking=False):
                arrived.set()
            else:
                self.release()

        thread = Thread(target=wait, name="blackboard-lock", daemon=True)
        try:
            thread.start()
            arrived.wait(patience)
        except BaseException:
            if not first.acquire(blocking=False):
                self.release()
            raise
        if first.acquire(blocking=False):
            self._overdue = thread
            return False
        return True

    def _sit_out_turn(self) -> None:
        """Wait until the holder has gone, or its turn is over.

        Blocking on the lock would take it between two of the holder's writes, so this only looks.
        """
        ends, free = time.monotonic() + TURN_SECONDS, 0
        while free < _FREE_LOOKS and time.monotonic() < ends:
            time.sleep(_LOOK_SECONDS)
            free = free + 1 if _took(self._lock) else 0
            self.release()


def _took(descriptor: int) -> bool:
    try:
        flock(descriptor, LOCK_EX | LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _reset_all() -> None:
    """A forked child shares its parent's open files, and would share the lock with them."""
    for lock in _LOCKS:
        lock._reset()


_LOCKS: weakref.WeakSet[HostLock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_reset_all)
