"""The questions that observations answer, and which of them are in dispute.

Only a question's latest answers are compared, as in `beliefs.disputes`.
"""

from typing import NamedTuple

from blackboard.features.memory.model.beliefs import answer
from blackboard.features.observations.model import Observation
from blackboard.kernel.index.view import View

from .links import standing
from .trust import RECENT

_LINKS = "FROM links INDEXED BY links_by_target WHERE relation = 'about' AND origin <= ?1"
_NAMES = f"""WITH RECURSIVE names (name) AS (
    SELECT (SELECT target {_LINKS} AND target >= ?2 ORDER BY target LIMIT 1) UNION ALL
    SELECT (SELECT target {_LINKS} AND target > name ORDER BY target LIMIT 1)
    FROM names WHERE name NOT NULL AND substr(name, 1, length(?3)) = ?3 LIMIT ?4)"""
_IS_CURRENT = """(SELECT coalesce(json_extract(CAST(changes AS TEXT), '$.status'), 'current')
    FROM versions INDEXED BY versions_by_origin WHERE origin = l.origin AND kind = 'observation'
    AND valid_from <= ?1 ORDER BY valid_from DESC LIMIT 1) = 'current'"""
_VALUE = """iif(json_valid(CAST(content AS TEXT)), json_array(
    json_type(CAST(content AS TEXT), '$.value'), json_extract(CAST(content AS TEXT), '$.value')
    ), NULL)"""
_IS_CONTRADICTED = """EXISTS (SELECT 1 FROM links INDEXED BY links_by_target
    WHERE relation = 'contradicts' AND target = e.id AND origin <= ?1)"""
_SCREENED = f"""{_NAMES} SELECT name,
    (SELECT origin {_LINKS} AND target = name ORDER BY origin DESC LIMIT 1),
    (SELECT count(DISTINCT {_VALUE}) > 1 OR max({_IS_CONTRADICTED})
        FROM (SELECT origin {_LINKS} AND target = name ORDER BY origin DESC LIMIT {RECENT}) l
        CROSS JOIN events e ON e.position = l.origin WHERE {_IS_CURRENT})
    FROM names WHERE substr(name, 1, length(?3)) = ?3"""
"""Each question, its last answer's position, and whether it may be in dispute."""


class Question(NamedTuple):
    about: str
    last: int
    """The position of its latest answer."""
    is_disputed: bool


def named(view: View, prefix: str, start: str, most: int) -> list[Question]:
    """Up to `most` questions that begin with `prefix`, by name from `start`. -1 gives them all."""
    rows = view.query(_SCREENED, (view.position, max(prefix, start), prefix, most))
    return [
        Question(about, last, bool(suspect) and _is_disputed(view, about))
        for about, last, suspect in rows
    ]


def answers(view: View, about: str, latest: int = RECENT) -> list[list[Observation]]:
    """A question's `latest` standing answers, grouped by value. -1 gives them all."""
    stating: dict[str, list[Observation]] = {}
    for each in standing(view, "about", [about], latest):
        if said := answer(each):
            stating.setdefault(said, []).append(each)
    return list(stating.values())


def _is_disputed(view: View, about: str) -> bool:
    sides = answers(view, about)
    if len(sides) != 1:
        return bool(sides)
    return bool(standing(view, "contradicts", [each.id for each in sides[0]], RECENT))
