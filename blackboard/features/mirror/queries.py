"""The records that the mirror shows, and the writes that earlier syncs made."""

import json
from collections.abc import Iterator, Sequence

from blackboard.common.errors import NotFound
from blackboard.features.decisions.model import IN_FORCE, Decision
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.observations.model import Observation
from blackboard.features.runs.model import Run
from blackboard.kernel.index import selections
from blackboard.kernel.index.tables import COMMONEST_TYPE
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Record

from .model.document import DECISIONS, PINNED, PREFERENCES, RULES, BoardItem, flat
from .model.entries import ACTIVE, DRAWER, Memory, status_of
from .model.notes import DONE, DUE, RIVAL, UNKNOWN_AUTHOR, Note, memory, rivalry

_PINNED = f"""SELECT (SELECT min(position) FROM events
        WHERE id = json_extract(CAST(e.facts AS TEXT), '$.memory'))
    FROM events e INDEXED BY events_by_type
    WHERE type != '{COMMONEST_TYPE}' AND type = 'memory.pinned'"""
_LAST_CHANGES = f"""SELECT
    (SELECT max(valid_from) FROM versions WHERE kind = 'decision' AND valid_from <= ?1),
    (SELECT max(valid_from) FROM versions INDEXED BY versions_by_origin
        WHERE origin IN ({_PINNED}) AND kind = 'observation' AND valid_from <= ?1),
    (SELECT max((SELECT max(position) FROM events INDEXED BY events_by_type
        WHERE type != '{COMMONEST_TYPE}' AND type = t.value AND position <= ?1))
        FROM json_each(?2) t)"""
_CHANGING = json.dumps(
    ["drawers.set", "erasure.recorded", "mirror.noted"]
    + [f"lesson.{each}" for each in ("activated", "added", "closed", "edited")]
)
_LAST_CHANGE = """SELECT e.position FROM versions v INDEXED BY versions_by_origin
    JOIN events e ON e.position = v.valid_from
    WHERE v.origin = ?1 AND v.valid_from <= ?2 AND e.type != 'mirror.noted'
    AND (v.kind != 'lesson' OR e.type IN (SELECT value FROM json_each(?3)))
    ORDER BY v.valid_from DESC LIMIT 1"""
_LAST_DRAWERS = f"""SELECT position FROM events INDEXED BY events_by_type
    WHERE type != '{COMMONEST_TYPE}' AND type = 'drawers.set' AND position <= ?
    ORDER BY position DESC LIMIT 1"""


def item_of(record: Record | None) -> BoardItem | None:
    """A record as the mirror shows it, or None if the mirror leaves it out."""
    match record:
        case Record(erased=True):
            return None
        case Lesson() if record.status == ACTIVE:
            section, text = PREFERENCES if record.kind == "preference" else RULES, record.text
        case Decision() if record.status == IN_FORCE:
            section, text = DECISIONS, f"{record.topic}: {record.choice}"
        case Observation(pinned=True, status="current"):
            section, text = PINNED, f"{record.topic}: {record.text}"
        case _:
            return None
    return BoardItem(record.id, section, flat(text), text)


def standing(view: View) -> Iterator[Memory]:
    """The active lessons, the decisions in force and the pinned observations, each oldest first."""
    pinned = (
        "SELECT DISTINCT origin FROM versions INDEXED BY versions_by_origin"
        f" WHERE origin IN ({_PINNED}) AND kind = 'observation' AND valid_from <= ? ORDER BY 1"
    )
    records: list[Memory] = [
        *view.records_at(Lesson, selections.records(view, Lesson).positions()),
        *view.records_at(Decision, selections.records(view, Decision, filed=True).positions()),
        *view.records_at(Observation, [row[0] for row in view.query(pinned, [view.position])]),
    ]
    return (each for each in records if not each.erased and status_of(each) == ACTIVE)


def items(view: View) -> Iterator[BoardItem]:
    return filter(None, (item_of(each._as_of(view.now)) for each in standing(view)))


def last_changes(view: View) -> list[int | None]:
    """A few positions. At least one moves whenever something that a mirror folder shows changes."""
    return list(view.query(_LAST_CHANGES, [view.position, _CHANGING])[0])


def notes(view: View, stages: Sequence[str] = (DUE, RIVAL, DONE)) -> dict[str, Note]:
    """The latest note of each file."""
    return {each.file: each for stage in stages for each in view.filed(Note, f"{stage}:")}


def rivalries(view: View, width: int = 300) -> list[str]:
    return [said for each in notes(view, [RIVAL]).values() if (said := rivalry(view, each, width))]


def recorded_in(view: View, note: Note) -> str | None:
    """The worktree of the run that last changed a file's record. None if there was no such run."""
    rival = view.occupant(Decision, note.known.entry.topic)
    if note.known.entry.kind == DRAWER:
        last = view.query(_LAST_DRAWERS, [view.position])
    elif record := memory(view, note.record) or rival:
        last = view.query(_LAST_CHANGE, [record.position, view.position, _CHANGING])
    else:
        return None
    name = view.events_at(last[0])[0].run if last else None
    run = view.occupant(Run, name) if name else None
    return run.worktree if run else None


def closed_in_repository_by(view: View, id: str) -> str | None:
    """Who put a record out of force, if they did so through its file."""
    for note in view.naming(Note, "replaces", id, 1):
        record = memory(view.at(note.position), id)
        if record and status_of(record) == ACTIVE:
            return note.known.by or UNKNOWN_AUTHOR
    return None


def notes_about(view: View, id: str) -> list[str]:
    """The notes to erase with a record, because they copy its content.

    If its file still shows the record, they are all the notes of that file.
    """
    if not view.is_used(Note, ""):
        return []
    own = view.record(Note, id)
    found = [*view.naming(Note, "record", id), *view.naming(Note, "replaces", id)]
    for file in {each.file for each in (*found, own) if each}:
        every = view.naming(Note, "file", file)
        if own or every[-1].record == id:
            found += every
    return [each.id for each in found]


def successors(view: View, mark: str) -> list[Record]:
    """The record with this mark and those that superseded it; empty if the board has none."""
    try:
        records = [view.get(mark)]
    except NotFound:
        return []
    while successor := getattr(records[-1], "superseded_by", None):
        records.append(view.get(successor))
    return records


def written_with(view: View, key: str) -> str | None:
    """The id of the first event that any agent wrote under this idempotency key."""
    found = view.query(
        "SELECT e.id FROM commits c JOIN events e ON e.position = c.first"
        " WHERE c.idempotency_key = ?",
        [key],
    )
    return found[0][0] if found else None
