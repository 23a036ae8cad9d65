"""`blackboard verify` and `rebuild`, which must also work where a board cannot be opened."""

import click

from blackboard import Board
from blackboard.common.errors import NotFound
from blackboard.interfaces.cli.command import CommandCall, Subcommand
from blackboard.interfaces.cli.output import Said
from blackboard.kernel.index import host
from blackboard.log import locate
from blackboard.operations.verification import Verification


@click.command(cls=Subcommand, without=("at",))
@click.option("--file", metavar="EXPORT", help="Check this export instead; no board is needed.")
@click.option("--digest", help="A digest, kept elsewhere, that the history must pass through.")
def verify(call: CommandCall, file: str | None, digest: str | None) -> Verification:
    """Check every signature, guard, digest and content. Exits with 7 if anything is wrong.

    Example:
        blackboard verify
        blackboard verify --file board.jsonl
    """
    if file is not None:
        return Board.verify_export("/dev/stdin" if file == "-" else file, digest=digest)
    return call.open().verify(digest=digest)


@click.command(cls=Subcommand, local=True, without=("at",))
@click.option(
    "--force",
    is_flag=True,
    help="First forget what this host has seen, and so accept a log that has lost events.",
)
def rebuild(call: CommandCall, force: bool) -> Said:
    """Make this host's derived data again from the log. The log and the keys are not touched.

    Example:
        blackboard rebuild
    """
    if not force:
        position = call.open().rebuild()
    else:
        forgotten = host.forget(locate.resolve(call.board))
        try:
            position = call.open().head()
        except NotFound:
            if not forgotten:
                raise
            words = "This host has forgotten the board that was there. Restore one, or `init`."
            return Said(words, {"position": 0})
    return Said(f"Rebuilt through position {position:,}.", {"position": position})
