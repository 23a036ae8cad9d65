"""A card for each thing that awaits a verdict.

Invariant: a card's `data-binds` is a digest of all that it shows. When that changes, the page
disables the card's buttons until the reader confirms having read it again.
"""

from collections.abc import Callable
from functools import partial
from hashlib import sha256

import htpy as h
from htpy import Node

from blackboard import Approval, Decision, Lesson, Task
from blackboard.common.errors import BlackboardError, Invalid
from blackboard.features.lessons.model import lessons
from blackboard.features.verdicts import model as verdicts
from blackboard.interfaces.console import evidence, parts, values
from blackboard.interfaces.console.visit import Visit
from blackboard.kernel.model.rules import Proposal

from . import event_parts, knowledge_parts
from .knowledge_parts import statement, texts

_WITHDRAWN = ("erased", "retracted", "superseded")


def request_card(visit: Visit, request: Approval) -> Node:
    rule = partial(verdicts.settle, visit.view, visit.token.agent, id=request.id, reason="")
    no_approval = _hindrance(visit, partial(rule, verdicts.VerdictApproved))
    no_rejection = _hindrance(visit, partial(rule, verdicts.VerdictRejected))
    approve = parts.action(
        visit, "Approve", "approvals/approve", {"id": request.id}, done="Approved.", tone="primary"
    )
    reject = parts.action(
        visit,
        "Reject",
        "approvals/reject",
        {"id": request.id},
        done="Rejected.",
        confirm=f"{request.requester} will be able to read why.",
        reason="required",
    )
    buttons = [None if no_approval else approve, None if no_rejection else reject]
    return _card(request, lambda: [_request(visit, request), no_approval], buttons)


def lesson_card(visit: Visit, lesson: Lesson) -> Node:
    is_draft = lesson.status == lessons.DRAFT
    read = {"id": lesson.id, "expect": lesson.version}
    no_accepting = _hindrance(
        visit, lambda: lessons.accept(visit.view, id=lesson.id, expect=lesson.version)
    )
    label, done = ("Accept", "Accepted.") if is_draft else ("Keep", "Kept.")
    accept = parts.action(visit, label, "lessons/accept", read, done=done, tone="primary")
    refuse = knowledge_parts.retire(visit, lesson)
    if refuse and is_draft:
        refuse = parts.action(
            visit,
            "Reject",
            "lessons/reject",
            {"id": lesson.id},
            done="Rejected.",
            confirm="No agent will be shown it.",
            reason="optional",
        )
    buttons = [None if no_accepting else accept, refuse]
    return _card(lesson, lambda: [_lesson(visit, lesson), no_accepting], buttons)


def _card(record: Approval | Lesson, draw: Callable[[], Node], buttons: list[Node]) -> Node:
    """What cannot be shown cannot be judged, so a card that fails has no buttons."""
    try:
        shown = h.fragment[draw()].__html__()
    except BlackboardError as error:
        return h.li(".card", data_key=record.id)[values.ref(record.id), parts.failure(error)]
    digest = sha256(shown.encode(errors="replace")).hexdigest()
    return h.li(".card", data_key=record.id, data_stays=record.position, data_binds=digest)[
        shown, parts.actions(*buttons)
    ]


def _hindrance(visit: Visit, rule: Callable[[], Proposal]) -> Node:
    """Why the board would refuse this verdict, if it would."""
    if not visit.may_act:
        return None
    try:
        objection = visit.objection(rule())
    except BlackboardError as error:
        return parts.failure(error)
    said = f"You may not give this verdict: {objection}. The board's owner can grant that."
    return objection and h.p(".banner", data_key="objection")[said]


def _request(visit: Visit, request: Approval) -> Node:
    subject = visit.board.get(request.subject)
    if not isinstance(subject, Decision | Task):
        raise Invalid(
            f"This version cannot read {subject.id}.", "Upgrade, to give a verdict on it."
        )
    asking: dict[str, Node] = {
        "Asked by": h.span(".spaced")[
            values.agent(request.requester), h.span(".soft")[values.when(request.recorded_at)]
        ],
        "Asked of": h.bdi[request.approver],
        "Answer by": values.when(request.expires_at) or "No deadline",
    }
    if isinstance(subject, Decision):
        title = ["Decision on ", knowledge_parts.decisions_on(subject.topic)]
        words, facts = subject.choice, _decision(visit, subject)
    else:
        title, words, facts = ["Finished task"], subject.title, _task(subject)
    return [
        h.div(".spaced", data_key="title")[h.h3[title], values.ref(subject.id)],
        statement(subject, words, whole=True),
        _beside_evidence(visit, subject.id, facts | asking),
    ]


def _decision(visit: Visit, decision: Decision) -> dict[str, Node]:
    replaced = decision.supersedes and visit.view.record(Decision, decision.supersedes)
    return {
        "Reason": values.text(decision.reason, whole=True) or h.span(".soft")["None was given"],
        "Rejected options": texts(decision.rejected),
        "Would replace": [
            values.text(replaced.choice, whole=True),
            h.div(".spaced")[values.badge(replaced.status), values.ref(replaced.id)],
        ]
        if replaced
        else None,
        "Fallen grounds": knowledge_parts.cited(visit, decision.shaken_by),
    }


def _task(task: Task) -> dict[str, Node]:
    place = [each for each in (task.branch, task.commit) if each]
    return {
        "Description": values.text(task.description, whole=True),
        "Criteria": texts(task.acceptance) or h.span(".soft")["None were set"],
        "What was done": values.text(task.summary, whole=True),
        "Finished on": h.span(".spaced")[[h.code[each] for each in place]] if place else None,
    }


def _lesson(visit: Visit, lesson: Lesson) -> Node:
    title = f"Draft {lesson.kind}" if lesson.status == lessons.DRAFT else "Rule that has not helped"
    failed = f"{len(lesson.failed_in)} of the last {len(lesson.shown_in)} runs that were shown it"
    facts = {
        "Applies": knowledge_parts.scope(lesson),
        "Effect": f"{failed} failed again." if lesson.unhelpful else None,
        "Written by": h.span(".spaced")[knowledge_parts.byline(visit, lesson)],
        "Reworded by": lesson.edited_by
        and [event_parts.author(visit, lesson.edited_by), f", to version {lesson.version}"],
    }
    return [
        h.div(".spaced", data_key="title")[h.h3[title]],
        statement(lesson, lesson.text, whole=True),
        _beside_evidence(visit, lesson.id, facts),
    ]


def _beside_evidence(visit: Visit, id: str, facts: dict[str, Node]) -> Node:
    why = evidence.traced(visit, id)
    grounds = [each for each in why.links if each.id in why.evidence]
    fallen = sorted({each.status for each in grounds if each.status and each.status in _WITHDRAWN})
    warning = h.p(".failure", data_key="fallen")[
        h.strong[f"Some of its evidence has been {' or '.join(fallen)}."]
    ]
    return [
        warning if fallen else None,
        h.div(".columns", data_key="case")[
            parts.facts(facts), h.div(".stack")[h.h4["Evidence"], evidence.drawn(why)]
        ],
    ]
