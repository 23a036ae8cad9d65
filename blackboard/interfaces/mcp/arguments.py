"""Turning the arguments that models send into those that a verb takes. The verb checks them."""

import json
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.interfaces.files.json_text import check_size
from blackboard.kernel.model.quoting import quoted
from blackboard.kernel.tools import GLOBAL_PARAMETER

from .tools import ServedTool

_WORDS = {"text", "content", "message", "note"}
_ALIASES = {"signature": "failure", "task_id": "id"}
_WORDED = ("text", "title", "summary", "reason", "choice", "fix", "query")
"""A verb's required text parameters. A model may send one under any of the names in `_WORDS`."""
_JSON_BEGINS = {"array": ("[",), "json": ("[", "{", '"')}
"""Text of these kinds is read as JSON only if it begins so. Thus "1.10" does not become 1.1."""


def action_of(tool: ServedTool, given: Mapping[str, Any]) -> str:
    action = str(given.get("action") or next(iter(tool.actions))).strip().lower().replace("-", "_")
    if action not in tool.actions:
        raise Invalid(
            f"{tool.name} has no action {quoted(action, 40)}.",
            f"It has: {', '.join(tool.actions)}.",
        )
    return action


def mended(
    tool: ServedTool, action: str, given: Mapping[str, Any], required: Collection[str]
) -> dict[str, Any]:
    """What to pass to the action's verb. Blanks count as left out."""
    types, offered, arguments = tool.types, tool.offered(action), {}
    wanted = [name for name in _WORDED if name in required and not given.get(name)]
    usage = f"It takes: {', '.join(offered) or 'nothing'}."
    for name, value in given.items():
        is_blank = value in (None, "", {}) or (value == [] and types.get(name) != "json")
        if is_blank or name in ("action", "max_chars") or name in {GLOBAL_PARAMETER} & types.keys():
            continue
        name = _ALIASES.get(name, name)
        if name in _WORDS and name not in offered and wanted:
            name = wanted.pop(0)
        if name in offered:
            arguments[name] = typed(value, types[name])
        elif name not in types or value:  # some models fill in every 0 and false
            raise Invalid(f"This call takes no {quoted(name, 40)}.", usage)
    if missing := [name for name in required if name in offered and name not in arguments]:
        raise Invalid(f"{action} needs `{missing[0]}`.", usage)
    return arguments


def is_global(tool: ServedTool, given: Mapping[str, Any]) -> bool:
    if GLOBAL_PARAMETER not in tool.types:
        return False
    asked = typed(given.get(GLOBAL_PARAMETER) or False, "boolean")
    if asked not in (True, False):
        raise Invalid("`global` must be true or false.", "Correct it, or leave it out.")
    return bool(asked)


def typed(value: Any, kind: str) -> Any:
    """The value as a parameter of this kind takes it, or unchanged if it cannot be converted."""
    if kind == "string":
        finite = type(value) is int or (type(value) is float and math.isfinite(value))
        return str(value) if finite else value
    if isinstance(value, str) and value.lstrip().startswith(_JSON_BEGINS.get(kind, "")):
        with suppress(ValueError, RecursionError):
            check_size(value)
            value = json.loads(value.lower() if kind == "boolean" else value)
    if kind == "array":
        return [typed(each, "string") for each in (value if isinstance(value, list) else [value])]
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    return value
