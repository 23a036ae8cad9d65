"""Records and events out of the index's rows. Content is stored once, with its event."""

from collections.abc import Sequence
from typing import Any

import msgspec

from blackboard.log.contents import SALT
from blackboard.model.catalog import TYPES
from blackboard.model.records import Event
from blackboard.model.rules import R
from blackboard.model.times import from_micros

from .tables import ERASED

EVENTS = "events e CROSS JOIN commits c ON c.last = e.last"
_SHARED = "e.id, e.position, c.time, c.author, c.key, c.run, e.topic, e.fate, e.facts, e.content"
RECORD = f"{_SHARED}, v.changes"
EVENT = f"{_SHARED}, e.type, e.readable, c.cause, c.depth, c.root, c.trace"

_decode = msgspec.json.Decoder().decode


def record(kind: type[R], row: Sequence[Any]) -> R:
    return kind.model_validate(record_fields(row))


def record_fields(row: Sequence[Any]) -> dict[str, Any]:
    fields = _stored(row)
    if row[10]:
        fields.update(_decode(row[10]))
    return _stamped(fields, row)


def event_fields(row: Sequence[Any]) -> dict[str, Any]:
    type, readable, cause, depth, root, trace = row[10:]
    details = _stored(row)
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


def _stored(row: Sequence[Any]) -> dict[str, Any]:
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
