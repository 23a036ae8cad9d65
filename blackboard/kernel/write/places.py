"""Where in a repository a write is made."""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from blackboard.common import setting
from blackboard.common.checkout import checkout
from blackboard.kernel.model.place import Place
from blackboard.kernel.model.quoting import escaped

_told = ContextVar[Place | None]("place", default=None)


def told(place: Place) -> AbstractContextManager[None]:
    """Say where a caller on another host works."""
    return setting(_told, place)


def caller_place(branch: str | None = None, commit: str | None = None) -> Place:
    """The branch and commit that the caller names; if it names neither, those of its checkout."""
    if branch or commit:
        return Place(None, branch, commit)
    if place := _told.get():
        return place
    root, branch, commit = checkout()
    return Place(escaped(str(root)) if root else None, branch, commit)
