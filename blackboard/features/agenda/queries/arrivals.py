"""Matching a range of new events against many agents' patterns in one pass.

Otherwise each idle agent would search the same events. Those include every other agent's
subscription events, so ten times the agents would cost a hundred times the work.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from blackboard.features.agenda.model.alarms import TeamQuiesced, TimerFired, alarms_of
from blackboard.features.agenda.model.joins import JoinExpired
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.topics.model.patterns import covering, stems_of
from blackboard.kernel.index.view import View

_ALARMED = f"""CASE type
    WHEN '{TimerFired.TYPE}' THEN json_extract(CAST(facts AS TEXT), '$.subscription')
    WHEN '{JoinExpired.TYPE}' THEN json_extract(CAST(facts AS TEXT), '$.subscription')
    WHEN '{TeamQuiesced.TYPE}' THEN json_extract(CAST(facts AS TEXT), '$.team') END"""
_Positions = dict[str, list[int]]


class Arrivals:
    """The events after a position, grouped by which of these subscriptions' patterns match."""

    def __init__(self, view: View, after: int, subscriptions: Sequence[Subscription]) -> None:
        self._end, self._subscriptions = view.position, subscriptions
        self._rows = view.query(
            f"SELECT position, topic, type, bookkeeping, {_ALARMED} FROM events NOT INDEXED"
            " WHERE position > ? AND position <= ? ORDER BY position",
            (after, view.position),
        )
        shown = [(position, topic) for position, topic, _, quiet, _ in self._rows if not quiet]
        self._shown = by_pattern(shown, (s.on for s in subscriptions))
        self._alarms: _Positions = defaultdict(list)
        for position, _, type, _, whose in self._rows:
            if whose is not None:
                self._alarms[f"{type} {whose}"].append(position)

    def passable(self, subscription: Subscription, after: int) -> int:
        """The position up to which no event after `after` can be for this agent."""
        if subscription.types:
            end = self._before(self._types, subscription.types, after)
            if ">" not in subscription.on:
                end = max(end, self._before(self._topics, subscription.on, after))
        else:
            end = self._before(self._shown, subscription.on, after)
        if self._alarms:
            alarms = [f"{type} {whose}" for type, _, whose in alarms_of(subscription)]
            end = min(end, self._before(self._alarms, alarms, after))
        return end

    @cached_property
    def _types(self) -> _Positions:
        types = [(position, type) for position, _, type, _, _ in self._rows]
        return by_pattern(types, (s.types for s in self._subscriptions))

    @cached_property
    def _topics(self) -> _Positions:
        """Positions by topic pattern, with bookkeeping, which an agent gets by naming types."""
        topics = [(position, topic) for position, topic, *_ in self._rows if topic]
        return by_pattern(topics, (s.on for s in self._subscriptions if s.types))

    def _before(self, positions: _Positions, names: Sequence[str], after: int) -> int:
        end = self._end
        for name in names:
            if name in positions and (found := positions[name])[-1] > after:
                end = min(end, found[bisect_right(found, after)] - 1)
        return end


def by_pattern(events: list[tuple[int, str]], wanted: Iterable[Sequence[str]]) -> _Positions:
    """For each pattern, the positions of the events whose topic or type it matches, in order."""
    if not events:
        return {}
    patterns = {pattern for each in wanted for pattern in each}
    stems = {stem for pattern in patterns for stem in stems_of(pattern)}
    covers = cache(lambda name: patterns.intersection(covering(name, stems.__contains__)))
    positions: _Positions = defaultdict(list)
    for position, name in events:
        for pattern in covers(name):
            positions[pattern].append(position)
    return positions
