"""JSON decoding that drops nothing silently and bounds its memory. Faults are `ValueError`s.

NaN is decoded as a float here; the verb that receives it refuses it.
"""

import json
import math
import re
from collections import Counter
from typing import Any

from blackboard.common.textfiles import PASTED

from .problems import shown

MAX_DEPTH = 200
MAX_DIGITS = 600
MAX_MARKS = 6_000_000
"""The most opening brackets, commas and colons in one value. No 8 MiB argument can reach it."""
_MARKS = "[{,:"
_THROUGH_MARK = r'(?:[^"\[{,:]++|"(?:[^"\\]++|\\.)*+"?)*+[\[{,:]'
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_SLIPS = {
    "<{7}|={7}|>{7}": "Resolve the merge conflict that git has marked here.",
    r"//|/\*|#": "Remove the comment; JSON has none.",
    "['‘’“”]": 'Put names and text in plain double quotes (").',
    **PASTED,
}
_LAST_COMMA = re.compile(r",\s*[\]}]")


class TooManyValues(ValueError):
    def __init__(self) -> None:
        super().__init__(f"has more than the limit of {MAX_MARKS:,} brackets, commas and colons")


def horizon(text: str, start: int = 0) -> int:
    """The position at which the text from `start` passes `MAX_MARKS`, or else its end.

    Length alone does not bound memory: decoded, `[],` takes twenty times its size.
    """
    if len(text) - start <= MAX_MARKS or sum(text.count(m, start) for m in _MARKS) <= MAX_MARKS:
        return len(text)
    found = re.compile(f"(?:{_THROUGH_MARK}){{{MAX_MARKS + 1}}}+", re.DOTALL).match(text, start)
    return found.end() if found else len(text)


def check_size(text: str) -> None:
    if horizon(text) < len(text):
        raise TooManyValues


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"has the key {shown(key)} twice in one object")
    return members


def _constant(name: str) -> float:
    if name != "NaN":
        raise ValueError(f"holds {name}, which is not a number")
    return math.nan


def without_nan(record: dict[str, Any]) -> dict[str, Any]:
    """The row with None in place of NaN, which is how data frames write an empty cell."""
    return {name: None if cell is math.nan else cell for name, cell in record.items()}


def _integer(digits: str) -> int:
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"holds a number longer than the limit of {MAX_DIGITS} digits")
    return int(digits)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique, parse_constant=_constant, parse_int=_integer, strict=False
)


def decode_at(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. The text must end by its `horizon`."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_DEPTH and _too_deep(value):
        raise ValueError(_TOO_DEEP)
    return value, end


def decode_whole(text: str) -> Any:
    check_size(text)
    value, end = decode_at(text, 0)
    if end < len(text):
        raise json.JSONDecodeError("More follows the value", text, end)
    return value


def remedy(error: ValueError) -> str | None:
    """What to do, where the fault is a common slip of JSON that was typed or pasted."""
    if not isinstance(error, json.JSONDecodeError):
        return None
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip(" \t\n")
    # Some versions of Python point at such a comma, and others at the bracket.
    if _LAST_COMMA.match(rest) or _LAST_COMMA.match(before[-1:] + rest):
        return "Remove the comma after the last item."
    return next((hint for slip, hint in _SLIPS.items() if re.match(slip, rest)), None)


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
