"""A phrase to search events by: some words, or one value in an event's data."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_EQUATION = re.compile(r"(data\.[^=\s]*)\s*==?\s*(.*)", re.DOTALL)
_MOST_CHARS = 500


class Phrase:
    """Words must all occur, in any case. `data.id=33` fits the number 33 and the text "33"."""

    def __init__(self, text: str) -> None:
        if len(text) > _MOST_CHARS:
            raise ValueError(f"is longer than {_MOST_CHARS} characters")
        self._words = text.casefold().split()
        self._path: list[str] = []
        if equation := _EQUATION.fullmatch(text):
            self._path, self._values = equation[1].split("."), [equation[2]]
            if not (all(self._path) and equation[2]):
                raise ValueError("needs a field and a value, as in data.id=33")
            with suppress(ValueError, RecursionError):
                self._values.append(json.loads(equation[2]))

    def fits(self, content: Any) -> bool:
        if not self._path:
            said = "\n".join(_leaves(content)).casefold()
            return all(word in said for word in self._words)
        for name in self._path:
            if not isinstance(content, dict) or name not in content:
                return False
            content = content[name]
        is_flag = isinstance(content, bool)  # Python takes True for 1
        return any(content == each and is_flag == isinstance(each, bool) for each in self._values)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    elif value is not None:
        yield str(value)
