"""Which commands there are: the hand-written ones below, and one for every other verb."""

from importlib import import_module
from typing import Any

import click

from blackboard import __version__

HAND_WRITTEN = {
    "completion": "completion:completion",
    "copy": "moving:copy",
    "curate": "curate:curate",
    "demo": "demo:demo",
    "diff": "diff:diff",
    "doctor": "doctor:doctor",
    "drawers load": "drawers:load",
    "embed": "recall:embed",
    "events": "events:events",
    "export": "moving:export",
    "fork": "moving:fork",
    "hook": "hook:hook",
    "import": "moving:import_",
    "init": "init:init",
    "mcp": "mcp:mcp",
    "nats": "nats:nats",
    "observe": "observe:observe",
    "rebuild": "checking:rebuild",
    "recall": "recall:recall",
    "run": "run:run",
    "serve": "serve:serve",
    "setup": "setup:setup",
    "sql": "sql:sql",
    "tasks claim-next": "tasks:claim_next",
    "tasks import": "tasks:import_",
    "tokens add": "tokens:add",
    "tokens list": "tokens:list_",
    "tokens revoke": "tokens:revoke",
    "ui": "serve:ui",
    "verify": "checking:verify",
    "watch": "watch:watch",
    "webhooks deliver": "webhooks:deliver",
}
"""A command's words, such as "init" or "tasks import", and its `module:name` in this package."""
_GROUPS = {"tokens": "Tokens for this host's HTTP service."}
"""Groups that hold no verbs, with their help."""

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
        for *path, name in map(str.split, [*HAND_WRITTEN, *_GROUPS]):
            if tuple(path) == self._path:
                names.add(name)
        return sorted(names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        path = (*self._path, cmd_name)
        if home := HAND_WRITTEN.get(" ".join(path)):
            module, _, name = home.partition(":")
            command: click.Command = getattr(import_module(f"{__package__}.{module}"), name)
            return command
        if help := _GROUPS.get(" ".join(path)):
            return Menu(path, help)
        from blackboard.api.verbs import Group

        from .verbs import members, verb_command

        member = members(self._path, cmd_name).get(cmd_name)
        if isinstance(member, Group):
            return Menu(path, member.verbs.__doc__)
        return verb_command(path, member) if member else None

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

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """A group shows the first example of each of its commands."""
        from .command import Command, write_example

        commands = (self.get_command(ctx, name) for name in self.list_commands(ctx))
        firsts = (line for c in commands if isinstance(c, Command) for line in c.doc.example[:1])
        write_example(formatter, list(firsts) if self._path else _EXAMPLE)


def root() -> click.Group:
    settings = {
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "token_normalize_func": _hyphenated,
    }
    versioned = click.version_option(__version__, message="blackboard %(version)s")
    return versioned(Menu((), _HELP, context_settings=settings))


def _hyphenated(word: str) -> str:
    return word.replace("_", "-")
