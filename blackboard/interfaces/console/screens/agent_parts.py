"""What the overview and the agents' screens both show: states, breakers, parked events, quotas."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime

import htpy as h
from htpy import Element, Node

from blackboard import Activation
from blackboard.features.agenda.model.breakers import CASCADE, Breaker
from blackboard.features.agenda.model.parking import Parked
from blackboard.features.agenda.model.quotas import Quota
from blackboard.features.agenda.queries.workloads import IDLE, Workload, is_moot
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import Visit, address

MOST_COUNTED = 2000
"""Where a screen lists every agent, each one's backlog is counted up to here."""
_STATES = {
    "no_worker": ("no worker", "bad"),
    "failure_breaker": ("breaker open", "bad"),
    "rate_breaker": ("at its max rate", "bad"),
    "parked": ("held by a parked event", "bad"),
    "back_off": ("backing off", "warn"),
    "quota": ("waiting for a quota", "warn"),
    "cooldown": ("cooling down", "plain"),
    "debounce": ("debouncing", "plain"),
    "concurrency": ("team is full", "busy"),
    "agent_concurrency": ("waiting its turn", "busy"),
}
_PARKED_FOR = {
    "failed": "It failed at every attempt.",
    "invalid": "Its input does not fit.",
    CASCADE: "A breaker stopped its chain.",
}


def _state_of(state: str) -> tuple[str, str]:
    """An agent's or a partition's state in plain words, and its tone."""
    return _STATES.get(state, (state, values.tone_of(state)))


def state(name: str) -> Node:
    return values.badge(*_state_of(name))


def states(work: Workload, breakers: Iterable[Breaker]) -> list[tuple[str, str]]:
    """An agent's states, worst first. It can have two: a loop's breaker stops only one chain."""
    own = _state_of(work.state)
    is_stopped = any(held.subscription == work.seen.name for held in breakers)
    if not is_stopped or work.state in ("failure_breaker", "rate_breaker"):
        return [own]
    return [_state_of("failure_breaker"), *[own] * (work.state != IDLE)]


def badges(work: Workload, breakers: Iterable[Breaker]) -> Node:
    failing = work.is_failing and values.badge("failing", "bad")
    return [[values.badge(*each) for each in states(work, breakers)], failing]


def backlog(work: Workload) -> str:
    return f"{'more than ' * work.has_more}{work.pending:,}"


def waiting(work: Workload) -> str:
    return values.counted(work.pending, "event", more=work.has_more)


def age(visit: Visit, since: datetime) -> str:
    return values.lasting(max(0, (visit.view.now - since).total_seconds()))


def timed(before: str, instant: datetime | None, after: Node = None) -> Node:
    """Words around a time, or nothing if there is no time."""
    return [before, values.when(instant), after] if instant else None


def matter(key: str, said: Node, *buttons: Node) -> Element:
    """A list item for something that needs attention, with the buttons that deal with it."""
    return h.li(".matter", data_key=key)[h.div[said], parts.actions(*buttons)]


def triggers(call: Activation) -> Node:
    more = len(call.triggers) > 3 and values.ref(call.id, f"and {len(call.triggers) - 3:,} more")
    chain = call.triggers and h.a(href=address("/chain", id=call.triggers[-1]))["chain"]
    return h.span(".spaced")[[values.ref(id) for id in call.triggers[:3]], more, chain]


def breaker(visit: Visit, held: Breaker) -> Element:
    about: list[Node] = [values.ref(held.id), h.span["opened ", values.when(held.recorded_at)]]
    if held.status == "half_open":
        about.append(h.span["half open: the next call is a trial"])
    elif held.ends_at and held.ends_at > visit.view.now:
        about.append(h.span["until ", values.when(held.ends_at)])
    if held.chain:
        about.append(h.a(href=address("/chain", id=held.chain))["its chain"])
    said = [
        values.text(held.text or f"It reached its {held.reason} of {held.limit:g}."),
        h.div(".spaced.soft")[values.agent(held.subscription), about],
    ]
    question, cancel = None, None
    if is_moot(visit.view, held):
        said.append(h.p(".soft")["Its chain was cancelled, so it has nothing left to stop."])
        question = "This closes the breaker. The chain stays cancelled, and does not run again."
    elif held.chain:
        question = (
            "This lets the loop run again, until it reaches its limit once more. "
            "To end it for good, cancel the chain instead."
        )
        cancel = cancel_chain(visit, held.chain)
    reset = parts.action(
        visit,
        "Reset breaker",
        "breakers/reset",
        {"id": held.id},
        done="The breaker is closed.",
        confirm=question,
    )
    return matter(held.id, said, cancel, reset)


def cancel_chain(visit: Visit, root: str) -> Node:
    return parts.action(
        visit,
        "Cancel chain",
        "chains/cancel",
        {"id": root},
        done="The chain is cancelled.",
        confirm="Its queued and parked events are dropped, and its calls and waits end. "
        "This cannot be undone.",
        reason="required",
        tone="bad",
    )


def breakers(visit: Visit, found: Sequence[Breaker]) -> Node:
    page = Slice(visit, found, 10, "breakers_cursor")
    return [h.ul(".stack")[[breaker(visit, each) for each in page.items]], page.foot("breaker")]


def start_worker(work: Workload) -> Node:
    team = h.bdi[work.seen.team]
    return ["Start a worker for the team ", team, " with ", h.code["blackboard run"], "."]


def parked_for(parked: Parked) -> str:
    return _PARKED_FOR.get(parked.reason, parked.reason)


def is_spent(quota: Quota) -> bool:
    return quota.budget is not None and quota.spent >= quota.budget


def spent(visit: Visit, quota: Quota, agents: Iterable[Workload]) -> Element:
    calls = sum(work.waits_for[quota.name] for work in agents)
    said: list[Node] = [
        h.a(href=address("/agents"))[h.bdi[quota.name]],
        f" has spent {values.amount(quota.spent)} of {values.amount(quota.budget)}. ",
        f"{values.counted(calls, 'call')} {'is' if calls == 1 else 'are'} waiting for it.",
        timed(" It starts afresh at ", quota.period_ends_at, "."),
    ]
    return matter(quota.name, said, raise_budget(visit, quota))


def raise_budget(visit: Visit, quota: Quota) -> Node:
    """Defining a quota replaces all its limits, so the others are sent as they are."""
    kept = quota.model_dump(include={"name", "rate", "per", "concurrency"}, exclude_none=True)
    budget = quota.budget or 0
    if is_spent(quota):
        budget = 2 * budget if 2 * budget > quota.spent else math.ceil(2 * quota.spent) or 1
    field = h.input(
        type="number", name="budget", value=f"{budget:.12g}", min="0", step="any", required=True
    )
    return parts.action(
        visit,
        "Raise budget" if is_spent(quota) else "Change budget",
        "quotas/define",
        kept,
        done=f"{quota.name} has its new budget.",
        confirm=f"The budget is {values.amount(quota.budget)}. "
        f"The {values.amount(quota.spent)} that has been spent still counts.",
        fields=h.label[h.span["New budget"], field],
    )
