"""Waiting for work that runs on another thread, and what happens if its caller leaves.

Invariant: what a call takes either reaches its caller or is given back. The giving back is done by
a thread, so it needs nothing more of an event loop that is shutting down.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, cast

from blackboard.kernel.index.fold import just_made
from blackboard.kernel.model.rules import R

from .pool import Pools, pools
from .session import Session
from .writer import Command

P = ParamSpec("P")
T = TypeVar("T")
GiveBack = Callable[[T], object]
GIVE_BACK_SECONDS = 2.0
"""How long a cancellation, or closing the board, waits for things to be given back."""


class Call(Generic[T]):
    """Work that is queued or under way on another thread. `stop` must make `future` finish soon."""

    def __init__(
        self,
        threads: Pools,
        future: Future[T],
        give_back: GiveBack[T] | None = None,
        stop: Callable[[], object] | None = None,
    ) -> None:
        self._threads, self._future = threads, future
        self._give_back, self._stop = give_back, stop or future.cancel

    @contextmanager
    def abandoned_if_interrupted(self) -> Iterator[None]:
        """For a thread that waits for the future itself, and may meet a `KeyboardInterrupt`."""
        try:
            yield
        except BaseException:
            if returning := self._abandon():
                wait([returning], GIVE_BACK_SECONDS)
            raise

    async def aio(self) -> T:
        import asyncio

        try:
            await _done(self._future, self._give_back and self._abandon)
        except asyncio.CancelledError:
            if returning := self._abandon():
                with suppress(TimeoutError):
                    async with asyncio.timeout(GIVE_BACK_SECONDS):
                        await _done(returning)
            raise
        except GeneratorExit:
            self._abandon()
            raise
        return self._future.result()

    def _abandon(self) -> Future[Any] | None:
        self._stop()
        give_back, self._give_back = self._give_back, None
        if give_back is None or self._future.cancelled():
            return None
        return self._threads.returns.submit(lambda: give_back(self._future.result()))


async def _done(future: Future[Any], orphaned: Callable[[], object] | None = None) -> None:
    """Wait for a future without cancelling it. `orphaned` is called if the loop closes first."""
    import asyncio

    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def tell(_: object) -> None:
        try:
            loop.call_soon_threadsafe(done.set)
        except RuntimeError:
            if orphaned:
                orphaned()

    future.add_done_callback(tell)
    await done.wait()


def threads_of(session: Session) -> Pools:
    return pools(session.writer.replica)


def begin(
    session: Session,
    work: Callable[[], T],
    give_back: GiveBack[T] | None = None,
    given: Iterable[object] = (),
) -> Call[T]:
    """Start work on one of the board's threads. `given` holds the verb's arguments.

    An argument that is a function may wait for other calls, so such work runs in the pool that has
    no limit.
    """
    threads = threads_of(session)
    pool = threads.steps if any(map(callable, given)) else threads.calls
    return Call(threads, pool.submit(work), give_back)


class _Asking(Session):
    """A session whose `record` writes nothing, and returns its arguments to be queued."""

    def record(self, kind: type[R], command: Command) -> R:
        return cast(R, (kind, command))


async def recorded(session: Session, body: Callable[[Session], Any]) -> Any:
    """Await a verb that only calls `Session.record`. Its write is queued, and holds no thread."""
    kind, command = body(_Asking(session.writer, session.author))
    future = session.writer.submit(session.writing_as(), command)
    accepted = await Call(threads_of(session), future).aio()
    assert accepted is not None
    return just_made(kind, accepted) or await in_thread(session, session.made, kind, accepted)


async def in_thread(
    session: Session, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Like `asyncio.to_thread`, on the board's own threads."""
    return await begin(session, partial(work, *args, **kwargs)).aio()
