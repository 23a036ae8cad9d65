"""Following links backwards: from a record or a question to the records that name it."""

import json
from collections.abc import Collection

from blackboard.features.decisions.model import IN_FORCE, Decision
from blackboard.features.memory.model.lifecycle import as_seen
from blackboard.features.observations.model import Observation
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import R


def naming(
    view: View, kind: type[R], relation: str, targets: Collection[str], latest: int = -1
) -> list[R]:
    """The records whose fact `relation` holds any of the targets, oldest first."""
    if len(targets) == 1:  # one target's links are indexed in order, so `latest` ends the scan
        return view.naming(kind, relation, next(iter(targets)), latest)
    found = view.query(
        "SELECT DISTINCT origin FROM links l INDEXED BY links_by_target WHERE relation = ?1"
        " AND target IN (SELECT value FROM json_each(?2)) AND origin <= ?3"
        " AND EXISTS (SELECT 1 FROM versions WHERE kind = ?4 AND valid_from = l.origin"
        " AND origin = l.origin) ORDER BY origin DESC LIMIT ?5",
        (relation, json.dumps(list(targets)), view.position, kind._KIND, latest),
    )
    return view.records_at(kind, [row[0] for row in reversed(found)]) if found else []


def standing(
    view: View, relation: str, targets: Collection[str], latest: int = -1
) -> list[Observation]:
    """Like `naming`, for observations that stand. It omits promoted copies as repeats."""
    found = naming(view, Observation, relation, targets, latest)
    return [each for each in found if stands(view, each) and not each.promoted_from]


def stands(view: View, record: Observation | Decision) -> bool:
    """Whether a record is current or in force, and not erased."""
    return as_seen(view, record).status in ("current", IN_FORCE) and not record.erased


def statement(view: View, id: str) -> Observation | Decision | None:
    """The observation or decision with this id."""
    return view.record(Observation, id) or view.record(Decision, id)


def targets(view: View, relation: str, least: int = 1) -> list[str]:
    """The targets that at least `least` records link to by this relation, oldest first."""
    found = view.query(
        "SELECT target FROM links INDEXED BY links_by_target WHERE relation = ? AND origin <= ?"
        " GROUP BY target HAVING count(*) >= ? ORDER BY min(origin), target",
        (relation, view.position, least),
    )
    return [row[0] for row in found]
