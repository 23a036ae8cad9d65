"""The `blackboard` command. Nothing is imported until a command needs it."""

import atexit
import gc
import os
import sys

from blackboard import __version__

TYPE_CHECKING = False  # importing it from typing would slow every hook
if TYPE_CHECKING:
    from collections.abc import Sequence

_INTERRUPTED = 130
_LASTING = ("demo", "mcp", "nats", "replay", "run", "serve", "ui")
"""The stock commands that serve, or that run agents."""


def main(arguments: "Sequence[str] | None" = None) -> int:
    """Run a command line, and give its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words == ["--version"]:
        print(f"blackboard {__version__}")
        return 0
    if words[:1] == ["hook"] and not {"-h", "--help"} & {*words}:
        # Click exits with 2 on a usage error, which tells a coding agent to stop. So skip click.
        from blackboard.interfaces.hooks import serve

        return serve(words[1:])
    if arguments is None:
        _tune_process(words[0] if words else "")
    from blackboard.common import tracing

    tracing.console_to_stderr = True
    try:
        if not words:
            from .completion import COMPLETING, complete

            if instruction := os.environ.get(COMPLETING):
                return complete(instruction)
        from .dispatch import dispatch

        return dispatch(words)
    except KeyboardInterrupt:
        return _INTERRUPTED


def _tune_process(command: str) -> None:
    """Make the settings that are only right when the whole process is this command's."""
    # Imported objects live until exit, so the garbage collector need not keep scanning them.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from blackboard._stock import SUMMARIES

    if command in SUMMARIES and command not in _LASTING:
        from blackboard.interfaces import quick_start

        quick_start.prepare()
