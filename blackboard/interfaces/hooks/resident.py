"""The socket by which a running MCP server does hooks' work, so that they open no board.

Nothing depends on it: a hook that no server answers does the work itself.
"""

import marshal
import os
import socket
import threading
import time
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from blackboard.common.errors import BlackboardError, Unavailable
from blackboard.log import locate

from . import outages
from .hosts import Moment
from .notes import noting_trouble
from .sockets import AGREED, PATIENCE_SECONDS, identity, is_private, socket_prefix, sockets_folder
from .worker import Request, say

if TYPE_CHECKING:
    from blackboard import Board

_LEFT_TO_THE_HOOK: set[Moment] = {"start", "stop", "end"}
"""A host may be starting or stopping its server at these moments, and their work must finish."""


class Resident:
    """Answers the hooks of one board until it is closed. It opens the board at the first hook."""

    def __init__(self, location: str | None) -> None:
        self._location, self._identity = location, identity()
        self._board: Board | None = None
        self._mutex = threading.Lock()
        self._path: Path | None = None
        with suppress(OSError):
            self._listen()

    def close(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()

    def _listen(self) -> None:
        folder = Path(sockets_folder())
        folder.mkdir(mode=0o700, exist_ok=True)
        if not is_private(str(folder)):
            return
        _drop_dead_sockets(folder)
        listener = socket.socket(socket.AF_UNIX)
        path = folder / f"{socket_prefix()}{os.urandom(6).hex()}"
        listener.bind(str(path))
        listener.listen()
        self._path = path
        threading.Thread(target=self._accept, args=[listener], name="hooks", daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        with listener, suppress(OSError):
            while True:
                hook, _ = listener.accept()
                threading.Thread(target=self._serve, args=[hook], name="hook", daemon=True).start()

    def _serve(self, hook: socket.socket) -> None:
        with hook:
            try:
                taken = self._taken(hook)
            except Exception:  # the hook goes on alone, and notes whatever was wrong
                return
            if taken:
                asked, board = taken
                with noting_trouble():
                    asked.answer(lambda: nullcontext(board), lambda reply: say(hook, reply))
                say(hook, None)

    def _taken(self, hook: socket.socket) -> "tuple[Request, Board] | None":
        """Read a hook's request and agree to it. None leaves the work to the hook."""
        hook.settimeout(PATIENCE_SECONDS)
        with hook.makefile("rb") as sent:
            theirs, *request = marshal.load(sent)
        asked = Request.of(*request) if theirs == self._identity else None
        if not asked or asked.event.moment in _LEFT_TO_THE_HOOK:
            return None
        if asked.location != locate.resolve(self._location):
            return None
        is_served = locate.is_served(asked.location)
        if is_served and outages.is_away(asked.location):
            return None
        hook.sendall(AGREED)
        if hook.recv(1) != AGREED:
            return None
        if is_served:
            opening = partial(self._board_for, asked)
            return asked, outages.promptly(asked.location, opening, outages.FIRST_TRY_SECONDS)
        return asked, self._board_for(asked)

    def _board_for(self, asked: Request) -> "Board":
        from blackboard import Board
        from blackboard.features.runs.verbs import acting_as

        with self._mutex:
            if self._board:
                try:
                    self._board.reservations.list(limit=1)
                except BlackboardError as error:  # it may have been deleted and made again
                    if isinstance(error, Unavailable) and locate.is_served(asked.location):
                        raise
                    self._board.close()
                    self._board = None
            self._board = self._board or Board.open(asked.location, agent=asked.agent)
            return acting_as(self._board, asked.agent, asked.run)


def _drop_dead_sockets(folder: Path) -> None:
    """Remove the sockets that killed servers left."""
    for path in folder.iterdir():
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                if path.stat().st_mtime < time.time() - 5:  # a new one may be about to listen
                    path.unlink()
