"""`Team`: agents, and what wakes each. It touches no board until it is run."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from blackboard.api.board import Board
from blackboard.api.composing import new_id
from blackboard.api.verbs import Verb
from blackboard.model.agenda import POLICIES, Policy
from blackboard.model.errors import Denied, Invalid
from blackboard.model.subscriptions import Terms
from blackboard.model.values import Duration, Name, Patterns

from .invoking import Agent, Awaiter
from .running import Run
from .scheduler import Scheduler
from .wake import Wake
from .worker import Worker

MAX_BATCH = 1000
SHORTEST_LEASE_SECONDS = 0.1
H = TypeVar("H", bound=Callable[[Wake], object])
Several = Annotated[int, Field(ge=1, le=MAX_BATCH, strict=True)]
Limit = Annotated[int, Field(ge=1, le=10**9, strict=True)]


class Team:
    """Agents that react to a board. Any number of processes may run the same team.

    Args:
        name: The team's name.
        concurrency: The most handlers that run at once, across all processes. By default each
            process runs one at a time. One agent never runs twice at once.
        policy: Who goes first: "rated" (highest priority), "first-in" or "round-robin".
        lease: How long a worker may be silent before another takes over its events.
    """

    def __init__(
        self,
        name: Name,
        *,
        concurrency: Several | None = None,
        policy: Any = "rated",
        lease: Duration = 20,
    ) -> None:
        given = _TEAM.checked({"name": name, "concurrency": concurrency, "lease": lease})
        if given["lease"] < SHORTEST_LEASE_SECONDS:
            raise Invalid(f"`lease` must be {SHORTEST_LEASE_SECONDS} s or more.", "Lengthen it.")
        if not (callable(policy) or (isinstance(policy, str) and policy in POLICIES)):
            raise Invalid(f"There is no policy {policy!r}.", f"Use one of {', '.join(POLICIES)}.")
        self.name: str = given["name"]
        self.run = Run(self._hire)
        self._concurrency, self._lease = concurrency, given["lease"]
        self._policy: Policy = policy if callable(policy) else POLICIES[policy]
        self._agents: dict[str, Agent] = {}
        self._workers: list[Worker] = []

    def agent(
        self,
        *,
        on: Patterns = ">",
        name: Name | None = None,
        types: Patterns = (),
        when: Callable[[Board], object] | None = None,
        cooldown: Duration | None = 0,
        priority: Annotated[float, Field(allow_inf_nan=False)] = 0,
        batch: Several | None = None,
        max_depth: Limit = 25,
        max_events: Limit = 1000,
        max_attempts: Limit = 3,
        start: Literal["beginning", "now"] = "beginning",
    ) -> Callable[[H], H]:
        """Make the decorated function, plain or async, an agent's handler.

        Args:
            on: A topic pattern, or several.
            name: The name that it writes under, and keeps its place by; by default the function's.
            types: Only these event types, or patterns of them. Bookkeeping needs asking for here.
            when: Called with the board first. If it is false, the events are dropped, on record.
            cooldown: A rest after each run. What arrives meanwhile is given together.
            priority: The higher, the sooner it runs.
            batch: The most events at once; by default 1, or 1,000 with a cooldown.
            max_depth: Events that are this many reactions from their root are parked.
            max_events: A loop is stopped once this many events have come from its root.
            max_attempts: An event that has failed this often is parked.
            start: Where a subscription begins the first time that it is run.
        """
        given = _AGENT.checked({k: v for k, v in locals().items() if k != "self"})
        if not given["on"]:
            raise Invalid("`on` names no topic.", "Give a pattern, such as 'incident.>'.")
        if when:
            _check_takes_one(when, "`when`", "board")
        given["cooldown"] = given["cooldown"] or 0
        given["batch"] = batch or (MAX_BATCH if given["cooldown"] else 1)

        def enrol(handler: H) -> H:
            _check_takes_one(handler, "A handler", "wake")
            called = given["name"] or getattr(handler, "__name__", "")
            if not (given["name"] or called.isidentifier()):
                raise Invalid("This handler has no name of its own.", "Give it one with `name=`.")
            called = _AGENT.checked({"name": called})["name"]
            if called in self._agents:
                raise Invalid(
                    f"The team {self.name} already has an agent called {called}.",
                    "Give this one another `name`, or give the first several patterns in `on`.",
                )
            terms = Terms(**{**given, "name": called, "team": self.name})
            self._agents[called] = Agent(terms, start == "now", handler, when)
            return handler

        return enrol

    def stop(self) -> None:
        """End this team's runs once their handlers return. Any thread or handler may call it."""
        for worker in self._workers.copy():
            worker.stop("stopped")

    def __repr__(self) -> str:
        return f"<Team {self.name}: {', '.join(self._agents) or 'no agents'}>"

    @contextmanager
    def _hire(self, board: Board, until_idle: bool, awaiter: Awaiter) -> Iterator[Worker]:
        if not isinstance(board, Board):
            raise Invalid("A team runs on a `Board`.", "Make one with `Board.open`.")
        if board._session.past is not None:
            raise Denied("A view of the past is read-only.", "Run the team on the board itself.")
        if not self._agents:
            raise Invalid(f"The team {self.name} has no agents.", "Add one with `@team.agent`.")
        session, agents = board._session, dict(self._agents)
        scheduler = Scheduler(
            session,
            agents,
            run=board.run or new_id(),
            policy=self._policy,
            lease=self._lease,
            concurrency=self._concurrency,
        )
        worker = Worker(
            self.name,
            agents,
            session,
            scheduler,
            awaiter,
            threads=self._concurrency or 1,
            lease=self._lease,
            until_idle=until_idle,
        )
        self._workers.append(worker)
        try:
            yield worker
        finally:
            worker.stop("stopped")
            self._workers.remove(worker)


_TEAM = Verb(Team.__init__)
_AGENT = Verb(Team.agent)


def _check_takes_one(function: Callable[..., object], what: str, argument: str) -> None:
    hint = f"Write it as `def name({argument}): ...`."
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Invalid(f"{what} must not be a generator, whose body would never run.", hint)
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise Invalid(f"{what} must be a function of one argument.", hint) from None
    except ValueError:
        pass  # some built-in functions do not tell
