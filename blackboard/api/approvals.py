"""Giving verdicts, and waiting for them."""

import time
from functools import partial
from typing import Any, Literal

from blackboard.index.selections import Selection
from blackboard.index.view import View
from blackboard.model import verdicts
from blackboard.model.approvals import PENDING, Approval, rank_of
from blackboard.model.values import Count, Duration, Name, Prose, Ref, Text

from .pages import Page, page
from .session import command
from .verbs import Verbs, plain, verb
from .views import written

ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "withdrawn"]
_LONGEST_WAIT_SECONDS = 30.0
_LISTED = f"""SELECT origin FROM versions
    WHERE kind = 'approval' AND valid_from <= ?1 AND valid_to > ?1 AND (?4 IS NULL OR ?4 = (
        SELECT json_extract(CAST(facts AS TEXT), '$.approver') FROM events WHERE position = origin))
    AND (?3 IS NULL OR ?3 = iif(slot = '{PENDING}' AND rank <= ?2, 'expired', slot))
    ORDER BY origin"""


class ApprovalVerbs(Verbs):
    """Verdicts on decisions and finished tasks."""

    @verb
    def approve(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Approval:
        """Put a pending decision in force, or accept a task as done.

        Args:
            id: The request, or its decision or task.

        Example:
            blackboard approvals approve 3fa9c1 --agent lead
        """
        return self._settle("approve", verdicts.VerdictApproved, idempotency_key, id, reason)

    @verb
    def reject(self, id: Ref, *, reason: Text, idempotency_key: Name | None = None) -> Approval:
        """Turn down a pending decision, or open a finished task again.

        Args:
            id: The request, or its decision or task.

        Example:
            blackboard approvals reject 3fa9c1 --reason "It has no test" --agent lead
        """
        return self._settle("reject", verdicts.VerdictRejected, idempotency_key, id, reason)

    @verb
    def withdraw(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Approval:
        """Take back a request of your own.

        Args:
            id: The request, or its decision or task.

        Example:
            blackboard approvals withdraw 3fa9c1
        """
        return self._settle("withdraw", verdicts.ApprovalWithdrawn, idempotency_key, id, reason)

    @verb
    def wait(self, id: Ref, *, timeout: Duration | None = None) -> Approval:
        """Wait until a request is settled or expires, and give it. Look at its `status`.

        Args:
            id: The request, or its decision or task.
            timeout: After this long, give it though it is still pending.

        Example:
            blackboard approvals wait 3fa9c1 --timeout 10m
        """
        session, ref = self._session, plain(id)
        deadline = time.monotonic() + (float("inf") if timeout is None else plain(timeout))
        while True:
            view = session.view()
            approval, left = verdicts.find(view, ref), deadline - time.monotonic()
            if approval.status != PENDING or left <= 0 or session.past is not None:
                return approval
            ref, lapse = approval.id, rank_of(approval.expires_at) - view.now.timestamp()
            pause = min(left, max(lapse, 0.01), _LONGEST_WAIT_SECONDS)
            session.replica.log.wait(view.sequence, pause)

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
            status: Only these.
            approver: Only those put to this agent.

        Example:
            blackboard approvals list --status pending --approver lead
        """

        def select(view: View) -> Selection[Approval]:
            args = [view.position, view.now.timestamp(), status, approver]
            return Selection(view, _LISTED, args, partial(view.records_at, Approval))

        return page(self._session, select, limit, cursor)

    def _settle(self, name: str, how: Any, key: str | None, id: object, reason: str) -> Approval:
        session = self._session
        rule = partial(verdicts.settle, agent=session.author.agent, how=how)
        view = written(session, command(f"approvals.{name}", rule, key, id=id, reason=reason))
        approval = verdicts.find(view, plain(id))
        if approval.status != how.OUTCOME:  # it expired on its way to the log
            raise verdicts.too_late(approval)
        return approval
