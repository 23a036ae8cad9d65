"""Values from the command line, from `@file`, and from standard input."""

import json
import re
import sys
from typing import Any

import click

from blackboard.common import textfiles
from blackboard.common.checkout import expand_home
from blackboard.common.errors import Invalid

MAX_INPUT_BYTES = 64 * 2**20
_STDIN_READ = "blackboard.stdin_read"
_MEANT_AS_JSON = re.compile(r'(?:```json\s*|(?://.*+\s*+)++)?(?:\[\s*)?\{\s*"|\[\s*"')
_AS_TEXT = "For text that starts with @, write a JSON string: '\"@name\"'."


def typed(word: str) -> str:
    """A word of the command line. Bytes that the locale could not decode are tried as UTF-8."""
    return word.encode(errors="surrogateescape").decode(errors="surrogateescape")


def read_text(word: str) -> str:
    """The word itself, or standard input for `-`."""
    return _standard_input().removesuffix("\n") if word == "-" else typed(word)


def read_json(word: str, name: str, *, or_text: bool = False) -> Any:
    """JSON text, `@file` or `-`. With `or_text`, what is not meant as JSON stays text."""
    from blackboard.interfaces.files.json_text import decode_whole, remedy

    from_file = word.startswith("@")
    text = _file(word[1:]) if from_file else read_text(word)
    or_text = or_text and not from_file
    if or_text and text.strip() in ("NaN", "Infinity", "-Infinity"):
        return text
    try:
        return decode_whole(text.strip())
    except json.JSONDecodeError as error:
        if or_text and not _MEANT_AS_JSON.match(text.lstrip()):
            return text
        usual = "Give JSON in single quotes, as in '{\"passed\": true}', or a file as @FILE."
        otherwise = " To keep it as text, write it as a JSON string, as `jq -Rs` does." * or_text
        raise Invalid(
            f"`{name}` is not JSON: {error.msg} (line {error.lineno}, column {error.colno}).",
            (remedy(error) or usual) + otherwise,
        ) from None
    except ValueError as error:
        raise Invalid(f"`{name}` {error}.", "Correct it and try again.") from None


def _file(name: str) -> str:
    return textfiles.read(expand_home(name), MAX_INPUT_BYTES, f"Check the path. {_AS_TEXT}")


def _standard_input() -> str:
    seen = click.get_current_context().meta
    if sys.stdin is None or seen.get(_STDIN_READ):
        raise Invalid("Standard input is closed, or already used.", "Give `-` for one value only.")
    seen[_STDIN_READ] = True
    raw = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(raw) > MAX_INPUT_BYTES:
        raise Invalid(
            f"Standard input is over the limit of {MAX_INPUT_BYTES:,} bytes.", "Send less."
        )
    return textfiles.decode(raw, "Standard input").replace("\r\n", "\n")
