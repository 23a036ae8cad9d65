"""Learning a new entry's time without a second request.

JetStream's acknowledgement holds no time, but the stream republishes each entry's headers just
before it acknowledges. That is the entry's echo. A writer listens for the echoes on one subject of
the free lane, which it uses for all its unguarded commits, and on the lanes of its latest
writes. When an echo is late or lost, it asks the server.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from blackboard.log.contract import FREE_LANE

from . import stream
from .subjects import SITE_HEADER, Subjects
from .wire import Wire

_ROUTES = 16
_MOST_TIMES = 4096


class Echoes:
    """Outside the connection's loop, call only `route_of`, `forget` and `sequence_and_time`."""

    def __init__(self, subjects: Subjects) -> None:
        self._subjects = subjects
        self._route = f"{FREE_LANE}.{os.urandom(1).hex()}"
        self._wire: Wire | None = None
        self._recent: dict[str, Subscription | None] = {}
        """The routes of the latest writes, oldest first."""
        self._times: dict[int, int] = {}
        """The times that echoes have given, by sequence."""

    def route_of(self, lane: str) -> str:
        """The end of the subject for a write to this lane."""
        return self._route if lane == FREE_LANE else lane

    async def listen(self, wire: Wire, lane: str, batch_size: int) -> None:
        """Subscribe to the echo of a write to this lane, and drop the oldest subscription if full.

        In a large batch, new lanes are passed over: they would only push each other out.
        """
        if wire is not self._wire:
            self._wire, self._recent = wire, {}
        route, recent = self.route_of(lane), self._recent
        worth_hearing = batch_size <= _ROUTES // 2 or lane == FREE_LANE or route in recent
        listening = recent[route] = recent.pop(route, None)
        if worth_hearing and not listening and not wire.thrifty:
            subject = self._subjects.echoed + route
            recent[route] = await wire.client.subscribe(subject, cb=self.hear)
        if len(recent) > _ROUTES and (oldest := recent.pop(next(iter(recent)))):
            await oldest.unsubscribe()

    async def close(self) -> None:
        recent, self._recent = self._recent, {}
        for listening in filter(None, recent.values()):
            with suppress(nats.errors.Error):
                await listening.unsubscribe()

    def forget(self) -> None:
        """Call it before writing, so that only an echo of those writes can answer for them."""
        self._times.clear()

    def time_of(self, sequence: int) -> int | None:
        return self._times.get(sequence)

    async def hear(self, message: Msg) -> None:
        """Note an echo's time. A process that waits on the log passes every echo to this too."""
        if len(self._times) >= _MOST_TIMES:
            self.forget()
        if echo := self.sequence_and_time(message.headers or {}):
            self._times[echo[0]] = echo[1]

    def sequence_and_time(self, headers: Mapping[str, str]) -> tuple[int, int] | None:
        if headers.get(SITE_HEADER, "") != self._subjects.site:
            return None  # it may come from a board of the same name in another domain
        try:
            return int(headers["Nats-Sequence"]), stream.microseconds(headers["Nats-Time-Stamp"])
        except (KeyError, ValueError, TypeError):
            return None
