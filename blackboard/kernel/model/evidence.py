"""Evidence: a record's id, or something outside the board. Its shape alone tells which."""

import re
from collections.abc import Iterable
from typing import Literal

from blackboard.common.errors import NotFound

from .quoting import quoted, short
from .rules import PerhapsTrimmed, State

_URL = re.compile(r"[a-z][a-z0-9+.-]*://\S+", re.I)
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}|commit:[0-9a-f]{4,64}")
"""A whole hash is longer than any record's id."""
LINES = re.compile(r"(:\d+([-:]\d+)?|#L\d+(-L?\d+)?|::\S+)$")
"""What may follow a path: a line, a range of lines, or a test's name."""
_PATH = re.compile(r"(\.{0,2}/|[A-Za-z]:\\).*|\S*[/\\]\S*|\S*\.[A-Za-z]\w{0,4}")


def outside_kind(ref: str) -> Literal["commit", "path", "url"] | None:
    """What the evidence is, or None if it can only be a record's id."""
    if _URL.fullmatch(ref):
        return "url"
    if ref.startswith("commit:") or _COMMIT.fullmatch(ref):
        return "commit" if _COMMIT.fullmatch(ref) else None
    return "path" if _PATH.fullmatch(LINES.sub("", ref)) else None


def resolved(state: State, refs: Iterable[str]) -> list[str]:
    """The evidence without repeats, and with each record's whole id."""
    return list(dict.fromkeys(_resolved(state, ref) for ref in refs))


def _resolved(state: State, ref: str) -> str:
    if outside_kind(ref):
        return ref
    try:
        return state.resolve(ref)
    except PerhapsTrimmed:
        raise
    except NotFound:
        raise unknown(ref) from None


def unknown(ref: str) -> NotFound:
    return NotFound(
        f"No record has an id that starts with {ref!r}, and it is no known commit or file.",
        "`events` lists the ids. Other evidence is written as commit:HASH, ./PATH or a URL.",
    )


def cited(refs: list[str], most: int) -> str:
    """Evidence for a briefing: as much as fits in about `most` characters, and how much is left."""
    shown: list[str] = []
    for ref in refs:
        if sum(map(len, shown)) > most:
            return f"{', '.join(shown)}, … {len(refs) - len(shown)} more"
        if outside_kind(ref) == "commit":
            shown.append(f"commit {short(ref.removeprefix('commit:'))}")
        else:
            shown.append(short(ref) if ref.isalnum() else quoted(ref, most))
    return ", ".join(shown)
