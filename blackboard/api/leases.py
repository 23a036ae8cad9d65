"""What claims and runs share: a lease, which renews itself inside `with`."""

import threading
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator

from blackboard.model.errors import BlackboardError, Unavailable
from blackboard.model.values import Duration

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
    def __init__(self, session: Session, lease: float, ends_at: datetime | None) -> None:
        super().__init__(session)
        self._lease, self._ends_at = lease, ends_at
        self._over = threading.Event()
        self._lost = False
        self._loop: Any = None

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep, name="blackboard-lease", daemon=True).start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if not self._over.is_set():
            self._over.set()
            self._let_go(kind)

    async def __aenter__(self) -> Self:
        import asyncio

        self._loop = asyncio.get_running_loop()
        return self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, kind)

    def _extend(self) -> None:
        raise NotImplementedError

    def _let_go(self, raised: type[BaseException] | None) -> None:
        """End what the block has left unfinished."""
        raise NotImplementedError

    def _keep(self) -> None:
        now = self._session.writer.replica.log.now() / 1e6
        left = self._ends_at.timestamp() - now if self._ends_at else self._lease
        pause = max(0.0, min(self._lease, left) / _RENEWALS_PER_LEASE)
        while not self._over.wait(pause):
            pause = self._lease / _RENEWALS_PER_LEASE
            try:
                self._extend()
            except Unavailable:
                pause = min(pause, 1)
            except BlackboardError:
                self._lost = not self._over.is_set()
                return
