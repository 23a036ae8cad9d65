"""Items to import, and the rule that stores each of them once.

Invariant: an item's id is a digest of what it says, never of who imports it or of its file's name.
A record keeps its id when it is reworded, retired or erased, so no later import brings it back.
"""

import json
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from blackboard.features.lessons.model import lessons
from blackboard.features.lessons.model.lessons import DRAFT, Lesson
from blackboard.features.mirror.model.document import flat
from blackboard.features.observations.model import Observation, observe
from blackboard.kernel.model.rules import Proposal, State

STORED, PRESENT, ACCEPTED = "stored", "already there", "accepted"
HEADING, BLANK, FRONT_MATTER = "heading", "blank", "front matter"
FOLLOWED, PASSED_OVER = "import followed", "passed over"
LESSON, ENTITY, OBSERVATION, RELATION = "lesson", "entity", "observation", "relation"
_STREAM = "intake"
"""Advanced by every import, so that two at once cannot both store an item."""


class Item(NamedTuple):
    """One record to be stored, and the lines of its file that it came from."""

    kind: str
    id: str
    fields: dict[str, Any]
    """The arguments of `lessons add`, or of `observe`."""
    lines: Sequence[int]
    masked: bool = False
    """Whether a secret in it was masked."""
    wider: str | None = None
    """For a subfolder's rule, the id that the same rule would have for the whole project."""


class Fate(NamedTuple):
    """What became of an item, or of a line."""

    became: str
    why: str = ""
    id: str | None = None


MARKUP = Fate(PASSED_OVER, "markup with no words")


def identity(kind: str, *parts: str) -> str:
    return sha256(json.dumps([kind, *map(flat, parts)]).encode()).hexdigest()[:20]


def lesson_identity(text: str, paths: Sequence[str]) -> str:
    return identity(LESSON, text, *sorted(paths))


def store(
    state: State, items: Sequence[Item], *, accept: bool, alike: Mapping[str, str]
) -> tuple[Proposal, list[Fate]]:
    """Store the items that the board lacks, and say what became of each item.

    `alike` maps the `lesson_identity` of each lesson on the board, as it now reads, to its id.
    """
    proposals, seen = [], dict[str, Fate]()
    fates = []
    for item in items:
        if earlier := seen.get(item.id) or seen.get(item.wider or ""):
            fates.append(Fate(PRESENT, id=earlier.id))
            continue
        if item.kind == LESSON:
            proposal, fate = _lesson(state, item, accept, alike)
        elif known := state.record(Observation, item.id):
            proposal, fate = Proposal(), _present(known, "current")
        else:
            proposal, fate = observe(state, items=[item.fields]), Fate(STORED, id=item.id)
        if fate.became == STORED:
            drafts = [proposal.drafts[0]._replace(id=item.id)]
            proposal = Proposal(drafts, rests_on=proposal.rests_on)
        if proposal.drafts:
            proposals.append(proposal)
        seen[item.id] = fate
        fates.append(fate)
    guard = [Proposal(advances=[_STREAM])] if proposals else []
    return Proposal.joined([*guard, *proposals]), fates


def _lesson(
    state: State, item: Item, accept: bool, alike: Mapping[str, str]
) -> tuple[Proposal, Fate]:
    same = alike.get(lesson_identity(item.fields["text"], item.fields["paths"]), item.id)
    if known := state.record(Lesson, item.id) or state.record(Lesson, same):
        if not accept or known.status != DRAFT or known.erased:
            return Proposal(), _present(known, DRAFT, lessons.ACTIVE)
        if known.edited_by and known.id != same:
            return Proposal(), Fate(PRESENT, "reworded on the board, so left a draft", known.id)
        return lessons.accept(state, id=known.id, expect=None), Fate(ACCEPTED, id=known.id)
    if item.wider and (known := state.record(Lesson, item.wider)):
        if accept and known.status == DRAFT and not (known.erased or known.edited_by):
            return Proposal(), Fate(PRESENT, "a draft for all folders, so left a draft", known.id)
        return Proposal(), _present(known, DRAFT, lessons.ACTIVE)
    added = lessons.add(
        state, evidence=(), from_file=True, tools=[], by_person=accept, **item.fields
    )
    return added, Fate(STORED, id=item.id)


def _present(record: Lesson | Observation, *usual: str) -> Fate:
    """The fate of an item that the board has. It names any status but the `usual` ones."""
    why = "erased" if record.erased else "" if record.status in usual else record.status
    return Fate(PRESENT, why, record.id)
