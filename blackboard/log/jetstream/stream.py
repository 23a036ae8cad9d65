"""The JetStream API's requests and replies for one stream.

Direct gets are never used, since any replica may answer one, however far behind it is.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import msgspec

from blackboard.log.contract import MAX_ENTRY_BYTES

from .wire import (
    Leaderless,
    LostRace,
    NoMessage,
    NoStream,
    Reply,
    Request,
    Transient,
    Wire,
)

EXPECTED = "Nats-Expected-Last-Subject-Sequence"
HEADER_BYTES = 256
"""The room that a message keeps for its headers."""
MAX_PAYLOAD = "max_payload"
"""In a stream's metadata: the limit where it was made, which a client at a leaf cannot see."""

_REPLY_BYTES = 1024
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Mapped(msgspec.Struct):
    src: str = ""
    dest: str = ""


class Config(msgspec.Struct):
    description: str = ""
    subjects: list[str] = []
    subject_transform: Mapped | None = None
    max_bytes: int = -1
    max_msg_size: int = -1
    num_replicas: int = 1
    metadata: dict[str, str] = {}

    @property
    def noted_payload(self) -> int:
        noted = self.metadata.get(MAX_PAYLOAD, "")
        return int(noted) if noted.isdecimal() else 0


class _State(msgspec.Struct):
    messages: int = 0
    bytes: int = 0
    num_subjects: int = 0
    last_seq: int = 0
    last_ts: str = ""
    subjects: dict[str, int] | None = None


class _Replica(msgspec.Struct):
    current: bool = False


class _Cluster(msgspec.Struct):
    name: str = ""
    leader: str = ""
    replicas: tuple[_Replica, ...] = ()


class Info(Reply):
    config: Config = msgspec.field(default_factory=Config)
    state: _State = msgspec.field(default_factory=_State)
    cluster: _Cluster | None = None
    ts: str = ""
    total: int = 0

    @property
    def is_leaderless(self) -> bool:
        return self.cluster is not None and not self.cluster.leader

    @property
    def is_on_every_replica(self) -> bool:
        return self.cluster is None or all(each.current for each in self.cluster.replicas)


class Described(Reply):
    """A stream with all its settings, known to us or not."""

    config: dict[str, Any] = msgspec.field(default_factory=dict)
    state: dict[str, Any] = msgspec.field(default_factory=dict)


class Ack(Reply):
    seq: int = 0


class Stored(msgspec.Struct):
    subject: str
    seq: int
    time: str
    data: bytes = b""


class _Got(Reply):
    message: Stored | None = None


def asking(wire: Wire, stream: str, query: dict[str, Any]) -> Request:
    """The request that `info` makes."""
    return Request(wire.subject(f"STREAM.INFO.{stream}"), msgspec.json.encode(query))


async def info(wire: Wire, stream: str, query: dict[str, Any] | None = None) -> Info:
    answer = await wire.api(f"STREAM.INFO.{stream}", Info, query)
    if answer.is_leaderless:
        raise Leaderless("the stream has no leader")
    wire.board_cluster = answer.cluster.name if answer.cluster else ""
    return answer


async def find(wire: Wire, stream: str, query: dict[str, Any] | None = None) -> Info | None:
    try:
        return await info(wire, stream, query)
    except NoStream:
        return None


async def describe(wire: Wire, stream: str) -> Described:
    return await wire.api(f"STREAM.INFO.{stream}", Described)


async def create(wire: Wire, config: dict[str, Any]) -> None:
    await wire.api(f"STREAM.CREATE.{config['name']}", Reply, config)


async def update(wire: Wire, config: dict[str, Any]) -> None:
    """Replace all of a stream's settings. Start from `describe`, so as to lose none."""
    await wire.api(f"STREAM.UPDATE.{config['name']}", Reply, config)


async def delete(wire: Wire, stream: str) -> None:
    """Delete the stream, if it is there."""
    with suppress(NoStream):
        await wire.api(f"STREAM.DELETE.{stream}", Reply)


async def purge(wire: Wire, stream: str, subject: str) -> None:
    await wire.api(f"STREAM.PURGE.{stream}", Reply, {"filter": subject})


def largest_message(wire: Wire, config: Config) -> int:
    """What the server, the account and the stream all allow, headers included."""
    beyond = config.noted_payload if wire.linked else 0
    limits = (wire.max_payload, beyond, config.max_msg_size, MAX_ENTRY_BYTES + HEADER_BYTES)
    return min(limit for limit in limits if limit > 0)


def gettable(largest: int) -> int:
    """The most bytes for which the reply to `get`, in base64, is no larger than `largest`."""
    return (largest - _REPLY_BYTES) * 3 // 4


async def get(wire: Wire, stream: str, **query: int | str) -> Stored | None:
    try:
        got = await wire.api(f"STREAM.MSG.GET.{stream}", _Got, query, size=MAX_ENTRY_BYTES // 4)
    except NoMessage:
        return None
    return got.message


async def put_after(wire: Wire, subject: str, data: bytes, expected: int) -> int | None:
    """Store a message and give its sequence. None if the subject's last is not `expected`."""
    try:
        ack = await wire.request(subject, Ack, data, {EXPECTED: str(expected)})
    except LostRace:
        return None
    if not ack.seq:
        raise Transient("the write was not acknowledged")
    return ack.seq


@lru_cache(maxsize=4)  # the last entry's time comes again with every head
def microseconds(text: str) -> int:
    """An RFC 3339 time, floored: `fromisoformat` drops the digits past the sixth."""
    return (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND
