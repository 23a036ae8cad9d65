"""`blackboard run`."""

import click

from .command import Call, Command


@click.command(cls=Command)
@click.argument("team", metavar="TEAM")
@click.option("--until-idle", is_flag=True, help="End once no agent has anything left to do.")
def run(call: Call, team: str, until_idle: bool) -> object:
    """Run a team of agents until Ctrl-C or SIGTERM, and say what it did.

    Args:
        team: A .toml file; or a module or .py file, a colon, and the name of a Team in it.

    Example:
        blackboard run ops:team --until-idle
        blackboard run team.toml
    """
    from blackboard.control.loading import load

    loaded, options = load(team)
    return loaded.run(call.open(), **options | ({"until_idle": True} if until_idle else {}))
