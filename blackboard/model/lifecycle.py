"""A memory's life."""

from .observations import Observation
from .rules import R, State
from .runs import RUNNING, Run


def as_seen(state: State, record: R) -> R:
    """Any record, with the status that time and its run give it here."""
    record = record._as_of(state.now)
    if isinstance(record, Observation) and record.status == "current" and record.working:
        run = state.occupant(Run, record.run or "")
        if run and run._as_of(state.now).status != RUNNING:
            return record.model_copy(update={"status": "expired"})
    return record
