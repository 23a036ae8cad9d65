"""Blocking calls on nats-py, which runs on one thread of its own.

A call crosses to that thread once. If it fails in a way that a restart or a change of leader would
explain, it is tried again, on a new wire if need be. Only the library's errors come out.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, RLock, Thread
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import nats.errors

from blackboard.common.errors import BlackboardError, Unavailable
from blackboard.log import checks
from blackboard.log.address import Address

from . import refusals
from .login import connect_options
from .wire import Dismissed, Doubt, Leaderless, Refusal, Request, Transient, Wire

if TYPE_CHECKING:
    from .shortcut import Answer, Shortcut

RETRY_SECONDS = 25.0
DOUBT_SECONDS = 1.0
DIAL_SECONDS = 3.5
BUSY_CALLS = 20
"""The shortcut is opened once this many calls have come within a second."""

T = TypeVar("T")
Action = Callable[[Wire], Awaitable[T]]


class Connection:
    def __init__(self, address: Address, options: Mapping[str, Any]) -> None:
        self.location = str(address)
        self._options = connect_options(address) | dict(options)
        self._scheme, self._domain = address.scheme, address.domain
        self._hosts: dict[str, dict[str, Any]] = {host: {} for host in address.hosts}
        self._wire: Wire | None = None
        self._dialling: asyncio.Task[Wire] | None = None
        self.troubled_at = float("-inf")
        """When a call last had to be tried again."""
        self._process = os.getpid()
        self._submitting = RLock()  # collecting an abandoned reader submits work too
        self._closed = Event()
        self._loop = asyncio.new_event_loop()
        self._shortcut: Shortcut | None = None
        self._calls, self._counted_from = 0, 0.0
        self._thread = Thread(target=self._loop.run_forever, name="blackboard-nats", daemon=True)
        self._thread.start()

    def open(self) -> Wire:
        """Connect, trying each host once."""
        try:
            return self._once(_itself)
        except Doubt as doubt:
            raise doubt.verdict from doubt
        except Transient as failure:
            raise self._unreachable(failure) from failure

    def call(self, action: Action[T]) -> T:
        """Await `action` on the loop. It may be run more than once."""
        try:
            return self._once(action)
        except Transient:
            self.troubled_at = time.monotonic()
            return self._retry(action)

    def ask(self, wire: Wire, request: Request, listening: str = "") -> "Answer | None":
        """Make one request on this thread, if the shortcut is open. None if it was not sent."""
        if wire is not self._wire or not wire.client.is_connected or os.getpid() != self._process:
            return None
        shortcut = self._shortcut
        if not (shortcut and shortcut.is_open):
            shortcut = self._shortcut_if_busy()
        answer = shortcut.ask(wire, request, listening) if shortcut else None
        if answer and not answer.reply:
            self.troubled_at = time.monotonic()
        return answer

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Start `work` on the loop without waiting for it."""
        try:
            self._check_process()
            with self._submitting:
                self._check_open()
                return asyncio.run_coroutine_threadsafe(work, self._loop)
        except BlackboardError:
            work.close()
            raise

    async def attempt(self, action: Action[T]) -> T:
        """One try, with every failure sorted into `Transient` or one of the library's errors."""
        try:
            wire = self._wire
            if wire is None or not wire.client.is_connected:
                if self._dialling is None or self._dialling.done():
                    self._dialling = asyncio.create_task(self._dial())
                    self._dialling.add_done_callback(lambda t: t.cancelled() or t.exception())
                wire = await asyncio.shield(self._dialling)
            return await action(wire)
        except Refusal as refusal:
            raise refusals.judge(self.location, refusal) from refusal
        except Dismissed as why:
            raise Doubt(refusals.dismissal(self.location, str(why))) from why
        except (OSError, nats.errors.Error, msgspec.DecodeError) as error:
            raise Transient(refusals.cause(error)) from error

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with self._submitting:
            if self._closed.is_set():
                return
            self._closed.set()
        self._close_shortcut()
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._close_shortcut()  # again, since a call may have been opening it

    def _shortcut_if_busy(self) -> "Shortcut | None":
        if (now := time.monotonic()) - self._counted_from > 1:
            self._calls, self._counted_from = 0, now
        self._calls += 1
        if self._calls < BUSY_CALLS:
            return None
        from .shortcut import Shortcut

        with self._submitting:
            self._shortcut = self._shortcut or Shortcut(self._loop)
        return self._shortcut

    def _close_shortcut(self) -> None:
        if self._shortcut:
            self._shortcut.close()

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise Unavailable(
                f"The connection to {self.location} belongs to the parent process.",
                "Open the board again after a fork.",
            )

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise checks.closed(self.location)

    def _once(self, action: Action[T]) -> T:
        """Like `submit`, whose two chained futures cost more, and another turn of the loop."""
        outcomes: SimpleQueue[T | BaseException] = SimpleQueue()
        tasks: list[asyncio.Task[None]] = []

        async def run() -> None:
            try:
                outcomes.put(await self.attempt(action))
            except asyncio.CancelledError:
                outcomes.put(Transient("the connection was closed"))
            except BaseException as error:
                outcomes.put(error)

        self._check_process()
        with self._submitting:  # so it has begun before closing can cancel it
            self._check_open()
            self._loop.call_soon_threadsafe(lambda: tasks.append(self._loop.create_task(run())))
        outcome: T | BaseException | None
        try:
            if isinstance(outcome := outcomes.get(), BaseException):
                raise outcome
            return outcome
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # the loop has been closed
                self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            raise
        finally:
            outcome = None  # or an error would keep its board alive, in a cycle

    def _retry(self, action: Action[T]) -> T:
        import tenacity

        doubted_at: float | None = None

        def believed(state: tenacity.RetryCallState) -> bool:
            nonlocal doubted_at
            if state.outcome is None or not isinstance(state.outcome.exception(), Doubt):
                doubted_at = None
                return False
            doubted_at = doubted_at or time.monotonic()
            return time.monotonic() - doubted_at >= DOUBT_SECONDS

        too_long = tenacity.stop_after_delay(RETRY_SECONDS)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=lambda state: believed(state) or too_long(state),
            wait=tenacity.wait_random_exponential(multiplier=0.05, max=0.5),
            sleep=tenacity.sleep_using_event(self._closed),
            reraise=True,
        )
        try:
            return retrying(lambda: self._once(action))
        except Doubt as doubt:
            raise doubt.verdict from doubt
        except Transient as failure:
            raise self._unreachable(failure) from failure

    async def _dial(self) -> Wire:
        thrifty = self._wire is not None and self._wire.thrifty
        if self._wire is not None:
            self._learn_peers(self._wire)
            await self._wire.close()
        failures = []
        seconds = DIAL_SECONDS / min(len(self._hosts), 1 if self._wire else 8)
        for host in list(self._hosts):
            self._hosts[host] = extra = self._hosts.pop(host)  # the next dial tries this host last
            wire = Wire(self._domain, thrifty=thrifty)
            try:
                async with asyncio.timeout(seconds):
                    await wire.open(f"{self._scheme}://{host}", extra | self._options)
            except BaseException as error:
                await wire.close()
                if not isinstance(error, Exception):
                    raise
                lost = isinstance(error, nats.errors.NoServersError) and wire.last_error
                failures.append(refusals.of_connecting(self.location, lost or error, wire))
            else:
                self._wire = wire
                return wire
        raise min(failures, key=lambda failure: type(failure) is Transient)

    def _learn_peers(self, wire: Wire) -> None:
        """Add the cluster's other members to the hosts to try.

        The cluster names them by address, so their certificates are checked against our host name.
        """
        last = next(reversed(self._hosts))
        name = self._hosts[last].get("tls_hostname") or last.rsplit(":", 1)[0].strip("[]")
        for peer in wire.client.discovered_servers:
            if peer.netloc not in self._hosts:
                self._hosts = {peer.netloc: {"tls_hostname": name}, **self._hosts}

    def _unreachable(self, failure: Transient) -> Unavailable:
        hint = "Check the address and that the server is running; `blackboard nats` runs one here."
        if (wire := self._wire) and wire.client.is_connected and wire.linked:
            hint = "This server is up, but the board is on another: check that one, and the link."
        if isinstance(failure, Leaderless):
            hint = (
                "Most of its replicas must be up, and have room: a node whose storage is full "
                "(max_file_store) will not lead. The servers' logs say which it is."
            )
        return Unavailable(f"Cannot reach {self.location}: {failure}.", hint)

    async def _shut_down(self) -> None:
        if self._wire is not None:
            await self._wire.close()
        # nats-py swallows a cancellation here and there, so ask until every task has gone.
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.1)


async def _itself(wire: Wire) -> Wire:
    return wire
