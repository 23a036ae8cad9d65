"""`blackboard drawers load`."""

import click

from .command import Call, Command
from .output import Said, plain


@click.command(cls=Command, without=("at",))
@click.argument("file")
@click.option("--encoding", metavar="NAME", help="The file's encoding, if it is not recognised.")
def load(call: Call, file: str, encoding: str | None) -> Said:
    """Replace the board's drawers with those of a TOML file.

    Args:
        file: The file, or - for standard input.

    Example:
        blackboard drawers load drawers.toml
    """
    from blackboard.interfaces.files.drawers import read_drawers

    layout = read_drawers(file, encoding)
    drawers = call.open().drawers.set(layout)
    names = ", ".join(each.name for each in drawers) or "none"
    data = {"items": plain(drawers), "total": len(drawers), "cursor": None}
    return Said(f"The drawers are now: {names}.", data)
