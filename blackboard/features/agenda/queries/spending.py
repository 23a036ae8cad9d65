"""Exact sums of what was spent between two positions, and of how many calls ended.

The log only grows, so a sum stays true. The process keeps it, and later adds only what is new.
"""

from collections import deque
from functools import lru_cache
from typing import NamedTuple

from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.endings import ActivationFinished
from blackboard.features.agenda.model.retries import ActivationFailed
from blackboard.kernel.index.view import View
from blackboard.kernel.model.numbers import LARGEST, total

from .sql import CHANGE, OF_TYPE

MOST_ADDED = 30_000
"""How many changes to activations one `Adder` reads at most. A call makes about three."""
_CHANGES = f"v.kind = '{Activation._KIND}' AND v.valid_from > ?1 AND v.valid_from <= ?2"
_REACH = f"""SELECT count(*), max(valid_from) FROM (
    SELECT valid_from FROM versions v WHERE {_CHANGES} ORDER BY 1 LIMIT ?3)"""
_COST, _COST_BEFORE = CHANGE("v", "cost"), CHANGE("was", "cost")
_SPENT = f"""SELECT total({_COST} - coalesce((SELECT {_COST_BEFORE} FROM versions was
        WHERE was.kind = v.kind AND was.valid_from = v.replaces AND was.origin = v.origin), 0))
    FROM versions v WHERE {_CHANGES} AND {_COST}"""
_COUNT = f"SELECT count(*) FROM {OF_TYPE} AND position > ?2 AND position <= ?3"


class Sums(NamedTuple):
    cost: float = 0
    finished: int = 0
    failed: int = 0


class _Kept(NamedTuple):
    through: int
    digest: bytes
    """The digest of the commit at `through`, which tells this board's history from any other."""
    sums: Sums


@lru_cache(maxsize=2000)
def _kept_from(digest: bytes, floor: int) -> deque[_Kept]:
    """The kept sums that begin with this commit. Readers look at several moments, so each has one.

    `floor` is 0, unless the sums lack what was trimmed up to there.
    """
    return deque(maxlen=4)


class Adder:
    def __init__(self, *, bounded: bool = True) -> None:
        self._left = MOST_ADDED if bounded else 2**62

    def sums(self, view: View, after: int) -> Sums | None:
        """The sums after a position. None if this adder reached its bound; the next one goes on."""
        if after == view.position:
            return Sums()
        floor = view.floor()
        kept = _kept_from(view.commit_at(after + 1).digest, floor if after < floor else 0)
        start, sums = after, Sums()
        for each in sorted(kept.copy(), reverse=True):
            if each.through <= view.position and view.commit_at(each.through).digest == each.digest:
                start, sums = each.through, each.sums
                break
        if start == view.position:
            return sums
        if self._left <= 0:
            return None
        [(count, last)] = view.query(_REACH, (start, view.position, self._left))
        self._left -= count
        end = view.position if self._left else last
        [(spent,)] = view.query(_SPENT, (start, end))
        finished, failed = (
            view.query(_COUNT, (each.TYPE, start, end))[0][0]
            for each in (ActivationFinished, ActivationFailed)
        )
        cost = total([sums.cost, min(spent, LARGEST)])
        sums = Sums(cost, sums.finished + finished, sums.failed + failed)
        kept.append(_Kept(end, view.commit_at(end).digest, sums))
        return sums if end == view.position else None
