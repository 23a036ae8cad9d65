"""A team's OpenTelemetry metrics. While no meter provider is set, nothing is imported or read.

Gauges are read from the board when a collector asks, so they are the same in every process that
runs the team. Their attributes are names, never content.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING

from blackboard.common import tracing
from blackboard.common.errors import BlackboardError
from blackboard.features.agenda.model.breakers import CASCADE, FAILURE, HALF_OPEN, OPEN, RATE
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms, subscribed
from blackboard.features.agenda.queries.parking import parked_in
from blackboard.features.agenda.queries.pending import count_for_each, unhandled, waiting_on_quotas
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.triggers import everyone
from blackboard.kernel.index.view import View
from blackboard.kernel.model.times import from_micros
from blackboard.kernel.model.values import Name
from blackboard.kernel.write.internal import internal

if TYPE_CHECKING:
    from opentelemetry.metrics import Counter as Sum
    from opentelemetry.metrics import Histogram, Meter, Observation

    from blackboard.board import Board

_BUCKETS_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800)
_BREAKER_KINDS = (CASCADE, FAILURE, RATE)
_AGENT, _QUOTA = "gen_ai.agent.name", "blackboard.quota"
_Readings = Iterable[tuple[float, dict[str, str]]]
_Reading = Callable[[str, "Board"], _Readings]
_observed: list[tuple[str, "Board"]] = []


def record_handler(terms: SubscriptionTerms, seconds: float, outcome: str) -> None:
    """Note how long an activation took, and how it ended."""
    if meter := tracing.meter():
        _instruments(meter)[0].record(seconds, {**_names(terms), "blackboard.outcome": outcome})


def record_cost(terms: SubscriptionTerms, quota: str | None, amount: float) -> None:
    if meter := tracing.meter():
        _instruments(meter)[1].add(amount, {**_names(terms), **({_QUOTA: quota} if quota else {})})


def _names(terms: SubscriptionTerms) -> dict[str, str]:
    return {"blackboard.team": terms.team, _AGENT: terms.name}


@contextmanager
def observing(team: str, board: "Board") -> Iterator[None]:
    """Report the team's gauges for the length of the `with` block."""
    if meter := tracing.meter():
        _instruments(meter)
    _observed.append((team, board))
    try:
        yield
    finally:
        _observed.remove((team, board))


@cache
def _instruments(meter: "Meter") -> "tuple[Histogram, Sum]":
    """A gauge cannot be withdrawn, so each is made once and reads whichever teams are running."""
    for name, unit, description, _ in _GAUGES:
        meter.create_observable_gauge(name, [partial(_observe, name)], unit, description)
    durations = meter.create_histogram(
        "blackboard.handler.duration",
        "s",
        "How long handlers take",
        explicit_bucket_boundaries_advisory=_BUCKETS_SECONDS,
    )
    return durations, meter.create_counter("blackboard.cost", "", "What handlers report spending")


@internal()
def gauge(board: "Board", name: Name, team: Name) -> list[tuple[float, dict[str, str]]]:
    """One gauge's values for a team, each with its attributes. A thin client asks its server."""
    return [each for known, _, _, read in _GAUGES if known == name for each in read(team, board)]


def _observe(name: str, _options: object) -> Iterator["Observation"]:
    from opentelemetry.metrics import Observation

    for team, board in _observed.copy():
        try:
            readings = gauge(board, name, team)
        except BlackboardError:
            continue  # a board that is closed or out of reach leaves a gap
        for value, names in readings:
            yield Observation(value, {"blackboard.team": team, **names})


def _depth(team: str, board: "Board") -> _Readings:
    counts = count_for_each(*_tracked(team, board))
    return [(count, {_AGENT: name}) for name, count in counts.items()]


def _lag(team: str, board: "Board") -> _Readings:
    view, tracker = _tracked(team, board)
    for name, left in unhandled(view, tracker, most=1).items():
        since = from_micros(view.commit_at(min(left)).time) if left else view.now
        yield (view.now - since).total_seconds() if left else 0, {_AGENT: name}


def _parked(team: str, board: "Board") -> _Readings:
    view = board._session.view()
    return [(parked_in(view, name).count(), {_AGENT: name}) for name in _agents(team, board)]


def _waiting(team: str, board: "Board") -> _Readings:
    agents = _agents(team, board)
    counts = waiting_on_quotas(board._session.view(), agents)
    for name, quota in product(agents, board.quotas.list()):
        yield counts[name, quota.name], {_AGENT: name, _QUOTA: quota.name}


def _breakers(team: str, board: "Board") -> _Readings:
    counts = Counter((each.subscription, each.kind, each.status) for each in board.breakers.list())
    for name, kind, state in product(_agents(team, board), _BREAKER_KINDS, (OPEN, HALF_OPEN)):
        names = {_AGENT: name, "blackboard.breaker.kind": kind, "blackboard.breaker.state": state}
        if state == OPEN or kind == FAILURE:
            yield counts[name, kind, state], names


def _agents(team: str, board: "Board") -> list[str]:
    """All the team's agents. Idle ones must report 0, or a collector keeps their last value."""
    view = board._session.view()
    return [name for name in everyone(view) if subscribed(view, name).team == team]


def _tracked(team: str, board: "Board") -> tuple[View, TriggerTracker]:
    view, tracker = board._session.view(), TriggerTracker(team=team)
    tracker.prospects(view)
    return view, tracker


_GAUGES: list[tuple[str, str, str, _Reading]] = [
    ("blackboard.agenda.depth", "{event}", "Events that an agent has yet to handle", _depth),
    ("blackboard.agent.lag", "s", "The age of the next event for an agent", _lag),
    ("blackboard.breakers", "{breaker}", "Breakers that are open or half open", _breakers),
    ("blackboard.parked", "{event}", "Events that are parked", _parked),
    ("blackboard.quota.waiting", "{call}", "Calls that wait for room in a quota", _waiting),
]
