"""Running one activation, and recording how it ended.

A plain handler gets a thread. An async one gets only a task, and a callback writes its ending, so
thousands can be in flight.
"""

import asyncio
import inspect
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, replace
from functools import cached_property, partial
from threading import Lock, Thread
from typing import Any, NamedTuple

from blackboard.board import Board
from blackboard.common import tracing
from blackboard.common.errors import LeaseLost
from blackboard.features.agenda.model import endings, retries
from blackboard.features.agenda.model.breakers import deepest
from blackboard.features.agenda.model.cancellations import CANCELLED, give_up
from blackboard.features.agenda.model.joins import missing
from blackboard.features.agenda.model.partitions import partition_of
from blackboard.features.agenda.model.retries import Setback
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms
from blackboard.features.agenda.verbs import turns
from blackboard.features.agenda.verbs.ledger import logger
from blackboard.features.agenda.verbs.turns import HeldActivation
from blackboard.kernel.model.numbers import glimpse, is_number, total
from blackboard.kernel.model.quoting import both_ends, escaped
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write import steps
from blackboard.kernel.write.calls import threads_of
from blackboard.kernel.write.session import caused_by, command

from . import commits, metrics
from .event_loop import Awaiter
from .journal import SCOPE, Journal, PutDown
from .messages import Message, Misfit
from .permits import PermitDesk
from .port import Port, Written
from .steps import Workplace
from .waits import WaitDesk
from .wake import Wake

MAX_TRACEBACK_CHARS = 20_000


@dataclass(frozen=True)
class Agent:
    """An agent: its subscription's terms, which go on the board, and its code, which does not."""

    terms: SubscriptionTerms
    from_now: bool
    handler: Callable[..., object]
    message: Message | None
    when: Callable[[Board], object] | None
    bid: Callable[[Event], float] | None = None

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.handler)

    def bid_for(self, event: Event) -> float:
        """The agent's bid. One that raises or is not a number counts as 0, so the team goes on."""
        try:
            if is_number(bid := self.bid(event) if self.bid else 0):
                return bid
            logger.warning("%s bid %s, which is no finite number.", self.terms.name, glimpse(bid))
        except Exception:
            logger.exception("%s failed to bid for event %s.", self.terms.name, event.id)
        return 0


class Site(NamedTuple):
    """What the activations of one worker share."""

    port: Port
    permit_desk: PermitDesk
    wait_desk: WaitDesk
    awaiter: Awaiter
    ended: "Callable[[Invocation, str, BaseException | None], object]"
    """Called when an activation has ended, with its outcome and any error in recording that."""


class Invocation:
    """One activation in this process.

    Its outcome is finished, dropped, waiting, failed or lost. A handler's error is a failure.
    """

    def __init__(self, agent: Agent, held: HeldActivation, site: Site) -> None:
        self.agent, self.held, self._site = agent, held, site
        self._session = session = replace(site.port.ledger.session, author=held.author, owns=False)
        results, waits = site.port.past(held)
        cause, partition = deepest(held.events), partition_of(agent.terms, held.events[-1])
        self._journal = journal = Journal(site.port, session, cause, {s.name: s for s in results})
        place = Workplace(
            held,
            journal,
            partition,
            dict(held.permits),
            waits,
            missing(agent.terms, held.events),
            site.permit_desk,
            site.wait_desk,
            site.awaiter,
        )
        self._wake = Wake(place, self._spend)
        self._ending = Lock()
        """Taken by whichever comes first: the handler's end, or its timeout."""
        self._timer: Future[None] | None = None
        self._passed_when = False
        self._context = Context()
        self._began = time.monotonic()
        self._seconds = 0.0

    def start(self) -> None:
        self.cancel_if_unwanted()  # a cancellation may have come between its pick and its start
        if self.agent.is_async:
            self._site.awaiter.start(self._run_async())
        else:
            name = f"blackboard-{self.held.author.agent}"
            Thread(target=copy_context().run, args=(self._run,), name=name, daemon=True).start()

    def _run(self) -> None:
        when, awaited = self.agent.when, self._awaited
        with self._handling():
            arguments = self._arguments()
            if not when or self.held.start.resumed or awaited(when(self._wake.board)):
                self._passed_when = True
                if not self._ending.locked():  # `when` may have used up its time
                    awaited(self.agent.handler(*arguments))

    async def _run_async(self) -> None:
        when, self._journal.task = self.agent.when, asyncio.current_task()
        with self._handling():
            arguments = self._arguments()
            if not when or self.held.start.resumed or await self._asked(when):
                self._passed_when = True
                await self.agent.handler(*arguments)  # type: ignore[misc]

    async def _asked(self, when: Callable[[Board], object]) -> object:
        return await steps.call_aio(self._session, partial(when, self._wake.board))

    def _awaited(self, value: object) -> object:
        """A plain function may still return an awaitable. If so, run that on the event loop."""

        async def as_handler() -> object:
            self._journal.task = asyncio.current_task()
            return await value  # type: ignore[misc]

        return self._site.awaiter.result(as_handler()) if inspect.isawaitable(value) else value

    def _arguments(self) -> tuple[Any, ...]:
        terms, events, message = self.agent.terms, self.held.events, self.agent.message
        if self._journal.is_cancelled:
            raise PutDown
        if len(events) > terms.batch and not terms.join:
            raise Misfit(
                f"Its call has {len(events)} events, and this worker's `batch` is {terms.batch}.",
                "Raise `batch`, or let its events be tried one at a time.",
            )
        return (self._wake, message.of(events)) if message else (self._wake,)

    @contextmanager
    def _handling(self) -> Iterator[None]:
        """Give the handler its span, cause and timeout, and end the activation afterwards."""
        terms, cause = self.agent.terms, self._journal.cause
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": terms.name,
            "blackboard.team": terms.team,
            "blackboard.cause": cause.id,
            "messaging.batch.message_count": len(self.held.events),
        }
        error = None
        try:
            with tracing.span("invoke_agent", attributes, parent=cause.trace), caused_by(cause.id):
                SCOPE.set(self._journal.own)
                self._context = copy_context()
                if terms.timeout:
                    self._timer = threads_of(self._session).leases.submit(
                        self._expire, terms.timeout
                    )
                yield
        except BaseException as raised:
            error = raised
        self._journal.close(partial(self._end, error))

    def _expire(self) -> None:
        """Python cannot kill a thread, so a plain handler that is out of time is left running."""
        self._end(TimeoutError("The handler did not return within its `timeout`."), overdue=True)
        self._journal.own.stage.close()
        self._journal.cancel()

    def cancel_if_unwanted(self) -> None:
        if not self._journal.is_cancelled and self._is_cancelled():
            self._journal.cancel()

    def _is_cancelled(self) -> bool:
        return self._site.port.is_cancelled(self.held.events)

    def _spend(self, amount: float) -> None:
        scope = self._journal.sure_scope
        scope.costs.append(amount)
        self._site.port.ledger.spend(amount)
        metrics.record_cost(self.agent.terms, scope.quota, amount)

    def _end(self, error: BaseException | None, *, overdue: bool = False) -> None:
        """Choose the activation's outcome, and write it. Only the first call has any effect."""
        if not self._ending.acquire(blocking=False):
            return
        self._seconds, journal = time.monotonic() - self._began, self._journal
        if self._timer:
            self._timer.cancel()
        cost = total(journal.own.costs)
        if journal.is_cancelled or (isinstance(error, LeaseLost) and self._is_cancelled()):
            self._write(CANCELLED, give_up, permits=self._journal.permits)
        elif journal.misfit:
            self._fail(journal.misfit, invalid="call")
        elif (needs := journal.put_down_for) and not overdue:
            wanted = [need for need in needs if need.quota][:1]
            inside = [step.quota for need in wanted for step in need.scope.steps]
            quotas = [*dict.fromkeys(filter(None, [*(need.quota for need in wanted), *inside]))]
            waits = [need.wait for need in needs if need.wait]
            self._write("waiting", endings.pause, quotas=quotas, waits=waits, cost=cost)
        elif error:
            self._fail(error, invalid="event" if isinstance(error, Misfit) else None)
        elif self._passed_when:
            self._write("finished", turns.acknowledge, stage=journal.own.stage, cost=cost)
        else:
            self._write("dropped", endings.drop, reason="when")

    def _fail(self, error: BaseException, invalid: str | None = None) -> None:
        told = str(error) if invalid else "".join(traceback.format_exception(error))
        told = escaped(both_ends(told, MAX_TRACEBACK_CHARS))
        request: dict[str, Any] = {"error": type(error).__name__, "traceback": told}
        if isinstance(error, Setback):  # an expected failure, so it is logged without a traceback
            request.update(outage=error.outage, wait=error.seconds)
        shown = error if invalid or isinstance(error, Setback) else f"\n{told}"
        cost = total(self._journal.own.costs)
        self._write(
            "failed",
            retries.fail,
            shown,
            **request,
            cost=cost,
            invalid=invalid,
            permits=self._journal.permits,
        )

    def _write(
        self, outcome: str, rule: Callable[..., Proposal], shown: object = None, /, **request: Any
    ) -> None:
        """Submit the ending that `rule` proposes. `shown` is what to log if that is a failure."""
        ways = {"blind": True, "uncontended": bool(self.held.start.partition_key)}
        ending = command(outcome, rule, None, id=self.held.id, **ways, **request)
        written = self._context.copy().run(commits.submit, self._site.port, self._session, ending)
        written.add_done_callback(partial(self._written, outcome, shown))

    def _log_failure(self, shown: object) -> None:
        author = self.held.author
        logger.warning("%s failed on event %s. %s", author.agent, author.cause, shown)

    def _written(self, outcome: str, shown: object, written: Written) -> None:
        """Count an ending that has landed. If it was refused, write the one that now applies."""
        error, held, ledger = written.exception(), self.held, self._site.port.ledger
        if isinstance(error, LeaseLost) and outcome != CANCELLED and self._is_cancelled():
            self._write(CANCELLED, give_up, permits=self._journal.permits)
            return
        if outcome == CANCELLED:
            outcome = "dropped"
        if isinstance(error, LeaseLost) and outcome != "finished":
            outcome, error = "lost", None
            said = (
                "%s lost its lease in activation %s, on event %s, so what it staged is discarded."
            )
            logger.warning(said, held.author.agent, held.id, held.author.cause)
        elif error and outcome != "failed":
            self._fail(error)
            return
        elif error:
            pass  # not even the failure could be written, so the worker stops with this error
        elif outcome == "finished":
            ledger.count(activations=1, handled=len(held.events), dropped=held.obsolete)
        elif outcome == "dropped":
            ledger.count(dropped=len(held.events) + held.obsolete)
        elif outcome == "failed" and (accepted := written.result()):
            ledger.count(failed=1, parked=accepted.last - accepted.first)
            self._log_failure(shown)
        metrics.record_handler(self.agent.terms, self._seconds, outcome)
        self._site.ended(self, outcome, error)
