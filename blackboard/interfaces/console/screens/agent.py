"""One agent: why it is or is not running, and all that waits for it or has gone wrong."""

from collections.abc import Callable, Sequence
from functools import partial

import htpy as h
from htpy import Node

from blackboard import Activation, AgendaItem
from blackboard.common.errors import Invalid, NotFound
from blackboard.features.agenda.model.activations import RUNNING, lease_end
from blackboard.features.agenda.model.partitions import partitioned_by
from blackboard.features.agenda.model.subscriptions import Subscription, SubscriptionTerms
from blackboard.features.agenda.queries import activity
from blackboard.features.agenda.queries.explanations import waits_told
from blackboard.features.agenda.queries.workloads import UNSERVED, Workload, Workloads
from blackboard.features.tasks.queries import survey
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import Visit, address

from . import agent_parts, event_parts, parked_causes
from .agent_troubles import errors, parked_events

_MOST_READ = 2000
"""How many of an agent's waiting events are read, unless the address asks for all."""
_MOST_EXPLAINED = 100
"""With more partitions than this, the explanation is of the next one alone."""
_ROWS, _LATEST_EVENTS, _MOST_CAUSES = 25, 10, 10
_SECONDS = {"cooldown", "debounce", "every", "timeout", "per", "join_timeout"}


def agent(visit: Visit) -> Node:
    if not (name := visit["name"]):
        raise Invalid("This address names no agent.", "Choose one under Agents.")
    links = parts.actions(
        parts.button("Its events", address("/events", by=name)),
        parts.button("Its runs", address("/runs", by=name)),
        parts.button("Its tasks", address("/tasks", holder=name)),
    )
    if not (seen := visit.view.occupant(Subscription, name)):
        if not activity.has_written(visit.view, name):
            raise NotFound(
                f"No agent called {name[:200]!r} has subscribed or written to this board.",
                "Check the name, or choose one under Agents.",
            )
        lead = "It has no subscription, so no event wakes it. People and coding agents have none."
        return [parts.heading(h.bdi[name], lead=lead), links, _doings(visit, name)]
    workloads = Workloads(visit.view, agent_parts.MOST_COUNTED, seen.team)
    work = workloads.agents[name]
    breakers = [b for b in workloads.breakers() if name == b.subscription or name in b.cycle]
    team = ["Of the team ", h.a(href=address("/agents", team=seen.team))[h.bdi[seen.team]]]
    return [
        parts.heading(h.bdi[name], agent_parts.badges(work, breakers), lead=team),
        links,
        breakers and parts.panel("Open breakers", lambda: agent_parts.breakers(visit, breakers)),
        parts.panel("Why it is or is not running", lambda: _why(visit, workloads, work)),
        _tabs(visit, workloads, work),
    ]


def _why(visit: Visit, workloads: Workloads, work: Workload) -> Node:
    told = workloads.why(work.seen.name, _MOST_EXPLAINED).sentences
    spent = [
        q for q in visit.board.quotas.list() if work.waits_for[q.name] and agent_parts.is_spent(q)
    ]
    unserved = (
        work.state == UNSERVED
        and h.p(".banner", data_key="unserved")[
            h.span["Nothing is taking its work. ", agent_parts.start_worker(work)]
        ]
    )
    return [
        unserved,
        h.div(".why", data_key="why")[[h.p[values.sentence(sentence)] for sentence in told]],
        bool(work.parked)
        and h.ul(".stack", data_key="causes")[parked_causes.summary(visit, work, _MOST_CAUSES)],
        spent and h.ul(".stack")[[agent_parts.spent(visit, q, [work]) for q in spent]],
    ]


def _tabs(visit: Visit, workloads: Workloads, work: Workload) -> Node:
    name, calls = work.seen.name, len(work.running) + len(work.put_down)
    tabs: dict[str, tuple[str, str, Callable[[], Node]]] = {
        "backlog": (
            "Backlog",
            agent_parts.backlog(work),
            partial(_backlog, visit, workloads, work),
        ),
        "calls": ("Calls", f"{calls:,}", partial(_calls, visit, work)),
        "parked": ("Parked events", f"{work.parked:,}", partial(parked_events, visit, work)),
        "errors": ("Errors", "", partial(errors, visit, name)),
        "options": ("Options", "", partial(_options, work.seen)),
    }
    labels = {
        key: f"{title} ({count})" if count else title for key, (title, count, _) in tabs.items()
    }
    # The default must not depend on the board, or the tab would change under the reader.
    tab = visit["tab"] or "backlog"
    links = {label: address("/agent", name=name, tab=key) for key, label in labels.items()}

    def chosen() -> Node:
        title, _, draw = tabs[visit.choice("tab", tabs, tab)]
        return parts.panel(title, draw)

    return [parts.tabs("About the agent", links, labels.get(tab, "")), parts.guarded(chosen)]


def _backlog(visit: Visit, workloads: Workloads, work: Workload) -> Node:
    seen = work.seen
    if not work.pending:
        return parts.empty("No event is waiting for it.")
    if not (seen._is_partitioned() and partitioned_by(seen)):
        return _queue(visit, workloads, work)
    busy, is_whole = workloads.partitions(seen.name, None if visit["all"] else _MOST_READ)
    page = Slice(visit, busy, _ROWS)
    rows = [_partition(visit, item) for item in workloads.items(seen.name, page.items)]
    columns = [f"Partition, by {partitioned_by(seen)}", "#Events", "State", "Next event", "#Waited"]
    partly = (
        not is_whole
        and h.p(".banner", data_key="partly")[
            h.span[f"These figures are of its oldest {_MOST_READ:,} waiting events."],
            parts.button("Read them all", visit.here(all="yes", cursor=None)),
        ]
    )
    table = parts.table(columns, rows, "None of its events can make a call.")
    return [partly, table, page.foot("partition")]


def _partition(visit: Visit, item: AgendaItem) -> tuple[str, Sequence[Node]]:
    return parts.row(
        item.id,
        h.span(".soft")["none"]
        if item.partition is None
        else values.text(values.exact(item.partition)),
        f"{item.pending:,}",
        [
            agent_parts.state(item.hold or "ready"),
            item.hold != RUNNING and agent_parts.timed(" until ", item.held_until),
        ],
        h.span(".spaced")[values.ref(item.id), values.topic(item.topic)],
        agent_parts.age(visit, item.recorded_at),
    )


def _queue(visit: Visit, workloads: Workloads, work: Workload) -> Node:
    """The backlog of an agent that has one queue."""
    positions = workloads.pending(work.seen.name, everything=bool(visit["all"]))
    page = Slice(visit, positions, _ROWS)
    partly = (
        work.has_more
        and not visit["all"]
        and h.p(".banner", data_key="partly")[
            h.span[f"These are its oldest {len(positions):,} waiting events."],
            parts.button("Read them all", visit.here(all="yes")),
        ]
    )
    return [
        partly,
        event_parts.table(visit, visit.view.events_at(page.items), None),
        page.foot("event"),
    ]


def _calls(visit: Visit, work: Workload) -> Node:
    positions = [*work.running, *work.put_down]
    page = Slice(visit, positions, _ROWS)
    rows = [_call(visit, work.seen, each) for each in visit.view.records_at(Activation, page.items)]
    columns = ["Activation", "State", "Started", "#Attempt", "Events", "*Now"]
    return [
        parts.table(columns, rows, "It has no call that is running or waiting."),
        page.foot("call"),
    ]


def _call(visit: Visit, seen: Subscription, call: Activation) -> tuple[str, Sequence[Node]]:
    state, view = values.badge(call.status), visit.view
    now: Node
    if call.status != RUNNING:
        now = [
            call.error and f"It failed with {call.error}. ",
            call.quotas and ["It waits for the quota ", h.bdi[call.quotas[0]], ". "],
            values.sentence(" ".join(waits_told(view, call._call()))),
            agent_parts.timed(" It may go on from ", call.resumes_at, "."),
        ]
    elif (end := lease_end(call, seen)) > view.now:
        now = f"It has run for {agent_parts.age(visit, call.recorded_at)}."
    else:
        state = values.badge("lease ran out", "bad")
        now = ["Its worker has been silent since ", values.when(end), ". The next one takes over."]
    started = values.when(call.recorded_at)
    return parts.row(
        call.id,
        values.ref(call.id),
        state,
        started,
        str(call.attempt),
        agent_parts.triggers(call),
        now,
    )


def _options(seen: Subscription) -> Node:
    """The subscription's options that are in use, each with what it means."""
    rows = []
    for name, field in SubscriptionTerms.model_fields.items():
        if name != "name" and (value := getattr(seen, name)):
            said = values.lasting(value) if name in _SECONDS else value
            said = said if isinstance(said, str) else values.exact(said)
            is_topics = name in ("on", "join")
            shown = h.span(".spaced")[map(values.topic, value)] if is_topics else values.text(said)
            rows.append(
                parts.row(
                    name,
                    h.code[name],
                    shown,
                    h.span(".soft")[values.prose(field.description or "")],
                )
            )
    return [
        parts.table(["Option", "Value", "*Meaning"], rows, None),
        h.p(".soft")[
            "Those that are not in use are left out. ", values.ref(seen.id, "Their history")
        ],
    ]


def _doings(visit: Visit, name: str) -> Node:
    """The tasks and latest events of an author that has no subscription."""

    def latest() -> Node:
        events, is_whole = activity.written_by(visit.view, name, _LATEST_EVENTS)
        among = "" if is_whole else f" among the board's last {activity.WINDOW:,}"
        every = address("/events", by=name)
        return [
            event_parts.table(visit, events, f"It has written no event{among}."),
            paging.foot(
                events and f"Its latest{among}, without bookkeeping", **{"All its events": every}
            ),
        ]

    def held() -> Node:
        found = survey.listed(visit.view, survey.Wanted("claimed", holder=name))
        positions = found.positions()
        page = Slice(visit, positions, _ROWS)
        rows = [
            parts.row(t.id, values.ref(t.id), values.text(t.title), values.when(t.lease_ends_at))
            for t in found.load(page.items)
        ]
        table = parts.table(["Task", "*Title", "Held until"], rows, "It holds no task.")
        return [table, page.foot("task")]

    return [parts.panel("Tasks that it holds", held), parts.panel("Latest events", latest)]
