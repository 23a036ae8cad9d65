"""Rewriting the product's own advice so that a model can follow it over MCP.

Error hints and briefings name commands and arguments between backticks. Each command becomes the
tool call that does the same. One that no tool offers is marked as work for a person. Text in double
quotes is what agents wrote, and is left alone.
"""

import re
import shlex
from collections.abc import Sequence
from functools import cache

import click

from blackboard.interfaces.cli.menu import Menu
from blackboard.interfaces.cli.verbs import find_verb

from .tools import ServedTool, tools

FOR_A_PERSON = " (only a person, on the command line)"
_QUOTED_OR_NAMED = re.compile(r'"(?:[^"\\\n]|\\.)*"|`([^`\n]+)`')
_HOW_TO_READ = "Commands follow `blackboard`.", "A call is written `tool action(arguments)`."


def advised(text: str, tool: ServedTool | None = None, action: str | None = None) -> str:
    """The text with tool calls for its commands. For an error's hint, name the call that failed."""

    def put(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        if tool and action and match[1].isidentifier():
            return _word(match[1], tool, action)
        return _command(match[1])

    first, newline, rest = text.partition("\n")
    if first.endswith(_HOW_TO_READ[0]):
        first = first.removesuffix(_HOW_TO_READ[0]) + _HOW_TO_READ[1]
    return _QUOTED_OR_NAMED.sub(put, first + newline + rest)


def _word(word: str, tool: ServedTool, action: str) -> str:
    """Rewrite a lone word: an argument of the failed call, a verb of its group, or a command."""
    verb = tool.actions[action]
    if word in tool.offered(action):
        return f"`{word}`"
    if any(each.name == word for each in find_verb(verb).parameters):
        return f"`{word}`{FOR_A_PERSON}"
    group = verb.rpartition(".")[0]
    return _command(f"{group} {word}" if group and _is_command([group, word]) else word)


def _command(said: str) -> str:
    line = said.removeprefix("blackboard ")
    try:
        words = shlex.split(line)
    except ValueError:
        words = line.split()
    for count in (2, 1):
        verb = ".".join(words[:count]).replace("-", "_")
        if verb in _served() and (call := _call(*_served()[verb], words[count:])):
            return f"`{call}`"
    return f"`blackboard {line}`{FOR_A_PERSON}" if _is_command(words[:1]) else f"`{said}`"


def _call(tool: ServedTool, action: str, words: Sequence[str]) -> str | None:
    """A command's arguments as a tool call. None if the tool lacks one of them."""
    parameters = find_verb(tool.actions[action]).parameters
    places = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    left, given = list(words), {}
    while left:
        word = left.pop(0)
        if word.startswith("--"):
            name = word[2:].replace("-", "_")
            given[name] = "true" if tool.types.get(name) == "boolean" or not left else left.pop(0)
        else:
            given[places.pop(0) if places else word] = word
    if not given.keys() <= {*tool.offered(action)}:
        return None
    called = tool.name if len(tool.actions) == 1 else f"{tool.name} {action}"
    arguments = ", ".join(f"{name}={value}" for name, value in given.items())
    return f"{called}({arguments})"


@cache
def _served() -> dict[str, tuple[ServedTool, str]]:
    """For each verb, the tool and action that call it."""
    served = {
        verb: (tool, action) for tool in tools().values() for action, verb in tool.actions.items()
    }
    return {"tables": served["query"], "sql": served["query"], **served}


def _is_command(words: Sequence[str]) -> bool:
    if not (words and re.fullmatch(r"[a-z][a-z_-]*", words[-1])):
        return False
    menu = Menu(tuple(words[:-1]), None)
    return menu.get_command(click.Context(menu), words[-1].replace("_", "-")) is not None
