"""A record's tree of evidence, nested as `why` gives it."""

from collections import defaultdict

import htpy as h
from htpy import Node
from markupsafe import Markup

from blackboard.features.memory.queries.provenance import Provenance, ProvenanceLink, walk
from blackboard.kernel.catalog import TYPES

from . import paging, parts, values
from .visit import Visit, address

REACHES = ((8, 50), (25, 250), (100, 1000))
"""The depth and the number of records of a tree: at first, and each time that more is asked for."""
FALLEN = ("archived", "expired", "merged", "rejected", "retired", "retracted", "superseded")
"""The statuses of a record that no longer stands. Screens strike its text through."""
_AGAINST = ("retracted by", "disputed by", "superseded by")
_RELATIONS = {"shown": "had been shown", "supports": "agrees with"}


def traced(visit: Visit, id: str, reach: int = 0) -> Provenance:
    """The evidence under a record. Never show it to a token that is limited by topic."""
    depth, most = REACHES[min(reach, len(REACHES) - 1)]
    if reach or not visit.view.floor():
        return visit.board.why(id, depth=depth, max_records=most)
    # Cold storage is read only when more is asked for.
    found, has_gaps = walk(visit.view, visit.view.resolve(id), depth, most)
    return found.model_copy(update={"complete": False}) if has_gaps else found


def drawn(why: Provenance, reach: int = 0) -> Node:
    """The evidence as nested lists. A tree that was cut says so, and links to a larger one."""
    under: dict[str | None, list[Markup]] = defaultdict(list)
    # From the leaves up, so that a deep tree needs no deep recursion.
    for link in reversed(why.links[1:]):
        below = under[link.id] and h.ul[under[link.id]]
        under[link.of].insert(0, Markup(h.li(data_key=link.id)[_entry(link), below]))
    branches = h.ul(".evidence", data_key="evidence")[under[why.id]]
    return [
        branches if under[why.id] else parts.empty("It cites nothing, and nothing bears on it."),
        None if why.complete else _cut(why, reach),
    ]


def _cut(why: Provenance, reach: int) -> Node:
    said = f"The tree is cut short, at {values.counted(len(why.links) - 1, 'record')}."
    if reach + 1 >= len(REACHES):
        return paging.foot(f"{said} Open one of them to go on from there.")
    return paging.foot(said, **{"Show more": address("/record", id=why.id, reach=reach + 1)})


def _noun(type: str) -> str:
    """What an event is, in words: the kind of record that it makes, if it makes one."""
    if type not in TYPES:
        return type
    kind = TYPES[type].RECORD
    return (kind._KIND if kind else type).replace(".", " ").replace("_", " ")


def _entry(link: ProvenanceLink) -> Node:
    tone = "bad" if link.relation in _AGAINST else "soft"
    relation = h.span(class_=["relation", tone])[_RELATIONS.get(link.relation, link.relation)]
    if not values.is_id(link.id):
        return h.div(".spaced")[relation, h.span(".soft")[link.type], h.code[h.bdi[link.id]]]
    words = values.text(link.text, whole=True)
    return [
        h.div(".spaced")[
            relation,
            values.ref(link.id),
            h.span(".soft")[_noun(link.type)],
            values.agent(link.agent),
            values.topic(link.topic) if link.topic != link.type else None,
            values.badge(link.status),
            values.badge("needs review", "warn") if link.shaken_by else None,
        ],
        words and h.div(class_={"fallen": link.status in FALLEN})[words],
    ]
