"""A partitioned agent's queues, worked out from the log and kept in memory.

An event after the agent's cursor is queued until the log shows that a call, a join or a parking
took it. So what has been handled never depends on how events are partitioned, and `partition_by`
may change at any time. Each event is read once, when the scheduler runs short of partitions that
can start.
"""

from bisect import bisect_left
from collections import OrderedDict, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Self

from blackboard.features.agenda.model import activations, parking, partitions
from blackboard.features.agenda.model.activations import RUNNING, WAITING, Activation
from blackboard.features.agenda.model.parking import PARKED, QUEUED, Parked
from blackboard.features.agenda.model.ratings import Hold, Pace, Prospect
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.approvals.model import NEVER
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros

from . import news
from .glimpses import Glimpse, glimpses, keyed
from .news import News, Row
from .triggers import Unread, fetched, filter_of, positions_of

READ_AT_ONCE = 1000


@dataclass(slots=True)
class Partition:
    key: str
    queue: list[int] = field(default_factory=list)
    """The positions of its events that nothing has taken."""
    rows: dict[int, Row] = field(default_factory=dict)
    """Its running and open activations, and its parked events that are queued or hold it up."""
    latest: int = 0
    """When its newest event arrived."""
    rested: Row | None = None
    """The activation whose end began its cooldown."""

    def first(self, slot: str) -> Row | None:
        """The partition's oldest row in a slot. The retry of an event goes before its batch."""
        found = (row for row in self.rows.values() if row.slot == slot)
        return min(found, key=lambda row: (row.facts.through, -row.position), default=None)


class Backlog:
    def __init__(self, seen: Subscription) -> None:
        self.seen = seen
        self.partitions: dict[str, Partition] = {}
        self.changed: set[str] = set()
        """The partitions that have changed since a `Shortlist` last looked."""
        self.running: dict[str | None, dict[int, Row]] = defaultdict(dict)
        """The running activations, by worker. Those with leases of their own are under None."""
        self.read_through = seen.cursor
        self.shortlist: Any = None
        self._queued: OrderedDict[int, Partition] = OrderedDict()
        self._taken_ahead: set[int] = set()
        self._homes: dict[int, Partition] = {}
        self._scheme = partitions.scheme_of(seen)
        self._unordered = partitions.is_unordered(seen)
        self._open = activations.open_slot(seen.name)
        self._resting = activations.resting_slot(seen.name)
        self._is_loaded = False
        self._bookmark = 0, 0
        """The bookmark's position, and the position up to which it lists the queued events."""

    def cursor(self, taking: Container[int] = ()) -> int:
        """The position up to which all the agent's events are taken, or are in `taking`."""
        return next((at for at in self._queued if at not in taking), self.read_through + 1) - 1

    @property
    def saved_through(self) -> int:
        """The position from which a new process would read on."""
        return max(self.seen.cursor, self._bookmark[1])

    def left(self, most: int) -> list[int] | None:
        """The positions of the queued events. None if there are more than `most`."""
        return list(self._queued) if len(self._queued) <= most else None

    def first_left(self, most: int) -> tuple[list[int], int]:
        """The first `most` queued positions, and the position up to which that list is complete."""
        left = [*islice(self._queued, most + 1)]
        return left[:most], left[most] - 1 if len(left) > most else self.read_through

    @property
    def running_count(self) -> int:
        return sum(map(len, self.running.values()))

    def is_waiting(self, position: int) -> bool:
        """Whether this event of the agent's has yet to be taken."""
        ahead = position > self.read_through and position not in self._taken_ahead
        return ahead or position in self._queued

    def under(self, seen: Subscription) -> Self:
        """This backlog with a newer subscription, or a new one if the queues would differ."""
        if _shape(seen) != _shape(self.seen):
            return type(self)(seen)
        self.seen = seen
        return self

    def update(self, view: View, changes: News) -> None:
        """Catch up with the calls and parked events that have started, changed or ended."""
        seen, name = self.seen, self.seen.name
        if seen.bookmark != self._bookmark[0]:
            saved = view.events_at([seen.bookmark])[0].details
            self._bookmark = seen.bookmark, saved["through"]
            if not self._is_loaded and saved["through"] > seen.cursor:
                self._queue(glimpses(view, seen, seen.cursor, -1, saved["left"]))
                self.read_through = saved["through"]
        if self._is_loaded:
            rows, taking = [*changes.calls[name], *changes.parked[name]], changes.taken[name]
        else:
            # Whatever takes an event also revises the subscription.
            revised = view.at(seen.revision)
            rows = [*self._standing(view)]
            taking = news.taken_since(revised, name, self.read_through)
        self._is_loaded = True
        for position in news.positions_taken(view, taking):
            if position > self.read_through:
                self._taken_ahead.add(position)
            elif partition := self._queued.pop(position, None):
                del partition.queue[bisect_left(partition.queue, position)]
                self.changed.add(partition.key)
        for row in rows:
            self._note(view, row)

    def read_on(self, view: View, most: int = READ_AT_ONCE) -> bool:
        """Queue some more events. False if all had been read."""
        if self.read_through >= view.position:
            return False
        self._queue(found := glimpses(view, self.seen, self.read_through, most))
        self.read_through = found[-1].position if len(found) == most else view.position
        return True

    def read_all(self, view: View, most: int | None = None) -> None:
        """Queue all the agent's events, or stop once `most` are queued."""
        while wanted := READ_AT_ONCE if most is None else max(0, most - len(self._queued)):
            if not self.read_on(view, min(wanted + len(self._taken_ahead), READ_AT_ONCE)):
                return

    def busy(self) -> list[Partition]:
        """The partitions that have something to do."""
        return [each for each in self.partitions.values() if self.head(each) is not None]

    def queued(self, view: View, key: str, after: int, limit: int) -> list[Event]:
        """A partition's next events after a position."""
        queue = self.partitions[key].queue
        start = bisect_left(queue, after + 1)
        while self._unordered and len(queue) < start + limit and self.read_on(view):
            pass
        return view.events_at(queue[start : start + limit]) if start < len(queue) else []

    def unhandled(self, view: View) -> tuple[set[int], Unread]:
        """The positions that are queued or in a call that has not ended, and what follows them."""
        ids = [id for each in self.partitions.values() for id in self.in_hand(view, each)]
        unread = Unread(self.seen, self.read_through, self._taken_ahead)
        return {*self._queued, *positions_of(view, ids)}, unread

    def in_hand(self, view: View, partition: Partition) -> Iterator[str]:
        """The partition's events that are in a call that has not ended, or queued for a retry."""
        for row in partition.rows.values():
            if len(row.facts.triggers) > 1 and (batch := view.record_at(Activation, row.position)):
                yield from batch.triggers[batch.split or 0 :]
            elif row.slot != parking.slot(self.seen.name, PARKED):
                yield from row.facts.triggers or [row.facts.event or ""]

    def hold(self, partition: Partition, now: float) -> Hold | None:
        """The hold from the partition's calls or parked events. Ignores cooldown and debounce."""
        if not partition.rows:
            return None
        row, parked = self._leading(partition), parking.slot(self.seen.name, PARKED)
        if row is None or (row.changes.split is not None and partition.first(parked)):
            return Hold(PARKED, None)
        if row.slot == self.seen.team:
            return Hold(RUNNING, self.lease_end(row))
        if row.rank <= now:
            return None
        until = None if row.rank == NEVER else datetime.fromtimestamp(row.rank, UTC)
        if row.changes.status != WAITING:
            return Hold("back_off", until)
        return Hold("quota" if row.changes.quotas else WAITING, until)

    def leases(self) -> Iterator[tuple[datetime, list[Row]]]:
        """When each worker's lease ends, with its calls.

        Of the calls that have leases of their own, only the one that ends first is given.
        """
        for worker, rows in self.running.items():
            if worker:
                yield self.lease_end(next(reversed(rows.values()))), list(rows.values())
            else:
                first = min(rows.values(), key=lambda row: row.rank)
                yield self.lease_end(first), [first]

    def lease_end(self, row: Row) -> datetime:
        own = datetime.fromtimestamp(row.rank, UTC)
        return max(own, self.seen.leases.get(row.facts.worker or "", own))

    def open_call(self, partition: Partition) -> Row | None:
        return partition.first(self._open) if partition.rows else None

    def head(self, partition: Partition) -> int | None:
        """Roughly the position of the partition's next event. None if it has nothing to do."""
        if row := self._leading(partition):
            return row.facts.through
        return partition.queue[0] if partition.queue else None

    def prospects(self, view: View, chosen: list[Partition]) -> list[Prospect]:
        """What these partitions would run next. Each must have a `head`.

        A partition is left out if its call names no event of this board. Only a faulty writer makes
        such a call.
        """
        new = [each.queue[0] for each in chosen if not self._leading(each)]
        events = {event.position: event for event in view.events_at(new)} if new else {}
        return [found for each in chosen if (found := self._prospect(view, each, events))]

    def pace(self, partition: Partition) -> Pace:
        if not (row := partition.rested):
            return Pace()
        ends = datetime.fromtimestamp(row.rank + self.seen.cooldown, UTC)
        return Pace(ends, row.facts.round_through)

    def _queue(self, events: list[Glimpse]) -> None:
        untaken = [event for event in events if event.position not in self._taken_ahead]
        self._taken_ahead.difference_update(event.position for event in events)
        for event, key in keyed(self.seen, untaken):
            partition = self._queued[event.position] = self._partition(key)
            partition.queue.append(event.position)
            partition.latest = event.time

    def _leading(self, partition: Partition) -> Row | None:
        """What goes first: a call that has begun, a retry, and then the rest of a failed batch."""
        if not partition.rows:
            return None
        call = partition.first(self.seen.team) or partition.first(self._open)
        return call if call and call.changes.split is None else self._retry(partition) or call

    def _retry(self, partition: Partition) -> Row | None:
        return partition.first(parking.slot(self.seen.name, QUEUED))

    def _prospect(
        self, view: View, partition: Partition, events: dict[int, Event]
    ) -> Prospect | None:
        retry = follows = None
        if not (row := self._leading(partition)):
            trigger: Event | None = events[partition.queue[0]]
        elif row.facts.event:
            retry, trigger = view.record_at(Parked, row.position), view.event(row.facts.event)
        else:
            follows = view.record_at(Activation, row.position)
            trigger = next(
                iter(fetched(view, follows._next_triggers()[:1] if follows else [])), None
            )
        if trigger is None:
            return None
        latest = from_micros(partition.latest) if self.seen.debounce else None
        pace = self.pace(partition)
        return Prospect(self.seen, trigger, retry, latest, None, follows, partition.key, pace)

    def _standing(self, view: View) -> Iterator[Row]:
        """The agent's calls and parked events that bear on its queues now."""
        seen = self.seen
        running = news.filed(view, Activation, seen.team)
        yield from (row for row in running if row.facts.subscription == seen.name)
        yield from news.filed(view, Activation, self._open)
        if seen.cooldown:
            since = view.now.timestamp() - seen.cooldown
            yield from news.filed(view, Activation, self._resting, since)
        for status in (QUEUED, PARKED) if seen.hold_when_parked else (QUEUED,):
            yield from news.filed(view, Parked, parking.slot(seen.name, status))

    def _note(self, view: View, row: Row) -> None:
        """File a row's new version under its partition, in place of the old one."""
        worker = row.facts.worker
        if home := self._homes.pop(row.position, None):
            del home.rows[row.position]
            self.changed.add(home.key)
            self.running[worker].pop(row.position, None)
            if not self.running[worker]:
                del self.running[worker]
        holds = self.seen.hold_when_parked or row.slot != parking.slot(self.seen.name, PARKED)
        if row.slot == self._resting:
            partition = self._partition(self._scheme if self._unordered else self._key(view, row))
            if not partition.rested or partition.rested.rank <= row.rank:
                partition.rested = row
        elif row.slot and holds:
            home = self._homes[row.position] = self._partition(self._key(view, row))
            home.rows[row.position] = row
            if row.slot == self.seen.team:
                self.running[worker][row.position] = row

    def _key(self, view: View, row: Row) -> str:
        """The key of a row's partition. One from an earlier `partition_by` is worked out again."""
        key = row.facts.partition_key
        if key and key.startswith(self._scheme) and key != self._scheme:
            return key
        event = view.event(row.facts.event or ("", *row.facts.triggers)[-1])
        return partitions.key_of(self.seen, event) if event else self._scheme

    def _partition(self, key: str) -> Partition:
        self.changed.add(key)
        if not (partition := self.partitions.get(key)):
            partition = self.partitions[key] = Partition(key)
        return partition


def _shape(s: Subscription) -> object:
    """The terms that a backlog was built for. If any changes, it must be built again."""
    pace = s.cooldown, s.debounce, s.hold_when_parked
    return filter_of(s), partitions.scheme_of(s), s.join, s.join_by, pace, s.priority, s.policy
