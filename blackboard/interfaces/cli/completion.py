"""`blackboard completion`, and the answers that its script asks for. No board is ever opened."""

import click
from click.shell_completion import get_completion_class, shell_complete

from . import COMPLETING
from .command import Call, Command
from .menu import root
from .output import Said


@click.command(cls=Command, without=("at",), unused=("board", "agent", "run"))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]), metavar="SHELL")
def completion(call: Call, shell: str) -> Said:
    """Print a script that makes Tab complete commands, flags and choices.

    Put your shell's line from the example in ~/.bashrc, in ~/.zshrc after compinit, or in
    ~/.config/fish/config.fish.

    Args:
        shell: bash (4.4 or later), zsh or fish.

    Example:
        eval "$(blackboard completion bash)"
        eval "$(blackboard completion zsh)"
        blackboard completion fish | source
    """
    kind = get_completion_class(shell)
    assert kind is not None
    script = kind(root(), {}, "blackboard", COMPLETING).source()
    return Said(script.rstrip(), {"shell": shell, "script": script})


def complete(instruction: str) -> int:
    try:
        return shell_complete(root(), {}, "blackboard", COMPLETING, instruction)
    except (LookupError, ValueError):  # the shell's words are missing, or cannot be split
        return 1
