"""Taking the scratch board through the recorded period, one commit at a time.

At each cue the clock is set to the recorded time. Then an outside event is written, or a replayed
call is let through to the step, wait or ending that was recorded there. So time is skipped, yet
unchanged code writes everything at the recorded times, and every deadline falls as it did. A call
with no record takes no time.
"""

import threading
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from blackboard.control.event_loop import Awaiter
from blackboard.control.invocation import Agent
from blackboard.features.agenda.model import endings, retries
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.queries.triggers import obsolete
from blackboard.features.agenda.verbs.options import MAX_CONCURRENCY
from blackboard.features.agenda.verbs.scheduler import NothingReady
from blackboard.features.agenda.verbs.starts import Load
from blackboard.kernel.model.records import Event

from .cast import Actor, Cast
from .outside import Outside
from .recording import TICK, Cue, Run, commits_of
from .scheduler import ReplayScheduler, unlimited
from .scratch import Scratch
from .script import Script

_COARSEST_GRAIN_SECONDS, _GRAINS_PER_TIME_OUT = 1.0, 10
_ANY_LOAD = Load(room=lambda agent: MAX_CONCURRENCY)
_AS_RECORDED = "It failed like this when it was recorded."


class Conductor:
    """`play` hands each cue to the method for its kind, such as `_on_start`."""

    def __init__(
        self,
        team: str,
        agents: Mapping[str, Agent],
        script: Script,
        scratch: Scratch,
        awaiter: Awaiter,
        stop: threading.Event,
    ) -> None:
        self._team, self._agents, self._script, self._scratch = team, agents, script, scratch
        self._recording, self._ids = script.recording, script.ids
        self._scheduler = ReplayScheduler(scratch.session, agents, script)
        self._ledger = self._scheduler.ledger
        self.cast = Cast(agents, self._scheduler, script, awaiter, stop)
        self.outside = Outside(self._recording, scratch, self._ids)
        self.written: list[Event] = []
        """All that the team has written on the scratch board, other than as outside events."""
        self._given = {e.id for c in self._recording.cues if c.kind == "outside" for e in c.commit}
        self._undeclared = dict(agents)
        self._unplaced: list[Actor] = []
        """The actors that `_place` has yet to run at once, or leave to their cues."""
        self._strays: set[str] = set()
        """The calls that wait differently now, and so no longer keep to recorded times."""
        self._runs_of_call: dict[str, list[Run]] = {}
        self._read = self._turned = scratch.session.view().position
        """How far `_catch_up` has read the scratch board, and how far the scheduler has."""
        self._behind_since: datetime | None = None
        """The time of the first write that the scheduler has yet to take a turn for."""
        self._alarm: datetime | None = None
        """When the scheduler next has something due."""
        limits = [agent.terms.join_timeout for agent in agents.values()]
        limits += [wait.details.get("seconds") for wait in self._recording.waits.values()]
        grains = [limit / _GRAINS_PER_TIME_OUT for limit in limits if limit]
        self._grain = timedelta(seconds=min([_COARSEST_GRAIN_SECONDS, *grains]))
        """Work that has no cue of its own waits at most this much of the board's time."""

    def play(self) -> None:
        self._open()
        for cue in self._recording.cues:
            self._pass_time(cue.commit[0].recorded_at)
            getattr(self, f"_on_{cue.kind}")(cue)
            self._catch_up()
        self._script.position = self._recording.until.position
        self._pass_time(self._recording.until.now)
        self._turn()

    def close(self) -> None:
        """Leave the board as a worker that has stopped would, with the team's true terms."""
        self._take_back()
        for agent in self._agents.values():
            self._scheduler.declare(agent.terms, from_now=True)

    def _open(self) -> None:
        self._take_back()
        since, terms = self._recording.since.position, self._recording.terms
        for name, agent in self._agents.items():
            if name not in terms or terms[name].position <= since:
                self._declare(agent, from_now=True)
        with self._scratch.without_quotas():  # calls that were waiting for room need none
            self._start_all()
        self._turn()

    def _declare(self, agent: Agent, *, from_now: bool) -> None:
        del self._undeclared[agent.terms.name]
        self._scheduler.declare(unlimited(agent.terms), from_now=from_now)

    def _take_back(self) -> None:
        """End the team's running activations as an outage would, so their events are kept."""
        for each in self._scratch.session.view().filed(Activation, self._team):
            self._fail(each.subscription, each.id, error=None, outage=True, keeps=True)

    def _fail(self, agent: str, id: str, cause: str | None = None, **how: Any) -> None:
        self._ledger.write(agent, retries.fail, cause, id=id, traceback=_AS_RECORDED, **how)

    def _pass_time(self, moment: datetime) -> None:
        scratch = self._scratch
        if self._behind_since and moment - self._behind_since > self._grain:
            self._turn()
        while self._alarm and self._alarm < moment:
            scratch.move_to(self._alarm)
            self._turn()
        scratch.move_to(moment)

    def _reach(self, cue: Cue) -> None:
        self._script.position = max(self._script.position, cue.commit[-1].position)

    def _on_outside(self, cue: Cue) -> None:
        self._reach(cue)
        self.outside.send(cue.commit)

    def _on_alarm(self, cue: Cue) -> None:
        self._reach(cue)
        alarm, agent = cue.commit[0], self._agents.get(cue.commit[0].agent)
        if alarm.type != TICK or (agent and self._script.keeps_timer(agent.terms)):
            self.outside.send([alarm.model_copy(update={"cause": self._known(alarm.cause)})])

    def _known(self, id: str | None) -> str | None:
        """This recorded id, if the scratch board has an event that stands for it."""
        return id if id and self._scratch.session.view().event(self._ids.scratch(id)) else None

    def _on_declare(self, cue: Cue) -> None:
        if agent := self._undeclared.get(cue.commit[0].details["name"]):
            self._declare(agent, from_now=agent.from_now)

    def _on_look(self, cue: Cue) -> None:
        self._reach(cue)
        self._turn()

    def _on_start(self, cue: Cue) -> None:
        self._reach(cue)
        if not all(map(self.cast.playing, cue.runs)):
            self._turn()
        found = [(actor, run) for run in cue.runs if (actor := self._timed(run))]
        wanted = [pair for pair in found if not self._drops(*pair) and self._runs_now(pair[1])]
        self.cast.give_time([self.cast.launch(actor, run) for actor, run in wanted])

    def _on_act(self, cue: Cue) -> None:
        [run] = cue.runs
        actor = self._actor(run)
        if actor:
            self.cast.await_still([self.cast.launch(actor, run)])
        self._reach(cue)
        if not (actor and (call := actor.live)):
            return
        held_at = (step for step in run.steps if call.is_held_at(step.event.position))
        inside = {event.id for step in held_at for event in step.enclosed}
        if enclosed := [event for event in cue.commit if event.id in inside]:
            self.outside.send(enclosed)  # the step's function would have written them now
            self._catch_up()
        call.open_gates()
        self.cast.await_still([call])

    def _on_end(self, cue: Cue) -> None:
        [run] = cue.runs
        actor = self._actor(run)
        if actor and (actor.live or self._runs_now(run)):
            self.cast.await_still([self.cast.launch(actor, run)])
        self._reach(cue)
        self._catch_up()
        if not actor or actor.held.id not in self.cast.actors:
            return
        call = actor.live
        if call and call.ending and self._stands(call.ending.outcome, run):
            call.commit()
            self.cast.await_still([call])
            return
        self.cast.abandon([actor])
        facts = run.facts
        if run.outcome == "failed" and not (facts.get("outage") and facts.get("keeps")):
            how = {"error": facts.get("error"), "outage": facts.get("outage", False)}
            self._fail(actor.agent, actor.held.id, actor.held.author.cause, **how)
        else:
            self._unplaced.append(actor)
            self._place()

    def _actor(self, run: Run) -> Actor | None:
        self._catch_up()
        if not self.cast.playing(run) and self._behind_since:
            self._turn()
        return self._timed(run)

    def _timed(self, run: Run) -> Actor | None:
        """The actor for a recorded activation, unless its handler is running without cues."""
        actor = self.cast.playing(run)
        return None if not actor or (actor.live and not actor.live.run) else actor

    def _runs_now(self, run: Run) -> bool:
        """Whether a handler runs from the start of a recorded activation.

        If the recorded handler left no sign of having run, it is not run. If its first act was a
        direct write, which cannot be held back, it is started only when the replay reaches that.
        """
        if run.first_act:
            return not run.opens_with_write or run.first_act <= self._script.position
        if run.outcome == "failed":
            return bool(run.facts.get("error") and run.facts.get("parks"))
        return run.outcome == "finished" or run.facts.get("reason") == "when"

    def _stands(self, outcome: str, run: Run) -> bool:
        """Whether to commit the handler's own ending, and not repeat a recorded failure.

        A recorded failure happens again, unless the new code has plainly got past it.
        """
        if run.outcome != "failed":
            return True
        if run.facts.get("error") in (None, "TimeoutError") and not run.has_failed_step:
            return False
        return outcome == "failed" or run.has_failed_step or bool(run.facts.get("parks"))

    def _drops(self, actor: Actor, run: Run) -> bool:
        """Drop an activation whose events became obsolete while they were queued."""
        if not run.obsolete or actor.has_run:
            return False
        terms, events = self._agents[actor.agent].terms, actor.held.events
        stale = obsolete(self._scratch.session.view(), terms, events)
        if is_dropped := bool(stale) and (bool(terms.join) or len(stale) == len(events)):
            reason, cause = next(iter(stale.values())), actor.held.author.cause
            self._ledger.write(actor.agent, endings.drop, cause, id=actor.held.id, reason=reason)
        return is_dropped

    def _turn(self) -> None:
        """Do all that can be done at this moment without a cue."""
        while True:
            self._start_all()
            self._place()
            room_at = self.cast.serve()
            self._catch_up()
            if self._read == self._turned:
                break
        self._behind_since = None
        if room_at and room_at > self._scratch.now:
            self._alarm = min(room_at, self._alarm or room_at)

    def _start_all(self) -> None:
        self._catch_up()
        while not isinstance(turn := self._scheduler.next(_ANY_LOAD), NothingReady):
            self._catch_up()
            self._unplaced += map(self.cast.add, turn)
        self._turned = self._read
        due = [timedelta(seconds=each) for each in (turn.seconds, turn.alarm) if each]
        self._alarm = self._scratch.now + min(due) if due else None

    def _place(self) -> None:
        """Run the handlers that have no cue to wait for."""
        script, cast, free = self._script, self.cast, defaultdict[str, list[Actor]](list)
        actors, self._unplaced = self._unplaced, []
        for actor in (each for each in actors if each.held.id in cast.actors):
            call = actor.held.start.call or actor.held.id
            self._runs_of_call[call] = actor.runs
            if call in self._strays:
                actor.runs = []
                free[actor.agent].append(actor)
            elif not (
                script.is_to_come(actor.runs) or script.is_pending(actor.agent, actor.held.events)
            ):
                free[actor.agent].append(actor)
        for name, waiting in free.items():
            most = self._agents[name].terms.agent_concurrency or 1
            for start in range(0, len(waiting), most):
                cast.await_still([cast.launch(a, None) for a in waiting[start : start + most]])

    def _catch_up(self) -> None:
        """Take in what has been written on the scratch board."""
        while (view := self._scratch.session.view()).position > self._read:
            after, self._read = self._read, view.position
            self._behind_since = self._behind_since or self._scratch.now
            for commit in commits_of(view, after):
                self._ids.learn(commit)
                for event in commit:
                    self._note(event)
                self.outside.resume(commit)

    def _note(self, event: Event) -> None:
        if event.agent in self._agents and event.id not in self._given:
            self.written.append(event)
        facts = event.details
        if event.type.startswith("activation.") and "activation" in facts:
            self.cast.remove(facts["activation"])
        elif event.type == "wait.started":
            name, waits = self._ids.as_recorded(facts["name"]), self._recording.waits
            found = (waits.get((r.call, name)) for r in self._runs_of_call.get(facts["call"], ()))
            if not any(w and w.details.get("seconds") == facts.get("seconds") for w in found):
                self._strays.add(facts["call"])
