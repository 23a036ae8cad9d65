"""One event of a host's conversation, and the run that stands for that conversation."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from blackboard.common.errors import Conflict, NotFound
from blackboard.interfaces import host_notes
from blackboard.log import locate

from .hosts import Claude, Event, Json
from .notes import LEASE_SECONDS, RENEWED, Notes, noting_trouble

if TYPE_CHECKING:
    from blackboard import Board


@dataclass
class Conversation:
    board: "Board"
    run: str
    event: Event
    host: Claude
    folder: Path
    """The project's folder."""
    variables: Mapping[str, str]
    """Those of the hook's environment variables that concern us."""
    process: str | None
    """The host's process."""
    notes: Notes
    reply: Callable[[Json], bool]
    """Answers the host, and says whether the answer reached it. {} means no text."""

    def own(self, note: str) -> str:
        """The name of this context's copy of a note. Each subagent is a context of its own."""
        return f"{note}-{host_notes.digest(self.event.subagent)}"

    def shell_flags(self) -> str:
        """The flags that put a `blackboard` command from the host's shell in this run."""
        if self.host.shares_variables:
            return ""
        flags = ["--agent", self.board.agent, "--run", self.run]
        nearby = self.board.location == locate.resolve(locate.discover(self.folder))
        if not (nearby or self.variables.get("BLACKBOARD")):
            flags += ["--board", self.board.location]
        return shlex.join(flags)

    def command(self, words: str) -> str:
        """Advice to run a `blackboard` command."""
        line = f"blackboard {words} {self.shell_flags()}"
        return f"`{line.rstrip()}`"

    def begin(self) -> None:
        objective = f"A conversation in {self.host.name}"
        self.board.runs.start(objective, name=self.run, lease=LEASE_SECONDS)
        self._renewed()

    def keep_alive(self, *, unless_within: float = 0) -> None:
        """Renew the run and its claims. Start it if hooks were added late, or if it has ended."""
        with noting_trouble():
            if self.notes.has(RENEWED, within=unless_within):
                return self._announce()
            try:
                self.board.runs.renew(lease=LEASE_SECONDS)
                self._renewed()
            except NotFound:
                self.begin()
            except Conflict:
                if self.event.moment == "prompt":  # any other event came late, after the end
                    self.begin()

    def _renewed(self) -> None:
        self.notes.write(RENEWED, self.run)
        self._announce()

    def _announce(self) -> None:
        """Tell the host's MCP server whose turn it is, since it may serve several conversations."""
        if self.process:
            location, project = self.board.location, self.folder
            if self.host.shares_server:
                host_notes.note_worktree(location, self.run, project)
            only_in = None if self.host.shares_server else project
            host_notes.note_run(self.process, location, self.board.agent, only_in, self.run)


def run_name(session: str) -> str:
    return session if re.fullmatch(r"\w[\w-]{0,63}", session, re.A) else host_notes.digest(session)
