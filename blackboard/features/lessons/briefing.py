"""What a briefing says about lessons."""

from collections.abc import Iterable, Iterator

from blackboard.features.tasks.queries.claims import held_by
from blackboard.kernel.index import recent, selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.briefing import STANDING_RULES, Section
from blackboard.kernel.model.quoting import byline, listing, name, quoted, short
from blackboard.kernel.model.values import MAX_TEXT_CHARS
from blackboard.kernel.write.readers import MOST_LINES, Gathering

from . import queries
from .model import drawers
from .model.drawers import Drawer, Situation, cues_held_by
from .model.lessons import DOUBTED, DRAFT, GENERAL, REMEDIES, SCOPED, Lesson
from .verbs.advice import line

_ALL = "lessons list --status active"
_SHORTEST_LINE = 20
_MOST_INDEXED = 5
"""How many fixes, and how many scoped lessons, the index shows."""


def standing(view: View, agent: str, run: str | None, most: int = 0) -> list[Lesson]:
    """A reader's standing rules: those in open drawers, those for its tasks, then general ones.

    In each group, lessons that were added singly come first, newest first. Lessons from rule files
    follow, in the order of their files. With `most`, only that many general lessons are read.
    """
    general = recent.latest(view, Lesson, GENERAL, most)[0] if most else view.filed(Lesson, GENERAL)
    labels = [each for task in held_by(view, agent, run, -1) for each in task.labels]
    at_work = Situation.of(None, None, None, labels)
    opened = [each for each in drawers.in_force(view) if each.always or at_work.opens(each)]
    lessons: list[Lesson] = []
    for cues in (cues_held_by(opened), at_work.cues()):
        lessons += sorted(queries.cued(view, cues), key=lambda each: -each._rank())
    lessons += [each for each in reversed(general) if each.text]
    return list({each.id: each for each in lessons}.values())


def by_source(lessons: Iterable[Lesson]) -> dict[str, list[Lesson]]:
    """Group lessons under headings that name their authors, so that each line can be short."""
    groups: dict[str, list[Lesson]] = {}
    for each in lessons:
        heading = f"## Standing {name(each.kind)}s {byline(each.agent, each.from_repository)}"
        if each.accepted_by and not each.from_repository:
            heading += f", on a person's word via {name(each.accepted_by)}"
        if each.edited_by:
            heading += f", reworded by {name(each.edited_by)}"
        groups.setdefault(heading, []).append(each)
    return groups


def rule_line(lesson: Lesson, width: int = MAX_TEXT_CHARS) -> str:
    return f"- {short(lesson.id)} {quoted(lesson.text, width)}"


def standing_rules(asked: Gathering) -> Iterator[Section]:
    """Every rule that could fit, and a count of the others."""
    view, call = asked.view, "they follow as news" if asked.run else f"`{_ALL}`"
    most = min(asked.max_chars // _SHORTEST_LINE, view.position)
    for heading, lessons in by_source(standing(view, asked.agent, asked.run, most)).items():
        yield Section(STANDING_RULES, call, heading, [*map(rule_line, lessons)], 0)
    unread = max(selections.slot(view, Lesson, GENERAL).count() - most, 0)
    yield Section(STANDING_RULES, call, "", [], 0, unread > 0, unread)


def contents(asked: Gathering) -> Iterator[Section]:
    """An index of the other lessons, then the unhelpful rules and drafts that await review."""
    view, width = asked.view, asked.width
    shut = [each for each in drawers.in_force(view) if not each.always]
    remedies, scoped = (
        queries.newest(view, slot, _MOST_INDEXED + 1) for slot in (REMEDIES, SCOPED)
    )
    lines = [line(each, width // 2) for each in remedies[:_MOST_INDEXED]]
    lines += [
        f"- drawer {name(each.name)}{f' {quoted(each.about, 80)}' * bool(each.about)}{_when(each)}"
        for each in shut[:MOST_LINES]
    ]
    lines += [line(each, width // 4) + _when(each) for each in scoped[:_MOST_INDEXED]]
    heading = "## Lessons that load when they apply (`lessons relevant`, `drawers open NAME`)"
    more = len(shut) > MOST_LINES or max(len(remedies), len(scoped)) > _MOST_INDEXED
    yield Section("the index of lessons", _ALL, heading, lines, 2, more)
    lines = [
        f"{line(each, width // 4)}; it did not help in {len(each.failed_in)} runs"
        for each in queries.newest(view, DOUBTED, 3)
    ]
    heading = "## Rules put up for retirement (`lessons retire ID`, or reword with `lessons edit`)"
    yield Section("unhelpful rules", "lessons list --unhelpful", heading, lines, 1)
    waiting = ["Drafts await a person's word."] if queries.newest(view, DRAFT, 3) else []
    call = "lessons list --status draft"
    yield Section("drafts", call, f"## Draft lessons (`{call}`)", waiting, 0)


def _when(scope: Drawer | Lesson) -> str:
    kinds = {"paths": scope.paths, "tools": scope.tools, "topics": scope.topics}
    kinds["tasks"] = scope.tasks if isinstance(scope, Drawer) else []
    return "".join(f"; {kind} {listing(items, 40)}" for kind, items in kinds.items() if items)
