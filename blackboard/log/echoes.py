"""Learning an entry's time without asking for it.

JetStream's acknowledgement holds no time, but the stream republishes each entry's headers just
before it acknowledges. So a writer puts its plain commits under one of a few subjects, and listens
to that one's echo. When an echo is late or lost, the writer asks as usual.
"""

import os
from contextlib import suppress

from nats.aio.msg import Msg

from blackboard.log import stream
from blackboard.log.contract import FREE_LANE
from blackboard.log.session import Session


class Echoes:
    """Used on the connection's loop alone."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._route = f"{FREE_LANE}.{os.urandom(1).hex()}"
        self._session: Session | None = None
        self._last = (0, 0)

    async def route(self, session: Session) -> str:
        """The end of the subject for a plain commit."""
        if session is not self._session:
            self._session, self._last = session, (0, 0)
            await session.client.subscribe(self._prefix + self._route, cb=self._hear)
        return self._route

    def time_of(self, session: Session, sequence: int) -> int | None:
        heard, self._last = self._last, (0, 0)
        return heard[1] if session is self._session and heard[0] == sequence else None

    async def _hear(self, message: Msg) -> None:
        headers = message.headers or {}
        with suppress(KeyError, ValueError, TypeError):
            time = stream.microseconds(headers["Nats-Time-Stamp"])
            self._last = int(headers["Nats-Sequence"]), time
