"""`team.replay` and `team.replay.aio`."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypedDict, Unpack

from pydantic import SkipValidation

from blackboard.board import Board
from blackboard.common.errors import Invalid
from blackboard.control.event_loop import Awaiter, start_thread, wait_until_done
from blackboard.control.invocation import Agent
from blackboard.kernel.index.view import View
from blackboard.kernel.model.times import parse_seconds
from blackboard.kernel.model.values import Moment
from blackboard.kernel.write.moments import as_of, with_cold
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verb
from blackboard.kernel.write.wiring import Location

if TYPE_CHECKING:
    from .differences import Replay

_When = int | datetime | date | timedelta | str


class Period(TypedDict):
    """The options of `team.replay`."""

    since: NotRequired[_When | None]
    until: NotRequired[_When | None]
    into: NotRequired[Location | None]
    steps: NotRequired[Literal["recorded", "missing", "live"]]


class _PeriodTypes:
    def replay(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        into: Annotated[Location | None, SkipValidation] = None,
        steps: Literal["recorded", "missing", "live"] = "recorded",
    ) -> None:
        """Never called. Its signature is what a `Period` is checked against."""


_REPLAY = Verb(_PeriodTypes.replay)


class Replayer:
    """Run the team's code on a period's outside events, on a scratch board, and say what differs.

    Time is skipped, and recorded steps are answered by name. Code outside steps really runs.

    Args:
        since: Begin after this position or time, or this long ago; by default, at the beginning.
        until: End at this one; by default, now.
        into: A new folder in which to keep the scratch board.
        steps: "recorded" runs no step, "missing" runs those that have no record, and "live" all.
    """

    def __init__(
        self, team: str, agents: Mapping[str, Agent], quotas: Sequence[Mapping[str, Any]]
    ) -> None:
        self._team, self._agents, self._quotas = team, agents, quotas

    def __call__(self, board: Board, **period: Unpack[Period]) -> "Replay":
        stop = Event()
        outcome = self._start(board, period, Awaiter(), stop)
        try:
            wait_until_done(outcome)
        finally:
            stop.set()
            outcome.exception()
        return outcome.result()

    async def aio(self, board: Board, **period: Unpack[Period]) -> "Replay":
        """Like `replay`, with async handlers on the caller's loop."""
        stop, awaiter = Event(), Awaiter(asyncio.get_running_loop())
        outcome = asyncio.wrap_future(self._start(board, period, awaiter, stop))
        try:
            return await asyncio.shield(outcome)
        except asyncio.CancelledError:
            stop.set()
            await asyncio.gather(outcome, return_exceptions=True)
            raise

    def _start(
        self, board: Board, period: Period, awaiter: Awaiter, stop: Event
    ) -> "Future[Replay]":
        if not isinstance(board, Board):
            raise Invalid("A team is replayed on a `Board`.", "Make one with `Board.open`.")
        if board._session.remote:
            raise Invalid(
                "A replay needs the board's files, so a thin client cannot do it.",
                f"Run it on a host that opens the log itself, such as that of {board.location}.",
            )
        if not self._agents:
            raise Invalid(f"The team {self._team} has no agents.", "Add one with `@team.agent`.")
        moments = {name: _ago(period.get(name)) for name in ("since", "until")}
        given = _REPLAY.checked({**period, **moments})
        return start_thread(lambda: self._replay(board._session, given, awaiter, stop), "replay")

    def _replay(
        self, real: Session, given: Mapping[str, Any], awaiter: Awaiter, stop: Event
    ) -> "Replay":
        from .conductor import Conductor
        from .differences import compare
        from .ids import IdMap
        from .recording import Recording
        from .scratch import scratch_board
        from .script import Script
        from .times import Sitting

        agents, into = dict(self._agents), given.get("into")
        real = with_cold(real)  # the scratch board begins as a fork, which has all the history
        since, until = _bounds(real, given["since"], given["until"])
        recording = Recording(since, until, self._team, agents)
        ids = IdMap(recording, hears_bookkeeping=any(a.terms.types for a in agents.values()))
        script = Script(recording, ids, given.get("steps", "recorded"))
        with scratch_board(real, since, into) as scratch:
            authors = {cue.commit[0].agent for cue in recording.cues}
            scratch.admit(agents, authors | recording.agents, until)
            for quota in self._quotas:
                Board(scratch.session).quotas.define(**quota)
            conductor = Conductor(self._team, agents, script, scratch, awaiter, stop)
            try:
                began = datetime.now(UTC)
                conductor.play()
                sitting = Sitting(began, datetime.now(UTC))
                view, unsent = scratch.session.view(), conductor.outside.unsent
                replay = compare(script, conductor.written, view, unsent, sitting)
            finally:
                conductor.cast.abandon(conductor.cast.actors.values())
                awaiter.close()
            if into:
                conductor.close()
            return replay


def _ago(moment: object) -> object:
    """A bare duration, such as "7d", means that long ago."""
    if isinstance(moment, str) and moment[-1:].isalpha():
        with suppress(ValueError):
            return timedelta(seconds=parse_seconds(moment))
    return moment


def _bounds(real: Session, since: Any, until: Any) -> tuple[View, View]:
    present = real.view().frozen()
    if not present.position or real.replica.progress.phase != "live":
        raise Invalid("The board did not exist yet, or is an unfinished copy.", "Choose another.")
    real = replace(real, past=present)
    first, last = as_of(real, since or 0).view(), as_of(real, until).view()
    if last.now > present.now:
        last = present
    if first.position > last.position or first.now > last.now or not last.position:
        raise Invalid(
            "The period is empty: it ends before it begins, or before the board did.",
            "Give an earlier `since`, or a later `until`.",
        )
    return first if first.position else present.at(1), last
