"""`blackboard webhooks deliver`."""

import signal
import time
from contextlib import suppress

import click

from blackboard.interfaces.cli.command import CommandCall, Subcommand
from blackboard.interfaces.cli.output import Said


@click.command(cls=Subcommand, local=True, without=("at",))
@click.option("--until-idle", is_flag=True, help="End once nothing more can be sent for now.")
def deliver(call: CommandCall, until_idle: bool) -> object:
    """Deliver webhooks until Ctrl-C or SIGTERM, without serving HTTP.

    Example:
        blackboard webhooks deliver --until-idle
    """
    from blackboard.control.webhooks.delivery import deliver_pending, delivering

    board = call.open()
    if until_idle:
        return deliver_pending(board)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with delivering(board), suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)
    return Said("Stopped delivering.", {"reason": "signal"})
