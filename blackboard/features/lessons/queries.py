"""Finding lessons and failures through indexes, without reading or counting the rest."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from blackboard.kernel.index import recent
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.tables import COMMONEST_TYPE
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import R

from .model.failures import FailureTrace
from .model.lessons import SCOPED, Lesson

_LINKS = "FROM links INDEXED BY links_by_target WHERE relation = 'cues'"
_CUES_IN_USE = f"SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 {_LINKS} AND target = value)"
_PAGE = 50
_CUED_PAGE = f"""SELECT origin, (SELECT id FROM events WHERE position = origin) FROM (
        SELECT origin {_LINKS} AND target = ?1 AND origin {{}} ?3) l
    WHERE (SELECT slot = '{SCOPED}' AND rank {{}} 0 FROM versions INDEXED BY versions_by_origin
        WHERE origin = l.origin AND kind = 'lesson' AND valid_from <= ?2
        ORDER BY valid_from DESC LIMIT 1)
    ORDER BY origin {{}} LIMIT {_PAGE}"""
_STATED_BEFORE = _CUED_PAGE.format("<", "=", "DESC")
_FROM_FILES_AFTER = _CUED_PAGE.format(">", "<", "ASC")


def newest(view: View, slot: str, most: int) -> list[Lesson]:
    """The latest lessons in a slot, newest first, without any that were erased."""
    return [each for each in recent.latest(view, Lesson, slot, most)[0][::-1] if each.text]


def cued(view: View, cues: Sequence[str], without: Iterable[str] = ()) -> Iterator[Lesson]:
    """The active lessons under each cue in turn, read a page at a time.

    Under one cue, lessons that were added singly come first, newest first. Lessons from rule files
    follow, in the order of their files.
    """
    seen = set(without)
    for (cue,) in view.query(_CUES_IN_USE, [json.dumps(list(cues))]) if cues else ():
        for sql, start in ((_STATED_BEFORE, view.position + 1), (_FROM_FILES_AFTER, 0)):
            edge = start
            while rows := view.query(sql, (cue, view.position, edge)):
                fresh = [origin for origin, id in rows if id not in seen]
                seen.update(id for _, id in rows)
                yield from (each for each in view.records_at(Lesson, fresh) if each.text)
                if len(rows) < _PAGE:
                    break
                edge = rows[-1][0]


def fixed_since(view: View, position: int) -> list[str]:
    """The signatures that have been given a fix after this position."""
    return _signatures(view, "lesson.added", position)


def failed_since(view: View, position: int) -> list[str]:
    """The signatures of the failures after this position."""
    return _signatures(view, "failure.captured", position)


def _signatures(view: View, type: str, since: int) -> list[str]:
    sql = f"""SELECT DISTINCT json_extract(CAST(facts AS TEXT), '$.signature')
        FROM events INDEXED BY events_by_type WHERE type = '{type}' AND type != '{COMMONEST_TYPE}'
        AND position > ? AND position <= ? AND readable"""
    return [row[0] for row in view.query(sql, (since, view.position)) if row[0]]


def failed_commands(view: View, signature: str, since: int) -> list[tuple[str, int]]:
    """The command and position of each failure that has this signature and follows `since`."""
    sql = """SELECT json_extract(CAST(content AS TEXT), '$.command'), position
        FROM links INDEXED BY links_by_target CROSS JOIN events ON position = origin
        WHERE relation = 'signature' AND target = ? AND origin > ? AND origin <= ?
        AND type = 'failure.captured' AND json_valid(CAST(content AS TEXT))"""
    rows = view.query(sql, (signature, since, view.position))
    return [(command, at) for command, at in rows if isinstance(command, str)]


def traces(view: View) -> Selection[FailureTrace]:
    """All failure traces, the most recently changed first."""
    sql = (
        "SELECT origin FROM versions WHERE kind = 'trace' AND valid_from <= ?1 AND valid_to > ?1"
        " ORDER BY valid_from DESC"
    )
    return Selection(view, sql, [view.position], partial(view.records_at, FailureTrace))


def last_changed(view: View, kind: type[R], most: int, since: int = 0, *slots: str) -> list[R]:
    """The records that changed most recently, latest first, optionally only from some slots."""
    within = f"AND +slot IN ({', '.join('?' * len(slots))})" if slots else ""
    sql = (
        "SELECT origin FROM versions WHERE kind = ? AND valid_from BETWEEN ? AND ?"
        f" AND valid_to > ? {within} ORDER BY valid_from DESC LIMIT {most}"
    )
    args = (kind._KIND, since, view.position, view.position, *slots)
    return view.records_at(kind, [row[0] for row in view.query(sql, args)])


def in_slots(view: View, slots: Iterable[str], before: int, most: int) -> list[int]:
    """The positions of the latest lessons in these slots, newest first."""
    sql = f"{recent.in_slot('?3', 'rank = 0 AND origin < ?4')} ORDER BY 1 DESC LIMIT ?5"
    asked = ((Lesson._KIND, view.position, slot, before, most) for slot in slots)
    return sorted((row[0] for args in asked for row in view.query(sql, args)), reverse=True)[:most]
