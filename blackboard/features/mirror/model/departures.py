"""Noting what has changed on a board, as new revisions of its mirror folder's files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from blackboard.features.decisions.model import Decision
from blackboard.features.lessons.model import drawers
from blackboard.features.lessons.model.drawers import Drawer, phrase
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.kernel.model.rules import State

from .entries import (
    ACTIVE,
    DRAWER,
    ERASED,
    RETIRED,
    SUPERSEDED,
    Entry,
    Memory,
    clean,
    drawer_id,
    entry_of,
    status_of,
    time_text,
)
from .notes import DONE, DUE, RIVAL, Known, MirrorNoted, Note, is_settled, memory, noting

_SLUG_CHARS = 48
NAMED_ID_CHARS = 8
_SUPERSEDED_LISTED = 10
"""How many of a record's predecessors its file names.

The last one is not enough, since its file may be on a branch that is merged late or never.
"""


def _file_name(file: str, entry: Entry) -> str:
    """A name that is valid on every system. It is chosen once, and outlasts any rewording."""
    words = unicodedata.normalize("NFKD", (entry.topic or entry.name or entry.text)[:200])
    slug = "-".join(re.findall("[a-z0-9]+", words.encode("ascii", "ignore").decode().lower()))
    if len(slug) > _SLUG_CHARS:
        slug = slug[: _SLUG_CHARS + 1].rpartition("-")[0]
    return "-".join(filter(None, [entry.kind, slug, file[-NAMED_ID_CHARS:]])) + ".md"


class Departures:
    """Yields a new note for each file in which the board differs from its last note.

    `standing` holds the records that a mirror shows.
    """

    def __init__(self, state: State, notes: Mapping[str, Note], standing: Iterable[Memory]) -> None:
        self._state, self._notes = state, notes
        self._standing = {each.id: each for each in standing}
        self._files = {
            id: each.file for each in notes.values() for id in (each.record, each.replaces) if id
        }
        self._drawers = {drawer_id(each.name): each for each in drawers.in_force(state)}
        self._settled: dict[str, list[str]] = {}
        """For each new decision, the rivals that it settles."""

    def __iter__(self) -> Iterator[MirrorNoted]:
        """New records come first, so that no rival is closed before its successor names it."""
        changed = [*filter(None, map(self._change, self._notes.values()))]
        for record in self._standing.values():
            if record.id not in self._files and record.id not in self._notes:
                yield self._first(record.id, self._entry(record))
        for file, drawer in self._drawers.items():
            if file not in self._notes:
                yield self._first(file, entry_of(drawer).cleaned())
        yield from changed

    def _first(self, file: str, entry: Entry) -> MirrorNoted:
        known = Known(path=_file_name(file, entry)).revised(entry)
        return MirrorNoted(file=file, record=file, known=known)

    def _entry(self, record: Memory) -> Entry:
        recorded = time_text(record.recorded_at, "microseconds")
        entry = entry_of(record).cleaned().but(recorded=recorded)
        if isinstance(record, Lesson):
            return entry.but(drawer=holding(self._drawers.values(), entry))
        replaced: list[str] = []
        older: Memory | None = record
        while older and len(replaced) < _SUPERSEDED_LISTED:
            id = getattr(older, "supersedes", None)
            replaced += [self._files[id]] if id in self._files else []
            older = memory(self._state, id)
        return entry.but(supersedes=tuple(sorted({*replaced, *self._settled.get(record.id, [])})))

    def _change(self, note: Note) -> MirrorNoted | None:
        entry = note.known.entry
        if note.stage == DUE or entry.status == ERASED:
            return None
        if note.stage == RIVAL:
            return self._rival(note)
        now = entry
        if entry.kind == DRAWER:
            drawer = self._drawers.get(note.file)
            now = entry_of(drawer).cleaned() if drawer else entry.but(status=RETIRED)
            now = now.but(author=entry.author) if entry.active or drawer else entry
        elif record := self._standing.get(note.record) or memory(self._state, note.record):
            if (status := status_of(record)) != ACTIVE:
                now = entry.but(status=status) if entry.active else entry
            elif isinstance(record, Lesson) and record.text != entry.text:
                now = entry.but(status=ACTIVE, text=clean(record.text))
            elif not entry.active:
                now = entry.but(status=ACTIVE)
            elif isinstance(record, Decision) and {*record.shaken_by} - {*entry.shaken_by}:
                now = entry.but(shaken_by=tuple(sorted({*entry.shaken_by, *record.shaken_by})))
        return None if now == entry else noting(note, known=note.known.revised(now))

    def _rival(self, note: Note) -> MirrorNoted | None:
        """End a rival decision's wait, if its topic has been decided again or has come free."""
        entry, status = note.known.entry, SUPERSEDED
        in_force = self._state.occupant(Decision, entry.topic)
        if in_force is None:
            met = self._state.record(Decision, note.against or "")
            if not met or clean(met.choice) != entry.text:
                return noting(note, stage=DUE, against=None)
            status = RETIRED
        elif is_settled(note, in_force):
            self._settled.setdefault(in_force.id, []).append(note.file)
        else:
            winner = self._notes.get(self._files.get(in_force.id, ""))
            if not winner or note.file not in winner.known.entry.supersedes:
                return None
        known = note.known.revised(entry.but(status=status))
        return noting(note, stage=DONE, against=None, known=known)


def holding(layout: Iterable[Drawer], entry: Entry) -> tuple[str, ...]:
    """The names of the drawers that hold one of an entry's topics."""
    topics = {*map(phrase, entry.topics)}
    return tuple(sorted(each.name for each in layout if topics & {*map(phrase, each.holds)}))
