"""What has happened to partitioned agents' calls, in a light form that is quick to read."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from blackboard.features.agenda.model import activations
from blackboard.features.agenda.model.activations import Activation, ActivationStarted
from blackboard.features.agenda.model.joins import JoinAdvanced
from blackboard.features.agenda.model.parking import Parked, TriggerParked
from blackboard.kernel.index.lifetimes import valid
from blackboard.kernel.index.recent import VALID
from blackboard.kernel.index.view import View

from .sql import IN_TYPE_INDEX
from .triggers import positions_of

_VERSIONS = """SELECT v.origin, e.id, v.slot, v.rank, e.facts, v.changes FROM versions v {}
    CROSS JOIN events e ON e.position = v.origin
    WHERE {}"""
_CHANGED = _VERSIONS.format("", f"{VALID} AND valid_from > ?3")
_FILED = _VERSIONS.format(
    "INDEXED BY versions_by_slot", f"{valid('kind = ?1 AND slot = ?3', '?2')} AND rank > ?4"
)
_TAKING = ", ".join(repr(each.TYPE) for each in (ActivationStarted, JoinAdvanced, TriggerParked))
_TAKEN = f"""SELECT facts, position FROM events {{}} WHERE position > ? AND position <= ?
    AND readable AND type IN ({_TAKING}) AND {IN_TYPE_INDEX}"""


class Facts(msgspec.Struct, gc=False):
    """The facts of an activation, a parked event or a part of a join."""

    subscription: str
    through: int
    partition_key: str | None = None
    triggers: tuple[str, ...] = ()
    obsolete: dict[str, str] | None = None
    event: str | None = None
    worker: str | None = None
    follows: str | None = None
    round_through: int = 0


class Changes(msgspec.Struct, gc=False):
    """The fields of a record that later events have changed."""

    status: str = activations.RUNNING
    quotas: tuple[str, ...] = ()
    split: int | None = None


class Row(NamedTuple):
    """The current version of an activation or of a parked event."""

    position: int
    id: str
    slot: str | None
    rank: float
    facts: Facts
    changes: Changes


_facts = msgspec.json.Decoder(Facts).decode
_changes = msgspec.json.Decoder(Changes).decode


class News:
    """What has changed since a position, by agent. It is read once for all of them."""

    def __init__(self, view: View, after: int) -> None:
        self._view, self._after = view, after

    @cached_property
    def calls(self) -> dict[str, list[Row]]:
        return self._changed(Activation._KIND)

    @cached_property
    def parked(self) -> dict[str, list[Row]]:
        return self._changed(Parked._KIND)

    @cached_property
    def taken(self) -> dict[str, list[Facts]]:
        found = defaultdict(list)
        for facts in _taking(self._view, self._after, "NOT INDEXED"):
            found[facts.subscription].append(facts)
        return found

    def _changed(self, kind: str) -> dict[str, list[Row]]:
        found = defaultdict(list)
        for row in map(_row, self._view.query(_CHANGED, (kind, self._view.position, self._after))):
            found[row.facts.subscription].append(row)
        return found


def filed(view: View, kind: type[Activation | Parked], slot: str, above: float = -1) -> list[Row]:
    """The records in a slot whose rank is above the one given."""
    return [*map(_row, view.query(_FILED, (kind._KIND, view.position, slot, above)))]


def taken_since(view: View, agent: str, after: int) -> list[Facts]:
    """The facts of an agent's calls, parkings and parts of joins after a position."""
    found = _taking(view, after, "INDEXED BY events_by_type")
    return [facts for facts in found if facts.subscription == agent]


def takers(view: View, after: int, through: int) -> Iterator[tuple[int, Facts]]:
    """Like `taken_since`, but for every agent, up to a position, and each with its position."""
    found = view.query(_TAKEN.format("INDEXED BY events_by_type"), (after, through))
    return ((position, _facts(facts)) for facts, position in found)


def positions_taken(view: View, taking: list[Facts]) -> Iterator[int]:
    """The positions of the events that these calls, parkings and joins took from the queues."""
    ids: list[str] = []
    for facts in taking:
        if facts.partition_key and facts.through and not facts.follows:
            yield facts.through
            if len(facts.triggers) + len(facts.obsolete or ()) > 1:
                ids += [*facts.triggers, *(facts.obsolete or ())]
    yield from positions_of(view, ids)


def _taking(view: View, after: int, access: str) -> Iterator[Facts]:
    return (_facts(row[0]) for row in view.query(_TAKEN.format(access), (after, view.position)))


def _row(row: Any) -> Row:
    return Row(*row[:4], _facts(row[4]), _changes(row[5] or b"{}"))  # type: ignore[call-arg]
