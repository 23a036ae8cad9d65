"""Reading a run of a stream's messages through a short-lived consumer, a bounded page at a time.

A consumer may lag, skip or vanish, so its caller checks what comes. One that is never deleted,
because its process was killed, is removed by the server when it has been idle.
"""

import asyncio
import os
from contextlib import suppress
from typing import Any

from nats.aio.msg import Msg

from blackboard.log.session import REQUEST_SECONDS, Reply, Session, Transient

PAGE_BYTES = 4_000_000
PAGE_MESSAGES = 1000
_IDLE_NANOSECONDS = 30 * 10**9


class Consumer:
    def __init__(self, stream: str, **config: Any) -> None:
        self._stream = stream
        self._name = f"reader-{os.urandom(8).hex()}"
        self._path = f"{stream}.{self._name}"
        self._config = config
        self._created = False

    async def pull(self, session: Session, count: int) -> list[Msg]:
        """Up to `count` messages that are ready now; none if the consumer has none, or is gone."""
        if not self._created:
            await self._create(session)
        count = min(count, PAGE_MESSAGES)
        page: list[Msg] = []
        ended = asyncio.Event()

        async def receive(message: Msg) -> None:
            if message.reply:
                page.append(message)
            if not message.reply or len(page) == count:
                ended.set()

        client = session.client
        inbox = client.new_inbox()
        subscription = await client.subscribe(inbox, cb=receive)
        try:
            request = b'{"batch":%d,"max_bytes":%d,"no_wait":true}' % (count, PAGE_BYTES)
            await client.publish(f"$JS.API.CONSUMER.MSG.NEXT.{self._path}", request, inbox)
            while not ended.is_set():
                before = len(page)
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), REQUEST_SECONDS)
                if len(page) == before and not ended.is_set():
                    raise Transient("no answer in time")
        finally:
            if client.is_connected:
                await subscription.unsubscribe()
        return page

    async def delete(self, session: Session) -> None:
        """Ask for its removal, without waiting for the answer."""
        if session.client.is_connected:
            client = session.client
            await client.publish(f"$JS.API.CONSUMER.DELETE.{self._path}", reply=client.new_inbox())

    async def _create(self, session: Session) -> None:
        config = {
            "name": self._name,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": _IDLE_NANOSECONDS,
            **self._config,
        }
        body = {"stream_name": self._stream, "config": config}
        await session.api(f"CONSUMER.CREATE.{self._path}", Reply, body)
        self._created = True


def stamp(message: Msg) -> tuple[int, int]:
    """A delivered message's sequence and time. nats-py's own parsing rounds through a float."""
    tokens = message.reply.split(".")
    at = 5 if len(tokens) == 9 else 7  # the longer form adds a domain and an account
    return int(tokens[at]), int(tokens[at + 2]) // 1000
