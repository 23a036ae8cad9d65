"""Waits: a call's sleeps, and the events, replies and verdicts that it waits for.

A wait is found by its call and its name, as a step is. Nothing is written for it between its start
and its end. Its deadline is only a field: the first worker that sees the deadline pass ends the
wait.

Invariant: a wait ends once, because an agent's waits end only in commits that advance one stream.
The call resumes whether its wait ends before or after the call is put down.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import Field

from blackboard.common.errors import Invalid
from blackboard.features.approvals.model import rank_of
from blackboard.kernel.model.frozen import internal
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from .activations import WAITING, Activation
from .partitions import value_of

ANSWERED, TIMED_OUT, ABANDONED = "answered", "timed_out", "abandoned"
SLEEP, EVENT, RECORD, REPLY = "sleep", "event", "record", "reply"
OF_CALL, REPLY_TO = "wait.call", "reply.request"
"""The links from a wait to its call, and from a reply to its request."""


class CallWait(Record, kind="wait"):
    """Something that a call waits for."""

    name: str = Field(description="Its name")
    kind: str = Field(description="sleep, event, record or reply")
    call: str = Field(description="The first activation of its call")
    on: str | None = Field(default=None, description="The pattern of the event that it waits for")
    where: dict[str, Any] = Field(
        default_factory=dict, description="The values which that must have"
    )
    subject: str | None = Field(default=None, description="The task, decision or request")
    ends_at: datetime | None = Field(default=None, description="When it times out")
    status: str = Field(default=WAITING, description="waiting, answered, timed_out or abandoned")
    answer: str | None = Field(default=None, description="The event or record that answered it")
    ended_at: datetime | None = Field(default=None, description="When it ended")

    after: int = internal(0, "Only later events can answer it")
    ended: int = internal(0, "The position at which it ended")
    settled: int | None = internal(None, "The position as of which its record is given")
    paused: str | None = internal(None, "The last activation that was put down for it")

    def _filing(self) -> tuple[str | None, float]:
        return self.agent if self.status == WAITING else None, rank_of(self.ends_at)


class WaitStarted(Payload, type="wait.started"):
    """A call begins to wait, for `seconds` at most."""

    CONTENT = frozenset({"where"})
    RECORD = CallWait
    BOOKKEEPING = True
    LINKS = ("call",)

    name: str
    kind: str
    call: str
    on: str | None = None
    where: dict[str, Any] = Field(default_factory=dict)
    subject: str | None = None
    after: int = 0
    seconds: float | None = None

    def links(self) -> Iterator[tuple[str, str]]:
        yield OF_CALL, self.call

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        ends = None if self.seconds is None else event.recorded_at + timedelta(seconds=self.seconds)
        yield Change.new(CallWait, event, event.agent, rank_of(ends), ends_at=ends)


class Outcome(NamedTuple):
    """How a wait is to end. The fields are those of `WaitEnded`."""

    answer: str | None = None
    settled: int | None = None


class WaitEnded(Payload, type="wait.ended"):
    """A wait was answered or, with no `answer`, its time is up."""

    BOOKKEEPING = True

    wait: str
    answer: str | None = None
    settled: int | None = None
    """The position at which the awaited record was settled. None if it lapsed with no event."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if not (wait := state.record(CallWait, self.wait)) or wait.status != WAITING:
            return
        status = ANSWERED if self.answer else TIMED_OUT
        yield _ended(wait, event, status, answer=self.answer, settled=self.settled)
        paused = state.record(Activation, wait.paused) if wait.paused else None
        if paused and paused.is_open and not paused.resumes_at:
            yield Change.to(paused, resumes_at=event.recorded_at, quotas=[])


class EventReplied(Payload, type="event.replied"):
    """An answer to a request. It has no topic, so it wakes only the call that asked."""

    CONTENT = frozenset({"data"})
    BOOKKEEPING = True
    LINKS = ("request",)

    request: str
    data: dict[str, Any] = Field(default_factory=dict)

    def links(self) -> Iterator[tuple[str, str]]:
        yield REPLY_TO, self.request


def _ended(wait: CallWait, event: Stamp, status: str, **fields: Any) -> Change:
    return Change.to(
        wait, status=status, ended_at=event.recorded_at, ended=event.position, **fields
    )


def waits_of(state: State, call: str) -> list[CallWait]:
    return state.naming(CallWait, OF_CALL, call)


def abandoned(state: State, event: Stamp, call: str) -> list[Change]:
    """End the waits of a call that will not go on."""
    return [_ended(w, event, ABANDONED) for w in waits_of(state, call) if w.status == WAITING]


def check_where(where: Mapping[str, Any]) -> None:
    if odd := [key for key in where if not re.fullmatch(r"about|thread|agent|data\..+", key)]:
        raise Invalid(
            f"`where` cannot compare {odd[0]!r}.",
            f"Use about, thread, agent or data.KEY, as in data.{odd[0]}.",
        )


def comparable(values: Iterable[Any]) -> str:
    """A text that is the same for values that `where` finds equal, such as 7 and 7.0."""
    whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return json.dumps(whole, sort_keys=True)


def field_of(event: Event, key: str) -> Any:
    """The event's value for a key of `where`. Bookkeeping has no data, so its facts are used."""
    if key == "agent":
        return event.agent
    value = value_of(key, event)
    return (
        event.details.get(key.removeprefix("data.")) if value is None and not event.topic else value
    )


def end(state: State, *, agent: str, answers: Mapping[str, Outcome]) -> Proposal:
    """End those of these waits that are still open, each with its answer."""
    found = (state.record(CallWait, id) for id in answers)
    still_open = [wait.id for wait in found if wait and wait.status == WAITING]
    ended = [WaitEnded(wait=id, **answers[id]._asdict()) for id in still_open]
    return Proposal([*map(Draft, ended)], advances=[f"waits:{agent}"])


def reply(state: State, *, request: str, data: dict[str, Any]) -> Proposal:
    return Proposal([Draft(EventReplied(request=state.resolve(request), data=data))])
