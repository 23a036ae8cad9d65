"""Writing through an outage: a worker keeps trying for as long as the log may come back."""

import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from blackboard.common.errors import Unavailable
from blackboard.features.agenda.verbs.ledger import logger
from blackboard.kernel.index.view import Accepted
from blackboard.kernel.write.calls import threads_of
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.writer import Command

from .port import Port

T = TypeVar("T")
OUTAGE_SECONDS = 300
"""A worker gives up on a log that has been out of reach for this long."""
_LONGEST_PAUSE_SECONDS = 2


def retrying(work: Callable[[], T], give_up: Callable[[], bool] = lambda: False) -> T:
    """Call `work`, and retry for up to `OUTAGE_SECONDS` while the log is unavailable."""
    try:
        return work()
    except Unavailable as error:
        logger.warning("%s Trying again.", error.message)
    late = stop_after_delay(OUTAGE_SECONDS)
    return Retrying(
        retry=retry_if_exception_type(Unavailable),
        stop=lambda attempt: give_up() or late(attempt),
        wait=wait_random_exponential(multiplier=0.1, max=_LONGEST_PAUSE_SECONDS),
        reraise=True,
    )(work)


def submit(port: Port, session: Session, command: Command) -> Future[Accepted | None]:
    """Write, and retry as `retrying` does. It holds no thread, since thousands may be waiting."""
    outcome, context = Future[Accepted | None](), copy_context()
    outcome.set_running_or_notify_cancel()
    give_up_at, sending = time.monotonic() + OUTAGE_SECONDS, port.submit(session, command)

    def send() -> None:
        sending().add_done_callback(settle)

    def settle(sent: Future[Accepted | None]) -> None:
        if (error := sent.exception()) is None:
            outcome.set_result(sent.result())
        elif isinstance(error, Unavailable) and time.monotonic() < give_up_at:
            pause = random.uniform(0, _LONGEST_PAUSE_SECONDS)
            threads_of(session).leases.submit(partial(context.run, send), pause)
        else:
            outcome.set_exception(error)

    send()
    return outcome
