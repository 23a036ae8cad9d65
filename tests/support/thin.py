"""Boards behind a real server on loopback, for thin clients. One server holds all the tests'."""

import os
import socket
import threading
import uuid
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from hashlib import sha256

import pytest
import uvicorn

from blackboard import Board, NotFound
from blackboard.features.access.verbs.tokens import Token
from blackboard.interfaces.http.app import Service
from blackboard.kernel.write.wiring import identify

_OPEN = Board.open.__func__
_HOSTS = {}


def host_of(board):
    """The board that has the files: a thin client's server's, or else the board itself."""
    return _HOSTS.get(board.location, board)


class Server:
    """Gives each service an address of its own, as a path."""

    def __init__(self):
        self._apps, listener = {}, socket.create_server(("127.0.0.1", 0), backlog=4096)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = {"log_level": "warning", "lifespan": "off", "interface": "asgi3"}
        self._server = uvicorn.Server(
            uvicorn.Config(self._route, timeout_graceful_shutdown=1, log_config=None, **options)
        )
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def address(self):
        return f"{self.url}/{uuid.uuid4().hex[:12]}"

    @contextmanager
    def serving(self, board, address=None, **options):
        """Gives the service, with its address as `url`."""
        service = Service(board, **{"rate": 1e9, **options})
        service.url = address or self.address()
        self._apps[name := service.url.rpartition("/")[2]] = service.app
        _HOSTS[service.url] = board
        try:
            yield service
        finally:
            _HOSTS.pop(service.url, None)
            del self._apps[name]

    async def _route(self, scope, receive, send):
        _, name, rest = scope["path"].split("/", 2)
        if name in self._apps:
            if os.environ.get("LOSE_REPLIES"):
                receive, send = _losing_first_replies(receive, send)
            return await self._apps[name]({**scope, "path": f"/{rest}"}, receive, send)
        await send({"type": "http.response.start", "status": 410})
        return await send({"type": "http.response.body"})


def _losing_first_replies(receive, send):
    """Each call's first try is carried out, and then answered as a proxy that lost the reply."""
    is_first = False

    async def receiving():
        nonlocal is_first
        message = await receive()
        is_first |= b'"again":false' in message.get("body", b"")
        return message

    async def sending(message):
        await send({**message, "status": 502} if is_first and "status" in message else message)

    return receiving, sending


def token_for(service, *agents, read_only=False, topics=()):
    return service.tokens.add(*agents, read_only=read_only, topics=[*topics], stored=False)[0]


class _Anyone(Token):
    def names(self, agent):
        return True


@contextmanager
def served_place(server, folder, monkeypatch):
    """An address with no board yet. `Board.open(create=True)` makes one, as its operator would.

    BLACKBOARD_TOKEN is set to a token that names every agent.
    """
    address, services = server.address(), {}

    def serve(location, **options):
        folder.mkdir(exist_ok=True)
        board = stack.enter_context(_OPEN(Board, folder / str(len(services)), **options))
        service = services[location] = stack.enter_context(server.serving(board, location))
        service.tokens._unstored[sha256(b"anyone").hexdigest()] = _Anyone(
            id="anyone",
            agent=identify(None, None).agent,
            read_only=False,
            topics=[],
            created_at=datetime.now(UTC),
        )

    def opening(cls, location=None, **options):
        location = location or os.environ.get("BLACKBOARD")
        if str(location).startswith(address):
            if options.get("keys"):
                pytest.skip("A thin client holds no keys.")
            clock = options.pop("clock", None)
            if location not in services:
                if not options.get("create"):
                    raise NotFound(f"There is no board at {location}.")
                serve(location, create=True, closed=options.get("closed", False), clock=clock)
        return _OPEN(cls, location, **options)

    with ExitStack() as stack:
        monkeypatch.setattr(Board, "open", classmethod(opening))
        monkeypatch.setenv("BLACKBOARD_TOKEN", "anyone")
        yield address
