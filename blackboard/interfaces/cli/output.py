"""What a command prints. Standard output gets the result alone; remarks go to standard error."""

import codecs
import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from .text import ACTIVE, harmless


class Said(NamedTuple):
    """A result that has a sentence for people, and data for programs."""

    text: str
    data: Any


NOTHING = Said("", None)
"""Prints nothing, or `null` with --json. A command that does its own printing returns `None`."""


def json_text(value: object) -> str:
    """One line that is valid UTF-8 in any locale, and holds no control character."""
    unicode = codecs.lookup(sys.stdout.encoding or "utf-8").name == "utf-8"
    text = json.dumps(value, ensure_ascii=not unicode)
    if text.isprintable():
        return text
    return re.sub(f"[{ACTIVE}]", lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: object) -> None:
    print(json_text(value), flush=True)


def remark(text: str) -> None:
    sys.stdout.flush()
    print(harmless(text), file=sys.stderr)


@contextmanager
def cautions_remarked() -> Iterator[None]:
    """Print verbs' cautions on standard error as they come, in place of logging them.

    On a terminal, also print the stages of slow work on cold storage.
    """
    with (
        _remarked("blackboard.cautions"),
        stages_remarked() if sys.stderr.isatty() else nullcontext(),
    ):
        yield


@contextmanager
def stages_remarked() -> Iterator[None]:
    """Put a line on standard error for each stage of slow work on cold storage."""
    slow = logging.getLogger("blackboard.trimming")
    level = slow.level
    slow.setLevel(logging.INFO)
    try:
        with _remarked(slow.name):
            yield
    finally:
        slow.setLevel(level)


@contextmanager
def _remarked(name: str) -> Iterator[None]:
    def remarked(record: logging.LogRecord) -> bool:
        remark("Warning: " * (record.levelno > logging.INFO) + record.getMessage())
        return False

    (logger := logging.getLogger(name)).addFilter(remarked)
    try:
        yield
    finally:
        logger.removeFilter(remarked)
