"""A hook's work, in its child process or in an MCP server: read the event, and run its handler."""

import argparse
import json
import marshal
import re
import socket
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blackboard.common.checkout import working_in
from blackboard.common.errors import Unavailable
from blackboard.common.textfiles import decode
from blackboard.interfaces import host_notes
from blackboard.interfaces.project_board import open_board
from blackboard.log import locate

from . import outages
from .conversation import Conversation, run_name
from .hosts import HOSTS, Claude, Event, Json
from .notes import OWED, Notes, noting_trouble
from .sockets import AGREED, PATIENCE_SECONDS

if TYPE_CHECKING:
    from blackboard import Board

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Request:
    """What one hook was asked, and by whom."""

    event: Event
    host: Claude
    folder: Path
    location: str
    agent: str
    variables: Mapping[str, str]
    process: str | None

    @classmethod
    def of(
        cls, flags: list[str], variables: Mapping[str, str], folder: str, parent: int, sent: bytes
    ) -> "Request | None":
        """None for an event that we have no use for."""
        options = _options(flags)
        host = HOSTS[options.client]
        if not (event := host.read(_parsed(sent))):
            return None
        project = Path(folder, variables.get("CLAUDE_PROJECT_DIR") or event.folder).resolve(True)
        with working_in(project):
            named = options.board or variables.get("BLACKBOARD")
            location = locate.resolve(named or locate.discover(project))
        agent = options.agent or variables.get("BLACKBOARD_AGENT") or host.name
        return cls(
            event, host, project, location, agent, variables, host_notes.host_process(parent)
        )

    @property
    def run(self) -> str:
        return run_name(self.event.session)

    def answer(
        self,
        opening: Callable[[], AbstractContextManager["Board"]],
        reply: Callable[[Json], bool],
    ) -> None:
        """Handle the event. `opening` gives the board, as the conversation's agent and run."""
        run = self.run
        notes = Notes(locate.shown(self.location), run)
        if self.event.moment == "start":  # before anything that may take longer than the host waits
            notes.write(OWED)
        with working_in(self.folder), opening() as board:
            from .handlers import HANDLERS

            HANDLERS[self.event.moment](
                Conversation(
                    board,
                    run,
                    self.event,
                    self.host,
                    self.folder,
                    self.variables,
                    self.process,
                    notes,
                    reply,
                )
            )


def work(request: bytes, descriptor: int) -> None:
    """Do the work in the hook's child process. `descriptor` is the socket to the hook."""
    with socket.socket(fileno=descriptor) as hook:
        with noting_trouble():
            if asked := Request.of(*marshal.loads(request)[1:]):
                asked.answer(lambda: _reached(asked, hook), lambda reply: say(hook, reply))
        say(hook, None)


def say(hook: socket.socket, reply: Json | None) -> bool:
    """Send a reply, or say that there is none. True if the hook has given it to the host."""
    with suppress(OSError):
        hook.settimeout(PATIENCE_SECONDS)
        hook.sendall(json.dumps(reply).encode() + b"\n" if reply else b"\n")
        return bool(reply) and hook.recv(1) == AGREED
    return False


def _reached(asked: Request, hook: socket.socket) -> "Board":
    """Open the board. If its server is away, let the host go on before trying again."""
    location = asked.location
    opening = partial(open_board, location, agent=asked.agent, run=asked.run)
    if not locate.is_served(location):
        return opening()
    if not outages.is_away(location):
        with suppress(Unavailable):
            return outages.promptly(location, opening, outages.FIRST_TRY_SECONDS)
    say(hook, None)
    with suppress(OSError):
        hook.shutdown(socket.SHUT_RDWR)
    return outages.promptly(location, opening, outages.LAST_TRY_SECONDS)


def _options(flags: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--board")
    parser.add_argument("--agent")
    parser.add_argument("--json", action="store_true")  # accepted and ignored: replies are JSON
    parser.add_argument("--client", choices=HOSTS, default="claude")
    options, unknown = parser.parse_known_args(flags)
    if unknown:
        raise ValueError(f"The hook does not take {unknown[0]}.")
    return options


def _parsed(data: bytes) -> Any:
    """A host may cut text in mid-character; such a half becomes U+FFFD."""
    text = json.dumps(json.loads(decode(data, "The event", lenient=True)), ensure_ascii=False)
    return json.loads(_LONE_SURROGATE.sub("\ufffd", text))
