"""Following links backwards: from a record or a question to the records that name it."""

import json
from collections.abc import Iterable

from blackboard.model.decisions import IN_FORCE, Decision
from blackboard.model.observations import Observation
from blackboard.model.rules import R

from .view import View


def naming(
    view: View, kind: type[R], relation: str, targets: Iterable[str], latest: int = -1
) -> list[R]:
    """The records whose fact `relation` holds any of the targets, oldest first."""
    found = view.query(
        "SELECT DISTINCT origin FROM links l INDEXED BY links_by_target WHERE relation = ?1"
        " AND target IN (SELECT value FROM json_each(?2)) AND origin <= ?3"
        " AND EXISTS (SELECT 1 FROM versions WHERE kind = ?4 AND valid_from = l.origin"
        " AND origin = l.origin) ORDER BY origin DESC LIMIT ?5",
        (relation, json.dumps(list(targets)), view.position, kind._KIND, latest),
    )
    return view.records_at(kind, [row[0] for row in reversed(found)]) if found else []


def standing(
    view: View, relation: str, targets: Iterable[str], latest: int = -1
) -> list[Observation]:
    return [
        each for each in naming(view, Observation, relation, targets, latest) if stands(view, each)
    ]


def stands(view: View, record: Observation | Decision) -> bool:
    return record._as_of(view.now).status in ("current", IN_FORCE) and not record.erased


def claim(view: View, id: str) -> Observation | Decision | None:
    return view.record(Observation, id) or view.record(Decision, id)
