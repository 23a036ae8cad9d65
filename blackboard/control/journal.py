"""What one activation's handler is in the middle of: its steps, and what it is waiting for.

A call is put down once it needs something that it cannot have yet and no step of it is at work. Its
handler is then unwound, and is later run again from the top.

Invariant: an activation ends only after its running steps are recorded, unless it runs out of time.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import RLock
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.features.agenda.model.steps import Step
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.rules import R
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.steps import running_loop
from blackboard.kernel.write.writer import Command

from .port import Port

_LOOP_TURNS = 8
_GRACE_SECONDS = 0.02
"""Before a call is put down, its other tasks get these loop turns and seconds to begin steps."""


class PutDown(BaseException):
    """Unwinds a handler whose call must wait. `except Exception` lets it through."""

    is_routine = True


class Scope:
    """What the handler, or one of its steps, has staged and spent."""

    def __init__(self, journal: "Journal", parent: "Scope | None", quota: str | None) -> None:
        self.journal, self.parent, self.quota = journal, parent, quota
        self.stage = journal.port.stage(journal.session, journal.cause)
        self.costs: list[float] = []
        self.needs = 0
        """How many unmet `Need`s belong to this step, or to steps inside it."""
        self.permit: str | None = None
        self.is_adrift: bool = parent is not None and (parent.is_adrift or SCOPE.get() is None)
        """Whether it, or a step around it, began in a thread that lacks the handler's context."""

    @property
    def steps(self) -> list["Scope"]:
        """This step and the steps around it, innermost first. Empty for the handler's own scope."""
        return [self, *self.parent.steps] if self.parent else []


SCOPE: ContextVar[Scope | None] = ContextVar("blackboard_scope", default=None)


class Need:
    """Something that the handler cannot go on without: a quota's permit, or the end of a wait."""

    def __init__(self, scope: Scope, quota: str | None, wait: str | None, is_async: bool) -> None:
        self.future: Future[Any] = Future()
        self.scope, self.quota, self.wait = scope, quota, wait
        self.loop = running_loop()
        self.task = asyncio.current_task() if is_async else None
        self.is_put_off = False
        """Whether the worker has found that this need cannot be met yet."""

    @property
    def is_over(self) -> bool:
        return self.future.done()

    def meet(self, result: Any) -> None:
        with suppress(InvalidStateError):
            self.future.set_result(result)

    def refuse(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def put_off(self) -> None:
        if not self.is_put_off:
            self.is_put_off = True
            self.scope.journal.consider()


class Journal:
    """Tracks one activation's running steps and unmet needs, and decides when to put it down."""

    def __init__(
        self, port: Port, session: Session, cause: Event, results: Mapping[str, Step]
    ) -> None:
        self.port, self.session, self.cause, self.results = port, session, cause, results
        self.own = Scope(self, None, None)
        self.task: asyncio.Task[Any] | None = None
        """The task that runs the handler, if the handler is async."""
        self.put_down_for: list[Need] = []
        """The needs that the call was put down to wait for. Empty until it is put down."""
        self.misfit: Invalid | None = None
        """Why the call must be parked, if it must."""
        self.is_cancelled = False
        self.has_failed_step = False
        """Whether a step has raised. Putting the call down would then pay for that step again."""
        self._lock = RLock()
        self._names: set[str] = set()
        self._steps: set[Scope] = set()
        self._needs: dict[Need, None] = {}
        self._moves = 0
        """Counts changes to steps and needs, so that `_settle` can tell when they have stopped."""
        self._closed = False
        self._then: Callable[[], object] | None = None
        """What `close` left to be called when the last running step ends."""

    @property
    def scope(self) -> Scope:
        """The step that the calling code is in, or else the handler's own scope."""
        return found[0] if len(found := self._scopes()) == 1 else self.own

    @property
    def sure_scope(self) -> Scope:
        """Like `scope`, but it raises if the calling thread could belong to several steps."""
        if len(found := self._scopes()) > 1:
            raise Invalid(
                "Several steps are running, and this thread does not say which it works for.",
                "Start it with `contextvars.copy_context().run`, or with `asyncio.to_thread`.",
            )
        return found[0]

    @property
    def permits(self) -> list[str]:
        """The permits that the running steps hold."""
        with self._lock:
            return [step.permit for step in self._steps if step.permit]

    @property
    def is_busy(self) -> bool:
        """Whether a step is running, or a quota or a wait has yet to answer."""
        with self._lock:
            asking = (need for need in self._needs if need.quota or need.wait)
            return bool(self._steps) or not all(need.is_put_off for need in asking)

    def add(self, kind: type[R], command: Command) -> R:
        """Stage a write, with the step that is running here if there is one."""
        return self.sure_scope.stage.add(kind, command)

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        """Reserve a name for a step or a wait. The name is free again if the block raises."""
        with self._lock:
            self._check_open()
            if name in self._names:
                raise Invalid(
                    f"The name {name!r} has been used already in this call.",
                    'Give each step or wait its own, as in f"fetch-{page}" inside a loop.',
                )
            self._names.add(name)
            self._moves += 1
        try:
            yield
        except BaseException:
            self._names.discard(name)
            raise

    def parks(self, fault: str) -> Invalid:
        """Make an error to raise in the handler. The call is parked even if that is caught."""
        self.misfit = Invalid(fault, "`agenda retry --fresh` starts the call afresh.")
        return self.misfit

    def cancel(self) -> None:
        """Interrupt the handler wherever that can be done. Any thread may call it."""
        with self._lock:
            self.is_cancelled, needs = True, list(self._needs)
        for need in needs:
            if need.task:
                need.future.cancel()
            else:
                need.refuse(PutDown())
        if self.task:
            with suppress(RuntimeError):  # its loop has closed
                self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    def begin(self, quota: str | None, permit: str | None) -> Scope:
        with self._lock:
            self._check_open()
            self._steps.add(scope := Scope(self, self.scope, quota))
            scope.permit = permit
            return scope

    def end(self, scope: Scope) -> None:
        with self._lock:
            self._steps.discard(scope)
            self._moves += 1
            then, self._then = (None, self._then) if self._steps else (self._then, None)
        if then:
            then()
        elif self._needs:
            self.consider()

    def need(self, *, quota: str | None = None, wait: str | None = None, is_async: bool) -> Need:
        need = Need(self.scope, quota, wait, is_async)
        with self._lock:
            self._check_open()
            self._needs[need] = None
            for step in need.scope.steps:
                step.needs += 1
        need.future.add_done_callback(lambda _: self._forget(need))
        return need

    def consider(self) -> None:
        """Put the call down if nothing else can happen in it."""
        with self._lock:
            needs = list(self._needs)
            if any(need.is_put_off and need.loop and not need.task for need in needs):
                self._put_down()  # a plain wait blocks the event loop, so no other step can go on
            elif not self._is_stuck():
                return
            elif loop := next((need.loop for need in needs if need.task), None):
                loop.call_soon_threadsafe(self._settle, loop, self._moves, _LOOP_TURNS)
            else:
                self._put_down()

    def close(self, then: Callable[[], object]) -> None:
        """The handler is over. Call `then` once its running steps are recorded."""
        self.own.stage.close()
        with self._lock:
            self._closed, needs, busy = True, list(self._needs), bool(self._steps)
            self._then = then if busy else None
        for need in needs:
            need.future.cancel()
        if not busy:
            then()

    def _scopes(self) -> list[Scope]:
        """The scopes that the calling code may be in.

        A thread that the handler started has no `SCOPE`, so it may be in any innermost step.
        """
        if (scope := SCOPE.get()) and scope.journal is self:
            return [scope]
        with self._lock:
            steps = {step for step in self._steps if not step.is_adrift}
            return list(steps - {step.parent for step in steps}) or [self.own]

    def _check_open(self) -> None:
        if self.put_down_for or self.is_cancelled:
            raise PutDown
        if self._closed and self.scope not in self._steps:
            raise Invalid("The handler has returned, so no step can begin.", "Wait for each step.")

    def _forget(self, need: Need) -> None:
        with self._lock:
            del self._needs[need]
            self._moves += 1
            for step in need.scope.steps:
                step.needs -= 1

    def _is_stuck(self) -> bool:
        """Whether no need can be met yet, and every running step is waiting on one."""
        if self._closed or self.put_down_for or not self._needs:
            return False
        return all(n.is_put_off for n in self._needs) and all(s.needs for s in self._steps)

    def _settle(self, loop: asyncio.AbstractEventLoop, moves: int, turns: int) -> None:
        """Put the call down once it has stayed stuck for `turns` more turns of the event loop.

        `turns` is -1 when the grace period has passed too.
        """
        with self._lock:
            if not self._is_stuck():
                return
            if moves != self._moves or turns > 0:
                left = turns - 1 if moves == self._moves else _LOOP_TURNS
                loop.call_soon(self._settle, loop, self._moves, left)
            elif turns == 0 and not any(need.task is self.task for need in self._needs):
                loop.call_later(_GRACE_SECONDS, self._settle, loop, moves, -1)
            else:
                self._put_down()

    def _put_down(self) -> None:
        self.put_down_for = needs = [need for need in self._needs if need.is_put_off]
        task = self.task
        reaches_handler = task is None or any(need.task in (task, None) for need in needs)
        for need in list(self._needs):
            if task and need.task not in (task, None):
                need.future.cancel()
            else:
                need.refuse(PutDown())
        # Child tasks are cancelled, and the handler with them. If they raised `PutDown` instead,
        # `gather` could hand that to the handler as a result.
        if task and not reaches_handler:
            task.get_loop().call_soon_threadsafe(task.cancel)
