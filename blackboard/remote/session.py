"""A session whose calls run on a server."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import Any, ClassVar, NoReturn, cast

from blackboard.common import tracing
from blackboard.common.delivery import caution, is_preparing, once_shown
from blackboard.common.errors import BlackboardError, Denied, Invalid
from blackboard.kernel import installed
from blackboard.kernel.manifest import load
from blackboard.kernel.model.records import Record
from blackboard.kernel.write.attempts import Carried
from blackboard.kernel.write.places import caller_place
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.wiring import identify
from blackboard.kernel.write.writer import Author, Writer

from . import wire
from .line import REPLY_SECONDS, Line, Tries, error_of

OPENING_SECONDS = 5.0
"""Opening gives up sooner than a call does, since the address may be wrong."""
_SLOW = {
    "blackboard.features.tasks.verbs.imports:load_sent": 660.0,
    "query": 660.0,
    "verify": 3600.0,
    "blackboard.remote.sql:typed_rows": 660.0,
}
"""How long the server may take over these."""
_RENEWALS = {"tasks.renew", "runs.renew", "agenda.renew"}
_LEAST_SILENCE_SECONDS = 1.0
_MOST_TOKENS = 50
_FORMS = {
    "observe_many": ("bulk", "observe_many"),
    "sql": ("sql", "Rows"),
    "state.update": ("forms", "update_state"),
    "watch": ("watch", "RemoteWatch"),
}
"""The verbs that have a part on this side, with its module and its name."""
_HERE = {"turns.from_transcript", "turns.record"}
"""The verbs that read the caller's files, and then make an internal call."""
_WITH_FILES = {"decide", "tasks.done", "reservations.add", "reservations.list"}
"""The verbs that look up some of their arguments in the caller's checkout."""
_RECEIPT: Verb[..., Any] = Verb(cast(Any, lambda session: None))
"""Stands for a call that the server has named."""


class Caller:
    """It stands where a local board has its writer."""

    topics = ()
    clock = None

    def __init__(self, line: Line, token: str, board_of: Callable[[Any], Any]) -> None:
        self.replica, self.board_of = line, board_of
        self.environment = {"BLACKBOARD": line.location, "BLACKBOARD_TOKEN": token}
        self.tokens: dict[tuple[str, str | None, str], str] = {}
        self.agents: list[str] = []
        """Those that the token names."""


@dataclass(frozen=True)
class RemoteSession(Session):
    remote: ClassVar[bool] = True

    @property
    def line(self) -> Line:
        return cast(Line, self.writer.replica)

    @property
    def replica(self) -> NoReturn:
        raise self._elsewhere("This")

    def view(self) -> NoReturn:
        raise self._elsewhere("This")

    def write(self, command: object) -> NoReturn:
        raise self._elsewhere("This")

    def at(self, moment: object) -> "RemoteSession":
        from .forms import pin
        from .pages import Moment

        return replace(self, past=cast(Any, Moment(*pin(self, cast(Any, moment)))), owns=False)

    def call(self, verb: Verb[..., Any], given: dict[str, Any]) -> Any:
        """Stand in for a verb's body."""
        name, arguments = public_name(verb), verb.checked(given)
        if name in _FORMS:
            module, form = _FORMS[name]
            return getattr(import_module(f"{__package__}.{module}"), form)(self, **arguments)
        if name in _HERE:
            return verb.function(verb._owner(self), **arguments)
        if verb.local:
            raise self._elsewhere(f"`{name}`")
        if name in _WITH_FILES:
            from . import checkouts

            return checkouts.send(self, name, verb, arguments)
        for key, checked in [*arguments.items()]:
            # The server checks again, and a check may not bear being run on its own result. But a
            # time is read here, in the caller's zone.
            is_time = isinstance(checked, date) or (verb.defers and key in ("timeout", "wait"))
            if _is_json(given[key]) and not is_time:
                arguments[key] = given[key]
            elif hasattr(checked, "_taken_over"):  # a claim, which stands for its task
                arguments[key] = checked.task.id
                arguments["token"] = given.get("token") or checked.token
        result = self.send(name, verb, arguments)
        if name == "status":
            return result.model_copy(update={"location": self.line.location})
        return result

    def send(
        self,
        name: str,
        verb: Verb[..., Any],
        arguments: dict[str, Any],
        told: Mapping[str, Any] | None = None,
    ) -> Any:
        """Give the result; or, of a verb that waits, a `Deferred`."""
        request = Request(self, name, verb, arguments, told or {})
        if verb.defers:
            from .waits import RemoteWait

            return RemoteWait(request)
        return request.ask()

    def _elsewhere(self, what: str) -> Invalid:
        self._check_open()
        return Invalid(
            f"{what} needs the board's files or this host's, so a thin client cannot do it.",
            f"Run it on a host that opens the log itself, such as that of {self.line.location}.",
        )


class Request:
    """One call. All its tries carry one id, from which the server derives its commits' keys."""

    def __init__(
        self,
        session: RemoteSession,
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
        """A renewal leaves a dead connection while there is still time to try another."""
        if self.name in _RENEWALS and isinstance(lease := self.arguments.get("lease"), int | float):
            return min(max(lease / 4, _LEAST_SILENCE_SECONDS), REPLY_SECONDS)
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


def open_remote(
    location: str,
    token: str | None,
    agent: str | None,
    run: str | None,
    board_of: Callable[[Any], Any],
    *,
    closed: bool,
) -> RemoteSession:
    """One request, which checks the token and learns its agents."""
    token = (os.environ.get("BLACKBOARD_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable() and token and " " not in token):
        raise Denied(
            f"{location} needs a token{', and this is none' if token else ''}.",
            "Set BLACKBOARD_TOKEN or pass `token`. `blackboard tokens add` on its host makes one.",
        )
    named = agent is not None or bool(os.environ.get("BLACKBOARD_AGENT"))
    author = identify(agent, run)
    caller = Caller(line := Line(location, token), token, board_of)
    try:
        body = wire.dumps({"agent": author.agent if named else None, "closed": closed})
        tries = Tries(line, writes=False, seconds=OPENING_SECONDS)
        reply = wire.loads(
            line.ask(wire.HELLO, lambda again: body, tries), lambda name, parts: None
        )
        if "error" in reply:
            raise error_of(reply["error"])
    except BaseException:
        line.close()
        raise
    line.heard(reply["now"], reply["erased_at"])
    caller.agents = reply["result"]
    author = author if named else author._replace(agent=caller.agents[0])
    return RemoteSession(cast(Writer, caller), author, owns=True)


@cache
def public_name(verb: Verb[..., Any]) -> str:
    """Such as "tasks.claim". Only modules that are loaded can hold the verb."""
    for feature in installed.features():
        for name, target in feature.verbs.items():
            if f"{feature.package}.{target.partition(':')[0]}" in sys.modules:
                found = load(feature, target)
                if found is verb:
                    return name
                if isinstance(found, type) and getattr(found, verb.name, None) is verb:
                    return f"{name}.{verb.name}"
    raise Invalid(f"No manifest names the verb {verb.name}.", "Call it through the board.")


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


def _author(session: RemoteSession, verb: Verb[..., Any]) -> Author:
    try:
        return session.writing_as()
    except Denied:
        if verb.writes:
            raise
        return session.author


def _is_json(value: object) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(each) for key, each in value.items())
    if type(value) is list or type(value) is tuple:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)
