"""Knowledge: search, decisions, beliefs and lessons.

A token that is limited by topic gets only search and decisions, within its topics, as at /v1.
"""

from collections.abc import Sequence
from functools import partial

import htpy as h
from htpy import Node

from blackboard import Decision, Lesson
from blackboard.features.decisions.queries import browsing
from blackboard.features.lessons.model import lessons
from blackboard.features.lessons.queries import in_slots
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.parts import Field
from blackboard.interfaces.console.visit import Visit, address

from . import event_parts, knowledge_beliefs, knowledge_parts, knowledge_search

_DECISIONS, _LATEST, _LESSONS = 20, 5, 25
_SLOTS = {
    lessons.ACTIVE: (lessons.GENERAL, lessons.SCOPED, lessons.REMEDIES, lessons.DOUBTED),
    "unhelpful": (lessons.DOUBTED,),
    **{each: (each,) for each in (lessons.DRAFT, lessons.RETIRED, lessons.REJECTED)},
}


def knowledge(visit: Visit) -> Node:
    tabs = {"search": _search, "decisions": _decisions}
    if not visit.token.topics:
        tabs |= {"beliefs": knowledge_beliefs.beliefs, "lessons": _lessons}
    tab = visit["tab"] or "search"
    links = {each.title(): address("/knowledge", tab=each) for each in tabs}
    if visit.token.topics and tab not in tabs:
        body: Node = parts.empty("A token that is limited by topic has Search and Decisions.")
    else:
        body = parts.guarded(lambda: tabs[visit.choice("tab", tabs, tab)](visit))
    return [
        parts.heading("Knowledge", lead="What the team has found out, decided and learned."),
        parts.tabs("Knowledge", links, tab.title()),
        body,
    ]


def _search(visit: Visit) -> Node:
    form = h.div(".seek", data_key="seek")[knowledge_search.form(visit)]
    if visit["q"].strip():
        return [form, knowledge_search.results(visit)]

    def latest() -> Node:
        view, topics = visit.view, visit.topics()
        found = browsing.newest(view, topics, view.position + 1, _LATEST, history=False)
        return _decision_list(visit, found)

    every = h.a(href=address("/knowledge", tab="decisions"))["All decisions"]
    return [
        form,
        None if visit.token.topics else knowledge_beliefs.in_dispute(visit),
        parts.panel("Latest decisions", latest, every),
    ]


def _decisions(visit: Visit) -> Node:
    def listing() -> Node:
        topics, history = visit.topics(), bool(visit["history"])
        find = partial(browsing.newest, visit.view, topics, history=history)
        shown, foot = paging.newest_first(visit, find, "decision", _DECISIONS)
        return [_decision_list(visit, shown), foot]

    history = Field("history", "With those not in force", kind="tick")
    return [
        parts.filters(visit, event_parts.topic_field(visit), history),
        parts.panel("Every decision" if visit["history"] else "Decisions in force", listing),
    ]


def _decision_list(visit: Visit, positions: list[int]) -> Node:
    found = [each._as_of(visit.view.now) for each in visit.view.records_at(Decision, positions)]
    example = h.code['blackboard decide db.engine "SQLite" --reason "One file"']
    nothing = ["There are none. Try ", example, "."]
    if visit["topic"].strip() or visit["cursor"] or visit.token.topics:
        nothing = ["There are none here. In a topic, * stands for one part, and > for the rest."]
    return [
        h.ul(".entries", data_key="decisions", data_flows=True)[
            [_decision(visit, each) for each in found]
        ],
        None if found else parts.empty(nothing),
    ]


def _decision(visit: Visit, decision: Decision) -> Node:
    cited = partial(knowledge_parts.cited, visit)
    facts = {
        "Reason": values.text(decision.reason),
        "Rejected options": knowledge_parts.texts(decision.rejected),
        "Rests on": cited([id for id in decision.because if id not in decision.shaken_by]),
        "Replaces": decision.supersedes and cited([decision.supersedes]),
        "Replaced by": decision.superseded_by and cited([decision.superseded_by]),
        "Approver": decision.approver and h.bdi[decision.approver],
    }
    return h.li(data_key=decision.id)[
        h.div(".spaced")[
            knowledge_parts.decisions_on(decision.topic),
            values.badge(decision.status),
            knowledge_parts.byline(visit, decision),
        ],
        knowledge_parts.statement(decision, decision.choice),
        knowledge_parts.shaken(visit, decision),
        parts.facts(facts) if any(facts.values()) else None,
    ]


def _lessons(visit: Visit) -> Node:
    def listing() -> Node:
        status = visit.choice("status", _SLOTS, lessons.ACTIVE)
        find = partial(in_slots, visit.view, _SLOTS[status])
        shown, foot = paging.newest_first(visit, find, "lesson", _LESSONS)
        rows = [_lesson(visit, each) for each in visit.view.records_at(Lesson, shown)]
        example = h.code['blackboard lessons add "Never edit an applied migration" --by-person']
        nothing = "There are none." if visit["status"] else ["There are none. Try ", example, "."]
        columns = ["*Lesson", "Applies", "Effect", "By", "Action"]
        return [parts.table(columns, rows, nothing, flows=True), foot]

    field = Field("status", "Status", choices=[*_SLOTS][1:], hint=lessons.ACTIVE)
    review = h.a(href=address("/reviews"))["Review the drafts"]
    return [parts.filters(visit, field), parts.panel("Lessons", listing, review)]


def _lesson(visit: Visit, lesson: Lesson) -> tuple[str, Sequence[Node]]:
    """The row's key has the version, so a confirmation that is open cannot retire a new wording."""
    return parts.row(
        f"{lesson.id} {lesson.version}",
        [
            knowledge_parts.statement(lesson, lesson.text),
            h.div(".spaced")[
                values.badge(lesson.status),
                values.badge("has not helped", "warn") if lesson.unhelpful else None,
                h.span(".soft")[lesson.kind],
                values.ref(lesson.id),
            ],
            values.text(lesson.reason),
        ],
        knowledge_parts.scope(lesson),
        knowledge_parts.effect(lesson),
        event_parts.author(visit, lesson.agent),
        parts.actions(knowledge_parts.retire(visit, lesson)),
    )
