"""Single values as a screen shows them: exact, whole, and linked where they name something."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from itertools import zip_longest

import htpy as h
from htpy import Element, Node, a, bdi, details, div, pre, span, summary, time

from .visit import address

_ID = re.compile(r"\b([0-9a-f]{20})\b")
_IN_SENTENCE = re.compile(r"\b([0-9a-f]{12})\b|(?<= )(\d{4}-\d\d-\d\dT[\d:]{8}Z)")
_BACKTICKED = re.compile(r"(?<![^ (])`([\w -]+)`")
_FOLDED_CHARS, _FOLDED_LINES = 300, 6
_TONES = {
    "good": "active answered approved closed current done finished in_force ready",
    "busy": "claimed queued running",
    "warn": "awaiting_approval back_off blocked draft half_open overdue pending timed_out waiting",
    "bad": "abandoned erased failed failure_breaker lost parked rate_breaker rejected retracted",
}
_TONE_OF = {status: tone for tone, statuses in _TONES.items() for status in statuses.split()}


def is_id(value: object) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def ref(id: str | None, label: Node = None) -> Node:
    """A link to a record. Evidence that is no record, such as a path, stays text."""
    if not is_id(id):
        return id and bdi[id]
    assert id is not None
    link = a(class_=None if label else "id", href=address("/record", id=id), title=id)
    return link[label or id[:8]]


def refs(ids: Iterable[str]) -> Element:
    return span(".spaced")[[ref(id) for id in ids]]


def agent(name: str | None) -> Node:
    return name and a(".agent", href=address("/agent", name=name))[bdi[name]]


def run(name: str | None) -> Node:
    return name and a(href=address("/run", name=name))[bdi[name]]


def topic(name: str | None) -> Node:
    return name and a(".topic", href=address("/events", topic=name))[bdi[name]]


def moment(position: int) -> Element:
    """A link that takes the screen on show back to a position."""
    title = "See this screen as it was then"
    return a(".id", href=f"#/?at={position}", data_moment=str(position), title=title)[
        f"#{position}"
    ]


def linked(words: str) -> list[Node]:
    """Text, with each id in it as a link. The id stays whole, so that copying gives the text."""
    parts = _ID.split(words)
    return [ref(part, part) if index % 2 else part for index, part in enumerate(parts)]


def prose(words: str) -> list[Node]:
    """The product's own words, with ids as links and what stands in backticks as code."""
    pieces = _BACKTICKED.split(words)
    return [h.code[piece] if index % 2 else linked(piece) for index, piece in enumerate(pieces)]


def text(words: str | None, *, whole: bool = False) -> Node:
    """A user's text, in its own writing direction. Long text is folded, and never cut."""
    if not words:
        return None
    start = "\n".join(words[:_FOLDED_CHARS].split("\n")[:_FOLDED_LINES])
    everything = div(".text", dir="auto")[linked(words)]
    if whole or start == words:
        return everything
    more = span(".more")[f" … show all {len(words):,} characters"]
    return details(".fold")[summary[span(".text", dir="auto")[start], more], everything]


def beginning(words: str, most: int = 100) -> str:
    """The start of the first line. Show it with a link to the rest."""
    line = words.strip().partition("\n")[0][:most]
    return line if line == words.strip() else f"{line}…"


def error_line(traceback: str) -> str:
    """The line that names the error: the first after the last frame, or else the last of all."""
    lines = traceback.strip().splitlines()
    frames = [n for n, line in enumerate(lines) if line.startswith('  File "')]
    candidates = lines[frames[-1] :] if frames else lines[::-1]
    return beginning(next((each for each in candidates if each[:1].strip()), ""), 200)


def sentence(words: str) -> list[Node]:
    """An explanation by the agenda, with its ids as links and its times in the reader's zone."""
    pieces, drawn = _IN_SENTENCE.split(words), list[Node]()
    for plain, id, instant in zip_longest(pieces[::3], pieces[1::3], pieces[2::3]):
        drawn += [prose(plain), id and a(".id", href=address("/record", id=id))[id]]
        try:
            drawn.append(instant and when(datetime.fromisoformat(instant)))
        except ValueError:  # someone's own words, which only look like a time
            drawn.append(instant)
    return drawn


def exact(value: object) -> str:
    """A value as JSON, so that 1 differs from "1", and large numbers keep every digit."""
    return json.dumps(value, ensure_ascii=False, default=str)


def data(value: object) -> Element:
    """Structured data in full, laid out."""
    return code(json.dumps(value, ensure_ascii=False, indent=2, default=str))


def code(words: str) -> Element:
    """Text whose spacing matters, such as a traceback."""
    return pre[linked(words)]


def when(instant: datetime | None) -> Node:
    """A time. The page shows it in the reader's zone."""
    if instant is None:
        return None
    return time(datetime=instant.isoformat())[f"{instant:%Y-%m-%d %H:%M:%S} UTC"]


def lasting(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def amount(value: float | None) -> str:
    """A cost or a score: two decimals, or more where that would hide a small one."""
    if value is None:
        return ""
    return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.3g}"


def counted(count: int, noun: str, *, more: bool = False) -> str:
    """Such as "3 tasks". With `more`, counting stopped early: "more than 3 tasks"."""
    return f"{'more than ' * more}{count:,} {noun}{'' if count == 1 else 's'}"


def tone_of(status: str) -> str:
    """The class that colours a status: good, busy, warn, bad or plain."""
    return _TONE_OF.get(status, "plain")


def badge(status: str | None, tone: str | None = None) -> Node:
    return status and span(class_=["badge", tone or tone_of(status)])[status.replace("_", " ")]
