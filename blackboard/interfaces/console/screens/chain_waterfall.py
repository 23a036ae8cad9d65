"""A chain's tree against a time axis.

The address holds the page, the node that has been zoomed in on (`under`), and how many levels are
unfolded (`levels`). The axis covers all that is under that node, so its pages can be compared.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import htpy as h
from htpy import Node

from blackboard.features.agenda.model.chains import ChainNode
from blackboard.features.agenda.queries.chain_trace import ATTEMPT, QUEUED, Stretch, Trace
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import Visit

from .event_parts import gist

if TYPE_CHECKING:
    from blackboard.kernel.index.view import View

ROWS = 100
_MOST_INDENTS = 10
_MOST_STRETCHES = 60
"""A call with more is drawn as one bar. Its attempts and waits still have rows of their own."""
_DOINGS = (QUEUED, "waiting", "running", "failed")
_SECONDS = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30
_STEPS = (
    *_SECONDS,
    *(60 * minutes for minutes in (1, 2, 5, 10, 20, 30)),
    *(3600 * hours for hours in (1, 2, 6, 12)),
    *(86400 * days for days in (1, 2, 5, 10, 20, 50, 100, 500, 10_000)),
)


class _Axis:
    def __init__(self, start: datetime, end: datetime) -> None:
        self._start, self._seconds = start, max((end - start).total_seconds(), _STEPS[0])
        step = next((each for each in _STEPS if each * 4 >= self._seconds), self._seconds)
        self._ticks = [n * step for n in range(4) if n * step < self._seconds * 0.88]

    def share(self, instant: datetime) -> float:
        return min(1, (instant - self._start).total_seconds() / self._seconds)

    def labels(self) -> Node:
        return h.svg(".axis", aria_hidden="true")[
            [
                h.text(x=_percent(tick / self._seconds), dx=3, y=13)[
                    values.lasting(tick).replace(".0 ", " ") if tick else "0"
                ]
                for tick in self._ticks
            ]
        ]

    def lines(self) -> Node:
        across = (_percent(tick / self._seconds) for tick in self._ticks)
        return [h.line(x1=x, x2=x, y2="100%") for x in across]

    def bar(self, stretch: Stretch) -> Node:
        left = self.share(stretch.start)
        width = max(self.share(stretch.end) - left, 0.004)
        return h.rect(
            class_=stretch.doing, x=_percent(left), width=_percent(width), y=7, height=10
        )[h.title[f"{stretch.doing} for {values.lasting(_seconds([stretch]))}"]]


def waterfall(visit: Visit, view: "View", trace: Trace) -> Node:
    nodes = _under(trace.nodes, visit["under"])
    top, inside = nodes[0], _sizes(nodes)
    stretches = {node.id: trace.stretches(node) for node in nodes}
    axis, is_cut = _axis(nodes, [each for own in stretches.values() for each in own], trace.now)
    levels = visit.number("levels") or len(nodes)
    page = Slice(visit, [n for n in nodes if n.depth - top.depth < levels], ROWS)
    positions = [node.position for node in page.items if node.kind == "event"]
    said = {event.id: gist(event) for event in view.events_at(positions)}
    shallowest = min(node.depth for node in page.items)

    def row(node: ChainNode) -> Node:
        own, more = stretches[node.id], None
        if node is not top and (count := inside[node.id]):
            is_folded = node.depth - top.depth == levels - 1
            if is_folded or node.kind == "call":
                to = visit.here(under=node.id, cursor=None)
                label = f"{count:,} folded" if is_folded else "zoom"
                more = h.a(".zoom", href=to, title="Show only this, on its own time axis")[label]
        indent = min(node.depth - shallowest, _MOST_INDENTS)
        note = values.sentence(node.text) if node.kind == "wait" else said.get(node.id, node.text)
        return h.tr(class_=node.kind, data_key=node.id)[
            h.th(scope="row", class_=f"indent-{indent}")[_name(node, more, note)],
            h.td[values.badge(node.status)],
            h.td(".track")[_track(axis, node, own)],
            h.td(".number")[_duration(node, own)],
            h.td(".number")[values.amount(node.cost or None)],
        ]

    head = h.tr[
        h.th(scope="col")["What"],
        h.th(scope="col")["Status"],
        h.th(".track", scope="col")[h.span(".unseen")["When"], axis.labels()],
        h.th(".number", scope="col")["Duration"],
        h.th(".number", scope="col")["Cost"],
    ]
    folded = len(nodes) - sum(node.depth - top.depth < levels for node in nodes)
    foot = page.said("row") + (f", and {folded:,} folded" if folded else "")
    foot += ". Bars that reach the right edge go on until now." if is_cut else ""
    return [
        _controls(visit, trace, nodes),
        h.table(".waterfall", data_key="waterfall")[h.thead[head], h.tbody[map(row, page.items)]],
        paging.foot(foot, **page.links()),
    ]


def _axis(
    nodes: Sequence[ChainNode], every: Sequence[Stretch], now: datetime
) -> tuple[_Axis, bool]:
    """The axis, and whether it stops short of now. It does if an open wait would dwarf the work."""
    instants = [each.started_at for each in nodes] + [each.start for each in every]
    instants += [each.end for each in every if each.end < now or each.doing not in _DOINGS[:2]]
    start, busy_until = min(instants), max(instants)
    end = max([busy_until, *(each.end for each in every)])
    is_cut = busy_until > start and end - start > (busy_until - start) * 2
    return _Axis(start, start + (busy_until - start) * 1.25 if is_cut else end), is_cut


def _controls(visit: Visit, trace: Trace, nodes: Sequence[ChainNode]) -> Node:
    top, links = nodes[0], {}
    if top.parent:
        links["Whole chain"] = visit.here(under=None, cursor=None)
        if top.parent != trace.root.id:
            links["One level up"] = visit.here(under=top.parent, cursor=None)
    if visit["levels"]:
        links["Unfold all"] = visit.here(levels=None, cursor=None)
    elif max(node.depth for node in nodes) - top.depth > 1:
        links["Fold"] = visit.here(levels=2, cursor=None)
    key = [h.span(class_=["key", doing])[doing] for doing in _DOINGS]
    return h.div(".pager", data_key="controls")[
        h.span(".spaced")[key],
        [parts.button(name, to) for name, to in links.items()],
    ]


def _name(node: ChainNode, more: Node, note: Node) -> Node:
    link = values.ref(node.id.rstrip("!"), h.bdi[node.name])
    if node.kind == "call":
        words: Node = [values.ref(node.id, "call"), " ", values.agent(node.agent)]
    elif node.kind == "event":
        words = [link, h.span(".soft")[" by "], values.agent(node.agent)]
    elif node.kind == ATTEMPT:
        words = values.ref(node.id.rstrip("!"), f"attempt {node.name}")
    else:
        words = [h.span(".soft")[node.kind, " "], link]
    tone = "bad" if node.status in ("failed", "lost") else "soft"
    return [h.div[words, " ", more], note and h.div(class_=["note", tone], dir="auto")[note]]


def _track(axis: _Axis, node: ChainNode, own: Sequence[Stretch]) -> Node:
    if len(own) > _MOST_STRETCHES:
        own = [Stretch("running", own[0].start, own[-1].end)]
    # A short stretch is drawn wider than it is, so the idle ones go underneath.
    marks = [axis.bar(e) for doing in _DOINGS for e in own if e.doing == doing]
    dot = h.circle(cx=_percent(axis.share(node.started_at)), cy=12, r=4)
    return h.svg(aria_hidden="true")[axis.lines(), marks or dot]


def _duration(node: ChainNode, own: Sequence[Stretch]) -> Node:
    queued = _seconds([each for each in own if each.doing == QUEUED])
    if not own:
        return None
    return [
        values.lasting(_seconds(own) - queued),
        h.div(".note.soft")[f"+ {values.lasting(queued)} queued"] if queued >= 0.001 else None,
    ]


def _under(nodes: Sequence[ChainNode], id: str) -> Sequence[ChainNode]:
    """A node and its descendants. An unknown id gives all nodes: it may be newer than the view."""
    start = next((at for at, node in enumerate(nodes) if node.id == id), 0)
    return nodes[start : start + 1 + _sizes(nodes)[nodes[start].id]]


def _sizes(nodes: Sequence[ChainNode]) -> dict[str, int]:
    """How many nodes are under each."""
    sizes = dict.fromkeys((node.id for node in nodes), 0)
    for node in reversed(nodes):
        if node.parent in sizes:
            sizes[node.parent] += 1 + sizes[node.id]
    return sizes


def _seconds(stretches: Sequence[Stretch]) -> float:
    return sum((each.end - each.start).total_seconds() for each in stretches)


def _percent(share: float) -> str:
    return f"{share * 100:.2f}%"
