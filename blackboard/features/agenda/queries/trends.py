"""Throughput, lag and cost, for each of some equal stretches of time.

The work is bounded however busy the board was. Only lag is ever estimated: past a bound, it comes
from samples that are spread over each stretch.
"""

import json
import random
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from blackboard.features.agenda.model.activations import ActivationStarted
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.times import to_micros

from .spending import Adder, Sums
from .sql import FACT, OF_TYPE

MOST_COUNTED, MOST_READ = 6000, 1000
"""How many activations to find, and to read. The stretches that have events share them."""
_SAMPLED_POSITIONS, _SLICES = 24_000, 20
"""A stretch with more is sampled, in `_SLICES` slices. All the slices cover this many positions."""
_FIRST = f"""SELECT json_group_array(position) FROM (
    SELECT position FROM {OF_TYPE} AND position > ?2 AND position <= ?3 LIMIT ?4)"""
_SLICED = f"""SELECT json_group_array(position)
    FROM (SELECT value FROM json_each(?2)) slice CROSS JOIN {OF_TYPE}
    AND position > slice.value AND position <= slice.value + ?3"""
_LAGS = f"""SELECT CASE WHEN coalesce({FACT("e", "attempt")}, 1) = 1
        AND coalesce({FACT("e", "follows")}, {FACT("e", "retry_of")}) IS NULL
    THEN (SELECT time FROM commits WHERE last = e.last)
        - (SELECT time FROM commits WHERE last >= {FACT("e", "through")} LIMIT 1) END
    FROM json_each(?) chosen CROSS JOIN events e ON e.position = chosen.value"""


class Stretch(NamedTuple):
    events: int
    """How many events were written, not counting bookkeeping."""
    sums: Sums | None
    """None if the sums have yet to be added up."""
    median_lag: float | None
    """Seconds from an event to the start of its first activation."""
    longest_lag: float | None
    is_sampled: bool
    """Whether the lags are of only some activations."""


class _Found(NamedTuple):
    positions: list[int]
    is_all: bool = True


def has_events(view: View) -> bool:
    """Whether anything but bookkeeping has been written."""
    return selections.events(view).count() > 0


def time_of_last(view: View, count: int) -> timedelta:
    """How long the board's last `count` events took to arrive."""
    start = max(view.position - count, min(view.floor(), view.position))
    first, last = (view.commit_at(at).time for at in (start, view.position))
    return timedelta(microseconds=last - first)


def stretches(view: View, edges: Sequence[datetime], *, bounded: bool = True) -> list[Stretch]:
    """A stretch between each two neighbouring times. It includes its start, but not its end."""
    spans = [*pairwise([*accumulate(reversed(edges), _before, initial=view)][:0:-1])]
    shares = max(1, sum(before.position < end.position for before, end in spans))
    started = [_started(end, before.position, shares) for before, end in spans]
    adder = Adder(bounded=bounded)
    sums = [adder.sums(end, before.position) for before, end in reversed(spans)][::-1]
    # The quiet stretches are read whole, and the others share what those leave.
    sizes, left = sorted(len(each.positions) for each in started), MOST_READ
    while sizes and sizes[0] * len(sizes) <= left:
        left -= sizes.pop(0)
    most = max(1, left // len(sizes)) if sizes else MOST_READ
    return [
        _stretch(view, selections.events(end, after=before.position).count(), added, found, most)
        for (before, end), added, found in zip(spans, sums, started, strict=True)
    ]


def _before(view: View, time: datetime) -> View:
    if not view.position or view.commit_at(view.position).time < to_micros(time):
        return view
    return view.at_time(time - timedelta.resolution)


def _stretch(view: View, events: int, sums: Sums | None, started: _Found, most: int) -> Stretch:
    read = started.positions
    if len(read) > most:  # seeded, so that a chart holds still from one drawing to the next
        read = random.Random(read[0]).sample(read, most)
    lags = [lag / 1e6 for (lag,) in view.query(_LAGS, [str(read)]) if lag is not None]
    return Stretch(
        events,
        sums,
        median_lag=median(lags) if lags else None,
        longest_lag=max(lags, default=None),
        is_sampled=not started.is_all or len(read) < len(started.positions),
    )


def _started(view: View, after: int, shares: int) -> _Found:
    """The positions of the activations after a position, or a sample if there are too many."""
    if after == view.position:
        return _Found([])
    type = ActivationStarted.TYPE
    most, span = MOST_COUNTED // shares, view.position - after
    width = max(1, _SAMPLED_POSITIONS // shares // _SLICES)
    is_short = span <= width * _SLICES
    args = type, after, view.position, span if is_short else most + 1
    first = json.loads(view.query(_FIRST, args)[0][0])
    if is_short or len(first) <= most:
        return _Found(first)
    chance, part = random.Random(after), span // _SLICES
    starts = [after + n * part + chance.randint(0, part - width) for n in range(_SLICES)]
    some = json.loads(view.query(_SLICED, (type, str(starts), width))[0][0])
    return _Found(some or first, is_all=False)
