"""What an HTTP token may do: whose name it writes under, and which verbs and topics it may use.

Writes are checked in the writer as well as before each call, so no verb can skip the check.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, get_args

from blackboard.common.errors import Denied, Invalid, NotFound
from blackboard.kernel import installed
from blackboard.kernel.index.view import View
from blackboard.kernel.manifest import load
from blackboard.kernel.model.access import OWNER
from blackboard.kernel.model.evidence import outside_kind
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.rules import Proposal, unknown
from blackboard.kernel.model.values import Ref, Refs
from blackboard.kernel.write.evidence import Found
from blackboard.kernel.write.moments import view_holding
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.wiring import identify
from blackboard.kernel.write.writer import Author, Command, Writer

from .tokens import Token

if TYPE_CHECKING:
    from blackboard.board import Board

_HINT = "Use a token that may: `blackboard tokens add` makes one."


class LimitedWriter(Writer):
    """A writer that refuses what its token may not write."""

    def __init__(self, writer: Writer, token: Token) -> None:
        super().__init__(writer.replica, writer.keyring)
        self._token, self.board_of, self.topics = token, writer.board_of, token.topics
        self.clock = writer.clock

    def _permitted(self, author: Author, command: Command) -> Command:
        token = self._token
        check_writable(token)
        if not (token.names(author.agent) or token.agent == OWNER):
            raise Denied(f"This token acts as {token.agent}, and not as {author.agent}.", _HINT)

        def within(view: View) -> Proposal:
            proposal = command.rule(view)
            for draft in proposal.drafts:
                if draft.topic:
                    check_pattern(token, draft.topic)
            return proposal

        return command._replace(rule=within) if token.topics else command


def board_for(board: "Board", token: Token, run: str | None) -> "Board":
    """The board as the token's bearer has it. It refuses any write that the token may not make."""
    author = Author(token.agent, run and identify(token.agent, run).run)
    writer = LimitedWriter(board._session.writer, token)
    limited: Board = writer.board_of(Session(writer, author))
    return limited


def acting_as(token: Token, agent: str) -> Token:
    """The token, for a caller that has chosen one of its agents."""
    if not token.names(agent):
        named = ", ".join(token.agents or [token.agent])
        raise Denied(f"This token acts as {named}, and not as {agent}.", _HINT)
    return token if agent == token.agent else token.model_copy(update={"agent": agent})


def check_writable(token: Token) -> None:
    if token.read_only:
        raise Denied("This token is read-only.", _HINT)


def check_verb(token: Token, name: str, verb: Verb[..., Any]) -> None:
    """A token that is limited by topic may call only the verbs that declare their `topics`."""
    if verb.owner_only and (token.agent != OWNER or token.read_only):
        raise Denied(f"{name} needs a token of the agent {OWNER} that may write.", _HINT)
    if not verb.topics:
        check_unlimited(token, name)


def check_unlimited(token: Token, name: str) -> None:
    """Refuse the call `name` to a token that is limited by topic."""
    if token.topics:
        raise Denied(f"A token that is limited by topic cannot call {name}.", _HINT)


def check_topics(token: Token, verb: Verb[..., Any], arguments: Mapping[str, Any]) -> None:
    """Check the topics before the call runs, because its error might quote their records."""
    for topic in verb.topics(arguments) if token.topics and verb.topics else ():
        check_pattern(token, topic)


@cache
def record_parameters(verb: Verb[..., Any]) -> set[str]:
    """The parameters that name records. The `items` of a bulk call hold those of `observe`."""
    hints = verb.hints
    if verb.is_stock and "items" in hints:
        feature = next(each for each in installed.stock() if "observe" in each.verbs)
        hints = load(feature, feature.verbs["observe"]).hints
    return {
        name
        for name, hint in hints.items()
        if any(each in (Ref, Refs) for each in (hint, *get_args(hint)))
    }


def check_records(
    token: Token, arguments: Mapping[str, Any], parameters: Iterable[str], board: "Board"
) -> None:
    """Treat a record outside the token's topics as if it did not exist.

    `parameters` names the arguments that hold records' ids.
    """
    if not token.topics:
        return
    for item in _argument_sets(arguments):
        for given in filter(None, map(item.get, parameters)):
            for ref in given if isinstance(given, list) else [given]:
                if not isinstance(ref, str):  # a verb might find an id inside it
                    raise unknown(str(ref)[:100])
                _check_record(token, board._session, ref.strip())


def may_cite(token: Token, ref: str, board: "Board") -> bool:
    try:
        check_records(token, {"ref": ref}, ["ref"], board)
    except NotFound:
        return False
    return True


def citable(token: Token, found: Found, board: "Board") -> Found:
    """The refs that a caller resolved in its checkout, except any that name a hidden record."""
    return {ref: each for ref, each in found.items() if may_cite(token, each[0], board)}


def _check_record(token: Token, session: Session, ref: str) -> None:
    if outside_kind(ref) and not session.view().imported_as(ref):
        return
    with suppress(Invalid, UnicodeError):  # an ambiguous prefix's error would show ids
        view = view_holding(session, ref)
        event = view.event(view.resolve(ref))
        if event and any(matches(pattern, event.topic) for pattern in token.topics):
            return
    raise unknown(ref[:100])


def _argument_sets(arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The call's arguments or, for a bulk call, those of each of its items."""
    items = arguments.get("items", [arguments])
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def check_pattern(token: Token, asked: object) -> None:
    if token.topics and not any(
        _covers(each.split("."), str(asked).split(".")) for each in token.topics
    ):
        raise Denied(
            f"This token is limited to the topics {', '.join(token.topics)}.",
            "Give a `topic` within those.",
        )


def _covers(granted: Sequence[str], asked: Sequence[str]) -> bool:
    """Whether every topic that matches `asked` also matches `granted`."""
    if granted[-1] == ">" and len(asked) >= len(granted):
        granted, asked = granted[:-1], asked[: len(granted) - 1]
    pairs = zip(granted, asked, strict=False)
    return len(granted) == len(asked) and all(g == a or (g == "*" and a != ">") for g, a in pairs)
