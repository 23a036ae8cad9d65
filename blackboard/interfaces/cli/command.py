"""What all commands share: the common flags, the board they open, and help with an example.

A command is a function of a `CommandCall` and its own parameters. What it returns is shown, for
people or as JSON, while the board is still open:

    @click.command(cls=Subcommand)
    def head(call: CommandCall) -> int:
        return call.open().head()
"""

import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from blackboard.common.errors import Corrupt, Invalid
from blackboard.interfaces.results import jsonable, reply

from .docstrings import parse_docstring, write_example
from .inputs import typed
from .options import completing
from .output import Said, cautions_remarked, print_json
from .text import harmless

if TYPE_CHECKING:
    from blackboard import Board

_COMMON = {
    "board": ("LOCATION", "A folder, a nats:// URL or a server. Default: $BLACKBOARD, or nearby."),
    "agent": ("NAME", "The name to write under. Default: $BLACKBOARD_AGENT, or your login."),
    "run": ("NAME", "The run that writes belong to. Default: $BLACKBOARD_RUN."),
    "at": ("WHEN", 'Read the board as it was at a position, a time, or "2h ago".'),
    "json": (None, "Print JSON, errors included."),
}
_NO_FLAG = re.compile(r"-[\d.]|-[^=]*\s")
"""A negative number or a sentence: it starts with a hyphen, but cannot be a flag."""
_SHIELD = "\0"
"""Put before such a word while click parses, so that it counts as an argument."""


@dataclass
class CommandCall:
    """The common flags of one command line."""

    board: str | None = None
    agent: str | None = None
    run: str | None = None
    at: str | None = None
    json: bool = False
    resources: ExitStack = field(default_factory=ExitStack)
    """Closed once the result has been shown."""

    @property
    def is_thin(self) -> bool:
        """Whether the board is reached through a server."""
        from blackboard.log import locate

        return locate.is_served(locate.resolve(self.board))

    def refuse_if_thin(self, what: str) -> None:
        if self.is_thin:
            raise Invalid(
                f"`{what}` needs the board's own files, so a thin client cannot do it.",
                "Run it on the server's host, with the board's folder or nats:// URL as --board.",
            )

    def open(self, **options: Any) -> "Board":
        """The board that the flags name. `options` go to `Board.open`."""
        from blackboard import Board

        agent, run = (name and typed(name) for name in (self.agent, self.run))
        board = Board.open(self.board, agent=agent, run=run, **options)
        self.resources.enter_context(board)
        try:
            return board if self.at is None else board.at(self.at)
        except Invalid as error:
            raise Invalid(error.message.replace("`when`", "--at", 1), error.hint) from None


class _Common(click.Option):
    def __init__(self, flag: str, *, hidden: bool) -> None:
        metavar, help = _COMMON[flag]
        names = [f"--{flag}", f"common_{flag}"]
        switch = None if metavar else True
        super().__init__(names, metavar=metavar, help=help, is_flag=switch, hidden=hidden)


class Subcommand(click.Command):
    """A command that takes the common flags, such as --board, and shows what it returns.

    `without` names common flags that it refuses. `unused` names those that it accepts, ignores
    and leaves out of its help. A flag of its own replaces a common one of the same name.
    A `local` command refuses a server's address.
    """

    def __init__(
        self,
        name: str,
        *,
        without: tuple[str, ...] = (),
        unused: tuple[str, ...] = (),
        local: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(name, **settings)
        self._local = local
        self.doc = parse_docstring(self.help)
        self.help = self.doc.description
        taken = {flag for parameter in self.params for flag in parameter.opts}
        self.params += [
            _Common(flag, hidden=flag in unused)
            for flag in _COMMON
            if flag not in without and f"--{flag}" not in taken
        ]
        for parameter in self.params:
            if parameter.type is click.STRING and parameter.metavar:
                parameter.type = completing(parameter.metavar)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {
            flag
            for option in self.params
            if isinstance(option, click.Option) and not option.is_flag
            for flag in option.opts
        }
        shielded = [
            _SHIELD + word if _NO_FLAG.match(word) and before not in valued else word
            for before, word in zip(["", *args], args, strict=False)
        ]
        rest = super().parse_args(ctx, shielded)
        ctx.params = {name: _unshielded(value) for name, value in ctx.params.items()}
        return rest

    def invoke(self, ctx: click.Context) -> None:
        assert self.callback is not None
        own = dict(ctx.params)
        call = CommandCall(
            **{flag: own.pop(key) for flag in _COMMON if (key := f"common_{flag}") in own}
        )
        if self._local:
            call.refuse_if_thin(ctx.command_path)
        with cautions_remarked(), call.resources:
            result = ctx.invoke(self.callback, call, **own)  # so usage errors name this command
            show(result, as_json=call.json)
        if getattr(result, "ok", True) is False:  # a check that failed must stop a script
            ctx.exit(Corrupt._exit_status)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": [], "Common": []}
        for parameter in self.params:
            if isinstance(parameter, click.Argument):
                if said := self.doc.arguments.get(str(parameter.name)):
                    sections["Arguments"].append((str(parameter.name).upper(), said))
            elif row := parameter.get_help_record(ctx):
                sections["Common" if isinstance(parameter, _Common) else "Options"].append(row)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_example(formatter, self.doc.example)


def show(result: object, *, as_json: bool) -> None:
    """Print a command's result. `None` prints nothing."""
    if result is None:
        return
    if isinstance(result, Said):
        if as_json:
            print_json(result.data)
        elif result.text:
            print(harmless(result.text))
    elif not as_json:
        from .layout import describe

        describe(result)
    elif isinstance(result, Iterator):
        for item in result:
            print_json(jsonable(item))
    else:
        print_json(reply(result))


def _unshielded(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_unshielded, value))
    return value.removeprefix(_SHIELD) if isinstance(value, str) else value


@contextmanager
def stoppable() -> Iterator[None]:
    """Let SIGTERM and a hang-up unwind the stack as Ctrl-C does, so that clean-up runs."""
    heeded = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) == signal.SIG_DFL]
    for number in heeded:
        signal.signal(number, signal.default_int_handler)

    def pass_on(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finalizer, so the signal is sent again."""
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, os.kill, (os.getpid(), (*heeded, signal.SIGINT)[0])).start()
        else:
            usual(lost)

    usual, sys.unraisablehook = sys.unraisablehook, pass_on
    try:
        yield
    finally:
        sys.unraisablehook = usual
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)
