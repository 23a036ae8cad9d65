"""A handler in a replay. Its steps, its waits and its ending are each held until their cues."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from threading import Lock
from typing import Any, NamedTuple

from blackboard.control.invocation import Agent, Invocation, Site
from blackboard.control.journal import Need, PutDown
from blackboard.control.steps import StepRun
from blackboard.control.waits import Terms
from blackboard.control.wake import Wake
from blackboard.features.agenda.model import endings, retries
from blackboard.features.agenda.verbs.turns import HeldActivation
from blackboard.kernel.model.rules import Proposal, State
from blackboard.kernel.write.calls import GiveBack
from blackboard.kernel.write.steps import running_loop
from blackboard.kernel.write.verbs import Deferred

from .answers import Unanswered, answer
from .recording import RecordedStep, Run
from .script import Script

_LOOP_TURNS = 8
"""Enough for an async handler's tasks to get from one step or wait to the next."""


class Ending(NamedTuple):
    outcome: str
    write: Callable[[], None]


class ReplayedCall(Invocation):
    """An activation on the scratch board. It keeps time with the recorded `run`, if any."""

    def __init__(
        self,
        agent: Agent,
        held: HeldActivation,
        site: Site,
        script: Script,
        run: Run | None,
        alert: Callable[[], object],
    ) -> None:
        untimed = replace(agent, terms=agent.terms.model_copy(update={"timeout": None}))
        super().__init__(untimed, held, site)
        self.timeout, self.run, self.alert = agent.terms.timeout, run, alert
        self.ending: Ending | None = None
        """The ending that the handler has reached, which is held back until its cue."""
        self.is_over = self.is_abandoned = self._lacks_step = self._fails_as_recorded = False
        self._script, self._lock = script, Lock()
        self._gates: dict[Need, float] = {}
        """Where the handler is held, each with the recorded position that releases it."""
        self._answered: set[int] = set()
        """The positions of the recorded steps that this activation has used."""
        self._wake = _Wake(self)

    @property
    def is_held(self) -> bool:
        """Whether its handler is stopped at a step or a wait."""
        return bool(self._gated()) and not self._journal.is_busy

    def is_held_at(self, position: int) -> bool:
        return position in self._gated()

    def is_still(self) -> bool:
        """Whether it will do nothing more until the conductor goes on."""
        if self.is_over or self.ending:
            return True
        if self.is_held and self._journal.task:
            self._site.awaiter.result(_turns())
        return self.is_held

    def open_gates(self) -> None:
        """Release the steps and waits whose recorded positions have been reached."""
        with self._lock:
            due = [need for need, cue in self._gates.items() if cue <= self._script.position]
            for need in due:
                del self._gates[need]
        for need in due:
            need.meet(None)

    def commit(self) -> None:
        """Write its ending, and hold back nothing more."""
        ending, self.ending, self.run = self.ending, None, None
        if ending:
            ending.write()

    def abandon(self) -> None:
        """Unwind the handler, and write nothing. On the board, the activation is still running."""
        self.is_abandoned = True
        if self.ending:
            self.is_over = True
        else:
            self._journal.cancel()

    def time_out(self) -> None:
        self._expire()

    def step(
        self, name: str, fn: Callable[[], Any], returns: Any, quota: str | None
    ) -> Deferred[Any]:
        """Choose whether a step runs for real, is answered from the record, or stops the call."""
        place, script = self._wake._place, self._script
        live = StepRun(place, name, fn, returns, quota)
        if name in self._journal.results or script.mode == "live":
            return live
        recorded = self._recorded(script.ids.as_recorded(name))
        if (recorded is None or recorded.was_interrupted) and self._was_cut_short():
            return _Gated(self, inf, lambda: live)
        unknown = live if script.mode == "missing" else _Gated(self, 0, partial(self._lack, name))
        if recorded is None or recorded.event.erased:
            return unknown
        self._answered.add(recorded.event.position)
        is_timed = self.run and recorded.run.call == self.run.call
        cue = recorded.event.position if is_timed else 0
        if recorded.was_interrupted:
            if recorded.run is self.run and self.run.outcome == "paused":
                unknown = _Gated(self, inf, lambda: live)
            seconds = recorded.event.details.get("duration", 0)
            return _Gated(self, cue, lambda: Unanswered(self._journal, seconds, unknown))
        giving = partial(answer, recorded, self._journal, script)

        async def giving_aio() -> Any:
            return giving()

        return _Gated(
            self,
            cue,
            lambda: StepRun(place, name, giving, returns, None),
            lambda: StepRun(place, name, giving_aio, returns, None),
        )

    def wait(self, name: str, waiting: Deferred[Any]) -> Deferred[Any]:
        script = self._script
        begun = self.run and script.recording.waits.get(
            (self.run.call, script.ids.as_recorded(name))
        )
        is_timed = begun and name not in self._wake._place.known_waits
        return _Gated(self, begun.position if begun and is_timed else 0, lambda: waiting)

    def gate(self, cue: float, *, is_async: bool) -> Need | None:
        """A need that is met when the replay reaches `cue`, or None if the handler may go on.

        A handler is never held inside a step, nor where that would block an event loop.
        """
        if self._journal.scope.steps or (running_loop() and not is_async):
            if cue == inf:
                self.abandon()
                raise PutDown
            return None
        with self._lock:
            if cue <= self._script.position:
                return None
            self._gates[need := self._journal.need(is_async=is_async)] = cue
        self.alert()
        return need

    def _gated(self) -> list[float]:
        with self._lock:
            return [cue for need, cue in self._gates.items() if not need.is_over]

    def _recorded(self, name: str) -> RecordedStep | None:
        """The record of a step: this activation's own, else the call's result, else a failure."""
        script, agent = self._script, self.agent.terms.name
        if runs := script.runs_of(agent, self.held.events):
            steps = script.recording.steps.get(((self.run or runs[-1]).call, name), [])
        else:
            steps = []
        if not (steps or self.run):
            root = script.ids.root_of(self._journal.cause)
            steps = script.recording.steps_by_root.get((agent, root, name), [])
        now = (s for s in steps if s.run is self.run and s.event.position not in self._answered)
        results = (step for step in steps if not step.event.details.get("error"))
        return next(now, None) or next(results, None) or (steps[-1] if steps else None)

    def _was_cut_short(self) -> bool:
        """Whether the recorded activation may have ended before it got to record a step."""
        if not (run := self.run):
            return False
        if run.outcome == "failed":
            is_own_fault = run.facts.get("error") not in (None, "TimeoutError")
            return run.has_failed_step or not (is_own_fault and run.facts.get("parks"))
        if run.outcome == "paused":
            return bool(run.facts.get("quotas"))
        return run.outcome != "finished" and run.facts.get("reason") != "when"

    def _lack(self, name: str) -> Deferred[Any]:
        """Note that a step has no record, and stop the handler there."""
        script = self._script
        place = script.ids.root_of(self._journal.cause), self.agent.terms.name
        script.missing.setdefault(place, []).append(name)
        self._lacks_step = True
        self._journal.cancel()
        raise PutDown

    def _write(
        self, outcome: str, rule: Callable[..., Proposal], shown: object = None, /, **request: Any
    ) -> None:
        if self._lacks_step:
            outcome, rule, request = "dropped", endings.drop, {"reason": "a step has no record"}
        elif outcome == "failed" and not request.get("outage"):
            rule = _fail_without_back_off
        if outcome == "failed" and self.run:
            self._fails_as_recorded = self.run.facts.get("error") == request["error"]
        write = partial(super()._write, outcome, rule, shown, **request)
        if self.is_abandoned:
            self.is_over = True
        elif self.run and outcome != "waiting":
            self.ending = Ending(outcome, write)
        else:
            write()
        self.alert()

    def _log_failure(self, shown: object) -> None:
        if not self._fails_as_recorded:
            super()._log_failure(shown)


class _Wake(Wake):
    def __init__(self, call: ReplayedCall) -> None:
        super().__init__(call._wake._place, call._spend)
        self._call = call

    def _step(
        self, name: str, fn: Callable[[], Any], returns: Any, quota: str | None
    ) -> Deferred[Any]:
        return self._call.step(name, fn, returns, quota)

    def _wait(self, name: str, terms: Terms) -> Deferred[Any]:
        return self._call.wait(name, super()._wait(name, terms))


class _Gated(Deferred[Any]):
    """Does something once the replay has reached a recorded position."""

    def __init__(
        self,
        call: ReplayedCall,
        cue: float,
        then: Callable[[], Deferred[Any]],
        then_aio: Callable[[], Deferred[Any]] | None = None,
    ) -> None:
        self._call, self._cue, self._then, self._then_aio = call, cue, then, then_aio or then

    def result(self, give_back: GiveBack[Any] | None = None) -> Any:
        if need := self._call.gate(self._cue, is_async=False):
            need.future.result()
        return self._then().result()

    async def aio(self, give_back: GiveBack[Any] | None = None) -> Any:
        if need := self._call.gate(self._cue, is_async=True):
            await asyncio.wrap_future(need.future)
        try:
            return await self._then_aio().aio()
        finally:
            self._call.alert()


def _fail_without_back_off(state: State, **request: Any) -> Proposal:
    """Retry at once, so that a new failure uses up its attempts before the period ends."""
    proposal = retries.fail(state, **request)
    failed, *rest = proposal.drafts
    at_once = failed._replace(payload=failed.payload.model_copy(update={"back_off": 0}))
    return replace(proposal, drafts=[at_once, *rest])


async def _turns() -> None:
    for _ in range(_LOOP_TURNS):
        await asyncio.sleep(0)
