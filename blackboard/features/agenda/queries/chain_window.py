"""The latest chains before a position, found at a cost that does not grow with history.

Chains are ordered by their start: their first call, parking or cancellation, or their root's
arrival if they have had none. No index lists the roots that agents have taken, but one lists calls.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import NamedTuple

from blackboard.features.agenda.model.activations import ActivationStarted
from blackboard.features.agenda.model.cancellations import CANCELLED, ChainCancelled
from blackboard.features.agenda.model.chains import DONE, Chain
from blackboard.features.agenda.model.parking import TriggerParked
from blackboard.kernel.index import selections
from blackboard.kernel.index.phrases import saying
from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import literal_prefix
from blackboard.kernel.model.phrases import Phrase
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import MICROSECOND, from_micros

from .chain_list import TAKES, cancelled, cancelled_among, roots_of, starts_of
from .chain_totals import summaries, totals
from .sql import IN_TYPE_INDEX

MOST_CHAINS = 500
"""The most chains in one window."""
MOST_CALLS = 4000
"""A window also ends after this many calls have been looked through."""
FEW_CALLS = 10_000
"""A period with no more calls than this, some 2,000 chains, is quick enough to read whole."""
_AT_ONCE = 500
_RARE_TOPIC_EVENTS = 2000
_TYPES = (ActivationStarted.TYPE, TriggerParked.TYPE, ChainCancelled.TYPE)
_CALLS = f"""SELECT position FROM events INDEXED BY events_by_type
    WHERE type IN {_TYPES} AND {IN_TYPE_INDEX} AND position >= ? AND position < ?
    ORDER BY 1 DESC LIMIT ?"""
_THEIR_EVENTS = f"""SELECT position FROM events INDEXED BY events_by_id WHERE id IN (
    SELECT target FROM json_each(?1) CROSS JOIN links ON origin = value AND +{TAKES} UNION ALL
    SELECT slot FROM json_each(?1) CROSS JOIN versions
    ON kind = 'cancellation' AND valid_from = value AND origin = value)"""


class Window(NamedTuple):
    starts: dict[int, int]
    """Where each chain started, by its root's position, the latest first."""
    earlier: int | None
    """The next window lies before this position. None if there is nothing more to look through."""


class Row(NamedTuple):
    chain: Chain
    root: Event
    started_at: datetime | None
    """When the chain's first call began. None if it has had none."""


def _started_at(view: View, root: int, start: int) -> datetime | None:
    return None if start == root else from_micros(view.commit_at(start).time)


class ChainSearch:
    def __init__(
        self,
        view: View,
        unfinished: Mapping[int, str],
        status: str | None,
        topic: str | None,
        phrase: Phrase | None = None,
    ) -> None:
        """`unfinished` is from `chain_list.py`. A root must match `topic` and `phrase`."""
        self._view, self._unfinished, self._status, self._topic = view, unfinished, status, topic
        self._phrase = phrase

    def calls(self, since: datetime | None, until: datetime | None) -> int:
        """How many calls there were in a period. The count stops just past `FEW_CALLS`."""
        span = self._span(since, until)
        sql = f"SELECT count(*) FROM ({_CALLS})"
        return int(self._view.query(sql, (span.start, span.stop, FEW_CALLS + 1))[0][0])

    def _span(self, since: datetime | None, until: datetime | None) -> range:
        view = self._view
        first = view.at_time(since - MICROSECOND).position + 1 if since else 0
        return range(first, (view.at_time(until) if until else view).position + 1)

    def window(
        self, before: int, since: datetime | None, until: datetime | None, most: int | None
    ) -> Window:
        """The latest `most` matching chains that started before a position, within a period.

        With no `most` it gives them all. That is cheap only when an unfinished status is asked for.
        """
        view, span = self._view, self._span(since, until)
        first, before = span.start, min(before, span.stop)
        known = self._all_candidates()
        roots = self._wanted(self._unfinished if known is None else known)
        starts = {root: root for root in roots if root in self._unfinished} | starts_of(view, roots)
        found = {root: at for root, at in starts.items() if first <= at < before}
        reached = first
        for reached, more in self._scan(first, before, bool(most)) if known is None else ():
            found |= more
            if most and sum(at >= reached for at in found.values()) > most:
                break
        latest = sorted(((at, root) for root, at in found.items() if at >= reached), reverse=True)
        if most and len(latest) > most:
            # Chains that one batch started stay together, since a position cannot part them.
            edge = latest[most - 1][0]
            if latest[-1][0] < edge:
                reached = edge
        chosen = {root: at for at, root in latest if at >= reached}
        return Window(chosen, reached if reached > first else None)

    def ordered(self, window: Window, order: str) -> list[int]:
        """A window's roots: greatest first by "duration" or "cost", and otherwise latest first."""
        roots = [*window.starts]
        if order not in ("duration", "cost"):
            return roots
        view = self._view
        if order == "duration" and self._status not in (None, DONE, CANCELLED):
            return sorted(roots)
        stopped = cancelled_among(view, roots)
        found = totals(view, roots, stopped)
        if order == "cost":
            return sorted(roots, key=lambda root: -found[root].cost)
        now = view.now
        return sorted(
            roots,
            key=lambda r: found[r].began - (now if r in self._unfinished else found[r].ended),
        )

    def rows(self, window: Window, roots: Sequence[int]) -> list[Row]:
        view = self._view
        statuses = {**self._unfinished, **dict.fromkeys(cancelled_among(view, roots), CANCELLED)}
        events = view.events_at(roots)
        chains = summaries(view, events, {e.id: statuses.get(e.position, DONE) for e in events})
        found = {
            e.position: Row(chain, e, _started_at(view, e.position, window.starts[e.position]))
            for chain, e in zip(chains, events, strict=True)
        }
        return [found[root] for root in roots]

    def _all_candidates(self) -> Collection[int] | None:
        """Every root that could match, if they can be had without looking through the calls."""
        if self._status == CANCELLED:
            return cancelled(self._view)
        if self._status not in (None, DONE):
            return self._unfinished
        if self._topic and literal_prefix(self._topic):
            on_topic = selections.events(self._view, [self._topic])
            if len(found := on_topic.positions(0, _RARE_TOPIC_EVENTS + 1)) <= _RARE_TOPIC_EVENTS:
                return roots_of(self._view, found)
        return None

    def _scan(self, first: int, before: int, bounded: bool) -> Iterator[tuple[int, dict[int, int]]]:
        """Go back through the calls. Yield each position reached, and the chains started since."""
        view = self._view
        for _ in range(0, MOST_CALLS, _AT_ONCE) if bounded else count():
            calls = [at for (at,) in view.query(_CALLS, (first, before, _AT_ONCE + 1))]
            reached = calls[-2] if len(calls) > _AT_ONCE else first
            events = [at for (at,) in view.query(_THEIR_EVENTS, [json.dumps(calls)])]
            starts = starts_of(view, self._wanted(roots_of(view, events)))
            yield reached, {root: at for root, at in starts.items() if reached <= at < before}
            if (before := reached) == first:
                return

    def _wanted(self, roots: Collection[int]) -> Collection[int]:
        """Those of these roots that pass the search's filters."""
        if floor := self._view.floor():  # what is left of an old, finished chain would mislead
            roots = [root for root in roots if root > floor or root in self._unfinished]
        if self._status == DONE:
            roots = set(roots).difference(self._unfinished, cancelled_among(self._view, roots))
        elif self._status not in (None, CANCELLED):
            roots = [root for root in roots if self._unfinished[root] == self._status]
        if self._phrase:
            roots = [*saying(self._view, self._phrase, [*roots])]
        if not self._topic:
            return roots
        args: list[object] = [json.dumps([*roots])]
        sql = f"""SELECT position FROM json_each(?) CROSS JOIN events ON position = value
            WHERE NOT bookkeeping AND {selections.matching("topic", [self._topic], args)}"""
        return [at for (at,) in self._view.query(sql, args)]
