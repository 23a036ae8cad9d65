"""A briefing, and how sections are fitted into one.

Invariant: both its text and its JSON fit the size asked for, and whatever does not fit is named.
Every line starts with our own words, and agents' text appears only quoted inside one.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from .quoting import quoted

MIN_CHARS = 200
_PLAIN_NAME = re.compile(r"[\w@][\w.@-]{0,59}")
_CUT = "… marks a cut; `get ID` gives a whole record."


class Briefing(BaseModel):
    """What an agent needs to carry on. `str()` of it is the text for a model."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    position: int = Field(description="The position that it describes")
    complete: bool = Field(description="False if its text ends by naming what was left out")
    text: str = Field(description="The briefing")

    def __str__(self) -> str:
        return self.text


class Section(NamedTuple):
    """Lines on one matter, most important first."""

    name: str
    """What the list of things left out calls it."""
    call: str
    """The command that gives all of it."""
    heading: str
    lines: Sequence[str]
    first: int = 3
    """How many of its lines go in before later sections get any."""
    more: bool = False
    """Whether there may be more than these lines."""


def name(text: str) -> str:
    """A name or a topic, quoted unless it is one plain word."""
    return text if _PLAIN_NAME.fullmatch(text) else quoted(text, 60)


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


def fitted(position: int, sections: Sequence[Section], max_chars: int) -> Briefing:
    """Each section's first lines in order, and then the rest in order, while there is room."""
    sections = [
        each._replace(heading=_visible(each.heading), lines=[_visible(x) for x in each.lines])
        for each in sections
        if each.lines or each.more
    ]
    wrapping = len(json.dumps({"position": position, "complete": False, "text": ""})) + len("\n")
    room = max_chars - wrapping

    def fits(counts: list[int]) -> bool:
        return _size(_text(sections, counts, room)) <= room

    def grow(place: int, wanted: int) -> bool:
        while counts[place] < min(wanted, len(sections[place].lines)):
            counts[place] += 1
            if not fits(counts):
                counts[place] -= 1
                return False
        return True

    counts = [len(each.lines) for each in sections]
    if not fits(counts):
        counts = [0] * len(sections)
        if all(grow(place, each.first) for place, each in enumerate(sections)):
            for place, each in enumerate(sections):
                grow(place, len(each.lines))
    complete = not _left_out(sections, counts)
    return Briefing(position=position, complete=complete, text=_text(sections, counts, room))


def _size(text: str) -> int:
    """Its length as a JSON string, less the quotes. No line holds a control character."""
    return len(text) + sum(map(text.count, '"\\\n'))


def _visible(line: str) -> str:
    """What could break a line, reorder it or hide in it, spelled as JSON would."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)


def _left_out(sections: Sequence[Section], counts: Sequence[int]) -> list[str]:
    return [
        f"{'more of ' * (count > 0)}{each.name} (`{each.call}`)"
        for each, count in zip(sections, counts, strict=True)
        if each.more or count < len(each.lines)
    ]


def _text(sections: Sequence[Section], counts: Sequence[int], room: int) -> str:
    lines: list[str] = []
    for section, count in zip(sections, counts, strict=True):
        if count:
            lines += [section.heading] * bool(section.heading)
            lines += section.lines[:count]
    if any("…" in line for line in lines):
        lines.append(_CUT)
    if missing := _left_out(sections, counts):
        named: list[str] = []
        for each in missing:
            if sum(map(len, named)) + len(each) > room // 5:
                named.append("the rest (`orient` with a larger max_chars)")
                break
            named.append(each)
        lines.append(f"Left out: {'; '.join(named)}.")
    return "\n".join(lines)
