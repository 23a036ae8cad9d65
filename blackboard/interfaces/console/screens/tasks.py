"""The Tasks screen: a list, a graph, checkpoints and reservations."""

import htpy as h
from htpy import Element, Node

from blackboard.features.tasks.queries import survey
from blackboard.features.tasks.queries.standings import UNFINISHED
from blackboard.features.tasks.queries.survey import Wanted
from blackboard.interfaces.console import parts, values
from blackboard.interfaces.console.parts import Field
from blackboard.interfaces.console.visit import Visit, address

from . import task_graph, task_parts, task_work

_TABS = {"": "List", "graph": "Graph", "checkpoints": "Checkpoints", "reservations": "Reservations"}
_FILTERS = ("status", "holder", "label", "parent")
_COUNTED = (UNFINISHED, *survey.LIVE, survey.OVERDUE, survey.LAPSED, *survey.FINISHED[::-1])
_NAMES = {survey.LAPSED: "Lease lapsed"}
_TONES = {survey.OVERDUE: "bad", survey.LAPSED: "warn"}


def tasks(visit: Visit) -> Node:
    links = {
        name: address("/tasks", tab=each, **visit.given(*_FILTERS) if each in ("", "graph") else {})
        for each, name in _TABS.items()
    }
    return [
        parts.heading("Tasks"),
        parts.tabs("Views of tasks", links, _TABS.get(visit["tab"], "")),
        parts.guarded(lambda: _tab(visit)),
    ]


def _tab(visit: Visit) -> Node:
    tab = visit.choice("tab", _TABS)
    if tab == "checkpoints":
        return task_work.checkpoints(visit)
    if tab == "reservations":
        return task_work.reservations(visit)
    if tab == "graph" and visit["id"]:
        return task_graph.around(visit)
    statuses = [each for each in survey.STATUSES if each != UNFINISHED]
    return [
        parts.filters(
            visit,
            Field("status", "Status", hint=UNFINISHED, choices=statuses),
            Field("holder", "Holder", hint="an agent"),
            Field("label", "Label"),
            Field("parent", "Parent", hint="a task's id"),
        ),
        parts.guarded(lambda: _chosen(visit, tab)),
    ]


def _chosen(visit: Visit, tab: str) -> Node:
    given = visit.given(*_FILTERS)
    given["status"] = visit.choice("status", survey.STATUSES, UNFINISHED)
    parent = task_parts.named(visit, given["parent"]) if "parent" in given else None
    wanted = Wanted(**{**given, "parent": parent and parent.id})
    found = survey.counts(visit.view, wanted)
    nothing = _nothing(visit, found)
    within = (
        parent
        and h.p(".spaced", data_key="within")[
            h.span["Subtasks of ", task_parts.link(parent)],
            h.a(href=visit.here(parent=parent.parent, cursor=None))["Up one level"],
        ]
    )

    def draw() -> Node:
        if tab == "graph":
            return task_graph.whole(visit, wanted, nothing)
        return task_parts.listing(visit, wanted, nothing, found=found, acts=True)

    return [
        _counts(visit, wanted, found),
        h.div(".panel.stack", data_key="chosen")[within, parts.guarded(draw)],
    ]


def _counts(visit: Visit, wanted: Wanted, found: dict[str, int]) -> Element:
    def tile(status: str) -> Element:
        count, more = survey.least(found, status)
        tone = _TONES.get(status) or values.tone_of(status) if count else "plain"
        return h.a(
            href=visit.here(status=None if status == UNFINISHED else status, cursor=None),
            aria_current="true" if status == wanted.status else None,
        )[
            h.strong(class_=tone)[more and h.small["over "], f"{count:,}"],
            " ",
            _NAMES.get(status) or status.replace("_", " ").capitalize(),
        ]

    return h.nav(".task-counts", aria_label="Tasks by status", data_key="counts")[
        [tile(status) for status in _COUNTED]
    ]


def _nothing(visit: Visit, found: dict[str, int]) -> Node:
    if found[survey.ALL]:
        every = h.a(href=visit.here(status=survey.ALL, cursor=None))
        status = visit["status"].replace("_", " ") or UNFINISHED
        return [f"No task here is {status}. ", every["Show tasks of any status"], "."]
    if visit.given("holder", "label", "parent"):
        return [
            "No task matches. ",
            h.a(href=address("/tasks", tab=visit["tab"]))["Clear the filters"],
            ".",
        ]
    return ["There are no tasks yet. Add one with ", h.code['blackboard tasks add "A title"'], "."]
