"""Verdicts, and what they do to decisions and tasks.

Invariant: only the named approver's verdict counts, or for a group that of a member other than the
requester, and only while the request is pending. `evolve` checks that too, so it holds even against
a writer that skips the rules.
"""

from collections.abc import Iterator
from typing import ClassVar

from blackboard.common.errors import Conflict, Denied, NotFound
from blackboard.features.approvals.model import (
    APPROVED,
    PENDING,
    REJECTED,
    WITHDRAWN,
    Approval,
    digest_of,
)
from blackboard.features.decisions.model import IN_FORCE, Decision, decision_stream
from blackboard.features.inbox.model import groups, groups_stream, is_group
from blackboard.features.tasks.model.claims import check_unblocked
from blackboard.features.tasks.model.events import TaskEvent, draft, moved
from blackboard.features.tasks.model.tasks import (
    DONE,
    GRAPH_STREAM,
    OPEN,
    UNSUBMITTED,
    Task,
    streams,
)
from blackboard.kernel.model.rules import Change, Payload, Proposal, Stamp, State


class _Settled(Payload):
    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    SUBJECT = "approval"
    OUTCOME: ClassVar[str]

    approval: str
    subject: str
    reason: str = ""

    @classmethod
    def is_open_to(cls, state: State, approval: Approval, agent: str) -> bool:
        if cls.OUTCOME == WITHDRAWN:
            return agent == approval.requester
        return agent == approval.approver or (
            agent != approval.requester and approval.approver in groups(state, agent)
        )

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        approval = state.record(Approval, self.approval)
        if not approval or self.subject != approval.subject:
            return
        if not self.is_open_to(state, approval, event.agent):
            return
        if approval._as_of(event.recorded_at).status != PENDING:
            return
        subject = _subject(state, approval)
        if isinstance(subject, Task):
            effects = list(self._on_task(subject, approval, event, state))
        else:
            effects = list(self._on_decision(subject, state))
        if effects:
            yield from effects
            yield Change.to(
                approval, status=self.OUTCOME, reason=self.reason, settled_at=event.recorded_at
            )

    def _on_task(
        self, task: Task, approval: Approval, event: Stamp, state: State
    ) -> Iterator[Change]:
        if self.OUTCOME != APPROVED:
            yield from moved(state, task, OPEN, **UNSUBMITTED)
        elif not task.waiting_on:
            closing = {"closed_at": event.recorded_at, "closed_by": approval.requester}
            yield from moved(state, task, DONE, **closing)

    def _on_decision(self, decision: Decision, state: State) -> Iterator[Change]:
        in_force = state.occupant(Decision, decision.topic)
        if self.OUTCOME != APPROVED:
            yield Change.to(decision, status=self.OUTCOME)
        elif (in_force and in_force.id) == decision.supersedes:
            if in_force:
                yield Change.to(in_force, status="superseded", superseded_by=decision.id)
            yield Change.to(decision, status=IN_FORCE)


class VerdictApproved(_Settled, type="verdict.approved"):
    """The approver agreed: the decision is in force, or the task is done."""

    OUTCOME = APPROVED


class VerdictRejected(_Settled, type="verdict.rejected"):
    """The approver refused: the decision never comes into force, or the task is open again."""

    OUTCOME = REJECTED


class ApprovalWithdrawn(_Settled, type="approval.withdrawn"):
    """The requester no longer wants a verdict."""

    OUTCOME = WITHDRAWN


class VerdictExplained(TaskEvent, type="verdict.explained"):
    """Copies the reason for a rejection to the task, so that erasing the task erases it."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    BOOKKEEPING = True

    reason: str = ""

    def effects(self, task: Task, event: Stamp, state: State) -> Iterator[Change]:
        approval = state.record(Approval, task.approval or "")
        if not approval or approval.status != REJECTED:
            return
        if VerdictRejected.is_open_to(state, approval, event.agent):
            yield Change.to(task, reason=self.reason)


def find(state: State, ref: str) -> Approval:
    """The request with this id, or else the latest one on the decision or task with this id."""
    id = state.resolve(ref)
    subject = state.record(Task, id) or state.record(Decision, id)
    if approval := state.record(Approval, (subject and subject.approval) or id):
        return approval._as_of(state.now)
    raise NotFound(f"No verdict has been asked for on {ref}.", "`approvals list` has the requests.")


def settle(state: State, agent: str, how: type[_Settled], *, id: str, reason: str) -> Proposal:
    approval = find(state, id)
    if not how.is_open_to(state, approval, agent):
        raise _not_yours(approval, agent, how)
    if approval.status != PENDING:
        raise too_late(approval)
    subject = _subject(state, approval)
    if how.OUTCOME == APPROVED:
        _check_approvable(state, approval, subject)
    drafts = [draft(how(approval=approval.id, subject=subject.id, reason=reason))]
    membership = [groups_stream(agent)] * is_group(approval.approver)
    if isinstance(subject, Decision):
        return Proposal(drafts, advances=[decision_stream(subject.topic)], rests_on=membership)
    if how.OUTCOME == REJECTED:
        drafts.append(draft(VerdictExplained(task=subject.id, reason=reason)))
    return Proposal(drafts, advances=streams(subject), rests_on=[GRAPH_STREAM, *membership])


def _not_yours(approval: Approval, agent: str, how: type[_Settled]) -> Denied:
    who, act, remedy = approval.approver, "give the verdict on", "Ask them."
    if how.OUTCOME == WITHDRAWN:
        who, act = approval.requester, "withdraw"
    elif is_group(who) and agent == approval.requester:
        return Denied(
            "You made this request, so cannot answer it.", f"Ask another member of {who}."
        )
    elif is_group(who):
        who, remedy = f"a member of {who}", f"Ask one, or join with `inbox join {who}`."
    return Denied(f"Only {who} may {act} this request, and you are {agent}.", remedy)


def too_late(approval: Approval) -> Conflict:
    return Conflict(
        f"Request {approval.id[:8]} is no longer pending: it is {approval.status}.",
        f"For another verdict, {approval.requester} must ask again.",
    )


def _subject(state: State, approval: Approval) -> Task | Decision:
    subject = state.record(Task, approval.subject) or state.record(Decision, approval.subject)
    assert subject is not None
    return subject


def _check_approvable(state: State, approval: Approval, subject: Task | Decision) -> None:
    again = f"Reject it, so that {approval.requester} can ask again."
    if approval.digest != digest_of(subject.id, subject._judged()):
        raise Conflict("What was to be approved has been erased or has changed.", again)
    if isinstance(subject, Task):
        check_unblocked(state, subject)
    elif ((now := state.occupant(Decision, subject.topic)) and now.id) != subject.supersedes:
        raise Conflict(
            f"The decision in force on {subject.topic} has changed since this was proposed.", again
        )
