"""Listing decisions newest first, without reading all that were ever made."""

import json
from collections.abc import Sequence

from blackboard.kernel.index.selections import matching
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import literal_prefix, matches

FEW_TOPICS = 500
_TOPICS = f"""WITH RECURSIVE topics (name) AS (VALUES (?1) UNION ALL
    SELECT (SELECT slot FROM versions INDEXED BY versions_by_slot
        WHERE kind = 'decision' AND slot > name AND slot < ?2 ORDER BY slot LIMIT 1)
    FROM topics WHERE name NOT NULL LIMIT {FEW_TOPICS + 2})
    SELECT name FROM topics WHERE name > ?1"""
_IN_FORCE_ON = """SELECT origin FROM (SELECT (
        SELECT iif(valid_from <= ?1, origin, NULL) FROM versions INDEXED BY versions_by_slot
        WHERE kind = 'decision' AND slot = value AND valid_to > ?1 ORDER BY valid_to LIMIT 1
    ) AS origin FROM json_each(?2)) WHERE origin < ?3 ORDER BY 1 DESC LIMIT ?4"""
_IS_IN_FORCE = """(SELECT slot FROM versions INDEXED BY versions_by_origin
    WHERE origin = v.origin AND kind = 'decision' AND valid_from <= ?
    ORDER BY valid_from DESC LIMIT 1) IS NOT NULL"""


def newest(
    view: View, patterns: Sequence[str], before: int, most: int, *, history: bool
) -> list[int]:
    """The positions of the decisions on these topics. Without `history`, only those in force.

    With few topics, each topic's decision is looked up directly, which skips its superseded ones.
    With many, decisions in force are common, so it is quick to read back from the newest.
    """
    if not history and (topics := _topics(view, patterns)) is not None:
        rows = view.query(_IN_FORCE_ON, (view.position, json.dumps(topics), before, most))
        return [row[0] for row in rows]
    args: list[object] = [min(before, view.position + 1)]
    tests = ["kind = 'decision'", "valid_from < ?", "+origin = +valid_from"]
    if ">" not in patterns:
        on_topic = matching("topic", patterns, args)
        tests.append(f"(SELECT {on_topic} FROM events WHERE position = origin)")
    if not history:
        tests.append(_IS_IN_FORCE)
        args.append(view.position)
    sql = f"SELECT origin FROM versions v WHERE {' AND '.join(tests)} ORDER BY valid_from DESC"
    return [row[0] for row in view.query(f"{sql} LIMIT {most}", args)]


def _topics(view: View, patterns: Sequence[str]) -> list[str] | None:
    """The matching topics that have been decided, unless there are too many to look through."""
    found: set[str] = set()
    for pattern in patterns:
        if (prefix := literal_prefix(pattern)) == pattern:
            found.add(pattern)
            continue
        beyond = f"{prefix[:-1]}/" if prefix else b""  # any text sorts before a blob
        if len(rows := view.query(_TOPICS, (prefix, beyond))) > FEW_TOPICS:
            return None
        found.update(topic for (topic,) in rows if matches(pattern, topic))
    return sorted(found)
