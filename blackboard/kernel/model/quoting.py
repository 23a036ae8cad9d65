"""How text, names, ids and times go into our own sentences. Agents' text is always quoted data."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

_PLAIN_NAME = re.compile(r"[\w@][\w.@-]{0,59}")


def quoted(text: str, most: int = 300) -> str:
    """The text on one line, between quotes that it cannot close."""
    return json.dumps(text if len(text) <= most else f"{text[: most - 1]}…", ensure_ascii=False)


def name(text: str) -> str:
    """A name or a topic, quoted unless it is one plain word."""
    return text if _PLAIN_NAME.fullmatch(text) else quoted(text, 60)


def byline(agent: str, from_repository: str | None) -> str:
    """Who wrote a record. For one from the repository, `agent` only copied it in."""
    if from_repository:
        return f"by {name(from_repository)}, from the repository"
    return f"by {name(agent)}"


def short(id: str) -> str:
    return id[:12]


def as_data(value: Any, most: int) -> str:
    """JSON on one line; or, if that is too long, its beginning as quoted text."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text if len(text) <= most else quoted(text, most)


def listing(items: Sequence[str], most: int) -> str:
    """As many quoted items as fit, and how many do not."""
    shown: list[str] = []
    for item in items:
        said = quoted(item, most)
        if shown and sum(map(len, shown)) + len(said) > most:
            return f"{', '.join(shown)}, … {len(items) - len(shown)} more"
        shown.append(said)
    return ", ".join(shown)


def visible(line: str) -> str:
    """The text with JSON escapes for characters that break a line, reorder it or are invisible."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)


def escaped(text: str) -> str:
    """The text with what no event can hold, NULs and undecodable bytes, written as escapes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def both_ends(text: str, most: int) -> str:
    """About `most` characters of the text, taken from its start and its end."""
    if (over := len(text) - most) <= 0:
        return text
    return f"{text[: most // 2]}\n[{over:,} characters left out]\n{text[-most // 2 :]}"


def iso(time: datetime | None) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"
