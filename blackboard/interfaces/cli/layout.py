"""Results laid out for people. A model's fields decide the layout, so a new one needs no code."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from blackboard.interfaces.results import is_list, jsonable
from blackboard.kernel.model.records import Record

from .output import remark
from .text import SHORT_ID_CHARS, as_text, harmless, one_line

_MOST_OWN_COLUMNS = 4
_OLD_ID = "old_id"
_EMPTY: tuple[object, ...] = (None, "", [], {}, ())


def describe(result: Any) -> None:
    if isinstance(result, Iterator):
        for item in result:
            print(_line(item), flush=True)
    elif is_list(result) and _is_plain_listing(result):
        _list(result)
    elif _has_own_text(type(result)):
        print(harmless(str(result)))
    elif is_list(result):
        _list(result)
    elif isinstance(result, Record):
        print(_headline(result))
        _fields({name: getattr(result, name) for name in _filled_fields([result])}, indent="  ")
    elif isinstance(data := jsonable(result), Mapping):
        _fields({name: value for name, value in data.items() if value not in _EMPTY})
    else:
        print(harmless(as_text(data)))


def _has_own_text(kind: Any) -> bool:
    return kind.__str__ not in (object.__str__, BaseModel.__str__)


def _headline(record: Record) -> str:
    kind = record._KIND or type(record).__name__.lower()
    time = as_text(record.recorded_at.replace(microsecond=0))
    erased = ", erased" if record.erased else ""
    kind += f" {old}" if (old := record._old_id()) else ""
    return one_line(
        f"{record.id}  {kind} by {record.agent} at position {record.position}, {time}{erased}"
    )


def _fields(fields: Mapping[str, object], indent: str = "") -> None:
    """Later lines of a value are indented, so that none can pass for a field."""
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        text = harmless(as_text(jsonable(value))).replace("\n", f"\n{indent}{'':{width}}  ")
        print(f"{indent}{one_line(name):{width}}  {text}")


def _line(item: object) -> str:
    if not isinstance(item, Record):
        return one_line(jsonable(item))
    names = ["id", "position", "agent", *_own_fields(type(item))[:_MOST_OWN_COLUMNS]]
    cells = [one_line(_cell(item, name)) for name in names]
    if sys.stdout.isatty():
        return "  ".join([cells[0][:SHORT_ID_CHARS], *filter(None, cells[1:])])
    return "\t".join(cells)


def _list(page: Sequence[Any]) -> None:
    items = list(page)
    if items and all(isinstance(item, BaseModel) for item in items):
        _table(items)
    else:
        for item in items:
            print(_line(item))
    total, cursor = getattr(page, "total", len(items)), getattr(page, "cursor", None)
    if cursor:
        remark(f"{len(items):,} of {total:,}. For more, add --cursor {cursor} or raise --limit.")
    elif not items:
        remark(getattr(page, "why", None) or "Nothing to list.")


def _table(items: list[BaseModel]) -> None:
    """A terminal gets the first few columns that hold something. A pipe always gets them all."""
    records, terminal = isinstance(items[0], Record), sys.stdout.isatty()
    has_old_ids = any(isinstance(item, Record) and item._old_id() for item in items)
    old_id = [_OLD_ID] if has_old_ids else []
    if terminal:
        filled = old_id + _filled_fields(items)
        names = ["id", "position", "agent"] * records + filled[:_MOST_OWN_COLUMNS]
        names += {"from_repository"}.intersection(filled[_MOST_OWN_COLUMNS:])
    else:
        names = ["id", "position", "recorded_at", "agent"] * records + _own_fields(type(items[0]))
        names += old_id  # last, so that the other columns keep their places
    rows = [[_cell(item, name) for name in names] for item in items]
    if records and terminal:
        rows = [[id[:SHORT_ID_CHARS], *rest] for id, *rest in rows]
    from .tables import print_table

    print_table(names, rows, wrap=False)


def _is_plain_listing(result: Any) -> bool:
    """Whether it is a `Listing` whose items have no text of their own, and so make a table."""
    from blackboard.kernel.write.pages import Listing

    return type(result) is Listing and not (result and _has_own_text(type(result[0])))


def _cell(item: BaseModel, name: str) -> Any:
    value = getattr(item, name, None)
    if name == _OLD_ID and isinstance(item, Record):
        value = value or item._old_id()
    return None if value in _EMPTY and name != "value" else jsonable(value)


def _own_fields(kind: type[BaseModel]) -> list[str]:
    shared = Record.model_fields if issubclass(kind, Record) else {}
    return [name for name, field in kind.model_fields.items() if field.repr and name not in shared]


def _filled_fields(items: Sequence[BaseModel]) -> list[str]:
    """The fields that hold something in at least one item."""
    return [
        name
        for name in _own_fields(type(items[0]))
        if any(_is_filled(getattr(item, name, None), type(items[0]), name) for item in items)
    ]


def _is_filled(value: object, kind: type[BaseModel], name: str) -> bool:
    if name == "value" and value is not None:  # a stored 0, false or [] is the answer itself
        return True
    return value not in _EMPTY and (bool(value) or value != kind.model_fields[name].default)
