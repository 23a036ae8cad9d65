"""Reading the payloads of events that other programs wrote, so that no later read can fail on them.

Whether an event is readable depends on its facts alone. Content that does not fit counts as empty,
so a host that saw it and a host that came after its erasure end up with the same records.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any

import msgspec
from pydantic import TypeAdapter

from blackboard.common.errors import Corrupt, Unavailable
from blackboard.kernel.catalog import KINDS, TYPES, followers_of
from blackboard.kernel.installed import is_stock
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Payload, Stamp, State
from blackboard.log.contents import SALT
from blackboard.log.frames import Heading

EMPTY = b"{}"
"""Stands for content that did not fit."""
UNFIT = (ArithmeticError, ValueError, LookupError, TypeError, RecursionError)
"""What odd fields can raise. Failures of the disk or the index are none of these."""
_reported: set[str] = set()
_MOST = 2**63 - 1
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(dict[str, Any]).decode
_ANY_CONTENT = TypeAdapter(dict[str, Any])


def read(
    heading: Heading, content: bytes | None
) -> tuple[Payload | None, dict[str, Any], bytes | None]:
    """The event's payload if it can be read, and its facts and content in today's shape."""
    for attempt in (content, EMPTY) if content else (None,):
        try:
            if is_stock(shape := TYPES[heading.type]):
                return _read(shape, heading, attempt)
            with _any_fault_as_unfit():
                payload, facts, kept = _read(shape, heading, attempt)
                payload.home()
                return payload, facts, kept
        except UNFIT:
            continue
    try:
        if content:
            _decode(content)
            _ANY_CONTENT.validate_json(content)  # which bounds its nesting
    except UNFIT:
        content = EMPTY
    return None, heading.facts, content


def _read(
    shape: type[Payload], heading: Heading, content: bytes | None
) -> tuple[Payload, dict[str, Any], bytes | None]:
    facts = heading.facts
    if not (heading.topic or shape.BOOKKEEPING):
        raise ValueError("it has no topic")
    secret = _decode(content) if content else {}
    if not isinstance(salt := secret.pop(SALT, ""), str):
        raise ValueError("its salt is not text")
    if heading.version != shape.VERSION:
        fields = shape.upcast(heading.version, {**facts, **secret})
        facts = {name: v for name, v in fields.items() if name not in shape.CONTENT}
        secret = {name: v for name, v in fields.items() if name in shape.CONTENT}
        content = content and _encode({SALT: salt, **secret})
    if not shape.CONTENT.issuperset(secret) or not facts.keys().isdisjoint(secret):
        raise ValueError("its content holds other fields")
    return shape.model_validate_json(_encode({**facts, **secret}), strict=True), facts, content


def evolved(payload: Payload, stamp: Stamp, state: State, *, stock: bool) -> list[Change]:
    """The event's changes. Whatever is wrong with a plug-in's raises one of `UNFIT`."""
    if stock:
        changes = [*payload.evolve(stamp, state)]
        for change in changes.copy():
            for follow in _followers(change.kind):
                changes += follow(change, stamp, state)
        return changes
    with _any_fault_as_unfit():
        changes = list(payload.evolve(stamp, state))
        for change in changes:
            _check_storable(change)
        made = [change.kind for change in changes if change.origin == stamp.position]
        if len(made) > len({*made}):
            raise ValueError("an event makes at most one record of a kind")
    return changes


@cache
def _followers(kind: type[Record]) -> Sequence[Callable[[Change, Stamp, State], Iterable[Change]]]:
    return followers_of(kind._KIND) if kind._FOLLOWED else ()


def report(payload: Payload, stamp: Stamp, fault: Exception) -> None:
    """Tell a plug-in's author where `evolve` fails on a stored event, once for each type."""
    if not (is_stock(payload) or payload.TYPE in _reported):
        _reported.add(payload.TYPE)
        logging.getLogger("blackboard.plug_ins").warning(
            "The `evolve` of %s fails at position %d, so that event has no effect.",
            *(payload.TYPE, stamp.position),
            exc_info=fault.__cause__ or fault,
        )


def _check_storable(change: object) -> None:
    if not isinstance(change, Change):
        raise TypeError("it must yield what `Change.new` and `Change.to` give")
    kind = change.kind
    if is_stock(kind) or KINDS.get(kind._KIND) is not kind:
        raise TypeError(f"{kind.__name__} is not a kind that a plug-in's manifest declares")
    if odd := change.fields.keys() - (kind.model_fields.keys() - Record.model_fields.keys()):
        raise TypeError(f"{kind.__name__} has no field `{min(odd)}` that a change may set")
    if not isinstance(change.slot, str | None) or not abs(change.rank) <= _MOST:
        raise TypeError("a slot must be text, and a rank a finite number")


@contextmanager
def _any_fault_as_unfit() -> Iterator[None]:
    """A plug-in's code may raise anything, and that must not stop the events after it."""
    try:
        yield
    except (Corrupt, MemoryError, Unavailable):
        raise
    except Exception as error:
        raise ValueError("a plug-in has failed") from error


def check(payload: Payload, stamp: Stamp, changes: Iterable[Change]) -> None:
    """Raise one of `UNFIT` unless every record would still be valid after these changes."""
    for change in changes:
        fields = change.fields
        for name, value in fields.items():
            if name in change.kind.model_fields:
                _field(change.kind, name).validate_json(_encode(value))
        if change.origin == stamp.position:
            facts = {name: v for name, v in vars(payload).items() if name not in payload.CONTENT}
            change.kind.model_validate({**vars(payload), **fields, **stamp._asdict()})
            fields = {**facts, **fields}
        if any(type(value) is int and abs(value) > _MOST for value in fields.values()):
            raise OverflowError("a number does not fit a column")


@cache
def _field(kind: type[Record], name: str) -> TypeAdapter[Any]:
    field = kind.model_fields[name]
    shape: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(shape)
