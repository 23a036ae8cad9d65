"""A team's OpenTelemetry metrics. While no meter provider is set, nothing is imported or read.

Gauges are read from the board when a collector asks, so they are the same in every process that
runs the team. Their attributes are names, never content.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from blackboard import tracing
from blackboard.model.errors import BlackboardError

if TYPE_CHECKING:
    from opentelemetry.metrics import Histogram, Meter, Observation

    from blackboard.api.board import Board

_BUCKETS_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800)
_Reading = Callable[[str, "Board"], Iterable[tuple[float, dict[str, str]]]]
_observed: list[tuple[str, "Board"]] = []


def record_handler(team: str, agent: str, seconds: float, outcome: str) -> None:
    """Note how long one call took, and how it ended: "finished", "failed" or "dropped"."""
    if meter := tracing.meter():
        names = {"blackboard.team": team, "gen_ai.agent.name": agent}
        _instruments(meter).record(seconds, {**names, "blackboard.outcome": outcome})


@contextmanager
def observing(team: str, board: "Board") -> Iterator[None]:
    """Offer the team's gauges meanwhile."""
    if meter := tracing.meter():
        _instruments(meter)
    _observed.append((team, board))
    try:
        yield
    finally:
        _observed.remove((team, board))


@cache
def _instruments(meter: "Meter") -> "Histogram":
    """A gauge cannot be withdrawn, so each is made once and reads whichever teams are running."""
    for name, unit, description, read in _GAUGES:
        meter.create_observable_gauge(name, [partial(_observe, read)], unit, description)
    return meter.create_histogram(
        "blackboard.handler.duration",
        "s",
        "How long handlers take",
        explicit_bucket_boundaries_advisory=_BUCKETS_SECONDS,
    )


def _observe(read: _Reading, _options: object) -> Iterator["Observation"]:
    from opentelemetry.metrics import Observation

    for team, board in _observed.copy():
        try:
            readings = list(read(team, board))
        except BlackboardError:
            continue  # a board that is closed or out of reach leaves a gap
        for value, names in readings:
            yield Observation(value, {"blackboard.team": team, **names})


_GAUGES: list[tuple[str, str, str, _Reading]] = []
