"""A thin client's HTTP connection to its server. Redirects are never followed."""

import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import httpcore

from blackboard.common.errors import BlackboardError, Invalid
from blackboard.kernel.index.tables import closed

from . import wire
from .tries import Tries
from .wire import MAX_BODY_BYTES

_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 4.0
"""The server closes a connection that has been idle for 5 seconds, so this must be less."""
BROKEN = (
    httpcore.NetworkError,
    httpcore.TimeoutException,
    httpcore.RemoteProtocolError,
    httpcore.ProxyError,
    ssl.SSLError,  # httpcore's async side lets it through
)


class Line:
    """The connections to one server. It takes the place of a local board's replica and log."""

    def __init__(self, location: str, token: str) -> None:
        self.location, self.closed = location, False
        self.has_answered = False
        self.erased_at = 0
        """The position of the last erasure that a reply has told of."""
        self.waits: set[Callable[[BlackboardError], object]] = set()
        """For each wait that is under way, the function that ends it."""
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

    def ask(self, name: str, body: Callable[[bool], bytes], tries: Tries) -> bytes:
        """Send a call until it is answered. `body` is told whether a server may have had it."""
        while True:
            outcome: httpcore.Response | Exception
            try:
                outcome = self._pool.request(**self.request(name, body(tries.sent), tries.silence))
            except BROKEN as error:
                outcome = error
            if isinstance(verdict := tries.judge(outcome), bytes):
                return verdict
            time.sleep(verdict)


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
