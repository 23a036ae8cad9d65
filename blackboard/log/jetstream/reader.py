"""Reading a JetStream log: long runs through a consumer, and short ones from the stream's leader.

The leader answers in base64, a third larger than the entry. Across a leaf node's link a reply over
`max_payload` cuts the link, for everyone who uses it. So there the leader is asked only for entries
that are known to be small, and the rest come through a consumer, as they are.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from nats.aio.msg import Msg

from blackboard.common.errors import BlackboardError
from blackboard.log import checks
from blackboard.log.contract import Entry

from . import stream
from .connection import Action, Connection
from .consumer import Consumer, stamp, starting_at
from .subjects import Subjects
from .wire import Doubt, Refusal, TooManyConsumers, Transient, Wire

_FEW = 10
_DETOUR = 500
"""How many messages are fetched singly after a consumer fails, as those on a dead node do."""
_WARY_SECONDS = 60
"""For this long after a failure, short reads go without a consumer, whose node may be dead."""

T = TypeVar("T")


class EntryReader:
    def __init__(
        self,
        connection: Connection,
        subjects: Subjects,
        look: Callable[[Wire], Awaitable[object]],
        check_kept: Callable[[Wire, int], Awaitable[None]],
    ) -> None:
        """`look` asks about the stream, and passes the answer to `note`.

        `check_kept` raises `Cut` if that is why a sequence cannot be read.
        """
        self._check_kept = check_kept
        self._connection = connection
        self._subjects = subjects
        self._look = look
        self._consumers: dict[Consumer, Wire] = {}
        self._state = stream.Info().state
        self._gettable = 0
        self._small_after = 0
        """The entries from here to the last that was noted are small enough to get."""

    def note(self, wire: Wire, info: stream.Info) -> None:
        """Note the stream's state. If it has grown by few bytes, its new entries must be small."""
        self._gettable = stream.gettable(stream.largest_message(wire, info.config))
        if info.state.last_seq >= self._state.last_seq:
            if info.state.bytes - self._state.bytes > self._gettable:
                self._small_after = info.state.last_seq
            self._state = info.state

    def read(self, after: int, through: int) -> Iterator[Entry]:
        consumer: Consumer | None = None  # kept from page to page, until a try fails
        detour_ends = 0

        async def next_page(wire: Wire) -> list[Entry]:
            nonlocal consumer, detour_ends
            page: list[Entry] = []
            may_get = await self._may_get(wire, after, through)
            wary = time.monotonic() - self._connection.troubled_at < _WARY_SECONDS
            long = through - after > (_DETOUR if wary else _FEW) and after >= detour_ends
            if consumer or long or not may_get:
                pulling = consumer = consumer or self._consumer_from(after + 1)
                self._consumers[pulling] = wire
                try:
                    page = await self._pull(wire, pulling, after, through)
                except Exception as error:
                    detour_ends = after + _DETOUR
                    if not (may_get and isinstance(error, TooManyConsumers)):
                        raise
                finally:
                    if not page or page[-1].sequence == through:
                        consumer = None
                        await self._drop(pulling)
            if not (page or may_get):
                await self._check_missing(wire, after + 1)
            return page or await self._get_few(wire, after, through if may_get else after + 1)

        try:
            while after < through:
                page = self._call(next_page, after + 1)
                yield from page
                after = page[-1].sequence
        finally:
            if consumer:
                self._abandon(consumer)

    def read_lane(self, lane: str) -> Iterator[Entry]:
        subject = self._subjects.stored + lane
        after = 0

        async def following(wire: Wire) -> Entry | None:
            if await self._may_get(wire, after, self._state.last_seq + 1):
                query: dict[str, int | str] = {"seq": after + 1, "next_by_subj": subject}
                stored = await stream.get(wire, self._subjects.stream, **query)
                return self._stored(stored) if stored else None
            # The leader says how many there are, since a consumer may lag.
            query = {"subjects_filter": subject}
            counts = (await stream.info(wire, self._subjects.stream, query)).state.subjects
            if count >= (counts or {}).get(subject, 0):
                return None
            return await self._one(wire, after + 1, filter_subject=subject)

        count = 0
        while entry := self._call(following, after + 1):
            after, count = entry.sequence, count + 1
            yield entry

    async def read_back(self, wire: Wire, sequence: int, size: int) -> Entry:
        """An entry of a known size that has just been acknowledged."""
        async with self._unless_cut(wire, sequence):
            if wire.linked and size > self._gettable:
                return await self._one(wire, sequence)
            return await self._get(wire, sequence)

    def close(self) -> None:
        for consumer in self._consumers.copy():
            self._abandon(consumer)

    def _call(self, action: Action[T], sequence: int) -> T:
        async def act(wire: Wire) -> T:
            async with self._unless_cut(wire, sequence):
                return await action(wire)

        return self._connection.call(act)

    @asynccontextmanager
    async def _unless_cut(self, wire: Wire, sequence: int) -> AsyncIterator[None]:
        try:
            yield
        except (Refusal, Transient):
            if wire.client.is_connected:
                await self._check_kept(wire, sequence)
            raise

    async def _may_get(self, wire: Wire, after: int, through: int) -> bool:
        if not wire.linked:
            return True
        if through > self._state.last_seq:
            await self._look(wire)
        return after >= self._small_after

    async def _check_missing(self, wire: Wire, sequence: int) -> None:
        """A consumer has not given this entry. Unless the stream lacks some, it only lags."""
        await self._look(wire)
        if sequence <= self._state.last_seq == self._state.messages:
            raise Transient("a replica is behind")

    async def _get(self, wire: Wire, sequence: int) -> Entry:
        stored = await stream.get(wire, self._subjects.stream, seq=sequence)
        if stored is None:
            raise Doubt(checks.gap(self._connection.location, sequence))
        return self._stored(stored)

    async def _get_few(self, wire: Wire, after: int, through: int) -> list[Entry]:
        """Ask the leader, which alone can say whether an entry that a consumer skipped is lost."""
        page = [await self._get(wire, after + 1)]
        with suppress(Doubt):
            for sequence in range(after + 2, min(through, after + _FEW) + 1):
                page.append(await self._get(wire, sequence))
        return page

    async def _one(self, wire: Wire, start: int, **config: str) -> Entry:
        for message in await self._consumer_from(start, **config).take(wire, 1):
            return self._delivered(message)
        raise Transient("a replica is behind")

    async def _pull(self, wire: Wire, consumer: Consumer, after: int, through: int) -> list[Entry]:
        """What the consumer has next, as far as it follows `after` without a gap."""
        page = []
        for wanted, message in enumerate(await consumer.pull(wire, through - after), after + 1):
            entry = self._delivered(message)
            if entry.sequence != wanted:
                break
            page.append(entry)
        return page

    def _consumer_from(self, sequence: int, **config: str) -> Consumer:
        return Consumer(self._subjects.stream, **starting_at(sequence), **config)

    async def _drop(self, consumer: Consumer) -> None:
        if wire := self._consumers.pop(consumer, None):
            await consumer.delete(wire)

    def _abandon(self, consumer: Consumer) -> None:
        """It must not block: the collector may finish a reader on any thread, the loop's too."""
        with suppress(BlackboardError):
            self._connection.submit(self._drop(consumer))

    def _stored(self, stored: stream.Stored) -> Entry:
        time = stream.microseconds(stored.time)
        return self._entry(stored.seq, time, stored.subject, stored.data)

    def _delivered(self, message: Msg) -> Entry:
        return self._entry(*stamp(message), message.subject, message.data)

    def _entry(self, sequence: int, time: int, subject: str, data: bytes) -> Entry:
        if (lane := self._subjects.lane_of(subject)) is None:  # a cut has replaced the stream
            raise Doubt(checks.gap(self._connection.location, sequence))
        return Entry(sequence, time, lane, data)
