"""Chains: a team's jobs, listed so that slow, costly, stuck and failed ones can be found."""

from collections import Counter
from datetime import datetime
from typing import TYPE_CHECKING, Any, get_args

import htpy as h
from htpy import Node

from blackboard.features.agenda.model.chains import Chain, ChainStatus
from blackboard.features.agenda.queries import chain_window
from blackboard.features.agenda.queries.chain_list import unfinished, waiting_for_quotas
from blackboard.features.agenda.queries.chain_window import ChainSearch, Row, Window
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.paging import UNBOUNDED, Slice
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address
from blackboard.kernel.model.phrases import Phrase
from blackboard.kernel.model.values import checked_pattern

from .event_parts import PHRASE_HELP, PHRASE_HINT, gist, held_still, mark

if TYPE_CHECKING:
    from blackboard.kernel.index.view import View

UNFINISHED = {
    "parked": "failed, and need a person",
    "waiting": "with nothing queued or parked",
    "running": "in a call, or due for a worker",
}
_ORDERS = {"": "", "duration": ", longest first", "cost": ", dearest first"}
_STEPS = """select name as step, agent, partition, duration, cost, recorded_at, id
from steps order by {} desc limit 100"""


def chains(visit: Visit) -> Node:
    with visit.board.chains._tracked() as (view, tracker):
        statuses = unfinished(view, tracker)
        held = waiting_for_quotas(view, tracker)
    counts = Counter(statuses.values())
    filters = parts.filters(
        visit,
        parts.Field("q", "First event's text or data", hint=PHRASE_HINT),
        parts.Field("status", "Status", hint="any", choices=get_args(ChainStatus)),
        parts.Field("topic", "First event's topic", hint="report.>"),
        parts.Field("since", "Started from", kind="time"),
        parts.Field("until", "Started until", kind="time"),
        parts.Field("order", "Order by", hint="newest", choices=["duration", "cost"]),
    )
    return [
        top("Chains", "A chain is one job: an event, and all that agents did because of it."),
        h.nav(".tallies", aria_label="Unfinished chains", data_key="tallies")[
            [_tally(visit, status, counts[status]) for status in UNFINISHED]
        ],
        _held(held) if held else None,
        parts.panel(
            "Chains",
            lambda: [filters, parts.guarded(lambda: _list(visit, view, statuses))],
            h.a(href=address("/sql", q=_STEPS.format("duration")))["Slowest steps"],
            h.a(href=address("/sql", q=_STEPS.format("cost")))["Dearest steps"],
        ),
    ]


def top(current: str, lead: str) -> Node:
    links = {"Chains": address("/chains"), "Runs": address("/runs")}
    return [parts.heading("Chains and runs", lead=lead), parts.tabs("Lists", links, current)]


def duration(chain: Chain, now: datetime) -> str:
    """An unfinished chain goes on ageing while nothing happens in it."""
    if chain.status in UNFINISHED:
        return f"{values.lasting(max(0, (now - chain.recorded_at).total_seconds()))} so far"
    return values.lasting(chain.duration)


def _held(calls: int) -> Node:
    return h.p(".soft", data_key="held")[
        h.a(href=address("/agents"))[f"{values.counted(calls, 'call')} waiting for a quota"],
        ". A chain with such a call counts as running or parked if another part of it is.",
    ]


def _tally(visit: Visit, status: str, count: int) -> Node:
    to = address("/chains", status=status)
    name = "running or queued" if status == "running" else status
    return h.a(".panel", href=to, aria_current="true" if visit["status"] == status else None)[
        h.strong(class_=values.tone_of(status) if count else "soft")[f"{count:,} {name}"],
        " ",
        h.span(".soft")[UNFINISHED[status]],
    ]


def _list(visit: Visit, view: "View", statuses: dict[int, str]) -> Node:
    status, order = visit.choice("status", get_args(ChainStatus)), visit.choice("order", _ORDERS)
    topic, phrase = visit.checked("topic", checked_pattern), visit.checked("q", Phrase)
    search, period = ChainSearch(view, statuses, status or None, topic, phrase), visit.period()
    before = visit.number("window_cursor", view.position + 1)
    calls = search.calls(*period) if order or phrase else None
    is_whole = calls is not None and (bool(visit[UNBOUNDED]) or calls <= chain_window.FEW_CALLS)
    is_cheap = status in UNFINISHED and order != "cost"
    window = search.window(
        before, *period, None if is_whole or is_cheap else chain_window.MOST_CHAINS
    )
    page = Slice(visit, search.ordered(window, order), PAGE_SIZE)
    rows, now = search.rows(window, page.items), view.now
    has_many_calls = (calls or 0) > chain_window.MOST_CALLS
    is_costly = has_many_calls or len(window.starts) > chain_window.MOST_CHAINS
    return [
        _partial(visit, view, window) if window.earlier and calls is not None else None,
        held_still() if is_whole and is_costly and not is_cheap else None,
        parts.table(
            ["Status", "*Job", "Topic", "Arrived", "Started", "#Duration", "#Cost"],
            [_row(each, now) for each in rows],
            _nothing(visit, window),
            flows=True,
        ),
        _foot(visit, view, window, page, before, is_whole=is_whole or is_cheap),
    ]


def _partial(visit: Visit, view: "View", window: Window) -> Node:
    said: Node = (
        f"This orders one window of {values.counted(len(window.starts), 'chain')}, not all."
    )
    if visit["q"]:
        reached = values.when(view.at(window.earlier or 0).now)
        said = ["To stay quick, the search stopped at ", reached, ". There may be more."]
    everything = visit.here(cursor=None, window_cursor=None, **{UNBOUNDED: "yes"})
    return h.p(".banner", data_key="partial")[
        h.span[said],
        parts.button("Search them all" if visit["q"] else "Order them all", everything),
    ]


def _row(row: Row, now: datetime) -> tuple[str, Any]:
    chain, root = row.chain, row.root
    said, known_by = gist(root) or chain.topic, mark(root)
    if known_by.removesuffix("…") not in said:
        said = f"{known_by}, {said}"
    job = h.a(".job", href=address("/chain", id=chain.id))[h.bdi[said]]
    return parts.row(
        chain.id,
        values.badge(chain.status),
        [job, " ", values.ref(chain.id)],
        values.topic(root.topic) or h.span(".soft")[root.type],
        values.when(root.recorded_at),
        values.when(row.started_at),
        duration(chain, now),
        values.amount(chain.cost or None),
    )


def _nothing(visit: Visit, window: Window) -> str:
    if window.earlier:
        return "No chain in this window matches. Earlier ones may."
    if visit["q"]:
        return f"No chain's first event matches these filters. {PHRASE_HELP}"
    if visit.given("status", "topic", "since", "until", "window_cursor"):
        return "No chain matches these filters."
    return "No chains yet. One begins when an event arrives that an agent subscribes to."


def _foot(
    visit: Visit, view: "View", window: Window, page: Slice[int], before: int, *, is_whole: bool
) -> Node:
    is_later = bool(visit["window_cursor"])
    said: list[Node] = [page.said("chain")]
    if window.earlier:
        began = view.at(window.earlier).now
        said += [" in this window, which goes back to ", values.when(began)]
    elif is_later and not is_whole:
        said.append(" in this window, which is the earliest")
    elif not window.starts:
        return None
    links = page.links(window_cursor=before)  # so that new chains push no row to another page
    latest = visit.here(cursor=None, window_cursor=None) if is_later else None
    earlier = visit.here(cursor=None, window_cursor=window.earlier) if window.earlier else None
    said.append(_ORDERS[visit.choice("order", _ORDERS)])
    return paging.foot(said, Latest=latest, **links, **{"Earlier window": earlier})
