"""Calls that wait. One thread's event loop holds all their requests, so a wait needs no thread.

A server ends a request after a while, and it is then sent again with the time that is left.
"""

import asyncio
import math
import os
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import Context
from functools import cache, partial
from threading import Thread
from typing import TYPE_CHECKING, Any

import httpcore

from blackboard.common.errors import BlackboardError
from blackboard.common.forks import mutex
from blackboard.kernel.index.tables import closed
from blackboard.kernel.write.calls import Call, GiveBack, begin, threads_of
from blackboard.kernel.write.verbs import Deferred

from .line import BROKEN
from .tries import Tries

if TYPE_CHECKING:
    from .request import Request

_SILENCE_SECONDS = 45.0
_SETTLING_SECONDS = (0.05, 1.0)
"""The pauses before asking whether a cancelled wait took something, such as a task.

The client asks twice, because the server may not have noticed the cancellation the first time.
"""
_starting = mutex()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="blackboard-waits", daemon=True).start()
    return loop


os.register_at_fork(after_in_child=_loop.cache_clear)


class RemoteWait(Deferred[Any]):
    def __init__(self, request: "Request") -> None:
        self._request, self._session = request, request.session
        timing = next(p for p in request.verb.parameters if p.name in ("timeout", "wait"))
        self._parameter = timing.name
        self._timeout = request.arguments.get(timing.name, timing.default)
        if self._session.past is not None:
            self._timeout = 0
        self._reply = Future[bytes | None]()
        """None if the caller left first."""

    def result(self, give_back: GiveBack[Any] | None = None) -> Any:
        if self._timeout == 0:
            return self._request.ask()
        with self._begin(give_back).abandoned_if_interrupted():
            self._reply.exception()
        return self._result(self._reply.result())

    async def aio(self, give_back: GiveBack[Any] | None = None) -> Any:
        if self._timeout == 0:
            return await begin(self._session, self._request.ask, give_back).aio()
        return self._result(await self._begin(give_back).aio())

    def end(self, error: BlackboardError | None = None) -> None:
        """End the wait, from any thread. With no error, its result is None."""
        with suppress(InvalidStateError):
            self._reply.set_exception(error) if error else self._reply.set_result(None)

    def _result(self, reply: bytes | None) -> Any:
        return reply and self._request.result(reply)

    def _begin(self, give_back: GiveBack[Any] | None) -> Call[bytes | None]:
        session, line = self._session, self._session.line
        session._check_open()
        # An outage does not end a wait before its time.
        ends = math.inf if self._timeout is None else time.monotonic() + self._timeout
        tries = Tries(line, writes=self._request.verb.writes, until=ends, silence=_SILENCE_SECONDS)
        with _starting:
            loop = _loop()
        asking = Context().run(asyncio.run_coroutine_threadsafe, self._ask(tries, ends), loop)
        line.waits.add(end := self.end)
        self._reply.add_done_callback(lambda _: line.waits.discard(end))
        self._reply.add_done_callback(lambda _: asking.cancel())
        if line.closed:
            end(closed())
        returning = give_back and partial(self._give_back, give_back, _SETTLING_SECONDS)
        return Call(threads_of(session), self._reply, returning, end)

    async def _ask(self, tries: Tries, ends: float) -> None:
        request, line = self._request, self._session.line
        try:
            async with httpcore.AsyncConnectionPool(**line.options) as pool:
                while True:
                    left = None if ends == math.inf else max(0.0, ends - time.monotonic())
                    arguments = {**request.arguments, self._parameter: left}
                    body = request.body(tries.sent, arguments=arguments)
                    outcome: httpcore.Response | Exception
                    try:
                        outcome = await pool.request(
                            **line.request(request.name, body, tries.silence)
                        )
                    except BROKEN as error:
                        outcome = error
                    if isinstance(verdict := tries.judge(outcome), bytes):
                        break
                    await asyncio.sleep(verdict)
        except Exception as error:
            with suppress(InvalidStateError):
                self._reply.set_exception(error)
        else:
            with suppress(InvalidStateError):
                self._reply.set_result(verdict)

    def _give_back(
        self, give_back: GiveBack[Any], pauses: tuple[float, ...], reply: bytes | None
    ) -> None:
        request = self._request
        if reply:
            give_back(request.result(reply))
            return
        if pauses is _SETTLING_SECONDS:
            time.sleep(pauses[0])
        arguments = {**request.arguments, self._parameter: 0}
        if (taken := request.ask(arguments=arguments, only_if_landed=True)) is not None:
            give_back(taken)
        elif later := pauses[1:]:
            again = partial(self._give_back, give_back, later, None)
            threads_of(self._session).returns.submit(again, later[0])
