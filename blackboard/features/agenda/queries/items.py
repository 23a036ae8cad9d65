"""`agenda list`: a line for each agent or partition that has something to do."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache, partial
from typing import Any

from pydantic import Field

from blackboard.features.agenda.model import ratings
from blackboard.features.agenda.model.activations import WAITING
from blackboard.features.agenda.model.partitions import partition_of
from blackboard.features.agenda.model.ratings import Hold, Policy, Prospect, Rater
from blackboard.kernel.index.view import View
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.records import Record

from .backlog import Backlog, Partition
from .limits import call_hold, quotas_room, team_room
from .tracker import TriggerTracker
from .triggers import backlog, obsolete

Line = tuple[Prospect, Hold | None, int]
"""A prospect, what holds it back, and how many events are pending for it."""


class AgendaItem(Record):
    """An agent or partition with work to do. The id, position and time are its next event's."""

    agent: str = Field(description="The agent that would run")
    partition: Any = Field(default=None, description="The value that names its partition")
    rating: float = Field(description="The sum of the parts")
    parts: dict[str, float] = Field(description="What its rating is made of")
    hold: str | None = Field(description="Why it cannot run yet")
    pending: int = Field(description="How many events are waiting for it")
    held_until: datetime | None = Field(description="When that hold ends")
    team: str = Field(description="Its team")
    topic: str = Field(description="Its next event's topic")
    obsolete: str | None = Field(description="Why that event will be dropped, if it will")
    quota: str | None = Field(default=None, description="The quota that its call was put down for")


def items(
    view: View, team: str | None, policy: Policy | None, agent: str | None = None
) -> list[AgendaItem]:
    """The agenda's lines: those that can run, best first, and then those that are held."""
    tracker, rater = TriggerTracker([agent] if agent else None, team), Rater(view, policy, {})
    lines = [serial_line(view, each, rater.now) for each in tracker.prospects(view)]
    for each in tracker.backlogs.values():
        each.read_all(view)
        lines += partition_lines(view, each, each.busy(), rater.now)
    return in_order(view, lines, rater)


def in_order(view: View, lines: Iterable[Line], rater: Rater) -> list[AgendaItem]:
    found, room = [], cache(partial(team_room, view))
    for prospect, hold, pending in lines:
        seen, trigger, call = prospect.subscription, prospect.trigger, prospect.follows
        if not (hold or (left := room(seen.team, seen.concurrency, 1)).free):
            hold = Hold("concurrency", left.until)
        rated, waits = rater(prospect), call is not None and call.status == WAITING
        item = AgendaItem(
            **{name: getattr(trigger, name) for name in ("id", "position", "recorded_at", "key")},
            agent=seen.name,
            partition=partition_of(seen, trigger),
            rating=round(total(rated.rating.values()), 9),
            parts=dict(rated.rating),
            hold=hold.reason if hold else None,
            pending=pending,
            held_until=hold.until if hold else None,
            team=seen.team,
            topic=trigger.topic,
            obsolete=None if waits else obsolete(view, seen, [trigger]).get(trigger.id),
            quota=call.quotas[0] if call and waits and call.quotas else None,
        )
        found.append(((hold is not None, rated.order), item))
    return [item for _, item in sorted(found, key=lambda each: each[0])]


def serial_line(view: View, prospect: Prospect, now: datetime, most: int | None = None) -> Line:
    seen, is_new = prospect.subscription, not (prospect.retry or prospect.follows)
    pending = backlog(view, seen, prospect.trigger.position - 1 if is_new else seen.cursor, most)
    return prospect, ratings.hold(prospect, now) or call_hold(view, prospect.follows), pending


def partition_lines(
    view: View, backlog: Backlog, busy: list[Partition], now: datetime
) -> Iterator[Line]:
    seen, room = backlog.seen, cache(partial(quotas_room, view, wanted=1))
    full = backlog.running_count >= (seen.agent_concurrency or 1)
    for prospect in backlog.prospects(view, busy):
        partition = backlog.partitions[prospect.partition or ""]
        hold = backlog.hold(partition, now.timestamp()) or ratings.pause(prospect, now)
        if hold and hold.reason == "quota" and prospect.follows:
            left = room(tuple(prospect.follows.quotas))
            hold = None if left.free else Hold("quota", left.until)
        if not (hold and hold.reason == "running"):
            hold = (
                ratings.breaker_hold(seen, now, prospect.resumes)
                or hold
                or (Hold("agent_concurrency", None) if full else None)
            )
        yield prospect, hold, len(partition.queue) + len({*backlog.in_hand(view, partition)})
