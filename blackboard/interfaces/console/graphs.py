"""A directed graph as SVG, at full size inside a box that scrolls.

The same keys and arrows always give the same picture, in whatever order they come.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import htpy as h
from htpy import Element, Node
from rich.cells import cell_len, set_cell_size

from .layouts import WIDTH, Layout, Pair, Point, laid_out

_TITLE_CELLS, _DETAIL_CELLS, _LABEL_CELLS, _CELL_PIXELS = 24, 29, 26, 6.5
_LINE = 17


@dataclass(frozen=True)
class Box:
    key: str
    title: str
    href: str | None = None
    detail: str = ""
    """A second line."""
    tone: str = "plain"
    current: bool = False
    """Whether this box is the graph's subject. It is highlighted, and scrolled into view."""


@dataclass(frozen=True)
class Arrow:
    tail: str
    head: str
    label: str = ""
    tone: str = "plain"
    dashed: bool = False


def graph(label: str, boxes: Iterable[Box], arrows: Iterable[Arrow]) -> Element:
    """Draw up to a few hundred arrows. Long text is shortened, and shown whole on hover.

    An arrow is left out unless both its ends are boxes. Arrows with the same ends become one,
    which has all their labels and the first one's look.
    """
    ordered = sorted({box.key: box for box in boxes}.values(), key=lambda box: box.key)
    number = {box.key: n for n, box in enumerate(ordered)}
    alike: dict[Pair, list[Arrow]] = {}
    for arrow in arrows:
        if arrow.tail in number and arrow.head in number:
            alike.setdefault((number[arrow.tail], number[arrow.head]), []).append(arrow)
    said = {
        ends: ", ".join(sorted({each.label for each in group} - {""}))
        for ends, group in alike.items()
    }
    longest = max((cell_len(words) for (a, b), words in said.items() if a != b), default=0)
    titles = [_wrapped(box.title) for box in ordered]
    height = 14 + _LINE * (1 + max(map(len, titles), default=1))
    label_width = round(min(longest, _LABEL_CELLS) * _CELL_PIXELS)
    layout = laid_out(len(ordered), tuple(sorted(alike)), height, label_width)
    return h.div(".graph", role="group", aria_label=label, tabindex="0", data_key=label)[
        h.svg(width=layout.width, height=layout.height)[
            [_arrow(alike[ends][0], said[ends], ends, layout) for ends in sorted(alike)],
            # From left to right, so that the Tab key follows the arrows.
            [
                _box(ordered[n], titles[n], corner, height)
                for n, corner in sorted(layout.corners.items(), key=lambda each: each[1])
            ],
        ]
    ]


def _shortened(words: str, cells: int) -> str:
    words = " ".join(words[: cells * 8].split())
    return words if cell_len(words) <= cells else f"{set_cell_size(words, cells - 1).rstrip()}…"


def _wrapped(title: str) -> list[str]:
    """A box's title, on one line or two."""
    title = _shortened(title, _TITLE_CELLS * 3)
    if cell_len(title) <= _TITLE_CELLS:
        return [title]
    first = set_cell_size(title, _TITLE_CELLS).rstrip()
    if first.rfind(" ") > len(first) // 2 and title[len(first)] != " ":
        first = first.rpartition(" ")[0]
    return [first, _shortened(title[len(first) :], _TITLE_CELLS)]


def _box(box: Box, title: list[str], corner: Point, height: int) -> Element:
    x, y = corner
    top = (height - _LINE * (len(title) + 1)) // 2 + 13
    whole = f"{box.title} ({box.detail})" if box.detail else box.title
    drawn = [
        h.title[whole],
        h.rect(x=x, y=y, width=WIDTH, height=height, rx=7),
        # An inner drawing clips letters that are wider than most.
        h.svg(x=x + 10, y=y, width=WIDTH - 14, height=height)[
            [h.text(".name", y=top + n * _LINE)[line] for n, line in enumerate(title)],
            h.text(y=top + len(title) * _LINE)[_shortened(box.detail, _DETAIL_CELLS)],
        ],
    ]
    holder = h.a if box.href else h.g
    return holder(
        class_=["box", box.tone],
        href=box.href,
        data_key=box.key,
        aria_current="true" if box.current else None,
    )[drawn]


def _arrow(arrow: Arrow, label: str, ends: Pair, layout: Layout) -> Element:
    words: Node = None
    if ends[0] == ends[1]:
        x, y = layout.corners[ends[0]]
        line = f"M{x + 14},{y} C{x + 14},{y - 24} {x + 36},{y - 24} {x + 36},{y - 6}"
        tip = f"M{x + 36},{y} l-4,-7 h8 z"
        words = label and h.text(x=x + 46, y=y - 6)[_shortened(label, _LABEL_CELLS - 3)]
    else:
        *route, (x, y) = layout.routes[ends]
        back = -7 if x > route[0][0] else 7
        line, tip = _curve([*route, (x + back, y)]), f"M{x},{y} l{back},-4 v8 z"
        if label:
            x, y = layout.labels[ends]
            words = h.text(x=x, y=y, text_anchor="middle")[_shortened(label, _LABEL_CELLS)]
    return h.g(
        class_=["arrow", arrow.tone, {"dashed": arrow.dashed}],
        data_key=f"{arrow.tail} → {arrow.head}",
    )[label and h.title[label], h.path(".line", d=line), h.path(d=tip), words]


def _curve(route: list[Point]) -> str:
    """An SVG path that is level at each point, and never overshoots on its way to the next."""
    bends = (
        f"C{(x + to_x) // 2},{y} {(x + to_x) // 2},{to_y} {to_x},{to_y}"
        for (x, y), (to_x, to_y) in pairwise(route)
    )
    return f"M{route[0][0]},{route[0][1]} {' '.join(bends)}"
