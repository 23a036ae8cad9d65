"""`blackboard init`."""

import click

from blackboard.interfaces.project_board import sync_mirror
from blackboard.interfaces.results import jsonable

from .command import CommandCall, Subcommand
from .options import replicas_option
from .output import Said


@click.command(cls=Subcommand, without=("at",))
@replicas_option
@click.option("--closed", is_flag=True, help="Let only the keys that the owner admits write.")
def init(call: CommandCall, replicas: int, closed: bool) -> Said:
    """Make a board, and say where it is. One that is already there is left as it is.

    If the repository holds a mirror folder, the board takes that in.

    Example:
        blackboard init
        blackboard init --board nats://127.0.0.1:4222/ops --replicas 3
    """
    board = call.open(create=True, closed=closed, replicas=replicas)
    synced = sync_mirror(board)
    status = board.status()
    return Said("\n".join([f"The board at {board.location} is ready.", *synced]), jsonable(status))
