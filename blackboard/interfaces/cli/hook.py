"""The help of `blackboard hook`. `main` runs the hook itself, before any flag is parsed."""

import click

from .command import CommandCall, Subcommand


@click.command(cls=Subcommand, without=("at", "run"))
@click.option(
    "--client",
    type=click.Choice(["claude", "codex", "gemini", "cursor"]),
    default="claude",
    help="The coding agent that sends the event. Default: claude.",
)
def hook(call: CommandCall, client: str) -> None:
    """Answer a coding agent's event, given as JSON on standard input.

    `blackboard setup` makes the agent call this. Even if it fails, it exits with 0, and it waits
    at most 4 seconds for the board.

    Example:
        blackboard hook --agent claude
    """
    from blackboard.interfaces.hooks import serve

    flags = {"client": client, "board": call.board, "agent": call.agent}
    serve([f"--{flag}={value}" for flag, value in flags.items() if value])
