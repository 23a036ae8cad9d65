"""The stock curator: it merges near-duplicates, shares what is corroborated, and archives.

A pass reads each memory once and groups by hashing, so its cost is linear. It only proposes: the
board judges every action again as it is written, and refuses to put away what is protected.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from hashlib import blake2b
from typing import Any, NamedTuple

from pydantic import BaseModel

from blackboard import Board, Importance, MemoryAction, MemoryPolicy, Team, Wake

__all__ = ["Curation", "curate", "enrol"]

_MAX_TOPIC_CHARS = 256
_FILLERS = frozenset({"the", "also", "actually", "currently"})
_QUOTES = str.maketrans("‘’“”", "''\"\"")
_FULL_STOP = re.compile(r"(?:\.|(?<!\d)!|[。！।۔])+$")
_CONTRACTED = re.compile(r"\b(is|are|was|were|do|does|did|has|have|had|could|should|would)n't\b")
_ALIKE = (
    *("about", "value", "data", "source", "thread"),
    *("entities", "relations", "observed_at", "expires_at"),
)


class Curation(BaseModel, frozen=True):
    """What a pass did or would do. `id`, which undoes it, is None if nothing was written."""

    id: str | None
    counts: dict[str, int]
    actions: list[MemoryAction]


class _Note(NamedTuple):
    """The little that a pass keeps of each memory."""

    id: str
    agent: str
    topic: str
    score: float
    size: int
    protected: bool
    settled: bool
    """Whether it is neither disputed nor something that a person has brought back."""
    shareable: bool
    shared: bool
    twin: bytes
    """A hash that is equal for memories that may be merged."""
    claim: bytes
    """A hash that is equal for memories that corroborate each other."""
    supports: list[str]


def curate(board: Board, *, preview: bool = False) -> Curation:
    """Make one pass. With `preview`, write nothing and give what it would do, with reasons."""
    actions, id = _plan(board), None
    if not preview:
        done = set()
        for change in board.memory.apply(actions):
            id = change.curation
            done.add((change.action, change.memory))
        actions = [each for each in actions if (each.action, each.memory) in done]
    return Curation(id=id, counts=Counter(str(each.action) for each in actions), actions=actions)


def enrol(team: Team, *, every: float | timedelta | str = "1h", name: str = "curator") -> None:
    """Add the curator to a team, to make a pass this often."""

    @team.agent(every=every, name=name)
    def curator(wake: Wake) -> None:
        curate(wake.board)


def _wording(text: str) -> str:
    """The text less what cannot change its meaning; near-duplicates have the same wording.

    No measure of similarity knows a name or a negation in every language. So all but a few filler
    words must match, in order, with their signs, inner punctuation and inner capitals.
    """
    text = unicodedata.normalize("NFC", text).translate(_QUOTES).strip()
    words = _CONTRACTED.sub(r"\1 not", _FULL_STOP.sub("", text)).split()
    if words and words[0].lower() in _FILLERS and words[0].istitle():
        del words[0]
    words = [word for word in words if word not in _FILLERS]
    if words and words[0].isalpha() and words[0].istitle() and len(words[0]) > 2:
        words[0] = words[0].lower()
    return " ".join(words) or text


def _plan(board: Board) -> list[MemoryAction]:
    policy, actions, notes = board.memory.policy(), [], []
    for worth in board.memory.survey():
        it = worth.memory
        if it.status != "current":
            reason = worth.protected or f"it was merged into {it.merged_into}, since retracted"
            actions.append(MemoryAction(action="restore", memory=it, reason=reason))
        elif worth.fading:
            reason = f"confidence {it.confidence:g}, and unused since {worth.last_used_at:%Y-%m-%d}"
            actions.append(MemoryAction(action="archive", memory=it, reason=reason))
        else:
            notes.append(_note(worth, policy))
    notes.sort(key=lambda note: (not note.protected, -note.score))
    merges = list(_merges(notes))
    merged = {each.memory for each in merges}
    surplus = list(_surplus(board, [note for note in notes if note.id not in merged]))
    gone = merged | {each.memory for each in surplus}
    return [*actions, *_promotions(notes, gone, policy), *merges, *surplus]


def _note(worth: Importance, policy: MemoryPolicy) -> _Note:
    it = worth.memory
    words = _wording(it.text) if it.text else it.id
    # Another agent's answer or citation is independent evidence, which a merge would lose.
    witness = it.agent if it.about or it.supports or it.contradicts else None
    links = (witness, it.supports, it.contradicts, it.working and it.run, it.promoted_from)
    answers = it.about is not None and it.value is not None
    shared = it.topic == policy.shared_topic or it.topic.startswith(f"{policy.shared_topic}.")
    return _Note(
        *(it.id, it.agent, it.topic, worth.score, worth.size, bool(worth.protected)),
        settled=not (worth.disputed or worth.reprieved),
        shareable=it.confidence >= policy.fade_below and not (it.working or it.erased),
        shared=shared or bool(it.promoted_to or it.promoted_from),
        twin=_hashed(words, it.topic, sorted(it.tags), links, [getattr(it, n) for n in _ALIKE]),
        claim=_hashed(it.about, it.value) if answers else _hashed(words),
        supports=it.supports,
    )


def _hashed(*things: Any) -> bytes:
    text = json.dumps(things, sort_keys=True, default=str)
    return blake2b(text.encode(), digest_size=16).digest()


def _merges(best_first: list[_Note]) -> Iterator[MemoryAction]:
    kept: dict[bytes, str] = {}
    for note in best_first:
        into = kept.setdefault(note.twin, note.id)
        if into != note.id and note.settled and not (note.protected or note.shared):
            reason = f"says the same as {into}"
            yield MemoryAction(action="merge", memory=note.id, into=into, reason=reason)


def _promotions(
    best_first: list[_Note], gone: set[Any], policy: MemoryPolicy
) -> Iterator[MemoryAction]:
    claims, backers = defaultdict(list), defaultdict(set)
    for note in best_first:
        claims[note.claim].append(note)
        for id in note.supports if note.shareable else ():
            backers[id].add(note.agent)
    for same in claims.values():
        sure = [note for note in same if note.shareable]
        agents = {agent for note in sure for agent in (note.agent, *backers.get(note.id, ()))}
        if len(agents) < policy.corroborators or any(n.shared or not n.settled for n in same):
            continue
        best = next((note for note in sure if note.id not in gone), None)
        if best and len(topic := f"{policy.shared_topic}.{best.topic}") <= _MAX_TOPIC_CHARS:
            reason = f"corroborated by {', '.join(sorted(agents))}"
            yield MemoryAction(action="promote", memory=best.id, topic=topic, reason=reason)


def _surplus(board: Board, best_first: list[_Note]) -> Iterator[MemoryAction]:
    """Archive each agent's least important memories, until the rest fit or are all protected."""
    budgets = {budget.name: budget for budget in board.memory.budgets()}
    count: Counter[str] = Counter()
    size: Counter[str] = Counter()
    for note in best_first:
        count[note.agent] += 1
        size[note.agent] += note.size
        if note.protected or not (budget := budgets.get(note.agent) or budgets.get("*")):
            continue
        limits = (count, budget.max_count, "memories"), (size, budget.max_bytes, "bytes")
        if over := [
            f"{n} {unit}" for of, n, unit in limits if n is not None and of[note.agent] > n
        ]:
            reason = f"importance {note.score:g}, and {note.agent} is over its budget of {over[0]}"
            yield MemoryAction(action="archive", memory=note.id, reason=reason)
