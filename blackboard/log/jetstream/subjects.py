"""A board's subjects, and keeping its writes from a board of the same name elsewhere.

A JetStream domain separates only the API. All other subjects cross a leaf node's link, and each
stream that listens on one stores what is sent there. So a board that may have a *namesake*,
another board with its name, uses subjects that name its *site*: its domain, or a random token.

| Board | Written on | Stored under |
| --- | --- | --- |
| alone | `blackboard.NAME.log.>` | the same |
| made with a site | `blackboard.NAME~SITE.log.>` | the same |
| given a site later | both of these | the first, by a subject transform |

The streams that a roll adds use `blackboard.NAME+.log.TOKEN.>`. They need no site, as the token is
random.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import nats.errors
from nats.aio.msg import Msg

from blackboard.common.errors import Denied
from blackboard.log.address import Address

from . import stream
from .wire import Transient, Wire

SITE_HEADER = "Site"
"""It names the site in each entry, and so in the entry's echo."""
ANSWER_SECONDS = 0.5
RECOUNT_SECONDS = 5.0

_FIRST_WAIT_SECONDS = 0.02
"""How long a process's first write waits to hear of a namesake, on a server with no domain."""

T = TypeVar("T")


class Subjects:
    """Used on the connection's loop alone."""

    def __init__(self, address: Address) -> None:
        self.stream = self.present = f"blackboard_{address.name}"
        """The board's first stream, and the one that writers use now."""
        self.directory = f"{self.stream}+"
        self.look: Callable[[Wire], Awaitable[object]] | None = None
        """Asks about the log, and so learns of a roll."""
        self._address = address
        self._added = f"blackboard.{address.name}+."
        self.object_stream = f"OBJ_{self.stream}"
        self.site = ""
        self.transformed = False
        self._name, self._location = address.name, str(address)
        self._barred = False
        """Whether this user may not give the board a site, or may not write on its subjects."""
        self._counting: asyncio.Task[int] | None = None
        self._counted_at: float | None = None

    def entries(self, site: str) -> str:
        return f"blackboard.{self._name}{_suffix(site)}.log."

    def echoes(self, site: str) -> str:
        return f"blackboard.{self._name}{_suffix(site)}.new."

    def objects(self, site: str) -> str:
        return f"$O.{self.stream}{_suffix(site)}."

    def fence(self, token: str) -> str:
        return f"{self._added}log.end.{token}"

    def trimmers(self, kind: str, instance: str) -> str:
        """A subject outside those that writers need, so that permissions can keep them from it."""
        return f"{self._added}trim.{kind}.{instance}"

    def of_part(self, token: str) -> "Subjects":
        return _Added(self._address, token) if token else self

    def lane_of(self, subject: str) -> str | None:
        """None for a message that is no entry."""
        return None if subject.startswith(self._added) else subject.split(".", 4)[3]

    @property
    def rolled(self) -> bool:
        return self.present != self.stream

    @property
    def news(self) -> str:
        """The subjects of the echoes of entries to come."""
        return f"{self._added}new.>" if self.rolled else f"{self.echoed}>"

    @property
    def stored(self) -> str:
        """How the subjects of stored entries begin."""
        return self.entries("" if self.transformed else self.site)

    @property
    def echoed(self) -> str:
        return self.echoes("" if self.transformed else self.site)

    def note(self, log: stream.Config) -> None:
        self._barred &= self.site == site_of(log)
        self.site = site_of(log)
        self.transformed = bool(self.site and log.subject_transform)

    def note_roll(self, present: str, site: str, transformed: bool) -> None:
        """From now on, the site matters only to the object store."""
        if not self.rolled:
            self.site, self.transformed = site, transformed
            self._counting = self._counted_at = None
        self.present = present

    async def new_site(self, wire: Wire, domain: str) -> str:
        """A new board's site: its domain, if any, or a random token if those subjects are taken."""
        self._counted_at = time.monotonic()
        taken = await listeners(wire, self.entries(domain), 1)
        return os.urandom(4).hex() if taken else domain

    def settled_site(self, wire: Wire) -> str | None:
        """The site that `write` would use with nothing to find out first. Any thread may ask."""
        if self._barred:
            return None
        if site := self.site:
            return site
        counted_at = self._counted_at
        is_recent = counted_at is not None and time.monotonic() - counted_at <= RECOUNT_SECONDS
        return "" if is_recent and not (wire.domain or self._heard()) else None

    async def write(self, wire: Wire, send: Callable[[str], Awaitable[T]]) -> T:
        """Await `send` with the site to write to, which is empty for the plain subjects."""
        if self.site and not self._barred:
            try:
                return await send(self.site)
            except Denied:
                if not self.transformed:
                    raise
                self._barred = True
        if not self._barred and (wire.domain or await self._has_namesake(wire)):
            try:
                await self._give_site(wire)
            except Denied:
                self._barred, self._counted_at = True, None
            return await self.write(wire, send)
        if self._barred and await self._has_namesake(wire):
            self._barred, self._counted_at = False, None  # the next write tries it all again
            raise Denied(
                f"Another domain has a board called {self._name}, and would also store what this "
                f"user writes to {self._location}. Nothing was written.",
                "Write to the board once as a user who may update streams, and let every writer "
                f"publish on {self.entries('SITE')}> and {self.objects('SITE')}>.",
            )
        return await send("")

    async def _has_namesake(self, wire: Wire) -> bool:
        """Whether another board's stream listens on this board's plain subjects.

        A link can come up at any time, so the listeners are counted again every few seconds. The
        count runs in the background, and only a process's first write waits for it.
        """
        first = self._counted_at is None
        shared = f"{self.objects('')}C." if self.rolled else self.entries("")
        if self._counted_at is None or time.monotonic() - self._counted_at > RECOUNT_SECONDS:
            self._counted_at = time.monotonic()
            if not self._heard():
                self._counting = asyncio.create_task(listeners(wire, shared, 2))
        if first and self._counting:
            wary = wire.domain or wire.linked or self._barred
            patience = ANSWER_SECONDS / 2 if wary else _FIRST_WAIT_SECONDS
            await asyncio.wait([self._counting], timeout=patience)
        if not self._heard():
            return False
        await asyncio.sleep(ANSWER_SECONDS)  # a deposed leader also answers, for a moment
        confirmed = await listeners(wire, shared, 2) > 1
        self._counting = self._counting if confirmed else None
        return confirmed

    def _heard(self) -> bool:
        counting = self._counting
        if not (counting and counting.done()) or counting.cancelled():
            return False
        return counting.result() > 1

    async def _give_site(self, wire: Wire) -> None:
        """Add a site's subjects to the object store, and then to the log.

        The old subjects stay, for programs that know no others.
        """
        if self.look:
            await self.look(wire)
        name = self.object_stream if self.rolled else self.stream
        log = (await stream.info(wire, name)).config
        if not site_of(log):
            # Processes that do this at the same moment must choose alike.
            site = wire.domain or (await stream.info(wire, self.present)).config.description[-8:]
            if await stream.find(wire, self.object_stream):
                await _listen_also(wire, self.object_stream, self.objects, site)
            if not self.rolled:
                await _listen_also(wire, self.stream, self.entries, site)
            log = (await stream.info(wire, name)).config
        if not site_of(log):
            raise Transient("the stream's new subjects have not arrived yet")
        self.note(log)


class _Added(Subjects):
    """The subjects of a stream that a roll has added."""

    def __init__(self, address: Address, token: str) -> None:
        super().__init__(address)
        self.stream = self.present = f"{self.directory}{token}"
        self._token = token

    def entries(self, site: str) -> str:
        return f"{self._added}log.{self._token}."

    def echoes(self, site: str) -> str:
        return f"{self._added}new.{self._token}."

    def lane_of(self, subject: str) -> str | None:
        return subject.split(".", 5)[4] if subject.startswith(self.stored) else None

    def settled_site(self, wire: Wire) -> str | None:
        return ""

    async def write(self, wire: Wire, send: Callable[[str], Awaitable[T]]) -> T:
        return await send("")


def site_of(config: stream.Config) -> str:
    named = (subject.partition("~")[2].partition(".")[0] for subject in config.subjects)
    return next(filter(None, named), "")


async def listeners(wire: Wire, prefix: str, enough: int) -> int:
    """How many streams listen on these subjects, up to `enough`. The question is never stored."""
    count, done, inbox = 0, asyncio.Event(), wire.client.new_inbox()

    async def receive(message: Msg) -> None:
        nonlocal count
        count += bool(message.data)
        if count >= enough or not message.data:
            done.set()

    with suppress(OSError, nats.errors.Error):
        async with wire.subscribed(inbox, receive), asyncio.timeout(ANSWER_SECONDS):
            await wire.client.publish(f"{prefix}who", b"", inbox, {"Nats-Expected-Stream": "-"})
            await done.wait()
    return count


async def _listen_also(wire: Wire, name: str, at: Callable[[str], str], site: str) -> None:
    new, old = at(site), at("")
    config = (await stream.describe(wire, name)).config
    if not any(subject.startswith(old) and subject.endswith(">") for subject in config["subjects"]):
        raise Transient("the board is being trimmed")
    config["subjects"] = sorted({*config["subjects"], f"{new}>"})
    config["subject_transform"] = {"src": f"{new}>", "dest": f"{old}>"}
    await stream.update(wire, config)


def _suffix(site: str) -> str:
    """Not `@`, at which a 2.10 server splits the subjects that it sends across a link."""
    return f"~{site}" if site else ""
