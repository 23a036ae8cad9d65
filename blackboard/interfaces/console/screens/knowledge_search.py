"""Knowledge's search: `recall` over every kind of memory."""

import htpy as h
from htpy import Node

from blackboard.features.recall.model.memories import STORED_AS
from blackboard.features.recall.verbs.background import indexed_through
from blackboard.features.recall.verbs.recall import MAX_HITS, Hit
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.parts import Field
from blackboard.interfaces.console.visit import Visit, address

from . import event_parts, knowledge_parts

_PAGE, _SOUGHT_AT_ONCE = 20, 100
MOST_UNINDEXED = 20_000
"""A search indexes up to this many events itself. More are left to the background indexer."""


def form(visit: Visit) -> Node:
    return parts.filters(
        visit,
        Field("q", "Words", kind="search", hint="such as: why did we pick SQLite"),
        Field("kind", "Kind", choices=list(STORED_AS), hint="any"),
        event_parts.topic_field(visit),
        Field("by", "Agent"),
        Field("since", "From", kind="time"),
        Field("until", "Until", kind="time"),
        Field("history", "With what no longer stands", kind="tick"),
        button="Search",
    )


def results(visit: Visit) -> Node:
    """The results of the search. They are not updated until the reader searches again."""
    done, end = indexed_through(visit.present), visit.view.position
    if end - done > MOST_UNINDEXED:
        said = f"Search is still reading this board: {100 * done // end}% done. Try again shortly."
        return parts.panel("Results", lambda: [_elsewhere(visit), parts.empty(said)])
    note = h.span(".soft", data_still=True)["Best first, as of this search"]
    return parts.panel("Results", lambda: [_elsewhere(visit), _listing(visit)], note)


def _elsewhere(visit: Visit) -> Node:
    def link(name: str) -> Node:
        return h.a(href=address(f"/{name.lower()}", q=visit["q"]))[f"Search {name}"]

    return h.p(".spaced", data_key="elsewhere")[
        h.span(".soft")["This does not search the data of events, such as a job's id or text."],
        None if visit.token.topics else link("Chains"),
        link("Events"),
    ]


def _listing(visit: Visit) -> Node:
    start = min(visit.number("cursor"), MAX_HITS - _PAGE)
    most = (start + _PAGE - 1) // _SOUGHT_AT_ONCE * _SOUGHT_AT_ONCE + _SOUGHT_AT_ONCE
    hits = _found(visit, min(most + 1, MAX_HITS))
    if not (shown := hits[start : start + _PAGE]):
        wider = "" if visit["history"] else ", or include what no longer stands"
        return parts.empty(f"Nothing was found. Try other words or fewer filters{wider}.")
    end = start + len(shown)
    said = paging.extent(start, len(shown), min(len(hits), most), "result", more=len(hits) > most)
    if len(hits) == MAX_HITS:
        said += ", which are the best. For others, narrow the search."
    return [
        h.ol(".entries", start=str(start + 1))[[_hit(visit, each) for each in shown]],
        paging.forward(visit, said, end if end < len(hits) else None),
    ]


def _found(visit: Visit, most: int) -> list[Hit]:
    """A token's board is in no run, so this leaves no receipt."""
    topics = visit.topics()
    found = {
        hit.id: hit
        for topic in topics
        for hit in visit.board.recall(
            visit["q"],
            limit=most,
            topic=topic,
            kinds=list(visit.given("kind").values() or STORED_AS),
            by=list(visit.given("by").values()),
            history=bool(visit["history"]),
            all_runs=True,
            **visit.given("since", "until"),
        )
    }
    hits = list(found.values())
    return hits if len(topics) == 1 else sorted(hits, key=lambda hit: -hit.score)[:most]


def _hit(visit: Visit, hit: Hit) -> Node:
    disputes = {
        "Disputed by": knowledge_parts.cited(visit, hit.disputed_by),
        "May conflict with": knowledge_parts.cited(visit, hit.conflicts_with),
    }
    return h.li(data_key=hit.id)[
        knowledge_parts.statement(hit, hit.text),
        h.div(".spaced")[
            values.ref(hit.id, hit.kind.capitalize()),
            values.badge(hit.status),
            values.badge("disputed", "warn") if hit.disputed_by else None,
            values.topic(hit.topic) if hit.kind in ("observation", "decision") else None,
            knowledge_parts.byline(visit, hit),
            hit.confidence is not None and h.span(".soft")[f"confidence {hit.confidence:g}"],
            hit.copies > 1 and h.span(".soft")[f"said {hit.copies} times"],
        ],
        parts.facts(disputes) if any(disputes.values()) else None,
    ]
