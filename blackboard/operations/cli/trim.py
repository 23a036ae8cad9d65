"""`blackboard trim`."""

import click

from blackboard.interfaces.cli.command import CommandCall, Subcommand, stoppable
from blackboard.interfaces.cli.options import completing
from blackboard.interfaces.cli.output import Said, remark, stages_remarked
from blackboard.interfaces.cli.progress import progress_bar
from blackboard.interfaces.results import jsonable
from blackboard.operations.trimming.verbs import Trim, TrimVerbs

_TO = "A folder that every host can reach, or an address such as s3://bucket/boards."


@click.command(cls=Subcommand, without=("at",), help=TrimVerbs.trim.function.__doc__)
@click.argument("before")
@click.option("--to", required=True, type=completing("LOCATION"), help=_TO)
def trim(call: CommandCall, before: str, to: str) -> Said:
    try:
        with stoppable(), stages_remarked(), progress_bar("Trimming", "Trimming"):
            done = call.open().trim(before, to=to)
    except KeyboardInterrupt:
        remark("Stopped. Nothing is lost: run the same command again to finish.")
        raise
    return Said("\n".join([_summary(done), *done.notes]), jsonable(done))


def _summary(done: Trim) -> str:
    if not done.through:
        return "Nothing is that old, so nothing was trimmed."
    return (
        f"History through position {done.through:,} is in cold storage at {done.to}.\n"
        f"Old events removed from the index: {done.moved:,}. Kept, as still needed: {done.kept:,}."
    )
