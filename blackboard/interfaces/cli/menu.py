"""Which commands there are: those written by hand, and one for every other verb."""

from importlib import import_module
from typing import Any, cast

import click

from blackboard import __version__
from blackboard.kernel.manifest import load

from .docstrings import write_example

OWN = {
    "completion": "completion:completion",
    "demo": "demo:demo",
    "hook": "hook:hook",
    "init": "init:init",
    "mcp": "mcp:mcp",
    "nats": "nats:nats",
    "replay": "replay:replay",
    "run": "run:run",
    "serve": "serve:serve",
    "setup": "setup:setup",
    "sql": "sql:sql",
    "ui": "serve:ui",
}
"""The commands that belong to no feature, each with its `module:name` in this package."""

_HELP = """Durable shared memory and coordination for AI agents.

Every command takes --board, --agent and --json after its name."""
_EXAMPLE = [
    "blackboard init",
    'blackboard observe incident.db "Pool exhausted"',
    "blackboard events",
]


class Menu(click.Group):
    """The commands that follow the words in `path`. Each is built when it is asked for."""

    def __init__(self, path: tuple[str, ...], help: str | None, **settings: Any) -> None:
        super().__init__(path[-1] if path else "blackboard", help=help, **settings)
        self._path = path

    def list_commands(self, ctx: click.Context) -> list[str]:
        from .verbs import members

        names = set(members(self._path))
        depth = len(self._path)
        for words in map(str.split, _hand_written()):
            if tuple(words[:depth]) == self._path:
                names.update(words[depth : depth + 1])
        return sorted(names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        path = (*self._path, cmd_name)
        words = " ".join(path)
        if home := OWN.get(words):
            module, _, name = home.partition(":")
            return cast(click.Command, getattr(import_module(f"{__package__}.{module}"), name))
        from blackboard.kernel import installed

        # A command that begins with a verb's or group's name comes from the feature that has it.
        for feature in installed.features():
            if target := feature.commands.get(words):
                return cast(click.Command, load(feature, target))
            if path[0].replace("-", "_") in feature.verbs:
                break
        from blackboard.kernel.write.verbs import Group

        from .verbs import members, verb_command

        member = members(self._path, cmd_name).get(cmd_name)
        if isinstance(member, Group):
            return Menu(path, member.verbs.__doc__)
        if member:
            return verb_command(path, member)
        is_group = any(each.startswith(f"{words} ") for each in _hand_written())
        return Menu(path, None) if is_group else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = _hyphenated(args[0])
        if (command := self.get_command(ctx, name)) or ctx.resilient_parsing:
            return name, command, args[1:]
        from difflib import get_close_matches

        near = get_close_matches(name, self.list_commands(ctx), n=1)
        guess = f" Did you mean {near[0]!r}?" if near else ""
        raise click.UsageError(f"There is no command {args[0]!r}.{guess}", ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flag = args[0].partition("=")[0] if args else ""
        if flag in ("--board", "--agent", "--run", "--at", "--json") and not ctx.resilient_parsing:
            raise click.UsageError(f"{flag} goes after the command's name.", ctx)
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The stock commands' summaries are stored, so that listing them loads no feature."""
        from blackboard._stock import SUMMARIES
        from blackboard.kernel import installed

        if self._path or installed.plug_ins().features:
            super().format_commands(ctx, formatter)
        else:
            commands = [click.Command(name, help=said) for name, said in SUMMARIES.items()]
            click.Group(commands=commands).format_commands(ctx, formatter)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """A group shows the first example of each of its commands."""
        if not self._path:
            write_example(formatter, _EXAMPLE)
            return
        from .command import Subcommand

        commands = (self.get_command(ctx, name) for name in self.list_commands(ctx))
        firsts = (line for c in commands if isinstance(c, Subcommand) for line in c.doc.example[:1])
        write_example(formatter, list(firsts))


def root() -> click.Group:
    settings = {
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": _hyphenated,
    }
    versioned = click.version_option(__version__, message="blackboard %(version)s")
    return versioned(Menu((), _HELP, context_settings=settings))


def _hand_written() -> list[str]:
    from blackboard.kernel import installed

    return [*OWN, *(words for feature in installed.features() for words in feature.commands)]


def _hyphenated(word: str) -> str:
    return word.replace("_", "-")
