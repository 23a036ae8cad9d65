"""When to try a call again, and what to tell the caller if every try fails."""

import json
import random
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

import httpcore

from blackboard.common import errors
from blackboard.common.errors import BlackboardError, Denied, Invalid, Unavailable
from blackboard.kernel.index.tables import closed

from . import wire

if TYPE_CHECKING:
    from .line import Line

PATIENCE_SECONDS = 30.0
"""How long a call is tried again, counted from its first failure."""
REPLY_SECONDS = 90.0
"""How long a server may be silent. A write may contend for 60 seconds."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1.0
_TEMPORARY_STATUSES = {408, 429, 500, *range(502, 505), *range(520, 531)}
"""What a proxy, or a server that is stopping, answers. Cloudflare's statuses begin at 520."""
_MAY_HAVE_LANDED = (
    "The write may have landed. Read the board before you repeat it, unless you gave it an "
    "`idempotency_key`."
)
_UNSENT = (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError)
_KINDS = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, BlackboardError)
}
_patience = ContextVar[tuple[float, float] | None]("patience", default=None)
_lease = ContextVar[float | None]("lease", default=None)
_LEAST_SILENCE_SECONDS = 1.0


def silence_within(lease: float, longest: float) -> float:
    """How long to wait for a silent connection, so that another can be tried within a lease."""
    return min(max(lease / 4, _LEAST_SILENCE_SECONDS), longest)


@contextmanager
def within_lease(seconds: float) -> Iterator[None]:
    """Give up on a silent connection while the lease still leaves time to try another.

    Each further try waits twice as long, so that a server that is only slow gets to answer.
    """
    token = _lease.set(seconds)
    try:
        yield
    finally:
        _lease.reset(token)


@contextmanager
def patience(seconds: float, *, silence: float | None = None) -> Iterator[None]:
    """Give up on a server that fails, or is silent, for this long, in this thread or task.

    `silence` sets a separate limit for a server that is connected but has not answered.
    """
    token = _patience.set((seconds, silence or seconds))
    try:
        yield
    finally:
        _patience.reset(token)


class Tries:
    """The tries of one call.

    They go on for `seconds` after the first failure, or to the monotonic time `until` if that is
    later. Each try waits up to `silence` seconds for its answer.
    """

    def __init__(
        self,
        line: "Line",
        *,
        writes: bool,
        seconds: float | None = None,
        until: float = 0.0,
        silence: float = REPLY_SECONDS,
    ) -> None:
        self._line, self._writes, chosen = line, writes, _patience.get()
        self._seconds = PATIENCE_SECONDS if seconds is None else seconds
        self.silence, self._until, self._is_hurried = silence, until, chosen is not None
        self._longest_silence = silence
        if lease := _lease.get():
            self.silence = silence_within(lease, silence)
        if chosen is not None:
            (self._seconds, self.silence), self._until = chosen, 0.0
        self.sent = False
        """Whether a server may have acted on an earlier try."""
        self._is_in_doubt = False
        """Whether an earlier try of a write may have landed without any server saying so."""
        self._failing_since: float | None = None
        self._warned_at = 0.0
        self._pause = _FIRST_PAUSE_SECONDS

    def judge(self, outcome: httpcore.Response | Exception) -> bytes | float:
        """Give the reply, or how long to pause before the next try, or raise."""
        if self._line.closed and isinstance(outcome, Exception):
            raise closed() from None
        if isinstance(outcome, Exception):
            if isinstance(outcome, httpcore.TimeoutException) and self._is_hurried:
                self._seconds = 0
            elif isinstance(outcome, httpcore.TimeoutException):
                self.silence = min(2 * self.silence, self._longest_silence)
            return self._failed(self._broken(outcome), sent=not isinstance(outcome, _UNSENT))
        status = outcome.status
        is_answer = any(
            name.lower() == wire.PROTOCOL_HEADER.encode() for name, _ in outcome.headers
        )
        said = _refusal(outcome.content) if status >= 400 else None
        if is_answer and said and status == wire.COLD_AWAY:
            raise self._with_doubt(said)
        if is_answer and isinstance(said, Unavailable):  # another server may do better
            self.sent = True
            return self._failed(str(said), sent=False, error=said)
        if not is_answer:
            # A proxy may drop its route while no server is behind it.
            is_unrouted = status == 404 and not said and self._line.has_answered
            if status in _TEMPORARY_STATUSES or is_unrouted:
                why = str(said or f"It answered with status {status}.")
                return self._failed(why, sent=status not in (404, 429))
            raise self._with_doubt(self._unanswered(status, said))
        if status == wire.STILL_WAITING:
            self.sent, self._failing_since, self._pause = True, None, _FIRST_PAUSE_SECONDS
            return 0.0
        return outcome.content

    def _broken(self, error: Exception) -> str:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            inner = cause.args[0] if cause.args else None
            cause = inner if isinstance(inner, BaseException) else cause.__cause__
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise Denied(
                f"The certificate of {self._line.location} is not trusted: {cause.verify_message}.",
                "If your own authority signed it, set SSL_CERT_FILE to that authority's file.",
            ) from None
        if isinstance(error, httpcore.TimeoutException):
            return "It did not answer in time."
        if isinstance(error, httpcore.RemoteProtocolError):  # its text may quote what was sent
            return "The connection ended with no whole reply."
        return f"The connection failed: {str(error) or 'it was broken off'}."

    def _failed(self, why: str, *, sent: bool, error: Unavailable | None = None) -> float:
        """`error` is the server's own, which is raised if this try was the last."""
        self.sent |= sent
        self._is_in_doubt |= sent and self._writes
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        left = max(self._failing_since + self._seconds, self._until) - now
        if left <= 0:
            raise self._with_doubt(error) if error else self._unavailable(why) from None
        if now - self._warned_at >= PATIENCE_SECONDS <= now - self._failing_since:
            import logging

            self._warned_at = now  # only a wait keeps trying for this long
            said = "A wait is still trying to reach %s. %s"
            logging.getLogger("blackboard.remote").warning(said, self._line.location, why)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return min(left, random.uniform(self._pause / 2, self._pause))

    def _unavailable(self, why: str) -> Unavailable:
        hint = "Check that `blackboard serve` is running there, and try again."
        if self._writes and self.sent:
            hint = _MAY_HAVE_LANDED
        elif self._writes:
            hint = f"Nothing was written. {hint}"
        return Unavailable(f"The server at {self._line.location} is unavailable. {why}", hint)

    def _with_doubt(self, error: BlackboardError) -> BlackboardError:
        """Add a warning to the last try's error, if an earlier try may have landed."""
        if not self._is_in_doubt:
            return error
        hint = error.hint.replace("Nothing was written. ", "")
        return type(error)(error.message, f"{_MAY_HAVE_LANDED} {hint}")

    def _unanswered(self, status: int, said: BlackboardError | None) -> BlackboardError:
        """The error for a reply that refuses the request itself, or that is not from our server."""
        where = self._line.location
        if status == 401:
            return Denied(
                f"The server at {where} does not know this token.",
                "It may be revoked, or another board's. `blackboard tokens add` there makes one.",
            )
        if said and status == 404:
            return Invalid(
                f"The server at {where} does not serve thin clients.",
                "Upgrade agent-blackboard there, and give its address with no /v1.",
            )
        if said:
            return said
        if 300 <= status < 400:
            return Invalid(
                f"{where} redirects, and a token is never sent on to another address.",
                "Give the server's own address.",
            )
        return Invalid(
            f"{where} answered with status {status}, and not as `blackboard serve` does.",
            "Check the address, and any proxy that stands before the server.",
        )


def error_of(said: dict[str, str]) -> BlackboardError:
    return _KINDS.get(said["code"], BlackboardError)(said["message"], said["hint"])


def _refusal(content: bytes) -> BlackboardError | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return error_of(json.loads(content)["error"])
    return None
