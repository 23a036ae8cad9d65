"""`blackboard tokens`: who may call this host's HTTP service."""

import click

from blackboard import Board
from blackboard.interfaces.cli.command import CommandCall, Subcommand
from blackboard.interfaces.cli.inputs import typed
from blackboard.interfaces.cli.menu import Menu
from blackboard.interfaces.cli.output import Said
from blackboard.interfaces.results import jsonable
from blackboard.kernel.write.wiring import identify

from .verbs.tokens import Token, Tokens

tokens = Menu(("tokens",), "Tokens for this host's HTTP service.")


@click.command(cls=Subcommand, local=True, without=("at",), unused=("run",))
@click.option(
    "--agent",
    "agents",
    multiple=True,
    metavar="NAME",
    help="The agent that it acts as. Repeat it for a team; the first is the default.",
)
@click.option("--read-only", is_flag=True, help="It may only read.")
@click.option("--topics", multiple=True, metavar="PATTERN", help="Limit it to these. Repeatable.")
def add(
    call: CommandCall, agents: tuple[str, ...], read_only: bool, topics: tuple[str, ...]
) -> Said:
    """Make a token that acts as --agent, and print it. Only its hash is kept.

    Example:
        blackboard tokens add --agent scout --topics 'scout.>'
    """
    call.agent = agents[0] if agents else None
    board = call.open()
    others = [identify(typed(each), None).agent for each in agents[1:]]
    patterns = [Board.events.checked({"topic": typed(each)})["topic"] for each in topics]
    secret, token = Tokens(board).add(board.agent, *others, read_only=read_only, topics=patterns)
    return Said(secret, {"token": secret, **jsonable(token)})


@click.command("list", cls=Subcommand, local=True, without=("at",), unused=("agent", "run"))
def list_(call: CommandCall) -> list[Token]:
    """List this host's tokens.

    Example:
        blackboard tokens list
    """
    return Tokens(call.open()).all()


@click.command(cls=Subcommand, local=True, without=("at",), unused=("agent", "run"))
@click.argument("id")
def revoke(call: CommandCall, id: str) -> Token:
    """Revoke a token at once. Its open streams end.

    Example:
        blackboard tokens revoke 5d41402abc4b
    """
    return Tokens(call.open()).revoke(id)
