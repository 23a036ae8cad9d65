"""Bar and line charts, as SVG.

Everything is placed by percentages, so a chart fills any width and its text keeps its size.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal, TypeAlias

import htpy as h
from htpy import Element, Node

X: TypeAlias = datetime | float | str
Series: TypeAlias = Mapping[str, Sequence[float | None]]

COLOURS = 6
"""How many series can be told apart."""
_X_LABELS = 4
"""How many labels fit along the x axis at a phone's width."""
_LABEL_CHARS = 11
_MOST_DOTS = 60
_LARGEST = 1e300
_DAY = 86_400
_svg, _g, _rect, _line, _path, _dot, _text, _title = map(
    Element, ["svg", "g", "rect", "line", "path", "circle", "text", "title"]
)


def _in_full(value: float) -> str:
    """A number in full, with its thousands marked."""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.12g}"


def chart(
    name: str,
    xs: Sequence[X],
    series: Series,
    *,
    kind: Literal["bar", "stacked", "line"] = "bar",
    caption: Node = None,
    show: Callable[[float], str] = _in_full,
) -> Element:
    """A chart of each series against `xs`. None, or a value that is not finite, leaves a gap.

    Bars stand evenly, in the order given. A line places times and numbers to scale. `show` writes
    the value that appears on hover. A time without a zone is taken as UTC.
    """
    xs = [x.replace(tzinfo=x.tzinfo or UTC) if isinstance(x, datetime) else x for x in xs]
    series = {label: [y if _is_drawn(y) else None for y in ys] for label, ys in series.items()}
    known = [y for ys in series.values() for y in ys if y is not None]
    if not known:
        return h.figure(".chart", data_key=name)[
            h.p(".empty")["There is nothing to chart."], caption and h.figcaption[caption]
        ]
    scale = _Scale(_stack_ends(series) if kind == "stacked" else known)
    across = _places(xs, to_scale=kind == "line")
    marks = _lines(across, series, scale) if kind == "line" else _bars(across, series, scale, kind)
    described = f"{name}: {len(xs):,} points, from {show(min(known))} to {show(max(known))}"
    return h.figure(".chart", data_key=name)[
        _svg(role="img", aria_label=described)[
            _y_axis(scale), _x_axis(xs, across), marks, _hovers(xs, across, series, show)
        ],
        _legend(series),
        caption and h.figcaption[caption],
    ]


def _is_drawn(value: float | None) -> bool:
    return value is not None and abs(value) < _LARGEST


def _percent(share: float) -> str:
    return f"{share:.2f}%"


class _Scale:
    """The vertical axis. It includes zero, and ends on round numbers."""

    def __init__(self, values: Sequence[float]) -> None:
        low, high = min(0, *values), max(0, *values)
        rough = max((high - low) / 4, 1 / _LARGEST) if high > low else 1
        if all(isinstance(value, int) for value in values):
            rough = max(rough, 1)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10, 20) if power * times >= rough)
        first = math.floor(low / step)
        self.ticks = [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]

    def down(self, value: float) -> float:
        """How far from the top a value lies, in percent."""
        return (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0]) * 100


def _stack_ends(series: Series) -> list[float]:
    columns = [[y for y in column if y] for column in zip(*series.values(), strict=True)]
    return [sum(y for y in ys if (y > 0) == up) for ys in columns for up in (True, False)]


def _places(xs: Sequence[X], *, to_scale: bool) -> list[float]:
    """How far from the left each x lies, in percent."""
    numbers = [x.timestamp() if isinstance(x, datetime) else x for x in xs]
    usable = [x for x in numbers if not isinstance(x, str) and _is_drawn(x)]
    if to_scale and len(usable) == len(xs) and (width := max(usable) - (low := min(usable))):
        return [(x - low) / width * 100 for x in usable]
    return [(index + 0.5) / len(xs) * 100 for index in range(len(xs))]


def _y_axis(scale: _Scale) -> Element:
    return _g(".axis")[
        [
            [
                _line(class_={"zero": not tick}, x1="0", x2="100%", y1=y, y2=y),
                _text(".end", x="-6", y=y, dy="4")[_brief(tick)],
            ]
            for tick in scale.ticks
            for y in [_percent(scale.down(tick))]
        ]
    ]


def _brief(value: float) -> str:
    for suffix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if size <= abs(value) < size * 1000:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def _x_axis(xs: Sequence[X], across: Sequence[float]) -> Node:
    """A name cannot be guessed from its neighbours, so a wide chart shows more of them."""
    if not all(isinstance(x, str) for x in xs):
        return _g(".axis")[_x_labels(xs, across, _X_LABELS)]
    return [
        _g(".axis.narrow")[_x_labels(xs, across, _X_LABELS)],
        _g(".axis.roomy")[_x_labels(xs, across, 4 * _X_LABELS)],
    ]


def _x_labels(xs: Sequence[X], across: Sequence[float], most: int) -> list[Element]:
    """A few labels, far enough apart that none touches the next."""
    times = [x.timestamp() for x in xs if isinstance(x, datetime)]
    span = max(times) - min(times) if times else 0
    kept = _time_characters(span)
    longest = max(len(_label(x, kept)) for x in xs)
    gap = 100 / most * (max(longest, 4) + 1) / (_LABEL_CHARS - 2)
    labels, last = [], -math.inf
    for place, index in sorted(zip(across, range(len(xs)), strict=True)):
        if place - last >= gap:
            x, last = xs[index], place
            label = _text(x=_percent(place), y="100%", dy="17", **_localised(x, kept))
            labels.append(label[_label(x, kept)])
    return labels


def _time_characters(span: float) -> slice:
    """The part of `2030-01-31 09:30:00` that tells times apart, in a span of so many seconds."""
    if span > 180 * _DAY or not span:
        return slice(0, 10)
    if span > 5 * _DAY:
        return slice(5, 10)
    return slice(5, 16) if span > _DAY else slice(11, 16 if span > 600 else 19)


def _localised(x: X, kept: slice) -> dict[str, str]:
    if not isinstance(x, datetime):
        return {}
    return {"datetime": x.isoformat(), "data-show": f"{kept.start}:{kept.stop}"}


def _label(x: X, kept: slice) -> str:
    if isinstance(x, datetime):
        return x.isoformat(" ")[kept]
    words = x if isinstance(x, str) else f"{x:.6g}" if _is_drawn(x) else "…"
    return words if len(words) <= _LABEL_CHARS else f"{words[: _LABEL_CHARS - 1]}…"


def _bars(across: Sequence[float], series: Series, scale: _Scale, kind: str) -> Iterator[Element]:
    is_stacked = kind == "stacked"
    room = min(80 / len(across), 12 * (1 if is_stacked else len(series)))
    width = room if is_stacked else room / len(series)
    ends: dict[tuple[int, bool], float] = {}
    for number, ys in enumerate(series.values()):
        bars = []
        for index, y in enumerate(ys):
            if not y:
                continue
            base = ends.get((index, y > 0), 0) if is_stacked else 0
            ends[index, y > 0] = base + y
            top, bottom = sorted([scale.down(base), scale.down(base + y)])
            height = max(bottom - top, 0.7)  # a small value is still seen
            left = across[index] - room / 2 + (0 if is_stacked else number * width)
            box = {"x": left, "y": bottom - height, "width": width, "height": height}
            bars.append(_rect({side: _percent(share) for side, share in box.items()}))
        yield _g(class_=_colour(number))[bars]


def _lines(across: Sequence[float], series: Series, scale: _Scale) -> Iterator[Element]:
    order = sorted(range(len(across)), key=across.__getitem__)
    for number, ys in enumerate(series.values()):
        heights = [None, *(ys[index] for index in order), None]
        steps, dots = [], []
        for turn, index in enumerate(order):
            before, y, after = heights[turn : turn + 3]
            if y is None:
                continue
            x, down = across[index], scale.down(y)
            steps.append(f"{'M' if before is None else 'L'}{x:.2f} {down:.2f}")
            if len(order) <= _MOST_DOTS or (before is None and after is None):
                dots.append(_dot(cx=_percent(x), cy=_percent(down), r="2"))
        stretched = _svg(viewBox="0 0 100 100", preserveAspectRatio="none")
        yield _g(class_=_colour(number))[stretched[_path(d="".join(steps))], dots]


def _hovers(
    xs: Sequence[X], across: Sequence[float], series: Series, show: Callable[[float], str]
) -> Element:
    """For each x, a strip of the chart's whole height that tells its values."""
    order = sorted(range(len(xs)), key=across.__getitem__)
    middles = [(across[a] + across[b]) / 2 for a, b in pairwise(order)]
    strips = []
    for index, left, right in zip(order, [0, *middles], [*middles, 100], strict=True):
        x = xs[index]
        said = [
            f"\n{name}: {show(y)}" for name, ys in series.items() if (y := ys[index]) is not None
        ]
        if not said:
            continue
        whole = slice(0, 19)
        is_time = isinstance(x, datetime)
        where = h.time(_localised(x, whole))[_label(x, whole)] if is_time else str(x)
        strip = _rect(x=_percent(left), width=_percent(right - left), height="100%")
        strips.append(strip[_title[where, said]])
    return _g(".hovers")[strips]


def _legend(series: Series) -> Node:
    return (
        len(series) > 1
        and h.ul(".legend")[
            [h.li(class_=_colour(number))[h.bdi[name]] for number, name in enumerate(series)]
        ]
    )


def _colour(number: int) -> str:
    return f"series-{number % COLOURS}"
