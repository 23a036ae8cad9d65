"""A record: any id in full, with its history, its author, its evidence and what rests on it."""

from contextlib import suppress

import htpy as h
from htpy import Node

from blackboard import Event, Result, Task
from blackboard.common.errors import BlackboardError, Corrupt
from blackboard.features.access.verbs.token_limits import check_records
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.history.queries import related
from blackboard.features.memory.model import provenance
from blackboard.features.memory.model.provenance import Retraction, retractable
from blackboard.interfaces.console import evidence, paging, parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import Visit, address
from blackboard.kernel.model.access import Key, standing
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import unknown

from . import event_parts, record_fields
from .task_detail import task_panels
from .task_parts import title

_ROWS, _LINES = 20, 500
_TITLES = {"activation": "Call", "approval": "Request for approval", "parked": "Parked event"}
_AWAITING = (
    ("approval", "pending"),
    ("decision", "pending"),
    ("lesson", "draft"),
)
_BEARINGS = {
    "because": "rests on it",
    "contradicts": "contradicts it",
    "evidence": "cites it",
    "event": "parked it",
    "request": "answers it",
    "supersedes": "supersedes it",
    "supports": "agrees with it",
    "thread": "is in its thread",
    "triggers": "was woken by it",
}


def record(visit: Visit) -> Node:
    try:
        first = _first_event(visit)
    except BlackboardError as error:
        return _not_found(visit, error)
    damage = None
    try:
        found = visit.board.get(first.id)
    except Corrupt as error:
        found, damage = first, parts.failure(error)
    views = {"Summary": visit.here(tab=None), "JSON": visit.here(tab="json")}
    is_json = visit["tab"] == "json"
    return [
        _heading(visit, found, first),
        damage,
        _warning(visit, found, first),
        parts.tabs("Views", views, "JSON" if is_json else "Summary"),
        _json(found, first) if is_json else _summary(visit, found, first),
    ]


def _first_event(visit: Visit) -> Event:
    ref = visit["id"].strip()
    check_records(visit.token, {"id": ref}, ["id"], visit.board)
    id = ref
    with suppress(Corrupt):  # that is reported later, with all else that is known of the record
        id = visit.board.get(ref).id
    if not (event := event_parts.readable_event(visit, visit.view.resolve(id))):
        raise unknown(ref[:100])
    return event


def _not_found(visit: Visit, error: BlackboardError) -> Node:
    later = h.p(data_key="later")[
        "It may have been written after this moment. ",
        h.a(href=visit.here(at="now"))["Look for it in the present"],
    ]
    field = parts.Field("id", "An id, or its first few characters", kind="search")
    return [
        parts.heading("A record"),
        parts.filters(visit, field, button="Open"),
        [parts.failure(error), visit.is_past and later] if visit["id"].strip() else None,
    ]


def _heading(visit: Visit, found: Record, first: Event) -> Node:
    kind = _TITLES.get(found._KIND) or found._KIND.replace("_", " ").capitalize() or "Event"
    status = getattr(found, "status", None)
    return parts.heading(
        h.bdi[title(found)] if isinstance(found, Task) else f"{kind} {found.id[:8]}",
        values.badge(status) if isinstance(status, str) and not isinstance(found, Task) else None,
        values.badge("erased") if found.erased else None,
        None if first.readable else values.badge("unreadable", "warn"),
    )


def _warning(visit: Visit, found: Record, first: Event) -> Node:
    """Why the record should not be taken as it reads."""
    said: Node = None
    retraction = visit.view.occupant(Retraction, found.id)
    if retraction and event_parts.readable_event(visit, retraction.id):
        by = event_parts.author(visit, retraction.agent)
        reason = values.text(retraction.reason, whole=True)
        said = ["Retracted by ", by, ", ", values.when(retraction.recorded_at), ". ", reason]
        if retraction.flagged:
            flagged = record_fields.listed(visit, retraction.flagged)
            said = [said, h.p["These decisions rested on it:"], flagged]
    elif values.is_id(successor := getattr(found, "superseded_by", "")):
        said = ["Superseded by ", event_parts.titled(visit, successor)]
    elif getattr(found, "shaken_by", None):
        said = "It rests on something that has been retracted or superseded, so it needs review."
    elif found.erased:
        said = "Its content has been erased. Its id, topic, links and times remain."
    elif not first.readable:
        said = (
            "This version cannot read the event, so its fields are shown as they were stored."
            " A newer release, or the plug-in that wrote it, may read it."
        )
    return said and h.div(".banner", data_key="warning")[h.div[said]]


def _json(found: Record, first: Event) -> Node:
    return [
        found != first and parts.panel("The record", lambda: _dumped(found)),
        parts.panel("Its event", lambda: _dumped(first)),
    ]


def _dumped(found: Record) -> Node:
    return values.data(found.model_dump(mode="json"))


def _summary(visit: Visit, found: Record, first: Event) -> Node:
    """A token limited by topic gets nothing that `get` and `events` would not give it."""
    is_free = not visit.token.topics
    if isinstance(found, Task):
        content = task_panels(visit, found)
    else:
        content = parts.panel(
            "Content",
            lambda: [record_fields.fields(visit, found), _buttons(visit, first)],
            is_free and not visit.is_past and _where_to_act(found),
        )
    result = found if is_free and isinstance(found, Result) and not found.erased else None
    return h.div(".record", data_key=found.id)[
        h.div(".stack")[
            content,
            result and parts.panel("Output", lambda: _output(visit, result)),
            is_free and parts.panel("Evidence", lambda: _evidence(visit, first)),
            is_free and parts.panel("What rests on it", lambda: _resting(visit, first)),
            parts.panel("History", lambda: _history(visit, first)),
        ],
        parts.panel("Origin", lambda: _origin(visit, first)),
    ]


def _where_to_act(found: Record) -> Node:
    """A link to the screen that has the buttons, for what waits for a person."""
    if isinstance(found, Parked) and found.status == "parked":
        return h.a(href=address("/agent", name=found.subscription, tab="parked"))[
            "Retry or drop it"
        ]
    if (found._KIND, getattr(found, "status", None)) in _AWAITING:
        return h.a(href=address("/reviews"))["Go to Reviews"]
    return None


def _buttons(visit: Visit, first: Event) -> Node:
    if not visit.may_act:
        return None
    try:
        if visit.objection(provenance.retract(retractable(visit.view, first.id), "", [])):
            return None
    except BlackboardError:
        return None
    retract = parts.action(
        visit,
        "Retract",
        "retract",
        {"id": first.id},
        done="Retracted.",
        confirm="This is for good. Decisions that rest on it are flagged, and their authors told.",
        reason="required",
    )
    return parts.actions(retract)


def _output(visit: Visit, result: Result) -> Node:
    if not result.lines:
        return parts.empty("It is empty.")
    page = Slice(visit, range(1, result.lines + 1), _LINES, "line_cursor")
    lines = f"{page.items[0]}-{page.items[-1]}"
    return [values.code(visit.board.results.get(result.ref, lines=lines)), page.foot("line")]


def _origin(visit: Visit, first: Event) -> Node:
    steps = f"{values.counted(first.depth, 'reaction')} from its start"
    return parts.facts(
        {
            "Id": h.code[first.id],
            "Written": h.span(".spaced")[
                values.when(first.recorded_at), values.moment(first.position)
            ],
            "Author": event_parts.author(visit, first.agent),
            "Run": event_parts.run(visit, first.run),
            "Topic": values.topic(first.topic),
            "Type": h.a(href=address("/events", type=first.type))[h.bdi[first.type]],
            "Caused by": first.cause and event_parts.titled(visit, first.cause, badges=True),
            "Chain": event_parts.chain(visit, first, steps if first.depth else "See what followed"),
            "Signed with": [_key_status(visit, first), h.div[h.code[first.key]]],
            "Trace": first.trace and h.code[first.trace],
        }
    )


def _key_status(visit: Visit, first: Event) -> Node:
    """Whether the key may still write."""
    if visit.token.topics:
        return None
    if not (key := visit.view.occupant(Key, first.key)):
        return values.badge("not known to this board", "warn")
    if standing(visit.view, first.agent, first.key).member:
        how = "admitted by an owner" if key.status == "admitted" else "joined by itself"
        return h.span(".spaced")[values.badge("may write", "good"), h.span(".soft")[how]]
    return values.badge("revoked" if key.status == "revoked" else "no longer admitted", "bad")


def _evidence(visit: Visit, first: Event) -> Node:
    reach = visit.number("reach")
    why = evidence.traced(visit, first.id, reach)
    weighed = why.confidence is not None and len(why.links) > 1
    return [
        weighed and h.p[f"On all the evidence, its confidence is {values.amount(why.confidence)}."],
        evidence.drawn(why, reach),
    ]


def _resting(visit: Visit, first: Event) -> Node:
    bounded, cursor = not visit["citations"], "resting_cursor"
    found = visit.listed(lambda view: related.resting(view, first, bounded=bounded), cursor, _ROWS)
    rows = [
        parts.row(
            str(event.position),
            _bearing(event, first.id),
            event_parts.happened(visit, event),
            values.agent(event.agent),
            values.when(event.recorded_at),
        )
        for event in found
    ]
    unread = h.p(".soft", data_key="unread")[
        f"Of finished tasks and of lessons, only the next {related.MOST_CITING:,} were checked. ",
        h.a(href=visit.here(citations="all", **{cursor: None}))["Check them all"],
    ]
    return [
        parts.table(["How", "*What", "By", "When"], rows, "Nothing cites it, or reacted to it."),
        paging.of_verb(visit, found, "event", cursor),
        bounded and related.may_be_cited_later(visit.view, first) and unread,
    ]


def _bearing(event: Event, id: str) -> Node:
    names = [k for k, v in event.details.items() if v == id or (isinstance(v, list) and id in v)]
    known = next((_BEARINGS[name] for name in names if name in _BEARINGS), None)
    said = known or ("reacted to it" if event.cause == id else "names it")
    return values.badge(said, "bad" if said == _BEARINGS["contradicts"] else "plain")


def _history(visit: Visit, first: Event) -> Node:
    cursor = "history_cursor"
    topics = visit.token.topics
    found = visit.listed(lambda view: related.changes(view, first, topics), cursor, _ROWS)
    rows = [
        parts.row(
            str(event.position),
            event_parts.when(event),
            event_parts.happened(visit, event, subject=first.id),
            event_parts.author(visit, event.agent),
        )
        for event in found
    ]
    return [
        parts.table(["When", "*What happened", "By"], rows, "There are no more."),
        paging.of_verb(visit, found, "event", cursor),
    ]
