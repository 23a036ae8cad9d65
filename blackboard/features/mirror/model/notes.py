"""Notes: what a board knows of each file of a mirror folder, and whether a file is news to it.

A file's change is first noted as due, then made on the board, then noted as done. So a sync can be
killed anywhere, and the next one finishes its work. Notes never share a commit with other events,
which keeps the streams of lessons and decisions readable to the first release.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pydantic import Field

from blackboard.features.decisions.model import Decision
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.observations.model import Observation
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.quoting import byline, name, quoted, short
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from .entries import ERASED, Entry, Memory, Revision

MIRROR_STREAM = "mirror"
DUE, RIVAL, DONE = "due", "rival", "done"
UNKNOWN_AUTHOR = "unknown"


class Known(Frozen):
    """What is known of a file's content. It is erased with the record, hashes and name included."""

    entry: Entry = Field(default_factory=lambda: Entry(status="erased"))
    path: str = ""
    lineage: tuple[str, ...] = ()
    current: tuple[str, ...] = ()
    """The revisions that say what the board says."""
    seen: tuple[str, ...] = ()
    """Every revision that the board has held, or knows to be older."""
    commits: int = 0
    """How many commits had changed the file, if the board took it in by git's history."""
    clashing: tuple[str, ...] = ()
    """Revisions that were reported as clashes, and not taken in."""
    by: str = ""
    """Who made this revision, according to git. Empty if it was made on this board."""

    @property
    def revision(self) -> Revision:
        return Revision(self.entry, self.lineage)

    def at(self, revision: Revision) -> "Known":
        """What is known once this revision is the board's."""
        seen = tuple(dict.fromkeys([*self.seen, *revision.lineage]))
        entry, lineage, _ = revision
        return Known(entry=entry, path=self.path, lineage=lineage, current=lineage[-1:], seen=seen)

    def revised(self, entry: Entry) -> "Known":
        """What is known after a change on the board. It overrules any clash that was reported."""
        return self.at(Revision.after([*self.lineage, *self.current, *self.clashing], entry))


class Note(Record, kind="mirror_note"):
    """The board's side of one file. Only the latest note of a file is in a slot."""

    file: str = Field(description="The file's id, which is the same in every clone")
    record: str = Field(description="The record that it stands for, which may not exist yet")
    replaces: str | None = Field(default=None, description="Its record before a due change")
    stage: str = Field(default=DONE, description="due, done, or rival for a decision kept waiting")
    against: str | None = Field(default=None, description="The decision that a rival met in force")
    known: Known = Field(default_factory=Known, description="Its content")


class MirrorNoted(Payload, type="mirror.noted"):
    """All that the board knows of one file, in place of any earlier note of it."""

    BOOKKEEPING = True
    CONTENT = frozenset({"known"})
    RECORD = Note
    LINKS = ("file", "record", "replaces")

    file: str
    record: str
    replaces: str | None = None
    stage: str = DONE
    against: str | None = None
    author: str | None = None
    """Marks the record as this author's, from the repository."""
    reworded: bool = False
    editor: str | None = None
    """Who reworded it in the repository."""
    shaken_by: list[str] = Field(default_factory=list)
    """Flags a decision as resting on these, which another board has retracted or superseded."""
    known: Known = Field(default_factory=Known)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        for earlier in state.naming(Note, "file", self.file, 1):
            yield Change.to(earlier).moved(None)
        yield Change.new(Note, event, f"{self.stage}:")
        marks = self.author or self.reworded or self.shaken_by
        record = memory(state, self.record) if marks else None
        if record and may_touch(state, event, getattr(record, "topic", "lesson.edited")):
            fields: dict[str, object] = {"from_repository": self.author} if self.author else {}
            if self.reworded and isinstance(record, Lesson):
                fields["edited_by"] = self.editor or "the repository"
            if self.shaken_by and isinstance(record, Decision):
                fields["shaken_by"] = [*dict.fromkeys([*record.shaken_by, *self.shaken_by])]
            yield Change.to(record, **fields)


def noting(note: Note, **changes: object) -> MirrorNoted:
    """The event for a new note that is like this one, but for the changes."""
    kept = {each: getattr(note, each) for each in Note.model_fields.keys() - Record.model_fields}
    return MirrorNoted.model_validate(kept | changes)


def proposal(notes: Sequence[MirrorNoted]) -> Proposal:
    return Proposal([Draft(each) for each in notes], advances=[MIRROR_STREAM])


def memory(state: State, id: str | None) -> Memory | None:
    if id is None:
        return None
    return state.record(Lesson, id) or state.record(Decision, id) or state.record(Observation, id)


class GitStory(NamedTuple):
    """What git says of one file of a checkout or a commit."""

    committed: Sequence[str] = ()
    """The file's revisions in the commits that lead to the head, newest first."""
    uncommitted: bool = True
    authors: Sequence[str] = ()
    """The author of each of those commits. For an uncommitted file, only git's current user."""

    def author_of(self, found: Revision) -> str:
        known = found.hash in self.committed and not self.uncommitted
        at = self.committed.index(found.hash) if known else 0
        return self.authors[at] if self.authors else UNKNOWN_AUTHOR


Verdict = Literal["same", "old", "new", "clash"]


def plain_verdict(known: Known, found: Revision) -> Verdict | None:
    """How a file compares with the board, going by its list of revisions. None if unclear."""
    if known.entry.status == ERASED:
        return "same" if found.entry.status == ERASED else "old"
    if found.entry.status == ERASED:
        return "new"
    if found.hash in known.current:
        return "same"
    alike = found.entry.meaning() == known.entry.meaning()
    if found.hash in known.seen:
        return "same" if alike else None
    return "new" if alike or {*known.current}.intersection(found.lineage) else None


def verdict(known: Known, found: Revision, story: GitStory, synced: str | None) -> Verdict:
    """How a file compares with the board, going by git's history.

    This settles what `plain_verdict` cannot: a revert, a merge, or several edits by hand.
    `synced` is the revision that this checkout last had in common with the board.
    """
    follows = not {*known.current}.isdisjoint(story.committed)
    if found.hash in known.seen:
        undone = follows and len(story.committed) + story.uncommitted > known.commits
        return "new" if undone else "old"
    again = bool(known.clashing) and found.hash not in known.clashing
    if follows or (story.uncommitted and (again or synced in known.current)):
        return "new"
    return "clash" if known.entry.active or found.entry.active else "old"


def taken(known: Known, found: Revision, story: GitStory | None) -> Known:
    """What is known once a file has been taken in. An edit by hand is credited to its editor."""
    went_back = found.hash in known.seen
    now = known.revised(found.entry) if went_back else known.at(found)
    alike = known.current if found.entry.meaning() == known.entry.meaning() else ()
    by = story.author_of(found) if story else UNKNOWN_AUTHOR
    edited = len(found.lineage) > 1 or bool(known.lineage)
    author = by if edited else found.entry.author or by
    if found.by_hand and found.entry.active and author != (found.entry.author or UNKNOWN_AUTHOR):
        alike = (*alike, *now.current)
        now = now.revised(found.entry.but(author=author))
    committed = story.committed if story else ()
    return now.model_copy(
        update={
            "current": tuple(dict.fromkeys([*alike, found.hash, *now.current])),
            "seen": tuple(dict.fromkeys([*committed, *now.seen])),
            "by": by,
            "commits": len(committed) + bool(story and story.uncommitted),
        }
    )


def is_settled(rival: Note, in_force: Decision) -> bool:
    """Whether someone has decided again on this board since the rival came."""
    return in_force.id != rival.against and not in_force.from_repository


def rivalry(state: State, rival: Note, width: int = 300) -> str | None:
    """A rival decision's clash, in words. None if it is settled, or if the two agree."""
    entry = rival.known.entry
    ours = state.occupant(Decision, entry.topic) if entry.active else None
    if ours is None or is_settled(rival, ours) or ours.choice.split() == entry.text.split():
        return None
    because = f" because {quoted(entry.reason, width // 2)}" * bool(entry.reason)
    return (
        f"{name(entry.topic)} has rival decisions: {quoted(ours.choice, width)} "
        f"({byline(ours.agent, ours.from_repository)}; in force here) and "
        f"{quoted(entry.text, width)}{because} ({byline('', entry.author or UNKNOWN_AUTHOR)}). "
        f"To settle it, decide again with supersedes={short(ours.id)}."
    )
