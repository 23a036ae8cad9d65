"""Giving verdicts, and waiting for them."""

from functools import partial
from typing import Any, Literal

from blackboard.features.approvals.model import PENDING, Approval
from blackboard.features.approvals.queries import listed, verdict_on
from blackboard.features.inbox.model import groups
from blackboard.kernel.index.selections import Selection
from blackboard.kernel.index.view import View
from blackboard.kernel.model.values import Count, Duration, Name, Prose, Ref, Text
from blackboard.kernel.write.moments import written
from blackboard.kernel.write.pages import Page, page, say_trimmed
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, deferring, later, plain, verb
from blackboard.kernel.write.waits import Again, Shared, Wait

from . import model

ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "withdrawn"]


class _VerdictWait(Wait[Approval]):
    def __init__(self, session: Session, ref: str, timeout: float | None) -> None:
        super().__init__(session, verdict_on(ref), timeout)
        self._ref = ref

    def look(self, view: View, shared: Shared) -> Approval | Again:
        if self._ref not in shared:
            shared[self._ref] = model.find(view, self._ref)
        self.otherwise = approval = shared[self._ref]
        self._ref = approval.id  # keep to this request, even if its subject gets another
        return Again.LATER if approval.status == PENDING else self.otherwise


class ApprovalVerbs(Verbs):
    """Verdicts on decisions and finished tasks."""

    @verb(writes=True)
    def approve(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Approval:
        """Put a pending decision in force, or accept a task as done.

        Args:
            id: The request, or its decision or task.

        Example:
            blackboard approvals approve 3fa9c1 --agent lead
        """
        return self._settle("approve", model.VerdictApproved, idempotency_key, id, reason)

    @verb(writes=True)
    def reject(self, id: Ref, *, reason: Text, idempotency_key: Name | None = None) -> Approval:
        """Turn down a pending decision, or open a finished task again.

        Args:
            id: The request, or its decision or task.

        Example:
            blackboard approvals reject 3fa9c1 --reason "It has no test" --agent lead
        """
        return self._settle("reject", model.VerdictRejected, idempotency_key, id, reason)

    @verb(writes=True)
    def withdraw(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Approval:
        """Take back a request of your own.

        Args:
            id: The request, or its decision or task.

        Example:
            blackboard approvals withdraw 3fa9c1
        """
        return self._settle("withdraw", model.ApprovalWithdrawn, idempotency_key, id, reason)

    @deferring
    @verb
    def wait(self, id: Ref, *, timeout: Duration | None = None) -> Approval:
        """Wait until a request is settled or expires, and return it. Check its `status`.

        Args:
            id: The request, or its decision or task.
            timeout: Return after this long, even if it is still pending.

        Example:
            blackboard approvals wait 3fa9c1 --timeout 10m
        """
        return later(_VerdictWait(self._session, plain(id), plain(timeout)))

    @verb
    def list(
        self,
        *,
        status: ApprovalStatus | None = None,
        approver: Name | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Approval]:
        """List requests for a verdict, oldest first.

        Args:
            status: Only requests with this status.
            approver: Only requests that this agent is to answer, those to its groups included.

        Example:
            blackboard approvals list --status pending --approver lead
        """

        def select(view: View) -> Selection[Approval]:
            if status != "pending" and cursor is None:
                say_trimmed(view, "Requests on closed tasks")
            return listed(view, status, approver, groups(view, approver) if approver else [])

        return page(self._session, select, limit, cursor)

    def _settle(self, name: str, how: Any, key: str | None, id: object, reason: str) -> Approval:
        session = self._session
        rule = partial(model.settle, agent=session.author.agent, how=how)
        settling = command(f"approvals.{name}", rule, key, id=id, reason=reason)
        view = written(session, settling.carrying("approval"))
        approval = model.find(view, plain(id))
        if approval.status != how.OUTCOME:  # it expired before the verdict was written
            raise model.too_late(approval)
        return approval
