"""`blackboard export`, `import`, `copy` and `fork`."""

import shutil
import sys
from tempfile import NamedTemporaryFile

import click

from blackboard import Board
from blackboard.interfaces.cli.command import CommandCall, Subcommand
from blackboard.interfaces.cli.options import completing, file_argument, replicas_option
from blackboard.interfaces.cli.output import Said
from blackboard.interfaces.cli.progress import progress_bar
from blackboard.interfaces.results import jsonable
from blackboard.operations.copies.verbs import Copy


@click.command(cls=Subcommand, local=True)
@file_argument
def export(call: CommandCall, file: str) -> object:
    """Write the whole board to a file of JSON Lines that ends with its digest, signed.

    Args:
        file: A path, or - for standard output.

    Example:
        blackboard export board.jsonl
    """
    with progress_bar("Opening", "Exporting") as advance:
        done = call.open().export(sys.stdout.buffer if file == "-" else file, progress=advance)
    return None if file == "-" else _said("Exported", done)


@click.command("import", cls=Subcommand, local=True, without=("at",), unused=("run",))
@file_argument
@replicas_option
def import_(call: CommandCall, file: str, replicas: int) -> Said:
    """Check an export, and take it into a new or empty board. If it stops, run it again.

    Args:
        file: A path, or - for standard input.

    Example:
        blackboard import board.jsonl --board nats://127.0.0.1:4222/ops
    """
    if file == "-":  # it is read twice: to check, and to write
        spool = call.resources.enter_context(NamedTemporaryFile(prefix="standard-input-"))  # noqa: SIM115
        shutil.copyfileobj(sys.stdin.buffer, spool)
        spool.flush()
        file = spool.name
    with (
        progress_bar("Checking", "Importing") as advance,
        Board.from_export(file, call.board, replicas=replicas, progress=advance) as board,
    ):
        return _said("Imported", Copy.model_validate(board.status(), from_attributes=True))


@click.command(cls=Subcommand, local=True)
@click.argument("destination", type=completing("LOCATION"))
@replicas_option
def copy(call: CommandCall, destination: str, replicas: int) -> Said:
    """Copy the board to another log, with this host's secrets. If it stops, run it again.

    Args:
        destination: A new folder or NATS URL.

    Example:
        blackboard copy nats://127.0.0.1:4222/ops
    """
    with progress_bar("Opening", "Copying") as advance:
        return _said("Copied", call.open().copy(destination, replicas=replicas, progress=advance))


@click.command(cls=Subcommand, local=True)
@click.argument("destination", type=completing("LOCATION"))
@replicas_option
def fork(call: CommandCall, destination: str, replicas: int) -> Said:
    """Make an independent board with this one's history, up to --at if it is given.

    Args:
        destination: A new folder or NATS URL.

    Example:
        blackboard fork ./what-if --at "2h ago"
    """
    with progress_bar("Opening", "Forking") as advance:
        return _said("Forked", call.open().fork(destination, replicas=replicas, progress=advance))


def _said(verb: str, done: Copy) -> Said:
    words = f"{verb} {done.position:,} events to {done.location}. Digest: {done.digest}"
    return Said(words, jsonable(done))
