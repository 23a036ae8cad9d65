"""Syncing a board with one copy of a mirror folder: note its changes, take in the files', write.

A file that cannot be used is named and left alone, and the rest go on.
"""

from collections.abc import Iterator
from contextlib import suppress

from blackboard.common.errors import Invalid, Unavailable
from blackboard.features.lessons.model import drawers
from blackboard.features.mirror.model import arrivals, entries, notes
from blackboard.features.mirror.model.departures import NAMED_ID_CHARS, holding
from blackboard.features.mirror.model.document import REFUSED
from blackboard.features.mirror.model.entries import ERASED, Entry, Revision
from blackboard.features.mirror.model.notes import DUE, GitStory, Known, MirrorNoted, Verdict
from blackboard.features.mirror.model.outcome import MirrorSync
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import name as shown
from blackboard.kernel.model.quoting import quoted, visible
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session

from . import front_matter
from .folder import Folder
from .folder_writing import FileWriter
from .front_matter import RecordFile
from .git_history import GitHistory
from .last_sync import LastSync
from .ledger import Ledger, Outdated
from .terms import Terms

_ATTEMPTS = 20
_BUSY = "This checkout's files were left out, since git is at work here. Sync when it has finished."


def sync(
    session: Session, folder: Folder, last: LastSync, terms: Terms, done: MirrorSync
) -> LastSync:
    """Add what was done to `done`, and give what to remember of this copy."""
    for _ in range(_ATTEMPTS):
        with suppress(Outdated):
            return _FolderSync(session, folder, last, terms, done).run()
    raise Unavailable("Other syncs kept getting in first.", "Nothing is lost. Sync again.")


class _FolderSync:
    def __init__(
        self, session: Session, folder: Folder, last: LastSync, terms: Terms, done: MirrorSync
    ) -> None:
        self._session, self._folder, self._terms, self._done = session, folder, terms, done
        self._now = LastSync(synced=dict(last.synced), marked=folder.is_marked)
        self._ledger, self._git = Ledger(session, done), GitHistory(folder)
        self._names: dict[str, str] = {}
        """The name of each file that could be read, by its id."""
        self._found: dict[str, Revision] = {}
        """The revision in each of those files."""
        self._copies: list[tuple[str, str]] = []
        """The id and the name of each file that is only a copy of one of those."""
        self._unmarked: set[str] = set()
        """The names of the files that do not say that they are records."""
        self._clashing: set[str] = set()
        self._proposed: list[str] = []
        """Files that are news to the board, in a copy that it does not take from."""
        self._to_stamp: set[str] = set()
        """Files that need `id` and `revisions` written in, so that later changes are recognised."""
        self._complete = True

    def run(self) -> LastSync:
        ledger, now, terms = self._ledger, self._now, self._terms
        self._folder.sweep()
        ledger.settle()
        self._identify(self._read())
        if ledger.write(self._news(self._session.view())):
            ledger.settle()
        writer = FileWriter(self._session.view(), self._folder, self._git, terms, now)
        kept = {*self._clashing, *self._proposed}
        writer.write(ledger.notes, self._names, self._found, self._copies, kept, self._to_stamp)
        self._done.written += writer.written
        for file, why in ledger.refused.items():
            self._refuse(ledger.notes[file].known.path, why)
        now.differs = bool(self._proposed or writer.waiting)
        if terms.asked and terms.writes:
            self._done.warnings += [*self._proposals(), *writer.why_waiting()]
        elif terms.asked and now.differs:
            self._done.warnings.append(_BUSY)
        if self._complete and writer.complete and not ledger.refused:
            digest = self._folder.digest()
            now.taken, now.folder = digest * terms.takes, digest * terms.writes
        now.board = ledger.as_of
        return now

    def _proposals(self) -> Iterator[str]:
        for file in self._proposed:
            yield visible(f"Proposed: {self._names[file]} says {_said(self._found[file].entry)}.")
        if self._proposed:
            yield (
                f"The board takes in a proposal once it is on {shown(self._terms.branch)}. "
                "To make it binding for every agent now, sync with --force."
            )

    def _refuse(self, name: str, why: object) -> None:
        self._now.warnings.append(visible(f"{REFUSED} {name}. {why}"))

    def _read(self) -> dict[str, RecordFile]:
        read = {}
        for name, why in sorted(self._folder.unread.items()):
            self._refuse(name, why)
        for name, raw in sorted(self._folder.files.items()):
            try:
                read[name] = found = front_matter.read(raw)
            except Invalid as error:
                self._refuse(name, error)
                continue
            if not found.marked:
                self._unmarked.add(name)
            if found.ignored:
                keys = ", ".join(map(shown, found.ignored))
                self._now.warnings.append(f"{name} has keys that the board does not use: {keys}.")
            if found.holds_secret:
                said = "seems to hold a secret, which the board left out. Take it out of the file."
                self._now.warnings.append(f"{name} {said}")
        return _filed_in_drawers(self._session.view(), read)

    def _identify(self, read: dict[str, RecordFile]) -> None:
        """Give each file an id.

        A file that holds no id gets a digest of its name. But if it says exactly what a missing
        file said, it is taken to be that file, renamed.
        """
        held = self._ledger.notes
        moved = {
            hash: note.file
            for note in held.values()
            if note.known.path not in self._folder.files
            for hash in note.known.current
        }

        def precedence(name: str) -> tuple[bool, bool]:
            """If files share an id, an erased one gets it, or else the one named after it."""
            id, revision, *_ = read[name]
            return revision.entry.status != ERASED, (id or "")[-NAMED_ID_CHARS:] not in name

        for name in sorted(read, key=precedence):
            id, revision, *_ = read[name]
            by_name = entries.digest(name)
            file = id if id and by_name not in held else by_name
            if not id and by_name not in held and revision.hash in moved:
                file = moved.pop(revision.hash)
                self._to_stamp.add(file)
            if first := self._found.get(file):
                if first.entry.status == ERASED or not revision.by_hand or first == revision:
                    self._copies.append((file, name))
                    continue
                file = by_name  # a person began from a copy of another file
                self._to_stamp.add(file)
            self._names[file], self._found[file] = name, revision

    def _news(self, view: View) -> list[MirrorNoted]:
        """A note for each file that is newer than what the board has, or that clashes with it."""
        held = self._ledger.notes
        verdicts: dict[str, Verdict | None] = {
            file: notes.plain_verdict(held[file].known, found) if file in held else "new"
            for file, found in sorted(self._found.items(), key=self._age)
        }
        doubtful = [
            self._names[file]
            for file, verdict in verdicts.items()
            if verdict is None or (verdict == "new" and (file in held or self._found[file].by_hand))
        ]
        stories = self._git.stories(doubtful)
        every = [*(x.entry for x in self._found.values()), *(x.known.entry for x in held.values())]
        superseded = {file for entry in every for file in entry.supersedes}
        news = []
        for file, verdict in verdicts.items():
            found, story = self._found[file], stories.get(self._names[file])
            if verdict is None and story:
                verdict = notes.verdict(held[file].known, found, story, self._now.synced.get(file))
            if verdict == "clash" and self._terms.behind and story and not story.uncommitted:
                continue
            if verdict in ("new", "clash") and not self._terms.takes:
                self._proposed.append(file)
            elif verdict == "new" and self._is_stray(file, story):
                self._complete = False  # a commit changes no file, so the next sync must look
                self._now.warnings.append(
                    f"{self._names[file]} is not committed and has no `kind`, so it was left out. "
                    "If it is a rule, commit it or add `kind: rule`. If not, move it elsewhere."
                )
            elif verdict == "new":
                news.append(self._taken(view, file, story, file in superseded))
            elif verdict == "clash":
                news += self._clash(file)
        return news

    def _age(self, found: tuple[str, Revision]) -> tuple[bool, str, str]:
        """A key that sorts files oldest first. Those with no `recorded` come last, by name."""
        file, recorded = found[0], found[1].entry.recorded
        return not recorded, recorded, self._names[file]

    def _is_stray(self, file: str, story: GitStory | None) -> bool:
        """Whether nothing shows that a new file is meant as a rule, and not as someone's notes."""
        unmarked = file not in self._ledger.notes and self._names[file] in self._unmarked
        return unmarked and not self._terms.force and bool(story and story.uncommitted)

    def _taken(self, view: View, file: str, story: GitStory | None, gone: bool) -> MirrorNoted:
        """The note that takes a file in. `gone` says that another file supersedes it."""
        note, found = self._ledger.notes.get(file), self._found[file]
        known = notes.taken(note.known if note else Known(), found, story)
        known = known.model_copy(update={"path": self._names[file]})
        if note is None:
            if gone and found.entry.active:
                known = known.revised(found.entry.but(status=entries.SUPERSEDED))
            record = new_id() if view.event(file) else file
            stage = DUE if known.entry.active else notes.DONE
            return MirrorNoted(file=file, record=record, stage=stage, known=known)
        if story and story.uncommitted and found.by_hand:
            self._to_stamp.add(file)
        old = notes.memory(view, note.record) or notes.memory(view, note.replaces)
        standing = old.id if old and entries.status_of(old) == entries.ACTIVE else None
        if not found.entry.active:
            record, replaces = old.id if old else note.record, standing
        elif old and arrivals.can_become(old, found.entry):
            record, replaces = old.id, None
        else:
            record, replaces = new_id() if old else note.record, standing
        return MirrorNoted(file=file, record=record, replaces=replaces, stage=DUE, known=known)

    def _clash(self, file: str) -> list[MirrorNoted]:
        note, found = self._ledger.notes[file], self._found[file]
        self._clashing.add(file)
        self._now.clashes.append(
            f"{self._names[file]} says {_said(found.entry)}, and the board says "
            f"{_said(note.known.entry)}. Edit the file again to keep its side, or delete it."
        )
        if found.hash in note.known.clashing:
            return []
        known = note.known.model_copy(update={"clashing": (*note.known.clashing, found.hash)})
        return [notes.noting(note, known=known)]


def _filed_in_drawers(view: View, read: dict[str, RecordFile]) -> dict[str, RecordFile]:
    """Where a person has named a drawer in a lesson's file, add a topic that the drawer holds."""
    holds = {each.name: each.holds for each in drawers.in_force(view)}
    here = [each.revision.entry for each in read.values()]
    holds |= {x.name: list(x.holds) for x in here if x.kind == entries.DRAWER and x.active}
    layout = [drawers.Drawer(name=name, holds=held) for name, held in holds.items()]
    filed = dict(read)
    for name, found in read.items():
        entry, lineage, by_hand = found.revision
        if by_hand and (unmet := sorted({*entry.drawer} - {*holding(layout, entry)})):
            added = [(holds.get(drawer) or [drawer])[0] for drawer in unmet]
            entry = entry.but(topics=tuple(dict.fromkeys([*entry.topics, *added])))
            revision = Revision.after(lineage[:-1], entry)._replace(by_hand=True)
            filed[name] = found._replace(revision=revision)
    return filed


def _said(entry: Entry) -> str:
    return quoted(entry.line) + f" ({entry.status})" * (not entry.active)
