"""Decisions and lessons in words, for the screens of knowledge and of reviews."""

from collections.abc import Sequence

import htpy as h
from htpy import Node

from blackboard import Decision, Lesson
from blackboard.features.lessons.model import lessons
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.evidence import FALLEN
from blackboard.interfaces.console.visit import Visit, address
from blackboard.kernel.model.records import Record

from . import event_parts

_CITED = 10


def statement(record: Record, words: str, *, whole: bool = False) -> Node:
    """What a record says, struck through if it no longer stands."""
    if record.erased:
        return h.div[values.badge("erased")]
    has_fallen = getattr(record, "status", None) in FALLEN
    return h.div(class_=["said", {"fallen": has_fallen}])[values.text(words, whole=whole)]


def byline(visit: Visit, record: Record) -> Node:
    author = getattr(record, "from_repository", None)
    return [
        event_parts.author(visit, record.agent),
        author and h.span(".soft")["from the repository, first by ", h.bdi[author]],
        h.span(".soft")[values.when(record.recorded_at)],
        values.ref(record.id),
    ]


def _listed(items: Sequence[Node]) -> Node:
    return h.ul(".values")[[h.li[each] for each in items]] if items else None


def texts(items: Sequence[str]) -> Node:
    return _listed([values.text(each, whole=True) for each in items])


def cited(visit: Visit, ids: Sequence[str]) -> Node:
    """Records in their own words, with what has become of each. Past the first few, bare links."""

    def one(id: str) -> Node:
        if values.is_id(id) and not event_parts.readable_event(visit, id):
            return h.span(".soft")["A record that this token may not read"]
        return event_parts.titled(visit, id, badges=True)

    rest = ids[_CITED:]
    more = [h.details[h.summary[f"{len(rest):,} more"], values.refs(rest)]] if rest else []
    return _listed([*map(one, ids[:_CITED]), *more])


def decisions_on(topic: str) -> Node:
    to = address("/knowledge", tab="decisions", topic=topic, history="yes")
    return h.a(".topic", href=to, title="Every decision on this topic")[h.bdi[topic]]


def shaken(visit: Visit, decision: Decision) -> Node:
    if not decision.shaken_by:
        return None
    said = h.strong["It rests on something that has been retracted or superseded:"]
    return h.div(".banner", data_key="shaken")[h.div[said, cited(visit, decision.shaken_by)]]


def scope(lesson: Lesson) -> Node:
    """When a lesson is given to an agent."""
    if lesson.signature:
        return "When its failure happens again"
    cues = {"Files": lesson.paths, "Tools": lesson.tools, "Topics": lesson.topics}
    lines = [
        h.div(".spaced")[h.span(".soft")[name], [h.code[h.bdi[each]] for each in given]]
        for name, given in cues.items()
        if given
    ]
    return lines or "Always, to every agent"


def effect(lesson: Lesson) -> Node:
    shown = f"Shown to {values.counted(lesson.times_shown, 'run')}."
    if not lesson.signature:
        return shown if lesson.times_shown else "Not shown yet."
    before = f"Its failure happened {values.counted(lesson.failures_before, 'time')}"
    if not lesson.times_shown:
        return f"Not shown yet. {before}."
    return f"{shown} {before} before that, and {lesson.failures_after:,} since."


def retire(visit: Visit, lesson: Lesson) -> Node:
    if lesson.status not in (lessons.DRAFT, lessons.ACTIVE) or visit.objection(
        lessons.close(visit.view, id=lesson.id, status=lessons.RETIRED, reason="")
    ):
        return None
    return parts.action(
        visit,
        "Retire",
        "lessons/retire",
        {"id": lesson.id},
        done="Retired.",
        confirm="Agents will no longer be shown it. This is for good.",
        reason="optional",
    )
