"""Which of an agent's partitions can start, best first.

A partition is looked at again only when it changes or its hold ends. So a pass of the scheduler
costs the same however many partitions wait.
"""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime

from blackboard.features.agenda.model import partitions, ratings
from blackboard.features.agenda.model.ratings import Hold, Prospect, Rated, Rater
from blackboard.kernel.index.view import View

from .backlog import Backlog, Partition

RATED_PARTITIONS = 1000
"""Only this many partitions are rated: those whose events have waited longest."""
_RATED_AT_ONCE = 200
_READ_AHEAD = 100
"""Once something can start, each pass reads this many more events of a long backlog."""
_RATING_SECONDS = 15
_Quotas = tuple[str, ...]
_Order = tuple[float, int, str]


class Shortlist:
    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self._unrated: list[tuple[int, str]] = []
        """A heap of the partitions that may be ready. An entry counts while `_heads` has it."""
        self._heads: dict[str, int] = {}
        self._order: list[_Order] = []
        self._rated: dict[str, tuple[_Order, Rated]] = {}
        self._timers: dict[str, list[tuple[datetime, str]]] = defaultdict(list)
        """For each reason, a heap of when its holds end. An entry counts while `_holds` has it."""
        self._holds: dict[str, Hold] = {}
        self._lines: dict[_Quotas, list[tuple[int, str]]] = defaultdict(list)
        """For each set of quotas, the partitions that wait for it, oldest first."""
        self._in_line: dict[str, tuple[_Quotas, int]] = {}
        self._rated_under: object = None

    @staticmethod
    def of(backlog: Backlog) -> "Shortlist":
        backlog.shortlist = backlog.shortlist or Shortlist(backlog)
        return backlog.shortlist  # type: ignore[no-any-return]

    @property
    def quotas(self) -> list[_Quotas]:
        """The sets of quotas that the agent's calls wait for."""
        return [name for name, line in self._lines.items() if line]

    @property
    def is_ready(self) -> bool:
        return bool(self._order)

    @property
    def has_new_call(self) -> bool:
        return any(not rated.prospect.resumes for _, rated in self._rated.values())

    def refresh(self, view: View, rater: Rater) -> None:
        """Bring the list up to date, reading more of the backlog if nothing can start."""
        backlog = self._backlog
        for timers in self._timers.values():
            while timers and timers[0][0] <= rater.now:
                backlog.changed.add(heapq.heappop(timers)[1])
        self._rate_again(rater)
        seen = backlog.seen
        if seen.debounce or (seen.batch > 1 and not partitions.is_unordered(seen)):
            backlog.read_all(view)  # a partition's later events bear on its next call
        self._look(view, rater)
        while not (self._order or self._intake_is_full()) and backlog.read_on(view):
            self._look(view, rater)
        if not (self._heads or self._intake_is_full()) and backlog.read_on(view, _READ_AHEAD):
            self._look(view, rater)

    def best_first(
        self, view: View, rater: Rater, free: Callable[[_Quotas], int]
    ) -> Iterator[Rated]:
        """The partitions that can start. `free` says how many calls some quotas have room for."""
        lines = [self._resumable(view, rater, name, free(name)) for name in self.quotas]
        ready = ((order, self._rated[order[2]][1]) for order in self._order)
        return (rated for _, rated in heapq.merge(ready, *lines, key=lambda each: each[0]))

    def older(self, quotas: _Quotas, position: int) -> int:
        """How many calls for events before this position wait for these quotas."""
        return bisect_left(self._lines[quotas], (position, ""))

    def holds(self) -> Iterator[Hold]:
        """For each reason, the hold that ends first."""
        for reason, timers in self._timers.items():
            while timers and self._holds.get(timers[0][1]) != (reason, timers[0][0]):
                heapq.heappop(timers)
            if timers:
                yield Hold(reason, timers[0][0])

    def _look(self, view: View, rater: Rater) -> None:
        backlog = self._backlog
        while backlog.changed:
            self._place(backlog.partitions.get(backlog.changed.pop()), rater.now)
        backlog.changed.clear()  # or a set that was once large stays so, and each `pop` scans it
        self._rate(view, rater)

    def _intake_is_full(self) -> bool:
        """Whether enough has been read of the single queue in which unordered events wait."""
        seen = self._backlog.seen
        intake = self._backlog.partitions.get(partitions.scheme_of(seen))
        return intake is not None and len(intake.queue) >= RATED_PARTITIONS

    def _place(self, partition: Partition | None, now: datetime) -> None:
        """File a partition that has changed as held, ready to rate or resting, or forget it."""
        if partition is None:
            return
        backlog, key = self._backlog, partition.key
        self._remove(key)
        if hold := backlog.hold(partition, now.timestamp()):
            if hold.reason == "quota" and (row := backlog.open_call(partition)):
                self._in_line[key] = row.changes.quotas, row.facts.through
                insort(self._lines[row.changes.quotas], (row.facts.through, key))
            if hold.reason != "running":
                self._time(key, hold)
        elif (head := backlog.head(partition)) is not None:
            self._heads[key] = head
            heapq.heappush(self._unrated, (head, key))
        elif (rested := backlog.pace(partition).cooldown_ends_at) and rested > now:
            self._time(key, Hold("", rested))  # then it is forgotten
        else:
            del backlog.partitions[key]

    def _remove(self, key: str) -> None:
        self._heads.pop(key, None)
        self._holds.pop(key, None)
        if rated := self._rated.pop(key, None):
            del self._order[bisect_left(self._order, rated[0])]
        if place := self._in_line.pop(key, None):
            line = self._lines[place[0]]
            del line[bisect_left(line, (place[1], key))]

    def _time(self, key: str, hold: Hold) -> None:
        if hold.until:
            self._holds[key] = hold
            heapq.heappush(self._timers[hold.reason], (hold.until, key))

    def _rate(self, view: View, rater: Rater) -> None:
        """Rate the oldest partitions that may be ready, until the list is full."""
        while self._heads:
            chosen: list[Partition] = []
            while self._unrated and len(chosen) < _RATED_AT_ONCE:
                head, key = self._unrated[0]
                if self._heads.get(key) == head:
                    if not self._has_room_for(head, len(chosen)):
                        break
                    del self._heads[key]
                    chosen.append(self._backlog.partitions[key])
                heapq.heappop(self._unrated)
            for prospect in self._backlog.prospects(view, chosen):
                if hold := ratings.pause(prospect, rater.now):
                    self._time(prospect.partition or "", hold)
                else:
                    self._list(rater(prospect._replace(passed_over_at=rater.now)))
            if len(chosen) < _RATED_AT_ONCE:
                return

    def _has_room_for(self, head: int, chosen: int) -> bool:
        """A full list still takes a partition that is older than its last."""
        return len(self._order) + chosen < RATED_PARTITIONS or head < self._order[-1][1]

    def _list(self, rated: Rated) -> None:
        order = self._order_of(rated)
        self._rated[order[2]] = order, rated
        insort(self._order, order)

    def _order_of(self, rated: Rated) -> _Order:
        """A key to sort by. Unordered calls ignore ratings, and start in their events' order."""
        rating, position, _ = rated.order
        unordered = partitions.is_unordered(self._backlog.seen)
        return 0 if unordered else rating, position, rated.prospect.partition or ""

    def _rate_again(self, rater: Rater) -> None:
        """Rate the whole list again if the focus has changed, or some time has passed."""
        under = rater.focuses, rater.now.timestamp() // _RATING_SECONDS
        if under != self._rated_under:
            prospects: list[Prospect] = [rated.prospect for _, rated in self._rated.values()]
            self._rated_under, self._order = under, []
            for prospect in prospects:
                self._list(rater(prospect))

    def _resumable(
        self, view: View, rater: Rater, quota: _Quotas, most: int
    ) -> Iterator[tuple[_Order, Rated]]:
        for _, key in self._lines[quota][:most]:
            for rated in map(rater, self._backlog.prospects(view, [self._backlog.partitions[key]])):
                yield self._order_of(rated), rated
