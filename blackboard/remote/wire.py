"""Values as JSON, between a thin client and its server.

A value of a type that JSON lacks is sent as an object with the key `TAG`. A class is identified by
its module and its name, and the reader decides which classes it accepts.
"""

import dataclasses
import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Any

from pydantic import BaseModel

from blackboard.common.errors import Invalid

PROTOCOL = 1
PREFIX = "/thin/"
PROTOCOL_HEADER = "blackboard-protocol"
HELLO = "hello"
"""The call that opens a board."""
COLD_AWAY = 424
"""The status of a call that needs cold storage which the server cannot reach."""
STILL_WAITING = 202
"""The status by which a server ends one stretch of a long wait."""
MAX_BODY_BYTES = 16 * 2**20
TAG = "\0"
_ITSELF = {str, int, float, bool, type(None)}
_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "bytes": b64decode,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "pairs": dict,
    "iterator": iter,
}
Build = Callable[[str, Any], Any]
"""Makes a value from a class's name and its parts."""


class Parts:
    """An object as it is sent: its class, and the plain data from which to rebuild it."""

    def __init__(self, kind: type, parts: object) -> None:
        self.kind, self.parts = kind, parts


def name_of(kind: type) -> str:
    return f"{vars(kind).get('__home__', kind.__module__)}:{kind.__qualname__}"


def dumps(value: object, other: Callable[[Any], Parts | None] = lambda value: None) -> bytes:
    """`other` gives the parts of objects that are not plain data."""

    def tagged(tag: str, parts: object) -> dict[str, Any]:
        return {TAG: tag, "v": plain(parts)}

    def plain(value: Any) -> Any:
        kind = type(value)
        if kind in _ITSELF:
            return value
        if kind is list:
            return [plain(each) for each in value]
        if kind is dict:
            if TAG in value or not all(isinstance(key, str) for key in value):
                return tagged("pairs", [[*pair] for pair in value.items()])
            return {k: v if type(v) in _ITSELF else plain(v) for k, v in value.items()}
        if isinstance(value, date):
            return tagged("datetime" if isinstance(value, datetime) else "date", value.isoformat())
        if chosen := value if kind is Parts else _fields(value) or other(value):
            return tagged(name_of(chosen.kind), chosen.parts)
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, timedelta):
            return tagged("timedelta", [value.days, value.seconds, value.microseconds])
        if isinstance(value, bytes | bytearray | memoryview):
            return tagged("bytes", b64encode(value).decode())
        if isinstance(value, Mapping):
            return plain(dict(value))
        for collection in (tuple, set, frozenset, Iterator):
            if isinstance(value, collection):
                return tagged(collection.__name__.lower(), list(value))
        if isinstance(value, list | range):
            return plain(list(value))
        raise Invalid(
            f"A {'function' if callable(value) else kind.__name__} cannot be sent between a thin "
            "client and its server.",
            "Leave it out, or make this call on a host that opens the board's log itself.",
        )

    try:
        text = json.dumps(plain(value), ensure_ascii=False, separators=(",", ":"))
    except (ValueError, RecursionError):
        raise Invalid(
            "A number is too long, or a value is nested too deep, to be sent.", "Correct it."
        ) from None
    return text.encode(errors="surrogatepass")


def loads(data: bytes, build: Build) -> Any:
    def read(found: dict[str, Any]) -> Any:
        if TAG not in found:
            return found
        tag, parts = found[TAG], found["v"]
        return _READERS[tag](parts) if tag in _READERS else build(tag, parts)

    return json.loads(data, object_hook=read)


def built(kind: type, parts: Any, *, checked: bool) -> Any:
    """A model, an enum, a named tuple or a dataclass, from its parts."""
    if issubclass(kind, BaseModel):
        return (
            kind.model_validate(parts, by_name=True) if checked else kind.model_construct(**parts)
        )
    return kind(parts) if issubclass(kind, Enum) else kind(**parts)


def is_data(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return issubclass(kind, BaseModel | Enum) or is_named_tuple or dataclasses.is_dataclass(kind)


def _fields(value: Any) -> Parts | None:
    kind = type(value)
    if isinstance(value, BaseModel):  # with its internal fields, which its JSON leaves out
        known = kind.__pydantic_fields__
        fields = {name: each for name, each in vars(value).items() if name in known}
        return Parts(kind, fields | (value.__pydantic_extra__ or {}))
    if isinstance(value, Enum):
        return Parts(kind, value.value)
    if not is_data(kind):
        return None
    if isinstance(value, tuple):
        return Parts(kind, value._asdict())  # type: ignore[attr-defined]
    given = (each.name for each in dataclasses.fields(value) if each.init)
    return Parts(kind, {name: getattr(value, name) for name in given})
