"""Reads that go through a whole view, for tables, search indexes, replays and checks."""

from collections.abc import Iterator, Sequence
from typing import Any

from blackboard.kernel.model.records import Record

from . import rows
from .tables import MISSING, OPEN
from .view import View

_BATCH = 1000
_BATCH_BYTES = 8 * 2**20
_SIZE = "coalesce(length(e.content), 0)"


def trouble(view: View, most: int) -> tuple[list[int], list[int]]:
    """The first positions of unreadable events, and of those whose content has been lost."""
    found = view.query(
        "SELECT position, readable, fate FROM events INDEXED BY events_in_trouble"
        f" WHERE (fate = {MISSING} OR NOT readable) AND position <= ?",
        [view.position],
    )
    unreadable = [position for position, readable, _ in found if not readable]
    lost = [position for position, _, fate in found if fate == MISSING]
    return unreadable[:most], lost[:most]


def event_rows(view: View, after: int) -> Iterator[dict[str, Any]]:
    """Every event after a position, as an `Event`'s fields and `commit_position`."""
    while batch := view.read(
        lambda row: {**rows.event_fields(row[1:]), "commit_position": row[0]},
        f"SELECT {_SIZE}, e.last, {rows.EVENT} FROM {rows.EVENTS}"
        f" WHERE e.position > ? AND e.position <= ? ORDER BY e.position LIMIT {_BATCH}",
        (after, view.position),
        _BATCH_BYTES,
    ):
        after = batch[-1]["position"]
        yield from batch


def version_rows(
    view: View, kind: type[Record], after: int, origin: int | None = None
) -> Iterator[dict[str, Any]]:
    """Every version of a kind after a position: its stored fields, `valid_from` and `replaces`.

    Fields at their defaults are absent. `replaces` is the `valid_from` of the version before.
    With `origin`, it gives only the versions of the record that began there.
    """
    last = (after, OPEN)
    only = "" if origin is None else f" AND v.origin = {origin}"
    by = only and " INDEXED BY versions_by_origin"
    while batch := view.read(
        _version_fields,
        f"SELECT {_SIZE}, {rows.RECORD}, v.valid_from, v.replaces FROM versions v{by}"
        " CROSS JOIN events e ON e.position = v.origin CROSS JOIN commits c ON c.last = e.last"
        " WHERE v.kind = ? AND (v.valid_from, v.origin) > (?, ?) AND v.valid_from <= ?"
        f"{only} ORDER BY v.valid_from, v.origin LIMIT {_BATCH}",
        (kind._KIND, *last, view.position),
        _BATCH_BYTES,
    ):
        last = (batch[-1]["valid_from"], batch[-1]["position"])
        yield from batch


def _version_fields(row: Sequence[Any]) -> dict[str, Any]:
    fields = rows.record_fields(row)
    fields["valid_from"], fields["replaces"] = row[-2], row[-1]
    return fields
