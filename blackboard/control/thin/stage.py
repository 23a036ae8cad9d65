"""Staging on a thin client.

A write that reads nothing but its topic's schemas is decided here, so the handler does not wait for
the server. The server decides any other write. It decides them all again at the commit.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, NoReturn, cast

from blackboard.common.errors import BlackboardError
from blackboard.features.topics.model.schemas import TopicSchema
from blackboard.kernel.model.overlay import Overlay
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import Draft, R, State
from blackboard.kernel.write import evidence
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.staged import Stage, Staging
from blackboard.kernel.write.verbs import Verb, plain
from blackboard.kernel.write.writer import Command
from blackboard.remote.session import RemoteSession

from . import staged
from .staged import Staged

_PLAIN = ("observe", "publish", "reply")


class Outline(NamedTuple):
    """What a worker knows of its board."""

    position: int
    now: datetime
    keys: Mapping[str, str]
    schemas: Mapping[str, TopicSchema] | None
    """None if the worker's token is limited by topic. The server must then check every write."""


@dataclass(frozen=True)
class ThinStagingSession(RemoteSession):
    stage: Staging = field(kw_only=True)

    def call(self, verb: Verb[..., Any], given: dict[str, Any]) -> Any:
        arguments = verb.checked(given)
        key = arguments.pop("idempotency_key", None)
        return self.stage.add(Record, Command(verb.name, arguments, plain(None), key))


class ThinStage(Stage):
    """A stage that keeps calls of verbs to send to the server. Its commands have no rules."""

    def __init__(self, session: Session, cause: Event, outline: Outline) -> None:
        super().__init__(session, cause)
        self._outline = outline
        self.calls: list[Staged] = []

    def _take(self, kind: type[R], command: Command) -> R:
        found = evidence.looked_up(command.request.get("because") or ())
        call = Staged(plain(command.verb), dict(command.request), dict(found), [])
        alone = self._alone(call) if call.verb in _PLAIN else None
        if alone and self._outline.schemas is not None:
            record, ids = alone
        else:
            record, ids = staged.decide(self._session, [] if alone else self.calls, call)
        self._make_room(len(ids))
        self.calls.append(call._replace(ids=ids))
        return cast(R, record)

    def _alone(self, call: Staged) -> tuple[Record, list[str]] | None:
        """Decide a write without the server. None if its rule needs the board.

        A refusal gives None too, since the schemas that the worker knows may be out of date.
        """
        stage = _Sketch(self._session, self._cause, self._outline, self._count)
        with suppress(_Unknown, BlackboardError):
            return staged.run(self._session, stage, call), stage._staged[0][1]
        return None


class _Unknown(Exception):
    """A rule has asked what only the board can tell."""


class _Sketch(Stage):
    """A stage for one write. It also acts as a `State` that knows only the topics' schemas."""

    def __init__(self, session: Session, cause: Event | None, outline: Outline, ahead: int) -> None:
        super().__init__(session, cause)
        self.position, self.now = outline.position + ahead, outline.now
        self._key, self._schemas = outline.keys[session.author.agent], outline.schemas or {}

    def _decided(self, command: Command) -> tuple[Overlay, list[Draft]]:
        overlay = Overlay(cast(State, self))
        return overlay, list(command.rule(plain(overlay)).drafts)

    def is_used(self, kind: type[Record], prefix: str) -> bool:
        if kind is not TopicSchema:
            raise _Unknown
        return any(pattern.startswith(prefix) for pattern in self._schemas)

    def filed(self, kind: type[Record], slot: str, limit: int | None = None) -> list[TopicSchema]:
        if kind is not TopicSchema:
            raise _Unknown
        return [self._schemas[slot]] if slot in self._schemas else []

    def record(self, kind: type[Record], id: str) -> None:
        if kind is not Event:
            raise _Unknown

    def resolve(self, ref: str) -> str:
        if not (self._cause and ref == self._cause.id):
            raise _Unknown
        return ref

    def naming(self, *asked: object) -> NoReturn:
        raise _Unknown
