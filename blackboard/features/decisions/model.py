"""Decisions. One is never edited, only superseded, and a topic has at most one in force."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Self

from pydantic import Field

from blackboard.common.errors import Conflict
from blackboard.features.approvals.model import EXPIRED, PENDING, request
from blackboard.features.observations.model import GROUNDS_STREAM, SUPERSEDED, Observation
from blackboard.kernel.model.evidence import resolved
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import (
    Change,
    Draft,
    Payload,
    Proposal,
    Stamp,
    State,
)

IN_FORCE = "in_force"
RETRACTED = "retracted"


class Decision(Record, kind="decision"):
    """What was chosen, why, and what was turned down."""

    topic: str = Field(description="The question that it settles")
    choice: str = Field(default="", description="What was chosen")
    reason: str = Field(default="", description="Why")
    rejected: list[str] = Field(default_factory=list, description="Options that were turned down")
    because: list[str] = Field(
        default_factory=list, description="Records, commits, paths and URLs that it rests on"
    )
    supersedes: str | None = Field(default=None, description="The decision that it replaces")
    superseded_by: str | None = Field(default=None, description="The decision that replaced it")
    status: str = Field(
        default=IN_FORCE,
        description="in_force, superseded or retracted; or pending, rejected, expired or withdrawn",
    )
    shaken_by: list[str] = Field(
        default_factory=list,
        description="Retracted or superseded records that it rests on",
    )
    approver: str | None = Field(default=None, description="Whose verdict it needs")
    approval: str | None = Field(default=None, description="The request for that verdict")
    verdict_due_at: datetime | None = Field(default=None, description="When that request expires")
    from_repository: str | None = Field(
        default=None, description="Its original author, if it came from the repository's mirror"
    )

    def _filing(self) -> tuple[str | None, float]:
        return self.topic if self.status == IN_FORCE else None, 0

    def _as_of(self, now: datetime) -> Self:
        lapsed = self.status == PENDING and self.verdict_due_at and self.verdict_due_at <= now
        return self.model_copy(update={"status": EXPIRED}) if lapsed else self

    def _asks(self) -> str | None:
        """The approver, if the decision awaits a verdict that has not been requested yet."""
        return self.approver if self.status == PENDING and not self.approval else None

    def _judged(self) -> list[Any]:
        """The content that the approver is asked to approve."""
        return _judged(self.topic, self)


class _DecisionEvent(Payload):
    CONTENT = frozenset({"choice", "reason", "rejected"})
    TEXT = "choice"
    RECORD = Decision
    LINKS = ("because",)

    choice: str = ""
    reason: str = ""
    rejected: list[str] = Field(default_factory=list)
    because: list[str] = Field(default_factory=list)
    supersedes: str | None = None

    def home(self) -> str | None:
        return None

    def _shaken(self, state: State) -> dict[str, list[str]]:
        """`shaken_by` for a new decision: its grounds that are already retracted or superseded."""
        found, queue, seen = [], list(self.because), set()
        successors: dict[str, str | None] = {}
        for id in queue:
            if id in seen:
                continue
            seen.add(id)
            ground = state.record(Observation, id) or state.record(Decision, id)
            if ground and ground.status == RETRACTED:
                found.append(id)
            if isinstance(ground, Observation):
                if ground.status == SUPERSEDED:
                    successors[id] = ground.superseded_by
                queue += filter(None, [*ground.supports, ground.promoted_from])
            elif ground:
                found += ground.shaken_by
        # If the decision also rests on the successor, its author knew of the change.
        found += [id for id, successor in successors.items() if successor not in seen]
        return {"shaken_by": list(dict.fromkeys(found))} if found else {}


class DecisionMade(_DecisionEvent, type="decision.made"):
    """Settles its topic, in place of any decision in force there."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if in_force := state.occupant(Decision, event.topic):
            yield Change.to(in_force, status=SUPERSEDED, superseded_by=event.id)
        yield Change.new(Decision, event, event.topic, **self._shaken(state))


class DecisionProposed(_DecisionEvent, type="decision.proposed"):
    """A decision that is not in force until its approver agrees."""

    approver: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(Decision, event, status=PENDING, **self._shaken(state))


def _judged(topic: str, decision: Decision | _DecisionEvent) -> list[Any]:
    return [topic, *(getattr(decision, name) for name in _DecisionEvent.model_fields)]


def decision_stream(topic: str) -> str:
    return f"decision:{topic}"


def decide(
    state: State,
    *,
    topic: str,
    choice: str,
    reason: str,
    rejected: list[str],
    because: list[str],
    supersedes: str | None,
) -> Proposal:
    in_force = state.occupant(Decision, topic)
    named = state.resolve(supersedes) if supersedes else None
    if in_force and in_force.id != named:
        raise _settled(in_force)
    if named and not in_force:
        raise Conflict(
            f"No decision is in force on {topic}, so there is none to supersede.",
            "Leave out `supersedes`, or use the topic of the decision that you mean.",
        )
    grounds = resolved(state, because)
    made = DecisionMade(
        choice=choice, reason=reason, rejected=rejected, because=grounds, supersedes=named
    )
    streams = [decision_stream(topic), GROUNDS_STREAM] if grounds else [decision_stream(topic)]
    return Proposal([Draft(made, topic)], advances=streams)


def propose(
    state: State, id: str, *, topic: str, approver: str, expires_in: float | None, **fields: Any
) -> Proposal:
    made = decide(state, topic=topic, **fields)
    proposed = DecisionProposed(approver=approver, **dict(made.drafts[0].payload))
    asked = request(
        _judged(topic, proposed),
        subject=id,
        kind="decision",
        approver=approver,
        expires_in=expires_in,
        text=proposed.choice,
    )
    return Proposal([Draft(proposed, topic, id), asked], advances=made.advances)


def _settled(in_force: Decision) -> Conflict:
    author = in_force.from_repository or in_force.agent
    message = f"{in_force.topic} is settled: {author} decided {quoted(in_force.choice)}"
    if in_force.reason:
        message += f", because {quoted(in_force.reason)}"
    if in_force.rejected:
        message += f", and rejected {', '.join(quoted(each, 80) for each in in_force.rejected[:5])}"
    return Conflict(f"{message}.", f"To reopen it, decide again with supersedes={in_force.id}.")
