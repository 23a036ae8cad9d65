"""`watch` through a server. Each request names the position to go on from, so none is missed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from blackboard.common.errors import BlackboardError
from blackboard.features.history.verbs.events import EventVerbs
from blackboard.features.history.verbs.watch import Arrival, Batch, Watch
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.values import Duration, Name, Pattern, Patterns, Position
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import given_topic, later, plain


@internal(waits=True, topics=given_topic)
def arrivals(
    session: Session,
    after: Position,
    topic: Pattern = ">",
    types: Patterns = (),
    by: Name | None = None,
    timeout: Duration | None = None,
) -> Batch | None:
    watching = EventVerbs(session).watch(topic, after=after, types=types, by=by, timeout=timeout)
    return later(Arrival(watching))


class RemoteWatch(Watch):
    def __init__(self, session: Any, after: int | None = None, **wanted: Any) -> None:
        start = EventVerbs(session).head() if after is None else after
        super().__init__(session, plain(None), plain(None), start, wanted.get("timeout"))
        self._wanted, self._line = wanted, session.line

    def close(self) -> None:
        """End the iteration, from any thread."""
        self._closed = True
        for wait in self._waits.copy():
            plain(wait).end()

    @contextmanager
    def _waiting(self) -> Iterator[Any]:
        asked = {**self._wanted, "after": self._after}
        self._waits.add(wait := plain(self._session).send(arrivals.name, arrivals.verb, asked))
        if self._closed:
            wait.end()
        try:
            yield wait
        except BlackboardError:
            if not (self._closed or self._line.closed):
                raise
        finally:
            self._waits.remove(wait)

    def _take(self) -> Event | None:
        with self._lock:
            if self._ready and self._line.erased_at > self._read_at and not self._line.closed:
                # Something was erased after these were read, so read them again.
                self._after = self._ready[0].position - 1
                self._ready.clear()
            return self._ready.popleft() if self._ready else None
