"""The log on NATS JetStream: a stream for each board, a message for each entry, a subject a lane.

The stream discards nothing and refuses deletes and purges.
"""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from threading import Event
from typing import Any

import nats.errors

from blackboard.common.errors import BlackboardError, Invalid
from blackboard.log import checks
from blackboard.log.address import Address
from blackboard.log.contract import FREE_LANE, Append, Appended, Entry, Head, Start, entry_or_raise

from . import provision, refusals, stream
from .connection import Connection
from .echoes import Echoes
from .objects import ObjectBlobs
from .publisher import Publisher, Sending
from .reader import EntryReader
from .subjects import Subjects
from .tail import Tail
from .wire import Doubt, Wire

OLDEST_SERVER = (2, 10, 27)


class JetStreamLog:
    remote = True

    def __init__(
        self, address: Address, *, create: bool, replicas: int, options: Mapping[str, Any]
    ) -> None:
        if not 1 <= replicas <= 5:
            raise Invalid(f"A board cannot have {replicas} replicas.", "Ask for 1 to 5.")
        self.location = str(address)
        self._subjects = subjects = Subjects(address)
        self._stream = subjects.stream
        self._echoes = Echoes(subjects)
        self._clock_offset = time.time_ns() // 1000 - _ticks()
        self._highest = 0
        self._connection = Connection(address, options)
        self._reader = EntryReader(self._connection, subjects, self._head)
        self._publisher = Publisher(self.location, subjects, self._echoes, self._reader)
        self.blobs = ObjectBlobs(self._connection, subjects)
        try:
            self._wire = self._connection.open()
            _warn_if_old(self._wire, self.location)
            self.instance = self._connection.call(partial(self._open, address, create, replicas))
            news = f"{subjects.echoed}>"
            self._tail = Tail(self._connection, news, self._head, self._echoes.hear)
        except BaseException:
            self._connection.close()
            raise

    def head(self) -> Head:
        return self._connection.call(self._head)

    def now(self) -> int:
        return _ticks() + self._clock_offset

    def read(self, after: int, through: int) -> Iterator[Entry]:
        return self._reader.read(after, through)

    def read_lane(self, lane: str) -> Iterator[Entry]:
        return self._reader.read_lane(lane)

    def append(self, data: bytes, lane: str = FREE_LANE, expected: int | None = None) -> Entry:
        return entry_or_raise(self.append_all([Append(data, lane, expected)])[0])

    def append_all(self, appends: Sequence[Append]) -> list[Appended]:
        sendings = [Sending(*each, checks.objection(each, self.max_bytes)) for each in appends]
        highest, retrying = self._highest, False

        async def append(wire: Wire) -> None:
            nonlocal retrying
            if retrying or wire is not self._wire:
                await self._head(wire)  # the stream may be gone, or another by the same name
            retrying = True
            left = [each for each in sendings if not each.outcome]
            await self._publisher.publish(wire, [each for each in left if not each.sequence])
            acknowledged = [each for each in left if each.sequence]
            if any(each.sequence <= highest for each in acknowledged):
                await self._head(wire)
            await self._publisher.confirm(wire, acknowledged)
            if stored := [each.outcome for each in left if isinstance(each.outcome, Entry)]:
                self._highest, latest, *_ = max(stored)
                self._clock_offset = max(self._clock_offset, latest - _ticks())
            for each in left:
                if each.trouble and not each.outcome:
                    raise each.trouble

        try:
            self._connection.call(append)
        except BlackboardError as error:
            return [each.outcome or error for each in sendings]
        return [each.outcome for each in sendings if each.outcome]

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        return False

    def start(self) -> Start:
        return Start()

    def roll(self) -> int:
        raise Invalid(f"The log at {self.location} cannot be trimmed yet.", "Copy the board.")

    def cut(self, through: int, note: str, front: Sequence[bytes]) -> None:
        raise checks.uncuttable(self.location, through)

    def wait(self, after: int, timeout: float, interrupt: Event | None = None) -> None:
        self._tail.wait(after, timeout, interrupt)

    def nudge(self) -> None:
        self._tail.nudge()

    def close(self) -> None:
        self._tail.close()
        self._reader.close()
        self._connection.close()

    async def _open(self, address: Address, create: bool, replicas: int, wire: Wire) -> str:
        try:
            info = await stream.find(wire, self._stream)
        except nats.errors.NoRespondersError as error:
            raise Doubt(refusals.no_jetstream(self.location, wire)) from error
        if info is None:
            if not create:
                raise checks.absent(self.location)
            await provision.make_board(wire, self._subjects, replicas, address.max_bytes)
            info = await stream.info(wire, self._stream)
        instance = provision.instance_of(info.config)
        if not instance:
            raise Invalid(
                f"The stream {self._stream} at {self.location} is not a board's log.",
                "Choose another name for the board.",
            )
        if address.max_bytes:
            await provision.enlarge(wire, self._subjects, address.max_bytes)
        self._note(wire, info)
        return instance

    async def _head(self, wire: Wire) -> Head:
        info = await stream.info(wire, self._stream)
        if provision.instance_of(info.config) != self.instance:
            raise checks.replaced(self.location)
        self._note(wire, info)
        last = info.state.last_seq
        return Head(last, max(0, stream.microseconds(info.state.last_ts)) if last else 0)

    def _note(self, wire: Wire, info: stream.Info) -> None:
        self._wire = wire
        self._highest = info.state.last_seq
        self.max_bytes = stream.largest_message(wire, info.config) - stream.HEADER_BYTES
        self._subjects.note(info.config)
        self._reader.note(wire, info)
        if info.ts:
            self._clock_offset = stream.microseconds(info.ts) - _ticks()


def _ticks() -> int:
    return time.monotonic_ns() // 1000


def _warn_if_old(wire: Wire, location: str) -> None:
    server = wire.client.connected_server_version
    version = (server.major, server.minor, server.patch)
    if version < OLDEST_SERVER:
        warnings.warn(
            f"{location} runs nats-server {'.'.join(map(str, version))}. It cannot promise that "
            "acknowledged writes survive a crash or power cut, or that leases follow the server's "
            f"clock. Upgrade to {'.'.join(map(str, OLDEST_SERVER))} or later.",
            RuntimeWarning,
            stacklevel=2,
        )
