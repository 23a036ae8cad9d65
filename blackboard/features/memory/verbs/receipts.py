"""Writing receipts for what a run was shown."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from blackboard.common.delivery import once_shown
from blackboard.common.errors import BlackboardError, Invalid, NotFound
from blackboard.features.memory.model import provenance
from blackboard.kernel.index.view import View
from blackboard.kernel.model.values import Name
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session, command

_QUOTED_OR_ID = re.compile(r'"(?:[^"\\]|\\.)*"|\b([0-9a-f]{12})\b')


def leave_receipt(session: Session, verb: str, ids: Iterable[str]) -> None:
    """Inside a run, record what a read showed. If that write fails, the read still succeeds."""
    if session.author.run is None or session.past is not None:
        return
    once_shown(partial(write_receipt, session, verb=verb, shown=list(dict.fromkeys(ids))))


@internal(writes=True)
def write_receipt(session: Session, verb: Name, shown: list[str]) -> None:
    with suppress(BlackboardError):
        session.write(
            command("receipt", provenance.receipt, None, blind=True, verb=verb, shown=shown)
        )


def named_in(view: View, text: str) -> Iterator[str]:
    """The ids of the records that a briefing names, other than inside quoted text."""
    for prefix in filter(None, _QUOTED_OR_ID.findall(text)):
        with suppress(NotFound, Invalid):
            yield view.resolve(prefix)
