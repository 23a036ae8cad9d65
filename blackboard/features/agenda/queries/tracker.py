"""Following each agent's subscription, and finding what it has to do next.

A `TriggerTracker` remembers how far it has searched without a match, so it never searches the same
events twice. New bookkeeping events cost it a few small queries, however many agents it tracks.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from blackboard.features.agenda.model import parking
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.ratings import Prospect
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.kernel.index.view import View
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros

from .arrivals import Arrivals
from .backlog import Backlog
from .news import News
from .triggers import everyone, fetched, filter_of, source_of, waiting
from .waits import WaitBook

_RECENT = 500
"""Up to this many new events are matched in one shared pass, instead of a query per idle agent."""
_MIN_AGENTS_TO_SHARE = 4
"""With at least this many idle agents, the shared pass covers older events too."""
_SHARED, _SHARED_EACH = 5000, 100
"""How far back it then reaches: `_SHARED` events, or `_SHARED_EACH` per idle agent if more."""
_FIRST_START = """SELECT origin FROM versions
    WHERE kind = ?1 AND valid_from > ?2 AND valid_from <= ?3 AND +slot = ?4 AND +origin = valid_from
    ORDER BY valid_from LIMIT EXISTS (
        SELECT 1 FROM versions INDEXED BY versions_by_slot
        WHERE kind = ?1 AND slot = ?4 AND valid_to > ?2 AND valid_from > ?2)"""
"""A team's first activation in a range. If it has had none, other teams' are not read."""


@dataclass
class AgentSearch:
    """How far the tracker has searched for one agent, and what it found."""

    subscription: Subscription
    searched: int
    """No event between the cursor and this position is for the agent."""
    trigger: Event | None = None
    latest_at: datetime | None = None
    passed_over_at: datetime | None = None
    looked: int = 0
    """The position up to which `latest_at` and `passed_over_at` are current."""


class TriggerTracker:
    """Tracks some agents' subscriptions, and the next event for each.

    With no names it tracks every agent of `team`, or of the whole board.
    """

    def __init__(self, names: Collection[str] | None = None, team: str | None = None) -> None:
        self._names, self._team = None if names is None else dict.fromkeys(names), team
        self._position: int | None = None
        self._prospects: list[Prospect] = []
        self.searches: dict[str, AgentSearch] = {}
        """The serial agents."""
        self.backlogs: dict[str, Backlog] = {}
        """The partitioned agents."""
        self.waits = WaitBook()
        """The agents' open waits. Only a scheduler keeps this up to date."""
        self.trimmed: View | None = None
        """If the tracker reads cold storage: the trimmed board, which is all that agents get."""

    def offered(self, positions: Collection[int]) -> set[int]:
        """Those of an agent's unhandled events that it can still be given."""
        if self.trimmed is None:
            return set(positions)
        sql = "SELECT position FROM json_each(?) CROSS JOIN events ON position = value"
        return {position for (position,) in self.trimmed.query(sql, [str([*positions])])}

    @property
    def subscriptions(self) -> list[Subscription]:
        serial = [search.subscription for search in self.searches.values()]
        return serial + [backlog.seen for backlog in self.backlogs.values()]

    def prospects(self, view: View) -> list[Prospect]:
        """Catch up with the view, and give the serial agents that have something to do."""
        if view.position == self._position:
            return self._prospects
        if (last := self._position) is not None:
            try:
                self._catch_up(view)
            except Exception:
                if view.trimmed_at() <= last:
                    raise
            if view.trimmed_at() <= last:
                return self._prospects
            self.forget()  # what it had yet to read may have gone
        self._catch_up(view)
        return self._prospects

    def forget(self) -> None:
        """Discard what has been found, as after an erasure, which changes which events match."""
        self._position, self.searches, self.backlogs = None, {}, {}
        self.waits = WaitBook()

    def _catch_up(self, view: View) -> None:
        known = len(self.searches)
        noted = [self._note(subscription) for subscription in self._changed(view)]
        if self._names is None and len(self.searches) > known > 0:
            self.searches = dict(sorted(self.searches.items()))
        self._search(view, [search for search in noted if search])
        news = News(view, self._position or 0)
        for backlog in self.backlogs.values():
            backlog.update(view, news)
        found = [_prospect(view, search) for search in self.searches.values()]
        self._prospects, self._position = [each for each in found if each], view.position

    def _changed(self, view: View) -> list[Subscription]:
        names: Collection[str] | None = self._names
        if self._position is not None:
            found = view.query(
                "SELECT DISTINCT slot FROM versions"
                " WHERE kind = ? AND valid_from > ? AND valid_from <= ?",
                (Subscription._KIND, self._position, view.position),
            )
            names = [name for (name,) in found if names is None or name in names]
        elif names is None:
            names = everyone(view)
        return [each for name in names if (each := view.occupant(Subscription, name))]

    def _note(self, subscription: Subscription) -> AgentSearch | None:
        """Store a changed subscription. Returns its search only if that must start again."""
        name = subscription.name
        backlog = self.backlogs.pop(name, None)
        if self._team not in (None, subscription.team):
            self.searches.pop(name, None)
            return None
        if subscription._is_partitioned():
            self.searches.pop(name, None)
            self.backlogs[name] = backlog.under(subscription) if backlog else Backlog(subscription)
            return None
        old = self.searches.get(name)
        search = self.searches[name] = AgentSearch(subscription, subscription.cursor)
        if not old or filter_of(old.subscription) != filter_of(subscription):
            return search
        if old.searched >= subscription.cursor:
            search.searched, search.trigger = old.searched, old.trigger
        return None

    def _search(self, view: View, new: list[AgentSearch]) -> None:
        idle = [search for search in self.searches.values() if not search.trigger]
        start = self._shared_from(view, idle, new)
        sharing = [search.subscription for search in idle if search.searched >= start]
        arrivals = Arrivals(view, start, sharing) if sharing else None
        for search in idle:
            if arrivals and search.searched >= start:
                search.searched = arrivals.passable(search.subscription, search.searched)
            if search.searched < view.position:
                found = waiting(view, search.subscription, search.searched, 1)
                search.trigger = found[0] if found else None
                search.searched = found[0].position - 1 if found else view.position

    def _shared_from(self, view: View, idle: list[AgentSearch], new: list[AgentSearch]) -> int:
        """Where the shared pass starts. An agent that is further behind gets its own query."""
        reach = (
            _RECENT if len(idle) < _MIN_AGENTS_TO_SHARE else max(_SHARED, _SHARED_EACH * len(idle))
        )
        starts = [search.searched for search in new] if len(new) >= _MIN_AGENTS_TO_SHARE else []
        if self._position is not None:
            starts.append(self._position)
        return min((at for at in starts if view.position - at <= reach), default=view.position)


def _prospect(view: View, search: AgentSearch) -> Prospect | None:
    seen, trigger, retry = search.subscription, search.trigger, None
    follows = view.record(Activation, seen.open_call) if seen.open_call else None
    if follows:
        trigger = next(iter(fetched(view, follows.triggers[:1])), None)
    elif seen.retries and (
        queued := view.filed(Parked, parking.slot(seen.name, parking.QUEUED), 1)
    ):
        retry, trigger = queued[0], view.event(queued[0].event)
    if trigger is None:
        return None
    if seen.debounce and not retry:
        source, args = source_of(view, seen, max(search.looked, search.searched), whole=True)
        if last := view.query(f"SELECT e.position {source} ORDER BY 1 DESC LIMIT 1", args):
            search.latest_at = from_micros(view.commit_at(last[0][0]).time)
    found = Prospect(seen, trigger, retry, search.latest_at, search.passed_over_at, follows)
    if not (search.passed_over_at or seen.activation) and (
        first := first_rival(view, found, search.looked)
    ):
        search.passed_over_at = from_micros(view.commit_at(first).time)
        found = found._replace(passed_over_at=search.passed_over_at)
    search.looked = view.position
    return found


def first_rival(view: View, prospect: Prospect, after: int = 0) -> int | None:
    """Where its team first started something else while a serial agent was ready."""
    seen = prospect.subscription
    ready = seen.revision if prospect.retry else max(prospect.trigger.position, seen.last_started)
    args = Activation._KIND, max(ready, after), view.position, seen.team
    return next((origin for (origin,) in view.query(_FIRST_START, args)), None)
