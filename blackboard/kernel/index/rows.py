"""Building records and events from the index's rows. Content is stored once, with its event.

Each row is checked against its checksum as it is read, so that no write builds on a damaged index.
"""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

import msgspec

from blackboard.kernel.catalog import TYPES
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import R
from blackboard.kernel.model.times import from_micros
from blackboard.log.contents import SALT

from .tables import ERASED, altered

EVENTS = "events e CROSS JOIN commits c ON c.last = e.last"
_SHARED = (
    "e.id, e.position, c.time, c.author, c.key, c.run, e.topic, e.fate, e.facts, e.content,"
    " e.type, e.checksum"
)
RECORD = f"{_SHARED}, v.changes, v.checksum"
EVENT = f"{_SHARED}, e.readable, c.cause, c.depth, c.root, c.trace"
ERASED_CHECKSUM = f"checksum >> 32 << 32 | {ERASED}"
"""SQL for an event's checksum once its content is gone."""

_decode = msgspec.json.Decoder().decode
_encode = msgspec.msgpack.Encoder().encode


def event_checksum(stamp: Sequence[Any], type: str, fate: int, facts: Any, content: Any) -> int:
    """A checksum whose low 32 bits cover the content, so that an erasure can replace them.

    `stamp` holds the event's id, position, time, author, key, run and topic.
    """
    return crc32(facts, crc32(_encode((stamp, type)))) >> 1 << 32 | crc32(content or b"", fate)


def checksum(*values: object) -> int:
    return crc32(_encode(values))


def filed(row: Sequence[Any]) -> Sequence[Any]:
    """Check a row of a version's origin, `valid_from`, `valid_to` and slot, and their checksum."""
    if checksum(*row[:4]) != row[4]:
        raise altered()
    return row


def changes_of(origin: int, changes: bytes | None, stored_checksum: int) -> dict[str, Any]:
    """The fields that a version of a record has set."""
    if checksum(origin, changes) != stored_checksum:
        raise altered()
    return _decode(changes) if changes else {}


def record(kind: type[R], row: Sequence[Any]) -> R:
    return kind.model_validate(record_fields(row))


def record_fields(row: Sequence[Any]) -> dict[str, Any]:
    fields = stored(row)
    fields.update(changes_of(row[1], row[12], row[13]))
    return _stamped(fields, row)


def event_fields(row: Sequence[Any]) -> dict[str, Any]:
    type, _, readable, cause, depth, root, trace = row[10:]
    details = stored(row)
    text, data = "", {}
    if readable:
        named = TYPES[type].TEXT
        text = details.pop(named, "") if named == "text" else details.get(named, "")
        data = details.pop("data", {})
        for name in TYPES[type].BULK:
            details.pop(name, None)
    fields = {
        "type": type,
        "text": text,
        "data": data,
        "details": details,
        "cause": cause,
        "depth": depth,
        "root": root,
        "trace": trace,
        "readable": bool(readable),
    }
    return _stamped(fields, row)


def event(row: Sequence[Any]) -> Event:
    return Event.model_validate(event_fields(row))


def check(row: Sequence[Any]) -> None:
    """Raise unless an event's columns match their checksum."""
    try:
        sound = event_checksum(row[:7], row[10], row[7], row[8], row[9]) == row[11]
    except TypeError:  # a column holds another type of value
        sound = False
    if not sound:
        raise altered()


def stored(row: Sequence[Any]) -> dict[str, Any]:
    check(row)
    fields: dict[str, Any] = _decode(row[8])
    if row[9]:
        fields.update(_decode(row[9]))
        fields.pop(SALT, None)
    return fields


def _stamped(fields: dict[str, Any], row: Sequence[Any]) -> dict[str, Any]:
    fields["id"] = row[0]
    fields["position"] = row[1]
    fields["recorded_at"] = from_micros(row[2])
    fields["agent"] = row[3]
    fields["key"] = row[4]
    fields["run"] = row[5]
    fields["topic"] = row[6]
    fields["erased"] = row[7] == ERASED
    return fields
