"""The checks on every request: its host and origin, its token, its rate and its size."""

import time
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from blackboard.common.errors import BlackboardError, Denied, Invalid, Unavailable
from blackboard.features.access.verbs.tokens import Token, Tokens
from blackboard.remote.wire import MAX_BODY_BYTES

REQUESTS_A_SECOND = 1000
LOOPBACK = ("localhost", "127.0.0.1", "::1")
PROBES = ("/healthz", "/readyz")
STATUSES = {
    "invalid": 400,
    "denied": 403,
    "not_found": 404,
    "conflict": 409,
    "lease_lost": 409,
    "unavailable": 503,
}
_PUBLIC = ("/", "/openapi.json")
_PUBLIC_FOLDER = "/ui/"
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class BodyTooLarge(Invalid):
    def __init__(self) -> None:
        super().__init__(f"A body may be {MAX_BODY_BYTES:,} bytes at most.", "Send less at once.")


def refusal(error: BlackboardError, status: int | None = None) -> Response:
    status = status or (413 if isinstance(error, BodyTooLarge) else STATUSES.get(error.code, 500))
    headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(status)
    said = {
        name: text.encode(errors="replace").decode()
        for name, text in error._as_json()["error"].items()
    }
    return JSONResponse({"error": said}, status, headers)


def secret_in(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Gate:
    """Middleware. Only the probes, the API's description and the console's files need no token."""

    def __init__(self, app: ASGIApp, tokens: Tokens, hosts: Collection[str], rate: float) -> None:
        self._app, self._tokens, self._rate = app, tokens, rate
        self._hosts = {host.lower() for host in (*LOOPBACK, *hosts)}
        self._allowances: dict[str, tuple[float, float]] = {}
        """For each token, the requests that it had left, and when."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise BodyTooLarge
            return message

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        return await (self._objection(scope) or self._app)(scope, counting, hardened)

    def _objection(self, scope: Scope) -> Response | None:
        headers, path = Headers(scope=scope), scope["path"]
        if path in PROBES:
            return None
        host, origin = headers.get("host", ""), headers.get("origin")
        if _hostname(host) not in self._hosts:
            return refusal(Denied("This host name is not served.", "Add it with --allow-host."))
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return refusal(Denied("Requests from other sites are refused.", "Call from a server."))
        if path in _PUBLIC or path.startswith(_PUBLIC_FOLDER):
            return None
        if (token := self._tokens.find(secret_in(headers))) is None:
            hint = "Send `Authorization: Bearer TOKEN`; `blackboard tokens add` makes one."
            return refusal(Denied("This needs a valid token.", hint), 401)
        if not self._within_rate(token):
            said = f"A token may make {self._rate:,.0f} requests a second."
            return refusal(Unavailable(said, "Slow down, or write in bulk."), 429)
        length = headers.get("content-length", "0")
        if not length.isdecimal() or int(length[:20]) > MAX_BODY_BYTES:
            return refusal(BodyTooLarge())
        scope.setdefault("state", {})["token"] = token
        return None

    def _within_rate(self, token: Token) -> bool:
        """Whether the token is within its rate. Each has an allowance that refills steadily."""
        now = time.monotonic()
        left, then = self._allowances.get(token.id, (self._rate, now))
        left = min(self._rate, left + (now - then) * self._rate)
        self._allowances[token.id] = left - (left >= 1), now
        return left >= 1


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
