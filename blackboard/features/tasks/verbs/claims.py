"""Claiming a task, and what its holder may then do, given the task's id."""

from datetime import timedelta
from functools import partial

from blackboard.common.delivery import caution
from blackboard.features.tasks.model import claims
from blackboard.features.tasks.model.claims import TaskStep
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries.claims import is_left_over
from blackboard.features.tasks.queries.holders import last_heard, silence
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import name as shown
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Count, Duration, Json, Name, Names, Ref, Refs, Text
from blackboard.kernel.write.evidence import located
from blackboard.kernel.write.leases import DEFAULT_LEASE_SECONDS, Lease
from blackboard.kernel.write.moments import holding
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.places import caller_place
from blackboard.kernel.write.verbs import Verbs, deferring, later, plain, taking, verb

from .claim_handle import Claim
from .next_task import NextTask
from .writes import as_holder, changed_task

_LATELY = timedelta(minutes=2)
"""A live run writes at least this often, if only to renew itself."""


def _doubt(view: View, task: Task, taker: tuple[str, str | None]) -> str:
    """A caution, if taking the task would oust another run that was heard from moments ago."""
    agent, run = task._as_of(view.now).holder, task.holder_run
    if not (agent and run) or (agent, run) == taker:
        return ""
    if (quiet := silence(view, agent, run)) is None or quiet >= _LATELY:
        return ""
    return (
        f"You took this task from {shown(agent)} in run {shown(run)}"
        f"{last_heard(view, agent, run, exact=True)}, so it may still be at work. "
        "Unless you know that it has stopped, send it a message before you touch its files."
    )


def _release(tasks: "ClaimVerbs", claim: Claim) -> None:
    claim.release()


class ClaimVerbs(Verbs):
    @taking(_release)
    @verb(writes=True)
    def claim(
        self,
        id: Ref,
        *,
        lease: Lease = DEFAULT_LEASE_SECONDS,
        takeover: bool = False,
        idempotency_key: Name | None = None,
    ) -> Claim:
        """Claim a task, so that no one else works on it until the lease ends.

        Args:
            lease: How long the claim lasts unless it is renewed.
            takeover: Take it even if another agent holds it. Their later writes are refused.

        Example:
            blackboard tasks claim 3fa9c1 --lease 10m
        """
        author, doubt = self._session.writing_as(), ""

        def rule(view: View, *, id: str, lease: float, takeover: bool) -> Proposal:
            nonlocal doubt
            task = require(view, Task, id)
            mine = is_left_over(view, task, author.agent, author.cause)
            doubt = _doubt(view, task, (author.agent, author.run)) if takeover and not mine else ""
            heard = (
                last_heard(view, task.holder, task.holder_run, exact=True) if task.holder else ""
            )
            return claims.claim(view, id=id, lease=lease, takeover=takeover or mine, heard=heard)

        request = {"id": id, "lease": lease, "takeover": takeover}
        task = changed_task(self._session, "tasks.claim", rule, idempotency_key, **request)
        if doubt:
            caution(doubt)
        return Claim(self._session, task, plain(lease))

    @taking(_release)
    @deferring
    @verb(writes=True)
    def claim_next(
        self,
        *,
        lease: Lease = DEFAULT_LEASE_SECONDS,
        labels: Names = (),
        wait: Duration = 0,
        idempotency_key: Name | None = None,
    ) -> Claim | None:
        """Claim the best task that is ready, if there is one.

        Args:
            lease: How long the claim lasts unless it is renewed.
            labels: Only a task that has all of these.
            wait: How long to wait for one.

        Example:
            blackboard tasks claim-next --lease 10m --wait 30s
        """
        return later(NextTask(self._session, plain(lease), labels, plain(wait), idempotency_key))

    @verb(writes=True)
    def done(
        self,
        id: Ref,
        summary: Text,
        *,
        evidence: Refs = (),
        branch: Name | None = None,
        commit: Name | None = None,
        token: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Task:
        """Finish a task that you hold. If it has an approver, this asks for their verdict.

        Args:
            summary: What was done, for whoever comes next.
            evidence: Records, commits, paths or URLs that show it.
            branch: The git branch; by default, that of your working folder.
            commit: The git commit, likewise.
            token: The claim's token; needed only if an earlier holder had your name and run.

        Example:
            blackboard tasks done 3fa9c1 "Added the index; p99 is 40 ms"
        """
        request = {
            "id": id,
            "summary": summary,
            "evidence": located(self._session, plain(evidence)),
        }
        rule = partial(claims.done, place=caller_place(branch, commit))
        return as_holder(self._session, "tasks.done", rule, idempotency_key, token, **request)

    @verb(writes=True)
    def fail(
        self,
        id: Ref,
        reason: Text,
        *,
        retry: bool = False,
        token: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Task:
        """Give up a task that you hold.

        Args:
            retry: Open it to others again, instead of marking it failed.
            token: The claim's token.

        Example:
            blackboard tasks fail 3fa9c1 "The API key has expired"
        """
        request = {"id": id, "reason": reason, "retry": retry}
        return as_holder(
            self._session, "tasks.fail", claims.fail, idempotency_key, token, **request
        )

    @verb(writes=True)
    def release(
        self, id: Ref, *, token: Name | None = None, idempotency_key: Name | None = None
    ) -> Task:
        """Give back a task that you hold, unfinished.

        Example:
            blackboard tasks release 3fa9c1
        """
        return as_holder(
            self._session, "tasks.release", claims.release, idempotency_key, token, id=id
        )

    @verb(writes=True)
    def renew(
        self,
        id: Ref,
        *,
        lease: Lease = DEFAULT_LEASE_SECONDS,
        token: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Task:
        """Make your claim last this long from now.

        Example:
            blackboard tasks renew 3fa9c1 --lease 10m
        """
        return as_holder(
            self._session, "tasks.renew", claims.renew, idempotency_key, token, id=id, lease=lease
        )

    @verb(writes=True)
    def step(
        self,
        id: Ref,
        name: Name,
        result: Json = None,
        *,
        token: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> TaskStep:
        """Record a finished step of a task that you hold. A repeat keeps the first result.

        Example:
            blackboard tasks step 3fa9c1 dump '{"rows": 1200}'
        """
        request = {"id": id, "name": name, "result": result}
        task = as_holder(
            self._session, "tasks.step", claims.step, idempotency_key, token, **request
        )
        recorded = claims.recorded_step(self._session.view(), task, name)
        assert recorded is not None
        return recorded

    @verb
    def steps(
        self, id: Ref, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[TaskStep]:
        """List a task's recorded steps.

        Example:
            blackboard tasks steps 3fa9c1
        """

        def select(view: View) -> selections.Selection[TaskStep]:
            task = require(view, Task, plain(id))
            return selections.under(view, TaskStep, claims.step_slot(task.id, task.round))

        return page(holding(self._session, plain(id)), select, limit, cursor)
