"""The types of verbs' parameters, and their limits.

Each type names what a caller may pass and turns it into one plain form. Verbs check with these;
the fold never does, so tightening a limit cannot change what a log means.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, BeforeValidator, Field, PlainValidator
from pydantic_core import (
    PydanticSerializationError,
    SchemaSerializer,
    core_schema,
    to_jsonable_python,
)

from .records import Record
from .times import (
    POSITION_LIMIT,
    parse_moment,
    parse_seconds,
    parse_since,
    parse_time,
    parse_until,
    parse_when,
)

MAX_NAME_CHARS = 200
MAX_EVIDENCE_CHARS = 2000
MAX_TOPIC_CHARS = 256
MAX_TEXT_CHARS = 1_000_000
MAX_DATA_BYTES = 8 * 2**20
MAX_NESTING = 64
MAX_LIST_ITEMS = 1000
MAX_DIGITS = 4300
"""The length of an integer, counting its sign. Python's JSON readers take no longer ones."""

_LEAST_INTEGER, _GREATEST_INTEGER = 1 - 10 ** (MAX_DIGITS - 1), 10**MAX_DIGITS - 1
_NOT_FINITE = "holds NaN or infinity, which JSON lacks; use null or text"
_ANYTHING = SchemaSerializer(core_schema.any_schema())
_PLAIN_NAME = re.compile(r"[!-~][ -~]*")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
NOT_IN_SEGMENT = re.compile(r"[\s\x00-\x1f\x7f-\x9f*>]")


def _string(value: object, most: int) -> str:
    if not isinstance(value, str):
        raise ValueError(f"must be text, not {type(value).__name__}")
    if len(value) > most:
        raise ValueError(f"has {len(value):,} characters, and the limit is {most:,}")
    if "\x00" in value:
        raise ValueError("holds a NUL character; remove it, or encode binary data as base64")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("is not valid Unicode: it holds a lone surrogate") from None
    return value if type(value) is str else str.__str__(value)


def _prose(value: object) -> str:
    return _string(value, MAX_TEXT_CHARS)


def _text(value: object) -> str:
    text = _string(value, MAX_TEXT_CHARS)
    if not text or text.isspace():
        raise ValueError("must not be empty")
    return text


def checked_name(value: object) -> str:
    if type(value) is str and len(value) <= MAX_NAME_CHARS and _PLAIN_NAME.fullmatch(value):
        return value
    name = unicodedata.normalize("NFC", _text(_string(value, MAX_NAME_CHARS)))
    if _CONTROL.search(name):
        raise ValueError("must be one line, with no control characters")
    return _string(name, MAX_NAME_CHARS)


@lru_cache(maxsize=4096)
def _dotted(value: str, wildcards: bool) -> str:
    topic = _string(unicodedata.normalize("NFC", value), MAX_TOPIC_CHARS)
    segments = topic.split(".")
    if wildcards:
        segments = segments[:-1] if segments[-1] == ">" else segments
        segments = [segment for segment in segments if segment != "*"]
    if all(segment and not NOT_IN_SEGMENT.search(segment) for segment in segments):
        return topic
    rule = "`*` alone in a segment and `>` only last" if wildcards else "no `*` or `>`"
    raise ValueError(
        f"must be a dotted name such as incident.db, with no spaces or empty segments and {rule}; "
        f"{value!r} is not"
    )


def _topic(value: object) -> str:
    return _dotted(_string(value, MAX_TOPIC_CHARS), False)


def checked_pattern(value: object) -> str:
    return _dotted(_string(value, MAX_TOPIC_CHARS), True)


def _plain(value: object, depth: int, budget: list[int]) -> Any:
    """A copy made of JSON's types. It stops once the JSON must be longer than the budget."""
    budget[0] -= 1
    if budget[0] < 0:
        raise ValueError(f"is larger than the limit of {MAX_DATA_BYTES:,} bytes as JSON")
    if isinstance(value, str):
        budget[0] -= len(value)
        return _string(value, MAX_DATA_BYTES)
    if value is None or type(value) is bool:
        return value
    if type(value) is int:
        if not _LEAST_INTEGER <= value <= _GREATEST_INTEGER:
            raise ValueError(f"holds an integer longer than the limit of {MAX_DIGITS:,} digits")
        budget[0] -= value.bit_length() // 4
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(_NOT_FINITE)
        return float(value)
    if depth > MAX_NESTING:
        raise ValueError(f"is nested more than {MAX_NESTING} deep")
    if isinstance(value, list | tuple):
        budget[0] -= len(value) or 1
        return [_plain(item, depth + 1, budget) for item in value]
    if isinstance(value, dict | Mapping):
        if not all(isinstance(key, str) for key in value):
            raise ValueError("holds a key that is not text, which JSON would not give back")
        budget[0] -= 3 * len(value) or 1
        return {_plain(k, depth, budget): _plain(v, depth + 1, budget) for k, v in value.items()}
    if isinstance(value, bytes | bytearray):
        raise ValueError("holds bytes, which JSON lacks; decode them or encode them as base64")
    if isinstance(value, Iterator):  # which may never end
        return [_plain(item, depth + 1, budget) for item in value]
    try:
        converted = to_jsonable_python(value)
    except PydanticSerializationError:
        raise ValueError(f"holds a {type(value).__name__}, which has no JSON form") from None
    plain = _plain(converted, depth, budget)
    if isinstance(value, BaseModel) or isinstance(plain, dict | list):
        _refuse_nulled(_ANYTHING.to_python(value, by_alias=True, warnings=False), plain)
    return plain


def _refuse_nulled(given: object, plain: object) -> None:
    """Refuse a NaN or infinity that pydantic has turned into null in a loosely typed field."""
    if plain is None and isinstance(given, float) and not math.isfinite(given):
        raise ValueError(_NOT_FINITE)
    if isinstance(given, dict) and isinstance(plain, dict):
        given, plain = list(given.values()), list(plain.values())
    if isinstance(given, Collection) and isinstance(plain, list):
        for pair in zip(given, plain, strict=False):
            _refuse_nulled(*pair)


def plain_json(value: object) -> Any:
    """Give a copy made of JSON's types, or raise `ValueError` if there is none within limits."""
    plain = _plain(value, 1, [MAX_DATA_BYTES])
    if (size := len(msgspec.json.encode(plain))) > MAX_DATA_BYTES:
        raise ValueError(f"is {size:,} bytes as JSON, and the limit is {MAX_DATA_BYTES:,}")
    return plain


def _data(value: object) -> dict[str, Any]:
    if not isinstance(plain := plain_json(value), dict):
        raise ValueError("must be a mapping (a JSON object) or a pydantic model")
    return plain


def _ref(value: object) -> str:
    if isinstance(value, (list, tuple)) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return checked_name(value.strip())
    if isinstance(value, Record):
        return value.id
    raise ValueError("must be a record, its id, or a unique prefix of its id")


def _evidence(value: object) -> str:
    if not isinstance(value, str):
        return _ref(value)
    if _CONTROL.search(text := _text(_string(value.strip(), MAX_EVIDENCE_CHARS))):
        raise ValueError("must be one line, with no control characters")
    return text


def listed(value: object) -> object:
    """One item stands for a list of one."""
    if value is None:
        return []
    if isinstance(value, str | Record):
        return [value]
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, Sequence) else value


def _each(check: Any) -> PlainValidator:
    def validate(value: object) -> list[Any]:
        items = listed(value)
        if not isinstance(items, list):
            raise ValueError("must be a list")
        if len(items) > MAX_LIST_ITEMS:
            raise ValueError(f"has {len(items):,} items, and the limit is {MAX_LIST_ITEMS:,}")
        return list(dict.fromkeys(map(check, items)))

    return PlainValidator(validate, json_schema_input_type=list[str])


def _relation(value: object) -> tuple[str, ...]:
    parts = value.split("|" if "|" in value else None) if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or len(parts) != 3:
        raise ValueError('must each be three names, as "api uses db" or "the api | uses | the db"')
    return tuple(checked_name(part).strip() for part in parts)


def _as(check: Any, wire: Any = str) -> PlainValidator:
    return PlainValidator(check, json_schema_input_type=wire)


def _not_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _share(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}(\.\d+)? ?%", value):
        return float(value[:-1]) / 100
    return _not_bool(value)


def _position(value: object) -> object:
    return value.position if isinstance(value, Record) else _not_bool(value)


Name = Annotated[str, _as(checked_name)]
Names = Annotated[Sequence[str], _each(checked_name)]
Topic = Annotated[str, _as(_topic)]
Pattern = Annotated[str, _as(checked_pattern)]
Patterns = Annotated[Sequence[str], _each(checked_pattern)]
Text = Annotated[str, _as(_text)]
Texts = Annotated[Sequence[str], _each(_text)]
Prose = Annotated[str, _as(_prose)]
"""Text that may be empty."""
Json = Annotated[Any, _as(plain_json, Any)]
Data = Annotated[Mapping[str, Any] | BaseModel, _as(_data, dict[str, Any])]
Ref = Annotated[str | Record, _as(_ref)]
Refs = Annotated[Sequence[str | Record] | Record, _each(_evidence)]
"""Records. Where they are evidence, also commits, paths and URLs."""
Relations = Annotated[Sequence[str | Sequence[str]], _each(_relation)]
Duration = Annotated[float | timedelta | str, _as(parse_seconds, float | str)]
"""Becomes seconds."""
Time = Annotated[datetime | date | str, _as(parse_time)]
Since = Annotated[datetime | date | timedelta | str, _as(parse_since)]
"""The start of a period. Becomes a time, or a `timedelta` before now."""
Until = Annotated[datetime | date | timedelta | str, _as(parse_until)]
"""The same for the end of a period, where a date includes its whole day."""
Moment = Annotated[int | datetime | date | timedelta | str, _as(parse_moment, int | str)]
When = Annotated[datetime | date | timedelta | float | str, _as(parse_when, float | str)]
"""Becomes a time, seconds from now, or "" for none."""
Confidence = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
Count = Annotated[int, Field(ge=0, lt=POSITION_LIMIT), BeforeValidator(_not_bool)]
Position = Annotated[int, Field(ge=0, lt=POSITION_LIMIT), BeforeValidator(_position)]


def topic_under(root: str, name: str) -> str:
    """Give a topic for any name, beneath `root`. What a topic cannot hold becomes `_`."""
    parts = (NOT_IN_SEGMENT.sub("_", part) or "_" for part in name.split("."))
    return ".".join([root, *parts])[:MAX_TOPIC_CHARS].rstrip(".")


def without_secrets(text: str) -> str:
    """Give captured text with its keys, tokens and passwords masked."""
    from .secrets import scrub

    return scrub(text)
