"""`blackboard demo`: runs the demo, on a temporary board unless one is named."""

import os
import shlex
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from blackboard.common.errors import Invalid, NotFound
from blackboard.log.server import LocalServer

from .command import CommandCall, Subcommand, stoppable
from .output import Said


@click.command(cls=Subcommand, without=("at", "board"), unused=("agent", "run"))
@click.option("--seed", default=1, metavar="N", help="Another seed gives another incident.")
@click.option("--nats", is_flag=True, help="Run on a JetStream server of its own.")
@click.option(
    "--board", metavar="LOCATION", help="Use this board, made if need be. Default: a temporary one."
)
def demo(call: CommandCall, seed: int, nats: bool, board: str | None) -> Said:
    """Watch agents in separate processes investigate an incident.

    Example:
        blackboard demo --seed 7
    """
    if nats and board is not None:
        raise Invalid("--nats and --board both say where the board is.", "Give one of them.")
    if board is not None:
        CommandCall(board).refuse_if_thin("blackboard demo")
    found = entry_points(group="blackboard.agents", name="demo")
    if not found:
        raise NotFound("The demo's agents are not installed.", "Install agent-blackboard again.")
    call.resources.enter_context(stoppable())
    location = _temporary(call, nats) if board is None else board
    report = found["demo"].load()(location, seed=seed, narrate=not call.json)
    if board is None:
        return Said("To keep the board and explore it: blackboard demo --board demo-board", report)
    look = ["blackboard", "events", report["topics"], "--board", report["board"]]
    return Said(f"To look around: {shlex.join(look)}", report)


def _temporary(call: CommandCall, nats: bool) -> str:
    folder = Path(call.resources.enter_context(TemporaryDirectory(prefix="blackboard-demo-")))
    os.environ["BLACKBOARD_HOME"] = str(folder / "home")  # keys and read models go with the board
    if not nats:
        return str(folder / "board")
    return f"{call.resources.enter_context(LocalServer(folder / 'nats')).url}/demo"
