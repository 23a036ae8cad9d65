"""Finding the events that are for each agent.

A `Lookout` remembers how far it has searched in vain, so no event is searched past twice, and
bookkeeping costs it three small queries however many agents it serves.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from blackboard.index import rows
from blackboard.index.selections import matching
from blackboard.index.view import View
from blackboard.model.agenda import Candidate
from blackboard.model.patterns import matches
from blackboard.model.records import Event
from blackboard.model.subscriptions import Subscription

_RECENT = 500
"""Up to so many new events are matched here, which spares a query for each idle agent."""


def waiting(view: View, subscription: Subscription, after: int, limit: int) -> list[Event]:
    """The agent's next events after a position."""
    args: list[Any] = [after, view.position]
    where = ["e.position > ?", "e.position <= ?"]
    if subscription.types:
        where.append(matching("e.type", subscription.types, args))
        # Two agents that follow bookkeeping would otherwise follow each other's without end.
        where.append(
            "NOT (e.bookkeeping AND EXISTS (SELECT 1 FROM events WHERE id = c.cause"
            " AND bookkeeping))"
        )
    else:
        where.append("NOT e.bookkeeping")
    if ">" not in subscription.on:
        where.append(matching("e.topic", subscription.on, args))
    found = view.query(
        f"SELECT {rows.EVENT} FROM events e NOT INDEXED CROSS JOIN commits c ON c.last = e.last"
        f" WHERE {' AND '.join(where)} AND c.author != ? ORDER BY e.position LIMIT ?",
        [*args, subscription.name, limit],
    )
    return [rows.event(row) for row in found]


@dataclass
class Place:
    subscription: Subscription
    searched: int
    """Nothing after the cursor and up to here is for the agent."""
    trigger: Event | None = None


class Lookout:
    """Follows some agents' subscriptions, and the next event for each."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._position: int | None = None
        self.places: dict[str, Place] = {}

    def candidates(self, view: View) -> list[Candidate]:
        if view.position != self._position:
            for subscription in self._changed(view):
                self._note(subscription)
            self._search(view)
            self._position = view.position
        return [Candidate(p.subscription, p.trigger) for p in self.places.values() if p.trigger]

    def _changed(self, view: View) -> list[Subscription]:
        names: Iterable[str] = self._names
        if self._position is not None:
            found = view.query(
                "SELECT DISTINCT slot FROM versions"
                " WHERE kind = ? AND valid_from > ? AND valid_from <= ?",
                (Subscription._KIND, self._position, view.position),
            )
            names = self._names.intersection(name for (name,) in found)
        return [each for name in names if (each := view.occupant(Subscription, name))]

    def _note(self, subscription: Subscription) -> None:
        place, old = Place(subscription, subscription.cursor), self.places.get(subscription.name)
        if (
            old
            and old.searched >= subscription.cursor
            and _filter(old.subscription) == _filter(subscription)
        ):
            place.searched, place.trigger = old.searched, old.trigger
        self.places[subscription.name] = place

    def _search(self, view: View) -> None:
        topics = self._new_topics(view)
        for place in self.places.values():
            if place.trigger:
                continue
            subscription, found = place.subscription, []
            if (
                topics is None
                or subscription.types
                or place.searched != self._position
                or any(matches(on, topic) for topic in topics for on in subscription.on)
            ):
                found = waiting(view, subscription, place.searched, 1)
            place.trigger = found[0] if found else None
            place.searched = found[0].position - 1 if found else view.position

    def _new_topics(self, view: View) -> list[str] | None:
        if self._position is None or view.position - self._position > _RECENT:
            return None
        found = view.query(
            "SELECT DISTINCT topic FROM events NOT INDEXED"
            " WHERE position > ? AND position <= ? AND NOT bookkeeping",
            (self._position, view.position),
        )
        return [topic for (topic,) in found]


def _filter(subscription: Subscription) -> object:
    return subscription.on, subscription.types


class Causes:
    """The `Lineage` of one view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._links: dict[str, tuple[str, str | None]] = {}
        self._reached: dict[tuple[str, int], bool] = {}

    def authors(self, event: Event, most: int) -> list[str]:
        authors, cause = [event.agent], event.cause
        while cause and len(authors) < most:
            if cause not in self._links:
                if (earlier := self._view.event(cause)) is None:
                    break
                self._links[cause] = earlier.agent, earlier.cause
            author, cause = self._links[cause]
            authors.append(author)
        return authors

    def reaches(self, chain: str, size: int) -> bool:
        if (chain, size) not in self._reached:
            last = self._view.query(
                "SELECT 1 FROM commits c INDEXED BY commits_by_root"
                " CROSS JOIN events e ON e.position BETWEEN c.first AND c.last"
                " WHERE c.root = ? AND c.last <= ? AND NOT e.bookkeeping LIMIT 1 OFFSET ?",
                (chain, self._view.position, size - 1),
            )
            self._reached[chain, size] = bool(last)
        return self._reached[chain, size]
