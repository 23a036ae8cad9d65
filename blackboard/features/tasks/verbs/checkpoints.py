"""Saving checkpoints, reading them, and handing work to another agent."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from pydantic import PlainValidator

from blackboard.common.errors import NotFound
from blackboard.features.tasks.model import checkpoints
from blackboard.features.tasks.model.checkpoints import Checkpoint, CheckpointDiff, WorkList
from blackboard.features.tasks.model.claims import Claimant
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.tasks.queries.checkpoints import heads, history
from blackboard.features.topics.verbs import Schema
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Proposal, State
from blackboard.kernel.model.values import Count, Json, Name, Prose, Ref, Refs, Texts, checked_name
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.moments import holding
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, plain, verb

from .claim_handle import Claim
from .writes import claimant


def _work(value: object) -> str | Claim:
    if isinstance(value, Record) and not isinstance(value, Task):
        raise ValueError("must be a name, a task or a claim")
    if isinstance(value, Claim):
        return value
    return value.id if isinstance(value, Task) else checked_name(value)


Work = Annotated[str | Task | Claim, PlainValidator(_work, json_schema_input_type=str)]


def _name(work: Work) -> str:
    return work.task.id if isinstance(work, Claim) else str(work)


class CheckpointVerbs(Verbs):
    """Where work stands, for whoever carries it on."""

    @verb(writes=True)
    def save(
        self,
        work: Work,
        *,
        objective: Prose | None = None,
        done: WorkList = (),
        pending: WorkList = (),
        constraints: Texts | None = None,
        decisions: Refs | None = None,
        resume: Prose = "",
        state: Json = None,
        schema: Schema | None = None,
        supersedes: Refs | None = None,
        branch: bool = False,
        token: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Checkpoint:
        """Record where work stands.

        If you leave out the objective, constraints, decisions or schema, the previous one is kept.

        Args:
            work: Any name, or a task. While a task is held, only its holder may save.
            objective: What the work is for.
            done: What is finished.
            pending: What is left, the next step first.
            constraints: What a successor must respect.
            decisions: Decisions that the work follows.
            resume: How to carry on.
            state: Any JSON of your own.
            schema: A JSON Schema that `state` must fit from here on.
            supersedes: The work's latest checkpoint, or several to merge them. A first save needs
                none.
            branch: Save beside the latest checkpoint instead of after it, making a second head.
            token: The claim's token; needed only if an earlier holder had your name and run.

        Example:
            blackboard checkpoints save migration --done "Dump" --pending "Load"
        """
        return self._write(
            "checkpoints.save",
            checkpoints.save,
            work,
            token,
            idempotency_key,
            objective=objective,
            done=list(done),
            pending=list(pending),
            constraints=constraints,
            decisions=decisions,
            resume=resume,
            state=state,
            json_schema=schema,
            supersedes=supersedes or [],
            branch=branch,
        )

    @verb(writes=True)
    def hand_off(
        self,
        work: Work,
        to: Name,
        *,
        note: Prose = "",
        token: Name | None = None,
        idempotency_key: Name | None = None,
    ) -> Checkpoint:
        """Hand work to a successor: record that, message them, and release the task if held.

        Args:
            to: An agent, or a group such as @reviewers.
            note: The message that they get.
            token: The claim's token.

        Example:
            blackboard checkpoints hand-off migration night-shift --note "Only the load is left"
        """
        rule = partial(checkpoints.hand_off, id=new_id())
        return self._write(
            "checkpoints.hand_off", rule, work, token, idempotency_key, to=to, note=note
        )

    @verb
    def heads(
        self, work: Work, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Checkpoint]:
        """List the work's latest checkpoints, newest first. There is one, unless it has branched.

        Example:
            blackboard checkpoints heads migration
        """
        return page(self._holding(work), partial(heads, work=_name(work)), limit, cursor)

    @verb
    def history(
        self, work: Work, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Checkpoint]:
        """List every checkpoint of a piece of work, oldest first.

        Example:
            blackboard checkpoints history migration
        """
        return page(self._holding(work), partial(history, work=_name(work)), limit, cursor)

    @verb
    def diff(self, id: Ref, *, since: Ref | None = None) -> CheckpointDiff:
        """Show what a checkpoint changed.

        Args:
            since: The checkpoint to compare with; by default the first that it supersedes.

        Example:
            blackboard checkpoints diff 7be204
        """
        session = holding(self._session, plain(id))
        session = holding(session, plain(since)) if since else session
        return checkpoints.diff(session.view(), id=plain(id), since=plain(since))

    def _holding(self, work: Work) -> Session:
        """The session that has the work's checkpoints, even if it is a task that was trimmed."""
        session, name = self._session, _name(work)
        if checkpoints.LIKE_AN_ID.fullmatch(name) and not heads(session.view(), name).count():
            with suppress(NotFound):
                return holding(session, name)
        return session

    def _write(
        self,
        verb: str,
        rule: Callable[..., Proposal],
        work: Work,
        token: str | None,
        key: str | None,
        /,
        **request: Any,
    ) -> Checkpoint:
        session = self._session
        token = token or (work.token if isinstance(work, Claim) else None)

        def deciding(view: State, /, **request: Any) -> Proposal:
            task = checkpoints.task_of(view, request["work"])
            who = claimant(session, view, task.id, token) if task else None
            return rule(view, who or Claimant(*session.author[:2]), **request)

        saving = command(verb, deciding, key, work=_name(work), **request).carrying("work")
        return session.record(Checkpoint, saving)
