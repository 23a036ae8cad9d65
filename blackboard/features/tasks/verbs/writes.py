"""The steps that most verbs on tasks share: saying who is writing, and returning the task."""

from collections.abc import Callable
from typing import Any

from blackboard.features.tasks.model.claims import Claimant
from blackboard.features.tasks.model.tasks import Task
from blackboard.kernel.model.rules import Proposal, State, require
from blackboard.kernel.write.session import Session, command


def claimant(session: Session, state: State, id: str, token: str | None) -> Claimant:
    """Who is writing. With no `token`, the one from this board's own claim on the task is used."""
    agent, run, _ = session.author
    return Claimant(agent, run, token or session.writer.tokens.get((agent, run, state.resolve(id))))


def as_holder(
    session: Session,
    verb: str,
    rule: Callable[..., Proposal],
    idempotency_key: str | None,
    token: str | None,
    /,
    **request: Any,
) -> Task:
    """Run a rule that needs the task to be held, and return the task as the write left it."""

    def deciding(state: State, **request: Any) -> Proposal:
        return rule(state, claimant(session, state, request["id"], token), **request)

    task = changed_task(session, verb, deciding, idempotency_key, **request)
    place = (*session.author[:2], task.id)
    if task.token is None and token in (None, session.writer.tokens.get(place)):
        session.writer.tokens.pop(place, None)
    return task


def changed_task(
    session: Session,
    verb: str,
    rule: Callable[..., Proposal],
    idempotency_key: str | None,
    /,
    **request: Any,
) -> Task:
    """Run a rule, and return the task `request["id"]` as the write left it."""
    if accepted := session.write(command(verb, rule, idempotency_key, **request).carrying("task")):
        return session.left(Task, request["id"], accepted)
    view = session.view()
    return require(view, Task, request["id"])._as_of(view.now)
