"""Importing another tracker's tasks. All are checked before the first is written."""

from functools import partial
from itertools import count
from typing import NamedTuple

from blackboard.common.errors import Invalid
from blackboard.features.observations.model import Observation, observe
from blackboard.features.tasks.model.dates import ON_HOLD
from blackboard.features.tasks.model.events import TaskAdded
from blackboard.features.tasks.model.imports import Backlog, Export, imported_id
from blackboard.features.tasks.model.reimports import Reimport
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries import lists
from blackboard.features.tasks.queries.standings import UNFINISHED
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal, State, require
from blackboard.kernel.model.values import Name, plain_json
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs
from blackboard.kernel.write.writer import Command

MEMORY_TOPIC = "beads.memories"
_EVENTS_PER_COMMIT = 500
_MEMORIES_PER_COMMIT = 50


class Loaded(NamedTuple):
    added: int
    present: int
    updated: int
    on_hold: int
    deleted: int
    memories: int
    memories_present: int
    other_lines: int
    dropped_links: list[tuple[str, str]]
    circular_links: list[tuple[str, str]]
    not_updated: dict[str, list[str]]
    not_in_file: list[str]


def load(board: Verbs, export: Export, *, source: str, skip_missing: bool) -> Loaded:
    session = board._session
    if not session.remote:
        return _load(session, export, source, skip_missing)
    try:
        return load_sent(session, export, source, skip_missing)
    except Invalid as error:
        if not error.message.startswith("This call is"):  # too large
            raise
        hint = "Nothing was imported. Run this on the server's host, with the board's own location."
        raise Invalid(error.message, hint) from None


@internal(writes=True)
def load_sent(session: Session, export: Export, source: Name, skip_missing: bool) -> Loaded:
    """A thin client's import. The server checks the tasks again, since it cannot trust clients."""
    for task in export.tasks:
        try:
            TaskAdded.model_validate(plain_json(task.fields))
        except ValueError:
            raise Invalid(
                f"The issue {task.name[:100]!r} has fields that no task can have.",
                "Upgrade agent-blackboard on whichever side is older.",
            ) from None
    return _load(session, export, source, skip_missing)


def _load(session: Session, export: Export, source: str, skip_missing: bool) -> Loaded:
    view = session.view()
    backlog = Backlog(view, source, export, skip_missing)
    new = {id: None for id in backlog.tasks if not view.record(Task, id)}
    added = sum(
        _written(session, partial(backlog.add, ids=ids), "task.added")
        for ids in backlog.chunks(list(new), _EVENTS_PER_COMMIT)
    )
    view = session.view()
    again = Reimport(backlog, lambda task: require(view.at(task.position), Task, task.id))
    known = dict.fromkeys([*backlog.tasks, *backlog.children, *backlog.deleted])
    for ids in backlog.chunks([id for id in known if id not in new], _EVENTS_PER_COMMIT):
        session.write(Command("tasks.import", {}, partial(again.update, ids=ids)))
    pairs, memories = list(export.memories.items()), 0
    for start in range(0, len(pairs), _MEMORIES_PER_COMMIT):
        some = pairs[start : start + _MEMORIES_PER_COMMIT]
        rule = partial(_remember, source=source, memories=some)
        memories += _written(session, rule, "observation.recorded")
    return Loaded(
        added=added,
        present=len(export.tasks) - added,
        updated=len(again.changed),
        on_hold=sum(item.not_before == ON_HOLD for item in backlog.tasks.values()),
        deleted=len(export.deleted),
        memories=memories,
        memories_present=len(pairs) - memories,
        other_lines=export.other_lines,
        dropped_links=backlog.dropped,
        circular_links=backlog.circular,
        not_updated=again.kept,
        not_in_file=_absent(view, source, backlog),
    )


def _absent(view: View, source: str, backlog: Backlog) -> list[str]:
    """The old ids of the source's unfinished tasks that the file does not have."""
    unfinished = lists.listed(view, UNFINISHED, None, None, ())
    return [
        old
        for task in unfinished.first(view.position)
        if task.id not in backlog.listed
        and (old := task._old_id())
        and task.id == imported_id(source, old)
    ]


def _written(session: Session, rule: partial[Proposal], type: str) -> int:
    """Run a rule, and count the events of this type that it wrote."""
    if not (done := session.write(Command("tasks.import", {}, rule))):
        return 0
    events = session.after(done).events_at(range(done.first, done.last + 1))
    return sum(event.type == type for event in events)


def _remember(state: State, source: str, memories: list[tuple[str, str]]) -> Proposal:
    """Store each memory once. A new wording supersedes the last, and an erased one stays away."""
    proposals = [Proposal(advances=[f"import:{imported_id(source, '')}"])]
    for key, text in memories:
        earlier: list[Observation] = []
        for number in count():
            id = imported_id(source, f"memory\n{key}\n{number}")
            if not (found := state.record(Observation, id)):
                break
            earlier.append(found)
        if all(each.text not in (text, "") for each in earlier):
            item = {"topic": MEMORY_TOPIC, "text": text, "source": source}
            if earlier and not earlier[-1].superseded_by:
                item["supersedes"] = earlier[-1].id
            made = observe(state, items=[item])
            drafts = [each._replace(id=id) for each in made.drafts]
            proposals.append(Proposal(drafts, advances=made.advances, rests_on=made.rests_on))
    return Proposal.joined(proposals)
