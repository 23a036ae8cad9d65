"""One thread's copy of the latest events, shared by many subscribers, as the HTTP service needs.

Each event is read and encoded once, however many subscribers there are. One that falls behind the
copy reads the index instead, so a slow subscriber costs no memory and misses nothing.
"""

import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from blackboard.common.errors import BlackboardError
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.moments import with_cold
from blackboard.log.contract import Cut

if TYPE_CHECKING:
    from blackboard.board import Board

BATCH_EVENTS = 200
RECENT_EVENTS = 2000
RECENT_BYTES = 8 * 2**20
_LONGEST_WAIT_SECONDS = 10.0


class EncodedEvent(NamedTuple):
    position: int
    topic: str
    type: str
    data: bytes


class EventFilter(NamedTuple):
    """Patterns for a topic and for types. With no `types`, bookkeeping is left out."""

    topic: str
    types: Sequence[str]

    def includes(self, event: EncodedEvent) -> bool:
        if self.types:
            asked = any(matches(pattern, event.type) for pattern in self.types)
        else:
            bookkeeping = event.type in TYPES and TYPES[event.type].BOOKKEEPING
            asked = bool(event.topic) and not bookkeeping
        return asked and (self.topic == ">" or matches(self.topic, event.topic))


_EVERYTHING = EventFilter(">", [">"])


class RecentEvents(NamedTuple):
    """Every event with `after < position <= through`."""

    after: int
    through: int
    events: list[EncodedEvent]

    def read(self, wanted: EventFilter, after: int) -> tuple[list[EncodedEvent], int]:
        """The wanted events after a position, and the position to continue from."""
        start = bisect_right(self.events, after, key=lambda event: event.position)
        return list(filter(wanted.includes, self.events[start:])), max(after, self.through)

    def extended(self, new: list[EncodedEvent], through: int) -> "RecentEvents":
        """Add events, and drop the oldest to stay within the limits."""
        events = self.events + new
        start = max(0, len(events) - RECENT_EVENTS)
        size = sum(len(event.data) for event in events[start:])
        while size > RECENT_BYTES:
            size -= len(events[start].data)
            start += 1
        after = events[start - 1].position if start else self.after
        return RecentEvents(after, through, events[start:])


class Feed:
    """A board's latest events, encoded. One thread runs `follow`, and any may read `recent`."""

    def __init__(self, board: "Board", encode: Callable[[Event], bytes]) -> None:
        self._session, self._encode = board._session, encode
        self.recent = RecentEvents(0, 0, [])
        """Replaced and never changed, so any thread may read it."""
        self.stopped = threading.Event()

    def follow(
        self, on_news: Callable[[], object], on_error: Callable[[BlackboardError], object]
    ) -> None:
        """Keep `recent` up to date until `stop` is called or the board closes."""
        replica, erased_at = self._session.writer.replica, -1
        while not (self.stopped.is_set() or replica.closed):
            try:
                view, recent = self._session.view(), self.recent
                far_behind = view.position - recent.through > RECENT_EVENTS
                if replica.progress.erased_at != erased_at or far_behind:
                    erased_at = replica.progress.erased_at
                    recent = RecentEvents(view.position, view.position, [])
                while recent.through < view.position:
                    read = self._read(view, _EVERYTHING, recent.through)
                    if view.floor() > recent.through:  # a trim has taken some of those
                        recent = RecentEvents(view.position, view.position, [])
                    else:
                        recent = recent.extended(*read)
                if recent is not self.recent:
                    self.recent = recent
                    on_news()
                replica.log.wait(view.sequence, _LONGEST_WAIT_SECONDS, self.stopped)
            except Cut:
                continue
            except BlackboardError as error:
                if not replica.closed:
                    on_error(error)
                self.stopped.wait(1)

    def stop(self) -> None:
        self.stopped.set()
        self._session.writer.replica.log.nudge()

    def read_older(self, wanted: EventFilter, after: int) -> tuple[list[EncodedEvent], int]:
        """Like `recent.read`, for a position that `recent` has dropped. It blocks."""
        view = self._session.view()
        if view.floor() <= after:
            with suppress(Cut):
                read = self._read(view, wanted, after)
                if view.floor() <= after:
                    return read
        return self._read(with_cold(self._session).view(), wanted, after)

    def check_reach(self, after: int) -> None:
        """Raise if the events after a position are in cold storage that cannot be read."""
        if self._session.view().floor() > after:
            with_cold(self._session)

    def _read(self, view: View, wanted: EventFilter, after: int) -> tuple[list[EncodedEvent], int]:
        found = selections.events(view, [wanted.topic], after=after, types=wanted.types)
        events = found.first(BATCH_EVENTS)
        through = events[-1].position if len(events) == BATCH_EVENTS else max(after, view.position)
        return [EncodedEvent(e.position, e.topic, e.type, self._encode(e)) for e in events], through
