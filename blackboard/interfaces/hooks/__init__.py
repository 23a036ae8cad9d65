"""`blackboard hook`, which never blocks its host: the coding agent that calls it.

The process that the host waits for only passes on a reply, or gives up at a deadline. The work is
done by a running MCP server of the same board, or else by a detached child. So no failure of the
board can reach the exit status or standard output, and slow work, such as a first index build,
still finishes after the host has moved on.

This module is loaded at every tool call, so it imports only what is built into Python.
"""

# ruff: noqa: PTH109, PTH208
import _socket
import marshal
import os
import select
import time

from .sockets import AGREED, identity, is_private, socket_prefix, sockets_folder

WAIT_SECONDS = 1.5
LONG_WAIT_SECONDS = 4
"""For the reply at a start, a prompt or a stop. Setup has hosts end a hook after 5 seconds."""
OFFER_SECONDS = 0.25
"""How long a server may take to say that it will do the work. It may have been suspended."""
MAX_WORK_SECONDS = 600
MAX_INPUT_BYTES = 64 * 2**20
_PASSED_ON = ("BLACKBOARD", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE")
_WORTH_A_WAIT = {
    *(b"SessionStart", b"sessionStart", b"SubagentStart"),
    *(b"UserPromptSubmit", b"BeforeAgent"),
    *(b"Stop", b"stop", b"AfterAgent"),
}


def serve(flags: list[str]) -> int:
    """Answer the event on standard input. The exit status is always 0."""
    deadline = time.monotonic() + WAIT_SECONDS
    try:
        variables = {k: v for k, v in os.environ.items() if k.startswith(_PASSED_ON)}
        event = _read(0, deadline)
        request = marshal.dumps((identity(), flags, variables, os.getcwd(), os.getppid(), event))
        extra = _extra_wait(event)
        if not any(_answered_by(server, request, deadline, extra) for server in _servers()):
            _pass_on(_child(request), deadline, extra)
    except (Exception, KeyboardInterrupt):
        return 0
    return 0


def _extra_wait(event: bytes) -> float:
    """How much longer this event's reply is awaited. Importing `json` would slow every hook."""
    following = event.partition(b'"hook_event_name"')[2][:100].split(b'"')
    worth_it = not _WORTH_A_WAIT.isdisjoint(following[1:2])
    return max(LONG_WAIT_SECONDS - WAIT_SECONDS, 0) if worth_it else 0


def _servers() -> list[str]:
    """The sockets of running MCP servers. Those that began in this folder come first."""
    try:
        folder, near = sockets_folder(), socket_prefix()
        names = os.listdir(folder) if is_private(folder) else []
    except OSError:
        return []
    return [f"{folder}/{name}" for name in sorted(names, key=lambda x: not x.startswith(near))]


def _answered_by(path: str, request: bytes, deadline: float, extra: float) -> bool:
    """Offer the work to a server. It begins only after we confirm, so no work is done twice."""
    if deadline - time.monotonic() < WAIT_SECONDS - 2 * OFFER_SECONDS:
        return False
    server = _socket.socket(_socket.AF_UNIX)
    try:
        server.settimeout(OFFER_SECONDS)
        server.connect(path)
        server.sendall(request)
        if server.recv(1) != AGREED:
            return False
        server.sendall(AGREED)
        return _pass_on(server, deadline, extra) or time.monotonic() >= deadline + extra
    except OSError:
        return False
    finally:
        server.close()


def _child(request: bytes) -> _socket.socket:
    ours, theirs = _socket.socketpair()
    if os.fork() == 0:
        try:
            ours.close()
            _detach()
            from blackboard.interfaces import quick_start

            quick_start.prepare()
            from .worker import work

            work(request, theirs.detach())
        finally:
            os._exit(0)
    theirs.close()
    return ours


def _pass_on(worker: _socket.socket, deadline: float, extra: float) -> bool:
    """Give the worker's reply to the host, and then wait for the rest of its work.

    Gives False if no reply came. The `extra` seconds apply only to the wait for the reply.
    """
    line = _read(worker.fileno(), deadline + extra, until=b"\n")
    if not line.endswith(b"\n"):
        return False
    try:
        if line.strip():
            with open(1, "wb", closefd=False) as output:
                output.write(line)
            worker.sendall(AGREED)
        _read(worker.fileno(), deadline)
    except OSError:
        return True
    return True


def _read(descriptor: int, deadline: float, *, until: bytes = b"") -> bytes:
    """Read to the end of the input, `until`, the deadline or the size limit."""
    data = bytearray()
    while len(data) <= MAX_INPUT_BYTES and (left := deadline - time.monotonic()) > 0:
        if not select.select([descriptor], [], [], left)[0]:
            break
        data += (chunk := os.read(descriptor, 2**20))
        if not chunk or (until and data.endswith(until)):
            break
    return bytes(data)


def _detach() -> None:
    """Leave the host's pipes, which it waits on, and the process group, which it may kill."""
    import signal

    os.setsid()
    signal.alarm(MAX_WORK_SECONDS)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
