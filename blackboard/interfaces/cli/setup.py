"""`blackboard setup`."""

import os
from pathlib import Path

import click

from blackboard import Board
from blackboard.common.errors import Denied, Invalid, NotFound
from blackboard.interfaces.project_board import sync_mirror
from blackboard.interfaces.setup import CLIENTS, Project
from blackboard.kernel.write.wiring import identify
from blackboard.log import locate

from .command import CommandCall, Subcommand
from .output import Said


@click.command(cls=Subcommand, without=("at", "run"))
@click.argument("client", type=click.Choice(list(CLIENTS)), metavar="CLIENT")
@click.option("--check", is_flag=True, help="Change nothing, and exit with 3 if it is not set up.")
@click.option("--remove", is_flag=True, help="Take out what setup added. The board stays.")
def setup(call: CommandCall, client: str, check: bool, remove: bool) -> Said:
    """Connect a coding agent to the board of the project in this folder.

    Args:
        client: claude, codex, cursor, gemini or vscode.

    Example:
        blackboard setup claude
        blackboard setup cursor --remove
    """
    if check and remove:
        raise Invalid("--check and --remove do not go together.", "Give one of them.")
    project = Project(Path.cwd())
    if remove:
        project.remove(client)
        files = project.save()
        said = f"Took {client} out of {', '.join(files)}." if files else "Nothing to remove."
        return Said(said, {"client": client, "changed": files})
    # What the settings already say stands, so a teammate's `setup` changes no committed file.
    former_agent, former_board = project.choices(client)
    named = former_agent if call.agent is None else call.agent
    agent = client if named is None else identify(named, None).agent
    if call.board is None and not os.environ.get("BLACKBOARD"):
        call.board = former_board
    resolved = locate.resolve(call.board)
    location, shared = locate.shown(resolved), locate.portable(resolved)
    project.add(client, agent, shared)
    if check and (stale := project.changed()):
        raise NotFound(
            f"The settings for {client} are missing or out of date in {', '.join(stale)}.",
            f"Run `blackboard setup {client}`.",
        )
    if call.is_thin:
        call.agent = agent
    board = _opened(call, create=not check)
    files = [] if check else project.save(linking=True)
    lines = [f"{client} is set up, on the board at {location}."]
    if files:
        lines.append(f"Changed {', '.join(files)}. Restart it, and approve the server if asked.")
    if call.is_thin:
        lines.append("The settings hold no token: start it with BLACKBOARD_TOKEN set.")
    if location != resolved:
        lines.append("The settings hold no credentials: give it those in its environment.")
    if shared and Path(shared).is_absolute():
        lines.append("The settings hold the board's full path, which a teammate may not have.")
    lines += [] if check else sync_mirror(board)
    return Said("\n".join(lines), {"client": client, "location": location, "changed": files})


def _opened(call: CommandCall, *, create: bool) -> Board:
    """Open the board, and explain a token that does not name the agent. A hook could not tell."""
    try:
        return call.open(create=create)
    except Denied as error:
        if not (call.is_thin and "acts as" in error.message):
            raise
        raise Denied(
            error.message,
            f"Have one made with `blackboard tokens add --agent {call.agent}` on the server's "
            "host, or give setup one of its agents as --agent.",
        ) from None
