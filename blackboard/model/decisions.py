"""Decisions: minutes that are only ever added to. A topic has at most one in force."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from .errors import Conflict
from .quoting import quoted
from .records import Record
from .rules import Change, Draft, Payload, Proposal, Stamp, State, changed, created

IN_FORCE = "in_force"


class Decision(Record, kind="decision"):
    """What was chosen, why, and what was turned down."""

    _MEMORY: ClassVar = {"choice": "", "reason": "Because: ", "rejected": "Rejected: "}
    _RECALLED = (IN_FORCE,)

    topic: str = Field(description="The question that it settles")
    choice: str = Field(default="", description="What was chosen")
    reason: str = Field(default="", description="Why")
    rejected: list[str] = Field(default_factory=list, description="Options that were turned down")
    because: list[str] = Field(default_factory=list, description="Records that it rests on")
    supersedes: str | None = Field(default=None, description="The decision that it replaces")
    superseded_by: str | None = Field(default=None, description="The decision that replaced it")
    status: str = Field(default=IN_FORCE, description="in_force or superseded")

    def _filing(self) -> tuple[str | None, float]:
        return self.topic if self.status == IN_FORCE else None, 0


class DecisionMade(Payload, type="decision.made"):
    """Settles its topic, in place of any decision in force there."""

    CONTENT = frozenset({"choice", "reason", "rejected"})
    TEXT = "choice"
    RECORD = Decision

    choice: str = ""
    reason: str = ""
    rejected: list[str] = Field(default_factory=list)
    because: list[str] = Field(default_factory=list)
    supersedes: str | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if standing := state.occupant(Decision, event.topic):
            yield changed(standing, status="superseded", superseded_by=event.id)
        yield created(Decision, event, event.topic)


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
    standing = state.occupant(Decision, topic)
    named = state.resolve(supersedes) if supersedes else None
    if standing and standing.id != named:
        raise _settled(standing)
    if named and not standing:
        raise Conflict(
            f"No decision is in force on {topic}, so there is none to supersede.",
            "Leave out `supersedes`, or use the topic of the decision that you mean.",
        )
    grounds = list(dict.fromkeys(map(state.resolve, because)))
    made = DecisionMade(
        choice=choice, reason=reason, rejected=rejected, because=grounds, supersedes=named
    )
    return Proposal([Draft(made, topic)], advances=[f"decision:{topic}"])


def _settled(standing: Decision) -> Conflict:
    minute = f"{standing.topic} is settled: {standing.agent} decided {quoted(standing.choice)}"
    if standing.reason:
        minute += f", because {quoted(standing.reason)}"
    if standing.rejected:
        minute += f", and rejected {', '.join(quoted(each, 80) for each in standing.rejected[:5])}"
    return Conflict(f"{minute}.", f"To reopen it, decide again with supersedes={standing.id}.")
