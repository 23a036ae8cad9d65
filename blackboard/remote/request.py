"""The client's side of one call: what it sends, and how it reads the reply."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

from blackboard.common import tracing
from blackboard.common.delivery import caution, is_preparing, once_shown
from blackboard.common.errors import BlackboardError, Denied, Invalid
from blackboard.kernel import installed
from blackboard.kernel.model.records import Record
from blackboard.kernel.write.attempts import Carried
from blackboard.kernel.write.places import caller_place
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.writer import Author

from . import wire
from .tries import REPLY_SECONDS, Tries, error_of, silence_within

if TYPE_CHECKING:
    from .session import RemoteSession

_SLOW = {
    "blackboard.features.tasks.verbs.imports:load_sent": 660.0,
    "query": 660.0,
    "verify": 3600.0,
    "blackboard.remote.sql:typed_rows": 660.0,
}
"""How many seconds the server may take to answer these calls."""
_RENEWALS = {"tasks.renew", "runs.renew", "agenda.renew"}
_MOST_TOKENS = 50
"""A caller that holds more claims sends only the tokens of the tasks that its arguments name."""
_RECEIPT: Verb[..., Any] = Verb(cast(Any, lambda session: None))
"""Stands in for the internal call, named in a reply, that records what the reply showed."""


class Request:
    """One call. All its tries carry one id, from which the server derives its commits' keys."""

    def __init__(
        self,
        session: "RemoteSession",
        name: str,
        verb: Verb[..., Any],
        arguments: dict[str, Any],
        told: Mapping[str, Any],
    ) -> None:
        self.session, self.name, self.verb = session, name, verb
        # Each try sends them, and an iterator can be read only once.
        self.arguments = {k: [*v] if isinstance(v, Iterator) else v for k, v in arguments.items()}
        self._author = author = _author(session, verb)
        self._claims = self._held()
        self._told = {
            "id": os.urandom(16).hex(),
            "agent": author.agent,
            "run": author.run,
            "cause": author.cause,
            "carried": isinstance(author.cause, Carried),
            "trace": tracing.traceparent(),
            "at": session.past and [session.past.position, session.past.now],
            "place": None if verb.only_records or verb.defers else [*caller_place()],
            "claims": self._claims,
            "holds": is_preparing(),
            **told,
        }

    def body(self, again: bool, **changed: Any) -> bytes:
        return wire.dumps({**self._told, "arguments": self.arguments, "again": again, **changed})

    def ask(self, **changed: Any) -> Any:
        self.session._check_open()
        tries = Tries(line := self.session.line, writes=self.verb.writes, silence=self._silence())
        return self.result(line.ask(self.name, lambda again: self.body(again, **changed), tries))

    def result(self, content: bytes) -> Any:
        reply = wire.loads(content, self._build)
        if "error" in reply:
            raise reply.get("raised") or error_of(reply["error"])
        self.session.line.heard(reply["now"], reply["erased_at"])
        tokens, (agent, run, _) = self.session.writer.tokens, self._author
        for task in reply["ended"]:
            if tokens.get((agent, run, task)) == self._claims[task]:
                tokens.pop((agent, run, task), None)
        for text in reply["cautions"]:
            caution(text)
        for owed in reply["owed"]:
            once_shown(partial(self._shown, *owed))
        return reply["result"]

    def _silence(self) -> float:
        """How long to wait for an answer. A renewal must leave time to try another connection."""
        if self.name in _RENEWALS and isinstance(lease := self.arguments.get("lease"), int | float):
            return silence_within(lease, REPLY_SECONDS)
        return _SLOW.get(self.name, REPLY_SECONDS)

    def _shown(self, name: str, agent: str, run: str | None, arguments: dict[str, Any]) -> None:
        """Have the server record what the reply showed. If that fails, the read still stands."""
        session = replace(self.session, author=self._author._replace(agent=agent, run=run))
        with suppress(BlackboardError):
            Request(session, name, _RECEIPT, arguments, {"holds": False}).ask()

    def _held(self) -> dict[str, str]:
        """The tokens of this board's own claims that the call may need, by task."""
        tokens, who = self.session.writer.tokens, self._author[:2]
        if not tokens or all(each.name != "token" for each in self.verb.parameters):
            return {}
        held = {place[2]: token for place, token in tokens.copy().items() if place[:2] == who}
        if len(held) <= _MOST_TOKENS:
            return held
        named = tuple(each for each in self.arguments.values() if each and isinstance(each, str))
        return {task: token for task, token in held.items() if task.startswith(named)}

    def _build(self, name: str, parts: Any) -> Any:
        if (kind := _known(name)) is None:
            if isinstance(parts, dict) and parts.keys() >= Record.model_fields.keys():
                return Record.model_construct(**parts)
            if isinstance(parts, dict) and "message" in parts:
                return None  # the reply names an error's public class too
            raise Invalid(
                f"The server sent a {name[:200]}, which this host does not know.",
                "Install the same plug-ins here, and upgrade agent-blackboard.",
            )
        if wire.is_data(kind):
            return wire.built(kind, parts, checked=False)
        if issubclass(kind, BlackboardError):
            error = kind.__new__(kind)
            vars(error).update(parts)
            error.args = error.message, error.hint
            return error
        from .pages import rebuilt

        return rebuilt(self, kind, parts)


@cache
def _known(name: str) -> type | None:
    """A class that a server has named, if it is the library's or an installed plug-in's."""
    module, _, inner = name.partition(":")
    own = module.startswith("blackboard.")
    if own or any(installed.is_within(module, each) for each in installed.plug_ins().features):
        with suppress(ImportError, AttributeError):
            found = None if "__" in name else attrgetter(inner)(import_module(module))
            return found if isinstance(found, type) and wire.name_of(found) == name else None
    return None


def _author(session: "RemoteSession", verb: Verb[..., Any]) -> Author:
    try:
        return session.writing_as()
    except Denied:
        if verb.writes:
            raise
        return session.author
