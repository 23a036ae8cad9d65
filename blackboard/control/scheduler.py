"""Taking turns from the agenda and giving them back, as commits.

Nothing here runs a handler, sleeps or starts a thread, so any caller can drive it. Every commit is
guarded: any number of schedulers, in any processes, may serve the same agents.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from threading import Lock
from typing import Any, NamedTuple

from blackboard.api.composing import new_id
from blackboard.api.session import Session, command
from blackboard.api.staging import Stage
from blackboard.api.writer import Author
from blackboard.index.view import Accepted, View
from blackboard.model import activations, agenda, breakers, subscriptions
from blackboard.model.agenda import Candidate, Entry, Policy
from blackboard.model.errors import Denied
from blackboard.model.records import Event
from blackboard.model.rules import Proposal
from blackboard.model.subscriptions import Terms

from .triggers import Causes, Lookout, waiting

PARKED_AT_ONCE = 200
FIRST_LOOK = 8
"""A batch is read in growing steps, since an event of another loop may cut it short."""
FAR_BEHIND = 50_000
"""A cursor is moved past so many events that were not for it, to spare the next worker's search."""
logger = logging.getLogger("blackboard.team")


class Turn(NamedTuple):
    """An activation that this scheduler holds."""

    id: str
    author: Author
    """The agent, with the deepest of the events as its cause."""
    events: list[Event]
    alone: bool
    """Its last worker died. Nothing should run beside it, and share the blame for another death."""


class Lull(NamedTuple):
    """Nothing can start until the log passes `sequence`, or for `seconds`: None if idle."""

    sequence: int
    seconds: float | None


class Scheduler:
    def __init__(
        self,
        session: Session,
        names: Iterable[str],
        *,
        run: str | None,
        policy: Policy,
        lease: float,
        concurrency: int | None,
    ) -> None:
        self._session, self._run = session, run
        self._policy, self._lease, self._concurrency = policy, lease, concurrency
        self._lookout = Lookout(names)
        self._counting = Lock()
        self.counts: Counter[str] = Counter()

    def declare(self, terms: Terms, *, from_now: bool) -> None:
        author = Author(terms.name, self._run)
        self._write(author, subscriptions.declare, terms=terms, from_now=from_now)

    def next(self, *, busy: bool = False) -> Turn | Lull | None:
        """Take one step. None says that the board changed, and that the next step is due.

        `busy` says that the caller is running other turns.
        """
        view = self._session.view()
        entries = agenda.agenda(view, self._lookout.candidates(view), self._policy)
        now = view.now
        for place in self._lookout.places.values():
            seen = place.subscription
            if seen.activation and seen.lease_ends_at and seen.lease_ends_at <= now:
                self._reclaim(view, seen.name, seen.activation)
                return None
            if not place.trigger and place.searched - seen.cursor >= FAR_BEHIND:
                author = Author(seen.name, self._run)
                self._write(author, subscriptions.advance, seen=seen, through=place.searched)
                return None
        times: list[datetime] = [entry.hold.until for entry in entries if entry.hold]
        if best := next((entry for entry in entries if not entry.hold), None):
            if full := activations.full_until(view, best.subscription.team, self._concurrency):
                times.append(full)
            elif busy and best.subscription.lost_worker:
                return Lull(view.sequence, self._lease)
            else:
                return self._take(view, best)
        return Lull(view.sequence, (min(times) - now).total_seconds() if times else None)

    def renew(self, turn: Turn) -> None:
        self._write(turn.author, activations.renew, id=turn.id, lease=self._lease)

    def finish(self, turn: Turn, stage: Stage) -> None:
        """Commit what was staged with the acknowledgement, or neither."""

        def acknowledge(view: View) -> Proposal:
            return Proposal.joined([activations.finish(view, id=turn.id), stage.proposal(view)])

        self._write(turn.author, acknowledge)
        self._count(activations=1, handled=len(turn.events))

    def drop(self, turn: Turn, reason: str) -> None:
        self._write(turn.author, activations.drop, id=turn.id, reason=reason)
        self._count(dropped=len(turn.events))

    def fail(self, turn: Turn, error: str, traceback: str) -> None:
        self._count_failure(
            self._write(turn.author, activations.fail, id=turn.id, error=error, traceback=traceback)
        )

    def _reclaim(self, view: View, name: str, id: str) -> None:
        started = view.event(id)
        author = Author(name, self._run, started.cause if started else None)
        if accepted := self._write(author, activations.reclaim, id=id):
            logger.warning("%s: a worker's lease ran out, so its events are taken back.", name)
            self._count_failure(accepted)

    def _take(self, view: View, entry: Entry) -> Turn | None:
        seen, causes = entry.subscription, Causes(view)
        if trip := breakers.trip(view, causes, seen, entry.trigger):
            self._stop(view, causes, entry, trip)
            return None
        room, after = agenda.room(Candidate(seen, entry.trigger)), entry.trigger.position - 1
        begins_round = seen.cooldown and after >= seen.round_through
        limit = room if begins_round else min(room, FIRST_LOOK)
        while True:
            due = agenda.this_round(seen, waiting(view, seen, after, limit))
            events = agenda.batch(causes, seen, due)
            if len(events) < limit or limit == room:
                break
            limit = min(room, limit * FIRST_LOOK)
        author = Author(seen.name, self._run, breakers.deepest(events).id)
        turn = Turn(new_id(), author, events, seen.lost_worker)
        started = self._write(
            author,
            activations.start,
            id=turn.id,
            seen=seen,
            triggers=events,
            round_through=due[-1].position if seen.cooldown else 0,
            rating=entry.rating,
            lease=self._lease,
            concurrency=self._concurrency,
        )
        return turn if started else None

    def _stop(self, view: View, causes: Causes, entry: Entry, trip: breakers.Trip) -> None:
        seen, trigger = entry.subscription, entry.trigger
        ahead = waiting(view, seen, trigger.position - 1, PARKED_AT_ONCE)
        events = agenda.stopped(view, causes, seen, ahead)
        cycle = breakers.cycle(causes, seen.name, trigger)
        request = {"seen": seen, "events": events, "trip": trip, "cycle": cycle}
        # With no cause, the breaker's event is not itself too deep to wake anyone.
        author = Author(seen.name, self._run)
        try:
            accepted = self._write(author, breakers.stop, id=new_id(), **request)
        except Denied:
            logger.warning("%s stopped a loop, but may not write its breaker's topic.", seen.name)
            accepted = self._write(author, breakers.stop, id=None, **request)
        if accepted:
            opened = accepted.last - accepted.first + 1 - len(events)
            self._count(parked=len(events), breakers=opened)

    def _write(
        self, author: Author, rule: Callable[..., Proposal], **request: Any
    ) -> Accepted | None:
        return self._session.writer.write(author, command(rule.__name__, rule, None, **request))

    def _count_failure(self, accepted: Accepted | None) -> None:
        if accepted:
            self._count(failed=1, parked=accepted.last - accepted.first)

    def _count(self, **counts: int) -> None:
        with self._counting:
            self.counts.update(counts)
