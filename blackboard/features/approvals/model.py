"""Requests for a verdict, on a decision or on a finished task. That record is the "subject".

Invariant: a request is settled at most once, and its requester never gives the verdict. Its digest
is erased along with the subject, so nobody can use the digest to test a guess at erased content.
"""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, Literal, Self

from pydantic import Field

from blackboard.common.errors import Invalid
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.model.access import may_touch
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

PENDING, APPROVED, REJECTED = "pending", "approved", "rejected"
EXPIRED, WITHDRAWN = "expired", "withdrawn"
NEVER = 1e18
"""The rank of a record that has no deadline."""


def rank_of(expiry: datetime | None) -> float:
    """The rank that files a record by its deadline, with those that have none last."""
    return expiry.timestamp() if expiry else NEVER


class Approval(Record, kind="approval"):
    """A request for a verdict, and what became of it."""

    _LATER_CONTENT = ("reason",)

    status: str = Field(
        default=PENDING, description="pending, approved, rejected, expired or withdrawn"
    )
    approver: str = Field(description="The agent, or the group, whose verdict counts")
    text: str = Field(default="", description="The choice, or the task's title and summary")
    subject: str = Field(description="The decision or task that awaits the verdict")
    kind: str = Field(description="decision or task")
    requester: str = Field(description="Who asked")
    reason: str = Field(default="", description="Why it was approved, rejected or withdrawn")
    expires_at: datetime | None = Field(default=None, description="When it lapses, if unanswered")
    settled_at: datetime | None = Field(default=None, description="When it ceased to be pending")
    digest: str = Field(default="", repr=False, description="SHA-256 of what is to be approved")

    def _filing(self) -> tuple[str | None, float]:
        return self.status, rank_of(self.expires_at) if self.status == PENDING else 0

    def _as_of(self, now: datetime) -> Self:
        if self.status == PENDING and self.expires_at and self.expires_at <= now:
            return self.model_copy(update={"status": EXPIRED, "settled_at": self.expires_at})
        return self


class ApprovalRequested(Payload, type="approval.requested"):
    """Asks for a verdict on the decision or the finished task that precedes it in its commit."""

    CONTENT = frozenset({"text", "digest"})
    RECORD = Approval
    SUBJECT = "subject"

    subject: str
    kind: Literal["decision", "task"]
    approver: str
    expires_in: float | None = None
    text: str = ""
    digest: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        subject: Any = state.record(KINDS[self.kind], self.subject)
        if not (subject and subject._asks() == self.approver != event.agent):
            return
        if self.kind == "decision" and not may_touch(state, event, subject.topic):
            return
        due = None
        if self.expires_in is not None:
            due = event.recorded_at + timedelta(seconds=self.expires_in)
        yield Change.to(subject, approval=event.id, verdict_due_at=due)
        yield Change.new(
            Approval, event, PENDING, rank_of(due), requester=event.agent, expires_at=due
        )


class ApprovalExpired(Payload, type="approval.expired"):
    """A request had no verdict in time. It is expired by then whether or not this is written."""

    BOOKKEEPING = True

    approval: str
    subject: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        approval = state.record(Approval, self.approval)
        if approval and approval.status == PENDING != approval._as_of(event.recorded_at).status:
            yield Change.to(approval, status=EXPIRED, settled_at=approval.expires_at)


def expire(state: State, *, id: str) -> Proposal:
    approval = state.record(Approval, id)
    if not approval or approval.status != PENDING or approval._as_of(state.now).status == PENDING:
        return Proposal()
    expired = ApprovalExpired(approval=id, subject=approval.subject)
    return Proposal([Draft(expired)], advances=[f"expiry:{id}"])


def check_expiry(approver: str | None, expires_in: object) -> None:
    if expires_in is not None and approver is None:
        raise Invalid("`expires_in` is the time that an approver has.", "Name an `approver` too.")
    if expires_in == 0:
        raise Invalid("`expires_in` must be more than 0.", "Leave it out for no limit.")


def digest_of(subject: str, content: list[Any]) -> str:
    return sha256(json.dumps([subject, *content]).encode()).hexdigest()


def request(content: list[Any], **fields: Any) -> Draft:
    """The event that asks for a verdict on `content`."""
    asked = ApprovalRequested(digest=digest_of(fields["subject"], content), **fields)
    return Draft(asked, asked.TYPE)


def dropped(state: State, id: str | None, event: Stamp) -> Iterator[Change]:
    """End a pending request, because its subject changed before a verdict came."""
    approval = state.record(Approval, id) if id else None
    if approval and approval.status == PENDING:
        if approval._as_of(event.recorded_at).status == EXPIRED:
            yield Change.to(approval, status=EXPIRED, settled_at=approval.expires_at)
        else:
            yield Change.to(approval, status=WITHDRAWN, settled_at=event.recorded_at)
