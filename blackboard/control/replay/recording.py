"""What the real board says of a period: the outside events, and what each of the team's calls did.

All ids and positions here are the real board's.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from blackboard.features.agenda.model.activations import DEADLINE, WAITING, Activation, open_slot
from blackboard.features.agenda.model.breakers import CASCADE, chain_of
from blackboard.features.agenda.model.joins import Join
from blackboard.features.agenda.model.subscriptions import Subscription, SubscriptionTerms
from blackboard.features.agenda.queries.pending import unhandled
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index import scans
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event

_MACHINERY = (
    *("access.", "admin.webhook", "board.", "erasure.", "reader.", "webhook."),
    *("activation.", "join.", "quota.granted", "step.", "subscription.", "wait.", "worker."),
    *("approval.expired", "breaker.half_opened", "breaker.opened_quietly", "trigger.parked"),
)
"""The types that the scratch board writes for itself, or does without."""
_ENDINGS = ("dropped", "failed", "finished", "paused", "released")
TICK, QUIET = "timer.fired", "team.quiesced"
Commit = list[Event]


def commits_of(view: View, after: int) -> Iterator[Commit]:
    for _, rows in groupby(scans.event_rows(view, after), itemgetter("commit_position")):
        yield [*map(Event.model_validate, rows)]


def is_output(event: Event) -> bool:
    """Whether a handler chose to write this event. Renewals of leases only follow the clock."""
    aside = (*_MACHINERY, "breaker.", "trigger.", TICK, QUIET)
    return bool(event.cause) and not (
        event.type.startswith(aside) or event.type.endswith(".renewed")
    )


class RecordedStep(NamedTuple):
    event: Event
    run: "Run"
    staged: list[Event]
    """The staged writes that were committed with the step."""
    enclosed: list[Event]
    """What the step's function wrote directly, or staged in steps inside it."""

    @property
    def was_interrupted(self) -> bool:
        """Whether it was cancelled or put down, and so has neither a result nor an error."""
        return self.event.details.get("error") in ("CancelledError", "PutDown")


@dataclass(eq=False)
class Run:
    """One recorded activation."""

    agent: str
    call: str
    triggers: list[str]
    start: int
    obsolete: Collection[str] = ()
    """The triggers that were dropped as obsolete when it started."""
    ending: Event | None = None
    steps: list[RecordedStep] = field(default_factory=list)
    written: list[Event] = field(default_factory=list)
    """The outputs that it committed before its ending."""
    first_act: int = 0
    """The position of its first step, wait or write."""
    opens_with_write: bool = False
    """Whether its first act was a direct write, outside any step."""

    @property
    def end(self) -> float:
        return self.ending.position if self.ending else inf

    @property
    def outcome(self) -> str:
        """finished, dropped, paused, released, failed, or empty if it had not ended."""
        return self.ending.type.removeprefix("activation.") if self.ending else ""

    @property
    def facts(self) -> dict[str, Any]:
        return self.ending.details if self.ending else {}

    @property
    def has_failed_step(self) -> bool:
        return any(s.event.details.get("error") and not s.was_interrupted for s in self.steps)


class Cue(NamedTuple):
    """A recorded commit that the replay has to act on, or keep time with."""

    kind: str
    """outside, alarm, declare, start, act, end or look."""
    commit: Commit
    runs: list[Run]


class Recording:
    def __init__(self, since: View, until: View, team: str, agents: Collection[str]) -> None:
        self.since, self.until = since, until
        tracker = TriggerTracker(team=team)
        tracker.prospects(until)
        known = [until.occupant(Subscription, name) for name in agents]
        self.terms = {each.name: each for each in [*tracker.subscriptions, *filter(None, known)]}
        self.agents = {*agents, *self.terms}
        """The names of the team's present agents, and of those that it had then."""
        self.cues: list[Cue] = []
        self.own: list[Event] = []
        """All that the team wrote, bookkeeping included."""
        self.roots: dict[str, str] = {}
        """The root of every event in the period."""
        self.erased: set[str] = set()
        """The roots of the chains that have lost content."""
        self.runs: dict[tuple[str, str], list[Run]] = defaultdict(list)
        """The recorded activations, by agent and trigger."""
        self.steps: dict[tuple[str, str], list[RecordedStep]] = defaultdict(list)
        """The recorded steps, by call and name."""
        self.steps_by_root: dict[tuple[str, str, str], list[RecordedStep]] = defaultdict(list)
        """The same steps, by agent, root and name."""
        self.waits: dict[tuple[str, str], Event] = {}
        """The `wait.started` events, by call and name."""
        self.joins: dict[tuple[str, str], float] = {}
        """By agent and part: the position at which its join was completed or expired."""
        self._running: dict[str, Run] = {}
        self._by_call: dict[str, Run] = {}
        for each in since.filed(Activation, team):
            self._begin(each.id, Run(each.subscription, each._call(), each.triggers, each.position))
        for commit in commits_of(until, since.position):
            self._read(commit)
        self.pending = self._pending()
        """The agents and events that the team had yet to get round to at the end."""

    def has_same(self, terms: SubscriptionTerms, *names: str) -> bool:
        """Whether an agent had these terms at the end of the period."""
        then = self.terms.get(terms.name)
        return then is not None and all(getattr(then, n) == getattr(terms, n) for n in names)

    def root_of(self, id: str) -> str:
        if id not in self.roots and (event := self.until.event(id)):
            return chain_of(event)
        return self.roots.get(id, id)

    def _read(self, commit: Commit) -> None:
        first = commit[0]
        for event in commit:
            self.roots[event.id] = chain_of(event)
            if event.erased:
                self.erased.add(chain_of(event))
        if first.agent in self.agents and not _is_given(first):
            self.own += commit
            self._read_own(commit)
        elif not first.type.startswith(_MACHINERY):
            self.cues.append(Cue("outside", commit, []))
        for event in commit:  # an outsider can end a call too, by cancelling its chain
            if event.type.removeprefix("activation.") in _ENDINGS:
                self._end(event)

    def _read_own(self, commit: Commit) -> None:
        first, started = commit[0], list[Run]()
        for event in commit:
            facts = event.details
            if event.type == "activation.started":
                stale = [id for id, why in facts.get("obsolete", {}).items() if why != DEADLINE]
                triggers, call = [*facts["triggers"], *stale], facts.get("call") or event.id
                started.append(Run(event.agent, call, triggers, event.position, stale))
                self._begin(event.id, started[-1])
            elif event.type == "join.advanced" and not facts.get("late"):
                if not facts.get("timed_out"):
                    ends = event.position if facts.get("complete") else inf
                    self._note_join(event.agent, facts["parts"].values(), ends)
            elif event.type == "join.expired":
                parts = filter(None, [event.cause, *self._parts(event)])
                self._note_join(event.agent, parts, event.position)
        if started:
            self.cues.append(Cue("start", commit, started))
        elif first.type in ("join.expired", "wait.ended", "approval.expired"):
            self.cues.append(Cue("look", commit, []))
        elif first.type in (TICK, QUIET):
            self.cues.append(Cue("alarm", commit, []))
        elif first.type == "subscription.declared":
            self.cues.append(Cue("declare", commit, []))
        elif run := self._author_of(commit):
            self._act(run, commit)

    def _author_of(self, commit: Commit) -> Run | None:
        """The activation whose step, wait or direct write this commit is."""
        first, last = commit[0], commit[-1]
        if first.type == "step.recorded":
            return self._running.get(first.details["activation"])
        if last.type == "wait.started":
            return self._by_call.get(last.details["call"])
        runs = self.runs.get((first.agent, first.cause or "")) if is_output(first) else None
        return runs[-1] if runs and not runs[-1].ending else None

    def _act(self, run: Run, commit: Commit) -> None:
        first, last = commit[0], commit[-1]
        if first.type == "step.recorded":
            began, name = first.details.get("after", inf), first.details["name"]
            enclosed = [event for event in run.written if event.position > began]
            run.steps.append(step := RecordedStep(first, run, commit[1:], enclosed))
            self.steps[run.call, name].append(step)
            self.steps_by_root[run.agent, chain_of(first), name].append(step)
            if began < run.first_act:
                run.opens_with_write = False
        elif last.type == "wait.started":
            self.waits[run.call, last.details["name"]] = last
        elif not run.first_act:
            run.opens_with_write = True
        run.first_act = run.first_act or first.position
        run.written += filter(is_output, commit)
        self.cues.append(Cue("act", commit, [run]))

    def _begin(self, id: str, run: Run) -> None:
        self._running[id] = self._by_call[run.call] = run
        for trigger in run.triggers:
            self.runs[run.agent, trigger].append(run)

    def _end(self, event: Event) -> None:
        if run := self._running.pop(event.details["activation"], None):
            run.ending = event
            self.cues.append(Cue("end", [event], [run]))

    def _note_join(self, agent: str, parts: Iterable[str], ends: float) -> None:
        """Keep each part's earliest end, since a slow worker adds queued parts after an expiry."""
        for part in parts:
            self.joins[agent, part] = min(ends, self.joins.get((agent, part), inf))

    def _parts(self, expiry: Event) -> list[str]:
        join = self.until.record(Join, expiry.details["join"])
        return [*join.parts.values()] if join else []

    def _pending(self) -> set[tuple[str, str]]:
        tracker, found = TriggerTracker(self.terms), set[tuple[str, str]]()
        tracker.prospects(self.until)
        for agent, positions in unhandled(self.until, tracker).items():
            for event in self.until.events_at(sorted(positions)):
                ids = self._parts(event) if event.type == "join.expired" else [event.id]
                found.update((agent, id) for id in ids)
            for call in self.until.filed(Activation, open_slot(agent)):
                if call.status == WAITING and not (call.resumes_at or call.quotas):
                    found.difference_update((agent, id) for id in call.triggers)
        return found


def _is_given(event: Event) -> bool:
    """Whether an event under an agent's name is an outside event: not a handler's or scheduler's.

    The opening of a failure or rate breaker counts too, because a replay turns those limits off.
    """
    if event.cause or event.type.startswith((*_MACHINERY, TICK, QUIET)):
        return False
    if event.type == "breaker.closed":
        return bool(event.details.get("reset"))
    is_cascade = event.type == "breaker.opened" and event.details["kind"] == CASCADE
    return event.type in TYPES and not is_cascade
