"""The activations that are running on the scratch board, and waiting for their handlers."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from threading import Event

from blackboard.common.errors import Unavailable
from blackboard.control.event_loop import Awaiter
from blackboard.control.invocation import Agent, Invocation, Site
from blackboard.control.permits import PermitDesk
from blackboard.control.port import LocalPort
from blackboard.control.waits import WaitDesk
from blackboard.features.agenda.verbs.scheduler import Scheduler
from blackboard.features.agenda.verbs.turns import HeldActivation

from .calls import ReplayedCall
from .recording import TICK, Run
from .script import Script

_POLL_SECONDS = 0.01
_FIRST_PATIENCE_SECONDS, _LEAST_PATIENCE_SECONDS = 2.0, 0.002
_STUCK_SECONDS = 10.0
"""A handler that takes this long may be waiting for a lock of the user's that a held one has."""
_UNWINDING_SECONDS = 5.0


@dataclass(eq=False)
class Actor:
    """A running activation. Its handler may be run several times, or not at all."""

    held: HeldActivation
    runs: list[Run]
    """The recorded activations that had the same events."""
    call: ReplayedCall | None = None
    has_run: bool = False

    @property
    def agent(self) -> str:
        return self.held.author.agent

    @property
    def live(self) -> ReplayedCall | None:
        return self.call if self.call and not self.call.is_abandoned else None


class Cast:
    """All the actors. It starts and unwinds their handlers when the conductor says so."""

    def __init__(
        self,
        agents: Mapping[str, Agent],
        scheduler: Scheduler,
        script: Script,
        awaiter: Awaiter,
        stop: Event,
    ) -> None:
        self._agents, self._script, self._ledger = agents, script, scheduler.ledger
        self._news, self._stop = Event(), stop
        port = LocalPort(scheduler, is_fair=False)
        self._permit_desk = PermitDesk(port, self._news.set)
        self._wait_desk = WaitDesk(port, self._news.set)
        self._site = Site(port, self._permit_desk, self._wait_desk, awaiter, self._ended)
        self.actors: dict[str, Actor] = {}
        self._by_trigger: dict[tuple[str, str], Actor] = {}
        self._patience: dict[str, float] = defaultdict(lambda: _FIRST_PATIENCE_SECONDS)
        self._stuck_after = _STUCK_SECONDS
        self._fault: BaseException | None = None

    def add(self, held: HeldActivation) -> Actor:
        runs = self._script.runs_of(held.author.agent, held.events)
        if held.events[-1].type == TICK and not self._script.keeps_timer(
            self._agents[held.author.agent].terms
        ):
            runs = []
        actor = self.actors[held.id] = Actor(held, runs)
        self._by_trigger.update(dict.fromkeys(self._keys(actor), actor))
        return actor

    def remove(self, id: str) -> None:
        """Forget an activation that has ended, and unwind its handler if that is still running."""
        if actor := self.actors.pop(id, None):
            if actor.live and not actor.live.is_over:
                actor.live.abandon()
            for key in self._keys(actor):
                if self._by_trigger.get(key) is actor:
                    del self._by_trigger[key]

    def playing(self, run: Run) -> Actor | None:
        """The activation that stands for a recorded one."""
        found = (self._by_trigger.get((run.agent, id)) for id in run.triggers)
        return next((actor for actor in found if actor and run in actor.runs), None)

    def launch(self, actor: Actor, run: Run | None) -> ReplayedCall:
        """Start an actor's handler, unless it is running already."""
        if actor.live:
            return actor.live
        agent, held = self._agents[actor.agent], actor.held
        if actor.has_run:
            agent = replace(agent, when=None)
            held = held._replace(start=held.start._replace(call=held.start.call or held.id))
        call = ReplayedCall(agent, held, self._site, self._script, run, self._news.set)
        actor.call, actor.has_run = call, True
        call.start()
        return call

    def abandon(self, actors: Iterable[Actor]) -> None:
        """Unwind these actors' handlers. One that stays busy in its own code is left running."""
        calls = [actor.live for actor in actors if actor.live]
        for call in calls:
            call.abandon()
        ends = time.monotonic() + _UNWINDING_SECONDS
        while calls and time.monotonic() < ends:
            self._news.clear()
            if calls := [call for call in calls if not call.is_over]:
                self._news.wait(_POLL_SECONDS)

    def give_time(self, calls: Sequence[ReplayedCall]) -> None:
        """Let handlers that have just begun read the board as it is, before it moves on.

        An agent that is slow outside its steps gets less each time, so that its calls overlap.
        """
        patience = max((self._patience[call.agent.terms.name] for call in calls), default=0)
        for name in {call.agent.terms.name for call in self._slow(calls, patience)}:
            self._patience[name] = max(self._patience[name] / 4, _LEAST_PATIENCE_SECONDS)

    def await_still(self, calls: Sequence[ReplayedCall]) -> None:
        """Wait until each of these handlers has ended, is held, or has run out of time."""
        began = time.monotonic()
        while calls := self._slow(calls, _POLL_SECONDS):
            waited = time.monotonic() - began
            for call in calls:
                if call.timeout and waited > call.timeout:
                    call.time_out()
            if waited > self._stuck_after:
                self._free_locks(calls)

    def _free_locks(self, stuck: Sequence[ReplayedCall]) -> None:
        """Unwind the held handlers, so that they release their locks. They run again at their cues.

        If that frees the stuck handlers, wait less before doing it the next time.
        """
        if held := [actor for actor in self.actors.values() if actor.live and actor.live.is_held]:
            self.abandon(held)
            if not self._slow(stuck, _POLL_SECONDS):
                self._stuck_after = max(self._stuck_after / 100, _POLL_SECONDS)

    def serve(self) -> datetime | None:
        """Answer the handlers that wait for something, and say when a quota will have room."""
        if self._fault:
            raise self._fault
        if self._stop.is_set():
            raise Unavailable("The replay was interrupted.", "Run it again.")
        if self._wait_desk:
            self._wait_desk.answer()
        return self._permit_desk.answer(self._ledger.session.view()) if self._permit_desk else None

    def _slow(self, calls: Sequence[ReplayedCall], seconds: float) -> Sequence[ReplayedCall]:
        """Wait up to `seconds` for these calls to be still, and give those that are not."""
        ends = time.monotonic() + seconds
        while True:
            self._news.clear()
            self.serve()
            calls = [call for call in calls if not call.is_still()]
            if not calls or (left := ends - time.monotonic()) <= 0:
                return calls
            self._news.wait(min(left, _POLL_SECONDS))

    def _keys(self, actor: Actor) -> list[tuple[str, str]]:
        return [(actor.agent, self._script.ids.recorded(e.id)) for e in actor.held.events]

    def _ended(self, call: Invocation, outcome: str, error: BaseException | None) -> None:
        assert isinstance(call, ReplayedCall)
        self._fault, call.is_over = self._fault or error, True
        self._news.set()
