"""A briefing, and how sections are fitted into one.

Invariant: a briefing fits the size asked for, as text and as JSON, and it names what it leaves out.
Every line starts with our own words. Agents' text appears only in quotes, within a line.
"""

import json
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from .frozen import Frozen
from .quoting import visible

MIN_CHARS = 200
MOST_LINES = 20
"""The usual limit on a section's lines. Lines beyond it get only the room that is left over."""
STANDING_RULES = "standing rules"
"""The name of the sections of rules. A rule is shown whole, or else counted as left out."""
_LEAD_LINES = 5
"""Enough for a task, its next step, its constraints, how to resume it and how to finish it."""
_CUT = "… marks a cut; `get ID` gives a whole record."


class Briefing(Frozen):
    """What an agent needs to carry on. `str()` of it is the text for a model."""

    position: int = Field(description="The position that it describes")
    complete: bool = Field(description="False if its text ends by naming what was left out")
    text: str = Field(description="The briefing")

    def __str__(self) -> str:
        return self.text


class Section(NamedTuple):
    """Lines on one matter, most important first."""

    name: str
    """Its name in the line that says what was left out."""
    call: str
    """The command that gives all of it."""
    heading: str
    lines: Sequence[str]
    first: int = 3
    """How many of its lines go in before later sections get any."""
    more: bool = False
    """Whether there may be more than these lines."""
    unread: int = 0
    """For standing rules, how many more there are."""


def room_in(position: int, max_chars: int) -> int:
    """How much of `max_chars` is left for the text, once the briefing is JSON on a line."""
    return max_chars - len(json.dumps({"position": position, "complete": False, "text": ""})) - 1


def size_of(text: str) -> int:
    """The length inside a JSON string of text whose only control characters are line ends."""
    return len(text) + sum(map(text.count, '"\\\n'))


def fitted(
    position: int, sections: Sequence[Section], max_chars: int, lead: Sequence[Section] = ()
) -> Briefing:
    """Fit sections into a size: the first lines of each, then the rest while there is room.

    Standing rules get their room before all but the first lines of the sections in `lead`.
    """
    sections = [each for each in sections if each.lines or each.more]
    layout = _Layout(sections, room_in(position, max_chars))
    if not layout.fits():
        layout.shown = [[] for _ in sections]
        rules = [place for place, each in enumerate(sections) if each.name == STANDING_RULES]
        others = [place for place, each in enumerate(sections) if each.name != STANDING_RULES]
        if rules:
            layout.naming = 0
            for place in others:
                if sections[place] in lead:
                    layout.grow(place, min(_LEAD_LINES, sections[place].first))
            layout.add_rules(rules)
            layout.name_what_fits()
        if all(layout.grow(place, sections[place].first) for place in others):
            for place in others:
                layout.grow(place, MOST_LINES)
            for place in others:
                layout.grow(place, len(sections[place].lines))
    return Briefing(position=position, complete=not layout.left_out(), text=layout.text())


class _Layout:
    """The lines of each section that are shown so far. At first that is all of them."""

    def __init__(self, sections: Sequence[Section], room: int) -> None:
        self._sections = [
            each._replace(heading=visible(each.heading), lines=[*map(visible, each.lines)])
            for each in sections
        ]
        self._room = room
        self.shown = [list(each.lines) for each in self._sections]
        self.naming = room // 5
        """How many characters may go to naming what is left out."""

    def fits(self) -> bool:
        return size_of(self.text()) <= self._room

    def grow(self, place: int, wanted: int) -> bool:
        """Show up to `wanted` lines of a section, and say whether they all fitted."""
        lines, had = self._sections[place].lines[:wanted], len(self.shown[place])

        def overflows(count: int) -> bool:
            self.shown[place] = list(lines[:count])
            return not self.fits()

        if len(lines) <= had or not overflows(len(lines)):
            return True
        room_for = had + bisect(range(had + 1, len(lines)), False, key=overflows)
        self.shown[place] = list(lines[:room_for])
        return False

    def add_rules(self, places: Sequence[int]) -> None:
        """Show every rule that fits whole. A long one does not keep out those after it."""
        for place in places:
            self.shown[place] = list(self._sections[place].lines)
        if self.fits():
            return
        for place in places:
            self.shown[place] = []
        spare = self._room - size_of(self.text())
        for place in places:
            section, shown = self._sections[place], self.shown[place]
            for line in section.lines:
                cost = size_of(f"\n{line}" if shown else f"\n{section.heading}\n{line}")
                if cost <= spare:
                    shown.append(line)
                    spare -= cost

    def name_what_fits(self) -> None:
        self.naming = self._room // 5
        while self.naming and not self.fits():
            self.naming = self.naming * 3 // 4

    def left_out(self) -> list[str]:
        missing, rules, call = [], 0, ""
        for each, shown in zip(self._sections, self.shown, strict=True):
            if each.name == STANDING_RULES:
                rules, call = rules + each.unread + len(each.lines) - len(shown), each.call
            elif each.more or len(shown) < len(each.lines):
                missing.append(f"{'more of ' * bool(shown)}{each.name} (`{each.call}`)")
        return [f"{rules} of the {STANDING_RULES} ({call})"] * bool(rules) + missing

    def text(self) -> str:
        lines: list[str] = []
        cut, heading = False, ""
        for section, shown in zip(self._sections, self.shown, strict=True):
            if shown:
                lines += [section.heading] * (section.heading not in ("", heading)) + shown
                heading = section.heading
                cut |= section.name != STANDING_RULES and any("…" in line for line in shown)
        lines += [_CUT] * cut
        if missing := self.left_out():
            named: list[str] = []
            for each in missing:
                if STANDING_RULES not in each and sum(map(len, named)) + len(each) > self.naming:
                    named.append("the rest (ask with a larger max_chars)")
                    break
                named.append(each)
            lines.append(f"Left out: {'; '.join(named)}.")
        return "\n".join(lines)
