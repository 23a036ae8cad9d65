"""The events that pin, promote, merge, archive and restore observations.

Invariant: an archived or merged observation keeps its content and its position, so every step can
be reversed.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import ClassVar, Literal

from pydantic import Field

from blackboard.features.observations.model import Observation, ObservationRecorded
from blackboard.features.runs.model import RUNNING, Run
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Payload, R, Stamp, State

MEMORY_STREAM = "memory"
CURRENT, ARCHIVED, MERGED, WITHDRAWN = "current", "archived", "merged", "withdrawn"
PUT_AWAY = (ARCHIVED, MERGED)
Action = Literal["pin", "unpin", "promote", "demote", "archive", "merge", "restore"]


class MemoryPolicy(Frozen):
    """What fades, what is protected, and where corroborated findings go."""

    fade_below: float = Field(default=0.3, description="Below this confidence, unused ones fade")
    fade_after: timedelta = Field(default=timedelta(days=30), description="After how long unused")
    protect_above: float = Field(default=0.8, description="Above this, it is never archived")
    shared_topic: str = Field(default="shared", description="What promoted topics begin with")
    corroborators: int = Field(default=2, description="How many agents make a finding shared")


class MemorySettings(Record, MemoryPolicy, kind="memory_settings"):
    """The policy that has been set on a board."""

    def _filing(self) -> tuple[str | None, float]:
        return "", 0


class MemoryBudget(Record, kind="memory_budget"):
    """How much current memory one agent may keep."""

    name: str = Field(description="The agent, or * for each that has no budget of its own")
    max_count: int | None = Field(default=None, description="The most observations")
    max_bytes: int | None = Field(default=None, description="The most text and data")
    status: str = Field(default=CURRENT, description="current or superseded")

    def _filing(self) -> tuple[str | None, float]:
        return self.name if self.status == CURRENT else None, 0


class MemoryChange(Record, kind="memory_change"):
    """One thing that was done to a memory."""

    action: str = Field(description="pin, unpin, promote, demote, archive, merge or restore")
    memory: str = Field(description="The observation that it was done to")
    into: str | None = Field(default=None, description="The one kept in its place, or its copy")
    reason: str = Field(default="", description="Why")
    curation: str | None = Field(default=None, description="The pass that it was part of")


def as_seen(state: State, record: R) -> R:
    """A record with its status as of now, including changes that no event records.

    Working memory expires when its run ends. A promoted copy takes its original's status if that
    was retracted, superseded or has expired.
    """
    if not isinstance(record, Observation) or record.expires_at:
        record = record._as_of(state.now)
    if not isinstance(record, Observation) or record.status != CURRENT:
        return record
    if record.working:
        run = state.occupant(Run, record.run or "")
        if run and run._as_of(state.now).status != RUNNING:
            return record.model_copy(update={"status": "expired"})
    original = record.promoted_from and state.record(Observation, record.promoted_from)
    if original and (status := original._as_of(state.now).status) not in (CURRENT, *PUT_AWAY):
        return record.model_copy(update={"status": status})
    return record


def policy(state: State) -> MemoryPolicy:
    stored = state.occupant(MemorySettings, "")
    return MemoryPolicy.model_validate(vars(stored) if stored else {})


def protection(memory: Observation, policy: MemoryPolicy, decision: str | None) -> str | None:
    """Why an observation may not be archived or merged. `decision` is one that cites it, if any."""
    if memory.pinned:
        return "it is pinned"
    if decision:
        return f"decision {decision} rests on it"
    if memory.confidence > policy.protect_above:
        return f"its confidence is above {policy.protect_above:g}"
    return None


class Importance(Frozen):
    """How much a memory is worth keeping, and why."""

    score: float = Field(description="The sum of the parts")
    parts: dict[str, float] = Field(description="From use, recency, confidence and pinning")
    uses: int = Field(description="How many records cite it, and runs were shown it")
    last_used_at: datetime = Field(description="When it was last used, restored or observed")
    size: int = Field(description="Its bytes of text and data, as a budget counts them")
    protected: str | None = Field(description="Why it is never archived, if so")
    fading: bool = Field(description="Whether it is unsure and unused enough to be archived")
    disputed: bool = Field(description="Whether another observation disagrees with it")
    reprieved: bool = Field(description="Whether it was once restored, or its promotion undone")
    memory: Observation = Field(description="The observation")


def parts(memory: Observation, uses: int, idle: timedelta, fade: timedelta) -> dict[str, float]:
    """The parts of importance. Use levels off, recency halves every `fade`, and a pin adds 1."""
    return {
        "use": round(0.3 * uses / (uses + 2), 4),
        "recency": round(0.3 * 0.5 ** max(idle / fade, 0), 4),
        "confidence": round(0.4 * memory.confidence, 4),
        "pinning": float(memory.pinned),
    }


class MemoryConfigured(Payload, type="memory.configured"):
    """The whole policy, in place of any before it."""

    fade_below: float
    fade_after: float
    protect_above: float
    shared_topic: str
    corroborators: int

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        known = state.occupant(MemorySettings, "")
        yield Change.to(known, **vars(self)) if known else Change.new(MemorySettings, event, "")


class MemoryBudgeted(Payload, type="memory.budgeted"):
    """An agent's budget, in place of any before it."""

    RECORD = MemoryBudget

    name: str
    max_count: int | None = None
    max_bytes: int | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(MemoryBudget, self.name):
            yield Change.to(known, status="superseded")
        yield Change.new(MemoryBudget, event, self.name)


class _Step(Payload):
    """An event that changes an observation. It makes a `MemoryChange` only if it takes effect."""

    BOOKKEEPING = True
    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    RECORD = MemoryChange
    SUBJECT = "memory"
    LINKS = ("memory",)
    ACTION: ClassVar[Action]

    memory: str
    reason: str = ""
    curation: str | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        memory = state.record(Observation, self.memory)
        if memory and all(may_touch(state, event, topic) for topic in self.topics(memory, state)):
            changes = list(self.effects(memory, state))
            yield from changes
            if changes:
                yield Change.new(MemoryChange, event, self.curation, action=self.ACTION)

    def topics(self, memory: Observation, state: State) -> list[str]:
        """The topics of the records that the step changes."""
        return [memory.topic]

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        raise NotImplementedError


class MemoryPinned(_Step, type="memory.pinned"):
    """An observation was pinned. It cannot be archived, and is restored if it had been."""

    ACTION = "pin"

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        status = CURRENT if memory.status in PUT_AWAY else memory.status
        yield Change.to(memory, pinned=True, status=status, merged_into=None)


class MemoryUnpinned(_Step, type="memory.unpinned"):
    """An observation was unpinned, so it may be archived again."""

    ACTION = "unpin"

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        yield Change.to(memory, pinned=False)


class MemoryPromoted(_Step, type="memory.promoted"):
    """An observation will outlive its run. `into` is its copy on a shared topic, if it has one."""

    ACTION = "promote"

    into: str | None = None

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        yield Change.to(memory, working=False)


class MemoryDemoted(_Step, type="memory.demoted"):
    """A promotion was undone: the copy is withdrawn, or the observation is working memory again."""

    ACTION = "demote"

    into: str | None = None

    def topics(self, memory: Observation, state: State) -> list[str]:
        copy = state.record(Observation, self.into) if self.into else None
        return [memory.topic, copy.topic] if copy else [memory.topic]

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        if self.into is None:
            yield Change.to(memory, working=True)
        elif (copy := state.record(Observation, self.into)) and copy.status in (CURRENT, *PUT_AWAY):
            yield Change.to(copy, status=WITHDRAWN)
            yield Change.to(memory, promoted_to=None)


class MemoryArchived(_Step, type="memory.archived"):
    """An observation was archived: recall leaves it out until it is restored."""

    ACTION = "archive"

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        if memory.status == CURRENT:
            yield Change.to(memory, status=ARCHIVED)


class MemoryMerged(_Step, type="memory.merged"):
    """An observation was merged into another that says the same, and recall leaves it out."""

    ACTION = "merge"

    into: str

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        kept = state.record(Observation, self.into)
        if kept and kept.status == CURRENT and memory.status == CURRENT:
            yield Change.to(memory, status=MERGED, merged_into=self.into)


class MemoryRestored(_Step, type="memory.restored"):
    """What was archived or merged is current again."""

    ACTION = "restore"

    def effects(self, memory: Observation, state: State) -> Iterator[Change]:
        if memory.status in PUT_AWAY:
            yield Change.to(memory, status=CURRENT, merged_into=None)


class ObservationPromoted(ObservationRecorded, type="observation.promoted"):
    """An observation's copy on a shared topic. It is retracted or erased with the original."""

    SUBJECT = "promoted_from"

    promoted_from: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        original = state.record(Observation, self.promoted_from)
        if original and may_touch(state, event, original.topic):
            yield Change.to(original, promoted_to=event.id)
        yield Change.new(Observation, event)
