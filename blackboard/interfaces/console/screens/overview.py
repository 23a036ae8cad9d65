"""Overview: which board this is, what needs a person now, and how its work has been going."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import htpy as h
from htpy import Node

from blackboard import Status
from blackboard.features.agenda.queries import trends
from blackboard.features.agenda.queries.trends import Stretch
from blackboard.features.agenda.queries.workloads import Workloads
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.charts import chart
from blackboard.interfaces.console.paging import UNBOUNDED, Slice
from blackboard.interfaces.console.visit import Visit, address
from blackboard.kernel.model.numbers import total

from . import agent_parts
from .needs import needs


class _Period(NamedTuple):
    name: str
    step: int
    """In seconds."""
    step_name: str
    steps: int = 30

    @property
    def length(self) -> timedelta:
        return timedelta(seconds=self.step * self.steps)


_PERIODS = {
    "1m": _Period("1 minute", 2, "2 seconds"),
    "15m": _Period("15 minutes", 30, "30 seconds"),
    "1h": _Period("1 hour", 120, "2 minutes"),
    "24h": _Period("24 hours", 3600, "hour", 24),
    "7d": _Period("7 days", 6 * 3600, "6 hours", 28),
    "30d": _Period("30 days", 86_400, "day"),
}
_FITTED_EVENTS = 50_000
"""With no period chosen, the charts take the shortest that shows this many of the last events."""
_IDLE_SHARE = 1 / 3
"""If a board has been idle for more of the period than this, the charts end at its last event."""
_UNITS = {"Hours": 3600, "Minutes": 60, "Seconds": 1, "Milliseconds": 0.001}
_BACKLOGS_SHOWN = 10


def overview(visit: Visit) -> Node:
    status = visit.board.status()
    workloads = Workloads(visit.view, agent_parts.MOST_COUNTED)
    is_empty = not (workloads.agents or trends.has_events(visit.view))
    return [
        parts.heading("Overview", lead=h.bdi[status.location]),
        is_empty and parts.panel("Nothing is on this board yet", lambda: _first_steps(status)),
        parts.panel("Needs you", lambda: needs(visit, status, workloads)),
        not is_empty and parts.panel("Activity", lambda: _charts(visit, status)),
        h.div(".columns", data_key="columns")[
            parts.panel("Backlog", lambda: _backlog(visit, workloads)),
            parts.panel("This board", lambda: _about(status)),
        ],
    ]


def _first_steps(status: Status) -> Node:
    board = f"--board {shlex.quote(status.location)}"
    return [
        h.p["Write something, and it shows here at once:"],
        h.pre[
            f'blackboard observe notes.first "Hello" {board}\n'
            f'blackboard tasks add "Try the console" {board}'
        ],
        h.p["Or start a team of agents:"],
        h.pre[f"blackboard run my_agents.py:team {board}"],
    ]


def _about(status: Status) -> Node:
    refused = f"{values.counted(status.set_aside, 'commit')} that lost a race or broke a rule"
    return parts.facts(
        {
            "Location": h.bdi[status.location],
            "Log": "NATS JetStream" if status.log == "jetstream" else "Embedded",
            "Id": h.code[status.id],
            "Access": "Closed: only admitted keys may write"
            if status.closed
            else "Open: any key may join and write",
            "Position": values.moment(status.position),
            "Last write": values.when(status.recorded_at),
            "Set aside": refused if status.set_aside else None,
        }
    )


def _backlog(visit: Visit, workloads: Workloads) -> Node:
    behind = sorted((w for w in workloads.agents.values() if w.pending), key=lambda w: -w.pending)
    page = Slice(visit, behind, _BACKLOGS_SHOWN, "backlog_cursor")
    rows = [
        parts.row(
            work.seen.name,
            values.agent(work.seen.name),
            agent_parts.state(work.state),
            h.a(href=address("/agent", name=work.seen.name, tab="backlog"))[
                agent_parts.backlog(work)
            ],
            work.oldest and agent_parts.age(visit, work.oldest.recorded_at),
        )
        for work in page.items
    ]
    nothing = "No agent has an event waiting." if workloads.agents else "No agent has subscribed."
    return [
        parts.table(["Agent", "State", "#Events", "#Oldest"], rows, nothing),
        page.foot("agent"),
    ]


def _charts(visit: Visit, status: Status) -> Node:
    key = visit["period"] or _fitting(visit)
    links = {
        period.name: visit.here(period=each, **{UNBOUNDED: None})
        for each, period in _PERIODS.items()
    }
    return [
        parts.tabs("Period", links, _PERIODS[key].name if key in _PERIODS else ""),
        parts.guarded(lambda: _drawn(visit, key, status.recorded_at or visit.view.now)),
    ]


def _fitting(visit: Visit) -> str:
    span = trends.time_of_last(visit.view, _FITTED_EVENTS)
    fits = (key for key, each in _PERIODS.items() if span <= each.length * (1 - _IDLE_SHARE))
    return next(fits, "30d")


def _drawn(visit: Visit, key: str, last: datetime) -> Node:
    period = _PERIODS[visit.choice("period", _PERIODS, key)]
    now = visit.view.now
    is_idle = now - last > period.length * _IDLE_SHARE
    end = int((last if is_idle else now).timestamp()) // period.step + 1
    edges = [
        datetime.fromtimestamp(n * period.step, UTC) for n in range(end - period.steps, end + 1)
    ]
    found = trends.stretches(visit.view, edges, bounded=not visit[UNBOUNDED])
    charts = {"Throughput": _throughput, "Lag": _lag, "Cost": _cost}
    ending = ["The board has been idle since ", values.when(last), ", so the charts end there."]
    return [
        is_idle and h.p(".soft", data_key="idle")[ending],
        None if all(each.sums for each in found) else _not_added(visit),
        h.div(".charts", data_key="charts")[
            [
                h.div(".stack")[h.h3[name], draw(edges[:-1], found, period.step_name)]
                for name, draw in charts.items()
            ]
        ],
    ]


def _not_added(visit: Visit) -> Node:
    return h.p(".banner", data_key="not added")[
        h.span["To stay quick, cost and calls are charted only where they have been added up."],
        parts.button("Add up the whole period", visit.here(**{UNBOUNDED: "yes"})),
    ]


def _throughput(times: list[datetime], found: list[Stretch], step: str) -> Node:
    events = [each.events for each in found]
    series: dict[str, Sequence[float | None]] = {
        "events": events,
        "failures": [each.sums.failed if each.sums else None for each in found],
        "finished calls": [each.sums.finished if each.sums else None for each in found],
    }
    caption = f"Per {step}. {values.counted(sum(events), 'event')}, bookkeeping aside."
    return chart("Throughput", times, series, kind="line", caption=caption)


def _lag(times: list[datetime], found: list[Stretch], step: str) -> Node:
    longest = max(each.longest_lag or 0 for each in found)
    unit, size = next(each for each in _UNITS.items() if longest >= each[1] * 2 or each[1] < 1)
    lags = {"median": [s.median_lag for s in found], "longest": [s.longest_lag for s in found]}
    return chart(
        "Lag",
        times,
        {name: [lag and lag / size for lag in each] for name, each in lags.items()},
        kind="line",
        show=lambda lag: values.lasting(lag * size),
        caption=f"{unit} from an event to the start of its call.{_sampling(found)}",
    )


def _cost(times: list[datetime], found: list[Stretch], step: str) -> Node:
    costs = [each.sums.cost if each.sums else None for each in found]
    cost = total(filter(None, costs))
    said = f": {values.amount(cost)} in all" if cost else ": nothing"
    return chart(
        "Cost",
        times,
        {"cost": [each if cost else None for each in costs]},
        show=values.amount,
        caption=f"What handlers reported spending, per {step}{'' if None in costs else said}.",
    )


def _sampling(found: list[Stretch]) -> str:
    said = f" Estimated from a sample of up to {trends.MOST_READ:,} activations."
    return said if any(each.is_sampled for each in found) else ""
