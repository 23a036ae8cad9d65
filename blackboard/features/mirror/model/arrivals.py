"""The rules that make a board say what a file says. Once it does, they propose nothing."""

from collections.abc import Mapping
from datetime import datetime

from blackboard.common.errors import Invalid
from blackboard.features.decisions import model as decisions
from blackboard.features.decisions.model import Decision
from blackboard.features.lessons.model import drawers, lessons
from blackboard.features.lessons.model.drawers import MAX_DRAWERS, Drawer
from blackboard.features.lessons.model.lessons import Lesson
from blackboard.features.memory.model.lifecycle import MEMORY_STREAM, MemoryPinned, MemoryUnpinned
from blackboard.features.memory.model.provenance import retract
from blackboard.features.observations.model import Observation, observe
from blackboard.kernel.model.rules import Draft, Proposal, State

from .entries import ACTIVE, DECISION, DRAWER, FINDING, Entry, Memory, entry_of, status_of, value_of
from .notes import DUE, UNKNOWN_AUTHOR, Note, memory


def can_become(record: Memory | None, entry: Entry) -> bool:
    """Whether a record can be made to say this. Only a lesson's words can change in place."""
    if record is None or record.erased or status_of(record) != ACTIVE:
        return False
    free = ["text"] if isinstance(record, Lesson) else []
    free += [] if isinstance(record, Decision) else ["reason"]  # only the file holds it
    return entry_of(record).cleaned().substance(*free) == entry.substance(*free)


def arrive(state: State, note: Note, by_record: Mapping[str, Note]) -> Proposal:
    """Add or reword the record that a due note asks for. `close` ends the one it replaces."""
    entry = note.known.entry
    if entry.kind == DRAWER:
        return _drawer(state, entry)
    if not entry.active:
        return Proposal()
    if record := memory(state, note.record):
        if isinstance(record, Lesson) and record.status == ACTIVE and not record.erased:
            return _reworded(state, record, entry)
        return Proposal()
    if entry.kind == DECISION:
        made = _decision(state, note, by_record)
    elif entry.kind == FINDING:
        made = _finding(state, note)
    else:
        scope = {each: list(getattr(entry, each)) for each in ("paths", "tools", "topics")}
        fields = {"text": entry.text, "kind": entry.kind, "signature": entry.failure or None}
        made = lessons.add(state, evidence=[], by_person=True, **fields, **scope)
    drafts = [each._replace(id=note.record) for each in made.drafts[:1]] + [*made.drafts[1:]]
    return Proposal(drafts, advances=made.advances, rests_on=made.rests_on)


def outgoing(state: State, note: Note) -> Memory | None:
    """The record that a due note puts out of force, if it still stands."""
    record = memory(state, note.replaces)
    return record if record and status_of(record) == ACTIVE else None


def close(state: State, record: Memory, resting: list[Decision], by: str) -> Proposal:
    why = "Changed in the repository" + f" by {by}" * (by not in ("", UNKNOWN_AUTHOR))
    if isinstance(record, Lesson):
        return lessons.close(state, id=record.id, status=lessons.RETIRED, reason=why)
    if isinstance(record, Decision):
        return retract(record, why, resting)
    unpinned = MemoryUnpinned(memory=record.id, reason=why)
    return Proposal([Draft(unpinned, record.topic)], advances=[MEMORY_STREAM])


def _reworded(state: State, lesson: Lesson, entry: Entry) -> Proposal:
    if entry_of(lesson).cleaned().text == entry.text:
        return Proposal()
    return lessons.edit(state, id=lesson.id, text=entry.text, expect=lesson.version)


def _decision(state: State, note: Note, by_record: Mapping[str, Note]) -> Proposal:
    """Decide as the file says, unless it is a rival: one that ignores the decision in force."""
    entry = note.known.entry
    in_force = state.occupant(Decision, entry.topic)
    if in_force and in_force.id != note.replaces:
        other = by_record.get(in_force.id)
        leaving = other and other.stage == DUE and not other.known.entry.active
        if not (leaving or (other and other.file in entry.supersedes)):
            return Proposal()
    return decisions.decide(
        state,
        topic=entry.topic,
        choice=entry.text,
        reason=entry.reason,
        rejected=list(entry.rejected),
        because=[],
        supersedes=in_force.id if in_force else None,
    )


def _finding(state: State, note: Note) -> Proposal:
    entry = note.known.entry
    item = entry.model_dump(include={"topic", "text", "confidence", "tags", "entities"})
    item |= {"about": entry.about or None, "source": entry.source or None}
    item["value"] = value_of(entry.value)
    if entry.expires:
        now = state.now
        left = (datetime.fromisoformat(entry.expires) - now).total_seconds()
        if left <= 0:
            return Proposal()
        item |= {"observed_at": now, "valid_for": left}
    earlier = [each.record for file in entry.supersedes for each in _latest(state, file)]
    for id in filter(None, [note.replaces, *earlier]):
        if (old := state.record(Observation, id)) and old.status == "current":
            item.setdefault("supersedes", id)
    pinned = Draft(MemoryPinned(memory=note.record), entry.topic)
    return Proposal.joined([observe(state, items=[item]), Proposal([pinned])])


def _latest(state: State, file: str) -> list[Note]:
    return state.naming(Note, "file", file, 1)


def _drawer(state: State, entry: Entry) -> Proposal:
    layout = {each.name: each for each in drawers.in_force(state)}
    if entry.active:
        fields = entry.model_dump(include=Drawer.model_fields.keys() - {"about"})
        layout[entry.name] = Drawer(about=entry.text, **fields)
    else:
        layout.pop(entry.name, None)
    if len(layout) > MAX_DRAWERS:
        raise Invalid(f"There are more than {MAX_DRAWERS} drawers.", "Merge some of them.")
    return drawers.arrange(state, drawers=[each.model_dump() for each in layout.values()])
