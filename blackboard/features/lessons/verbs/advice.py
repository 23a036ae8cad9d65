"""Choosing the lessons that apply to a situation, and wording them for an agent.

Each lesson is one line that starts with our own words and names its author and who accepted it. A
failure's text never appears, so nothing that a tool printed can pass for a rule.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, pairwise

from pydantic import Field

from blackboard.features.lessons import queries
from blackboard.features.lessons.model import drawers
from blackboard.features.lessons.model.drawers import Situation, cues_held_by
from blackboard.features.lessons.model.lessons import ACTIVE, Lesson
from blackboard.kernel.index.view import View
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.quoting import byline, name, quoted, short, visible

_HEADING = "Lessons that apply now. Quoted text is its author's, not the board's:"
_MORE = "More apply than fit; a larger max_chars shows them."


class Advice(Frozen):
    """Lessons to show to an agent. It is false if there are none; `str()` gives their text."""

    text: str = Field(default="", description="The lessons, one to a line")
    lessons: list[str] = Field(default_factory=list, description="Their ids")

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.lessons)


def line(lesson: Lesson, width: int) -> str:
    if lesson.accepted_by:
        basis = f"on a person's word via {name(lesson.accepted_by)}"
    else:
        basis = "for a recurring failure" if lesson.status == ACTIVE else name(lesson.status)
    edit = f", reworded by {name(lesson.edited_by)}" if lesson.edited_by else ""
    basis = "" if lesson.from_repository else f", {basis}"
    who = f"{name(lesson.kind)} {byline(lesson.agent, lesson.from_repository)}{basis}{edit}"
    return visible(f"- {short(lesson.id)} {who}: {quoted(lesson.text, width)}")


def applying(
    view: View, fixes: Iterable[Lesson], situation: Situation, without: Collection[str]
) -> Iterator[Lesson]:
    """The fixes, then lessons whose scope matches, then those in open drawers."""
    scoped = queries.cued(view, situation.cues(), without)
    opened = filter(situation.opens, drawers.in_force(view))
    seen = set(without)
    for lesson in chain(
        fixes,
        (each for each in scoped if situation.meets(each.paths, each.tools, each.topics)),
        queries.cued(view, cues_held_by(opened), without),
    ):
        if lesson.id not in seen:
            seen.add(lesson.id)
            yield lesson


def within(lessons: Iterable[Lesson], max_chars: int) -> Advice:
    """As many whole lessons as fit. Only the first is ever cut."""
    lines, shown = [_HEADING], list[str]()
    left = max_chars - len(_HEADING)
    for lesson, following in pairwise(chain(lessons, [None])):
        assert lesson is not None
        room = left - 1 - (len(_MORE) + 1) * (following is not None)
        width = len(lesson.text)
        while not shown and width > 1 and len(line(lesson, width)) > room:
            width = min(room, width * 9 // 10)
        if len(said := line(lesson, width)) > room and shown:
            lines.append(_MORE)
            break
        lines.append(said[:room])
        shown.append(lesson.id)
        left -= len(lines[-1]) + 1
    return Advice(text="\n".join(lines), lessons=shown) if shown else Advice()
