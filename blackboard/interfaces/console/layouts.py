"""Where the boxes and arrows of a directed graph go, from left to right.

fast-sugiyama puts the boxes in columns, and keeps a place for each arrow in every column that it
crosses. An arrow runs level through those places and bends only between columns: it meets no box.

Such a place is called a stop. Boxes are numbered from 0, the stops that we add for labels follow
them, and the stops that the library adds are negative.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import count, pairwise

from fast_sugiyama import from_edges

Point = tuple[int, int]
Pair = tuple[int, int]

WIDTH = 200
"""The width of every box, in pixels."""
ROOM = 26
"""The space above each box, for an arrow from the box to itself."""
_MARGIN, _LANE, _LABEL, _LOOSE_PER_ROW = 8, 12, 30, 5


@dataclass
class Layout:
    width: int = 0
    height: int = 0
    corners: dict[int, Point] = field(default_factory=dict)
    """The top left of each box."""
    routes: dict[Pair, list[Point]] = field(default_factory=dict)
    """The points that each arrow joins, from its tail to its head."""
    labels: dict[Pair, Point] = field(default_factory=dict)
    """The middle of each label's lower edge."""


@lru_cache(maxsize=64)
def laid_out(boxes: int, arrows: tuple[Pair, ...], height: int, label_width: int) -> Layout:
    """Boxes are numbered from 0. Callers share the result, and must not change it."""
    layout = Layout()
    between = [(tail, head) for tail, head in arrows if tail != head]
    forward = _without_cycles(between)
    # A stop in the middle of each arrow holds its label, and parts it from one that runs back.
    if label_width or len(set(forward)) < len(forward):
        stops = [(tail, boxes + n, head) for n, (tail, head) in enumerate(forward)]
        edges = [edge for each in stops for edge in pairwise(each)]
    else:
        edges = forward
    spans: dict[int, tuple[int, int, int]] = {}
    legs: dict[Pair, list[int]] = {}
    given = {node for edge in edges for node in edge}
    unused = count(-1, -1)
    for part in _parts(edges):
        places, links = _arranged(part, height, unused)
        sizes = {
            node: (WIDTH, height + ROOM)
            if 0 <= node < boxes
            else (label_width, _LABEL if node in given and label_width else _LANE)
            for node in places
        }
        spans |= _placed(layout, places, sizes)
        legs |= _legs(links)
    for box in given & set(range(boxes)):
        layout.corners[box] = spans[box][0], spans[box][2] - height // 2
    _place_loose(layout, [box for box in range(boxes) if box not in given], height)

    for n, (arrow, (left, right)) in enumerate(zip(between, forward, strict=True)):
        if edges is forward:
            through = legs[left, right]
        else:
            through = [*legs[left, boxes + n], boxes + n, *legs[boxes + n, right]]
            start, end, y = spans[boxes + n]
            layout.labels[arrow] = (start + end) // 2, y - 5
        runs_back = arrow[0] != left
        aside = height // 4 * runs_back
        route = [
            (spans[left][1], spans[left][2] + aside),
            *((x, spans[stop][2]) for stop in through for x in spans[stop][:2]),
            (spans[right][0], spans[right][2] + aside),
        ]
        layout.routes[arrow] = route[::-1] if runs_back else route
    layout.width += _MARGIN
    return layout


def _without_cycles(arrows: Sequence[Pair]) -> list[Pair]:
    """The same arrows, with enough of them turned round that no cycle is left."""
    kept = dict.fromkeys(arrows)
    heads = {head for _, head in arrows}
    while True:
        sorter: TopologicalSorter[int] = TopologicalSorter()
        # Cycles are then met from where the flow begins, and lose the arrow that closes them.
        for tail, head in sorted(kept, key=lambda arrow: arrow[0] in heads):
            sorter.add(tail)
            sorter.add(head, tail)
        try:
            rank = {node: n for n, node in enumerate(sorter.static_order())}
        except CycleError as error:
            *_, tail, head = error.args[1]
            del kept[tail, head]
        else:
            rank |= {node: -1 - node for arrow in arrows for node in arrow if node not in rank}
            return [(a, b) if rank[a] < rank[b] else (b, a) for a, b in arrows]


def _parts(edges: list[Pair]) -> list[list[Pair]]:
    """The edges of each connected part, the largest first."""
    joined = {node: {node} for edge in edges for node in edge}
    for tail, head in edges:
        if joined[tail] is not joined[head]:
            both = joined[tail] | joined[head]
            joined |= dict.fromkeys(both, both)
    parts = defaultdict(list)
    for edge in edges:
        parts[min(joined[edge[0]])].append(edge)
    return sorted(parts.values(), key=len, reverse=True)


def _arranged(
    part: list[Pair], height: int, unused: Iterator[int]
) -> tuple[dict[int, tuple[float, float]], list[Pair]]:
    """Each node's height and column, and the edges, with the stops that the library adds.

    The library gets one part, numbered without gaps. Otherwise it can give a stop a node's number.
    """
    nodes = sorted({node for edge in part for node in edge})
    number = {node: n for n, node in enumerate(nodes)}
    [(places, _, _, links)] = from_edges(
        [(number[tail], number[head]) for tail, head in part],
        vertex_spacing=height + ROOM,
        dummy_vertices=True,
        dummy_size=0.1,
        check_layout=False,
    )
    named = {n: nodes[int(n)] if int(n) < len(nodes) else next(unused) for n, _ in sorted(places)}
    return (
        {named[n]: (across, -along) for n, (across, along) in places},
        [(named[tail], named[head]) for tail, head in links or ()],
    )


def _placed(
    layout: Layout, places: dict[int, tuple[float, float]], sizes: dict[int, tuple[int, int]]
) -> dict[int, tuple[int, int, int]]:
    """Place a part below the earlier ones. Gives each node's left x, right x and middle y."""
    columns = defaultdict(list)
    for node, (across, along) in places.items():
        columns[along].append((across, node))
    top = layout.height - min(across - sizes[n][1] / 2 for n, (across, _) in places.items())
    spans, left = {}, _MARGIN
    widths = {along: max(sizes[n][0] for _, n in column) for along, column in columns.items()}
    gap = 44 if set(widths.values()) == {WIDTH} else 36
    start = layout.height + ROOM // 2
    for along in sorted(columns):
        floor = start
        for across, node in sorted(columns[along]):
            half = sizes[node][1] // 2
            middle = max(round(top + across) + ROOM // 2, floor + half)
            spans[node], floor = (left, left + widths[along], middle), middle + half
        layout.width = max(layout.width, left + widths[along])
        layout.height = max(layout.height, floor)
        left += widths[along] + gap
    return spans


def _legs(links: list[Pair]) -> dict[Pair, list[int]]:
    """For each edge that the library was given, the stops that it added. Those are negative."""
    onward = {tail: head for tail, head in links if tail < 0}
    legs = {}
    for tail, head in links:
        if tail >= 0:
            stops = []
            while head < 0:
                stops.append(head)
                head = onward[head]
            legs[tail, head] = stops
    return legs


def _place_loose(layout: Layout, loose: list[int], height: int) -> None:
    """Boxes that no arrow joins to another go in rows at the foot."""
    top = layout.height + ROOM
    for n, box in enumerate(loose):
        row, column = divmod(n, _LOOSE_PER_ROW)
        x, y = _MARGIN + column * (WIDTH + 16), top + row * (height + ROOM)
        layout.corners[box] = x, y
        layout.width, layout.height = max(layout.width, x + WIDTH), y + height + ROOM // 2
