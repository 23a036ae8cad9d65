"""Gathering the activations of one agent that are to start in one commit."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from blackboard.features.agenda.model import breakers, partitions
from blackboard.features.agenda.model.activations import WAITING, Start, count_obsolete
from blackboard.features.agenda.model.failure_and_rate_breakers import allowance
from blackboard.features.agenda.model.ratings import Hold, Prospect, Rated
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.queries.backlog import Backlog
from blackboard.features.agenda.queries.limits import quota_room
from blackboard.features.agenda.queries.picks import Pick, Picker, Queue, Stop
from blackboard.features.agenda.queries.triggers import waiting
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.writer import Author

from . import turns
from .ledger import Ledger
from .turns import Granted, HeldActivation, Request

MAX_STARTS = 200
MAX_EVENTS = 2000
"""A commit takes no more activations once they have this many events between them."""


class Load(NamedTuple):
    """What the scheduler's caller is running already, and what more it can take."""

    running: int = 0
    company: int = 0
    """If not 0, the most calls that the caller may run at once for now."""
    room: Callable[[str], int] = lambda agent: 1
    """How many more of an agent's calls the caller can take."""


class Starts:
    """The activations that one commit is to start.

    If it ends up with no `picks`, its other public attributes say why.
    """

    def __init__(
        self,
        view: View,
        seen: Subscription,
        picker: Picker,
        backlog: Backlog | None,
        load: Load,
        room: int,
        id: str | None,
    ) -> None:
        self._view, self._seen, self._backlog, self._id = view, seen, backlog, id
        self._picker, self._room = picker, room
        self._running, self._company = load.running, load.company
        self._events, self._allowance = 0, allowance(seen, view.now)
        self._requests: list[Request] = []
        self._permits: Counter[str] = Counter()
        self._quota_rooms: dict[str, int] = {}
        self.picks: list[Pick] = []
        self.holds: list[Hold] = []
        self.stop: Stop | None = None
        self.undeclared = self.is_out_of_date = self.must_drain = False

    def add(self, rated: Rated) -> bool:
        """Take what an agent or a partition has next, and say whether there is room for more."""
        prospect = rated.prospect
        if not self._add(rated):
            return self._has_room()
        if prospect.partition != partitions.scheme_of(self._seen) or not self._backlog:
            return self._has_room()
        # Events that need no order wait in one queue, which gives a call for each batch.
        following: list[Event] = []
        while self._has_room() and (start := self.picks[-1].start):
            after = start.events[-1].position
            following = [event for event in following if event.position > after]
            following = following or self._backlog.queued(
                self._view, prospect.partition or "", after, self._room
            )
            if not (
                following
                and self._add(Rated(prospect._replace(trigger=following[0]), rated.rating))
            ):
                break
        return self._has_room()

    def write(self, ledger: Ledger, concurrency: int | None) -> list[HeldActivation]:
        """Commit the picks. Gives the activations to run, or none if another worker came first."""
        seen, starts = self._seen, [pick.start for pick in self.picks if pick.start]
        taking = {event.position for start in starts for event in start.events}
        taking.update(pick.note.through for pick in self.picks if pick.note)
        causes = [breakers.deepest(start.live or start.events) for start in starts]
        requests = [
            each._replace(slack=ledger.slack(self._view, each.quota)) for each in self._requests
        ]
        has_callers_id = any(start.id == self._id for start in starts)
        accepted = ledger.write(
            seen.name,
            turns.begin,
            _cause(causes),
            idempotency_key=self._id if has_callers_id else ledger.key_for_start(),
            blind=True,
            seen=seen,
            notes=[pick.note for pick in self.picks if pick.note],
            starts=starts,
            requests=requests,
            lease=ledger.lease,
            worker=ledger.worker if self._backlog else None,
            cursor=self._backlog.cursor(taking) if self._backlog else None,
            concurrency=concurrency if starts else None,
        )
        if not accepted:
            return []
        permits: dict[str, dict[str, Granted]] = {start.id: {} for start in starts}
        for request in requests:
            permits[request.activation][request.quota] = request.granted(accepted)
        ledger.count(dropped=sum(count_obsolete(s.obsolete) for s in starts if not s.live))
        return [
            HeldActivation(
                start.id,
                Author(seen.name, ledger.run, cause.id),
                start.live,
                self._company_of(start),
                count_obsolete(start.obsolete),
                start,
                permits[start.id],
            )
            for start, cause in zip(starts, causes, strict=True)
            if start.live
        ]

    def _has_room(self) -> bool:
        blocked = self.stop or self.must_drain or self.is_out_of_date
        return (
            not blocked
            and self._room > 0
            and len(self.picks) < MAX_STARTS
            and self._events < MAX_EVENTS
        )

    def _add(self, rated: Rated) -> bool:
        if self._allowance <= 0 and not rated.prospect.resumes:
            return False
        pick = self._picker.pick(rated, self._queue(rated.prospect), new_id())
        self.stop, self.undeclared = pick.stop, self.undeclared or pick.undeclared
        self.is_out_of_date = not any(pick)
        if (start := pick.start) and start.live:
            start = start._replace(id=self._id or start.id)
            if not (self._may_join_others(start) and self._request_permits(start)):
                return False
            pick = pick._replace(start=start)
            self._room, self._running = self._room - 1, self._running + 1
            self._allowance -= not start.resumed
        if not (start or pick.note):
            return False
        self._events += len(start.events) if start else 1
        self.picks.append(pick)
        return True

    def _queue(self, prospect: Prospect) -> Queue:
        after = prospect.trigger.position - 1
        if self._backlog and prospect.partition:
            return partial(self._backlog.queued, self._view, prospect.partition, after)
        return partial(waiting, self._view, self._seen, after)

    def _company_of(self, start: Start) -> int:
        """The most calls that may run at once with this one, or 0 if there is no such limit."""
        if start.partition_key:
            return start.follows.company if start.follows else 0
        return int(self._seen.lost_worker)

    def _may_join_others(self, start: Start) -> bool:
        """Whether this call may start now. If not, the running calls must first drain."""
        company = min(filter(None, [self._company, self._company_of(start)]), default=0)
        self.must_drain = 0 < company <= self._running
        self._company = company
        return not self.must_drain

    def _request_permits(self, start: Start) -> bool:
        """Ask for the permits that a resumed call needs. False if a quota has no room."""
        needed = start.follows.quotas if start.follows and start.follows.status == WAITING else []
        for quota in needed:
            if quota not in self._quota_rooms:
                room = quota_room(self._view, quota, self._room)
                self._quota_rooms[quota] = room.free
                self.holds += [] if room.free else [Hold("quota", room.until)]
            if self._permits[quota] >= self._quota_rooms[quota]:
                return False
        self._permits.update(needed)
        self._requests += [Request(new_id(), quota, start.id) for quota in needed]
        return True


def _cause(causes: list[Event]) -> str | None:
    """The cause to record for a commit that starts calls with these causes.

    Several calls have no single cause, so usually none is recorded. But if one was woken by
    bookkeeping, that event is recorded. Agents do not hear bookkeeping that bookkeeping caused,
    which keeps them from waking each other for ever.
    """
    quiet = (e for e in causes if not e.topic or (e.readable and TYPES[e.type].BOOKKEEPING))
    cause = causes[0] if len(causes) == 1 else next(quiet, None)
    return cause.id if cause else None
