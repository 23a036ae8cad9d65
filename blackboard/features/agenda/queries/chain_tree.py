"""A chain's events, calls, steps and waits, as a tree."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from blackboard.features.agenda.model import steps
from blackboard.features.agenda.model.activations import Activation
from blackboard.features.agenda.model.chains import Chain, ChainNode, status_among
from blackboard.features.agenda.model.steps import Step
from blackboard.features.agenda.model.waits import EventReplied, waits_of
from blackboard.kernel.index.view import View
from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.records import Event, Record

from .chain_calls import EVENTS_OF_CHAIN
from .chain_status import Reason, awaited
from .chain_totals import summaries
from .steps import results_of

_MEMBERS = f"""SELECT m.position, m.id, c.cause, NOT e.bookkeeping OR e.type = '{EventReplied.TYPE}'
    FROM ({EVENTS_OF_CHAIN}) m CROSS JOIN events e ON e.position = m.position
    CROSS JOIN commits c ON c.last = e.last ORDER BY 1"""


def whole(
    view: View, root: Event, reasons: Sequence[Reason], activations: Sequence[Activation]
) -> Chain:
    """A chain with its reasons and its tree."""
    [chain] = summaries(view, [root], {root.id: status_among({each.status for each in reasons})})
    said = [*dict.fromkeys(reason.text for reason in reasons)]
    return chain.model_copy(update={"reasons": said, "tree": tree(view, root.id, activations)})


def tree(view: View, root: str, activations: Sequence[Activation]) -> list[ChainNode]:
    """A chain's nodes. Bookkeeping is left out, except replies and events that woke an agent."""
    calls: dict[str, list[Activation]] = defaultdict(list)
    given: dict[str, list[Activation]] = defaultdict(list)
    for each in activations:
        calls[each._call()].append(each)
        for id in each.triggers:
            given[id].append(each)
    stands_for, shown = dict[str, str](), list[int]()
    for position, id, cause, is_shown in view.query(_MEMBERS, (root, view.position)):
        if is_shown or id == root or id in given:
            stands_for[id] = id
            shown.append(position)
        else:
            stands_for[id] = stands_for.get(cause, root)
    nodes = []
    for event in view.events_at(shown):
        writers = [
            each._call()
            for each in given.get(event.cause or "", ())
            if each.subscription == event.agent and each.position < event.position and event.depth
        ]
        above = writers[-1] if writers else stands_for.get(event.cause or "", root)
        parent = None if event.id == root else above
        nodes.append(_node("event", event, parent, event.topic or event.type, text=event.text))
    for id, runs in calls.items():
        nodes += _call(view, id, runs, stands_for)
    return in_order(nodes)


def _call(
    view: View, id: str, runs: Sequence[Activation], members: Container[str]
) -> Iterator[ChainNode]:
    first, last = runs[0], runs[-1]
    own = {each.id: [id for id in each.triggers if id in members] for each in runs}
    shares = {each.id: len(own[each.id]) / len(each.triggers) for each in runs}
    notes = [last.error or last.reason, last.attempt > 1 and f"attempt {last.attempt}"]
    notes.append(shares[last.id] < 1 and "shared with other chains")
    yield _node(
        "call",
        first,
        own[first.id][-1],
        first.subscription,
        id=id,
        status=last.status,
        text=", ".join(note for note in notes if isinstance(note, str)),
        duration=_since(first, last.ended_at or last.recorded_at),
        cost=total([each.cost * shares[each.id] for each in runs]),
    )
    for step in [*results_of(view, id), *view.filed(Step, steps.failed_slot(id))]:
        yield _node(
            "step",
            step,
            id,
            step.name,
            status="failed" if step.error else "finished",
            text=step.error or "",
            started_at=max(step.recorded_at - timedelta(seconds=step.duration), first.recorded_at),
            duration=step.duration,
            cost=step.cost * shares.get(step.activation, 0),
        )
    for wait in waits_of(view, id):
        told = {"status": wait.status, "duration": _since(wait, wait.ended_at or wait.recorded_at)}
        yield _node("wait", wait, id, wait.name, text=awaited(wait), **told)


def _node(kind: str, record: Record, parent: str | None, name: str, **fields: Any) -> ChainNode:
    fields = {
        "id": record.id,
        "position": record.position,
        "started_at": record.recorded_at,
        **fields,
    }
    return ChainNode(kind=kind, parent=parent, name=name, agent=record.agent, **fields)


def _since(record: Record, end: datetime) -> float:
    return (end - record.recorded_at).total_seconds()


def in_order(nodes: list[ChainNode]) -> list[ChainNode]:
    """Parents first, each with its depth."""
    children: dict[str | None, list[ChainNode]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: -node.position):
        children[node.parent].append(node)
    ordered, stack = [], [(node, 0) for node in children[None]]
    while stack:
        node, depth = stack.pop()
        ordered.append(node.model_copy(update={"depth": depth}))
        stack += [(child, depth + 1) for child in children.pop(node.id, ())]
    return ordered
