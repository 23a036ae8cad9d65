"""Help for testing teams."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Lock

from blackboard.common.errors import Invalid
from blackboard.kernel.model.times import parse_seconds, parse_time

__all__ = ["Clock"]


class Clock:
    """A clock that stands still until it is moved. Pass it to `Board.open` as `clock=`.

    `team.run(board, until_idle=True)` moves it over whatever that would otherwise wait out.

    Args:
        start: The time that it shows at first; by default, now.
    """

    def __init__(self, start: datetime | str | None = None) -> None:
        try:
            self._now = datetime.now(UTC) if start is None else parse_time(start)
        except ValueError as error:
            raise Invalid(f"`start` {error}.", "Correct it and try again.") from None
        self._moving = Lock()
        self._listeners: list[Callable[[], object]] = []
        """Called after each move, to wake the workers that use this clock."""

    def __call__(self) -> datetime:
        """Give the time that it shows."""
        return self._now

    def advance(self, duration: float | timedelta | str) -> datetime:
        """Move it on by some seconds, or by a duration such as "3d", and give the new time."""
        try:
            step = timedelta(seconds=parse_seconds(duration))
        except ValueError as error:
            raise Invalid(f"`duration` {error}.", "Correct it and try again.") from None
        with self._moving:
            self._now += step
        for listener in self._listeners.copy():
            listener()
        return self._now

    def __repr__(self) -> str:
        return f"<Clock at {self._now.isoformat()}>"
