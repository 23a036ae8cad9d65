"""`wake.step`: running a function once for each call, whatever becomes of its workers."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from blackboard.common import tracing
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.features.agenda.model.partitions import as_text
from blackboard.features.agenda.verbs import turns
from blackboard.features.agenda.verbs.call_waits import Known
from blackboard.features.agenda.verbs.turns import Granted, HeldActivation
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.values import plain_json
from blackboard.kernel.write import steps
from blackboard.kernel.write.calls import GiveBack
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.staged import Stage
from blackboard.kernel.write.verbs import Deferred
from blackboard.kernel.write.writer import Command

from . import commits
from .event_loop import Awaiter
from .journal import SCOPE, Journal, Need, Scope
from .messages import faults
from .permits import PermitDesk
from .waits import WaitDesk

_MOST_ASKS = 4
"""After this many requests a step uses a late permit, or a busy worker might never start it."""


class Workplace(NamedTuple):
    """What the steps and waits of one activation share."""

    held: HeldActivation
    journal: Journal
    partition: Any
    permits: dict[str, Granted]
    """The permits that the activation was resumed with and has not used yet, by quota."""
    known_waits: Mapping[str, Known]
    """The waits that the call's earlier activations began, by name."""
    missing: list[str]
    """The patterns that a timed-out join lacks."""
    permit_desk: PermitDesk
    wait_desk: WaitDesk
    awaiter: Awaiter


class StepRun(Deferred[Any]):
    """One `wake.step`. It gives the recorded result, or else runs `fn` and records that."""

    def __init__(
        self, place: Workplace, name: str, fn: Callable[[], Any], returns: Any, quota: str | None
    ) -> None:
        self._place, self._journal, self._name, self._fn = place, place.journal, name, fn
        self._port, self._session, self._quota = place.journal.port, place.journal.session, quota
        self._shape = None if returns is None else _shape(returns)
        self._permit: Granted | None = None
        self._asks = self._after = 0
        self._seconds = 0.0

    def result(self, give_back: GiveBack[Any] | None = None) -> Any:
        with self._journal.named(self._name):
            if self._name in self._journal.results:
                return self._replayed()
            while need := self._ask(is_async=False):
                self._permit = need.future.result()
            scope = self._begin()
            try:
                with self._inside(scope):
                    value = steps.call(self._fn, self._place.awaiter.loop)
                    stored, result = self._checked(value)
                self._write(self._recording(scope, scope.stage, result=stored))
            except BaseException as error:
                if recording := self._failure(scope, error):
                    with suppress(BlackboardError):
                        self._write(recording)
                raise
            finally:
                self._journal.end(scope)
            return result

    async def aio(self, give_back: GiveBack[Any] | None = None) -> Any:
        with self._journal.named(self._name):
            if self._name in self._journal.results:
                return self._replayed()
            while need := self._ask(is_async=True):
                self._permit = await asyncio.wrap_future(need.future)
            scope, last = self._begin(), None
            try:
                with self._inside(scope):
                    stored, result = self._checked(await steps.call_aio(self._session, self._fn))
                last = commits.submit(
                    self._port, self._session, self._recording(scope, scope.stage, result=stored)
                )
                await steps.recorded(self._session, last)
            except BaseException as error:
                is_stored = last and not (last.done() and last.exception())
                if not is_stored and (recording := self._failure(scope, error)):
                    last = commits.submit(self._port, self._session, recording)
                raise
            finally:
                _after(last, lambda: self._journal.end(scope))
            return result

    def _replayed(self) -> Any:
        step = self._journal.results[self._name]
        try:
            if not step.erased:
                return self._decoded(step.result)
            fault = "has been erased."
        except ValidationError as error:
            fault = f"no longer fits `returns`. {faults(error)}"
        raise self._journal.parks(f"The result of the step {self._name!r} {fault}")

    def _ask(self, *, is_async: bool) -> Need | None:
        """Ask for a permit, unless the step needs none or has one that is still good."""
        quota, place, journal = self._quota, self._place, self._journal
        if not quota or any(step.quota == quota for step in journal.scope.steps):
            return None
        late = self._permit = self._permit or place.permits.pop(quota, None)
        if late and (place.permit_desk.is_in_time(quota, late) or self._asks >= _MOST_ASKS):
            return None
        need, self._asks = journal.need(quota=quota, is_async=is_async), self._asks + 1
        pressed = bool(late) or journal.has_failed_step
        place.permit_desk.ask(
            place.held, quota, need, replaces=late.permit if late else None, pressed=pressed
        )
        return need

    def _begin(self) -> Scope:
        """A step that names no quota is charged to that of the step which it is inside."""
        self._after = self._port.position
        return self._journal.begin(
            self._quota or self._journal.scope.quota, self._permit.permit if self._permit else None
        )

    @contextmanager
    def _inside(self, scope: Scope) -> Iterator[None]:
        attributes = {"blackboard.step": self._name, "blackboard.quota": scope.quota or ""}
        token, began = SCOPE.set(scope), time.monotonic()
        try:
            with tracing.span("step", attributes) as span:
                try:
                    yield
                finally:
                    if span:
                        span.set_attribute("blackboard.cost", total(scope.costs))
        finally:
            self._seconds = round(time.monotonic() - began, 6)
            scope.stage.close()
            SCOPE.reset(token)

    def _checked(self, value: object) -> tuple[Any, Any]:
        """The JSON to store, and that JSON read back, so every attempt gets the same result."""
        try:
            stored = plain_json(value)
            return stored, self._decoded(stored)
        except ValidationError as error:
            fault = f"does not fit `returns`. {faults(error)}"
        except ValueError as error:
            fault = f"{error}."
        raise Invalid(
            f"The result of the step {self._name!r} {fault}",
            "Nothing was recorded. Return JSON's types, a dataclass or a pydantic model.",
        )

    def _decoded(self, stored: Any) -> Any:
        text = msgspec.json.encode(stored)
        return self._shape.validate_json(text) if self._shape else msgspec.json.decode(text)

    def _failure(self, scope: Scope, error: BaseException) -> Command | None:
        """The command that records a step that raised, or None if there is nothing to record.

        A step that was unwound is recorded only if it holds a permit or has spent something. A step
        that the handler cancelled is always recorded, so that a replay knows that it had begun.
        """
        journal = self._journal
        is_unwinding = bool(journal.put_down_for) or journal.is_cancelled
        is_given_up = isinstance(error, asyncio.CancelledError) and not is_unwinding
        if isinstance(error, Exception):
            journal.has_failed_step = True
        elif not (is_given_up or scope.permit or any(scope.costs)):
            return None
        return self._recording(scope, None, error=type(error).__name__)

    def _recording(self, scope: Scope, stage: Stage | None, **outcome: Any) -> Command:
        cost = total(scope.costs)
        record = partial(
            turns.record_step,
            id=self._place.held.id,
            stage=stage,
            step=new_id(),
            name=self._name,
            partition=as_text(self._place.partition),
            after=self._after,
            duration=self._seconds,
            cost=cost,
            quota=scope.quota,
            permit=scope.permit,
            **outcome,
        )
        return Command("step", {}, record, blind=True, uncontended=not (scope.quota and cost))

    def _write(self, recording: Command) -> None:
        commits.retrying(self._port.write(self._session, recording))


def _after(future: Future[Any] | None, then: Callable[[], object]) -> None:
    if future:
        future.add_done_callback(lambda _: then())
    else:
        then()


def _shape(returns: Any) -> TypeAdapter[Any]:
    try:
        return _cached_shape(returns)
    except (PydanticUserError, TypeError):
        raise Invalid(
            f"`returns` cannot be {returns!r}.", "Give a type that pydantic knows, such as a model."
        ) from None


@lru_cache(maxsize=256)
def _cached_shape(returns: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returns)
