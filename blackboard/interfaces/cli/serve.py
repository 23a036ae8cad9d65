"""`blackboard serve` and `ui`."""

import signal
import socket
from typing import TYPE_CHECKING, Any
from zlib import crc32

import click

from blackboard.common.errors import Unavailable

from .command import CommandCall, Subcommand
from .options import NumberRange
from .output import print_json

if TYPE_CHECKING:
    from blackboard.interfaces.http.app import Service

_PORT = click.IntRange(0, 65535)
_USUAL_PORTS = range(20000, 30000)


@click.command(cls=Subcommand, local=True, without=("at",), unused=("run",))
@click.option("--port", type=_PORT, default=8000, help="Default: 8000. With 0, any that is free.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. Default: loopback.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Another host name to answer to.")
@click.option(
    "--rate",
    type=NumberRange(1),
    default=1000,
    help="Requests a second for each token. Default: 1000.",
)
def serve(
    call: CommandCall, port: int, host: str, allow_host: tuple[str, ...], rate: float
) -> None:
    """Serve the board over HTTP. Every call needs a token from `blackboard tokens add`.

    It also delivers this host's webhooks.

    Example:
        blackboard serve --port 8000
    """
    from blackboard.interfaces.http.app import Service

    service = Service(call.open(), hosts=(host, *allow_host), rate=rate, deliver_webhooks=True)
    listener = _listen(host, port)
    hint = "" if service.tokens.all() else "\nNo token exists yet: run `blackboard tokens add`."
    _say(call, _url(listener), hint)
    _run(service, listener)


@click.command(cls=Subcommand, local=True, without=("at",), unused=("run",))
@click.option("--port", type=_PORT, default=0, help="Default: this board's usual one, if free.")
@click.option("--read-only", is_flag=True, help="Do not let the page change anything.")
@click.option("--browser/--no-browser", default=True, help="Open it in your browser.")
def ui(call: CommandCall, port: int, read_only: bool, browser: bool) -> None:
    """Open the console, as your agent, with a token that lasts as long as this command.

    Example:
        blackboard ui
    """
    import threading
    import webbrowser

    from blackboard.interfaces.http.app import Service

    service = Service(board := call.open())
    listener = _listen("127.0.0.1", port) if port else _listen_as_usual(board.status().id)
    secret, _ = service.tokens.add(board.agent, read_only=read_only, topics=[], stored=False)
    url = f"{_url(listener)}/#token={secret}"
    _say(call, url)
    if browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    _run(service, listener)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise Unavailable(
            f"Cannot listen on {host} port {port}: {error.strerror}.", "Choose another --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _listen_as_usual(board_id: str) -> socket.socket:
    """Give a board the same port each time, so that links and open tabs outlast a restart."""
    try:
        return _listen("127.0.0.1", _USUAL_PORTS[crc32(board_id.encode()) % len(_USUAL_PORTS)])
    except Unavailable:
        return _listen("127.0.0.1", 0)


def _url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _say(call: CommandCall, url: str, more: str = "") -> None:
    if call.json:
        print_json({"url": url})
    else:
        print(f"Serving at {url}{more}", flush=True)


def _run(service: "Service", listener: socket.socket) -> None:
    from threading import Thread

    import uvicorn

    class Server(uvicorn.Server):
        def handle_exit(self, *signalled: Any) -> None:
            # uvicorn waits for open streams to end. Ending them takes a lock, which the code that
            # this signal interrupted may hold, so another thread does it.
            Thread(target=service.streams.stop, daemon=True).start()
            super().handle_exit(*signalled)

    # uvicorn raises the signal again after it has shut down. Ignore it then, to exit with 0.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    config = uvicorn.Config(
        service.app,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=10,
        ws="none",
    )
    Server(config).run([listener])
