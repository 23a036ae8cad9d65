"""Observations, which say what an agent saw and how sure it is, and users' own events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, cast

from pydantic import AwareDatetime, ConfigDict, Field

from blackboard.common.errors import Conflict
from blackboard.features.topics.model.schemas import TOPICS_STREAM, Schemas
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import (
    Change,
    Draft,
    Payload,
    Proposal,
    Stamp,
    State,
    require,
)
from blackboard.kernel.model.values import topic_under

DEFAULT_CONFIDENCE = 0.7
SUPERSEDED = "superseded"
GROUNDS_STREAM = "grounds"
"""Advanced by retractions and by decisions with a `because`, so that the two cannot race.

A commit that supersedes an observation rests on it, for the same reason.
"""
_NAMED = 10
_LINKS = frozenset({"supports", "contradicts", "supersedes"})


class Observation(Record, kind="observation"):
    """Something that an agent saw or found out."""

    topic: str = Field(description="The dotted name that it is filed under")
    text: str = Field(default="", description="What was observed")
    confidence: float = Field(description="How sure its author is, from 0 to 1")
    about: str | None = Field(default=None, description="The question that it answers")
    value: Any = Field(default=None, description="Its answer to that question")
    tags: list[str] = Field(default_factory=list, description="Labels")
    data: dict[str, Any] = Field(default_factory=dict, description="The writer's own data")
    source: str | None = Field(default=None, description="Who or what said it")
    thread: str | None = Field(default=None, description="The sequence that it belongs to")
    observed_at: datetime | None = Field(default=None, description="When it was seen, if stated")
    valid_for: timedelta | None = Field(default=None, description="How long it holds")
    expires_at: datetime | None = Field(default=None, description="When it stops holding")
    entities: list[str] = Field(default_factory=list, description="Things that it is about")
    relations: list[list[str]] = Field(
        default_factory=list, description="Triples that it states: subject, relation, object"
    )
    supports: list[str] = Field(default_factory=list, description="Records that it agrees with")
    contradicts: list[str] = Field(default_factory=list, description="Records that it disputes")
    supersedes: str | None = Field(default=None, description="The observation that it replaces")
    superseded_by: str | None = Field(default=None, description="The observation that replaced it")
    working: bool = Field(default=False, description="Whether it expires when its run ends")
    pinned: bool = Field(default=False, description="Whether it is kept from being archived")
    merged_into: str | None = Field(default=None, description="The observation kept in its place")
    promoted_from: str | None = Field(
        default=None, description="The observation that it is a shared copy of"
    )
    promoted_to: str | None = Field(default=None, description="Its copy on a shared topic")
    status: str = Field(
        default="current",
        description="current, superseded, retracted, expired, archived, merged or withdrawn",
    )
    from_repository: str | None = Field(
        default=None, description="Its original author, if it came from the repository's mirror"
    )

    def _as_of(self, now: datetime) -> Self:
        over = self.status == "current" and self.expires_at is not None and self.expires_at <= now
        return self.model_copy(update={"status": "expired"}) if over else self


class ObservationRecorded(Payload, type="observation.recorded"):
    """Something that an agent saw."""

    # Bulk loads make millions of these, so defaults are not validated each time.
    model_config = ConfigDict(validate_default=False)

    CONTENT = frozenset({"text", "value", "tags", "data", "source", "entities", "relations"})
    RECORD = Observation
    LINKS = ("about", "supports", "contradicts", "supersedes")

    text: str = ""
    confidence: float
    about: str | None = None
    value: Any = None
    tags: tuple[str, ...] = ()
    data: dict[str, Any] = Field(default_factory=dict)
    source: str | None = None
    thread: str | None = None
    observed_at: AwareDatetime | None = None
    valid_for: float | None = None
    entities: tuple[str, ...] = ()
    relations: tuple[list[str], ...] = ()
    supports: tuple[str, ...] = ()
    contradicts: tuple[str, ...] = ()
    supersedes: str | None = None
    working: bool = False

    def home(self) -> str | None:
        return None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        derived: dict[str, Any] = {}
        if self.thread is None and event.run:
            derived["thread"] = event.run
        if self.valid_for is not None:
            since = self.observed_at or event.recorded_at
            derived["expires_at"] = since + timedelta(seconds=self.valid_for)
        old = state.record(Observation, self.supersedes) if self.supersedes else None
        if old and old.status == "current" and may_touch(state, event, old.topic):
            yield Change.to(old, status=SUPERSEDED, superseded_by=event.id)
            for decision in resting_on(state, old):
                yield from shaken(decision, old)
        yield Change.new(Observation, event, **derived)


def observe(state: State, *, items: Sequence[dict[str, Any]]) -> Proposal:
    """Propose observations. An item holds one `observe`'s checked arguments, less empty ones."""
    schemas, payload_of = Schemas(state), ObservationRecorded.__pydantic_validator__.validate_python
    drafts = []
    replaced: set[str] = set()
    for item in items:
        fields = {"confidence": DEFAULT_CONFIDENCE, **linked(state, schemas, item)}
        if old := fields.get("supersedes"):
            replace_once(state, old, replaced)
        topic = fields.pop("topic")
        drafts.append(Draft(payload_of(fields), topic))
    advances = [f"observation:{id}" for id in sorted(replaced)]
    rests_on = [TOPICS_STREAM, GROUNDS_STREAM] if replaced else [TOPICS_STREAM]
    return Proposal(drafts, advances=advances, rests_on=rests_on)


def telling(state: State, agent: str, observed: Proposal) -> list[Draft]:
    """Messages to the authors of the decisions that these observations will flag.

    An agent whose grant leaves out an author's inbox still supersedes, and the flag is still set.
    """
    grounds: list[tuple[Record, Record]] = []
    for payload, topic, _ in observed.drafts:
        id = cast(ObservationRecorded, payload).supersedes
        old = state.record(Observation, id) if id else None
        writer = Stamp("", state.position, state.now, agent, "", None, topic)
        if old and old.status == "current" and may_touch(state, writer, old.topic):
            grounds += [
                (old, each)
                for each in resting_on(state, old)
                if each.status in ("in_force", "pending")
                and may_touch(state, writer, topic_under("inbox", each.agent))
            ]
    return notices(grounds, SUPERSEDED)


def resting_on(state: State, record: Record) -> list[Any]:
    """Later decisions that cite the record, what it supports, or anything built on it."""
    kind = KINDS["decision"]  # by name, since decisions import this module
    backed, queue = set(), [record.id]
    for id in queue:
        if id not in backed:
            backed.add(id)
            if each := state.record(Observation, id):
                queue += each.supports + _copies([each])
    seen, decisions = set(backed), []
    built, cited = {record.id, *_copies([record])}, backed
    while cited:
        citing = {each.id: each for id in cited for each in state.naming(kind, "because", id)}
        fresh = [d for d in citing.values() if d.position > record.position and d.id not in seen]
        decisions += fresh
        agreeing = [each for id in built for each in state.naming(Observation, "supports", id)]
        built = {*(each.id for each in [*fresh, *agreeing]), *_copies(agreeing)} - seen
        seen |= built
        cited = built
    return sorted(decisions, key=lambda each: each.position)


def _copies(records: Iterable[Record]) -> list[str]:
    return [r.promoted_to for r in records if isinstance(r, Observation) and r.promoted_to]


def shaken(decision: Any, ground: Record) -> Iterator[Change]:
    """Flag a decision, once, because a record that it rests on no longer holds."""
    if ground.id not in decision.shaken_by:
        yield Change.to(decision, shaken_by=[*decision.shaken_by, ground.id])


def notices(grounds: Sequence[tuple[Record, Record]], fate: str) -> list[Draft]:
    """One message for each author, given pairs of a ground and a decision that rests on it.

    The messages hold only ids, so that an erasure leaves no copy behind in an inbox.
    """
    # Imported here, so that a plain `observe` does not load them.
    from blackboard.features.inbox.model import MessageSent, sending
    from blackboard.kernel.model.quoting import short

    def some(ids: Sequence[str]) -> str:
        more = f" and {len(ids) - _NAMED} more" if len(ids) > _NAMED else ""
        return ", ".join(map(short, ids[:_NAMED])) + more

    by_author: dict[str, list[tuple[Record, Record]]] = defaultdict(list)
    for ground, decision in grounds:
        by_author[decision.agent].append((ground, decision))
    drafts = []
    for author, pairs in by_author.items():
        gone, ids = (list(dict.fromkeys(pair[side].id for pair in pairs)) for side in (0, 1))
        kind = pairs[0][0]._KIND
        what = f"{kind}s {some(gone)} were" if gone[1:] else f"{kind} {some(gone)} was"
        text = (
            f"The {what} {fate}. Look again at what you decided on {'them' if gone[1:] else 'it'}: "
            f"{some(ids)}. `why {short(ids[0])}` says more."
        )
        drafts.append(sending(MessageSent(to=author, text=text, about=[*ids, *gone])))
    return drafts


def replace_once(state: State, old: str, replaced: set[str]) -> None:
    """Add `old` to `replaced`. Refuse if it is there already, or is already superseded."""
    successor = require(state, Observation, old).superseded_by
    if successor or old in replaced:
        raise Conflict(
            f"Observation {old} is already superseded by {successor or 'an earlier item'}.",
            "Supersede that one instead.",
        )
    replaced.add(old)


def linked(state: State, schemas: Schemas | None, item: dict[str, Any]) -> dict[str, Any]:
    """Check an item against its topic's schemas, and expand the id prefixes in its links."""
    if schemas:
        schemas.check(item["topic"], item.get("data", {}))
    if _LINKS.isdisjoint(item):
        return item
    fields = dict(item)
    for link in ("supports", "contradicts"):
        if refs := fields.get(link):
            fields[link] = list(dict.fromkeys(map(state.resolve, refs)))
    if old := fields.get("supersedes"):
        fields["supersedes"] = require(state, Observation, old).id
    return fields


class EventPublished(Payload, type="event.published"):
    """An event of the user's own."""

    CONTENT = frozenset({"data"})

    data: dict[str, Any] = Field(default_factory=dict)

    def home(self) -> str | None:
        return None


def publish(state: State, *, topic: str, data: dict[str, Any]) -> Proposal:
    Schemas(state).check(topic, data)
    return Proposal([Draft(EventPublished(data=data), topic)], rests_on=[TOPICS_STREAM])
