"""A TOML file of drawers: a table for each."""

import tomllib
from contextlib import closing
from typing import Any

from blackboard.interfaces.files.source import Source
from blackboard.model.errors import Invalid

MAX_FILE_CHARS = 1_000_000
_FORM = 'Write each drawer as [name], with lines such as paths = ["src/db"] in plain quotes.'
_PASTED = {
    "```": "Remove the Markdown fence (```) around it.",
    "\xa0": "Replace its no-break spaces with plain ones.",
}


def read_drawers(path: str, encoding: str | None = None) -> dict[str, Any]:
    with closing(Source(path, encoding)) as source, source.text() as stream:
        text = stream.read(MAX_FILE_CHARS + 1)
    if len(text) > MAX_FILE_CHARS:
        raise Invalid(
            f"{source.name} is longer than the limit of {MAX_FILE_CHARS:,} characters.",
            "A drawer names topics; the lessons themselves go on the board with `lessons add`.",
        )
    try:
        return tomllib.loads(text.lstrip("\ufeff").rstrip("\x1a"))
    except (ValueError, RecursionError) as error:
        fault = "it is nested too deeply" if isinstance(error, RecursionError) else error
        hint = next((hint for mark, hint in _PASTED.items() if mark in text), _FORM)
        raise Invalid(f"{source.name} is not valid TOML: {fault}.", hint) from None
