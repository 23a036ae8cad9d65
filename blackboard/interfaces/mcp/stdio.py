"""The server as a host's child process. Its run ends when its input closes, or on a signal."""

import os
import signal
import threading
from contextlib import AbstractContextManager, nullcontext

import anyio

from blackboard.common import tracing
from blackboard.interfaces.hooks.resident import Resident
from blackboard.log import locate

from .sdk import serve_stdio
from .seat import Seat
from .server import build

FAREWELL_SECONDS = 5
"""How long a busy or unreachable board may delay the exit. The lease then lapses by itself."""
AWAY_SECONDS, SILENT_SECONDS = 3, 30
"""How long a thin client's call waits for a server that is down, and for one that is slow."""
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve(location: str | None, agent: str | None, run: str | None, lease: float) -> None:
    seat = Seat(location, agent, run, lease)
    server = build(lambda context, writing: seat.board(writing), lease=lease, around=seat.calling)

    resident = Resident(location)

    def farewell() -> None:
        resident.close()
        seat.leave()
        tracing.flush()

    leaving = threading.Thread(target=farewell, daemon=True)

    def leave(*_: object) -> None:
        # A signal can interrupt code that holds a lock which the farewell needs. So the farewell
        # runs on another thread, and the wait for it is bounded.
        for number in _ENDINGS:
            signal.signal(number, signal.SIG_IGN)
        leaving.start()
        leaving.join(FAREWELL_SECONDS)
        os._exit(0)  # a thread may be blocked on the input, or on the board's lock

    for number in _ENDINGS:
        signal.signal(number, leave)
    with _patience(location):
        anyio.run(serve_stdio, server)
    leave()


def _patience(location: str | None) -> AbstractContextManager[None]:
    if not locate.is_served(location or os.environ.get("BLACKBOARD", "")):
        return nullcontext()
    from blackboard.remote.tries import patience

    return patience(AWAY_SECONDS, silence=SILENT_SECONDS)
