"""The board and the run of one conversation over stdio, and a thread that renews its leases.

Nothing is opened before the first call, and no run is started before the first write. The mirror is
synced before and after a call, if a sync is due, and on leaving.

The run is the one that was named, or else the one that a hook started, or else the seat's own. On
leaving, the seat ends only its own run.
"""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

from blackboard.common.checkout import working_folder, working_in, worktree
from blackboard.common.delivery import caution
from blackboard.common.errors import BlackboardError, Denied, Unavailable
from blackboard.interfaces.hooks.notes import lease_in
from blackboard.interfaces.project_board import (
    mirror_mark,
    mirror_troubles,
    open_board,
    sync_mirror,
)
from blackboard.log.locate import is_served

if TYPE_CHECKING:
    from blackboard import Board

_MOST_PAUSE_SECONDS = 100
"""The longest gap between renewals, so that others can tell a live run from a crashed one."""


def join(board: "Board", lease: float) -> None:
    """Renew the board's run and its claims, or start the run if it has not begun or has ended."""
    try:
        board.runs.renew(lease=lease)
    except Unavailable:
        raise
    except BlackboardError:
        board.runs.start("A conversation over MCP", name=board.run, lease=lease)


def _in_its_worktree(board: "Board") -> AbstractContextManager[None]:
    """Work in the run's worktree, if hooks have noted one that differs from the server's."""
    from blackboard.interfaces.host_notes import worktree_of

    theirs = worktree_of(board.location, board.run or "")
    return nullcontext() if theirs in (None, worktree(working_folder())) else working_in(theirs)


class Seat:
    def __init__(self, location: str | None, agent: str | None, run: str | None, lease: float):
        self._location, self._agent, self._lease = location, agent, lease
        self._named = run or os.environ.get("BLACKBOARD_RUN")
        self._own = f"mcp-{uuid.uuid4().hex[:8]}"
        self._boards: dict[str, Board] = {}
        self._kept: dict[str, Board] = {}
        """The runs to renew: those that the seat has written under, and has not seen end."""
        self._mark: str | None = None
        """The `mirror_mark` from before the last sync whose troubles were reported."""
        self._troubles: set[str] = set()
        self._mutex = threading.Lock()
        self._left = threading.Event()
        self._search = ExitStack()
        threading.Thread(target=self._keep, name="blackboard-leases", daemon=True).start()

    def board(self, writing: bool) -> "Board":
        with self._mutex:
            run = self._named or self._hooked() or self._own
            board = self._under(run)
            with _in_its_worktree(board):
                if (mark := mirror_mark(board)) != self._mark:
                    self._sync(board, hooked=run not in (self._named, self._own))
                    self._mark = mark
                if writing and run not in self._kept:
                    # A token that may not start a run may still make the call.
                    with suppress(*[Denied] * is_served(board.location)):
                        join(board, lease_in(board.location, run, self._lease))
                        self._kept[run] = board
            return board

    @contextmanager
    def calling(self, board: "Board") -> Iterator[None]:
        """What a call records is in the mirror before its reply, ready for the next commit."""
        with _in_its_worktree(board):
            yield
            if mirror_mark(board) != self._mark:
                sync_mirror(board)

    def leave(self) -> None:
        self._left.set()
        with self._mutex:
            self._search.close()
            if own := self._kept.get(self._own):
                with suppress(BlackboardError):
                    own.runs.end()
            if first := next(iter(self._boards.values()), None):
                sync_mirror(first)
            for board in self._boards.values():
                board.close()

    def _under(self, run: str) -> "Board":
        from blackboard.features.recall.verbs.background import keeping_current

        if run not in self._boards:
            self._boards[run] = open_board(self._location, agent=self._agent, run=run)
            self._search.close()  # the latest board is the one that will be asked
            self._search.enter_context(keeping_current(self._boards[run]))
        return self._boards[run]

    def _sync(self, board: "Board", *, hooked: bool) -> None:
        """Sync the mirror, and tell of new trouble that neither hooks nor the first briefing do."""
        first = self._mark is None
        for line, in_briefings in mirror_troubles(board).items():
            if not (hooked or (first and in_briefings) or line in self._troubles):
                caution(f"Tell your user of this trouble with the board's mirror. {line}")
            self._troubles.add(line)

    def _hooked(self) -> str | None:
        """The hook's run. It is asked for each time, since a host can begin a new conversation."""
        from blackboard.interfaces.host_notes import current_run

        if self._own in self._kept:  # the seat's claims are held under its own run
            return None
        board = self._under(self._own)
        return current_run(board.location, board.agent)

    def _keep(self) -> None:
        pause = usual = min(self._lease / 3, _MOST_PAUSE_SECONDS)
        while not self._left.wait(pause):
            pause = usual
            for run, board in list(self._kept.items()):
                try:
                    board.runs.renew(lease=lease_in(board.location, run, self._lease))
                except Unavailable:
                    pause = min(pause, 1)
                except BlackboardError:
                    del self._kept[run]
