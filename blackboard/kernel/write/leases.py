"""What claims and runs share: a lease, which renews itself inside `with`."""

import threading
from concurrent.futures import Future
from contextvars import Context
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator

from blackboard.common.errors import BlackboardError, Unavailable
from blackboard.kernel.model.values import Duration

from .calls import Call, threads_of
from .session import Session
from .verbs import Verbs

DEFAULT_LEASE_SECONDS = 60.0
_RENEWALS_PER_LEASE = 3


def _lasting(seconds: float) -> float:
    if seconds < 0.05:
        raise ValueError("must be at least 0.05 seconds")
    return seconds


Lease = Annotated[Duration, AfterValidator(_lasting)]


class Leased(Verbs):
    _here = True

    def __init__(self, session: Session, lease: float, ends_at: datetime | None) -> None:
        super().__init__(session)
        self._lease, self._ends_at = lease, ends_at
        self._over = threading.Event()
        self._lost = False
        self._loop: Any = None
        self._renewal: Future[None] | None = None

    def __enter__(self) -> Self:
        now = self._session.writer.replica.log.now() / 1e6
        left = self._ends_at.timestamp() - now if self._ends_at else self._lease
        self._renew_after(min(self._lease, left) / _RENEWALS_PER_LEASE)
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if self._stop_renewing():
            self._let_go(kind)

    async def __aenter__(self) -> Self:
        import asyncio

        self._loop = asyncio.get_running_loop()
        return self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if self._stop_renewing():
            threads = threads_of(self._session)
            ending = threads.returns.submit(partial(self._let_go, kind))
            await Call(threads, ending, stop=lambda: None).aio()  # it goes on if cancelled

    def _extend(self) -> None:
        raise NotImplementedError

    def _let_go(self, raised: type[BaseException] | None) -> None:
        """End the claim or run, which the `with` block has left unfinished."""
        raise NotImplementedError

    def _stop_renewing(self) -> bool:
        """Stop renewing, and say whether the lease still has to be given up."""
        unfinished = not self._over.is_set()
        self._over.set()
        if self._renewal:
            self._renewal.cancel()
        return unfinished

    def _renew_after(self, seconds: float) -> None:
        """A thread renews it, so that the lease outlasts a blocked event loop."""
        renew = partial(Context().run, self._renew)  # it is no part of the caller's span or cause
        self._renewal = threads_of(self._session).leases.submit(renew, seconds)

    def _renew(self) -> None:
        if self._over.is_set():
            return
        pause = self._lease / _RENEWALS_PER_LEASE
        try:
            self._extend()
        except Unavailable:
            pause = min(pause, 1)
        except BlackboardError:
            self._lost = not self._over.is_set()
            return
        self._renew_after(pause)
