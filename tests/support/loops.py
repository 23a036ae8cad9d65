"""Running async tests on a loop whose default executor refuses all work."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

PATIENCE_SECONDS = 20


class Refusing(ThreadPoolExecutor):
    def submit(self, *args, **kwargs):
        raise AssertionError("The default executor was used.")


def on_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        async def main():
            asyncio.get_running_loop().set_default_executor(Refusing())
            async with asyncio.timeout(3 * PATIENCE_SECONDS):
                await test(**fixtures)

        asyncio.run(main())

    return run


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(0.005)


async def waiting(board, calls):
    """Start the calls as tasks, and return when each has had its first look."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    await asyncio.sleep(0)
    await settled(board)
    return tasks


async def settled(board):
    """A wait of its own ends only after the listener has dealt with all that came before it."""
    assert await board.tasks.claim_next.aio(labels=["never-given"], wait=0.001) is None


async def cancelled(*tasks):
    for task in tasks:
        task.cancel()
    ends = await asyncio.gather(*tasks, return_exceptions=True)
    assert all(isinstance(end, asyncio.CancelledError) for end in ends), ends


class Gate:
    """Holds the next commit of a board just after the log has stored it."""

    def __init__(self, board, monkeypatch):
        from support.thin import host_of

        self.reached, self._opened = threading.Event(), threading.Event()
        self.open, log = self._opened.set, host_of(board)._session.replica.log
        append = log.append

        def held(*args):
            entry = append(*args)
            self.reached.set()
            self._opened.wait(PATIENCE_SECONDS)
            return entry

        monkeypatch.setattr(log, "append", held)
