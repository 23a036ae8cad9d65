"""Saving to a thread. A checkpoint is never stored without the values that it names.

A save and a deletion both advance the thread's stream. If they race, the loser decides again.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from blackboard.common.errors import Invalid
from blackboard.features.graphs.model import (
    GraphCheckpointed,
    GraphOpened,
    GraphTaskWrote,
    GraphThread,
    GraphValue,
    GraphValueSet,
    ThreadEvent,
    slot,
)
from blackboard.features.graphs.queries.slots import positions
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Draft, Proposal
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session, command

SENT_CHARS = 3 * 2**20
"""How much a thin client and its server send at once, where there is a choice."""


class ValueMissing(Exception):
    """A checkpoint names a value that is neither on the board nor written with it."""


def save(session: Session, events: Sequence[ThreadEvent]) -> None:
    """Commit events of one thread.

    A thin client sends large values and writes ahead. Nothing reads them until their checkpoint.
    """
    piece, chars = list[Any](), 0
    for event in events:
        size = len(getattr(event, "encoded", ""))
        if session.remote and piece and chars + size > SENT_CHARS:
            save(session, piece)
            piece, chars = [], 0
        piece.append(event)
        chars += size
    if not commit(session, piece):
        raise ValueMissing


def _topics(given: Mapping[str, Any]) -> list[str]:
    return [each.home() for each in commit.verb.checked(given)["events"]]


@internal(writes=True, topics=_topics)
def commit(
    session: Session, events: list[GraphCheckpointed | GraphTaskWrote | GraphValueSet]
) -> bool:
    """Commit the events. False, with nothing written, if a checkpoint names a missing value."""
    if len({each.thread for each in events}) != 1:
        raise Invalid("A save is of one thread.", "Save each thread apart.")
    try:
        session.write(command("graph.save", lambda view: _saving(view, events), None, blind=True))
    except ValueMissing:
        return False
    return True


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
