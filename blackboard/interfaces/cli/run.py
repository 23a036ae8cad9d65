"""`blackboard run`."""

import click

from .command import Call, Command


@click.command(cls=Command)
@click.argument("team", metavar="MODULE:TEAM")
@click.option("--until-idle", is_flag=True, help="End once no agent has anything left to do.")
def run(call: Call, team: str, until_idle: bool) -> object:
    """Run a team of agents until Ctrl-C or SIGTERM, and say what it did.

    Args:
        team: A module or a .py file, a colon, and the name of a Team in it.

    Example:
        blackboard run ops:team --until-idle
    """
    from blackboard.control.loading import load_team

    return load_team(team).run(call.open(), until_idle=until_idle)
