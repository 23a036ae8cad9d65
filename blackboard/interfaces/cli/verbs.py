"""Commands made from verbs. A new verb on `Board`, or in one of its groups, needs no code here."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any, get_type_hints

import click

from blackboard.board import Board, add_plug_ins
from blackboard.common.delivery import Delivery, caution, preparing
from blackboard.kernel.write.verbs import Group, Verb

from .command import CommandCall, Subcommand
from .docstrings import parse_docstring
from .output import NOTHING
from .parameters import Parameter, form_of


class Signature:
    """Turns a verb's parameters into click's, and click's values into the verb's arguments."""

    def __init__(self, verb: Verb[..., Any]) -> None:
        hints = get_type_hints(verb.function, include_extras=True)
        every = [Parameter(each, form_of(hints[each.name])) for each in verb.parameters]
        self._doc = verb.function.__doc__
        self._parameters = [each for each in every if each.form.kind != "python"]
        self.spellable = not any(each.required and each.form.kind == "python" for each in every)
        """Whether every required argument can be written on a command line."""

    def command(
        self, name: str, callback: Callable[..., object], *more: click.Option
    ) -> Subcommand:
        """A command with the verb's help and parameters, and perhaps `more` flags."""
        said = parse_docstring(self._doc).arguments
        own = [each.for_click(said.get(each.declared.name)) for each in self._parameters]
        flags = {flag: each for each in own for flag in each.opts}
        if "--paths" in flags:  # other commands take `--path`, so that spelling works here too
            flags["--paths"].opts += {"--path"} - flags.keys()
        return Subcommand(name, callback=callback, params=[*own, *more], help=self._doc)

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        for each in self._parameters:
            arguments |= each.read(given[each.declared.name])
        return arguments


def members(
    path: tuple[str, ...], only: str | None = None
) -> dict[str, Verb[..., Any] | Group[Any]]:
    """The verbs and groups under `path`, such as ("tasks",), by command name. `only` picks one."""
    add_plug_ins()
    owner: type = Board
    for word in path:
        if not isinstance(group := getattr(owner, _attribute(word), None), Group):
            return {}
        owner = group.verbs
    names = dir(owner) if only is None else [_attribute(only)]
    found = {name: getattr(owner, name, None) for name in names if not name.startswith("_")}
    return {
        name.replace("_", "-"): member
        for name, member in found.items()
        if isinstance(member, Group) or (isinstance(member, Verb) and _is_command(member))
    }


def find_verb(name: str) -> Verb[..., Any]:
    """The verb with a name such as "observe" or "tasks.claim"."""
    add_plug_ins()
    group, _, last = name.rpartition(".")
    found: Verb[..., Any] = getattr(getattr(Board, group).verbs if group else Board, last)
    return found


def verb_command(path: tuple[str, ...], verb: Verb[..., Any]) -> Subcommand:
    signature = Signature(verb)

    def invoke(call: CommandCall, /, **given: Any) -> object:
        arguments = signature.read(given)
        group = reduce(getattr, map(_attribute, path[:-1]), call.open())
        with preparing() as delivery:
            result = getattr(group, verb.name)(**arguments)
        for text in delivery.cautions:
            caution(text)
        call.resources.enter_context(_done_once_printed(delivery))
        return NOTHING if result is None else result

    return signature.command(path[-1], invoke)


@contextmanager
def _done_once_printed(delivery: Delivery) -> Iterator[None]:
    """Record the result as shown, but only after it has reached standard output."""
    yield
    sys.stdout.flush()
    delivery.done()


def _is_command(member: Verb[..., Any]) -> bool:
    return not member.python_only and Signature(member).spellable


def _attribute(word: str) -> str:
    return word.replace("-", "_")
