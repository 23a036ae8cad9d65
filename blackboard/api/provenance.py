"""What a run was shown."""

from collections.abc import Iterable
from contextlib import suppress

from blackboard.model import provenance
from blackboard.model.errors import BlackboardError

from .session import Session, command


def leave_receipt(session: Session, verb: str, ids: Iterable[str]) -> None:
    """Inside a run, note what a read showed. A receipt that cannot be written never fails it."""
    if session.author.run is None or session.past is not None:
        return
    request = {"verb": verb, "shown": list(dict.fromkeys(ids))}
    with suppress(BlackboardError):
        session.write(command("receipt", provenance.receipt, None, blind=True, **request))
