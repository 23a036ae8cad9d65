"""The JetStream API's requests and replies for one stream.

Direct gets are never used, since any replica may answer one, however far behind it is.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from blackboard.log.contract import MAX_ENTRY_BYTES
from blackboard.log.session import Refusal, Reply, Session, Transient

_NO_MESSAGE = 10037
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class _Config(msgspec.Struct):
    description: str = ""


class _State(msgspec.Struct):
    last_seq: int = 0
    last_ts: str = ""
    subjects: dict[str, int] | None = None


class _Cluster(msgspec.Struct):
    leader: str = ""


class Info(Reply):
    config: _Config = msgspec.field(default_factory=_Config)
    state: _State = msgspec.field(default_factory=_State)
    cluster: _Cluster | None = None
    ts: str = ""
    total: int = 0


class Ack(Reply):
    seq: int = 0


class Stored(msgspec.Struct):
    subject: str
    seq: int
    time: str
    data: bytes = b""


class _Got(Reply):
    message: Stored | None = None


async def info(session: Session, stream: str, query: dict[str, Any] | None = None) -> Info:
    answer = await session.api(f"STREAM.INFO.{stream}", Info, query)
    if answer.cluster is not None and not answer.cluster.leader:
        raise Transient("the stream has no leader")
    return answer


async def get(session: Session, stream: str, **query: int | str) -> Stored | None:
    try:
        got = await session.api(f"STREAM.MSG.GET.{stream}", _Got, query, size=MAX_ENTRY_BYTES // 4)
    except Refusal as refusal:
        if refusal.number != _NO_MESSAGE:
            raise
        return None
    return got.message


def microseconds(text: str) -> int:
    """An RFC 3339 time, floored: `fromisoformat` drops the digits past the sixth."""
    return (datetime.fromisoformat(text) - _EPOCH) // _MICROSECOND
