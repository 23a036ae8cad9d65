"""What a worker's token lets it see and touch."""

import shlex
from collections.abc import Callable, Container, Iterable, Sequence
from typing import cast

from blackboard.common.errors import Conflict, Denied
from blackboard.features.access.verbs.token_limits import LimitedWriter, check_pattern
from blackboard.features.access.verbs.tokens import Token
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.alarms import alarms_of
from blackboard.features.agenda.model.quotas import Permit
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.features.agenda.model.waits import REPLY, CallWait
from blackboard.features.agenda.verbs.call_waits import Known
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write.session import Session


def token_of(session: Session) -> Token:
    return cast(LimitedWriter, session.writer)._token


def plain_session(session: Session) -> Session:
    """A session under the same token that adds no idempotency keys to its writes."""
    return Session(LimitedWriter(session.writer, token_of(session)), session.author)


def check_team(token: Token, agents: Sequence[SubscriptionTerms]) -> None:
    """Refuse a team if the token lacks one of its agents, or a topic that wakes one."""
    if lacking := [each.name for each in agents if not token.names(each.name)]:
        flags = " ".join(f"--agent {shlex.quote(each.name)}" for each in agents)
        raise Denied(
            f"This token does not name every agent of the team {agents[0].team}: it lacks "
            f"{', '.join(lacking)}.",
            f"On the server's host, make one that does: `blackboard tokens add {flags}`.",
        )
    for terms in agents:
        for pattern in terms.on:
            try:
                check_pattern(token, pattern)
            except Denied as error:
                raise Denied(
                    f"{error.message} But {terms.name} is woken by {pattern}.",
                    "Narrow its `on`, or use a token that has those topics.",
                ) from None


def check_own(view: View, agent: str, activation: str, held: Iterable[str] = ()) -> None:
    """Refuse an activation, or a permit or wait in `held`, that belongs to another agent."""
    known = view.record(Activation, activation)
    others = [known, *(view.record(kind, id) for id in held for kind in (Permit, CallWait))]
    if any(each and getattr(each, "subscription", each.agent) != agent for each in others):
        raise Denied(f"That is not a call of {agent}.", "Use the ids that this worker was given.")


def check_cause(token: Token, view: View, cause: str | None) -> None:
    """Refuse a cause outside the token's topics. One with no topic, such as a tick, is allowed."""
    if token.topics and (event := view.event(cause or "")) and event.topic:
        check_pattern(token, event.topic)


def with_new_ids(
    rule: Callable[[View], Proposal], named: Container[object], view: View
) -> Proposal:
    """Run a rule, but refuse if an id that the worker `named` for a new event is already taken."""
    proposal = rule(view)
    for draft in proposal.drafts:
        if draft.id and draft.id in named and view.event(draft.id):
            raise Conflict(f"The id {draft.id} is taken.", "Give each event a new one.")
    return proposal


def check_shown(
    token: Token, view: View, terms: SubscriptionTerms, events: list[Event], waits: list[Known]
) -> None:
    """Refuse to show a call whose events, requests or answers are outside the token's topics.

    `check_team` is not enough: the call may have begun under other terms, or in a worker that had
    no limits.
    """
    if not token.topics or ">" in token.topics:
        return
    alarms = {type for type, _, _ in alarms_of(terms)}
    shown: list[Event | None] = [each for each in events if each.topic or each.type not in alarms]
    shown += [view.event(wait.answer) for wait, _ in waits if wait.answer and wait.kind != REPLY]
    shown += [view.event(wait.subject or "") for wait, _ in waits if wait.kind == REPLY]
    if not all(e and e.topic and any(matches(p, e.topic) for p in token.topics) for e in shown):
        raise Denied(
            f"A call of {terms.name} has an event outside this token's topics, which are "
            f"{', '.join(token.topics)}.",
            "Let a worker whose token has no such limit finish that call.",
        )
