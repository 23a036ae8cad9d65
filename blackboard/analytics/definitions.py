"""What a read model is: a `Table` of versioned rows, or a `SqlView` that stands on tables.

A table's rows for a range of positions depend on the log alone, so they can be stored once.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from blackboard.index.tables import FOLD_VERSION
from blackboard.model.errors import Invalid
from blackboard.model.records import Record

LAYOUT_VERSION = 1
"""Raise it whenever the same rows would be stored differently."""
_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")
_RESERVED = {"valid_from", "valid_to", "changed_at", "replaces"}
_SCALARS: dict[object, str] = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    datetime: "TIMESTAMPTZ",
}


class Source(Protocol):
    """The board up to one position, as a table reads it."""

    @property
    def position(self) -> int: ...

    def event_rows(self, after: int) -> Iterator[dict[str, Any]]:
        """Every later event, as an `Event`'s fields and `commit_position`."""

    def version_rows(self, kind: type[Record], after: int) -> Iterator[dict[str, Any]]:
        """Every later version of a kind of record, with `valid_from` and `replaces`."""


class Column(NamedTuple):
    name: str
    type: str
    """A DuckDB type. Rows give an INTERVAL as seconds."""
    description: str = ""
    default: Any = None
    """The value in a row that lacks this column."""


@dataclass(frozen=True, eq=False)
class Table:
    """A read model, which SQL knows as `NAME`, `NAME_at(when)` and `NAME_history`.

    Args:
        rows: Given a source and a position, yields the versions that began after it, in order.
            Each holds its columns, `valid_from` (the position where it began) and `replaces` (the
            `valid_from` of the version before it, if any).
        key: The columns that the versions of one row share.
        where: An SQL condition. A row is in the table only while it holds.
        append_only: Rows never change. Each begins at its `position`, and there is no history.
        revision: Change it to rebuild the table. A change to its columns, or to the file that
            holds `rows`, does that too.
    """

    name: str
    description: str
    columns: Sequence[Column]
    rows: Callable[[Source, int], Iterable[Mapping[str, Any]]]
    key: Sequence[str] = ("position",)
    where: str = "true"
    append_only: bool = False
    revision: str = ""

    def __post_init__(self) -> None:
        names = [column.name for column in self.columns]
        for name in (self.name, *names):
            _check_name(name)
        if taken := _RESERVED.intersection(names):
            raise Invalid(f"{self.name} has a column named {min(taken)}.", "That name is kept.")

    @classmethod
    def of(
        cls, name: str, kind: type[Record], *, where: str = "true", description: str = ""
    ) -> Self:
        """The table of a kind of record, with a column for each of its fields."""
        return cls(
            name,
            description or (inspect.getdoc(kind) or "").partition("\n")[0],
            columns_of(kind),
            lambda source, after: source.version_rows(kind, after),
            where=where,
            revision=kind._KIND,
        )

    @property
    def names(self) -> list[str]:
        return [self.name, f"{self.name}_at", *[f"{self.name}_history"] * (not self.append_only)]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the stored rows."""
        code = b""
        with suppress(OSError, TypeError):
            code = Path(inspect.getfile(self.rows)).read_bytes()
        stored = [(column.name, column.type, column.default) for column in self.columns]
        parts = (FOLD_VERSION, LAYOUT_VERSION, self.revision, self.append_only, stored, code)
        return sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class SqlView:
    """One SELECT over other read models, which SQL knows as `NAME` and `NAME_at(when)`."""

    name: str
    description: str
    query: str

    def __post_init__(self) -> None:
        _check_name(self.name)

    @property
    def names(self) -> list[str]:
        return [self.name, f"{self.name}_at"]


Projection = Table | SqlView


def columns_of(model: type[BaseModel], *, first: Sequence[str] = ()) -> list[Column]:
    """A column for each field of a pydantic model, with those named in `first` leading."""
    columns = []
    for name in dict.fromkeys([*first, *model.model_fields]):
        field = model.model_fields[name]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        kind, said = _sql_type(field.annotation), field.description or ""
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
