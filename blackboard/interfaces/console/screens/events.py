"""Events: all of them, newest first, filtered, and paged by position."""

import htpy as h
from htpy import Node

from blackboard.features.history.queries.browsing import Found, Search, Wanted
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.paging import UNBOUNDED
from blackboard.interfaces.console.parts import Field
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address
from blackboard.kernel.model.phrases import Phrase
from blackboard.kernel.model.times import MICROSECOND
from blackboard.kernel.model.values import checked_name, checked_pattern

from . import event_parts

_BEFORE, _AFTER = "cursor_before", "cursor_after"
_FILTERS = ("q", "topic", "by", "type", "run", "since", "until")


def events(visit: Visit) -> Node:
    form = parts.filters(
        visit,
        Field("q", "Text or data", hint=event_parts.PHRASE_HINT),
        event_parts.topic_field(visit),
        Field("by", "Agent"),
        Field("type", "Type", hint="such as task.*"),
        Field("run", "Run"),
        Field("since", "From", kind="time"),
        Field("until", "Until", kind="time"),
        Field("bookkeeping", "With bookkeeping", kind="tick"),
    )
    clear = visit.given(*_FILTERS) and h.a(href=address("/events"))["Clear the filters"]
    return [
        parts.heading("Events", lead="Everything that has happened on the board, newest first."),
        form,
        parts.panel("The log", lambda: _listing(visit), clear or None),
    ]


def _listing(visit: Visit) -> Node:
    span, wanted = _span(visit), _wanted(visit)
    search = Search(visit.view, wanted)
    finder = Search(visit.view, wanted, bounded=False) if visit[UNBOUNDED] else search
    before, after = visit.number(_BEFORE, span.stop), visit.number(_AFTER)
    is_rising, newest = bool(visit[_AFTER]), None
    rest = range(max(span.start, after + 1), min(span.stop, before))
    if (total := search.total(span)) is None:
        newest = search.find(span[::-1], paging.MOST_COUNTED + 1)
    if newest and rest == span and not is_rising and finder is search:
        found = newest
    else:
        found = finder.find(rest if is_rising else rest[::-1], PAGE_SIZE + 1)
    shown = found.positions[:PAGE_SIZE]
    is_full = len(found.positions) > PAGE_SIZE
    onward = shown[-1] if is_full else found.gave_up_at

    def to(before: int | None = None, after: int | None = None) -> str:
        return visit.here(**{_BEFORE: before, _AFTER: after})

    if is_rising:
        newer, older = onward, rest.start if rest.start > span.start else None
    else:
        newer, older = before - 1 if before < span.stop else None, onward
    gave_up = not is_full and found.gave_up_at
    return [
        event_parts.table(
            visit,
            reversed(visit.view.events_at(shown)),
            "None so far." if gave_up else _nothing(visit),
        ),
        _unfinished(visit, gave_up) if gave_up else None,
        event_parts.held_still() if visit[UNBOUNDED] and wanted.phrase else None,
        paging.foot(
            _how_many(len(shown), total, newest),
            Newest=None if newer is None else to(),
            Newer=None if newer is None else to(after=newer),
            Older=None if older is None else to(before=older),
            Oldest=None if older is None else to(after=0),
        ),
    ]


def _wanted(visit: Visit) -> Wanted:
    return Wanted(
        topics=visit.topics(),
        type=visit.checked("type", checked_pattern),
        agent=visit.checked("by", checked_name),
        run=visit.checked("run", checked_name),
        bookkeeping=bool(visit["bookkeeping"]),
        phrase=visit.checked("q", Phrase),
    )


def _span(visit: Visit) -> range:
    """The positions between the two times, without those that a trim has thinned."""
    view, (since, until) = visit.view, visit.period()
    first = view.at_time(since - MICROSECOND).position + 1 if since else 1
    return range(
        max(first, view.floor() + 1), (view.at_time(until) if until else view).position + 1
    )


def _how_many(shown: int, total: int | None, newest: Found | None) -> str:
    """Where the `total` is not known, `newest` holds the events that were counted."""
    if newest and newest.gave_up_at:
        found = max(len(newest.positions), shown)
        return f"{shown:,} of at least {values.counted(found, 'event')}" if found else ""
    if newest and newest.positions:
        return paging.some_of(shown, len(newest.positions), "event")
    if not total:
        return ""
    return f"{shown:,} of " * (shown < total) + values.counted(total, "event")


def _unfinished(visit: Visit, position: int) -> Node:
    return h.p(".banner", data_key="unfinished")[
        h.span[f"To stay quick, the search stopped at position {position:,}. There may be more."],
        h.a(".button", href=visit.here(**{UNBOUNDED: "yes"}))["Search the whole log"],
    ]


def _nothing(visit: Visit) -> Node:
    if visit[_BEFORE] or visit[_AFTER]:
        return "There are no more."
    if visit.view.floor() and not visit.given(*_FILTERS):
        return "Nothing has been recorded since the part that was trimmed."
    if visit["q"]:
        return f"No event fits these filters. {event_parts.PHRASE_HELP}"
    if visit.given(*_FILTERS):
        return (
            "No event fits these filters. In a topic or a type, * stands for one part of the"
            " name, and > for all the rest."
        )
    return ["Nothing has been recorded yet. Try ", h.code['blackboard observe notes "Hello"'], "."]
