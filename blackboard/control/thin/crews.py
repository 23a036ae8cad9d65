"""The scheduler that a server runs for a thin worker.

A server keeps it between requests only to save reading the board again. Any server can make a new
one from a request.
"""

import logging
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Annotated, Any, cast
from weakref import WeakKeyDictionary

from pydantic import BaseModel, Field, ValidationError

from blackboard.common.errors import Invalid
from blackboard.features.agenda.model.activations import Activation, Start, count_obsolete
from blackboard.features.agenda.model.breakers import deepest
from blackboard.features.agenda.model.quotas import permits_of
from blackboard.features.agenda.model.ratings import POLICIES
from blackboard.features.agenda.model.subscriptions import SubscriptionTerms, subscribed
from blackboard.features.agenda.queries.triggers import fetched
from blackboard.features.agenda.verbs.ledger import Ledger, logger
from blackboard.features.agenda.verbs.options import check_lease, terms_of
from blackboard.features.agenda.verbs.scheduler import Scheduler
from blackboard.features.agenda.verbs.subscriptions import SubscriptionVerbs
from blackboard.features.agenda.verbs.turns import Granted, HeldActivation
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import require
from blackboard.kernel.model.times import to_micros
from blackboard.kernel.model.values import Duration, Name
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verb, plain, refusal
from blackboard.kernel.write.writer import Author
from blackboard.remote.once import RequestWriter

from .limits import check_team, plain_session, token_of

Id = Annotated[str, Field(pattern="^[0-9a-f]{20}$")]
MAX_AGENTS = 10_000
_MOST_KEPT, _KEPT_SECONDS = 256, 300
_KEY = "SELECT idempotency_key FROM commits WHERE last >= ? ORDER BY last LIMIT 1"


class Crew(BaseModel):
    """A worker, and the agents that it runs."""

    terms: Annotated[list[SubscriptionTerms], Field(min_length=1, max_length=MAX_AGENTS)]
    run: Name
    worker: Id
    lease: Duration
    once: bool
    """Whether each timer fires at most once."""


class _Ledger(Ledger):
    request = ""
    """The id of the request being served. It stays the same if the request is sent again."""

    def key_for_start(self) -> str:
        """The key names the worker, so that `strays` can tell whose a serial activation is."""
        return f"{self.worker}/{new_id()}"

    def key_for_grant(self) -> str:
        """A request that is sent again has the same key, and so is granted nothing twice."""
        return f"{self.request}/grant"


class CrewScheduler(Scheduler):
    _LEDGER = _Ledger
    ledger: _Ledger

    def __init__(self, session: Session, crew: Crew) -> None:
        first = crew.terms[0]
        self.terms = {each.name: each for each in crew.terms}
        super().__init__(
            session,
            self.terms,
            run=crew.run,
            lease=plain(crew.lease),
            worker=crew.worker,
            policy=POLICIES[first.policy or "rated"],
            concurrency=first.concurrency,
            tick_once=crew.once,
        )
        self._declared.update(self.terms)
        self.ticked = self._housekeeper.ticked
        self.position = 0
        """The position of the last view that it took."""
        self.used_at = 0.0

    def work_through(self, session: Session | None) -> None:
        """Use a request's session. Between requests it has none, so that the board can close."""
        self._session = self.ledger.session = cast(Session, session)

    def view(self) -> View:
        self.position = (view := super().view()).position
        return view

    def strays(self, view: View, in_hand: Container[str]) -> list[HeldActivation]:
        """The activations that were started for this worker by a request whose reply was lost."""
        worker, backlogs = self.ledger.worker or "", self.tracker.backlogs.values()
        ids = [row.id for each in backlogs for row in each.running.get(worker, {}).values()]
        found = [require(view, Activation, id) for id in ids if id not in in_hand]
        for search in self.tracker.searches.values():
            if (id := search.subscription.activation) and id not in in_hand:
                serial = require(view, Activation, id)
                if str(view.query(_KEY, (serial.position,))[0][0]).startswith(f"{worker}/"):
                    found.append(serial)
        return [self._held(view, each) for each in found]

    def _held(self, view: View, call: Activation) -> HeldActivation:
        """Rebuild from the board what `Starts.write` gave for a running activation."""
        events, [started] = fetched(view, call.triggers), fetched(view, [call.id])
        follows = view.record(Activation, started.details.get("follows") or "")
        start = Start(call.id, events, {}, {}, call.partition_key, follows=follows, call=call.call)
        is_suspect = not call.partition_key and subscribed(view, call.subscription).lost_worker
        return HeldActivation(
            call.id,
            Author(call.subscription, self.ledger.run, deepest(events).id),
            events,
            1 if is_suspect else call.company,
            count_obsolete(call.obsolete),
            start,
            {each.quota: granted(view, each.id) for each in permits_of(view, call.id)},
        )


def granted(view: View, permit: str) -> Granted:
    [event] = fetched(view, [permit])
    return Granted(permit, to_micros(event.recorded_at), event.details.get("slack", 0))


_kept = WeakKeyDictionary[Replica, dict[object, CrewScheduler]]()
_keeping = Lock()
_warnings = ContextVar[list[str] | None]("blackboard_warnings", default=None)


def _is_for_this_host(record: logging.LogRecord) -> bool:
    """Divert a warning that arises in a worker's request to that worker's reply."""
    if (said := _warnings.get()) is not None:
        said.append(record.getMessage())
    return said is None


logger.addFilter(_is_for_this_host)


@contextmanager
def scheduler_for(session: Session, crew: str, warnings: list[str]) -> Iterator[CrewScheduler]:
    """Lend a crew's scheduler to one request. `crew` is JSON. Its log lines go to `warnings`."""
    request = cast(RequestWriter, session.writer).id
    session, token = plain_session(session), token_of(session)
    key = crew, token.id, *token.topics
    with _keeping:
        kept = _kept.setdefault(session.replica, {})
        scheduler = kept.pop(key, None)
    if not scheduler:
        check_team(token, (checked := _checked(crew)).terms)
        scheduler = CrewScheduler(session, checked)
    scheduler.work_through(session)
    scheduler.ledger.counts.clear()
    scheduler.ledger.request = request
    before = _warnings.set(warnings)
    try:
        yield scheduler
    finally:
        _warnings.reset(before)
    scheduler.work_through(None)
    with _keeping:
        kept.pop(key, None)
        kept[key], scheduler.used_at = scheduler, time.monotonic()
        while len(kept) > _MOST_KEPT or _is_stale(next(iter(kept.values()))):
            del kept[next(iter(kept))]


def _is_stale(scheduler: CrewScheduler) -> bool:
    return time.monotonic() - scheduler.used_at > _KEPT_SECONDS


def _teams_own(self: object, timeout: Duration | None = None, version: Name | None = None) -> None:
    """Never called. It declares the options that a team has and `agenda.subscribe` lacks."""


_TEAMS_OWN = Verb(_teams_own)


def _checked(text: str) -> Crew:
    """Parse a crew, and check its agents' terms as `agenda.subscribe` would."""
    try:
        crew = Crew.model_validate_json(text)
    except ValidationError as error:
        raise refusal("crew", error) from None
    check_lease(plain(crew.lease))
    for place, terms in enumerate(crew.terms):
        given = dict(terms)
        if terms.policy not in POLICIES:
            raise Invalid("A server knows only the stock policies.", f"Use {', '.join(POLICIES)}.")
        verbs: list[Verb[..., Any]] = [SubscriptionVerbs.subscribe, _TEAMS_OWN]
        for verb in verbs:
            verb.checked({k: v for k, v in given.items() if k in verb.hints and v is not None})
        derived = {"on": None, "batch": None} if terms.join else {"on": terms.on or None}
        crew.terms[place] = terms_of({**given, **derived})
    return crew
