"""Writing a board's changes to a checkout's mirror folder.

Invariant: a change is written in one checkout, and git takes it to the others. A second copy would
make git refuse a merge. A file that says what the board says is never rewritten.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from blackboard.common.errors import Invalid
from blackboard.features.mirror import queries
from blackboard.features.mirror.model import notes
from blackboard.features.mirror.model.entries import ERASED, Revision
from blackboard.features.mirror.model.notes import DUE, Known, Note
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import listing
from blackboard.kernel.model.secrets import REDACTED

from . import front_matter
from .folder import MAX_FILE_BYTES, Folder
from .git_history import GitHistory
from .last_sync import LastSync
from .terms import Terms


class FileWriter:
    def __init__(
        self, view: View, folder: Folder, git: GitHistory, terms: Terms, now: LastSync
    ) -> None:
        self._view, self._folder, self._git, self._terms, self._now = view, folder, git, terms, now
        self.written: list[str] = []
        self.waiting: list[str] = []
        """The names of the files that are behind the board, and were left so."""
        self.complete = True

    def write(
        self,
        held: Mapping[str, Note],
        names: Mapping[str, str],
        read: Mapping[str, Revision],
        copies: Sequence[tuple[str, str]],
        kept: Collection[str],
        to_stamp: Collection[str],
    ) -> None:
        """Write the files that are behind the board. Each argument names files by their ids.

        `held` has the board's notes, and `names` and `read` what the folder has. `copies` are
        further names of files. Those in `kept` are left alone, and those in `to_stamp` get their
        `id` and `revisions` written in.
        """
        behind = {}
        for file, note in held.items():
            known, found = note.known, read.get(file)
            if known.entry.status == ERASED:
                self._blank(note, names.get(file), found, [y for x, y in copies if x == file])
            elif note.stage == DUE or file in kept:
                continue
            elif found and notes.plain_verdict(known, found) == "same":
                self._now.synced[file] = known.current[0]
                if file in to_stamp and self._may_stamp():
                    self._put(file, names[file], known)
            # A new file for a closed record would only conflict with its copy on another branch.
            elif found or (known.entry.active and self._folder.is_free(known.path)):
                behind[file] = names.get(file, known.path)
        ours = {x: y for x, y in behind.items() if self._is_ours(held[x])}
        on_their_way = () if self._terms.force else self._on_their_way(ours, held, read)
        for file, name in behind.items():
            if file in ours and file not in on_their_way:
                self._put(file, name, held[file].known)
            else:
                self.waiting.append(name)

    def why_waiting(self) -> Iterator[str]:
        if self.waiting:
            yield (
                f"The board is ahead of this folder in {listing(self.waiting, 300)}. Another "
                "branch or worktree has those changes, and a merge will bring them. To write them "
                "here anyway, sync with --force."
            )

    def _may_stamp(self) -> bool:
        """Not in a commit, and not while git is at work, when a sync neither takes nor writes."""
        return self._folder.head == Folder.head and (self._terms.takes or self._terms.writes)

    def _is_ours(self, note: Note) -> bool:
        """Whether this checkout is the one to write a file's change in."""
        terms = self._terms
        if not terms.writes or terms.recorded_in is None:
            return terms.writes
        return queries.recorded_in(self._view, note) in terms.recorded_in

    def _on_their_way(
        self, names: Mapping[str, str], held: Mapping[str, Note], read: Mapping[str, Revision]
    ) -> set[str]:
        """The files that another branch or worktree has changed, and that a merge will bring."""
        elsewhere, coming, doubtful = self._git.elsewhere(names.values()), set(), {}
        for file, name in names.items():
            known, had = held[file].known, read[file].lineage if file in read else ()
            if had and elsewhere[name].intersection(known.current):
                coming.add(file)
            elif others := elsewhere[name].intersection(known.seen).difference(had):
                doubtful[file] = others
        stories = self._git.stories([names[file] for file in doubtful])
        return coming | {x for x in doubtful if doubtful[x] - {*stories[names[x]].committed}}

    def _put(self, file: str, name: str, known: Known) -> None:
        warnings = self._now.warnings
        try:
            data = front_matter.write(file, known.revision, self._folder.files.get(name))
            if len(data) > MAX_FILE_BYTES:
                raise Invalid(f"It is over {MAX_FILE_BYTES:,} bytes.", "Record a shorter one.")
            front_matter.read(data)
        except Invalid as error:
            warnings.append(f"{name} was not written. {error}")
            return
        try:
            if self._terms.marks:
                self._folder.mark()
            written = self._folder.write(name, data)
        except OSError as error:
            written = False
            warnings.append(f"{name} was not written: {error.strerror}.")
        if not written:
            self.complete = False
            return
        self.written.append(name)
        self._now.synced[file] = known.current[0]
        if REDACTED.encode() in data:
            warnings.append(f"{name} has {REDACTED} in place of what looks like a secret.")

    def _blank(
        self, note: Note, name: str | None, found: Revision | None, copies: list[str]
    ) -> None:
        """Put a file with no words, even in its name, in place of an erased record's."""
        if not self._terms.writes:
            return
        if note.erased and name and found and found.entry.status != ERASED:
            copies = [*copies, name]
            if self._folder.is_free(blank := f"erased-{note.file}.md"):
                self._folder.write(blank, front_matter.write(note.file, Known().revision))
                self.written.append(blank)
        for each in copies:
            self._folder.delete(each)
        if not note.erased and notes.memory(self._view, note.record):
            self._now.warnings.append(
                f"{note.record} was erased in another clone, so it is out of force here. "
                f"`blackboard erase {note.record}` removes its text from this board too."
            )
