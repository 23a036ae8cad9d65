"""How a worker waits out time when a test has given its board a clock."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from blackboard.testing import Clock

STOPPED_SECONDS = 1.0
"""A clock that has not moved for this long is taken to have stopped."""


class GivenClock:
    """The board's `clock=`: a `testing.Clock`, any other function, or None for real time."""

    def __init__(self, clock: object) -> None:
        self._clock = clock
        self._seen: tuple[datetime, float] | None = None

    @contextmanager
    def alerting(self, alert: Callable[[], object]) -> Iterator[None]:
        """Call `alert` whenever a `Clock` is moved."""
        listeners = self._clock._listeners if isinstance(self._clock, Clock) else []
        listeners.append(alert)
        try:
            yield
        finally:
            listeners.remove(alert)

    def skip(self, seconds: float) -> bool:
        """Move a `Clock` ahead by at least a microsecond. False for any other kind of clock."""
        if isinstance(self._clock, Clock):
            self._clock.advance(max(1, math.ceil(round(seconds * 1e6, 3))) / 1e6)
        return isinstance(self._clock, Clock)

    def has_stopped(self) -> bool:
        """Whether waiting for this clock would be waiting for ever."""
        if not callable(self._clock):
            return False
        now = self._clock()
        if not self._seen or self._seen[0] != now:
            self._seen = now, time.monotonic()
        return time.monotonic() - self._seen[1] >= STOPPED_SECONDS

    def moved_on(self) -> None:
        """Note that the worker found work, so that `has_stopped` starts counting again."""
        self._seen = None
