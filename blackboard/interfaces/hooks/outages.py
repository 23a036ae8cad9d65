"""Keeping a thin client's hooks from holding up the coding agent while the server is away.

The first hook that cannot reach the server leaves a note. Later hooks let the host go on at once,
and only then try the server. So they record their events again as soon as the server is back.
"""

from collections.abc import Callable
from typing import TypeVar

from blackboard.common.errors import Unavailable

from .notes import Notes

T = TypeVar("T")
FIRST_TRY_SECONDS = 1.0
LAST_TRY_SECONDS = 5.0
REMEMBERED_SECONDS = 120
_AWAY = "away"


def is_away(location: str) -> bool:
    return Notes(location, "").has(_AWAY, within=REMEMBERED_SECONDS)


def promptly(location: str, reach: Callable[[], T], seconds: float) -> T:
    """Make a first call to the server, and note whether it answered in time."""
    from blackboard.remote.tries import patience

    notes = Notes(location, "")
    try:
        with patience(seconds):
            reached = reach()
    except Unavailable:
        notes.write(_AWAY)
        raise
    notes.drop(_AWAY)
    return reached
