"""Whether two observations give different values for what looks like one thing.

The answer is a guess, so it is used only to mark and order hits. The rules would rather miss a
conflict than invent one. A stated dispute needs no guess, and is left to `disputed_by`.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from blackboard.features.memory.model.beliefs import answer
from blackboard.features.memory.model.search_terms import terms
from blackboard.features.observations.model import Observation

from .claims import SETTINGS, Claim, stem

SERIES, SERIES_OF_READINGS = 4, 3
"""This many values of one thing are taken for a series, not for corrections. The lower number is
for things that are measured, such as latency."""
_MEASURED = "latency usage utilization temperature cpu load depth lag throughput p50 p95 p99 count"
_READINGS = frozenset(map(stem, _MEASURED.split()))
_SETTINGS = frozenset(map(stem, SETTINGS))


class Statement(NamedTuple):
    record: Observation
    claims: list[Claim]
    when: tuple[datetime, int]
    scope: frozenset[str]
    """The stems in its topic and tags."""

    @staticmethod
    def of(record: Observation, claims: list[Claim]) -> "Statement":
        when = record.observed_at or record.recorded_at, record.position
        filed = terms(" ".join([*record.topic.split("."), *record.tags]))
        return Statement(record, claims, when, frozenset(map(stem, filed)))


def rivals(one: Statement, others: Sequence[Statement]) -> list[Statement]:
    """The statements in `others` that conflict with `one`."""
    found = [each for each in others if each.when != one.when and _conflict(*_in_order(one, each))]
    values = {tuple((c.numbers, c.names) for c in each.claims) for each in [one, *found]}
    is_measured = any(claim.words & _READINGS for claim in one.claims)
    if len(values) < (SERIES_OF_READINGS if is_measured else SERIES):
        return found
    return [each for each in found if _announces(*_in_order(one, each))]


def _in_order(one: Statement, other: Statement) -> tuple[Statement, Statement]:
    return (one, other) if one.when < other.when else (other, one)


def _announces(earlier: Statement, later: Statement) -> bool:
    return any(c.announces for c in later.claims) and not any(c.announces for c in earlier.claims)


def _conflict(earlier: Statement, later: Statement) -> bool:
    a, b = earlier.record, later.record
    if a.about and b.about and a.about != b.about:
        return False
    if (answer(a) and answer(b)) or a.id in b.contradicts or b.id in a.contradicts:
        return False
    if a.data and b.data and a.data != b.data:
        return False
    if a.entities and b.entities and {*a.entities}.isdisjoint(b.entities):
        return False
    return any(
        _differ(old, new) and _same_scope(earlier, later, old, new)
        for old in earlier.claims
        for new in later.claims
    ) and not _agree_somewhere(earlier, later)


def _agree_somewhere(earlier: Statement, later: Statement) -> bool:
    """Whether the later repeats all that the earlier claims, as when both list several values."""
    return {*earlier.claims} <= {*later.claims}


def _same_scope(earlier: Statement, later: Statement, old: Claim, new: Claim) -> bool:
    """Whether topics and tags suggest one subject. "The limit is 4" could be about any service."""
    a, b, one, other = earlier.record, later.record, earlier.scope, later.scope
    if (here := one & _SETTINGS) and (there := other & _SETTINGS) and here != there:
        return False
    if a.about and b.about:
        return True
    first, second = a.topic.split("."), b.topic.split(".")
    if all(x == y for x, y in zip(first, second, strict=False)):
        return True
    names_its_scope = bool((one ^ other) & old.words)
    return names_its_scope or (new.announces and first[-1] != second[-1])


def _differ(old: Claim, new: Claim) -> bool:
    if old.words != new.words:
        added = new.words - old.words
        is_reworded = new.announces and old.words < new.words and bool(old.subject)
        if not is_reworded or added & (new.subject | _SETTINGS):
            return False
    gone, come = old.numbers - new.numbers, new.numbers - old.numbers
    if old.negated != new.negated:
        return old.names == new.names and not (gone or come)
    if old.negated:
        return False
    if gone or come:
        return len(gone) == len(come) == 1 and old.names == new.names
    return bool(old.names - new.names and new.names - old.names) and not old.numbers
