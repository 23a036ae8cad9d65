"""`blackboard agenda retry` and `blackboard webhooks deliver`."""

import signal
import time
from contextlib import suppress
from typing import Any

import click

from blackboard.interfaces.cli.command import CommandCall, Subcommand
from blackboard.interfaces.cli.output import Said
from blackboard.interfaces.cli.verbs import Signature

from .verbs.agenda import AgendaVerbs

_RETRY = Signature(AgendaVerbs.retry)


def _retry(call: CommandCall, /, **given: Any) -> Said:
    arguments = _RETRY.read(given)
    count = call.open().agenda.retry(**arguments)
    if not count:
        return Said("There are no parked events to retry.", 0)
    return Said(f"Queued {count:,} parked event{'' if count == 1 else 's'} for a retry.", count)


retry = _RETRY.command("retry", _retry)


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
