"""Finding a thread's checkpoints, each with its values and writes."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from blackboard.common.errors import NotFound
from blackboard.features.graphs.model import (
    GraphCheckpoint,
    GraphThread,
    GraphValue,
    GraphWrites,
    slot,
)
from blackboard.kernel.index.view import View

from .slots import positions, read

_Part = TypeVar("_Part", GraphCheckpoint, GraphValue, GraphWrites)


class WholeCheckpoint(NamedTuple):
    checkpoint: GraphCheckpoint
    values: list[GraphValue]
    writes: list[GraphWrites]


class CheckpointFilter(NamedTuple):
    """Which checkpoints to list. A field that is None matches any."""

    thread: str | None
    namespace: str | None
    id: str | None
    before: str | None
    """Only those saved before the checkpoint with this id."""
    metadata: Mapping[str, Any]


def find(view: View, thread: str, namespace: str, id: str | None) -> WholeCheckpoint | None:
    """The checkpoint with this id or, with none, the namespace's latest."""
    if not id and (opened := view.occupant(GraphThread, slot(thread, namespace))):
        id = opened.latest
    found = view.occupant(GraphCheckpoint, slot(thread, namespace, id)) if id else None
    return _whole(view, found) if found else None


def listed(
    view: View, wanted: CheckpointFilter, limit: int | None, below: int | None = None
) -> Iterator[WholeCheckpoint]:
    """The matching checkpoints, newest first. `below` leaves out those from that position on."""
    thread, namespace, id, before, metadata = wanted
    scope = [] if thread is None else [thread]
    if scope and namespace is not None:
        scope += [namespace, id] if id else [namespace]
    origins = positions(view, GraphCheckpoint, slot(*scope))[::-1]
    if below:
        origins = [origin for origin in origins if origin < below]
    # The log's order decides what is earlier. If `before` cannot be found, ids are compared.
    if before and (marks := positions(view, GraphCheckpoint, slot(*scope[:2], before))):
        origins, before = [origin for origin in origins if origin < marks[0]], None
    matching = (
        each
        for each in read(view, GraphCheckpoint, origins)
        if namespace in (None, each.namespace)
        and (not id or each.checkpoint == id)
        and (not before or each.checkpoint < before)
        and all(each.metadata.get(field) == value for field, value in metadata.items())
    )
    for each in islice(matching, None if limit is None else min(max(limit, 0), len(origins))):
        yield _whole(view, each)


def _whole(view: View, saved: GraphCheckpoint) -> WholeCheckpoint:
    def intact(part: _Part | None) -> _Part:
        if part is None or part.erased:
            raise NotFound(
                f"Part of checkpoint {saved.checkpoint} of {saved.thread!r} was erased.",
                "Resume from another checkpoint, or delete the thread.",
            )
        return part

    where = saved.thread, saved.namespace
    values = [view.occupant(GraphValue, slot(*where, *each)) for each in saved.versions.items()]
    writes = view.filed(GraphWrites, slot(*where, saved.checkpoint))
    return WholeCheckpoint(
        intact(saved), [intact(each) for each in values], [intact(each) for each in writes]
    )
