"""A wire: one TCP connection to NATS, used only on the loop's thread.

A lost wire is replaced and never reconnected. So nothing waits in a buffer to be sent after its
caller has given up, and a request in flight fails as soon as the wire does.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from ipaddress import ip_address
from itertools import count
from typing import Any, NamedTuple, TypeVar

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from blackboard.common.errors import BlackboardError, Denied, Unavailable

REQUEST_SECONDS = 3.0
SLOWEST_BYTES_PER_SECOND = 200_000
TOO_MANY_CONSUMERS = 10026

_LARGE_BYTES = 16_000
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

    def __init__(self, status: int, number: int, description: str, subject: str = "") -> None:
        super().__init__(description)
        self.subject = subject
        self.status = status
        self.number = number


class NoStream(Refusal):
    """There is no stream with this name."""


class NoMessage(Refusal):
    """The stream holds no such message."""


class NameInUse(Refusal):
    """A stream with this name exists already, and has other settings."""


class LostRace(Refusal):
    """The subject's last message is not the one that the writer expected."""


class TooManyConsumers(Refusal):
    """The account or the stream allows no more consumers."""


_REFUSALS: dict[int, type[Refusal]] = {
    TOO_MANY_CONSUMERS: TooManyConsumers,
    10037: NoMessage,
    10058: NameInUse,
    10059: NoStream,
    10071: LostRace,
    10164: LostRace,
}


class Leaderless(Transient):
    """A replicated stream has no leader."""


class Dismissed(Transient):
    """The server closed the connection, and said why."""


class _Problem(msgspec.Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class Reply(msgspec.Struct):
    error: _Problem | None = None


R = TypeVar("R", bound=Reply)


class Request(NamedTuple):
    subject: str
    payload: bytes
    headers: dict[str, str] | None = None


class _Client(Client):
    """nats-py reads only the server's first greeting. An account's limits come in a later one."""

    def __init__(self) -> None:
        super().__init__()
        self.greeting: dict[str, Any] = {}

    async def _process_info(self, info: dict[str, Any], initial_connection: bool = False) -> None:
        self.greeting |= info
        await super()._process_info(info, initial_connection)

    def _connect_command(self) -> bytes:
        """nats-py starts TLS without telling the stream, so asyncio would warn at each close."""
        writer = getattr(self._transport, "_io_writer", None)
        if writer and writer.get_extra_info("sslcontext"):
            writer.transport.get_protocol()._over_ssl = True
        return super()._connect_command()

    def login(self) -> bytes:
        """The command with which it logged in."""
        return super()._connect_command()

    def plain_peer(self) -> tuple[str, int] | None:
        """The server's address, if they talk without TLS and its login is not signed."""
        writer = getattr(self._transport, "_io_writer", None)
        if not writer or writer.get_extra_info("sslcontext") or self._signature_cb:
            return None
        peer = writer.get_extra_info("peername")
        return peer and peer[:2]  # type: ignore[no-any-return]

    @staticmethod
    def _parse_header_lines(raw: bytes) -> dict[str, str]:
        """Every write waits for an echo's headers, and nats-py reads them a letter at a time."""
        return header_fields(raw)


class Wire:
    def __init__(self, domain: str = "", *, thrifty: bool = False) -> None:
        self.client = _Client()
        self.thrifty = thrifty
        """Whether to do without subscriptions that only save time, as the server allows few."""
        self.board_cluster = ""
        """The cluster that holds the board, once a reply has named it."""
        self._domain = domain
        self._unanswered = 0
        """How many large requests in a row have crossed a link and had no answer."""
        self.last_error: Exception | None = None
        self._pending: dict[str, tuple[str, asyncio.Future[Msg]]] = {}
        self._numbers = count()
        self._inbox = ""
        self._deaf: Denied | None = None
        """Set if the server will not let this user subscribe to replies."""

    @property
    def domain(self) -> str:
        """The board's JetStream domain, if the URL or the server names one."""
        return self._domain or self.client.greeting.get("domain", "")

    @property
    def max_payload(self) -> int:
        """The most that one message may hold, for this user. It is final after the first reply."""
        first = self.client.max_payload
        return min(first, limit) if (limit := self.client.greeting["max_payload"]) > 0 else first

    @property
    def linked(self) -> bool:
        """Whether replies may cross a leaf node's link, which one over `max_payload` would cut."""
        greeting = self.client.greeting
        return (
            not greeting.get("jetstream")
            or self.domain != greeting.get("domain", "")
            or self.board_cluster not in ("", greeting.get("cluster"), greeting.get("server_name"))
        )

    @property
    def local_peer(self) -> tuple[str, int] | None:
        """Where a shortcut may connect: to a server on this machine that holds the board itself."""
        peer = self.client.plain_peer()
        near = peer and ip_address(peer[0]).is_loopback and not (self.linked or self.thrifty)
        return peer if near else None

    def subject(self, verb: str) -> str:
        """The subject of a call to the JetStream API."""
        at_home = self.domain == self.client.greeting.get("domain", "")
        return f"$JS.API.{verb}" if at_home else f"$JS.{self.domain}.API.{verb}"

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
        return await self.request(self.subject(verb), kind, payload, size=size)

    async def request(
        self,
        subject: str,
        kind: type[R],
        payload: bytes,
        headers: dict[str, str] | None = None,
        *,
        size: int = 0,
    ) -> R:
        [reply] = await self.pipeline([Request(subject, payload, headers)], kind, size=size)
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def pipeline(
        self, requests: Sequence[Request], kind: type[R], *, size: int = 0
    ) -> list[R | Exception]:
        """Send all the requests, and only then wait. Gives each one's reply, or its failure."""
        loop, payloads = asyncio.get_running_loop(), [len(each.payload) for each in requests]
        seconds = REQUEST_SECONDS + (sum(payloads) + size) / SLOWEST_BYTES_PER_SECOND
        inboxes: list[str] = []
        replies: list[R | Exception] = []
        timer = loop.call_later(seconds, self._expire, inboxes)
        try:
            for each in requests:
                inboxes.append(inbox := f"{self._inbox}.{next(self._numbers)}")
                self._watch(inbox, each.subject)
            for inbox, (subject, payload, headers) in zip(inboxes, requests, strict=True):
                await self.client.publish(subject, payload, inbox, headers)
            for inbox in inboxes:
                subject, answer = self._pending[inbox]
                try:
                    replies.append(_decoded((await answer).data, kind, subject))
                except Exception as failure:
                    replies.append(failure)
        finally:
            timer.cancel()
            for inbox in inboxes:
                self._unwatch(inbox)
        if (largest := max(payloads)) > _LARGE_BYTES and self.linked:
            place = payloads.index(largest)
            replies[place] = self._across_link(largest, replies[place])
        return replies

    @contextmanager
    def watching(self, inbox: str, subject: str) -> Iterator[asyncio.Future[Msg]]:
        """A future that fails if the connection is lost, or publishing on `subject` is refused."""
        try:
            yield self._watch(inbox, subject)
        finally:
            self._unwatch(inbox)

    @asynccontextmanager
    async def subscribed(
        self, inbox: str, receive: Callable[[Msg], Awaitable[None]]
    ) -> AsyncIterator[None]:
        """Listen for the answers to a request that has several."""
        subscription = await self.client.subscribe(inbox, cb=receive)
        try:
            yield
        finally:
            if self.client.is_connected:
                await subscription.unsubscribe()

    def _watch(self, inbox: str, subject: str) -> asyncio.Future[Msg]:
        if self._deaf:
            raise self._deaf
        answer: asyncio.Future[Msg] = asyncio.get_running_loop().create_future()
        self._pending[inbox] = subject, answer
        return answer

    def _unwatch(self, inbox: str) -> None:
        if pending := self._pending.pop(inbox, None):
            answer = pending[1]
            if not answer.cancel() and not answer.cancelled():
                answer.exception()  # or asyncio would log that nobody had asked for it

    def _expire(self, inboxes: list[str]) -> None:
        for inbox in inboxes:
            _fail(self._pending[inbox][1], TimeoutError)

    def _across_link(self, size: int, reply: R | Exception) -> R | Exception:
        """Count large requests that got no answer, and explain the second in a row.

        No server reports the limit at a leaf link's far end.
        """
        if isinstance(reply, Reply | Refusal | nats.errors.NoRespondersError):
            self._unanswered = 0
        elif isinstance(reply, TimeoutError):
            self._unanswered += 1
        if self._unanswered < 2:
            return reply
        self._unanswered = 0
        return Unavailable(
            f"A message of {size:,} bytes was twice sent across a leaf node's link, and got no "
            "answer. A link is cut by any message over the max_payload of either end.",
            "Give this server the same max_payload as the one that holds the board.",
        )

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
        error = self.client.last_error
        said = str(error).removeprefix("nats: ") if type(error) is nats.errors.Error else ""
        dismissed = said.startswith("maximum")
        self.thrifty |= "maximum subscriptions" in said
        for _, answer in self._pending.values():
            _fail(answer, Dismissed(said) if dismissed else Transient("the connection was lost"))


def header_fields(raw: bytes) -> dict[str, str]:
    pairs = (line.partition(":") for line in raw.decode(errors="replace").split("\r\n"))
    return {name.strip(): value.strip() for name, colon, value in pairs if colon}


def _decoded(data: bytes, kind: type[R], subject: str) -> R:
    if not data:
        raise nats.errors.NoRespondersError
    reply = msgspec.json.decode(data, type=kind)
    if problem := reply.error:
        refusal = _REFUSALS.get(problem.err_code, Refusal)
        raise refusal(problem.code, problem.err_code, problem.description, subject)
    return reply


def _fail(answer: asyncio.Future[Msg], error: Exception | type[Exception]) -> None:
    if not answer.done():
        answer.set_exception(error)
