"""The routes."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from blackboard import Board
from blackboard.model.errors import BlackboardError, Invalid, NotFound

from . import calls, openapi, scope
from .gate import REQUESTS_A_SECOND, Gate, refusal, secret_in
from .streams import Streams, Wanted
from .tokens import Tokens

CALLS_AT_ONCE = 64
DASHBOARD = Path(__file__).with_name("dashboard")


class Service:
    def __init__(
        self, board: Board, *, hosts: Collection[str] = (), rate: float = REQUESTS_A_SECOND
    ) -> None:
        self.board, self.tokens, self.streams = board, Tokens(board), Streams(board._session)
        self._threads = anyio.CapacityLimiter(CALLS_AT_ONCE)
        self.app = Starlette(
            routes=[
                Route("/v1/watch", self._watch),
                Route("/v1/{name:path}", self._call, methods=["POST"]),
                Route("/openapi.json", lambda request: JSONResponse(openapi.description())),
                Route("/healthz", _alive),
                Route("/readyz", self._ready),
                Route("/", lambda request: FileResponse(DASHBOARD / "index.html")),
                Mount("/ui", StaticFiles(directory=DASHBOARD)),
            ],
            middleware=[Middleware(Gate, self.tokens, hosts, rate)],
            exception_handlers={BlackboardError: _refused, HTTPException: _unrouted},
            lifespan=self._living,
        )

    def board_for(self, request: Request) -> Board:
        run = _header(request, "blackboard-run")
        return scope.board_for(self.board, request.state.token, run or None)

    @asynccontextmanager
    async def _living(self, app: Starlette) -> AsyncIterator[None]:
        self.streams.start()
        try:
            yield
        finally:
            self.streams.stop()

    async def _call(self, request: Request) -> Response:
        name = request.path_params["name"].replace("_", "-")
        if name not in calls.served():
            raise HTTPException(404)
        call = partial(calls.call, self.board_for(request), request.state.token, name)
        given = (
            await request.body(),
            _header(request, "idempotency-key"),
            request.query_params.get("at"),
        )
        answer = await anyio.to_thread.run_sync(call, *given, limiter=self._threads)
        return Response(answer, media_type="application/json")

    async def _watch(self, request: Request) -> Response:
        given: dict[str, Any] = dict(request.query_params)
        given["types"] = [each for each in given.get("types", "").split(",") if each]
        if resumed := request.headers.get("last-event-id"):
            given["after"] = resumed
        if "by" in given:
            raise Invalid("A stream takes no `by`.", "Each event names its agent.")
        asked = Board.watch.checked(given)
        wanted = Wanted(asked.get("topic", ">"), asked["types"])
        scope.check_pattern(request.state.token, wanted.topic)
        after = asked["after"] if "after" in asked else await self.board.head.aio()
        secret = secret_in(request.headers)
        stream = self.streams.stream(
            wanted, after, asked.get("timeout"), lambda: bool(self.tokens.find(secret))
        )
        return StreamingResponse(
            stream, headers={"x-accel-buffering": "no"}, media_type="text/event-stream"
        )

    async def _ready(self, request: Request) -> Response:
        ready = False
        with anyio.move_on_after(3):
            ready = await anyio.to_thread.run_sync(self._is_ready, abandon_on_cancel=True)
        return JSONResponse({"ready": ready}, 200 if ready else 503)

    def _is_ready(self) -> bool:
        try:
            return self.board.status().writable
        except BlackboardError:
            return False


async def _alive(request: Request) -> Response:
    return JSONResponse({"alive": True})


def _header(request: Request, name: str) -> str | None:
    """Clients send UTF-8, which the server has read as Latin-1."""
    value = request.headers.get(name)
    return None if value is None else value.encode("latin-1").decode(errors="surrogateescape")


async def _refused(request: Request, error: Any) -> Response:
    return refusal(error)


async def _unrouted(request: Request, error: Any) -> Response:
    kind = NotFound if error.status_code == 404 else Invalid
    said = kind("There is no such route for that method.", "Verbs take POST; see /openapi.json.")
    response = refusal(said, error.status_code)
    response.headers.update(error.headers or {})
    return response
