"""A second connection, on which a busy caller asks and waits without a change of thread.

Passing a request through the event loop and nats-py's tasks takes longer than a server on the same
machine takes to answer. So a process that makes many calls to such a server opens a plain socket to
it, and closes that when the calls stop. The socket carries one request at a time, and mends no
failure: its caller then goes through the loop, as it would have without it.
"""

import select
import socket
import time
from asyncio import AbstractEventLoop
from contextlib import suppress
from itertools import count
from threading import Lock
from typing import NamedTuple

import msgspec
from nats.protocol import command

from .wire import REQUEST_SECONDS, R, Request, Wire, header_fields

IDLE_SECONDS = 2.0
REST_SECONDS = 60.0
"""How long it stays closed after a failure, such as a server that has no connection to spare."""
_MOST_BYTES = 64_000
_READ_BYTES = 16_384
_INBOX_ID = 1


class Answer(NamedTuple):
    reply: bytes
    """Empty if none came. The server may still have acted on the request."""
    heard: list[dict[str, str]]
    """The headers of the messages that came before it, on the subject that was listened to."""

    def decoded(self, kind: type[R]) -> R | None:
        try:
            return msgspec.json.decode(self.reply, type=kind)
        except msgspec.DecodeError:
            return None


class Shortcut:
    def __init__(self, loop: AbstractEventLoop) -> None:
        self._loop = loop
        self._in_use = Lock()
        self._socket: _Socket | None = None
        self._used_at = self._rests_until = 0.0

    @property
    def is_open(self) -> bool:
        return self._socket is not None

    def ask(self, wire: Wire, request: Request, listening: str = "") -> Answer | None:
        """Send a request and wait for its reply. None if it was not sent."""
        if len(request.payload) > _MOST_BYTES or not self._in_use.acquire(blocking=False):
            return None
        opened = None
        try:
            opened = self._open(wire)
            return opened.ask(request, listening) if opened else None
        except BaseException as error:
            self.close()
            # An `OSError` with no number is a signal handler's, and is meant for the caller.
            if not (isinstance(error, _Failed) or getattr(error, "errno", None)):
                raise
            self._rests_until = time.monotonic() + REST_SECONDS
            return Answer(b"", []) if opened else None
        finally:
            self._in_use.release()

    def close(self) -> None:
        """Any thread may call it. A request that is under way then gets no reply."""
        opened, self._socket = self._socket, None
        if opened:
            opened.close()

    def _open(self, wire: Wire) -> "_Socket | None":
        now = self._used_at = time.monotonic()
        if (opened := self._socket) and opened.wire is wire:
            return opened
        self.close()
        if now < self._rests_until or (peer := wire.local_peer) is None:
            return None
        try:
            opened = self._socket = _Socket(wire, peer)
        except TimeoutError as error:
            raise _Failed from error
        opened.log_in()
        try:
            self._loop.call_soon_threadsafe(self._close_when_idle, opened)
        except RuntimeError as error:  # the board has just been closed
            raise _Failed from error
        return opened

    def _close_when_idle(self, opened: "_Socket") -> None:
        if opened is not self._socket:
            return
        if time.monotonic() - self._used_at > IDLE_SECONDS and self._in_use.acquire(blocking=False):
            self.close()
            self._in_use.release()
        else:
            self._loop.call_later(IDLE_SECONDS / 2, self._close_when_idle, opened)


class _Failed(Exception):
    """The socket is of no more use."""


class _Socket:
    """The client protocol: https://docs.nats.io/reference/reference-protocols/nats-protocol"""

    def __init__(self, wire: Wire, peer: tuple[str, int]) -> None:
        self.wire = wire
        self._socket = socket.create_connection(peer, REQUEST_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._unread = b""
        self._deadline = time.monotonic() + REQUEST_SECONDS
        self._inbox = wire.client.new_inbox()
        self._ids = count(_INBOX_ID + 1)
        self._listening, self._listening_id = "", 0

    def log_in(self) -> None:
        # A forwarded port may lead to another server each time.
        if self.wire.client.greeting["server_id"].encode() not in b"".join(self._line()):
            raise _Failed
        inbox = command.sub_cmd(f"{self._inbox}.*", "", _INBOX_ID)
        self._socket.sendall(self.wire.client.login() + inbox + b"PING\r\n")
        while (word := self._line()[0]) != b"PONG":
            if word == b"-ERR":
                raise _Failed

    def ask(self, request: Request, listening: str) -> Answer:
        """Each request has its own reply subject, since more than one server may answer it."""
        self._deadline = time.monotonic() + REQUEST_SECONDS
        inbox = f"{self._inbox}.{next(self._ids)}"
        commands = _publishing(request, inbox)
        if listening and listening != self._listening:
            commands = self._listen_to(listening) + commands
        self._socket.sendall(commands)
        heard: list[dict[str, str]] = []
        while True:
            line = self._line()
            if line[0] in (b"MSG", b"HMSG"):
                message = self._message(int(line[-1]))
                header_bytes = int(line[-2]) if line[0] == b"HMSG" else 0
                if line[1] == inbox.encode():
                    return Answer(message[header_bytes:], heard)
                if int(line[2]) == self._listening_id:
                    heard.append(header_fields(message[:header_bytes]))
            elif line[0] == b"-ERR" and b"for subscription" not in b" ".join(line).lower():
                raise _Failed  # after a refusal to listen, though, the reply still comes

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # which wakes a thread that is waiting
        self._socket.close()

    def _listen_to(self, subject: str) -> bytes:
        leaving = command.unsub_cmd(self._listening_id, 0) if self._listening else b""
        self._listening, self._listening_id = subject, next(self._ids)
        return leaving + command.sub_cmd(subject, "", self._listening_id)

    def _line(self) -> list[bytes]:
        """The words of the server's next line."""
        while True:
            while b"\r\n" not in self._unread:
                self._receive()
            line, _, self._unread = self._unread.partition(b"\r\n")
            if line != b"PING":
                return line.split()
            self._socket.sendall(b"PONG\r\n")

    def _message(self, size: int) -> bytes:
        while len(self._unread) < size + 2:
            self._receive()
        message, self._unread = self._unread[:size], self._unread[size + 2 :]
        return message

    def _receive(self) -> None:
        left = max(0, self._deadline - time.monotonic())
        arrived = self._poll.poll(left * 1000) and self._socket.recv(_READ_BYTES)
        if not arrived:
            raise _Failed
        self._unread += arrived


def _publishing(request: Request, inbox: str) -> bytes:
    subject, payload, headers = request
    if not headers:
        return command.pub_cmd(subject, inbox, payload)
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return command.hpub_cmd(subject, inbox, f"NATS/1.0\r\n{lines}\r\n".encode(), payload)
