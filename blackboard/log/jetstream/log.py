"""The log on NATS JetStream: a stream for each board, a message for each entry, a subject a lane.

The stream discards nothing and refuses deletes and purges. A log that has been rolled goes on in
another stream, and a cut deletes whole streams: see `parts`.
"""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any

import nats.errors

from blackboard.common import forks
from blackboard.common.errors import BlackboardError, Denied, Invalid
from blackboard.log import checks
from blackboard.log.address import Address
from blackboard.log.clock import machine_time
from blackboard.log.contract import FREE_LANE, Append, Appended, Entry, Head, Start, entry_or_raise

from . import provision, refusals, stream
from .connection import Connection
from .directory import read_directory
from .objects import ObjectBlobs
from .parts import Part, Parts, is_open
from .publisher import Sending
from .subjects import Subjects
from .wire import Doubt, Transient, Wire

if TYPE_CHECKING:
    from .tail import Tail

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
        self._clock_offset = machine_time() - _ticks()
        self._connection = Connection(address, options)
        self._parts = parts = Parts(self._connection, subjects, self._note, self._note_time)
        self._tail: Tail | None = None
        self._making_tail = forks.mutex()
        self._closed = False
        subjects.look = parts.head
        self.blobs = ObjectBlobs(self._connection, subjects, parts.head)
        try:
            self._wire = self._connection.open()
            _warn_if_old(self._wire, self.location)
            self.instance = self._connection.call(partial(self._open, address, create, replicas))
        except BaseException:
            self._connection.close()
            raise

    def head(self) -> Head:
        return self._parts.head_here(self._wire) or self._connection.call(self._parts.head)

    def now(self) -> int:
        return _ticks() + self._clock_offset

    def read(self, after: int, through: int) -> Iterator[Entry]:
        present = self._parts.present
        if through > after and through > present.after + present.highest:
            self.head()  # the entries may be in a part that is not known here yet
        kept = self._parts.kept
        if after < min(through, kept[0].after):
            raise checks.cut_away(self.location, after + 1)
        for part in kept:
            last = through - part.after
            last = last if part.length is None else min(last, part.length)
            yield from map(part.placed, part.reader.read(max(0, after - part.after), last))

    def read_lane(self, lane: str) -> Iterator[Entry]:
        first, last = self.start().sequence, self.head().sequence
        for part in self._parts.kept:
            end = last if part.length is None else part.after + part.length
            entries = map(part.placed, part.reader.read_lane(lane))
            yield from (entry for entry in entries if entry.sequence <= end)
        if self.start().sequence > first:
            raise checks.cut_away(self.location, first + 1)

    def append(self, data: bytes, lane: str = FREE_LANE, expected: int | None = None) -> Entry:
        return entry_or_raise(self.append_all([Append(data, lane, expected)])[0])

    def append_all(self, appends: Sequence[Append]) -> list[Appended]:
        sendings = [Sending(*each, checks.objection(each, self.max_bytes)) for each in appends]
        parts = self._parts
        part = parts.present
        if len(sendings) == 1 and (entry := self._append_here(part, sendings[0])):
            return [entry]
        retrying = any(each.trouble for each in sendings)

        async def append(wire: Wire) -> None:
            nonlocal retrying, part
            if retrying or wire is not self._wire or parts.present.open_at is None:
                await parts.finish_roll(wire)  # it also finds a stream that is gone, or replaced
            retrying = True
            left = [each for each in sendings if not each.outcome]
            if not any(each.sequence for each in left):
                part = parts.present
            highest = part.highest
            if part is parts.present:
                await part.publisher.publish(wire, [each for each in left if not each.sequence])
            await self._confirm(wire, part, [each for each in left if each.sequence], highest)
            for each in left:
                if not each.outcome:
                    raise each.trouble or Transient("the log was rolled meanwhile")

        try:
            self._connection.call(append)
        except BlackboardError as error:
            return [each.outcome or error for each in sendings]
        return [each.outcome for each in sendings if each.outcome]

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        return False

    def start(self) -> Start:
        async def start(wire: Wire) -> Start:
            await self._parts.head(wire)
            directory = await self._parts.follow(wire) if self._subjects.rolled else None
            return Start(directory.parts[0].after, directory.note) if directory else Start()

        return self._connection.call(start)

    def roll(self) -> int:
        from . import cuts

        return self._connection.call(partial(cuts.roll, self._parts))

    def cut(self, through: int, note: str, front: Sequence[bytes]) -> None:
        from . import cuts

        self._connection.call(partial(cuts.cut, self._parts, self.location, through, note, front))

    def wait(self, after: int, timeout: float, interrupt: Event | None = None) -> None:
        from .tail import Tail  # most processes never wait

        parts = self._parts
        with self._making_tail:
            if self._closed:
                return
            tail = self._tail = self._tail or Tail(
                self._connection, lambda: self._subjects.news, parts.head, parts.hear
            )
        tail.wait(after, timeout, interrupt)

    def nudge(self) -> None:
        if self._tail:
            self._tail.nudge()

    def close(self) -> None:
        with self._making_tail:
            self._closed = True
        if self._tail:
            self._tail.close()
        for part in self._parts.kept:
            part.reader.close()
        self._connection.close()

    def _append_here(self, part: Part, sending: Sending) -> Entry | None:
        """Try the shortcut. If this gives None, the loop takes over the sending as it stands."""
        if sending.outcome or part.open_at is None:
            return None
        highest = part.highest
        entry = part.publisher.publish_here(self._connection, self._wire, sending)
        if entry and part.surely_holds([sending.sequence], highest):
            self._note_stored(part, entry)
            return entry
        return None

    def _note_stored(self, part: Part, last: Entry) -> None:
        part.highest = last.sequence - part.after
        self._clock_offset = max(self._clock_offset, last.time - _ticks())

    async def _confirm(self, wire: Wire, part: Part, acked: list[Sending], highest: int) -> None:
        """Give entries to the sendings that the part holds. The others must be sent again."""
        if not acked:
            return
        parts = self._parts
        if not part.surely_holds([each.sequence for each in acked], highest):
            await parts.finish_roll(wire)
            end = part.length or part.highest
            for each in acked:
                if part is not parts.present and each.sequence > end:
                    each.sequence = 0
        await part.publisher.confirm(wire, [each for each in acked if each.sequence])
        if stored := [each.outcome for each in acked if isinstance(each.outcome, Entry)]:
            self._note_stored(part, max(stored))

    async def _open(self, address: Address, create: bool, replicas: int, wire: Wire) -> str:
        parts, asked_at = self._parts, time.monotonic()
        try:
            info = await parts.ask(wire)
        except nats.errors.NoRespondersError as error:
            raise Doubt(refusals.no_jetstream(self.location, wire)) from error
        instance = provision.instance_of(info.config) if info else await self._trimmed(wire)
        if not (info or instance):
            if not create:
                raise checks.absent(self.location)
            await provision.make_board(wire, self._subjects, replicas, address.max_bytes)
            instance = provision.instance_of(
                (await stream.info(wire, self._subjects.stream)).config
            )
        if not instance:
            raise Invalid(
                f"The stream {self._subjects.stream} at {self.location} is not a board's log.",
                "Choose another name for the board.",
            )
        parts.instance = instance
        if info and is_open(info):
            parts.note_open(wire, parts.present, info, asked_at)
        else:
            await parts.head(wire)
        if address.max_bytes:
            await provision.enlarge(wire, self._subjects, address.max_bytes)
        return instance

    async def _trimmed(self, wire: Wire) -> str | None:
        """The instance of a board whose first stream a cut has deleted, and not yet replaced."""
        with suppress(Denied):
            directory = await read_directory(wire, self._subjects)
            if directory and directory.parts[0].after:
                return directory.instance
        return None

    def _note(self, wire: Wire, info: stream.Info) -> None:
        self._wire = wire
        self.max_bytes = stream.largest_message(wire, info.config) - stream.HEADER_BYTES
        self._note_time(info)

    def _note_time(self, info: stream.Info) -> None:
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
