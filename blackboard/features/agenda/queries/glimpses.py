"""Reading an agent's events only as far as is needed to name their partitions."""

from collections.abc import Iterator, Sequence
from types import NoneType
from typing import Any

import msgspec

from blackboard.features.agenda.model import partitions
from blackboard.features.agenda.model.joins import subject_of
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.kernel.index.view import View

from .triggers import source_of

_GLIMPSES = """SELECT e.position, c.time, e.id, c.root, c.run, e.topic, e.facts, {}
    FROM events e CROSS JOIN commits c ON c.last = e.last
    WHERE e.position IN (SELECT e.position {} ORDER BY 1 LIMIT ?) ORDER BY 1"""


class _Content(msgspec.Struct):
    data: dict[str, Any] = {}


class Glimpse(msgspec.Struct, gc=False):
    """The parts of an event that can name its partition. JSON is decoded only on demand."""

    position: int
    time: int
    id: str
    root: str | None
    run: str | None
    topic: str
    facts: bytes
    content: bytes | None

    @property
    def details(self) -> dict[str, Any]:
        return msgspec.json.decode(self.facts)  # type: ignore[no-any-return]

    @property
    def data(self) -> dict[str, Any]:
        return msgspec.json.decode(self.content or b"{}", type=_Content).data


def glimpses(
    view: View, seen: Subscription, after: int, limit: int, among: Sequence[int] = ()
) -> list[Glimpse]:
    """The agent's next events after a position; with `among`, only those at these positions."""
    source, args = source_of(view, seen, after)
    if among:
        source += " AND e.position IN (SELECT value FROM json_each(?))"
        args.append(str(list(among)))
    needs_data = "data." in f"{seen.partition_by} {seen.join_by}"
    content = "CASE WHEN e.readable THEN e.content END" if needs_data else "NULL"
    return [Glimpse(*row) for row in view.query(_GLIMPSES.format(content, source), [*args, limit])]


def keyed(seen: Subscription, events: Sequence[Glimpse]) -> Iterator[tuple[Glimpse, str]]:
    """Pair each event with its partition's key. One that lacks its join's subject is left out."""
    by, known = partitions.partitioned_by(seen), dict[object, str]()
    for event in events:
        if partitions.is_unordered(seen):
            yield event, partitions.scheme_of(seen)
        elif not (seen.join and event.topic) or subject_of(seen, event):
            value = partitions.value_of(by, event) if by else None
            if not (event.topic and type(value) in (str, int, NoneType)):
                yield event, partitions.key_of(seen, event)
            else:  # a digest costs more than all the rest, and a long queue needs only one
                if value not in known:
                    known[value] = partitions.key_of(seen, event)
                yield event, known[value]
