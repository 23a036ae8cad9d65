"""A folder sync's writes to the board: notes, and the changes that due notes ask for."""

from collections.abc import Callable, Iterable, Sequence

from blackboard.common.errors import Conflict, Denied, Invalid, NotFound
from blackboard.features.decisions.model import Decision
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.mirror import queries
from blackboard.features.mirror.model import arrivals, entries, notes
from blackboard.features.mirror.model.departures import Departures
from blackboard.features.mirror.model.notes import DONE, DUE, RIVAL, MirrorNoted, Note
from blackboard.features.mirror.model.outcome import MirrorSync
from blackboard.features.observations.model import resting_on
from blackboard.kernel.index.view import View
from blackboard.kernel.model import erasure
from blackboard.kernel.model.overlay import Overlay
from blackboard.kernel.model.rules import Proposal, State
from blackboard.kernel.write import erasures
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session, command

_PER_COMMIT = 100
_REFUSALS = (Invalid, Conflict, Denied, NotFound)


class Outdated(Exception):
    """Another sync has written notes since these were read, so the sync must start again."""


class Ledger:
    """The board's side of a folder sync. `notes` has the latest note of each file, by its id."""

    def __init__(self, session: Session, done: MirrorSync) -> None:
        self._session, self._done = session.outside_runs(), done
        self.notes = queries.notes(session.view())
        self.refused: dict[str, str] = {}
        """For each file whose change the board will not take, why."""
        self.as_of: list[int | None] = []
        """The board's last changes, when the notes were last found to be complete."""

    def settle(self) -> None:
        """Make the changes that are due, and note the board's own, until neither is left."""
        while True:
            self._apply_due()
            view = self._session.view()
            standing = list(queries.standing(view))
            if self._erase_copies(view, {each.id for each in standing}):
                continue
            if not self.write(Departures(view, self.notes, standing)):
                self.as_of = queries.last_changes(view)
                return

    def write(self, noted: Iterable[MirrorNoted]) -> bool:
        """Write notes, and say whether there were any."""
        every = list(noted)
        for start in range(0, len(every), _PER_COMMIT):
            self._write_batch(every[start : start + _PER_COMMIT])
        return bool(every)

    def _write_batch(self, batch: list[MirrorNoted]) -> None:
        def rule(view: View) -> Proposal:
            self._check_current(view, [each.file for each in batch])
            return notes.proposal(batch)

        accepted = self._session.write(command("mirror", rule, None))
        assert accepted is not None
        made = self._session.view().records_at(Note, range(accepted.first, accepted.last + 1))
        self.notes.update({each.file: each for each in made})

    def _check_current(self, view: View, files: Sequence[str]) -> None:
        for file in files:
            read = [self.notes[file]] if file in self.notes else []
            if view.naming(Note, "file", file, 1) != read:
                raise Outdated

    def _erase_copies(self, view: View, standing: set[str]) -> bool:
        """Erase the notes of one erased record, and say whether there was such a record.

        They are left behind when the first release erases the record, since it knows no notes.
        """
        for note in self.notes.values():
            if note.erased or note.record in standing:
                continue
            if (record := notes.memory(view, note.record)) and record.erased:
                ids, why = queries.notes_about(view, record.id), "Its record was erased"
                erasing = erasure.erase(record=note.id, events=ids, reason=why)
                self._session.write(command("mirror", lambda _, it=erasing: it, None))
                erasures.finish(self._session)
                self.notes = queries.notes(self._session.view())
                return True
        return False

    def _apply_due(self) -> None:
        """Carry out the due notes. Records are closed last, so that new ones can supersede them."""
        due = [x for x in self.notes.values() if x.stage == DUE and x.file not in self.refused]
        if not due:
            return
        by_record = {each.record: each for each in self.notes.values()}

        def arrive(state: State, note: Note) -> Proposal:
            return arrivals.arrive(state, note, by_record)

        for step in (arrive, _leave):
            due = [each for each in due if each.file not in self.refused]
            for start in range(0, len(due), _PER_COMMIT):
                self._commit(step, due[start : start + _PER_COMMIT])
        view = self._session.view()
        self.write(self._finished(view, each) for each in due if each.file not in self.refused)

    def _commit(self, step: Callable[[State, Note], Proposal], batch: list[Note]) -> None:
        """Take a step for many notes in one commit, or one by one if the board refuses that."""

        def rule(view: View) -> Proposal:
            self._check_current(view, [each.file for each in batch])
            state, proposals = Overlay(view), list[Proposal]()
            for note in batch:
                proposals.append(step(state, note))
                for draft in proposals[-1].drafts:
                    state.apply(draft, draft.id or new_id(), self._session.author.agent, "", None)
            whole = Proposal.joined(proposals)
            # A stream of its own makes two hosts take turns, and holds nothing but these commits.
            advances = [f"{notes.MIRROR_STREAM}:arrivals", *whole.advances]
            return Proposal(whole.drafts, advances=advances, rests_on=whole.rests_on)

        try:
            self._session.write(command("mirror", rule, None))
        except _REFUSALS as error:
            if len(batch) == 1:
                self.refused[batch[0].file] = str(error)
            else:
                for note in batch:
                    self._commit(step, [note])

    def _finished(self, view: View, note: Note) -> MirrorNoted:
        """The note that follows a due one. It also adds the change to the sync's report."""
        entry, record = note.known.entry, notes.memory(view, note.record)
        fields: dict[str, object] = {"stage": DONE, "replaces": None}
        done, made = self._done, bool(record and record.position > note.position)
        if not entry.active:
            if record and note.replaces and not _is_confirmed(view, record):
                done.removed.append(entry.line or entries.entry_of(record).cleaned().line)
        elif entry.kind == entries.DECISION and not record:
            met = view.occupant(Decision, entry.topic)
            fields |= {"stage": RIVAL, "against": met and met.id}
        elif made:
            fields["author"] = entry.author or notes.UNKNOWN_AUTHOR
            (done.changed if note.replaces else done.added).append(entry.line)
        elif isinstance(record, Lesson) and record.text != _text_when_noted(view, note):
            by = note.known.by
            fields |= {"reworded": True, "editor": None if by == notes.UNKNOWN_AUTHOR else by}
            done.changed.append(entry.line)
        elif entry.kind == entries.DRAWER:
            (done.changed if len(note.known.lineage) > 1 else done.added).append(entry.line)
        if isinstance(record, Decision) and {*entry.shaken_by} - {*record.shaken_by}:
            fields["shaken_by"] = list(entry.shaken_by)
        return notes.noting(note, **fields)


def _leave(state: State, note: Note) -> Proposal:
    if (record := arrivals.outgoing(state, note)) is None:
        return Proposal()
    resting = resting_on(state, record) if isinstance(record, Decision) else []
    return arrivals.close(state, record, resting, note.known.by)


def _is_confirmed(view: View, record: entries.Memory) -> bool:
    """Whether a decision gave way only to another with the same choice."""
    if not isinstance(record, Decision):
        return False
    successor = view.record(Decision, record.superseded_by or "")
    return successor is not None and successor.choice.split() == record.choice.split()


def _text_when_noted(view: View, note: Note) -> str | None:
    lesson = view.at(note.position).record(Lesson, note.record)
    return lesson.text if lesson else None
