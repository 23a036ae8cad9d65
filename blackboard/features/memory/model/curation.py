"""The rules for changing memories, one at a time or as a pass that can be undone.

Invariant: a protected observation is never archived or merged. Each commit is guarded by the stream
for pins and policy, and by the stream that a decision advances when it cites evidence. If either
moves first, the actions are checked again.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from pydantic import ConfigDict, Field

from blackboard.common.errors import Conflict, Denied, Invalid
from blackboard.features.observations.model import GROUNDS_STREAM, Observation
from blackboard.features.topics.model.schemas import TOPICS_STREAM, Schemas
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.rules import Draft, Proposal, Stamp, State, require
from blackboard.kernel.model.values import Prose, Ref, Topic

from . import lifecycle
from .lifecycle import CURRENT, MEMORY_STREAM, PUT_AWAY, Action, MemoryChange, as_seen

_UNDONE_BY: dict[str, Action] = {
    "archive": "restore",
    "merge": "restore",
    "promote": "demote",
    "pin": "unpin",
    "unpin": "pin",
}
_COPIED_FIELDS = ("text", "confidence", "tags", "data", "source", "entities")


class MemoryAction(Frozen):
    """One thing to do to a memory."""

    model_config = ConfigDict(extra="forbid")

    action: Action = Field(description="pin, unpin, promote, demote, archive, merge or restore")
    memory: Ref = Field(description="The observation to do it to")
    into: Ref | None = Field(default=None, description="For a merge, the one to keep")
    topic: Topic | None = Field(default=None, description="For a promotion, where to share it")
    reason: Prose = Field(default="", description="Why")


def act(
    state: State,
    agent: str,
    new_id: Callable[[], str],
    protecting_decision: Callable[[str], str | None],
    *,
    actions: Sequence[dict[str, Any]],
    curation: str | None,
) -> Proposal:
    """Propose the actions. In a pass, a refused action is skipped. Outside one, it raises."""
    checker, drafts = _ActionChecker(state, agent, new_id, protecting_decision), []
    for action in actions:
        try:
            drafts += checker.drafts(curation=curation, **action)
        except (Conflict, Denied):
            if curation is None:
                raise
    return Proposal(drafts, advances=[MEMORY_STREAM], rests_on=[GROUNDS_STREAM, TOPICS_STREAM])


def undoes(curation: str | None) -> str:
    """The reason given for each change that reverses this pass."""
    return f"undoes {curation}"


def undoing(change: MemoryChange) -> MemoryAction | None:
    """The action that reverses a change. None for a restore, which only corrects a mistake."""
    if verb := _UNDONE_BY.get(change.action):
        into = change.into if verb == "demote" else None
        reason = undoes(change.curation)
        return MemoryAction(action=verb, memory=change.memory, into=into, reason=reason)
    return None


class _ActionChecker:
    """Checks each action against the board, and gives the events that carry it out."""

    def __init__(
        self,
        state: State,
        agent: str,
        new_id: Callable[[], str],
        protecting_decision: Callable[[str], str | None],
    ) -> None:
        self.state, self.new_id = state, new_id
        self.author = Stamp("", state.position, state.now, agent, "", None, "")
        self.policy, self.protecting_decision = lifecycle.policy(state), protecting_decision
        self.shared: set[str] = set()

    def drafts(
        self, action: Action, memory: str, into: str | None, topic: str | None, **said: Any
    ) -> list[Draft]:
        state = self.state
        target = as_seen(state, require(state, Observation, memory))
        other = as_seen(state, require(state, Observation, into)) if into else None
        if not may_touch(state, self.author, target.topic):
            raise Denied(
                f"The topic {target.topic} is outside your grant.", "Ask the board's owner."
            )
        said["memory"] = target.id
        match action:
            case "pin":
                return [] if target.pinned else [Draft(lifecycle.MemoryPinned(**said))]
            case "unpin":
                return [Draft(lifecycle.MemoryUnpinned(**said))] if target.pinned else []
            case "restore":
                if target.status not in (CURRENT, *PUT_AWAY):
                    raise Conflict(
                        f"{target.id} is {target.status}, not archived.", "Observe it afresh."
                    )
                return [] if target.status == CURRENT else [Draft(lifecycle.MemoryRestored(**said))]
            case "archive":
                self.check_removable(target)
                return [Draft(lifecycle.MemoryArchived(**said))]
            case "merge":
                if other is None or other.id == target.id:
                    raise Invalid("A merge needs another observation to keep.", "Give it `into`.")
                self.check_removable(target)
                _check_current(other)
                return [Draft(lifecycle.MemoryMerged(into=other.id, **said))]
            case "demote":
                if (other.id if other else None) != target.promoted_to or not (other or target.run):
                    raise Conflict(f"{target.id} has no such promotion.", "See `memory changes`.")
                if other and (other.pinned or self.protecting_decision(other.id)):
                    self.check_removable(other)
                return [Draft(lifecycle.MemoryDemoted(into=target.promoted_to, **said))]
            case "promote":
                return self.promoted(target, topic, said)

    def promoted(self, target: Observation, topic: str | None, said: dict[str, Any]) -> list[Draft]:
        # Working memory may be promoted after its run has ended, so this does not use `as_seen`.
        _check_current(require(self.state, Observation, target.id)._as_of(self.state.now))
        if topic is None:
            return [Draft(lifecycle.MemoryPromoted(**said))] if target.working else []
        if target.erased or target.promoted_to or target.promoted_from or target.id in self.shared:
            raise Conflict(f"{target.id} is erased, or shared already.", "`get` shows which.")
        try:
            Schemas(self.state).check(topic, target.data)
        except Invalid as error:
            raise Conflict(error.message, error.hint) from None
        self.shared.add(target.id)
        fields = {name: getattr(target, name) for name in _COPIED_FIELDS}
        copy = lifecycle.ObservationPromoted(
            promoted_from=target.id, observed_at=target.observed_at or target.recorded_at, **fields
        )
        id = self.new_id()
        return [Draft(copy, topic, id), Draft(lifecycle.MemoryPromoted(into=id, **said))]

    def check_removable(self, target: Observation) -> None:
        _check_current(target)
        if why := lifecycle.protection(target, self.policy, self.protecting_decision(target.id)):
            raise Conflict(
                f"{target.id} is protected: {why}.", "If it is wrong, supersede or retract it."
            )


def _check_current(target: Observation) -> None:
    if target.status != CURRENT:
        raise Conflict(f"{target.id} is {target.status}.", "Only a current observation will do.")


def configure(state: State, **given: Any) -> Proposal:
    before = lifecycle.policy(state)
    fields = {**vars(before), "fade_after": before.fade_after / timedelta(seconds=1), **given}
    if not fields["fade_after"]:
        raise Invalid("`fade_after` must be more than 0.", "For no fading, set `fade_below` to 0.")
    if fields["fade_below"] > fields["protect_above"]:
        raise Invalid("`fade_below` would be above `protect_above`.", "Set them together.")
    draft = Draft(lifecycle.MemoryConfigured(**fields), lifecycle.MemoryConfigured.TYPE)
    return Proposal([draft], advances=[MEMORY_STREAM])


def budget(state: State, **fields: Any) -> Proposal:
    draft = Draft(lifecycle.MemoryBudgeted(**fields), lifecycle.MemoryBudgeted.TYPE)
    return Proposal([draft], advances=[MEMORY_STREAM])
