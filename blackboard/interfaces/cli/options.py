"""Parameters that several commands take, and what Tab offers for a value."""

import math
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_PATHS = {"EXPORT": "file", "FILE": "file", "PATH": "file", "LOCATION": "dir"}


class NumberRange(click.FloatRange):
    """Click's own range lets NaN through, since no comparison with it is true."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class _CompletedText(click.types.StringParamType):
    def __init__(self, metavar: str) -> None:
        self._metavar = metavar

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        if kind := _PATHS.get(self._metavar):
            return [CompletionItem(incomplete, type=kind)]
        choices = self._metavar.split("|") if "|" in self._metavar else []
        return [CompletionItem(each) for each in choices if each.startswith(incomplete)]


def completing(metavar: str) -> click.types.StringParamType:
    """A type that accepts any text. Tab offers paths for FILE, and the choices for `a|b`."""
    return _CompletedText(metavar)


file_argument = click.argument("file", type=completing("FILE"))
encoding_option = click.option(
    "--encoding", metavar="NAME", help="The file's encoding, if it is not recognised."
)
replicas_option = click.option(
    "--replicas",
    type=click.IntRange(1, 5),
    default=1,
    metavar="N",
    help="How many servers keep a new JetStream board, from 1 to 5. Default: 1.",
)
