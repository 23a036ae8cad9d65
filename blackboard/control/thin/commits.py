"""The steps, waits and endings that a server writes for a thin worker.

The server runs only the rules listed here, with checked arguments, on the agent's own activation.
The worker gives each write an idempotency key, so it lands once, whichever request or server
carries it.
"""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from blackboard.common import tracing
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.control.port import Written
from blackboard.features.access.verbs import token_limits
from blackboard.features.agenda.model import cancellations, endings, retries, waits
from blackboard.features.agenda.verbs import call_waits, turns
from blackboard.features.agenda.verbs.options import Cost
from blackboard.kernel.index.view import Accepted, View
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.model.values import Data, Duration, Json, Name, Pattern, Position, Topic
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.writer import Author

from .crews import Id
from .limits import check_cause, check_own, plain_session, token_of, with_new_ids
from .staged import AllStaged, RestoredStage
from .turns import Reply, for_workers, reply

MAX_WRITES = 200
_ErrorName = Annotated[str, Field(max_length=1000)]


class _Arguments:
    """These methods are never called. A rule's arguments are checked against its signature here."""

    def acknowledge(self, id: Id, cost: Cost) -> None: ...
    def drop(self, id: Id, reason: Name) -> None: ...
    def give_up(self, id: Id, permits: list[Id]) -> None: ...
    def pause(self, id: Id, quotas: list[Name], waits: list[Id], cost: Cost) -> None: ...

    def fail(
        self,
        id: Id,
        error: _ErrorName,
        traceback: str,
        cost: Cost,
        invalid: Literal["event", "call"] | None,
        permits: list[Id],
        outage: bool = False,
        wait: Duration = 0,
    ) -> None: ...

    def record_step(
        self,
        id: Id,
        step: Id,
        name: Name,
        partition: str | None,
        after: Position,
        duration: Cost,
        cost: Cost,
        quota: Name | None,
        permit: Id | None,
        result: Json = None,
        error: _ErrorName | None = None,
    ) -> None: ...

    def begin(
        self,
        id: Id,
        wait: Id,
        name: Name,
        kind: Literal["sleep", "event", "record", "reply"],
        seconds: Duration | None,
        on: Pattern | None = None,
        where: Data | None = None,
        after: Position = 0,
        subject: Id | None = None,
        topic: Topic | None = None,
        data: Data | None = None,
    ) -> None: ...


_STAGING = (turns.acknowledge, turns.record_step)
_OTHERS = (endings.drop, endings.pause, cancellations.give_up, retries.fail, call_waits.begin)
_RULES: dict[str, tuple[Callable[..., Proposal], Verb[..., Any]]] = {
    rule.__name__: (rule, Verb(getattr(_Arguments, rule.__name__))) for rule in _STAGING + _OTHERS
}
_OF_WAIT = {
    waits.SLEEP: {"seconds"},
    waits.EVENT: {"on"},
    waits.RECORD: {"subject"},
    waits.REPLY: {"subject", "topic", "data"},
}


class Write(NamedTuple):
    key: Id
    author: tuple[Name, Name, Id]
    trace: Annotated[str, Field(pattern="^[0-9a-f-]{55}$")] | None
    rule: str
    arguments: dict[str, Any]
    staged: AllStaged
    uncontended: bool


@for_workers
def commit(
    session: Session, since: Position, writes: Annotated[list[Write], Field(max_length=MAX_WRITES)]
) -> Reply:
    """Make a commit of each write. The result lists what was accepted for each, or its error."""
    session = plain_session(session)
    view = session.view()
    sent = [_submit(replace(session, author=Author(*each.author)), view, each) for each in writes]
    outcomes = [*map(_outcome, sent)]
    return reply(session.replica.view(session.replica.progress), since, outcomes)


def _submit(session: Session, view: View, write: Write) -> Written:
    try:
        token_limits.acting_as(token_of(session), session.author.agent)
        if write.rule not in _RULES:
            raise Invalid(f"A worker cannot {write.rule[:100]!r}.", "Upgrade agent-blackboard.")
        rule, shape = _RULES[write.rule]
        given = shape.checked(write.arguments)
        held = [*given.get("permits", ()), *given.get("waits", ()), given.get("permit")]
        check_own(view, session.author.agent, given["id"], filter(None, held))
        check_cause(token_of(session), view, session.author.cause)
        named = {given.get("step"), given.get("wait"), given.get("subject")}
        named.update(id for call in write.staged for id in call.ids)
        if rule is call_waits.begin:
            _check_wait(session, given)
        if rule in _STAGING:
            given["stage"] = RestoredStage(session, write.staged)
        ways = {"blind": True, "uncontended": write.uncontended}
        writing = command(write.rule, rule, write.key, **ways, **given)
        writing = writing._replace(request={}, rule=partial(with_new_ids, writing.rule, named))
        with tracing.continuing(write.trace), tracing.span("commit", parent=write.trace):
            return session.writer.submit(session.author, writing)
    except BlackboardError as error:
        refused: Written = Future()
        refused.set_exception(error)
        return refused


def _check_wait(session: Session, given: dict[str, Any]) -> None:
    token, kind = token_of(session), given["kind"]
    if lacking := [name for name in _OF_WAIT[kind] if given.get(name) is None]:
        raise Invalid(f"This wait needs `{lacking[0]}`.", "Upgrade agent-blackboard.")
    waits.check_where(given.get("where") or {})
    if kind == waits.EVENT:
        token_limits.check_pattern(token, given["on"])
    elif kind == waits.REPLY:
        token_limits.check_pattern(token, given["topic"])
    elif kind == waits.RECORD:
        token_limits.check_records(token, given, ["subject"], session.writer.board_of(session))


def _outcome(sent: Written) -> Accepted | dict[str, str] | None:
    """Wait for one write. Its error is returned, not raised, so that the others are unaffected."""
    if (error := sent.exception()) is None:
        return (accepted := sent.result()) and Accepted(*accepted)
    if not isinstance(error, BlackboardError):
        error = Invalid(f"This write raised {type(error).__name__} on the server.", "Report it.")
    return {"code": error.code, "message": error.message, "hint": error.hint}
