"""The agenda's part in a trim's plan: ended calls, handled publications, and their bookkeeping.

Invariant: a worker that starts after the trim finds the same work as one that started before it.
"""

import json
from collections.abc import Iterator
from datetime import timedelta

from blackboard.features.agenda import feature
from blackboard.features.agenda.model import activations, quotas, waits
from blackboard.features.agenda.model.activations import Activation, ActivationStarted
from blackboard.features.agenda.model.alarms import Quiet
from blackboard.features.agenda.model.breakers import Breaker, ChainAllowance, chain_of
from blackboard.features.agenda.model.cancellations import CANCELLED
from blackboard.features.agenda.model.focus import Focus
from blackboard.features.agenda.model.joins import Join, JoinDeadline
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.quotas import Permit, Quota
from blackboard.features.agenda.model.steps import Step, StepRecorded
from blackboard.features.agenda.model.subscriptions import Subscription, SubscriptionDeclared
from blackboard.features.agenda.model.waits import CallWait, WaitStarted
from blackboard.features.agenda.model.webhooks import WEBHOOK_PREFIX
from blackboard.features.agenda.queries import chain_list, limits, news, pending
from blackboard.features.agenda.queries.backlog import Backlog
from blackboard.features.agenda.queries.sql import CHANGE, FACT, OF_TYPE, column
from blackboard.features.agenda.queries.tracker import TriggerTracker, first_rival
from blackboard.features.agenda.queries.triggers import fetched, positions_of
from blackboard.features.observations.model import EventPublished
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.trimming.plan import Plan
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import iso, name

from . import awaited, live_chains

_ENDED_WHEN_UNFILED = (Activation, Breaker, CallWait, Focus, Join, JoinDeadline, Parked, Permit)
_FENCED = timedelta(hours=1)
"""How long a cancelled call stays.

Its handler may run on, and its writes are refused only while their cause is on the board.
"""
_MANY_EVENTS, _IDLE, _ABANDONED = 1000, timedelta(hours=1), timedelta(days=7)
"""A trim's notes name an agent that holds back this many events, or has been idle this long."""
_LAST_VERSIONS = f"FROM versions WHERE kind = ?1 AND valid_from <= ?2 AND valid_to = {OPEN}"
_RESTED = f"""SELECT origin FROM versions INDEXED BY versions_by_slot
    WHERE kind = ? AND slot = ? AND valid_to = {OPEN} AND rank <= ?"""
_CANCELLED = f"""SELECT origin {_LAST_VERSIONS}
    AND {CHANGE("versions", "reason")} = '{CANCELLED}' AND valid_from > ?3"""
_OF_CALLS = f"""SELECT call.position, e.position FROM (
        SELECT position, facts FROM {OF_TYPE} AND position <= ?2 AND readable) e
    CROSS JOIN events call INDEXED BY events_by_id ON call.id = {FACT("e", "call")}"""
_REPLIES = """SELECT position, origin FROM links INDEXED BY links_by_target
    CROSS JOIN events INDEXED BY events_by_id ON id = target WHERE relation = ?"""
_UNHEARD = """SELECT e.position, cause.position FROM commits c
    CROSS JOIN events cause INDEXED BY events_by_id ON cause.id = c.cause
    CROSS JOIN events e ON e.position BETWEEN c.first AND c.last
    WHERE cause.bookkeeping AND e.bookkeeping AND cause.position <= ?"""
_GRANTS = f"""SELECT origin, (SELECT time FROM commits WHERE last >= origin LIMIT 1) / 1e6
        + (SELECT coalesce({FACT("e", "slack")}, 0) FROM events e WHERE position = origin)
    FROM links INDEXED BY links_by_target WHERE relation = ? AND target = ? AND origin <= ?
    ORDER BY origin DESC LIMIT ?"""
_COMPANY = f"""SELECT DISTINCT origin FROM versions INDEXED BY versions_by_slot
    CROSS JOIN events e ON e.position = origin
    WHERE kind = ? AND slot = ? AND valid_to > ? AND {FACT("e", "worker")} = ? LIMIT 2"""


def finished_work(plan: Plan) -> None:
    view, tracker = plan.view, TriggerTracker()
    unfinished = set(chain_list.unfinished(view, tracker))
    unfinished.update(*chain_list.unfinished_events(view, tracker).values())  # some have no root
    unhandled = pending.unhandled(view, tracker)
    _release(plan, tracker)
    _tie_calls(plan)
    at_floor = view.at(plan.through)
    for seen in tracker.subscriptions:
        plan.hold(unhandled[seen.name])
        plan.hold(_landmarks(view, seen))
        if earlier := at_floor.occupant(Subscription, seen.name):  # for the past since then
            plan.hold(_landmarks(view, earlier))
        plan.notes += _behind(plan, seen, unhandled[seen.name])
    plan.tie((event, taker) for _, event, taker in takers(view, tracker, plan.through))
    for backlog in tracker.backlogs.values():
        plan.hold(_company(view, backlog))
    plan.hold(filter(None, (first_rival(view, each) for each in tracker.prospects(view))))
    plan.hold(_counted_grants(view))
    fenced = Activation._KIND, plan.through, view.at_time(view.now - _FENCED).position
    plan.hold(column(view, _CANCELLED, *fenced))
    awaited.keep(plan, tracker, unhandled)
    live_chains.keep(plan, tracker.subscriptions, unfinished.union(*unhandled.values()))


def takers(view: View, tracker: TriggerTracker, through: int) -> Iterator[tuple[str, int, int]]:
    """Each event that a partitioned agent has taken, but whose saved place does not show that.

    Yields the agent, the event's position, and the position of the call, parking or join that took
    it. A new worker needs the last to learn that the event is no longer queued.
    """
    places = {}
    for agent, backlog in tracker.backlogs.items():
        seen = backlog.seen
        saved = view.events_at([seen.bookmark])[0].details if seen.bookmark else {}
        left = {position for position in saved.get("left", ()) if position > seen.cursor}
        places[agent] = backlog.saved_through, left
    earliest = min((read for read, _ in places.values()), default=through)
    for taker, facts in news.takers(view, earliest, through):
        read, left = places.get(facts.subscription, (through, set()))
        for position in news.positions_taken(view, [facts]) if taker > read else ():
            if position > read or position in left:
                yield facts.subscription, position, taker


def _release(plan: Plan, tracker: TriggerTracker) -> None:
    """Tell the plan which of the agenda's records and events may go, if nothing holds them."""
    view, through = plan.view, plan.through
    for ended in _ENDED_WHEN_UNFILED:
        sql = f"SELECT origin {_LAST_VERSIONS} AND slot IS NULL"
        plan.release(ended, column(view, sql, ended._KIND, through))
    for following in (Step, ChainAllowance):  # each stays with its call, or with its chain
        sql = f"SELECT origin {_LAST_VERSIONS}"
        plan.release(following, column(view, sql, following._KIND, through))
    for seen in tracker.subscriptions:
        slot, since = activations.resting_slot(seen.name), view.now.timestamp() - seen.cooldown
        plan.release(Activation, column(view, _RESTED, Activation._KIND, slot, since))
    for lasting in (Subscription, Quota, Quiet, ChainAllowance):
        plan.forget_versions(lasting)
    types = [each for each in feature.events if "webhook" not in each]
    sql = """SELECT position FROM events NOT INDEXED
        WHERE position <= ? AND type IN (SELECT value FROM json_each(?))"""
    plan.spend(column(view, sql, through, json.dumps([EventPublished.TYPE, *types])))


def _tie_calls(plan: Plan) -> None:
    """Have the parts of a call stay or go together, and likewise a request and its replies."""
    view = plan.view
    for part in (ActivationStarted, StepRecorded, WaitStarted):
        plan.tie(view.query(_OF_CALLS, (part.TYPE, plan.through)))
    plan.tie(view.query(_REPLIES, [waits.REPLY_TO]))
    # Bookkeeping that bookkeeping caused wakes nobody, but only while its cause can be read.
    plan.tie(view.query(_UNHEARD, [plan.through]))


def _landmarks(view: View, seen: Subscription) -> Iterator[int]:
    """The positions of the events that are looked up from a subscription, and so must stay."""
    yield from (seen.bookmark, seen.last_started, seen.last_tick)
    if last := view.record_at(Activation, seen.last_started):
        yield from positions_of(view, [*map(chain_of, fetched(view, last.triggers[-1:]))])
    if seen.join:  # they say since when its joins have had today's subjects
        sql = f"""SELECT position FROM (SELECT position, facts FROM {OF_TYPE} AND readable) e
            WHERE {FACT("e", "name")} = ?2"""
        yield from column(view, sql, SubscriptionDeclared.TYPE, seen.name)


def _company(view: View, backlog: Backlog) -> Iterator[int]:
    """Two calls of each worker, which show that it ran several. Its death then costs no attempt."""
    for worker, rows in backlog.running.items():
        if worker:
            args = Activation._KIND, backlog.seen.team, max(rows), worker
            yield from column(view, _COMPANY, *args)


def _counted_grants(view: View) -> Iterator[int]:
    """The permits that a quota's `rate` still counts, with any that came between them."""
    for quota in limits.all_quotas(view):
        found = view.query(_GRANTS, (quotas.GRANTED, quota.name, view.position, quota.rate or 0))
        since = view.now.timestamp() - (quota.per or 0)
        first = min((at for at, time in found if time > since), default=OPEN)
        yield from (at for at, _ in found if at >= first)


def _behind(plan: Plan, seen: Subscription, unhandled: set[int]) -> Iterator[str]:
    """A note for the operator, if this agent's unfinished work holds much of a trim back."""
    if not (old := [position for position in unhandled if position <= plan.through]):
        return
    view, agent = plan.view, name(seen.name)
    idle = view.now - view.at(max(min(old), seen.last_started)).now
    if len(old) < _MANY_EVENTS and idle < _IDLE:
        return
    since = iso(view.at(min(old)).now)
    ending = f"`agenda unsubscribe {agent}`"
    if seen.name.startswith(WEBHOOK_PREFIX):
        ending = f"`webhooks remove {seen.name.removeprefix(WEBHOOK_PREFIX)}`"
    count = "1 event" if len(old) == 1 else f"{len(old):,} events"
    advice = (
        f" It has started nothing for {idle.days} days. If it is retired, end it with {ending}."
    )
    yield (
        f"{agent} has yet to finish with {count}, from {since} on, so their chains stay. "
        f"`agenda why {agent}` says why.{advice * (idle >= _ABANDONED)}"
    )
