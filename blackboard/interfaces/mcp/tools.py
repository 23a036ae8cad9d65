"""The tools that the features' manifests name, each with its flat parameters.

A model pays for this list in every conversation, so the stock tools stay under 9,000 characters.
Only the parameters that a tool names reach a verb; that keeps a model from speaking as a person.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from blackboard.kernel import installed
from blackboard.kernel.manifest import load
from blackboard.kernel.tools import StockTool, Tool

_SHAPES: dict[str, dict[str, Any]] = {
    "array": {"type": "array", "items": {"type": "string"}},
    # Under OpenAI's strict schemas a free-form object can only be {}, so these take JSON text.
    "object": {"type": ["object", "string"]},
    "json": {"type": ["string", "number", "boolean"]},
}
_PLAIN_TYPES = ("integer", "number", "boolean", "array", "object")


@dataclass(frozen=True, kw_only=True)
class ServedTool(StockTool):
    """A tool with the actions of every feature that adds to it."""

    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For parameters that take one of a few words, those words."""

    @property
    def types(self) -> dict[str, str]:
        words = (word.lstrip("*").partition(":") for word in self.parameters.split())
        return {name: kind or "string" for name, _, kind in words}

    def offered(self, action: str) -> list[str]:
        """The parameters that reach this action's verb."""
        from blackboard.interfaces.cli.verbs import find_verb

        taken = {each.name for each in find_verb(self.actions[action]).parameters}
        return [name for name in self.types if name in taken]

    def good_call(self, action: str | None) -> Mapping[str, Any] | None:
        """An example of this action, never of another, which a model might then make instead."""
        if action and action in self.examples:
            return {"action": action, **self.examples[action]}
        shown = self.example.get("action", next(iter(self.actions)))
        usable = action in (None, shown) and (self.example or len(self.actions) == 1)
        return self.example if usable else None

    @property
    def schema(self) -> dict[str, Any]:
        properties: dict[str, Any] = {
            name: _SHAPES.get(kind, {"type": kind}) for name, kind in self.types.items()
        }
        for name, choices in self.choices.items():
            properties[name] = {**properties[name], "enum": list(choices)}
        if len(self.actions) > 1:
            properties = {"action": {"type": "string", "enum": list(self.actions)}, **properties}
        required = [w[1:].partition(":")[0] for w in self.parameters.split() if w[0] == "*"]
        return {"type": "object", "properties": properties} | (
            {"required": required} if required else {}
        )


@cache
def tools() -> dict[str, ServedTool]:
    found: dict[str, ServedTool] = {}
    for feature in installed.stock():
        for target in feature.tools:
            tool = _completed(load(feature, target))
            found[tool.name] = _joined(found[tool.name], tool) if tool.name in found else tool
    for feature in installed.plug_ins().features:
        for target in feature.tools:
            try:
                tool = _completed(_checked(load(feature, target), found))
                found[tool.name] = tool
            except Exception as error:
                installed.warn(f"The tool {target} of {feature.package} is left out: {error}")
    return dict(sorted(found.items(), key=lambda pair: pair[1].place))


def _checked(tool: object, taken: Collection[str]) -> Tool:
    """A plug-in's tool, which must not break or change the others."""
    from blackboard.interfaces.cli.verbs import find_verb

    if not (isinstance(tool, Tool) and tool.actions):
        raise TypeError("it must be a Tool with at least one action")
    if tool.name in taken or not re.fullmatch(r"[\w-]{1,64}", tool.name, re.ASCII):
        raise ValueError(f"its name, {tool.name!r}, must be one word that no other tool has")
    for name in tool.actions.values():
        if find_verb(name).writes and tool.reads:
            raise ValueError(f"it says that it only reads, and {name} writes")
    return tool


def _completed(tool: Tool) -> ServedTool:
    return ServedTool(**vars(tool) | ({} if tool.parameters else _from_verbs(tool)))


def _joined(first: ServedTool, more: ServedTool) -> ServedTool:
    """Merge two features' parts of one tool. Where they clash, `first` wins."""
    added = [
        word.lstrip("*")
        for word in more.parameters.split()
        if word.lstrip("*").partition(":")[0] not in first.types
    ]
    return replace(
        first,
        description=f"{first.description} {more.description}".strip(),
        actions={**first.actions, **more.actions, **first.actions},
        parameters=" ".join([first.parameters, *added]),
        as_text=[*first.as_text, *more.as_text],
        in_run=[*first.in_run, *more.in_run],
        fixed={**more.fixed, **first.fixed},
        extras={
            action: partial(
                _together, [x.extras[action] for x in (first, more) if action in x.extras]
            )
            for action in {*first.extras, *more.extras}
        },
        examples={**more.examples, **first.examples},
        briefly={**more.briefly, **first.briefly},
    )


def _together(
    extras: Sequence[Callable[[Any, Any], Any]], board: Any, result: Any
) -> dict[str, Any]:
    return {name: value for extra in extras for name, value in extra(board, result).items()}


def _from_verbs(tool: Tool) -> dict[str, Any]:
    """A tool's `parameters` and `choices`: all that its verbs take, except idempotency keys."""
    from blackboard.interfaces.cli.verbs import find_verb

    schemas = [find_verb(name).adapter.json_schema() for name in tool.actions.values()]
    words, choices = {}, dict[str, list[Any]]()
    for schema in schemas:
        for name, shape in schema["properties"].items():
            forms = [each for each in shape.get("anyOf", [shape]) if each.get("type") != "null"]
            types = {each.get("type") for each in forms}
            choices.setdefault(name, []).extend(c for f in forms for c in f.get("enum", [None]))
            kind = types.pop() if len(types) == 1 and types <= {*_PLAIN_TYPES} else "string"
            always = all(name in each.get("required", ()) for each in schemas)
            words[name] = f"{'*' * always}{name}:{kind}"
    words.pop("idempotency_key", None)
    closed = {name: [*dict.fromkeys(each)] for name, each in choices.items() if None not in each}
    return {"parameters": " ".join(words.values()), "choices": closed}
