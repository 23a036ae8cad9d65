"""Making a fork wait until other threads hold no lock that the child will need.

A child gets a copy of its parent's memory, but only the thread that forked. Whatever another thread
had locked stays locked for ever: a SQLite connection, a module that is being imported, or a
pydantic model that is being built.
"""

import _imp
import os
import sys
import time
from collections.abc import Callable
from threading import RLock, get_ident, local
from weakref import WeakSet

PATIENCE_SECONDS = 30.0
"""After this long the fork goes ahead, and the child is refused the files that were in use."""
_IMPORT_SECONDS = 5.0
"""A longer import is probably a whole program that runs on import, so the fork stops waiting."""
_STEP_SECONDS = 0.1

_listing = RLock()
_mutexes: WeakSet[RLock] = WeakSet()
_endless_imports: set[str] = set()
_forking = local()


def mutex() -> RLock:
    """A lock that every fork takes first, so that the child finds it free."""
    made = RLock()
    with _listing:
        _mutexes.add(made)
    return made


def _take_all() -> None:
    """Take every lock.

    Other threads take them in any order. To avoid a deadlock, this releases the locks that it has
    whenever it must wait for one.
    """
    releases: list[Callable[[], None]] = []
    _forking.releases = releases
    began = time.monotonic()
    while (waited := time.monotonic() - began) < PATIENCE_SECONDS:
        busy = _take_mutexes(releases)
        if busy is None:
            _imp.acquire_lock()  # no further import can begin
            releases.append(_imp.release_lock)
            if waited > _IMPORT_SECONDS:
                _endless_imports.update(_imports_elsewhere())
            if _imports_elsewhere() <= _endless_imports:
                return
        _release_all()
        if busy is None:
            time.sleep(_STEP_SECONDS / 10)
        elif busy.acquire(timeout=_STEP_SECONDS):
            releases.append(busy.release)
    _take_mutexes(releases)


def _take_mutexes(releases: list[Callable[[], None]]) -> "RLock | None":
    """Take each mutex in turn. Gives the first one that cannot be had, if any."""
    _listing.acquire()
    releases.append(_listing.release)
    models = getattr(sys.modules.get("pydantic.main"), "_rebuild_lock", _listing)
    for each in [models, *_mutexes]:
        if not each.acquire(timeout=_STEP_SECONDS):
            return each
        releases.append(each.release)
    return None


def _imports_elsewhere() -> set[str]:
    """The modules that other threads are importing now."""
    locks = getattr(sys.modules["_frozen_importlib"], "_module_locks", {}).copy()
    owners = {name: getattr(lock(), "owner", None) for name, lock in locks.items()}
    return {name for name, owner in owners.items() if owner not in (None, get_ident())}


def _release_all() -> None:
    releases = getattr(_forking, "releases", [])
    while releases:
        releases.pop()()


os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
