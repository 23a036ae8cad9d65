"""Agents: how each one stands, who wakes whom, and the quotas that they share."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import htpy as h
from htpy import Node

from blackboard.features.agenda.model.breakers import Breaker
from blackboard.features.agenda.model.quotas import Quota
from blackboard.features.agenda.queries import activity, limits
from blackboard.features.agenda.queries.activity import Lately, Totals, Waking
from blackboard.features.agenda.queries.workloads import Workload, Workloads
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.graphs import Arrow, Box, graph
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address

from . import agent_parts

_MOST_ARROWS, _PENDING_READ = 200, 50
_URGENCY = {"bad": 0, "warn": 1}


def agents(visit: Visit) -> Node:
    workloads, lately = Workloads(visit.view, agent_parts.MOST_COUNTED), Lately(visit.view)
    everyone, breakers = [*workloads.agents.values()], workloads.breakers()
    teams = sorted({work.seen.team for work in everyone})
    chosen = [
        work
        for work in everyone
        if visit["team"] in ("", work.seen.team)
        and visit["q"].strip().casefold() in work.seen.name.casefold()
    ]
    chosen.sort(key=lambda work: _URGENCY.get(_standing(work, breakers)[1], 2))
    unclosed = workloads.breakers(moot_too=True)
    filters = parts.filters(
        visit,
        parts.Field("q", "Name"),
        parts.Field("team", "Team", hint="all", choices=teams),
    )
    return [
        parts.heading("Agents"),
        parts.panel(
            "Subscribed agents",
            lambda: [
                bool(everyone) and filters,
                parts.guarded(lambda: _table(visit, chosen, breakers, lately, bool(everyone))),
            ],
        ),
        bool(chosen)
        and parts.panel("Who wakes whom", lambda: _graph(workloads, chosen, breakers, lately)),
        unclosed and parts.panel("Open breakers", lambda: agent_parts.breakers(visit, unclosed)),
        parts.panel("Quotas", lambda: _quotas(visit, everyone)),
    ]


def _table(
    visit: Visit,
    chosen: Sequence[Workload],
    breakers: Sequence[Breaker],
    lately: Lately,
    are_any: bool,
) -> Node:
    page = Slice(visit, chosen, PAGE_SIZE, "agents_cursor")
    totals = lately.totals()
    rows = [
        _row(visit, work, breakers, totals.get(work.seen.name, Totals())) for work in page.items
    ]
    columns = ["Agent", "Team", "State", "#Backlog", "#Oldest", "#Running", "#Parked"]
    nothing: Node = "No agent fits these filters."
    if not are_any:
        nothing = ["No agent has subscribed. Start a team with ", h.code["blackboard run"], "."]
    window = (
        lately.since is not None
        and h.p(".soft", data_key="window")[
            "Activations, failures and cost are of the board's last ",
            f"{activity.WINDOW:,} activations, since ",
            values.when(lately.since),
            ". ",
            h.a(href=address("/sql"))["SQL"],
            " has them all.",
        ]
    )
    return [
        parts.table([*columns, "#Activations", "#Failures", "#Cost"], rows, nothing),
        page.foot("agent"),
        window,
    ]


def _row(
    visit: Visit, work: Workload, breakers: Sequence[Breaker], totals: Totals
) -> tuple[str, Sequence[Node]]:
    name = work.seen.name

    def figure(count: int, tab: str, said: str = "", tone: str | None = None) -> Node:
        link = h.a(class_=tone, href=address("/agent", name=name, tab=tab))
        return link[said or f"{count:,}"] if count else h.span(".soft")["0"]

    return parts.row(
        name,
        values.agent(name),
        h.bdi[work.seen.team],
        h.span(".spaced")[agent_parts.badges(work, breakers)],
        figure(work.pending, "backlog", agent_parts.backlog(work)),
        work.oldest and agent_parts.age(visit, work.oldest.recorded_at),
        figure(len(work.running), "calls"),
        figure(work.parked, "parked", tone="bad"),
        f"{totals.activations:,}",
        figure(totals.failures, "errors", tone="bad"),
        values.amount(totals.cost),
    )


def _graph(
    workloads: Workloads, chosen: Sequence[Workload], breakers: Sequence[Breaker], lately: Lately
) -> Node:
    drawn = {work.seen.name for work in chosen[:PAGE_SIZE]}
    wakings = lately.wakings(work.seen.last_started for work in chosen[:PAGE_SIZE])
    for name in drawn:
        wakings |= lately.due(name, workloads.pending(name, everything=False)[:_PENDING_READ])
    for held in breakers:
        wakings.update(
            Waking(*pair, "")
            for pair in pairwise([*held.cycle, *held.cycle[:1]])
            if pair[0] != pair[1]
        )
    topics: dict[tuple[str, str], list[str]] = defaultdict(list)
    for author, agent, topic in sorted(wakings):
        if agent in drawn or author in drawn:
            topics[author, agent] += [topic] * bool(topic)
    pairs = sorted(topics, key=lambda pair: pair[0] not in workloads.agents)[:_MOST_ARROWS]
    loops = _loops(pairs)
    arrows = [
        Arrow(
            *pair,
            _label(topics[pair], pair in loops),
            "warn" if pair in loops else "plain",
            pair in loops,
        )
        for pair in pairs
    ]
    names = drawn.union(*pairs)
    boxes = [_box(name, workloads.agents.get(name), breakers) for name in names]
    notes = [
        "An arrow leads from an event's author to the agent that it woke lately, or is to wake.",
        loops and " Dashed arrows form a loop.",
        len(chosen) > PAGE_SIZE
        and f" It shows the first {PAGE_SIZE} agents: filter to see others.",
        len(topics) > len(pairs)
        and f" It shows {len(pairs)} of {len(topics):,} arrows: filter to see others.",
    ]
    return [graph("Agents, and who wakes them", boxes, arrows), h.p(".soft")[notes]]


def _label(topics: Sequence[str], is_loop: bool) -> str:
    more = f" and {len(topics) - 1:,} more" * (len(topics) > 1)
    return f"{'loop: ' * is_loop}{''.join(topics[:1])}{more}".removesuffix(": ")


def _loops(pairs: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    """The arrows that are part of a cycle. One from an agent to itself, as for a timer, is not."""
    onward = defaultdict(set)
    for tail, head in pairs:
        onward[tail].add(head)

    def reached(start: str) -> set[str]:
        found, edge = set[str](), {start}
        while edge := set().union(*(onward[each] for each in edge)) - found:
            found |= edge
        return found

    reach = {head: reached(head) for head in {head for _, head in pairs}}
    return {(tail, head) for tail, head in pairs if tail != head and tail in reach[head]}


def _box(name: str, work: Workload | None, breakers: Sequence[Breaker]) -> Box:
    link = address("/agent", name=name)
    if work is None:
        return Box(name, name, link, "not subscribed")
    return Box(name, name, link, *_standing(work, breakers))


def _standing(work: Workload, breakers: Sequence[Breaker]) -> tuple[str, str]:
    """An agent's worst state, in words, and its tone."""
    words, tone = agent_parts.states(work, breakers)[0]
    return (f"{work.parked:,} parked", "bad") if work.parked and tone != "bad" else (words, tone)


def _quotas(visit: Visit, everyone: Sequence[Workload]) -> Node:
    page = Slice(visit, visit.board.quotas.list(), PAGE_SIZE, "quotas_cursor")
    nothing = [
        "No quota is defined. ",
        h.code["blackboard quotas define"],
        " limits a model's rate or cost.",
    ]
    rows = [_quota(visit, quota, everyone) for quota in page.items]
    columns = ["Quota", "State", "Rate", "In use", "Spent", "Calls waiting", "Actions"]
    return [parts.table(columns, rows, nothing), page.foot("quota")]


def _quota(visit: Visit, quota: Quota, everyone: Sequence[Workload]) -> tuple[str, Sequence[Node]]:
    room, period = limits.quota_room(visit.view, quota.name, 1), values.lasting(quota.per)
    state = values.badge("has room", "good")
    if not room.free:
        spent = room.limit == "budget"
        state = (
            values.badge("budget spent", "bad")
            if spent
            else values.badge(f"at its {room.limit}", "warn")
        )
    waiters = [
        h.span[values.agent(work.seen.name), f" {calls:,}"]
        for work in everyone
        if (calls := work.waits_for[quota.name])
    ]
    has_budget = quota.budget is not None
    return parts.row(
        quota.name,
        values.ref(quota.id, h.bdi[quota.name]),
        state,
        f"{quota.rate:,} per {period}" if quota.rate else None,
        f"{limits.slots_taken(visit.view, quota):,} of {quota.concurrency:,}"
        if quota.concurrency
        else None,
        [
            values.amount(quota.spent),
            has_budget and f" of {values.amount(quota.budget)}",
            agent_parts.timed(" until ", quota.period_ends_at),
        ],
        waiters and h.span(".spaced")[waiters],
        has_budget and agent_parts.raise_budget(visit, quota),
    )
