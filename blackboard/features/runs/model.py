"""Runs: what each set out to do, and how it ended.

Every commit carries the name of its run, so what a run touched is read from the log. A run holds a
lease. If its process dies, the lease ends and the run shows as abandoned, with no event written.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Self

from pydantic import Field

from blackboard.common.errors import Conflict, NotFound
from blackboard.features.tasks.model import claims
from blackboard.features.tasks.model.claims import Claimant
from blackboard.features.tasks.model.tasks import Task
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.place import Place
from blackboard.kernel.model.quoting import escaped, quoted
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import (
    Change,
    Draft,
    Payload,
    Proposal,
    Stamp,
    State,
)
from blackboard.kernel.model.secrets import scrub

RUNNING, ABANDONED = "running", "abandoned"
PART_OF = "run.parent"
"""The link from a run to the name of its parent."""
MAX_TITLE_CHARS = 120
_PROMPT_CHARS = 20_000
"""How much of a prompt is searched for secrets, before a title is cut from it."""
_SHORTEST_ID_CHARS = 6
_PLACES = ("worktree", "branch", "commit", "end_branch", "end_commit")
_STAND_IN = re.compile(r"A conversation (in|over) \S+")
"""The objective that hooks and the MCP server give a run until its first prompt."""


class Run(Record, kind="run"):
    """One stretch of an agent's work, from its start to its end."""

    _FOLLOWED = True
    _LATER_CONTENT = ("objective", "summary", *_PLACES)

    name: str = Field(description="Its name, which is in the `run` of each record that it wrote")
    status: str = Field(
        default=RUNNING, description="running, abandoned, done, failed or cancelled"
    )
    objective: str = Field(default="", description="What it set out to do")
    summary: str = Field(default="", description="How it ended")
    parent: str | None = Field(default=None, description="The name of the run that it is part of")
    lease_ends_at: datetime | None = Field(default=None, description="When it counts as abandoned")
    ended_at: datetime | None = Field(default=None, description="When it ended")
    worktree: str | None = Field(default=None, description="The git worktree that it works in")
    branch: str | None = Field(default=None, description="The git branch that it began on")
    commit: str | None = Field(default=None, description="The commit that it began at")
    end_branch: str | None = Field(default=None, description="The git branch that it ended on")
    end_commit: str | None = Field(default=None, description="The commit that it ended at")

    def _filing(self) -> tuple[str | None, float]:
        return self.name, self.lease_ends_at.timestamp() if self.lease_ends_at else 0

    def _as_of(self, now: datetime) -> Self:
        lapsed = self.lease_ends_at is not None and self.lease_ends_at <= now
        return self.model_copy(update={"status": ABANDONED}) if lapsed else self


class RunReport(Frozen):
    """A run, and what it touched. Its own start, renewals and end are not counted."""

    run: Run = Field(description="The run")
    events: dict[str, int] = Field(description="How many events it wrote, by type")
    topics: list[str] = Field(description="The topics that it wrote on")
    tasks: list[str] = Field(description="The tasks that it added or worked on")
    checkpoints: list[str] = Field(description="The work that it saved checkpoints of")
    children: list[str] = Field(description="The names of its child runs")


class RunStarted(Payload, type="run.started"):
    """A new run, alive for `lease` seconds."""

    CONTENT = frozenset({"objective"})
    TEXT = "objective"
    RECORD = Run
    LINKS = ("parent",)

    name: str
    lease: float
    objective: str = ""
    parent: str | None = None

    def links(self) -> Iterator[tuple[str, str]]:
        if self.parent:
            yield PART_OF, self.parent

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if not state.occupant(Run, self.name):
            ends = event.recorded_at + timedelta(seconds=self.lease)
            yield Change.new(Run, event, self.name, ends.timestamp(), lease_ends_at=ends)


class _RunEvent(Payload):
    SUBJECT = "started"

    started: str
    """The run's id."""

    def home(self) -> str | None:
        return self.TYPE

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if (run := state.record(Run, self.started)) and run.agent == event.agent:
            yield Change.to(run, **self.effects(event.recorded_at))

    def effects(self, now: datetime) -> dict[str, Any]:
        raise NotImplementedError


class RunRenewed(_RunEvent, type="run.renewed"):
    """The run is alive for `lease` seconds from now. At a start or end, it says where."""

    CONTENT = frozenset(_PLACES)
    BOOKKEEPING = True

    lease: float
    worktree: str | None = None
    branch: str | None = None
    commit: str | None = None
    end_branch: str | None = None
    end_commit: str | None = None

    def effects(self, now: datetime) -> dict[str, Any]:
        places = self.model_dump(include=set(_PLACES), exclude_none=True)
        return {"lease_ends_at": now + timedelta(seconds=self.lease), **places}


class RunResumed(_RunEvent, type="run.resumed"):
    """The run was started again under the same name, even if it had ended."""

    CONTENT = frozenset({"objective"})
    TEXT = "objective"

    lease: float
    objective: str = ""

    def effects(self, now: datetime) -> dict[str, Any]:
        ends = now + timedelta(seconds=self.lease)
        afresh = {
            "status": RUNNING,
            "summary": "",
            "ended_at": None,
            "end_branch": None,
            "end_commit": None,
        }
        return {**afresh, "objective": self.objective, "lease_ends_at": ends}


class RunEnded(_RunEvent, type="run.ended"):
    """The run is over: done, failed or cancelled."""

    CONTENT = frozenset({"summary"})
    TEXT = "summary"

    status: str
    summary: str = ""

    def effects(self, now: datetime) -> dict[str, Any]:
        return {
            "status": self.status,
            "summary": self.summary,
            "ended_at": now,
            "lease_ends_at": None,
        }


def find(state: State, name: str) -> Run:
    """The run with this name, or else with this id."""
    run = state.occupant(Run, name)
    if run is None and len(name) >= _SHORTEST_ID_CHARS:
        with suppress(NotFound):
            run = state.record(Run, state.resolve(name))
    if run is None:
        raise NotFound(
            f"No run is called {quoted(name)}.", "`runs list` lists them; `runs start` begins one."
        )
    return run


def title_of(prompt: str) -> str:
    title = " ".join(scrub(escaped(prompt[:_PROMPT_CHARS])).split())
    return title if len(title) <= MAX_TITLE_CHARS else f"{title[: MAX_TITLE_CHARS - 1].rstrip()}…"


def is_untitled(objective: str) -> bool:
    return not objective or bool(_STAND_IN.fullmatch(objective))


def start(
    state: State,
    agent: str,
    *,
    name: str,
    objective: str,
    parent: str | None,
    lease: float,
    id: str,
    place: Place,
) -> Proposal:
    """Start a run with this id, or resume one. A resumed run keeps its first branch and commit."""
    noted = place._asdict()
    if known := state.occupant(Run, name):
        _check_own(known, agent)
        if is_untitled(objective):
            objective = known.objective or objective
        if known.branch or known.commit:
            noted = {"worktree": place.worktree} if place.worktree != known.worktree else {}
        id = known.id
        own = _proposal(name, RunResumed(started=id, objective=objective, lease=lease))
    else:
        above = find(state, parent).name if parent else None
        own = _proposal(
            name, RunStarted(name=name, objective=objective, parent=above, lease=lease), id
        )
    return Proposal.joined([own, _noting(name, id, lease, **noted)])


def renew(state: State, agent: str, run: Run, held: Sequence[Task], *, lease: float) -> Proposal:
    """Renew the run and the claims in `held`. A claim that already lasts longer is unchanged."""
    _check_unended(run, agent)
    ends = state.now + timedelta(seconds=lease)
    renewals = [
        claims.renew(state, Claimant(agent, run.name, task.token), id=task.id, lease=lease)
        for task in held
        if task.lease_ends_at and task.lease_ends_at < ends
    ]
    own = _proposal(run.name, RunRenewed(started=run.id, lease=lease))
    return Proposal.joined([own, *renewals])


def end(
    state: State,
    agent: str,
    run: Run,
    held: Sequence[Task],
    *,
    status: str,
    summary: str,
    place: Place,
) -> Proposal:
    _check_unended(run, agent)
    releases = [
        claims.release(state, Claimant(agent, run.name, task.token), id=task.id) for task in held
    ]
    own = _proposal(run.name, RunEnded(started=run.id, status=status, summary=summary))
    noted = _noting(run.name, run.id, 1, end_branch=place.branch, end_commit=place.commit)
    return Proposal.joined([noted, own, *releases])


def _noting(name: str, id: str, lease: float, **places: str | None) -> Proposal:
    """Record where a run is. That goes in a renewal, which the first release can read."""
    if not any(places.values()):
        return Proposal()
    return _proposal(name, RunRenewed(started=id, lease=lease, **places))


def _proposal(name: str, payload: Payload, id: str | None = None) -> Proposal:
    return Proposal([Draft(payload, payload.TYPE, id)], advances=[f"run:{name}"])


def _check_own(run: Run, agent: str) -> None:
    if run.agent != agent:
        raise Conflict(
            f"Run {quoted(run.name)} is {run.agent}'s, and you are {agent}.",
            "Start one of your own, under another name.",
        )


def _check_unended(run: Run, agent: str) -> None:
    _check_own(run, agent)
    if run.ended_at:
        raise Conflict(
            f"Run {quoted(run.name)} has ended, as {run.status}.",
            "To resume it, start it again under its name.",
        )
