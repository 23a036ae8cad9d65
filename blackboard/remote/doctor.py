"""The doctor's checks for a thin client: the connection, the token and the board's status."""

from collections.abc import Iterator
from contextlib import closing
from typing import cast

from blackboard.common.errors import BlackboardError, Denied
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.operations.doctor.findings import DoctorFinding, note, problem
from blackboard.operations.status import StatusVerbs

from .session import OPENING_SECONDS, Caller, open_remote
from .tries import REPLY_SECONDS, patience

_THERE = "Run `blackboard doctor` on the server's host."


@internal()
def cold_storage(session: Session) -> list[list[str]]:
    """Each problem that the server has with cold storage, and its remedy."""
    from blackboard.operations.doctor.cold import cold_problems

    return [[each.message, each.remedy] for each in cold_problems(session.replica)]


def findings(location: str) -> Iterator[DoctorFinding]:
    with patience(OPENING_SECONDS):
        try:
            session = open_remote(location, None, None, None, lambda each: each, closed=False)
        except BlackboardError as error:
            about_token = isinstance(error, Denied) and "token" in error.message
            yield problem("token" if about_token else "server", error.message, error.hint)
            return
        with closing(session.line):
            try:
                status = StatusVerbs(session).status()
                with patience(OPENING_SECONDS, silence=REPLY_SECONDS):
                    cold = cold_storage(session) if status.trimmed_through else []
            except Denied:  # its token is limited by topic
                status, cold = None, []
    agents = ", ".join(cast(Caller, session.writer).agents)
    limit = "" if status else " It is limited by topic, so the board's state was not read."
    yield note("token", f"The server answers, and the token acts as {agents}.{limit}")
    for message, remedy in cold:
        yield problem("cold_storage", f"The server says: {message}", remedy)
    if status and status.damaged:
        yield problem("content", "The content of some events is damaged.", _THERE)
    if status and status.unreadable:
        yield problem("version", "The server cannot read some events.", "Upgrade it.")
    if status and not status.writable:
        yield problem("log", "The board takes no writes.", _THERE)
    if status and status.remaining:
        yield note("erasure", "Some erased content has not been removed yet.", _THERE)
    yield note("log", "The log, the keys and the server's disk were not checked.", _THERE)
