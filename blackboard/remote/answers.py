"""The server's side of a thin client's call. It imports no name that a client sends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_type_hints

from pydantic import BaseModel, Field, PlainValidator, ValidationError

from blackboard.common import tracing
from blackboard.common.delivery import Delivery
from blackboard.common.errors import BlackboardError, Conflict, Invalid
from blackboard.features.access.verbs import token_limits
from blackboard.features.access.verbs.tokens import Token
from blackboard.kernel import installed
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.manifest import StockFeature, load
from blackboard.kernel.model.access import AccessSettings
from blackboard.kernel.model.place import Place
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.times import to_micros
from blackboard.kernel.model.values import Count, Name, Prose
from blackboard.kernel.write import evidence, places
from blackboard.kernel.write.attempts import Carried
from blackboard.kernel.write.internal import Internal
from blackboard.kernel.write.moments import as_of
from blackboard.kernel.write.pages import Page
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import BoundVerb, Verb, refusal
from blackboard.kernel.write.writer import Author

from . import pages, wire
from .once import RequestSession, RequestWriter

if TYPE_CHECKING:
    from blackboard.board import Board

OUTSIDE_FEATURES = [
    "blackboard.control.budgets:has_event",
    "blackboard.control.metrics:gauge",
    "blackboard.control.thin.commits:commit",
    "blackboard.control.thin.staged:decide",
    "blackboard.control.thin.turns:declare",
    "blackboard.control.thin.turns:grant",
    "blackboard.control.thin.turns:join",
    "blackboard.control.thin.turns:news",
    "blackboard.control.thin.turns:pending",
    "blackboard.control.thin.turns:renew",
    "blackboard.control.thin.turns:take",
    "blackboard.control.thin.turns:watch",
    "blackboard.remote.bulk:check",
    "blackboard.remote.bulk:store",
    "blackboard.remote.doctor:cold_storage",
    "blackboard.remote.forms:pin",
    "blackboard.remote.forms:replace_value",
    "blackboard.remote.sql:typed_rows",
    "blackboard.remote.watch:arrivals",
]
"""The internal calls that belong to no feature's manifest."""
_UPGRADE = "Upgrade agent-blackboard on whichever side is older, and install the same plug-ins."


def _one_line(value: object) -> str | None:
    """Leave out a folder or branch that is too long or unprintable, instead of failing the call."""
    return value if isinstance(value, str) and len(value) <= 4096 and value.isprintable() else None


_Part = Annotated[str | None, PlainValidator(_one_line)]


class _Hello(BaseModel):
    agent: Name | None
    closed: bool = False


class _Told(BaseModel):
    """What travels with a call."""

    id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    agent: Name
    arguments: dict[str, Any]
    run: Name | None = None
    cause: Name | None = None
    carried: bool = False
    trace: Annotated[str, Field(pattern="^[0-9a-f-]{55}$")] | None = None
    at: tuple[Count, datetime] | None = None
    place: tuple[_Part, _Part, _Part] | None = None
    evidence: dict[str, tuple[Prose, list[Prose]]] = {}
    claims: dict[str, str] = {}
    holds: bool = False
    """The client will say when the result has reached its reader."""
    again: bool = False
    only_if_landed: bool = False
    """The client has cancelled a wait, and only asks what it took."""
    window: tuple[Count | None, Count] | None = None


def check_protocol(theirs: str | None) -> None:
    if theirs != str(wire.PROTOCOL):
        said = (theirs or "none")[:20]
        raise Invalid(
            f"The client speaks protocol {said}, and the server {wire.PROTOCOL}.",
            _UPGRADE,
        )


def hello(board: "Board", token: Token, body: bytes) -> bytes:
    asked, session = _read(_Hello, body, dict), board._session
    token_limits.acting_as(token, asked.agent or token.agent)
    if asked.closed and not ((s := session.view().occupant(AccessSettings, "")) and s.closed):
        raise Conflict(
            "The board already exists, and is open.",
            "Close it with `blackboard access close --agent owner`.",
        )
    return wire.dumps({"result": token.agents or [token.agent], **_news(session.replica)})


def refused(error: BlackboardError) -> bytes:
    try:
        return wire.dumps({**error._as_json(), "raised": wire.Parts(type(error), vars(error))})
    except Invalid:  # one of its fields cannot be sent
        return wire.dumps(error._as_json())


class Answer:
    """One try of a call, checked against its token. `run` gives its result, or a `Deferred`."""

    def __init__(self, board: "Board", token: Token, name: str, body: bytes) -> None:
        self._target = target = _served(name)
        self.verb = verb = target.verb if isinstance(target, Internal) else target
        self._told = told = _read(_Told, body, partial(_classes, verb))
        token = token_limits.acting_as(token, told.agent)
        token_limits.check_verb(token, verb.name if isinstance(target, Internal) else name, verb)
        if verb.writes:
            token_limits.check_writable(token)
        again = told.again or told.only_if_landed
        self._writer = writer = RequestWriter(board._session.writer, token, told.id, again=again)
        writer.tokens = {(told.agent, told.run, task): own for task, own in told.claims.items()}
        cause = Carried(told.cause) if told.cause and told.carried else told.cause
        if cause and not token_limits.may_cite(token, cause, board):
            cause = None
        session: Session = RequestSession(writer, Author(told.agent, told.run, cause))
        if told.at:
            session = as_of(session, told.at[0])
            session = replace(session, past=session.view().at(told.at[0], to_micros(told.at[1])))
        self._holds = told.holds and not (token.topics or token.read_only)
        self._session, self._arguments = session, told.arguments
        if "idempotency_key" in verb.hints:
            writer.rewinds = False  # the verb's own key makes it safe to repeat
            self._arguments["idempotency_key"] = told.arguments.get("idempotency_key") or told.id
        if token.topics:
            checked, limited = verb.checked(self._arguments), writer.board_of(session)
            token_limits.check_topics(token, verb, checked)
            token_limits.check_records(
                token, checked, token_limits.record_parameters(verb), limited
            )
            told.evidence = {**token_limits.citable(token, told.evidence, limited)}
            writer.seen = None

    @property
    def is_void(self) -> bool:
        """Whether the call only asks what a cancelled wait took, and the wait took nothing."""
        told = self._told
        return told.only_if_landed and not (
            self._writer.landed(told.agent)
            or self._session.view().commit_by_key(told.agent, told.id)
        )

    @contextmanager
    def as_caller(self) -> Iterator[None]:
        told = self._told
        with (
            places.told(Place(*told.place or (None, None, None))),
            evidence.told(told.evidence),
            tracing.continuing(told.trace),
            tracing.span(f"blackboard.serve.{self.verb.name}", parent=told.trace),
        ):
            yield

    def run(self) -> Any:
        target, verb, session = self._target, self.verb, self._session
        if isinstance(target, Internal):
            return verb.function(target.receiver(session), **verb.checked(self._arguments))
        return BoundVerb(verb, _group_of(verb)(session))._body((), self._arguments)

    def encoded(self, result: Any, delivery: Delivery) -> bytes:
        told, replica, pin = self._told, self._writer.replica, None
        if isinstance(result, Page):
            if told.window:
                result = pages.window(result, *told.window)
            else:
                pin = self._pin(result)
        held = self._writer.tokens
        reply = {
            "result": result,
            "cautions": delivery.cautions,
            "owed": self._owed(delivery) if self._holds else [],
            "ended": [task for task in told.claims if (told.agent, told.run, task) not in held],
            **_news(replica),
        }
        return wire.dumps(reply, lambda each: pages.parts_of(each, pin if each is result else None))

    def _pin(self, page: Page[Any]) -> list[Any] | None:
        """The moment at which the call gives this list again, if it can be repeated."""
        seen, at = self._writer.seen, self._told.at
        if self.verb.writes or not (seen and "limit" in self.verb.hints):
            return None
        own = page._selection.view.position == seen.position and not self._arguments.get("cursor")
        return [*at] if at else [seen.position, page._now if own else seen.now]

    def _owed(self, delivery: Delivery) -> list[list[Any]]:
        """Hand over the receipts that the client will send back once its reader has the result."""
        owed = []
        for each in delivery._waiting.copy():
            if isinstance(each, partial) and isinstance(each.func, Internal):
                delivery._waiting.remove(each)
                owed.append([each.func.name, *each.args[0].author[:2], each.keywords])
        return owed


def _news(replica: Replica) -> dict[str, int]:
    now = max(replica.log.now(), replica.progress.time)
    return {"now": now, "erased_at": replica.progress.erased_at}


def _read(shape: type[Any], body: bytes, classes: Callable[[], dict[str, type]]) -> Any:
    def build(name: str, parts: Any) -> Any:
        if name not in classes():
            raise Invalid(f"This call takes no {name.rpartition(':')[2][:100]}.", _UPGRADE)
        return wire.built(classes()[name], parts, checked=True)

    try:
        return shape.model_validate(wire.loads(body, build))
    except ValidationError as error:
        raise refusal(str((*error.errors()[0]["loc"], "the call")[0])[:100], error) from None
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise Invalid("The body is not a thin client's call.", _UPGRADE) from None


@cache
def _internal_names() -> frozenset[str]:
    stock = (each for each in installed.stock() if isinstance(each, StockFeature))
    listed = (f"{each.package}.{target}" for each in stock for target in each.internal)
    return frozenset([*listed, *OUTSIDE_FEATURES])


_GROUPS: dict[Verb[..., Any], type] = {}


def _group_of(verb: Verb[..., Any]) -> Any:
    return _GROUPS.get(verb, verb._owner)


@cache
def _served(name: str) -> Verb[..., Any] | Internal[Any, ..., Any]:
    """The verb or internal call with this name. Unknown names raise, so take no cache room."""
    found: Any = None
    if name in _internal_names():
        module, _, inner = name.partition(":")
        found = attrgetter(inner)(import_module(module))
        assert isinstance(found, Internal)
        return found
    first, dot, last = name.partition(".")
    if feature := next((each for each in installed.features() if first in each.verbs), None):
        found = group = load(feature, feature.verbs[first])
        if dot:
            found = getattr(group, last, None) if isinstance(group, type) else None
    if not isinstance(found, Verb) or found.local or found.python_only:
        raise Invalid(f"The server has no call {name[:200]!r}.", _UPGRADE)
    if dot:
        _GROUPS[found] = group
    return found


@cache
def _classes(verb: Verb[..., Any]) -> dict[str, type]:
    """The classes that a call's hints name, however deep. `Record` stands for every kind."""
    todo, found = [*verb.hints.values()], dict[str, type]()
    while todo:
        todo += get_args(hint := todo.pop())
        if isinstance(hint, type) and wire.is_data(hint) and wire.name_of(hint) not in found:
            if hint is BaseModel:
                continue
            found[wire.name_of(hint)] = hint
            if issubclass(hint, BaseModel):
                todo += [field.annotation for field in hint.model_fields.values()]
            else:
                todo += get_type_hints(hint).values()
            if hint is Record:
                todo += [Event, *KINDS.values()]
    return found
