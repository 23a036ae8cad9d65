"""The way to a server: HTTP, and when to try again. Redirects are never followed."""

import json
import os
import random
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import httpcore

from blackboard.common import errors
from blackboard.common.errors import BlackboardError, Denied, Invalid, Unavailable
from blackboard.kernel.index.tables import closed

from . import wire
from .wire import MAX_BODY_BYTES

PATIENCE_SECONDS = 30.0
"""How long a call is tried again, counted from its first failure."""
REPLY_SECONDS = 90.0
"""How long a server may be silent. A write may contend for 60 seconds."""
_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 4.0
"""The server closes a connection that has been idle for 5."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1.0
_PASSING = {408, 429, 500, *range(502, 505), *range(520, 531)}
"""What a proxy, or a server that is stopping, answers. Cloudflare's statuses begin at 520."""
_MAY_HAVE_LANDED = (
    "The write may have landed. Read the board before you repeat it, unless you gave it an "
    "`idempotency_key`."
)
_UNSENT = (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.ProxyError)
BROKEN = (
    httpcore.NetworkError,
    httpcore.TimeoutException,
    httpcore.RemoteProtocolError,
    httpcore.ProxyError,
    ssl.SSLError,  # httpcore's async side lets it through
)
_KINDS = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, BlackboardError)
}
_patience = ContextVar[tuple[float, float] | None]("patience", default=None)
_lease = ContextVar[float | None]("lease", default=None)
_LEAST_SILENCE_SECONDS = 1.0


@contextmanager
def within_lease(seconds: float) -> Iterator[None]:
    """Leave a silent connection while there is still time to try another.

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

    `silence` gives a slow answer another limit.
    """
    token = _patience.set((seconds, silence or seconds))
    try:
        yield
    finally:
        _patience.reset(token)


class Line:
    """It stands where a local board has its replica and that replica's log."""

    def __init__(self, location: str, token: str) -> None:
        self.location, self.closed = location, False
        self.has_answered = False
        self.erased_at = 0
        """The position of the last erasure that a reply has told of."""
        self.waits: set[Callable[[BlackboardError], object]] = set()
        """For each wait that is under way, what ends it."""
        self._headers = [
            ("authorization", f"Bearer {token}"),
            ("content-type", "application/json"),
            ("host", urlsplit(location).netloc),
            (wire.PROTOCOL_HEADER, str(wire.PROTOCOL)),
        ]
        self._clock = time.time_ns() // 1000, time.monotonic()
        self.options: dict[str, Any] = {"keepalive_expiry": _IDLE_SECONDS}
        if location.startswith("https:"):
            self.options |= {"ssl_context": ssl.create_default_context(), "proxy": _proxy(location)}
        self._pool = httpcore.ConnectionPool(
            max_connections=None, max_keepalive_connections=32, **self.options
        )

    def __del__(self) -> None:
        with suppress(Exception):
            self._pool.close()

    @property
    def log(self) -> "Line":
        return self

    def now(self) -> int:
        """The log's time in microseconds, going by the last reply."""
        told, then = self._clock
        return told + int((time.monotonic() - then) * 1e6)

    def heard(self, now: int, erased_at: int) -> None:
        self._clock, self.erased_at = (now, time.monotonic()), max(self.erased_at, erased_at)
        self.has_answered = True

    def close(self) -> None:
        self.closed = True
        for end in self.waits.copy():
            end(closed())
        self._pool.close()

    def request(self, name: str, body: bytes, seconds: float) -> dict[str, Any]:
        """The arguments of a pool's `request`."""
        if len(body) > MAX_BODY_BYTES:
            raise Invalid(
                f"This call is {len(body):,} bytes, and a server takes {MAX_BODY_BYTES:,} at most.",
                "Send less at once.",
            )
        limits = {"connect": min(_CONNECT_SECONDS, seconds), "read": seconds, "write": seconds}
        return {
            "method": "POST",
            "url": f"{self.location}{wire.PREFIX}{quote(name, safe=':')}",
            "headers": self._headers,
            "content": body,
            "extensions": {"timeout": limits},
        }

    def ask(self, name: str, body: Callable[[bool], bytes], tries: "Tries") -> bytes:
        """`body` is told whether the server may have had the request before."""
        while True:
            outcome: httpcore.Response | Exception
            try:
                outcome = self._pool.request(**self.request(name, body(tries.sent), tries.silence))
            except BROKEN as error:
                outcome = error
            if isinstance(verdict := tries.judge(outcome), bytes):
                return verdict
            time.sleep(verdict)


class Tries:
    """The tries of one call. They go on for `seconds` after a failure, and at least `until`."""

    def __init__(
        self,
        line: Line,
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
            self.silence = min(max(lease / 4, _LEAST_SILENCE_SECONDS), silence)
        if chosen is not None:
            (self._seconds, self.silence), self._until = chosen, 0.0
        self.sent = False
        """Whether a server may have acted on an earlier try."""
        self._is_in_doubt = False
        """Whether it is a write, and no server has said what became of such a try."""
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
            if status in _PASSING or (status == 404 and not said and self._line.has_answered):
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

            self._warned_at = now  # only a wait tries for this long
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
        """The error tells of the last try, and an earlier one may have fared better."""
        if not self._is_in_doubt:
            return error
        hint = error.hint.replace("Nothing was written. ", "")
        return type(error)(error.message, f"{_MAY_HAVE_LANDED} {hint}")

    def _unanswered(self, status: int, said: BlackboardError | None) -> BlackboardError:
        """For a reply from the server's gate, or from something that is no such server."""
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


def _proxy(location: str) -> httpcore.Proxy | None:
    """The tunnel that HTTPS_PROXY names, unless NO_PROXY exempts the host."""
    if not (url := os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")):
        return None
    from urllib.request import proxy_bypass

    from blackboard.log.locate import is_loopback

    if is_loopback(urlsplit(location).hostname) or proxy_bypass(urlsplit(location).netloc):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    login = (unquote(proxy.username), unquote(proxy.password or "")) if proxy.username else None
    return httpcore.Proxy(f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", login)
