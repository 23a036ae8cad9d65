"""The log on NATS JetStream: a stream for each board, a message for each entry, a subject a lane.

The stream discards nothing and refuses deletes and purges. No message carries `Nats-Msg-Id`: a
cluster may call the retry of a lost race a duplicate, and store nothing.
"""

import os
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

import nats.errors
import nats.js.errors

from blackboard.log import checks, stream
from blackboard.log.address import Address
from blackboard.log.connection import NO_STREAM, Connection
from blackboard.log.consumer import Consumer, stamp
from blackboard.log.contract import FREE_LANE, MAX_ENTRY_BYTES, Entry, Head, Stale
from blackboard.log.echoes import Echoes
from blackboard.log.objects import ObjectBlobs
from blackboard.log.session import Doubt, Refusal, Reply, Session, Transient
from blackboard.log.tail import Tail
from blackboard.model.errors import BlackboardError, Invalid

OLDEST_SERVER = (2, 10, 27)

_MARK = "blackboard log "
_EXPECTED = "Nats-Expected-Last-Subject-Sequence"
_FEW = 10
_DETOUR = 500
"""How many messages are fetched singly after a consumer fails, as those on a dead node do."""
_WARY_SECONDS = 60
"""For so long after a failure, short reads go without a consumer, whose node may be dead."""
_HEADER_BYTES = 256
_LOST_RACE = {10071, 10164}


class JetStreamLog:
    remote = True

    def __init__(
        self, address: Address, *, create: bool, replicas: int, options: Mapping[str, Any]
    ) -> None:
        if not 1 <= replicas <= 5:
            raise Invalid(f"A board cannot have {replicas} replicas.", "Ask for 1 to 5.")
        self.location = str(address)
        self._stream = f"blackboard_{address.name}"
        self._lanes = f"blackboard.{address.name}.log."
        self._news = f"blackboard.{address.name}.new.>"
        self._echoes = Echoes(self._news.removesuffix(">"))
        self._clock_offset = time.time_ns() // 1000 - _ticks()
        self._highest = 0
        self._consumers: set[Consumer] = set()
        self._connection = Connection(address, options)
        self._tail = Tail(self._connection, self._news, self._head, self._echoes.hear)
        self.blobs = ObjectBlobs(self._connection, self._stream)
        try:
            session = self._session = self._connection.open()
            self.max_bytes = min(MAX_ENTRY_BYTES, session.client.max_payload - _HEADER_BYTES)
            _warn_if_old(session, self.location)
            self.instance = self._connection.call(partial(self._open, create, replicas))
        except BaseException:
            self._connection.close()
            raise

    def head(self) -> Head:
        return self._connection.call(self._head)

    def now(self) -> int:
        return _ticks() + self._clock_offset

    def read(self, after: int, through: int) -> Iterator[Entry]:
        reader: list[Consumer] = []  # the one in use, if any; a failed try drops it
        detour_ends = 0

        async def next_page(session: Session) -> list[Entry]:
            nonlocal detour_ends
            page: list[Entry] = []
            wary = time.monotonic() - self._connection.troubled_at < _WARY_SECONDS
            if reader or (through - after > (_DETOUR if wary else _FEW) and after >= detour_ends):
                if not reader:
                    reader.append(self._consumer_from(after + 1))
                try:
                    page = await self._pull(session, reader[0], after, through)
                except Exception:
                    detour_ends = after + _DETOUR
                    raise
                finally:
                    if not page or page[-1].sequence == through:
                        await self._drop(reader.pop(), session)
            return page or await self._get_few(session, after, through)

        try:
            while after < through:
                page = self._connection.call(next_page)
                yield from page
                after = page[-1].sequence
        finally:
            for consumer in reader:
                self._abandon(consumer)

    def read_lane(self, lane: str) -> Iterator[Entry]:
        after = 0

        async def following(session: Session) -> stream.Stored | None:
            subject = self._lanes + lane
            return await stream.get(session, self._stream, seq=after + 1, next_by_subj=subject)

        while stored := self._connection.call(following):
            after = stored.seq
            yield Entry(after, stream.microseconds(stored.time), lane, stored.data)

    def append(self, data: bytes, lane: str = FREE_LANE, expected: int | None = None) -> Entry:
        checks.check_append(data, lane, expected, self.max_bytes)
        guard = None if lane == FREE_LANE else {_EXPECTED: str(expected)}
        sequence, highest, retrying = 0, self._highest, False

        async def append(session: Session) -> Entry:
            nonlocal sequence, retrying
            if retrying or session is not self._session:
                await self._head(session)  # the stream may be gone, or another by the same name
            retrying = True
            if not sequence:
                sequence = await self._publish(session, lane, data, guard)
            if sequence <= highest:
                await self._head(session)
            if echoed := self._echoes.time_of(sequence):
                stored = Entry(sequence, echoed, lane, data)
            else:
                stored = await self._get(session, sequence)
            if (stored.lane, stored.data) != (lane, data):
                sequence = 0
                raise Transient("the server lost a write that it had acknowledged")
            self._highest = sequence
            self._clock_offset = max(self._clock_offset, stored.time - _ticks())
            return stored

        return self._connection.call(append)

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        return False

    def wait(self, after: int, timeout: float, interrupt: Event | None = None) -> None:
        self._tail.wait(after, timeout, interrupt)

    def nudge(self) -> None:
        self._tail.nudge()

    def close(self) -> None:
        self._tail.close()
        for consumer in self._consumers.copy():
            self._abandon(consumer)
        self._connection.close()

    async def _open(self, create: bool, replicas: int, session: Session) -> str:
        info = await self._find(session)
        if info is None:
            if not create:
                raise checks.absent(self.location)
            try:
                await self.blobs.create(session, replicas)
                await session.api(f"STREAM.CREATE.{self._stream}", Reply, self._config(replicas))
            except (Refusal, nats.js.errors.APIError):
                if await self._find(session) is None:  # otherwise, another process came first
                    raise
            info = await stream.info(session, self._stream)
        if not info.config.description.startswith(_MARK):
            raise Invalid(
                f"The stream {self._stream} at {self.location} is not a board's log.",
                "Choose another name for the board.",
            )
        self._note(session, info)
        return info.config.description.removeprefix(_MARK)

    async def _find(self, session: Session) -> stream.Info | None:
        try:
            return await stream.info(session, self._stream)
        except nats.errors.NoRespondersError as error:
            raise Doubt(self._connection.without_jetstream()) from error
        except Refusal as refusal:
            if refusal.number != NO_STREAM:
                raise
            return None

    def _config(self, replicas: int) -> dict[str, Any]:
        """Limits that are left out are unlimited."""
        return {
            "name": self._stream,
            "description": _MARK + os.urandom(16).hex(),
            "subjects": [f"{self._lanes}>"],
            "storage": "file",
            "retention": "limits",
            "discard": "new",
            "max_msg_size": MAX_ENTRY_BYTES + _HEADER_BYTES,
            "num_replicas": replicas,
            "deny_delete": True,
            "deny_purge": True,
            "republish": {"src": f"{self._lanes}>", "dest": self._news, "headers_only": True},
        }

    async def _head(self, session: Session) -> Head:
        info = await stream.info(session, self._stream)
        if info.config.description != _MARK + self.instance:
            raise checks.replaced(self.location)
        self._note(session, info)
        last = info.state.last_seq
        return Head(last, max(0, stream.microseconds(info.state.last_ts)) if last else 0)

    def _note(self, session: Session, info: stream.Info) -> None:
        self._session = session
        self._highest = info.state.last_seq
        if info.ts:
            self._clock_offset = stream.microseconds(info.ts) - _ticks()

    async def _publish(
        self, session: Session, lane: str, data: bytes, headers: dict[str, str] | None
    ) -> int:
        self._echoes.forget()
        route = await self._echoes.route(session, lane)
        try:
            ack = await session.request(self._lanes + route, stream.Ack, data, headers)
        except Refusal as refusal:
            if refusal.number in _LOST_RACE:
                raise Stale(lane) from None
            raise
        if not ack.seq:
            raise Transient("the write was not acknowledged")
        return ack.seq

    async def _get(self, session: Session, sequence: int) -> Entry:
        stored = await stream.get(session, self._stream, seq=sequence)
        if stored is None:
            raise Doubt(checks.gap(self.location, sequence))
        lane = self._lane(stored.subject)
        return Entry(sequence, stream.microseconds(stored.time), lane, stored.data)

    def _lane(self, subject: str) -> str:
        return subject.removeprefix(self._lanes).partition(".")[0]

    async def _get_few(self, session: Session, after: int, through: int) -> list[Entry]:
        """The leader's word, which also settles whether what a consumer skipped is missing."""
        page = [await self._get(session, after + 1)]
        with suppress(Doubt):
            for sequence in range(after + 2, min(through, after + _FEW) + 1):
                page.append(await self._get(session, sequence))
        return page

    def _consumer_from(self, sequence: int) -> Consumer:
        consumer = Consumer(
            self._stream, deliver_policy="by_start_sequence", opt_start_seq=sequence
        )
        self._consumers.add(consumer)
        return consumer

    async def _pull(
        self, session: Session, consumer: Consumer, after: int, through: int
    ) -> list[Entry]:
        """What the consumer has next, as far as it follows `after` without a gap."""
        page = []
        for wanted, message in enumerate(await consumer.pull(session, through - after), after + 1):
            sequence, stamped = stamp(message)
            if sequence != wanted:
                break
            lane = self._lane(message.subject)
            page.append(Entry(sequence, stamped, lane, message.data))
        return page

    async def _drop(self, consumer: Consumer, session: Session) -> None:
        self._consumers.discard(consumer)
        await consumer.delete(session)

    def _abandon(self, consumer: Consumer) -> None:
        """It must not block: the collector may finish a reader on any thread, the loop's too."""
        with suppress(BlackboardError):
            self._connection.submit(self._drop(consumer, self._session))


def _ticks() -> int:
    return time.monotonic_ns() // 1000


def _warn_if_old(session: Session, location: str) -> None:
    server = session.client.connected_server_version
    version = (server.major, server.minor, server.patch)
    if version < OLDEST_SERVER:
        warnings.warn(
            f"{location} runs nats-server {'.'.join(map(str, version))}. It cannot promise that "
            "acknowledged writes survive a crash or power cut, or that leases follow the server's "
            f"clock. Upgrade to {'.'.join(map(str, OLDEST_SERVER))} or later.",
            RuntimeWarning,
            stacklevel=2,
        )
