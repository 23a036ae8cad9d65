"""`blackboard run`."""

from contextlib import suppress

import click

from .command import Call, Command, stoppable
from .output import Said


@click.command(cls=Command)
@click.argument("team", metavar="MODULE:TEAM")
@click.option("--until-idle", is_flag=True, help="End once no agent has anything left to do.")
def run(call: Call, team: str, until_idle: bool) -> Said:
    """Run a team of agents until Ctrl-C or SIGTERM.

    Args:
        team: A module, a colon, and the name of a Team in it.

    Example:
        blackboard run ops:team --until-idle
    """
    from blackboard.control.loading import load_team

    board = call.open()
    with suppress(KeyboardInterrupt), stoppable():
        load_team(team).run(board, until_idle=until_idle)
    position = board.head()
    return Said(f"The team has stopped, at position {position}.", {"position": position})
