"""`agenda why`. It reads only the log, so it works for any past moment."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from blackboard.features.agenda.model import joins, parking, waits
from blackboard.features.agenda.model.activations import WAITING, Activation
from blackboard.features.agenda.model.alarms import hears_quiet
from blackboard.features.agenda.model.breakers import Breaker
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.partitions import as_text, partition_of
from blackboard.features.agenda.model.subscriptions import Subscription, subscribed
from blackboard.features.agenda.model.waits import waits_of
from blackboard.kernel.index.view import View
from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.quoting import iso, quoted
from blackboard.kernel.model.rules import TRIGGER

from . import team_versions
from .items import AgendaItem, items
from .joins import OPEN_JOINS
from .limits import quota_room

_HOLDS = {
    "running": "It is running, under a lease that lasts until {}.",
    "failure_breaker": "Its failure breaker is open until {}.",
    "rate_breaker": "It has reached its max_rate, and is held until {}.",
    "back_off": "It failed, and will try again at {}.",
    "cooldown": "It is in its cooldown until {}.",
    "debounce": "It is waiting for its events to pause, until {} if no more come.",
    "concurrency": "Its team is running all that it may; the first lease ends at {}.",
    "agent_concurrency": "The agent is running all the calls that it may.",
    "parked": "It is held behind a parked event.",
    "waiting": "Its call is waiting.",
    "quota": "It is waiting for room in the quota {quota}.",
}
_FREEING = " `agenda retry` or `agenda drop` frees it."


class Explanation(Frozen):
    """Why an agent ran or did not. `str()` of it is the text."""

    agent: str = Field(description="The agent")
    position: int = Field(description="The position that it is true of")
    state: str = Field(description="idle, ready, or the hold that it is under")
    sentences: list[str] = Field(description="The reasons")

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def explain(view: View, name: str, partition: Any = None) -> Explanation:
    seen = subscribed(view, name)
    return explained(view, seen, items(view, seen.team, None), partition)


def explained(
    view: View,
    seen: Subscription,
    listed: list[AgendaItem],
    partition: Any,
    is_whole: bool = True,
    *,
    is_brief: bool = False,
) -> Explanation:
    """Explain an agent's place in `listed`, which is its team's agenda.

    `is_whole` says whether `listed` covers all the agent's events. `is_brief` leaves out ratings,
    commands and parked events, which the console shows in its own way.
    """
    name = seen.name
    own = [item for item in listed if item.agent == name]
    sentences = list(_partitions(seen, own)) if is_whole else []
    if partition is not None:
        own = [item for item in own if as_text(item.partition) == as_text(partition)]
    sentences += _present(
        view, seen, own[0] if own else None, listed[:1], partition, is_whole, is_brief
    )
    sentences += _troubles(view, seen, partition)
    sentences += () if is_brief else _parked(view, seen, partition)
    sentences += [
        *(_past(view, seen, is_brief) if partition is None else ()),
        _wake_conditions(seen),
    ]
    state = own[0].hold or "ready" if own else "idle"
    return Explanation(agent=name, position=view.position, state=state, sentences=sentences)


def _partitions(seen: Subscription, own: list[AgendaItem]) -> Iterator[str]:
    if own and (seen.agent_concurrency or seen.partition_by):
        states = Counter((item.hold or "ready").replace("_", " ") for item in own)
        told = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
        pending = _some(sum(item.pending for item in own), "event")
        yield (
            f"{seen.name} has {pending} to handle in {_some(len(own), 'partition')}: {told}. "
            f"It runs up to {_some(seen.agent_concurrency or 1, 'call')} at once."
        )


def _present(
    view: View,
    seen: Subscription,
    own: AgendaItem | None,
    ahead: list[AgendaItem],
    asked: Any,
    is_whole: bool,
    is_brief: bool,
) -> Iterator[str]:
    """What the agent is doing now. `ahead` holds the first line of its team's agenda."""
    if own is None:
        yield f"{_called(seen.name, asked)} is idle: no event is waiting for it."
        return
    [first], pending = ahead, "at least " * (not is_whole) + _some(own.pending, "event")
    yield f"{_called(seen.name, own.partition)} has {pending} to handle, beginning with {own.id}."
    if own.hold == "running" and own.held_until and own.held_until <= view.now:
        yield "Its worker's lease has run out, and the next worker will take over."
    elif own.hold:
        yield _HOLDS[own.hold].format(
            own.held_until and iso(own.held_until), quota=own.quota
        ) + _FREEING * (own.hold == "parked" and not is_brief)
    elif is_brief:
        rival = f"It is ready, but {_called(first.agent, first.partition)} goes first."
        yield "It is next, and needs only a worker." if first is own else rival
    elif first is own:
        yield f"It is next, rated {_rating(own.parts)}, and needs only a worker."
    else:
        yield (
            f"It is ready, rated {_rating(own.parts)}, but {_called(first.agent, first.partition)} "
            f"goes first, rated {_rating(first.parts)}. Of equals, the older event goes first."
        )
    if team_versions.needs_worker(own, view.now) and team_versions.is_versioned(view, seen):
        yield team_versions.awaited(seen) + f" {team_versions.REMEDY}" * (not is_brief)
    if own.hold in ("waiting", "quota"):
        yield from _waits(view, seen.name, own.id)
    if own.quota:
        yield _quota_state(view, own.quota, is_brief)
    if own.obsolete:
        yield f"That event is {own.obsolete}, so it will be dropped."
    if seen.policy is None and not is_brief:
        yield "Its team has a policy of its own, whose ratings may differ from these."


def _called(agent: str, partition: Any) -> str:
    return agent if partition is None else f"{agent}'s partition {quoted(as_text(partition) or '')}"


def _waits(view: View, agent: str, event: str) -> Iterator[str]:
    given = view.naming(Activation, TRIGGER, event)
    calls = {each._call() for each in given if each.subscription == agent and each.is_open}
    for call in calls:
        yield from waits_told(view, call)


def waits_told(view: View, call: str) -> Iterator[str]:
    """A sentence for each thing that a call waits for."""
    for wait in (each for each in waits_of(view, call) if each.status == WAITING):
        what = {
            waits.SLEEP: "sleeps",
            waits.EVENT: f"waits for an event on {wait.on}"
            + f" with {json.dumps(wait.where, ensure_ascii=False)}" * bool(wait.where),
            waits.RECORD: f"waits for {wait.subject} to be settled",
            waits.REPLY: f"waits for a reply to {wait.subject}",
        }[wait.kind]
        until = f"until {iso(wait.ends_at)}" if wait.ends_at else "with no timeout"
        yield f"At {quoted(wait.name)} it {what}, {until}."


def _quota_state(view: View, name: str, is_brief: bool) -> str:
    room = quota_room(view, name, 1)
    if room.free:
        return f"The quota {name} has room for it."
    if room.limit == "concurrency":
        return "All that quota's slots are taken."
    if room.until:
        return f"That quota has reached its {room.limit}, until {iso(room.until)}."
    remedy = "" if is_brief else " To go on, define it again with a larger one."
    return "That quota's budget is spent." + remedy


def _troubles(view: View, seen: Subscription, partition: Any) -> Iterator[str]:
    if seen.breaker and (breaker := view.record(Breaker, seen.breaker)):
        yield f"Breaker {breaker.id} is {breaker.status.replace('_', ' ')}. {breaker.text}"
    if seen.join and partition is None and (halves := _unfinished_joins(view, seen)):
        yield f"It holds {_some(halves, 'join')} with a part still missing."


def _parked(view: View, seen: Subscription, partition: Any) -> Iterator[str]:
    parked = view.filed(Parked, parking.slot(seen.name), 1 if partition is None else None)
    if partition is not None:
        events = ((each, view.event(each.event)) for each in parked)
        parked = [
            p for p, e in events if e and as_text(partition_of(seen, e)) == as_text(partition)
        ]
    if parked:
        breaker = view.record(Breaker, parked[0].breaker) if parked[0].breaker else None
        cause = "Its input does not fit." if parked[0].reason == "invalid" else None
        cause = breaker.text if breaker else cause or "It failed at every attempt."
        yield f"It has parked events, the first being {parked[0].event}. {cause}"


def _past(view: View, seen: Subscription, is_brief: bool) -> Iterator[str]:
    if not (last := view.record_at(Activation, seen.last_started)):
        yield "It has never run."
        return
    ending = {
        "running": "has not ended",
        "finished": "finished",
        "failed": f"failed with {last.error} at attempt {last.attempt}",
        "released": "was given back",
        "waiting": "was put down to wait",
        "lost": "was lost with its worker",
        "dropped": "was dropped because `when` was false"
        if last.reason == "when"
        else f"was dropped: {last.reason}",
    }[last.status]
    events = last.triggers or list(last.obsolete)
    rated = "" if is_brief else f"rated {_rating(last.rating)}, "
    yield (
        f"Its last activation, {last.id}, began at {iso(last.recorded_at)} for "
        f"{_some(len(events), 'event')} ({', '.join(events[:3])}), "
        f"{rated}and {ending}."
    )


def _wake_conditions(seen: Subscription) -> str:
    ways = []
    if seen.on:
        topics = (" and " if seen.join else " or ").join(seen.on)
        clauses = [
            f"others' events on {topics}",
            seen.join and f"that agree in {seen.join_by}",
            seen.types and f"of type {' or '.join(seen.types)}",
            seen.by and f"by {' or '.join(seen.by)}",
            seen.tags and f"tagged {' and '.join(seen.tags)}",
            seen.min_confidence is not None and f"of confidence {seen.min_confidence:g} or more",
        ]
        ways.append(" ".join(clause for clause in clauses if isinstance(clause, str)))
    if seen.tick_at:
        timer = (
            f"{quoted(seen.cron)} in {seen.tz or 'UTC'}" if seen.cron else f"every {seen.every:g} s"
        )
        ways.append(f"a timer {'at ' * bool(seen.cron)}{timer}, next due at {iso(seen.tick_at)}")
    if hears_quiet(seen):
        ways.append(f"the team {seen.team} falling quiet")
    return f"It is woken by {', and by '.join(ways) or 'nothing'}."


def _unfinished_joins(view: View, seen: Subscription) -> int:
    [(count,)] = view.query(
        f"SELECT count(*) {OPEN_JOINS} AND slot > ?2 AND slot < ?2 || 'g'"
        " AND json_extract(CAST(changes AS TEXT), '$.timed_out') IS NULL",
        (view.position, joins.slot(seen.name, "")),
    )
    return int(count)


def _rating(parts: Mapping[str, float]) -> str:
    told = ", ".join(f"{name} {value:g}" for name, value in parts.items() if value)
    return f"{total(parts.values()):g} ({told})" if told else "0"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
