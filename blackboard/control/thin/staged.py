"""A thin handler's staged writes, on the server. They travel as calls of verbs, not as events."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, NoReturn

from pydantic import Field

from blackboard.common.delivery import preparing
from blackboard.features.access.verbs import token_limits
from blackboard.features.agenda.verbs.agenda import AgendaVerbs
from blackboard.features.decisions.verbs import DecisionVerbs
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.model.values import Prose
from blackboard.kernel.write import evidence
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.staged import MAX_STAGED, Stage, Staging, StagingSession
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.writer import Command

from .crews import Id
from .limits import token_of
from .turns import for_workers

VERBS: dict[str, Verb[..., Any]] = {
    "observe": ObservationVerbs.observe,
    "publish": ObservationVerbs.publish,
    "decide": DecisionVerbs.decide,
    "focus": AgendaVerbs.focus,
    "reply": AgendaVerbs.reply,
}


class Staged(NamedTuple):
    verb: Literal["observe", "publish", "decide", "focus", "reply"]
    arguments: dict[str, Any]
    evidence: dict[str, tuple[Prose, list[Prose]]]
    """What the call's evidence refers to in the worker's checkout."""
    ids: list[Id]
    """The ids of the call's events, once it has been decided."""


AllStaged = Annotated[list[Staged], Field(max_length=MAX_STAGED)]


def run(session: Session, stage: Staging, call: Staged) -> Any:
    """Stage a call of a verb, and give the record that it will make."""
    verb = VERBS[call.verb]
    group = verb._owner(StagingSession(session.writer, session.author, stage=stage))
    with evidence.told(call.evidence):
        return verb.function(group, **verb.checked(call.arguments))


class _Caught(Exception):
    """Ends a verb at the command that it would stage."""


class _Catcher:
    def add(self, kind: type[Any], command: Command) -> NoReturn:
        raise _Caught(command)


class RestoredStage(Stage):
    """Holds what a handler staged earlier, under the ids that the handler was given."""

    def __init__(self, session: Session, calls: Sequence[Staged]) -> None:
        replica, (agent, _, cause) = session.replica, session.author
        view = replica.view(replica.progress)
        super().__init__(session, view.event(cause or ""))
        self._key = session.writer.keyring.signer(replica.progress.board, agent).public_key
        self._own: set[str] = set()
        """The staged records' ids. A worker chose them, so any that is on the board is omitted."""
        for call in map(self.checked, calls):
            self._staged.append((self._command(call), call.ids))
            self._own.update(id for id in call.ids[:1] if not view.event(id))

    def checked(self, call: Staged) -> Staged:
        """Apply the token's limits, as if the verb had been called by itself."""
        session, verb = self._session, VERBS[call.verb]
        if not (token := token_of(session)).topics:
            return call
        given, board = verb.checked(call.arguments), session.writer.board_of(session)
        if call.verb != "reply":  # whoever may see a request may answer it
            token_limits.check_verb(token, call.verb, verb)
        token_limits.check_topics(token, verb, given)
        for name in token_limits.record_parameters(verb):
            refs = given[name] if isinstance(given.get(name), list) else [given.get(name)]
            others = [ref for ref in refs if ref and ref not in self._own]
            token_limits.check_records(token, {name: others}, [name], board)
        return call._replace(evidence={**token_limits.citable(token, call.evidence, board)})

    def last_ids(self) -> list[str]:
        return self._staged[-1][1]

    def _command(self, call: Staged) -> Command:
        """The command that a verb would stage for this call."""
        try:
            with preparing():  # its cautions were given when it was staged
                run(self._session, _Catcher(), call)
        except _Caught as caught:
            command: Command = caught.args[0]
        if call.ids and "id" in getattr(command.rule, "keywords", ()):  # a decision to approve
            command = command._replace(rule=partial(command.rule, id=call.ids[0]))  # type: ignore[call-arg]
        return command

    def _with_ids(self, decided: Proposal, ids: list[str]) -> Proposal:
        """Fit the ids to the events, whose number may have changed since the write was staged.

        Superseding a record notifies those who relied on it, and they may be more or fewer now.
        """
        count = len(decided.drafts)
        ids[:] = [*ids, *(new_id() for _ in range(count - len(ids)))][:count]
        return super()._with_ids(decided, ids)


@for_workers
def decide(session: Session, earlier: AllStaged, call: Staged) -> tuple[Record, list[str]]:
    """Give the record that a staged write will make, and its events' ids. Nothing is written."""
    session.view()
    stage = RestoredStage(session, earlier)
    return run(session, stage, stage.checked(call)), stage.last_ids()
