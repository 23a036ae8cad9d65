"""The service: its routes, and the background work that starts and stops with it."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from blackboard import Board
from blackboard.common.checkout import working_in
from blackboard.common.delivery import Delivery, preparing
from blackboard.common.errors import BlackboardError, Invalid, NotFound
from blackboard.control.webhooks.delivery import delivering
from blackboard.features.access.verbs import token_limits
from blackboard.features.access.verbs.tokens import Tokens
from blackboard.features.history.verbs.feed import EventFilter
from blackboard.features.recall.verbs.background import keeping_current
from blackboard.interfaces.console import routes as console
from blackboard.interfaces.console.visit import Visit
from blackboard.operations.doctor.cold_watch import ColdWatch
from blackboard.remote.wire import PREFIX

from . import calls, openapi, thin
from .disconnects import while_connected
from .gate import REQUESTS_A_SECOND, Gate, refusal, secret_in
from .mcp import Mcp
from .streams import StreamRequest, Streams

CALLS_AT_ONCE = 64
_SLOW = {("query", "sql", "blackboard.remote.sql:typed_rows"): 4, ("verify",): 1}
"""Slow verbs, and how many may run at once. They have their own threads, so others never wait."""
SCREENS_AT_ONCE = 4
"""Screens are drawn on their own threads, so open consoles never hold up an agent's call."""
PAGE = Path(console.__file__).with_name("static")


class Service:
    def __init__(
        self,
        board: Board,
        *,
        hosts: Collection[str] = (),
        rate: float = REQUESTS_A_SECOND,
        deliver_webhooks: bool = False,
    ) -> None:
        self.board, self.tokens, self.streams = board, Tokens(board), Streams(board)
        self._delivers, self._cold = deliver_webhooks, ColdWatch(board)
        self._threads = anyio.CapacityLimiter(CALLS_AT_ONCE)
        self._slow: dict[str, anyio.CapacityLimiter] = {}
        for names, count in _SLOW.items():
            self._slow |= dict.fromkeys(names, anyio.CapacityLimiter(count))
        self._screens = anyio.CapacityLimiter(SCREENS_AT_ONCE)
        self._mcp = Mcp(self.board_for)
        self.app = Starlette(
            routes=[
                Route("/v1/watch", self._watch),
                Route("/v1/{name:path}", self._call, methods=["POST"]),
                Route(f"{PREFIX}{{name}}", self._thin, methods=["POST"]),
                Route("/mcp", self._mcp, methods=["POST"]),
                Route("/openapi.json", lambda request: JSONResponse(openapi.description())),
                Route("/healthz", _alive),
                Route("/readyz", self._ready),
                Route("/", lambda request: FileResponse(PAGE / "index.html")),
                Route("/console/{part}", self._console, methods=["POST"]),
                Mount("/ui", StaticFiles(directory=PAGE)),
            ],
            middleware=[
                Middleware(_outside_any_checkout),
                Middleware(Gate, self.tokens, hosts, rate),
            ],
            exception_handlers={
                BlackboardError: _refused,
                HTTPException: _unrouted,
                ClientDisconnect: _gone,
            },
            lifespan=self._lifespan,
        )

    def board_for(self, request: Request, default_run: str | None = None) -> Board:
        run = _header(request, "blackboard-run") or default_run
        return token_limits.board_for(self.board, request.state.token, run)

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        self.streams.start()
        try:
            webhooks = delivering(self.board) if self._delivers else nullcontext()
            with webhooks, keeping_current(self.board), self._cold.running():
                async with self._mcp.manager.run():
                    yield
        finally:
            self.streams.stop()

    async def _call(self, request: Request) -> Response:
        name = request.path_params["name"].replace("_", "-")
        if name not in calls.served():
            raise HTTPException(404)
        prepare = partial(
            calls.prepared,
            self.board_for(request),
            request.state.token,
            name,
            await request.body(),
            _header(request, "idempotency-key"),
            request.query_params.get("at"),
        )

        def call(delivery: Delivery) -> bytes:
            verb, arguments = prepare()
            answer = calls.encoded(verb(**arguments))
            delivery.done()  # before the response, so that the caller's next request sees it
            return answer

        threads = self._slow.get(name, self._threads)
        with preparing() as delivery:
            if calls.cancels_on_disconnect(name):
                async with while_connected(request.receive):
                    verb, arguments = await anyio.to_thread.run_sync(prepare, limiter=threads)
                    answer = calls.encoded(await verb.aio(**arguments))
                await anyio.to_thread.run_sync(delivery.done, limiter=self._threads)
            else:
                answer = await anyio.to_thread.run_sync(call, delivery, limiter=threads)
        return Response(answer, 200, calls.caution_header(delivery.cautions), "application/json")

    async def _thin(self, request: Request) -> Response:
        threads = self._slow.get(request.path_params["name"], self._threads)
        request.state.waiting = self.streams.waiting
        request.state.is_valid = self.tokens.validity_check(secret_in(request.headers))
        return await thin.answer(self.board, request, threads)

    async def _console(self, request: Request) -> Response:
        """The body is the address on show, which can hold a query too long for a URL."""
        part, wanted = request.path_params["part"], (await request.body()).decode(errors="replace")
        token = request.state.token
        # In no run, whatever the headers say: reading within a run writes receipts.
        visit = Visit(token_limits.board_for(self.board, token, None), token, wanted)
        threads = self._slow["sql"] if visit.path == "/sql" else self._screens
        return await anyio.to_thread.run_sync(
            console.answer, part, visit, limiter=self._threads if part == "pulse" else threads
        )

    async def _watch(self, request: Request) -> Response:
        given: dict[str, Any] = dict(request.query_params)
        given["types"] = [each for each in given.get("types", "").split(",") if each]
        if resumed := request.headers.get("last-event-id"):
            given["after"] = resumed
        if "by" in given:
            raise Invalid("A stream takes no `by`.", "Each event names its agent.")
        asked = Board.watch.checked(given)
        token_limits.check_pattern(request.state.token, topic := asked.get("topic", ">"))
        head = await self.board.head.aio()
        if asked.get("after", head) < head:
            await self.streams.check_reach(asked["after"])
        wanted = EventFilter(topic, asked["types"])
        stream = self.streams.open(
            StreamRequest(wanted, asked.get("after", head), asked.get("timeout")),
            head,
            self.tokens.validity_check(secret_in(request.headers)),
        )
        return StreamingResponse(
            stream, headers={"x-accel-buffering": "no"}, media_type="text/event-stream"
        )

    async def _ready(self, request: Request) -> Response:
        ready = False
        with anyio.move_on_after(3):
            ready = await anyio.to_thread.run_sync(self._is_ready, abandon_on_cancel=True)
        cold = {} if self._cold.is_sound is None else {"cold_storage": self._cold.is_sound}
        return JSONResponse({"ready": ready, **cold}, 200 if ready else 503)

    def _is_ready(self) -> bool:
        try:
            return self.board.status().writable
        except BlackboardError:
            return False


def _outside_any_checkout(app: ASGIApp) -> ASGIApp:
    """Keep the server's own folder and checkout out of its callers' work."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        with working_in(None):
            await app(scope, receive, send)

    return serve


async def _alive(request: Request) -> Response:
    return JSONResponse({"alive": True})


def _header(request: Request, name: str) -> str | None:
    """A header as UTF-8, which clients send. The server has decoded it as Latin-1."""
    value = request.headers.get(name)
    return None if value is None else value.encode("latin-1").decode(errors="surrogateescape")


async def _refused(request: Request, error: Any) -> Response:
    return refusal(error)


async def _gone(request: Request, error: Any) -> Response:
    return Response(status_code=400)


async def _unrouted(request: Request, error: Any) -> Response:
    kind = NotFound if error.status_code == 404 else Invalid
    said = kind("There is no such route for that method.", "Verbs take POST; see /openapi.json.")
    response = refusal(said, error.status_code)
    response.headers.update(error.headers or {})
    return response
