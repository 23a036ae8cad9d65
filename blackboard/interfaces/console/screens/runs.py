"""Runs: each stretch of an agent's work, with what it set out to do and what it wrote."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import htpy as h
from htpy import Node

from blackboard.common.errors import Invalid
from blackboard.features.runs import model
from blackboard.features.runs.model import ABANDONED, RUNNING, Run
from blackboard.features.runs.queries import runs as queries
from blackboard.features.runs.queries.trail import as_read
from blackboard.features.runs.verbs import RunStatus
from blackboard.features.tasks.model.tasks import Task
from blackboard.features.turns.model import Turn
from blackboard.features.turns.queries import of_run
from blackboard.interfaces.console import paging, parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address
from blackboard.kernel.write.pages import Page

from . import event_parts
from .chains import top

if TYPE_CHECKING:
    from blackboard.kernel.index.view import View

WINDOW = 1000
"""How many runs the list reads at once, and how many commits one run's screen reads."""
_FEW = 10


def runs(visit: Visit) -> Node:
    filters = parts.filters(
        visit,
        parts.Field("status", "Status", hint="any", choices=get_args(RunStatus)),
        parts.Field("by", "Agent"),
        parts.Field("parent", "Part of the run"),
    )
    return [
        top("Runs", "A run is one stretch of an agent's work, such as a conversation."),
        parts.panel("Runs", lambda: [filters, parts.guarded(partial(_list, visit))]),
    ]


def run(visit: Visit) -> Node:
    if not (name := visit["name"].strip()):
        raise Invalid("No run is named.", "Choose one under Chains and runs.")
    view = visit.view
    if queries.is_unstarted(view, name):
        lead = "Records were written under this name, but no run was started with it."
        return [parts.heading(["Run ", h.bdi[name]], lead=lead), _writings(visit, name, None)]
    found = as_read(view, model.find(view, name))
    children = partial(queries.listed, status=None, agent=None, parent=found.name)
    turns = partial(of_run, agent=found.agent, run=found.name)
    back = h.a(href=address("/runs"))["All runs"]
    return [
        parts.heading(["Run ", h.bdi[found.name]], values.badge(found.status), lead=back),
        parts.panel("The run", partial(_about, visit, found), _end(visit, found)),
        parts.panel("Child runs", partial(_children, visit, children))
        if children(view).positions(0, 1)
        else None,
        parts.panel("Turns", partial(_turns, visit, turns))
        if turns(view).positions(0, 1)
        else None,
        _writings(visit, found.name, found),
    ]


def _list(visit: Visit) -> Node:
    view, status = visit.view, visit.choice("status", get_args(RunStatus)) or None
    asked = visit.given("by", "parent")
    parent = model.find(view, asked["parent"]).name if "parent" in asked else None
    before = visit.number("window_cursor", view.position + 1)
    first = 0 if parent or status in (RUNNING, ABANDONED) else queries.window(view, before, WINDOW)

    def select(view: "View") -> Any:
        return queries.listed(view, status, asked.get("by"), parent, (first, before))

    found = visit.listed(select, "cursor", PAGE_SIZE)
    nothing: Node = values.prose(
        "No runs yet. `blackboard runs start` begins one, and so does a hooked conversation."
    )
    if first or status or asked:
        nothing = f"No run {'in this window ' if first else ''}matches these filters."
    return [
        _table(found, view.now, nothing),
        paging.of_verb(visit, found, "run"),
        _window(visit, first, f"{WINDOW:,} runs", "cursor"),
    ]


def _window(visit: Visit, first: int, size: str, *cursors: str) -> Node:
    """Says that only a part of history was read, and leads to the part before `first`."""
    is_later, fresh = bool(visit["window_cursor"]), dict.fromkeys(cursors)
    if not (first or is_later):
        return None
    said: Node = "This is the earliest window."
    if first:
        began = values.when(visit.view.at(first).now)
        said = [f"This covers a window of {size}, which goes back to ", began]
    links = {
        "Latest": visit.here(window_cursor=None, **fresh) if is_later else None,
        "Earlier window": visit.here(window_cursor=first, **fresh) if first else None,
    }
    return h.div(data_key="window")[paging.foot(said, **links)]


def _table(found: Sequence[Run], now: datetime, nothing: Node) -> Node:
    rows = [
        parts.row(
            each.id,
            values.badge(each.status),
            [
                h.a(".job", href=address("/run", name=each.name))[
                    h.bdi[values.beginning(each.objective) or each.name]
                ],
                " ",
                h.bdi(".soft")[each.name],
            ],
            values.agent(each.agent),
            h.bdi(".text")[each.end_branch or each.branch]
            if each.end_branch or each.branch
            else None,
            values.when(each.recorded_at),
            _duration(each, now),
        )
        for each in found
    ]
    columns = ["Status", "*Title", "Agent", "Branch", "Started", "#Duration"]
    return parts.table(columns, rows, nothing, flows=True)


def _duration(run: Run, now: datetime) -> str:
    """An abandoned run stopped at some time before its lease ran out."""
    end = run.ended_at or min(now, run.lease_ends_at or now)
    lasted = values.lasting(max(0, (end - run.recorded_at).total_seconds()))
    return {RUNNING: f"{lasted} so far", ABANDONED: f"at most {lasted}"}.get(run.status, lasted)


def _about(visit: Visit, run: Run) -> Node:
    lease = "Abandoned since" if run.status == ABANDONED else "Alive until"
    ended = [values.when(run.ended_at), _place(run.end_branch, run.end_commit)]
    about = {
        "Title": values.badge("erased") if run.erased else values.text(run.objective),
        "Summary": values.text(run.summary),
        "Agent": values.agent(run.agent),
        "Part of": values.run(run.parent),
        "Started": [values.when(run.recorded_at), _place(run.branch, run.commit)],
        "Ended": ended if run.ended_at else None,
        lease: values.when(run.lease_ends_at),
        "Duration": _duration(run, visit.view.now),
        "Worktree": run.worktree and h.code[run.worktree],
        "Record": values.ref(run.id),
    }
    others = run.status == ABANDONED and visit.may_act and run.agent != visit.token.agent
    note = h.p(".soft")["Only ", values.agent(run.agent), " can end or resume this run."]
    return [parts.facts(about), note if others else None]


def _place(branch: str | None, commit: str | None) -> Node:
    return [branch and [" on ", h.code[h.bdi[branch]]], commit and [" at ", h.code[commit]]]


def _end(visit: Visit, run: Run) -> Node:
    if run.status != ABANDONED or run.agent != visit.token.agent:
        return None
    return parts.action(
        visit,
        "End run",
        "runs/end",
        {"name": run.name, "status": "cancelled"},
        done="The run has ended.",
        confirm="It is marked as cancelled, and any tasks that it still holds are released.",
    )


def _children(visit: Visit, select: Any) -> Node:
    found = visit.listed(select, "child_cursor", _FEW)
    return [
        _table(found, visit.view.now, None),
        paging.of_verb(visit, found, "run", "child_cursor"),
    ]


def _turns(visit: Visit, select: Any) -> Node:
    found: Page[Turn] = visit.listed(select, "turn_cursor", _FEW)

    def drawn(turn: Turn) -> Node:
        about = {
            "Asked": values.badge("erased") if turn.erased else values.text(turn.attempted),
            "Outcome": values.text(turn.outcome),
            "Files changed": values.text("\n".join(turn.files)),
            "Errors": [h.div(".bad")[values.text(each)] for each in turn.errors],
            "Decisions": values.refs(turn.decisions) if turn.decisions else None,
            "Rewound to": values.ref(turn.rewound_to),
        }
        when = h.div(".spaced")[values.when(turn.recorded_at), values.ref(turn.id)]
        return h.li(data_key=turn.id)[when, parts.facts(about)]

    return [
        h.ol(".stack.timeline", data_flows=True)[map(drawn, found)],
        paging.of_verb(visit, found, "turn", "turn_cursor"),
    ]


def _writings(visit: Visit, name: str, run: Run | None) -> Node:
    """Both panels read one window of the run's commits."""
    view = visit.view
    if before := visit.number("window_cursor"):
        view = view.at(min(before, view.position))
    after = queries.recent_commits(view, name, WINDOW)
    cursors = "cursor", "task_cursor"
    return [
        _window(visit, after, f"{WINDOW:,} of its commits", *cursors),
        run and parts.panel("What it touched", partial(_touched, visit, view, run, after)),
        parts.panel("What it wrote", partial(_wrote, visit, view, name, after)),
    ]


def _touched(visit: Visit, view: "View", run: Run, after: int) -> Node:
    report = queries.touched(view, run, after)
    if not report.events:
        return parts.empty("Nothing so far." if run.status == RUNNING else "Nothing.")
    tasks = Slice(visit, report.tasks, _FEW, "task_cursor")
    held = filter(None, (visit.view.record(Task, id) for id in tasks.items))
    now = visit.view.now
    lines = [
        h.li[
            values.ref(each.id, h.bdi[values.beginning(each.title) or each.id]),
            " ",
            values.badge(each.status),
        ]
        for each in (task._as_of(now) for task in held)
    ]
    about = {
        "Topics": _named([values.topic(each) for each in report.topics]),
        "Tasks": [h.ul(".stack")[lines], tasks.foot("task")] if lines else None,
        "Checkpoints of": _named([values.ref(each) for each in report.checkpoints]),
        "Events": _named([f"{count:,} {type}" for type, count in report.events.items()]),
    }
    return parts.facts(about)


def _named(names: list[Node]) -> Node:
    joined = [[", " if at else None, name] for at, name in enumerate(names)]
    if len(names) <= 2 * _FEW:
        return joined
    is_cut = len(names) == queries.MOST_NAMED
    said = f"The first {len(names):,}; the rest are below" if is_cut else f"{len(names):,} in all"
    return h.details[h.summary[said], joined]


def _wrote(visit: Visit, view: "View", name: str, after: int) -> Node:
    def select(of_cursor: "View") -> Any:
        return queries.timeline(min(view, of_cursor, key=lambda each: each.position), name, after)

    found = visit.listed(select, "cursor", PAGE_SIZE)
    return [
        event_parts.table(visit, found, "Nothing but renewals of its lease."),
        paging.of_verb(visit, found, "event"),
    ]
