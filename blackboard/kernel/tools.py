"""How a feature describes an MCP tool. The server itself is in `interfaces/mcp`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

GLOBAL_PARAMETER = "global"
"""A tool that names this boolean parameter can be called on the user's global board."""


@dataclass(frozen=True)
class Tool:
    """An MCP tool, which calls one verb for each of its actions.

    Attributes:
        name: What a model calls it.
        description: When to use it. A model pays for this text in every conversation.
        actions: For each action, a verb such as "bookmarks.add". The first is the default.
        parameters: The verbs' parameters that a model may pass; by default, all of them. Each is a
            word such as `id` or `limit:integer`, and one that is always needed begins with `*`.
        example: A good call, to show after a bad one.
        reads: Tells hosts that no action writes, so that they need not ask before a call.
    """

    name: str
    description: str
    actions: Mapping[str, str]
    parameters: str = ""
    example: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    reads: bool = False
    budget_share: float = 0
    """The part of the reply's size limit that a verb always gets as `max_chars`."""
    reply: Callable[[Any, str, Mapping[str, Any], Any], Any] | None = None
    """A function of the board, the action, its arguments and its result, which gives the reply."""


class Prompt(NamedTuple):
    """One call of a tool, offered as an MCP resource and as a prompt."""

    description: str
    request: str
    """What the prompt asks a model to do with the call's reply."""
    arguments: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class StockTool(Tool):
    """A tool with settings that only stock features have. Tools of one name are joined."""

    place: int = 100
    """Where it stands in the list of tools. The lowest comes first."""
    as_text: Collection[str] = ()
    """Actions whose results are written for a model, with agents' words already in quotes."""
    in_run: Collection[str] = ()
    """Actions that start the conversation's run, though their verbs only read."""
    fixed: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For an action, arguments that its verb gets unless the call gives them."""
    extras: Mapping[str, Callable[[Any, Any], Mapping[str, Any]]] = field(default_factory=dict)
    """For an action, a function of the board and the result that gives more fields to reply."""
    examples: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For an action that `example` does not show, the arguments of a good call."""
    briefly: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """For an action that gives a list, a function that gives the short form of an item."""
    without_arguments: Callable[[Any], Any] | None = None
    """A function of the board, which gives the reply to a call that has no arguments."""
    prompts: Mapping[str, Prompt] = field(default_factory=dict)


def actions_of(group: str, names: str) -> dict[str, str]:
    """Actions named after a group's verbs."""
    return {name: f"{group}.{name}" for name in names.split()}
