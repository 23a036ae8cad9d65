"""Waiting for a JetStream log to grow.

The stream republishes each entry's headers. A waiter subscribes to those on each new wire, and then
asks for the head. Since they can be lost, it also asks again every second. The waiting thread
itself only sleeps, so a silent server cannot keep it past its timeout.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from threading import TIMEOUT_MAX, Event

from nats.aio.msg import Msg

from blackboard.common.errors import BlackboardError
from blackboard.log.contract import Head
from blackboard.log.nudge import POLL_SECONDS

from .connection import Connection
from .wire import Doubt, Transient, Wire


class Tail:
    def __init__(
        self,
        connection: Connection,
        subject: Callable[[], str],
        head: Callable[[Wire], Awaitable[Head]],
        overhear: Callable[[Msg], Awaitable[int | None]],
    ) -> None:
        """`overhear` gives the sequence of an echo's entry, if it can tell."""
        self._connection = connection
        self._subject = subject
        self._head = head
        self._overhear = overhear
        self._waiters: dict[Event, int] = {}
        self._subscribed: tuple[Wire, str] | None = None
        self._closed = False

    def wait(self, after: int, timeout: float, interrupt: Event | None) -> None:
        woken = Event()
        self._waiters[woken] = after
        try:
            if self._closed or timeout <= 0 or (interrupt is not None and interrupt.is_set()):
                return
            polling = self._connection.submit(self._poll(after, woken))
            woken.wait(min(timeout, TIMEOUT_MAX))
            polling.cancel()
        except BlackboardError:
            if not self._closed:
                raise
        finally:
            del self._waiters[woken]

    def nudge(self) -> None:
        for woken in self._waiters.copy():
            woken.set()

    def close(self) -> None:
        self._closed = True
        self.nudge()

    async def _poll(self, after: int, woken: Event) -> None:
        # A lasting fault wakes the waiter too, whose next look at the log reports it.
        with suppress(BlackboardError):
            while not woken.is_set():
                try:
                    if (await self._connection.attempt(self._look)).sequence > after:
                        break
                except Doubt:
                    break
                except Transient:
                    pass
                await asyncio.sleep(POLL_SECONDS)
        woken.set()

    async def _look(self, wire: Wire) -> Head:
        while True:
            if self._subscribed != (wire, subject := self._subject()):
                self._subscribed = wire, subject
                await wire.client.subscribe(subject, cb=self._on_entry)
            head = await self._head(wire)
            if subject == self._subject():  # the first roll changes it
                return head

    async def _on_entry(self, message: Msg) -> None:
        sequence = await self._overhear(message)
        for woken, after in self._waiters.copy().items():
            if sequence is None or sequence > after:
                woken.set()
