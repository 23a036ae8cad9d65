"""Calling the function of a step, which may block or give an awaitable."""

import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from blackboard.common.errors import Invalid

from .calls import Call, threads_of
from .session import Session

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


def call(fn: Callable[[], Any], loop: "AbstractEventLoop | None") -> Any:
    """Call `fn`. If it gives an awaitable, run that on `loop`, or on a new loop if none runs."""
    result = fn()
    return _awaited(result, loop) if inspect.isawaitable(result) else result


async def call_aio(session: Session, fn: Callable[[], Any]) -> Any:
    """Any function but an `async def` may block, so it is called on a thread."""
    if inspect.iscoroutinefunction(fn):
        return await fn()
    threads = threads_of(session)
    calling = threads.steps.submit(fn)
    try:
        result = await Call(threads, calling).aio()
    except BaseException:
        calling.add_done_callback(_discard)
        raise
    return await result if inspect.isawaitable(result) else result


async def recorded(session: Session, recording: Future[Any]) -> Any:
    """Wait for a step's result to be recorded. The recording goes on if the caller is cancelled."""
    return await Call(threads_of(session), recording, stop=lambda: None).aio()


def running_loop() -> "AbstractEventLoop | None":
    import asyncio

    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def _awaited(work: Awaitable[Any], loop: "AbstractEventLoop | None") -> Any:
    import asyncio

    async def finish() -> Any:
        return await work

    if running_loop():
        if inspect.iscoroutine(work):
            work.close()
        raise Invalid(
            "`step` cannot wait for an async function inside an event loop.",
            "Use `await` with `step.aio(name, fn)`.",
        )
    if loop and loop.is_running():
        return asyncio.run_coroutine_threadsafe(finish(), loop).result()
    return asyncio.run(finish())


def _discard(calling: Future[Any]) -> None:
    """Close a coroutine that nobody will await, or Python would warn of it."""
    if not (calling.cancelled() or calling.exception()) and inspect.iscoroutine(calling.result()):
        calling.result().close()
