"""What a read model is: a `StoredTable` of versioned rows, or a `SqlView` over such tables.

A table's rows for a range of positions depend only on the log, so they are computed and stored
once.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from hashlib import sha256
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Self, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from blackboard.common.caching import cached_property
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.kernel.index.revision import revision
from blackboard.kernel.model.records import Event, Record

LAYOUT_VERSION = 2
"""Raise it whenever the same rows would be stored differently, or the same events give other rows.

Files in cold storage outlast releases. To outdate them all, raise this or `trimming.base.LAYOUT`.
"""
_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")
_RESERVED = {"valid_from", "valid_to", "changed_at", "replaces"}
_FIRST = ("position", "recorded_at", "agent", "type", "topic", "id", "cause", "depth", "data")
_SCALARS: dict[object, str] = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    datetime: "TIMESTAMPTZ",
    date: "DATE",
}


class Broken(Exception):
    """A read model's own code or SQL has failed."""


class NotAtHand(Exception):
    """A table's trimmed rows would have to be fetched or replayed, and that was not allowed."""


def first_line(error: BaseException) -> str:
    """An error's message, without the query and the suggestions that DuckDB adds below it."""
    return str(error).partition("\n")[0]


def explained(error: BaseException) -> str:
    """Why a read model failed, on one line."""
    if isinstance(error, BlackboardError):
        return f"{error.message} {error.hint}"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, (error.title, *first['loc'])))}: {first['msg']}"
    return f"{type(error).__name__}: {error}".partition("\n")[0]


class FoldDefinition(NamedTuple):
    """What `@fold` was given: the row class, the function, and the event types that it reads."""

    row: type[BaseModel]
    apply: Callable[[Any, Event], object]
    types: Sequence[str]


class Column(NamedTuple):
    name: str
    type: str
    """A DuckDB type. Rows give an INTERVAL as seconds."""
    description: str = ""
    default: Any = None
    """The value in a row that lacks this column."""
    computed: str = ""
    """SQL to show in place of the stored value. It may use the row `v` and the time `{now}`."""


@dataclass(frozen=True, eq=False)
class StoredTable:
    """A read model whose rows are kept in segments."""

    name: str
    description: str
    columns: Sequence[Column]
    origin: type[Record] | FoldDefinition | str
    """A kind of record, a fold, or a query over each batch of events."""
    key: Sequence[str] = ("position",)
    where: str = "true"
    append_only: bool = False
    """Rows never change: each is valid from its `position` on, and the table has no history."""
    revision: str = ""

    def __post_init__(self) -> None:
        names = [column.name for column in self.columns]
        for name in (self.name, *names):
            _check_name(name)
        if taken := _RESERVED.intersection(names):
            raise Invalid(f"{self.name} has a column named {min(taken)}.", "That name is kept.")

    @classmethod
    def of(cls, name: str, kind: type[Record], where: str = "true", description: str = "") -> Self:
        columns, are_events = columns_of(kind), kind is Event
        columns = [each._replace(computed=kind._IN_SQL.get(each.name, "")) for each in columns]
        if are_events:
            commit = Column("commit_position", "BIGINT", "The last position of its commit")
            columns = [*columns_of(kind, first=_FIRST), commit]
        said = description or summary(kind)
        return cls(
            name, said, columns, kind, where=where, append_only=are_events, revision=kind._KIND
        )

    @property
    def names(self) -> list[str]:
        return [self.name, f"{self.name}_at", *[f"{self.name}_history"] * (not self.append_only)]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that determines the stored rows."""
        return sha256(f"{revision()} {self.definition}".encode()).hexdigest()[:16]

    @cached_property
    def definition(self) -> str:
        """Like `fingerprint`, but without the code's revision, so that it outlasts a release."""
        stored = [(column.name, column.type, column.default) for column in self.columns]
        source = EVENTS.definition if isinstance(self.origin, str | FoldDefinition) else ""
        parts = (LAYOUT_VERSION, self.revision, self.append_only, stored, source)
        return sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class SqlView:
    """One SELECT over other read models, which SQL knows as `NAME` and `NAME_at(when)`."""

    name: str
    description: str
    query: str
    meanings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_name(self.name)

    @property
    def names(self) -> list[str]:
        return [self.name, f"{self.name}_at"]


Projection = StoredTable | SqlView


def summary(documented: object) -> str:
    return (documented.__doc__ or "").strip().partition("\n")[0]


def columns_of(model: type[BaseModel], *, first: Sequence[str] = ()) -> list[Column]:
    """A column for each field of a pydantic model, with those named in `first` leading."""
    columns = []
    for name in dict.fromkeys([*first, *model.model_fields]):
        info = model.model_fields[name]
        if info.exclude:
            continue
        default = None if info.is_required() else info.get_default(call_default_factory=True)
        kind, said = _sql_type(info.annotation), info.description or ""
        columns.append(Column(name, kind, said, to_jsonable_python(default)))
    return columns


def _sql_type(annotation: object) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _sql_type(parts[0])
    if origin is Literal:
        origin, parts = Union, tuple(map(type, parts))
    inner = {_sql_type(part) for part in parts if part not in (NoneType, ...)}
    only = inner.pop() if len(inner) == 1 else "JSON"
    if origin in (Union, UnionType):
        return only
    if origin in (list, tuple, set, frozenset, Sequence) and only in _SCALARS.values():
        return f"{only}[]"
    if isinstance(annotation, type) and issubclass(annotation, str):
        return "VARCHAR"
    return "INTERVAL" if annotation is timedelta else _SCALARS.get(annotation, "JSON")


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            f"{name!r} cannot name a table or a column.",
            "Use up to 63 small letters, digits and underscores, beginning with a letter.",
        )


EVENTS = StoredTable.of("events", Event)
"""What a table's query reads. It shares its segments with the stock table of that name."""
