"""`Watch`: the iterator that `board.watch` returns."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from threading import RLock
from typing import NamedTuple, Self

from blackboard.common.errors import BlackboardError
from blackboard.kernel.index.changes import Interest
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.calls import GiveBack, begin
from blackboard.kernel.write.moments import with_cold
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.waits import Again, Shared, Wait, listener_of
from blackboard.log.contract import Cut

_BATCH = 200


class Batch(NamedTuple):
    """Every wanted event with `after < position <= through`, as read at the position `read_at`."""

    after: int
    through: int
    read_at: int
    events: list[Event]


_TRIMMED = Batch(0, 0, 0, [])
"""What `Arrival.look` returns if the next events may be in cold storage."""


class Watch:
    """Events as they arrive, each once and in order, for `for` or `async for`."""

    def __init__(
        self,
        session: Session,
        select: Callable[[View, int], Selection[Event]],
        interest: Interest,
        after: int,
        timeout: float | None,
    ) -> None:
        self._session, self._select, self._interest = session, select, interest
        self._after, self._timeout = after, timeout
        self._read_at = 0
        self._ready: deque[Event] = deque()
        self._closed = False
        self._waits: set[Arrival] = set()
        self._lock = RLock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        while (event := self._take()) is None:
            batch = None
            with self._waiting() as wait:
                batch = wait.result()
            if not self._keep(batch):
                raise StopIteration
        return event

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while (event := self._take()) is None:
            batch = None
            with self._waiting() as wait:
                batch = await wait.aio()
            if not self._keep(batch):
                raise StopAsyncIteration
        return event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the iteration, from any thread."""
        self._closed = True
        for wait in self._waits.copy():
            listener_of(self._session.writer.replica).leave(wait)

    @contextmanager
    def _waiting(self) -> "Iterator[Arrival]":
        """Register a wait. If the watch or its board is closed meanwhile, no error is raised."""
        self._waits.add(wait := Arrival(self))
        try:
            yield wait
        except (BlackboardError, CancelledError):
            replica = self._session.writer.replica
            if not (self._closed or replica.closed or listener_of(replica).closed):
                raise
        finally:
            self._waits.remove(wait)

    def _keep(self, batch: Batch | None) -> bool:
        if batch:
            with self._lock:  # two consumers may have been given the same events
                self._ready.extend(each for each in batch.events if each.position > self._after)
                self._after, self._read_at = max(self._after, batch.through), batch.read_at
        return batch is not None

    def _take(self) -> Event | None:
        with self._lock:
            if not self._ready:
                return None
            event, replica = self._ready.popleft(), self._session.writer.replica
        if replica.progress.erased_at > self._read_at and not replica.closed:
            # Something was erased after this event was read, so read it again.
            with suppress(Cut):
                for again in replica.view(replica.progress).events_at([event.position]):
                    return again
            with self._lock:  # it has been trimmed too
                self._after = event.position - 1
                self._ready.clear()
            return None
        return event


class Arrival(Wait[Batch | None]):
    """A wait for a watch's next events. Cancelling it loses no event."""

    otherwise = None

    def __init__(self, watch: Watch) -> None:
        super().__init__(watch._session, watch._interest, watch._timeout)
        self._watch = watch
        self._began = self._after = watch._after

    def result(self, give_back: "GiveBack[Batch | None] | None" = None) -> Batch | None:
        batch = super().result(give_back)
        return self._from_cold() if batch is _TRIMMED else batch

    async def aio(self, give_back: "GiveBack[Batch | None] | None" = None) -> Batch | None:
        batch = await super().aio(give_back)
        return (
            await begin(self.session, self._from_cold, None).aio() if batch is _TRIMMED else batch
        )

    def _from_cold(self) -> Batch:
        """This can take minutes, so it is never done by the listener, which all waits share."""
        return self._read(with_cold(self.session).view(), self._after)

    def _read(self, view: View, after: int) -> Batch:
        events = self._watch._select(view, after).first(_BATCH)
        through = events[-1].position if len(events) == _BATCH else view.position
        return Batch(after, through, view.position, events)

    def look_alone(self) -> Batch | Again | None:
        if self._watch._closed:
            return None
        caught_up = self._after == self._watch._read_at
        return Again.LATER if caught_up and self.timeout != 0 else super().look_alone()

    def look(self, view: View, shared: Shared) -> Batch | Again | None:
        if self._watch._closed:
            return None
        after = self._after = max(self._after, self.quiet_through)
        read = shared.setdefault("batches", list[Batch]())
        for batch in read:
            if batch.after <= after and (after < batch.through or batch.through == view.position):
                break
        else:
            try:
                batch = self._read(view, after)
            except Cut:
                return _TRIMMED
            if (floor := view.floor()) > after:
                return _TRIMMED
            read.append(batch)
            shared["floor"] = floor
        if batch.events and batch.events[-1].position > after:
            return batch  # type: ignore[no-any-return]
        self._after = max(after, view.position)
        if self._began < shared["floor"]:  # an empty batch moves a thin client past the trim
            return Batch(self._began, self._after, view.position, [])
        with self._watch._lock:
            self._watch._after = max(self._watch._after, self._after)
        return Again.LATER
