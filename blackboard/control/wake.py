"""What a handler is given."""

import os
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import SkipValidation

from blackboard.board import Board
from blackboard.common import tracing
from blackboard.common.errors import Invalid
from blackboard.kernel.model.numbers import glimpse, is_number
from blackboard.kernel.model.records import Event, Record
from blackboard.kernel.model.values import Data, Duration, Name, Pattern, Position, Ref, Topic
from blackboard.kernel.write.verbs import Deferred, Verb, Verbs, deferring, later, plain, verb

from . import waits
from .steps import StepRun, Workplace
from .wait_gate import WaitGate


def _pattern(self: object, on: Pattern) -> None:
    """Never called. Its signature is what a wait's pattern is checked against."""


_PATTERN = Verb(_pattern)


class Wake(Verbs):
    """The events that woke an agent, and its ways to answer.

    `observe`, `publish`, `decide` and `focus` are the board's verbs, staged: committed exactly
    once, when the handler or the step that calls them returns, and not at all if it raises. The
    records that they give have their final ids, which later staged writes may refer to.

    Attributes:
        events: One or more, in order.
        partition: The value that its events share, if the agent has `partition_by`.
        missing: For a join that reached its `join_timeout`, the patterns that it lacks.
        board: The board under this agent's name. It writes at once, so a retry writes again.
        agent: The agent's name.
    """

    _here = True

    def __init__(self, place: Workplace, spend: Callable[[float], None]) -> None:
        super().__init__(session := place.journal.session)
        self._place, self._spend, self._cause = place, spend, place.journal.cause
        self._wait_gate = WaitGate(place.journal, place.wait_desk.alert)
        self.events = list(place.held.events)
        self.partition = place.partition
        self.missing = place.missing
        self.board = Board(session)
        self.agent = session.author.agent
        self._staged = staged = Board(place.journal.port.staging(session, place.journal))
        self.observe = staged.observe
        self.publish = staged.publish
        self.decide = staged.decide
        self.focus = staged.agenda.focus

    @deferring
    @verb
    def step(
        self, name: Name, fn: Callable[[], Any], *, returns: Any = None, quota: Name | None = None
    ) -> Any:
        """Run `fn` and record its result at once. A later attempt gets that, and `fn` does not run.

        What `fn` stages and spends is committed with its result. If it raises, only its cost is.

        Args:
            name: Its name, which no other step of this call has.
            fn: Takes no arguments, and may give an awaitable.
            returns: A type, such as a pydantic model, to read the stored JSON as.
            quota: A quota to wait for. The handler may be run again from the top meanwhile.
        """
        return later(self._step(name, fn, returns, quota))

    @deferring
    @verb
    def sleep(self, name: Name, duration: Duration) -> None:
        """Go on after this long, in whatever process is then alive.

        As with every wait, the handler is run again from the top, with its steps answered.

        Args:
            name: Its name, which no other step or wait of this call has.
        """
        sleeping: Deferred[None] = self._wait(name, waits.sleeping(plain(duration)))
        return later(sleeping)

    @deferring
    @verb
    def wait_for(
        self,
        name: Name,
        on: Annotated[str | Record, SkipValidation],
        *,
        where: Data | None = None,
        timeout: Duration | None = None,
        after: Position | None = None,
    ) -> Any:
        """Give the first event since the waking one that fits, or None if none comes in time.

        Args:
            name: Its name, which no other step or wait of this call has.
            on: A pattern of topics. Or a task, or a decision that awaits approval, or its id: that
                record is given once it is settled.
            where: Values that the event must have, under about, thread, agent or data.KEY.
            timeout: How long to wait; by default, for ever.
            after: Look from this event or position on, instead of from the waking event.
        """
        if not waits.is_record(on):
            since = self._place.held.events[0].position if after is None else after
            pattern = _PATTERN.checked({"on": on})["on"]
            terms = waits.for_event(pattern, plain(where) or {}, since, plain(timeout))
        elif where or after is not None:
            raise Invalid(
                "`where` and `after` choose among events.", "Leave them out for a record."
            )
        else:
            terms = waits.for_record(on.id if isinstance(on, Record) else on, plain(timeout))
        return later(self._wait(name, terms))

    @deferring
    @verb
    def request(self, name: Name, topic: Topic, data: Data, *, timeout: Duration) -> Event | None:
        """Publish an event at once, and give the first reply to it, or None if none comes in time.

        Args:
            name: Its name, which no other step or wait of this call has.
            topic: A topic that wakes the agent which is to answer.
        """
        terms = waits.for_reply(topic, plain(data), plain(timeout))
        asking: Deferred[Event | None] = self._wait(name, terms)
        return later(asking)

    @verb
    def reply(self, data: Data, *, to: Ref | None = None) -> Event:
        """Stage the answer to the request that woke this agent.

        Args:
            to: Which request, if the call has several events.
        """
        if to is None and len(self._place.held.events) > 1:
            raise Invalid("This call has several events.", "Say which one is answered, with `to=`.")
        return self._staged.agenda.reply(to or self._cause, data)

    def _step(
        self, name: str, fn: Callable[[], Any], returns: Any, quota: str | None
    ) -> Deferred[Any]:
        return StepRun(self._place, name, fn, returns, quota)

    def _wait(self, name: str, terms: waits.Terms) -> Deferred[Any]:
        place = self._place
        known = place.known_waits.get(name)
        return waits.WaitRun(
            place.journal, place.wait_desk, self._wait_gate, place.held.id, name, known, terms
        )

    def spend(self, amount: float) -> None:
        """Report a cost, in any one unit. It counts towards `max_cost` even on a failure."""
        if not is_number(amount) or amount < 0:
            raise Invalid(f"`amount` must be 0 or more, not {glimpse(amount)}.", "Give a number.")
        self._spend(amount)

    @property
    def env(self) -> dict[str, str]:
        """This process's environment, plus what a child needs to write as this agent and cause."""
        ours = {
            "BLACKBOARD": self.board.location,
            **self.board._session.writer.environment,
            "BLACKBOARD_AGENT": self.agent,
            "BLACKBOARD_RUN": self.board.run,
            "BLACKBOARD_ACTIVATION": self._place.held.id,
            "BLACKBOARD_CAUSE": self._cause.id,
            "TRACEPARENT": tracing.traceparent() or self._cause.trace,
        }
        return {name: value for name, value in {**os.environ, **ours}.items() if value is not None}

    def __repr__(self) -> str:
        return f"<Wake of {self.agent} by {len(self.events)} events>"
