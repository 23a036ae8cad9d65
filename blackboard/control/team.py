"""`Team`: agents, and what wakes each. It touches no board until it is run."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Literal, TypeVar

from blackboard.board import Board
from blackboard.common.errors import Denied, Invalid
from blackboard.features.agenda.model.ratings import POLICIES, Policy
from blackboard.features.agenda.verbs.options import (
    Concurrency,
    Limit,
    Number,
    Several,
    check_lease,
    terms_of,
)
from blackboard.features.agenda.verbs.scheduler import Scheduler
from blackboard.features.recall.verbs.background import keeping_current
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.values import Confidence, Duration, Name, Names, Patterns
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.verbs import Verb

from .budgets import Budget, Limits
from .event_loop import Awaiter
from .invocation import Agent
from .messages import message_of
from .port import LocalPort, Port
from .replay.replayer import Replayer
from .runner import Runner
from .worker import Worker

H = TypeVar("H", bound=Callable[..., object])


class Team:
    """Agents that react to a board. Any number of processes may run the same team.

    Args:
        name: The team's name.
        concurrency: The most handlers that run at once, across all processes. By default each
            process runs one at a time, apart from agents that have a `concurrency` of their own.
        policy: Who goes first: "rated", "first-in", "round-robin", or a `Policy` of your own.
        lease: How long a worker may be silent before another takes over its events.
        version: A name for this code. The version that started last gets all the work, even if it
            is older. Workers of other versions stay idle until their version is started again.
    """

    name: str
    """The team's name."""

    def __init__(
        self,
        name: Name,
        *,
        concurrency: Several | None = None,
        policy: Any = "rated",
        lease: Duration = 20,
        version: Name | None = None,
    ) -> None:
        given = _TEAM.checked(
            {"name": name, "concurrency": concurrency, "lease": lease, "version": version}
        )
        check_lease(given["lease"])
        if not (callable(policy) or (isinstance(policy, str) and policy in POLICIES)):
            raise Invalid(f"There is no policy {policy!r}.", f"Use one of {', '.join(POLICIES)}.")
        self.name = given["name"]
        self.run = Runner(self._open_worker)
        self._concurrency, self._lease = concurrency, given["lease"]
        self._policy: Policy = policy if callable(policy) else POLICIES[policy]
        self._shared = {
            "team": self.name,
            "concurrency": concurrency,
            "version": given["version"],
            "policy": None if callable(policy) else policy,
        }
        self._agents: dict[str, Agent] = {}
        self._quotas: list[dict[str, Any]] = []
        """The quotas that a team's TOML file names. They are defined when the team is run."""
        self._workers: list[Worker] = []
        self.replay = Replayer(self.name, self._agents, self._quotas)

    def agent(
        self,
        *,
        on: Patterns | None = None,
        name: Name | None = None,
        types: Patterns = (),
        tags: Names = (),
        by: Names = (),
        min_confidence: Confidence | None = None,
        join: Patterns = (),
        join_by: Name = "about",
        join_timeout: Duration | None = None,
        concurrency: Concurrency | None = None,
        partition_by: Name | None = None,
        hold_when_parked: bool = False,
        every: Duration | None = None,
        cron: Name | None = None,
        tz: Name | None = None,
        on_quiet: bool = False,
        when: Callable[[Board], object] | None = None,
        keep_obsolete: bool = False,
        debounce: Duration | None = 0,
        cooldown: Duration | None = 0,
        priority: Number = 0,
        bid: Callable[[Event], float] | None = None,
        batch: Several | None = None,
        max_depth: Limit = 25,
        max_events: Limit = 1000,
        max_attempts: Limit = 3,
        max_failures: Limit | None = 3,
        max_rate: Limit | None = None,
        per: Duration = 60,
        timeout: Duration | None = None,
        start: Literal["beginning", "now"] = "beginning",
    ) -> Callable[[H], H]:
        """Make the decorated function, plain or async, an agent's handler.

        It takes a `Wake`. A second parameter that is annotated with a pydantic model gets the
        event's `data` as that model, and one annotated `list[Model]` gets that of a batch or join.

        Args:
            on: Topic patterns; by default all, unless it has `join`, a timer or `on_quiet`.
            name: The name that it writes under, and keeps its place by; by default the function's.
            types: Only these event types, or patterns of them. Bookkeeping needs asking for here.
            tags: Only events that have all these tags.
            by: Only events written by one of these.
            min_confidence: Only events that state at least this confidence.
            join: Wake once each of these patterns has an event about one subject.
            join_by: That subject: about, thread, chain, topic, or data.KEY.
            concurrency: The most calls of this agent at once, across all processes.
            partition_by: Keep order only among events that share this: about, thread, chain,
                topic, or data.KEY. Batches, cooldowns and retries then apply to each apart.
            hold_when_parked: A parked event holds up the later ones of its partition.
            join_timeout: Run a join with the parts that it has, this long after its first.
            every: Also wake this often.
            cron: Also wake at these times: minute, hour, day, month and weekday.
            tz: The IANA time zone of `cron`; by default UTC.
            on_quiet: Also wake when the team has run out of things to do.
            keep_obsolete: Get events even if they are superseded, erased or expired by then.
            debounce: Wait until its events pause for this long, and give them together.
            bid: A quick, plain function of its next event. Its result is added to the rating.
            max_failures: Pause it once this many different events in a row have failed.
            max_rate: Pause it after this many runs within one `per`.
            per: The time over which `max_rate` counts.
            timeout: A call that takes longer fails, and what it staged is discarded.
            when: Called with the board first. If it is false, the events are recorded as dropped.
            cooldown: A rest after each run. What arrives meanwhile is given together.
            priority: The higher, the sooner it runs.
            batch: The most events at once; by default 1, or 1,000 with a cooldown or debounce.
            max_depth: Events that are this many reactions from their root are parked.
            max_events: A loop is stopped once this many events have come from its root.
            max_attempts: An event that has failed this often is parked.
            start: Where a subscription begins the first time that it is run.
        """
        given = _AGENT.checked({k: v for k, v in locals().items() if k != "self"})
        options = {**given, "agent_concurrency": given["concurrency"], **self._shared, "name": ""}
        terms, scope = terms_of(options), dict(sys._getframe(1).f_locals)
        if when:
            _check_takes_one(when, "`when`", "board")
        if bid:
            _check_takes_one(bid, "`bid`", "event")
            if inspect.iscoroutinefunction(bid):
                raise Invalid("`bid` must be a plain function.", "Do slow work in the handler.")

        def register(handler: H) -> H:
            _check_runs(handler, "A handler", "wake")
            message = message_of(handler, scope)
            called = given["name"] or getattr(handler, "__name__", "")
            if not (given["name"] or called.isidentifier()):
                raise Invalid("This handler has no name of its own.", "Give it one with `name=`.")
            called = _AGENT.checked({"name": called})["name"]
            if called in self._agents:
                raise Invalid(
                    f"The team {self.name} already has an agent called {called}.",
                    "Give this one another `name`, or give the first several patterns in `on`.",
                )
            fitted = _singly(given) if message and not message.is_list else {}
            named = terms.model_copy(update={"name": called, **fitted})
            self._agents[called] = Agent(named, start == "now", handler, message, when, bid)
            return handler

        return register

    def stop(self) -> None:
        """End this team's runs once their handlers return. Any thread or handler may call it."""
        for worker in self._workers.copy():
            worker.interrupt("stopped")

    def __repr__(self) -> str:
        return f"<Team {self.name}: {', '.join(self._agents) or 'no agents'}>"

    @contextmanager
    def _open_worker(self, board: Board, limits: Limits, awaiter: Awaiter) -> Iterator[Worker]:
        if not isinstance(board, Board):
            raise Invalid("A team runs on a `Board`.", "Make one with `Board.open`.")
        if board._session.past is not None:
            raise Denied("A view of the past is read-only.", "Run the team on the board itself.")
        if not self._agents:
            raise Invalid(f"The team {self.name} has no agents.", "Add one with `@team.agent`.")
        agents, budget = dict(self._agents), Budget(board, limits)
        with ExitStack() as stack:
            port = self._open_port(board, agents, stack, tick_once=budget.until_idle)
            for quota in self._quotas:
                board.quotas.define(**quota)
            slots = self._concurrency or 1
            worker = Worker(self.name, agents, port, awaiter, slots=slots, budget=budget)
            self._workers.append(worker)
            try:
                yield worker
            finally:
                worker.stop("stopped")
                self._workers.remove(worker)

    def _open_port(
        self, board: Board, agents: Mapping[str, Agent], stack: ExitStack, *, tick_once: bool
    ) -> Port:
        session, run = replace(board._session, owns=False), board.run or new_id()
        bids = {name: agent.bid_for for name, agent in agents.items() if agent.bid}
        if session.remote:
            from .thin.port import Crew, ThinPort

            if bids or not self._shared["policy"]:
                raise Invalid(
                    f"{'`bid`' if bids else 'A `policy` of your own'} cannot be used through a "
                    "server, which chooses who runs next and cannot call this host's functions.",
                    "Use `priority` and a stock policy, or run the team on the board's log itself.",
                )
            terms = [agent.terms for agent in agents.values()]
            crew = Crew(terms=terms, run=run, worker=new_id(), lease=self._lease, once=tick_once)
            stack.callback((thin := ThinPort(session, crew)).close)
            return thin
        scheduler = Scheduler(
            session,
            agents,
            run=run,
            worker=new_id(),
            policy=self._policy,
            lease=self._lease,
            concurrency=self._concurrency,
            bids=bids,
            tick_once=tick_once,
        )
        stack.enter_context(keeping_current(board))
        return LocalPort(scheduler)


_TEAM = Verb(Team.__init__)
_AGENT = Verb(Team.agent)


def _singly(given: Mapping[str, Any]) -> dict[str, int]:
    """The terms to override for a handler that takes one message. Refuses options that clash."""
    several = given["join"] or (given["batch"] or 1) > 1 or given["debounce"]
    if several or given["every"] or given["cron"] or given["on_quiet"]:
        raise Invalid(
            f"This agent may be called with {'several' if several else 'no'} messages, and its "
            "handler takes one.",
            "Annotate its second parameter with a list, as in `bugs: list[Bug]`.",
        )
    return {"batch": 1}


def _check_runs(function: Callable[..., object], what: str, argument: str) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Invalid(
            f"{what} must not be a generator, whose body would never run.",
            f"Write it as `def name({argument}): ...`.",
        )


def _check_takes_one(function: Callable[..., object], what: str, argument: str) -> None:
    _check_runs(function, what, argument)
    hint = f"Write it as `def name({argument}): ...`."
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise Invalid(f"{what} must be a function of one argument.", hint) from None
    except ValueError:
        pass  # some built-in functions have no signature to inspect
