"""One TCP connection to NATS, used only on the loop's thread. A lost one is replaced, not mended.

So nothing waits in a buffer to be sent after its caller has given up, and a request in flight
fails as soon as the connection does.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from blackboard.model.errors import BlackboardError, Denied

REQUEST_SECONDS = 3.0
SLOWEST_BYTES_PER_SECOND = 200_000

_DEFAULTS = {"name": "blackboard", "ping_interval": 3, "max_outstanding_pings": 3}
_ONE_TRY = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}


class Transient(Exception):
    """A failure that a restart or a change of leader would explain."""


class Doubt(Transient):
    """A bad answer, believed only if it lasts: a deposed leader answers wrongly for a moment."""

    def __init__(self, verdict: BlackboardError) -> None:
        super().__init__(verdict.message)
        self.verdict = verdict


class Refusal(Exception):
    """An error in a JetStream reply: `status` is like HTTP's, and `number` is JetStream's own."""

    def __init__(self, status: int, number: int, description: str) -> None:
        super().__init__(description)
        self.status = status
        self.number = number


class _Problem(msgspec.Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class Reply(msgspec.Struct):
    error: _Problem | None = None


R = TypeVar("R", bound=Reply)


class Session:
    def __init__(self) -> None:
        self.client = Client()
        self.last_error: Exception | None = None
        self._pending: dict[str, tuple[str, asyncio.Future[Msg]]] = {}
        self._numbers = count()
        self._inbox = ""
        self._deaf: Denied | None = None

    async def open(self, url: str, options: Mapping[str, Any]) -> None:
        own = {"error_cb": self._on_error, "closed_cb": self._on_close}
        await self.client.connect([url], **{**_DEFAULTS, **options, **_ONE_TRY, **own})
        self._inbox = self.client.new_inbox()
        await self.client.subscribe(f"{self._inbox}.*", cb=self._on_reply)

    async def close(self) -> None:
        # A connection that never opened, or whose server is paused, cannot close cleanly.
        with suppress(Exception):
            await asyncio.wait_for(self.client.close(), 0.5)

    async def api(self, verb: str, kind: type[R], body: object = None, *, size: int = 0) -> R:
        """Call the JetStream API. `size` is how large the reply may be."""
        payload = b"" if body is None else msgspec.json.encode(body)
        return await self.request(f"$JS.API.{verb}", kind, payload, size=size)

    async def request(
        self,
        subject: str,
        kind: type[R],
        payload: bytes,
        headers: dict[str, str] | None = None,
        *,
        size: int = 0,
    ) -> R:
        if self._deaf:
            raise self._deaf
        loop = asyncio.get_running_loop()
        inbox = f"{self._inbox}.{next(self._numbers)}"
        answer: asyncio.Future[Msg] = loop.create_future()
        self._pending[inbox] = subject, answer
        seconds = REQUEST_SECONDS + (len(payload) + size) / SLOWEST_BYTES_PER_SECOND
        timer = loop.call_later(seconds, _fail, answer, TimeoutError)
        try:
            await self.client.publish(subject, payload, inbox, headers)
            message = await answer
        finally:
            timer.cancel()
            del self._pending[inbox]
        if not message.data:
            raise nats.errors.NoRespondersError
        reply = msgspec.json.decode(message.data, type=kind)
        if reply.error:
            raise Refusal(reply.error.code, reply.error.err_code, reply.error.description)
        return reply

    async def _on_reply(self, message: Msg) -> None:
        if (pending := self._pending.get(message.subject)) and not pending[1].done():
            pending[1].set_result(message)

    async def _on_error(self, error: Exception) -> None:
        self.last_error = error
        text = str(error).lower()
        if "permissions violation" not in text:
            return
        denied = Denied(
            f"The NATS server refused: {text.removeprefix('nats: ')}.",
            "Ask its operator to allow that subject.",
        )
        if self._inbox.lower() in text:
            self._deaf = denied
        for subject, answer in self._pending.values():
            if self._deaf or f'"{subject.lower()}"' in text:
                _fail(answer, denied)

    async def _on_close(self) -> None:
        for _, answer in self._pending.values():
            _fail(answer, Transient("the connection was lost"))


def _fail(answer: asyncio.Future[Msg], error: Exception | type[Exception]) -> None:
    if not answer.done():
        answer.set_exception(error)
