"""Writing to threads. No checkpoint is ever left without a value that it names.

Saving and deleting both advance the thread's stream, so neither acts on a stale look at the other.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from blackboard.api.session import Session, command
from blackboard.api.turns import drop_erased_snapshots
from blackboard.index.purge import purge_log
from blackboard.index.view import View
from blackboard.model import erasure
from blackboard.model.graphs import (
    GraphCheckpoint,
    GraphCheckpointed,
    GraphOpened,
    GraphPruned,
    GraphTaskWrote,
    GraphThread,
    GraphValue,
    GraphValueSet,
    GraphWrites,
    ThreadEvent,
    slot,
)
from blackboard.model.rules import Draft, Proposal

from .slots import positions, under

_DELETED_AT_ONCE = 5000
_COPIED_AT_ONCE = 100
Keep = Callable[[list[GraphCheckpoint], str | None], list[GraphCheckpoint]]
"""Given a namespace's checkpoints and the name of its latest, those that stay."""


class ValueMissing(Exception):
    """A checkpoint names a value that is neither on the board nor written with it."""


def save(session: Session, events: Sequence[ThreadEvent]) -> None:
    """Commit events of one thread."""
    session.write(command("graph.save", lambda view: _saving(view, events), None, blind=True))


def _saving(view: View, events: Sequence[ThreadEvent]) -> Proposal:
    thread, topic = events[0].thread, events[0].home()
    checkpoints = [event for event in events if isinstance(event, GraphCheckpointed)]
    given = {e._slot(e.channel, e.version) for e in events if isinstance(e, GraphValueSet)}
    named = {each._slot(*version) for each in checkpoints for version in each.versions.items()}
    if not all(positions(view, GraphValue, place) for place in named - given):
        raise ValueMissing
    opened = [
        GraphOpened(thread=thread, namespace=namespace)
        for namespace in sorted({each.namespace for each in checkpoints})
        if not view.occupant(GraphThread, slot(thread, namespace))
    ]
    drafts = [Draft(event, topic) for event in (*opened, *events)]
    return Proposal(drafts, advances=[f"graph:{topic}"] if checkpoints else [])


def copy(session: Session, source: str, target: str) -> None:
    """Checkpoints go last, so whatever an interrupted copy shows is whole."""
    view = session.view()
    latest = {(each.namespace, each.latest) for each in under(view, GraphThread, slot(source))}
    checkpoints = sorted(
        under(view, GraphCheckpoint, slot(source)),
        key=lambda each: (each.namespace, each.checkpoint) in latest,
    )
    events = (
        shape.model_validate({**part.model_dump(include=set(shape.model_fields)), "thread": target})
        for shape, parts in (
            (GraphValueSet, under(view, GraphValue, slot(source))),
            (GraphTaskWrote, under(view, GraphWrites, slot(source))),
            (GraphCheckpointed, checkpoints),
        )
        for part in parts
    )
    while batch := list(islice(events, _COPIED_AT_ONCE)):
        save(session, batch)


def keep_none(checkpoints: list[GraphCheckpoint], latest: str | None) -> list[GraphCheckpoint]:
    return []


def keep_latest(checkpoints: list[GraphCheckpoint], latest: str | None) -> list[GraphCheckpoint]:
    """The latest, and the ancestors from which its delta channels are rebuilt."""
    named = {each.checkpoint: each for each in checkpoints}
    if not (step := named.pop(latest or "", None)):
        return []
    kept, deltas = [step], set(step.metadata.get("counters_since_delta_snapshot") or ())
    while (deltas := deltas - set(step.versions)) and step.parent in named:
        kept.append(step := named.pop(step.parent))
    return kept


def delete(session: Session, threads: Sequence[str], keep: Keep, *, erase: bool) -> None:
    written = False
    for thread in threads:
        rule = partial(_deleting, thread=thread, keep=keep, erase=erase)
        while session.write(command("graph.delete", rule, None)):
            written = True
    if written and erase:
        drop_erased_snapshots(session)
        if session.replica.log.remote:
            purge_log(session.replica.log, session.view())


def _deleting(view: View, *, thread: str, keep: Keep, erase: bool) -> Proposal:
    if not (event := next(_prunings(view, thread, keep), None)):
        return Proposal()
    proposal = Proposal([Draft(event, event.home())], advances=[f"graph:{event.home()}"])
    ids = event.records
    erasing = erasure.erase(record=ids[0], events=ids, reason="Deleted through LangGraph")
    return Proposal.joined([proposal, erasing]) if erase else proposal


def _prunings(view: View, thread: str, keep: Keep) -> Iterator[GraphPruned]:
    """Each namespace's next deletion. Values go last, in case it takes several commits."""
    writes = [(w.namespace, w.checkpoint, w.id) for w in under(view, GraphWrites, slot(thread))]
    heads = {each.namespace: each.latest for each in under(view, GraphThread, slot(thread))}
    values = [
        (v.namespace, (v.channel, v.version), v.id) for v in under(view, GraphValue, slot(thread))
    ]
    for namespace in sorted({*heads, *(part[0] for part in (*writes, *values))}):
        checkpoints = list(under(view, GraphCheckpoint, slot(thread, namespace)))
        latest = heads.get(namespace)
        kept = keep(checkpoints, latest)
        needed = {version for each in kept for version in each.versions.items()}
        going = {each.checkpoint for each in checkpoints} - {each.checkpoint for each in kept}
        # Writes that are ahead of their checkpoint stay, unless the whole thread goes.
        ids = [
            id for ns, at, id in writes if ns == namespace and (at in going or keep is keep_none)
        ]
        ids += [each.id for each in checkpoints if each.checkpoint in going]
        ids += [id for ns, version, id in values if ns == namespace and version not in needed]
        if ids := ids[:_DELETED_AT_ONCE]:
            gone = set(ids)
            left = [each.checkpoint for each in checkpoints if each.id not in gone]
            if latest not in left:
                latest = left[-1] if left else None
            yield GraphPruned(thread=thread, namespace=namespace, records=ids, latest=latest)
