"""What needs a person now. It is read from the board's state, so an old problem still shows.

A lapsed claim needs nobody: its task is among the ready ones again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import htpy as h
from htpy import Element, Node

from blackboard import Approval, Lesson, Status, Task
from blackboard.features.agenda.model.webhooks import Webhook
from blackboard.features.agenda.queries import activity
from blackboard.features.agenda.queries.workloads import (
    UNSERVED,
    Workload,
    Workloads,
    disabled_webhooks,
)
from blackboard.features.tasks.queries import survey
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.paging import Slice
from blackboard.interfaces.console.visit import PAGE_SIZE, Visit, address
from blackboard.kernel.model.access import OWNER
from blackboard.operations.status import MOST_POSITIONS

from . import agent_parts, parked_causes, task_parts
from .agent_parts import matter

_GLANCED = 3
"""How many rows of each kind are shown until the reader chooses one kind."""


@dataclass(frozen=True)
class _Need:
    key: str
    noun: str
    """In the singular, with `{s}` where the plural adds one."""
    tone: str
    total: int
    rows: Callable[[slice], Iterable[Any]]
    draw: Callable[[Visit, Any], Element]
    count: int | None = None
    """How many things there are, if a row stands for several."""

    @property
    def figure(self) -> int:
        return self.count or self.total

    @property
    def name(self) -> str:
        return self.noun.format(s="s" * (self.figure != 1))


def needs(visit: Visit, status: Status, workloads: Workloads) -> Node:
    found = [need for need in _needs(visit, status, workloads) if need.total]
    if not found:
        return h.p(".calm", data_key="calm")[
            h.strong(".good")["Nothing needs you. "],
            h.span(".soft")["No failures, open breakers, parked events or waiting reviews."],
        ]
    chosen = [need for need in found if need.key == visit["need"]]
    return [
        h.ul(".tiles", data_key="tiles")[[_tile(visit, need, need in chosen) for need in found]],
        [_group(visit, need, bool(chosen)) for need in chosen or found],
        bool(chosen)
        and h.p[h.a(href=visit.here(need=None, cursor=None))["Show everything that needs you"]],
    ]


def _needs(visit: Visit, status: Status, workloads: Workloads) -> list[_Need]:
    board, view, agents = visit.board, visit.view, workloads.agents.values()
    hooks = disabled_webhooks(view)
    stopped = {hook.subscription for hook in hooks}
    working = [work for work in agents if work.seen.name not in stopped]
    failing = [work for work in working if work.is_failing]
    unserved = [work for work in working if work.state == UNSERVED]
    parking = [work for work in agents if work.parked]
    spent = [quota for quota in board.quotas.list() if agent_parts.is_spent(quota)]
    approvals, drafts = board.approvals.list(status="pending"), board.lessons.list(status="draft")
    parked = sum(work.parked for work in parking)
    return [
        _Need("board", "fault{s} in the board", "bad", *_listed(_faults(visit, status)), _fault),
        _Need(
            "breakers",
            "open breaker{s}",
            "bad",
            *_listed(workloads.breakers()),
            agent_parts.breaker,
        ),
        _Need("failing", "failing agent{s}", "bad", *_listed(failing), _failing),
        _Need("parked", "parked event{s}", "bad", *_listed(parking), _parked, parked),
        _Need("unserved", "agent{s} with no worker", "bad", *_listed(unserved), _unserved),
        _Need(
            "quotas",
            "spent budget{s}",
            "bad",
            *_listed(spent),
            partial(agent_parts.spent, agents=agents),
        ),
        _Need("webhooks", "disabled webhook{s}", "bad", *_listed(hooks), _webhook),
        _Need("failed", "failed task{s}", "bad", *_tasks(visit, "failed"), _failed),
        _Need("approvals", "approval{s}", "warn", *_listed(approvals), _approval),
        _Need("lessons", "draft lesson{s}", "warn", *_listed(drafts), _draft),
        _Need("overdue", "overdue task{s}", "warn", *_tasks(visit, survey.OVERDUE), _overdue),
    ]


def _listed(rows: Sequence[Any]) -> tuple[int, Callable[[slice], Iterable[Any]]]:
    return len(rows), rows.__getitem__


def _tasks(visit: Visit, status: str) -> tuple[int, Callable[[slice], Iterable[Any]]]:
    found = survey.listed(visit.view, survey.Wanted(status))
    positions = found.positions()
    return len(positions), lambda shown: found.load(positions[shown])


def _tile(visit: Visit, need: _Need, is_chosen: bool) -> Element:
    to = visit.here(need=None if is_chosen else need.key, cursor=None)
    link = h.a(class_=need.tone, href=to, aria_current="true" if is_chosen else None)
    return h.li(data_key=need.key)[link[h.strong[f"{need.figure:,}"], " ", h.span[need.name]]]


def _group(visit: Visit, need: _Need, is_chosen: bool) -> Element:
    shown, rest = slice(0, _GLANCED), None
    if is_chosen:
        noun = "agent" if need.count else "item"
        page = Slice(visit, range(need.total), PAGE_SIZE)
        shown = slice(page.start, page.start + PAGE_SIZE)
        rest = page.foot(noun) if need.total > PAGE_SIZE else None
    elif need.total > _GLANCED:
        rest = h.a(href=visit.here(need=need.key, cursor=None))[
            f"Show {need.total - _GLANCED:,} more"
        ]
    return h.div(".need", role="group", aria_label=need.noun.format(s="s"), data_key=need.key)[
        h.h3(class_=need.tone)[f"{need.figure:,} {need.name}"],
        h.div(".stack")[h.ul(".stack")[[need.draw(visit, row) for row in need.rows(shown)]], rest],
    ]


def _faults(visit: Visit, status: Status) -> list[tuple[str, Node]]:
    def events(positions: list[int], trouble: str, remedy: str) -> Node:
        many = "At least " * (len(positions) == MOST_POSITIONS) + values.counted(
            len(positions), "event"
        )
        ids = [event.id for event in visit.view.events_at(positions)]
        return ids and [h.p[f"{many} {trouble}. {remedy}"], values.refs(ids)]

    said = {
        "damaged": events(
            status.damaged,
            "lost content without an erasure",
            "Restore the log from a backup, or erase them to accept the loss.",
        ),
        "unreadable": events(
            status.unreadable,
            "cannot be read by this version",
            "Upgrade, or install the plug-in that wrote them.",
        ),
        "remaining": values.text(status.remaining),
        "copy": not (status.writable or visit.is_past)
        and "This board is an unfinished copy, so it cannot be written. Run the copy again.",
    }
    return [(key, words) for key, words in said.items() if words]


def _fault(visit: Visit, fault: tuple[str, Node]) -> Element:
    return matter(*fault)


def _failing(visit: Visit, work: Workload) -> Element:
    name = work.seen.name
    said: list[Node] = [values.agent(name), f" is failing, with {agent_parts.waiting(work)} to go."]
    for last in activity.failures(visit.view, name, visit.view.position, 1)[0]:
        error = last.parked and values.error_line(last.parked.traceback)
        told = error or last.activation.error or "Its worker was lost."
        said.append(h.div(".soft")[values.text(told)])
    return matter(
        name, said, parts.button("See errors", address("/agent", name=name, tab="errors"))
    )


def _parked(visit: Visit, work: Workload) -> Element:
    return parked_causes.summary(visit, work, _GLANCED)


def _unserved(visit: Visit, work: Workload) -> Element:
    seen = work.seen
    said: list[Node] = [values.agent(seen.name), " has a timer that is overdue"]
    if work.oldest:
        age = agent_parts.age(visit, work.oldest.recorded_at)
        said[1] = f" has {agent_parts.waiting(work)} waiting, the oldest for {age}"
    remedy = h.p(".soft")[agent_parts.start_worker(work)]
    why = parts.button("See why", address("/agent", name=seen.name))
    return matter(seen.name, [said, ", and nothing is taking its work.", remedy], why)


def _webhook(visit: Visit, hook: Webhook) -> Element:
    said: list[Node] = [
        "The receiver of ",
        values.ref(hook.id),
        " answered 410 Gone, so nothing is sent to it.",
    ]
    inspect = parts.button("Inspect", address("/agent", name=hook.subscription))
    if visit.token.agent != OWNER:
        command = h.code[f"blackboard webhooks redeliver {hook.id} --agent {OWNER}"]
        return matter(hook.id, [said, h.p(".soft")["The owner can enable it: ", command]], inspect)
    enable = parts.action(
        visit, "Enable", "webhooks/redeliver", {"id": hook.id}, done="The webhook is active again."
    )
    return matter(hook.id, said, inspect, enable)


def _approval(visit: Visit, approval: Approval) -> Element:
    about = [
        values.agent(approval.requester),
        " asked ",
        h.bdi[approval.approver],
        f" {agent_parts.age(visit, approval.recorded_at)} ago. ",
        values.ref(approval.id),
    ]
    said = [values.text(approval.text), h.p(".soft")[about]]
    return matter(approval.id, said, parts.button("Review", address("/reviews")))


def _draft(visit: Visit, lesson: Lesson) -> Element:
    about = h.p(".soft")["Drafted by ", values.agent(lesson.agent), ". ", values.ref(lesson.id)]
    return matter(
        lesson.id, [values.text(lesson.text), about], parts.button("Review", address("/reviews"))
    )


def _task(task: Task, why: Node, *buttons: Node) -> Element:
    return matter(task.id, [task_parts.link(task), h.div(".soft")[why]], *buttons)


def _failed(visit: Visit, task: Task) -> Element:
    why = values.text(task.reason or "No reason was given.")
    return _task(task, why, *task_parts.buttons(visit, task))


def _overdue(visit: Visit, task: Task) -> Element:
    holder = task._as_of(visit.view.now).holder
    held = [values.agent(holder), " holds it."] if holder else "Nobody holds it."
    inspect = parts.button("Inspect", address("/record", id=task.id))
    return _task(task, ["It was due at ", values.when(task.due), ". ", held], inspect)
