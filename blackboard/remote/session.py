"""A session whose calls run on a server."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, NoReturn, cast

from blackboard.common.errors import Denied, Invalid
from blackboard.kernel import installed
from blackboard.kernel.manifest import load
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.wiring import identify
from blackboard.kernel.write.writer import Writer

from . import wire
from .line import Line
from .request import Request
from .tries import Tries, error_of

OPENING_SECONDS = 5.0
"""Opening gives up sooner than a call does, since the address may be wrong."""
_FORMS = {
    "observe_many": ("bulk", "observe_many"),
    "sql": ("sql", "Rows"),
    "state.update": ("forms", "update_state"),
    "watch": ("watch", "RemoteWatch"),
}
"""The verbs that have a part on the client, each with that part's module and name."""
_HERE = {"turns.from_transcript", "turns.record"}
"""The verbs that read the caller's files, and then make an internal call."""
_WITH_FILES = {"decide", "tasks.done", "reservations.add", "reservations.list"}
"""The verbs that look up some of their arguments in the caller's checkout."""


class Caller:
    """Takes the place of a local board's writer."""

    topics = ()
    clock = None

    def __init__(self, line: Line, token: str, board_of: Callable[[Any], Any]) -> None:
        self.replica, self.board_of = line, board_of
        self.environment = {"BLACKBOARD": line.location, "BLACKBOARD_TOKEN": token}
        self.tokens: dict[tuple[str, str | None, str], str] = {}
        self.agents: list[str] = []
        """The agents that the token names."""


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
        from .pages import PinnedView

        return replace(self, past=cast(Any, PinnedView(*pin(self, cast(Any, moment)))), owns=False)

    def call(self, verb: Verb[..., Any], given: dict[str, Any]) -> Any:
        """Stand in for a verb's body."""
        name, arguments = _public_name(verb), verb.checked(given)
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
            # Send arguments as they were given: the server checks them, and checking twice could
            # change a value. Times are the exception, as they must be read in the caller's zone.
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
        """Make a call and return its result. For a verb that waits, return a `Deferred`."""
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


def open_remote(
    location: str,
    token: str | None,
    agent: str | None,
    run: str | None,
    board_of: Callable[[Any], Any],
    *,
    closed: bool,
) -> RemoteSession:
    """Open a board with one request, which checks the token and learns its agents."""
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
def _public_name(verb: Verb[..., Any]) -> str:
    """A verb's name, such as "tasks.claim". Only modules that are already loaded are searched."""
    for feature in installed.features():
        for name, target in feature.verbs.items():
            if f"{feature.package}.{target.partition(':')[0]}" in sys.modules:
                found = load(feature, target)
                if found is verb:
                    return name
                if isinstance(found, type) and getattr(found, verb.name, None) is verb:
                    return f"{name}.{verb.name}"
    raise Invalid(f"No manifest names the verb {verb.name}.", "Call it through the board.")


def _is_json(value: object) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(each) for key, each in value.items())
    if type(value) is list or type(value) is tuple:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)
