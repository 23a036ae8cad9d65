"""Storing imported items, many to a commit. A load that is cut short can be run again."""

import re
from collections.abc import Iterator, Sequence

from blackboard.common.errors import Invalid
from blackboard.features.intake.model import items as model
from blackboard.features.intake.model.items import LESSON, Fate, Item
from blackboard.features.lessons.briefing import rule_line
from blackboard.features.lessons.model.lessons import (
    DRAFT,
    GENERAL,
    REJECTED,
    RETIRED,
    SCOPED,
    Lesson,
)
from blackboard.features.lessons.verbs.lessons import LessonVerbs
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.features.topics.model.schemas import Schemas
from blackboard.kernel.model.briefing import size_of
from blackboard.kernel.model.rules import Proposal, State
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs
from blackboard.kernel.write.writer import Command

_CHUNK_ITEMS, _CHUNK_CHARS = 500, 150_000
_SENT_ITEMS, _SENT_CHARS = 10_000, 2_000_000
_ID = re.compile("[0-9a-f]{20}")
_RULE_FIELDS = {"text", "paths", "topics"}


def load(board: Verbs, items: Sequence[Item], *, accept: bool) -> list[Fate]:
    """Store the items, and say what became of each, in order."""
    session = board._session
    if not session.remote:
        _check(session, items)
        return _store(session, items, accept)
    pieces = [*_chunks(items, _SENT_ITEMS, _SENT_CHARS)]
    for piece in pieces[1:]:  # check all before storing any; `store_sent` checks the first
        check_sent(session, piece)
    return [fate for piece in pieces for fate in store_sent(session, piece, accept)]


def always_on(board: Verbs, fates: Sequence[Fate]) -> list[int]:
    """The size in a briefing of each rule that always loads, counting this import's drafts."""
    return rule_sizes(board._session, {fate.id for fate in fates if fate.id})


@internal()
def check_sent(session: Session, items: list[Item]) -> None:
    """Check a thin client's items again on the server, which cannot trust its clients."""
    for item in items:
        is_rule = item.kind == LESSON
        (LessonVerbs.add if is_rule else ObservationVerbs.observe).checked(item.fields)
        if not _ID.fullmatch(item.id) or (is_rule and item.fields.keys() != _RULE_FIELDS):
            raise Invalid(
                "An item is not as `memory import` makes it.",
                "Upgrade agent-blackboard on whichever side is older.",
            )
    _check(session, items)


@internal(writes=True)
def store_sent(session: Session, items: list[Item], accept: bool) -> list[Fate]:
    check_sent(session, items)
    return _store(session, items, accept)


@internal()
def rule_sizes(session: Session, ours: set[str]) -> list[int]:
    view = session.view()
    drafts = [each for each in view.filed(Lesson, DRAFT) if each.id in ours]
    rules = [*view.filed(Lesson, GENERAL), *(x for x in drafts if not (x.paths or x.topics))]
    if ours.isdisjoint(each.id for each in rules):
        return []
    return [size_of(f"\n{rule_line(each)}") for each in rules if each.text]


def _check(session: Session, items: Sequence[Item]) -> None:
    if schemas := Schemas(session.view()):
        for item in items:
            if item.kind != LESSON:
                schemas.check(item.fields["topic"], item.fields.get("data", {}))


def _store(session: Session, items: Sequence[Item], accept: bool) -> list[Fate]:
    alike = _lessons(session.view()) if any(item.kind == LESSON for item in items) else {}
    chunks = _chunks(items, _CHUNK_ITEMS, _CHUNK_CHARS)
    return [fate for chunk in chunks for fate in _write(session, chunk, accept, alike)]


def _lessons(state: State) -> dict[str, str]:
    """The board's lessons by their words, to find those added by hand or through the mirror."""
    return {
        model.lesson_identity(each.text, each.paths): each.id
        for slot in (REJECTED, RETIRED, DRAFT, SCOPED, GENERAL)
        for each in state.filed(Lesson, slot)
        if not (each.tools or each.signature)
    }


def _write(session: Session, chunk: list[Item], accept: bool, alike: dict[str, str]) -> list[Fate]:
    fates: list[Fate] = []

    def rule(state: State) -> Proposal:
        proposal, fates[:] = model.store(state, chunk, accept=accept, alike=alike)
        return proposal

    session.write(Command("memory.import", {}, rule))
    return fates


def _chunks(items: Sequence[Item], most: int, chars: int) -> Iterator[list[Item]]:
    chunk: list[Item] = []
    size = 0
    for item in items:
        weight = len(repr(item.fields))
        if chunk and (len(chunk) == most or size + weight > chars):
            yield chunk
            chunk, size = [], 0
        chunk.append(item)
        size += weight
    if chunk:
        yield chunk
