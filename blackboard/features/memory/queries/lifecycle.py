"""Scoring observations' importance from how they were used, and listing changes to them."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import msgspec

from blackboard.features.approvals.model import PENDING
from blackboard.features.decisions.model import IN_FORCE, RETRACTED, Decision
from blackboard.features.memory.model import lifecycle
from blackboard.features.memory.model.lifecycle import (
    CURRENT,
    PUT_AWAY,
    Importance,
    MemoryChange,
    as_seen,
)
from blackboard.features.memory.model.provenance import Receipt
from blackboard.features.observations.model import Observation
from blackboard.kernel.index import scans, selections
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.times import from_micros

from .beliefs import dispute_test
from .links import naming

_BATCH = 500
_CITED = """SELECT l.target, l.relation, l.origin, c.time FROM links l
    JOIN events e ON e.position = l.origin JOIN commits c ON c.last = e.last
    WHERE l.relation IN ('supports', 'because', 'contradicts') AND l.origin <= ?"""


def protecting_decision(view: View, id: str) -> str | None:
    """The id of a decision that cites this record and is in force or awaits approval, if any."""
    decisions = (as_seen(view, each) for each in naming(view, Decision, "because", [id]))
    return next((each.id for each in decisions if each.status in (IN_FORCE, PENDING)), None)


def changes_to(view: View, ref: str | None) -> Selection[MemoryChange]:
    every = selections.records(view, MemoryChange)
    if ref is None:
        return every
    sql = (
        "SELECT origin FROM links l WHERE relation = 'memory' AND target = ? AND origin <= ? AND"
        " EXISTS (SELECT 1 FROM versions WHERE kind = ? AND valid_from = l.origin) ORDER BY 1"
    )
    return Selection(view, sql, (view.resolve(ref), view.position, MemoryChange._KIND), every.load)


class ImportanceScorer:
    """Scores importance. It reads all uses up front, so that scoring many records is cheap."""

    def __init__(self, view: View) -> None:
        self._view, self._now, self._policy = view, view.now, lifecycle.policy(view)
        self._users: dict[str, set[object]] = defaultdict(set)
        self._used_at: dict[str, datetime] = {}
        self._named: dict[str, set[str]] = defaultdict(set)
        self._reprieved: set[str] = set()
        self._is_disputed = dispute_test(view)
        for id, relation, origin, time in view.query(_CITED, [view.position]):
            self._named[relation].add(id)
            if relation != "contradicts":
                self._users[id].add(origin)
                self._touch(id, from_micros(time))
        for row in scans.version_rows(view, Receipt, 0):
            for id in row.get("shown", ()):
                self._users[id].add(row["run"])
                self._touch(id, row["recorded_at"])
        for row in scans.version_rows(view, MemoryChange, 0):
            if row["action"] in ("restore", "demote"):
                self._reprieved.add(row["memory"])
                self._touch(row["memory"], row["recorded_at"])

    def survey(self) -> Iterator[Importance]:
        view = self._view
        positions = selections.records(view, Observation).positions()
        for start in range(0, len(positions), _BATCH):
            for stored in view.records_at(Observation, positions[start : start + _BATCH]):
                it = as_seen(view, stored)
                if it.status == CURRENT or (it.status in PUT_AWAY and self._due_back(it)):
                    yield self.of(it)

    def of(self, stored: Observation) -> Importance:
        it, policy = as_seen(self._view, stored), self._policy
        seen = min(it.observed_at or it.recorded_at, it.recorded_at)
        last = max(seen, self._used_at.get(it.id, seen))
        uses, idle = len(self._users.get(it.id, ())), self._now - last
        parts = lifecycle.parts(it, uses, idle, policy.fade_after)
        protected = self._protection(it)
        contested = it.about or it.contradicts or it.id in self._named["contradicts"]
        data = [each for each in (it.data or None, it.value) if each is not None]
        return Importance(
            score=round(sum(parts.values()), 4),
            parts=parts,
            uses=uses,
            last_used_at=last,
            size=len(it.text.encode()) + sum(len(msgspec.json.encode(each)) for each in data),
            protected=protected,
            fading=it.confidence < policy.fade_below
            and idle >= policy.fade_after
            and not protected,
            disputed=bool(contested and self._is_disputed(it)),
            reprieved=it.id in self._reprieved,
            memory=it,
        )

    def _due_back(self, it: Observation) -> bool:
        """Whether an archived or merged observation should be restored."""
        kept = self._view.record(Observation, it.merged_into) if it.merged_into else None
        return bool((kept and kept.status == RETRACTED) or self._protection(it))

    def _protection(self, it: Observation) -> str | None:
        decision = (
            protecting_decision(self._view, it.id) if it.id in self._named["because"] else None
        )
        return lifecycle.protection(it, self._policy, decision)

    def _touch(self, id: str, time: datetime) -> None:
        self._used_at[id] = max(time, self._used_at.get(id, time))
