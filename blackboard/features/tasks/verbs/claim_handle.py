"""`Claim`: the object through which a holder works on its task."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from blackboard.common.errors import BlackboardError, LeaseLost
from blackboard.features.tasks.model import claims, edits
from blackboard.features.tasks.model.checkpoints import Checkpoint, WorkList
from blackboard.features.tasks.model.claims import Claimant, TaskStep
from blackboard.features.tasks.model.tasks import Task, TaskNote, claim_stream, named
from blackboard.features.topics.verbs import Schema
from blackboard.kernel.model.quoting import iso
from blackboard.kernel.model.rules import Proposal, State
from blackboard.kernel.model.values import Json, Name, Prose, Refs, Text, Texts
from blackboard.kernel.write.evidence import located
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.leases import Lease, Leased
from blackboard.kernel.write.places import caller_place
from blackboard.kernel.write.session import Session, carry, command
from blackboard.kernel.write.verbs import deferring, later, plain, verb

from .steps import Step
from .writes import as_holder

if TYPE_CHECKING:
    from blackboard.board import Board


@internal(writes=True)
def held_note(
    session: Session, id: Name, token: Name, text: Text, idempotency_key: Name | None = None
) -> TaskNote:
    def noting(state: State, **request: Any) -> Proposal:
        claims.held(state, id, Claimant(*session.author[:2], token))
        return Proposal(edits.note(state, **request).drafts, rests_on=[claim_stream(id)])

    noted = command("tasks.note", noting, idempotency_key, id=id, text=text)
    return session.record(TaskNote, noted.carrying("task"))


@internal()
def held_step(session: Session, id: Name, token: Name, name: Name) -> TaskStep | None:
    view = session.view()
    task = claims.held(view, id, Claimant(*session.author[:2], token))
    return claims.recorded_step(view, task, name)


class Claim(Leased):
    """A lease on a task. In a `with` block it renews itself, and releases an unfinished task."""

    task: Task
    """The task, as of this claim's last write."""
    token: str
    """Identifies this claim among all claims on the task."""

    def __init__(self, session: Session, task: Task, lease: float) -> None:
        super().__init__(session, lease, task.lease_ends_at)
        assert task.token is not None
        self.task, self.token = task, task.token
        self._steps: set[str] = set()
        self._carrying: list[Callable[[], None]] = []
        self._board: Board = session.writer.board_of(session)
        session.writer.tokens[session.author.agent, session.author.run, task.id] = task.token

    @property
    def lost(self) -> bool:
        """Whether a renewal found that the claim has ended. Check it during long work."""
        return self._lost

    @verb(writes=True)
    def done(
        self, summary: Text, *, evidence: Refs = (), idempotency_key: Name | None = None
    ) -> Task:
        """Finish the task, saying what was done and naming the evidence."""
        if self._session.remote:
            return self._sent("done", idempotency_key, summary=summary, evidence=evidence)
        request = {"summary": summary, "evidence": located(self._session, plain(evidence))}
        rule = partial(claims.done, place=caller_place())
        blind = not (evidence or self.task.approver)  # with either, it reads what no guard covers
        return self._write("tasks.done", rule, idempotency_key, blind=blind, **request)

    @verb(writes=True)
    def fail(
        self, reason: Text, *, retry: bool = False, idempotency_key: Name | None = None
    ) -> Task:
        """Give up. With `retry`, the task is open to others at once."""
        return self._write("tasks.fail", claims.fail, idempotency_key, reason=reason, retry=retry)

    @verb(writes=True)
    def release(self, *, idempotency_key: Name | None = None) -> Task:
        """Give the task back unfinished."""
        return self._write("tasks.release", claims.release, idempotency_key)

    @verb(writes=True)
    def renew(self, lease: Lease | None = None, *, idempotency_key: Name | None = None) -> Task:
        """Make the claim last `lease` from now; by default, its original length."""
        return self._write("tasks.renew", claims.renew, idempotency_key, lease=lease or self._lease)

    @verb(writes=True)
    def note(self, text: Text, *, idempotency_key: Name | None = None) -> TaskNote:
        """Add a note to the task, provided that the claim still holds."""
        return held_note(self._session, self.task.id, self.token, text, idempotency_key)

    @deferring
    @verb
    def step(self, name: Name, fn: Callable[[], Any]) -> Any:
        """Run `fn`, record its result, and return that as JSON.

        If the step is already recorded, `fn` is not run and the recorded result is returned. If a
        holder dies inside `fn`, nothing is recorded, so its successor runs `fn` again.
        """

        def recorded() -> TaskStep | None:
            if step := held_step(self._session, self.task.id, self.token, name):
                self._steps.add(name)
            return step

        def record(result: Any) -> TaskStep:
            step = self._board.tasks.step(self.task, name, result, token=self.token)
            self._steps.add(name)
            return step

        if name in self._steps:
            warnings.warn(
                f"The step {name!r} has been used already in this claim, so it gives its first "
                'result again. Give each step its own name, as in f"fetch-{page}".',
                RuntimeWarning,
                stacklevel=4,
            )
        return later(Step(self._session, fn, recorded, record, self._loop))

    @verb(writes=True)
    def checkpoint(
        self,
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
        idempotency_key: Name | None = None,
    ) -> Checkpoint:
        """Save where the task stands, as `checkpoints.save` does, if the claim still holds."""
        return self._board.checkpoints.save(
            self,
            objective=objective,
            done=done,
            pending=pending,
            constraints=constraints,
            decisions=decisions,
            resume=resume,
            state=state,
            schema=schema,
            supersedes=supersedes,
            branch=branch,
            idempotency_key=idempotency_key,
        )

    def __enter__(self) -> Self:
        super().__enter__()
        self._carrying.append(carry(self.task.id))
        return self

    def __repr__(self) -> str:
        return f"<Claim {self.token} on {named(self.task)}>"

    def __str__(self) -> str:
        ends = self.task.lease_ends_at
        until = f" until {iso(ends)}" if ends else ""
        return f"Claimed {named(self.task)}{until}, with the token {self.token}."

    def _as_json(self) -> dict[str, Any]:
        return {"token": self.token, "task": self.task.model_dump(mode="json")}

    def _handed_over(self) -> list[Any]:
        """What a thin client makes its own handle from."""
        return [self.task, self._lease]

    @classmethod
    def _taken_over(cls, session: Session, task: Task, lease: float) -> Self:
        return cls(session, task, lease)

    def _write(self, verb: str, rule: Any, key: str | None, **request: Any) -> Task:
        if self._session.remote:
            return self._sent(verb.removeprefix("tasks."), key, **request)
        write = partial(as_holder, self._session, verb, rule, key, self.token)
        return self._left_as(write(id=self.task.id, **request))

    def _sent(self, verb: str, key: str | None, **request: Any) -> Task:
        call = getattr(self._board.tasks, verb)
        return self._left_as(call(self.task.id, token=self.token, idempotency_key=key, **request))

    def _left_as(self, task: Task) -> Task:
        if task.token != self.token:
            self._over.set()
        self.task, self._ends_at = task, task.lease_ends_at
        return task

    def _extend(self) -> None:
        if self._session.remote:
            self._board.tasks.renew(self.task.id, lease=self._lease, token=self.token)
            return
        request = {"id": self.task.id, "lease": self._lease}
        as_holder(self._session, "tasks.renew", claims.renew, None, self.token, **request)

    def _stop_renewing(self) -> bool:
        while self._carrying:
            self._carrying.pop()()
        return super()._stop_renewing()

    def _let_go(self, raised: type[BaseException] | None) -> None:
        with suppress(BlackboardError if raised else LeaseLost):
            self.release()
