"""Reading a run of a stream's messages through a short-lived consumer, a bounded page at a time.

A consumer may lag, skip or vanish, so its caller checks what comes. One that is never deleted,
because its process was killed, is removed by the server when it has been idle.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from nats.aio.msg import Msg

from blackboard.common.errors import Unavailable
from blackboard.log.contract import MAX_ENTRY_BYTES

from .wire import REQUEST_SECONDS, Refusal, Reply, Transient, Wire

PAGE_BYTES = 4_000_000
PAGE_MESSAGES = 1000
_IDLE_NANOSECONDS = 30 * 10**9
_SUBJECTS_BYTES = 256
"""The server counts a message's subjects towards a page's size."""
_PUSHED_MESSAGES = 32
_NO_RESPONDERS = "503"
_NONE_PENDING = ".0"
"""How a delivered message's reply subject ends if the consumer has no more."""


class _PullLimits(msgspec.Struct):
    """The server fills these in from its own. Zero is no limit."""

    max_batch: int = 0
    max_bytes: int = 0


class _Delivered(msgspec.Struct):
    consumer_seq: int = 0


class _Created(Reply):
    config: _PullLimits = msgspec.field(default_factory=_PullLimits)
    delivered: _Delivered = msgspec.field(default_factory=_Delivered)
    num_pending: int = 0


class Consumer:
    def __init__(self, stream: str, **config: Any) -> None:
        self._stream = stream
        self._name = _new_name()
        self._config = config
        self._limits: _PullLimits | None = None
        self._pushing = False

    async def pull(self, wire: Wire, count: int) -> list[Msg]:
        """Up to `count` messages that are ready now; none if the consumer has none, or is gone."""
        page = await (self._pushed if self._pushing else self._pulled)(wire, count)
        if page:
            self._config |= starting_at(stamp(page[-1])[0] + 1)
        return page

    async def take(self, wire: Wire, count: int) -> list[Msg]:
        """Up to `count` messages, in as many pages as that needs. Then the consumer is deleted."""
        taken: list[Msg] = []
        try:
            while len(taken) < count and (page := await self.pull(wire, count - len(taken))):
                taken += page
        finally:
            await self.delete(wire)
        return taken

    async def delete(self, wire: Wire) -> None:
        """Ask for its removal, without waiting for the answer."""
        if wire.client.is_connected:
            subject = wire.subject(f"CONSUMER.DELETE.{self._stream}.{self._name}")
            await wire.client.publish(subject, reply=wire.client.new_inbox())

    async def _pulled(self, wire: Wire, count: int) -> list[Msg]:
        limits = self._limits = self._limits or (await self._create(wire)).config
        count = min(count, PAGE_MESSAGES, limits.max_batch or count)
        size = min(PAGE_BYTES, limits.max_bytes or PAGE_BYTES)
        if wire.linked and wire.max_payload < MAX_ENTRY_BYTES:
            size = min(size, wire.max_payload + _SUBJECTS_BYTES)  # more would cut the link
        request = b'{"batch":%d,"max_bytes":%d,"no_wait":true}' % (count, size)
        subject = wire.subject(f"CONSUMER.MSG.NEXT.{self._stream}.{self._name}")

        async def ask(inbox: str) -> bool:
            await wire.client.publish(subject, request, inbox)
            return True

        page, status = await _gather(wire, subject, ask, count)
        if page:
            return page
        if (said := status.get("Description", "")) == "Message Size Exceeds MaxBytes":
            raise Unavailable(
                f"The stream {self._stream} holds a message that is too large for this server's "
                f"max_payload of {wire.max_payload:,} bytes.",
                "Raise that to 1 MB, or connect to the server that holds the board.",
            )
        if said.startswith("Exceeded"):
            raise Refusal(409, 0, said)
        self._pushing = wire.linked and status.get("Status") == _NO_RESPONDERS
        return await self._pushed(wire, count) if self._pushing else []

    async def _pushed(self, wire: Wire, count: int) -> list[Msg]:
        """A leaf that shares its hub's system account and domain passes on no request to pull.

        So each page is pushed by a new consumer, which stops when a page awaits acknowledgement.
        """
        await self.delete(wire)
        self._name, count = _new_name(), min(count, _PUSHED_MESSAGES)

        async def ask(inbox: str) -> bool:
            bounded = {"ack_policy": "all", "max_ack_pending": count, "max_deliver": 1}
            made = await self._create(wire, deliver_subject=inbox, **bounded)
            return bool(made.num_pending or made.delivered.consumer_seq)

        return (await _gather(wire, "", ask, count))[0]

    async def _create(self, wire: Wire, **more: Any) -> _Created:
        config = {
            "name": self._name,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": _IDLE_NANOSECONDS,
            **self._config,
            **more,
        }
        body = {"stream_name": self._stream, "config": config}
        return await wire.api(f"CONSUMER.CREATE.{self._stream}.{self._name}", _Created, body)


def starting_at(sequence: int) -> dict[str, Any]:
    return {"deliver_policy": "by_start_sequence", "opt_start_seq": sequence}


async def _gather(
    wire: Wire, subject: str, ask: Callable[[str], Awaitable[bool]], count: int
) -> tuple[list[Msg], dict[str, str]]:
    """The messages that come to the inbox that `ask` is given, and the headers of the last.

    `ask` publishes on `subject`, and says whether anything will come.
    """
    page: list[Msg] = []
    inbox = wire.client.new_inbox()

    async def receive(message: Msg) -> None:
        if ended.done():
            return
        if message.reply:
            page.append(message)
        if not message.reply or len(page) == count or message.reply.endswith(_NONE_PENDING):
            ended.set_result(message)

    with wire.watching(inbox, subject) as ended:
        async with wire.subscribed(inbox, receive):
            if not await ask(inbox):
                return [], {}
            while not ended.done():
                before = len(page)
                await asyncio.wait([ended], timeout=REQUEST_SECONDS)
                if len(page) == before and not ended.done():
                    raise Transient("no answer in time")
            return page, ended.result().headers or {}


def _new_name() -> str:
    return f"reader-{os.urandom(8).hex()}"


def stamp(message: Msg) -> tuple[int, int]:
    """A delivered message's sequence and time. nats-py's own parsing rounds through a float."""
    tokens = message.reply.split(".")
    at = 5 if len(tokens) == 9 else 7  # the longer form adds a domain and an account
    return int(tokens[at]), int(tokens[at + 2]) // 1000
