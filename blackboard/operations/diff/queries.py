"""What differs between two views of a board. It works alike for every kind of record."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import Field

from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

_BATCH = 200
_SHARED = set(Record.model_fields)
# One event may begin records of several kinds, so a position does not identify a record. Each gets
# a number instead: its position times the count of kinds, plus the index of its kind.
_TOUCHED = """SELECT v.origin * ?5 + k.key AS number
    FROM json_each(?1) k CROSS JOIN versions v ON v.kind = k.value
    WHERE v.valid_from > ?2 AND v.valid_from <= ?3 AND v.valid_to > ?3
    AND (?4 OR NOT (SELECT bookkeeping FROM events WHERE position = v.origin))"""


class Difference(Record):
    """A record that was added or changed. The id, position, time and agent are the record's."""

    kind: str = Field(description="What kind of record it is, such as decision")
    change: Literal["added", "changed"] = Field(description="added or changed")
    topic: str = Field(description="The topic of its first event")
    text: str = Field(description="The main text of its first event")
    before: dict[str, Any] = Field(description="The fields that changed, as they were")
    after: dict[str, Any] = Field(
        description="Those fields as they became; if it was added, all that are not at a default"
    )


def between(
    old: View, new: View, kinds: Sequence[str], *, bookkeeping: bool
) -> Selection[Difference]:
    """The records that differ, oldest first. One that was changed and changed back is left out."""

    def load(numbers: Sequence[int]) -> list[Difference]:
        found = {}
        for index, kind in enumerate(kinds):
            origins = [n // len(kinds) for n in numbers if n % len(kinds) == index]
            for each in _compared(old, new, kind, origins) if origins else ():
                found[each.position * len(kinds) + index] = each
        return [found[number] for number in numbers]

    args = [json.dumps(list(kinds)), old.position, new.position, bookkeeping, len(kinds)]
    older = [number for (number,) in new.query(f"{_TOUCHED} AND v.origin <= ?2", args)]
    undone = [
        number
        for start in range(0, len(older), _BATCH)
        for batch in [older[start : start + _BATCH]]
        for number, difference in zip(batch, load(batch), strict=True)
        if not difference.after
    ]
    sql = f"{_TOUCHED} AND number NOT IN (SELECT value FROM json_each(?6)) ORDER BY 1"
    return Selection(new, sql, [*args, json.dumps(undone)], load)


def _compared(old: View, new: View, kind: str, origins: list[int]) -> Iterator[Difference]:
    earlier = old.records_at(KINDS[kind], [each for each in origins if each <= old.position])
    were = {record.position: _fields(record) for record in earlier}
    events = {event.position: event for event in new.events_at(origins)}
    for record in new.records_at(KINDS[kind], origins):
        if (was := were.get(record.position)) is None:
            before, after = {}, _fields(record, defaults=False)
        else:
            after = {name: v for name, v in _fields(record).items() if v != was[name]}
            before = {name: was[name] for name in after}
        yield Difference(
            **{name: getattr(record, name) for name in _SHARED},
            kind=kind,
            change="added" if was is None else "changed",
            topic=events[record.position].topic,
            text=events[record.position].text,
            before=before,
            after=after,
        )


def _fields(record: Record, *, defaults: bool = True) -> dict[str, Any]:
    return record.model_dump(mode="json", exclude=_SHARED, exclude_defaults=not defaults)
