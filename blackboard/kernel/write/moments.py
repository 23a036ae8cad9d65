"""The board as it was at a moment, or as a write left it."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta

from blackboard.common.errors import Invalid, NotFound, Unavailable
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import unknown
from blackboard.log.checks import reworded

from .session import Session
from .writer import Command


def with_cold(session: Session) -> Session:
    """The session, or on a trimmed board a read-only one that also has what is in cold storage.

    The first such session on a host replays the whole history.
    """
    view, replica = session.view(), session.replica
    if not replica.progress.floor:
        return session
    from blackboard.kernel.index.trimming import whole

    writer = copy(session.writer)
    writer.replica = whole.of(replica)
    return replace(session, writer=writer, past=session.untrimmed(view), owns=False)


def holding(session: Session, ref: str) -> Session:
    """The session to read a record from: this one, unless a trim has taken the record away."""
    return _holder(session, session.view(), ref)


def view_holding(session: Session, ref: str) -> View:
    """Like `holding(session, ref).view()`, but it usually looks at the log only once."""
    holder = _holder(session, view := session.view(), ref)
    return view if holder is session else holder.view()


def _holder(session: Session, view: View, ref: str) -> Session:
    replica = session.writer.replica
    if not replica.progress.floor:
        return session
    from blackboard.kernel.index.trimming import whole

    with suppress(NotFound):
        view.resolve(ref)
        return session
    try:
        if whole.holds(replica, ref):
            return with_cold(session)
    except Unavailable as error:
        raise reworded(
            error,
            f"No record in force has an id that starts with {ref!r}, so it is mistyped or has "
            f"been trimmed. {error.message}",
            error.hint,
        ) from error
    raise unknown(ref)


def as_of(session: Session, moment: int | datetime | timedelta | None) -> Session:
    """A read-only session at a checked `Moment`; with none, the session itself."""
    if moment is None:
        return session
    view = session.view()
    if isinstance(moment, timedelta):
        moment = view.now - moment
    if _is_trimmed(moment, view, session.replica.progress.floor):
        return as_of(with_cold(session), moment)
    if isinstance(moment, datetime):
        past = view.at_time(moment)
    elif moment <= view.position:
        past = view.at(moment)
    else:
        raise Invalid(
            f"There is no position {moment}: the board ends at {view.position}.",
            "Give an earlier position, or a time such as 2030-01-31T09:30:00Z.",
        )
    return replace(session, past=past, owns=False)


def _is_trimmed(moment: int | datetime, view: View, floor: int) -> bool:
    if not floor:
        return False
    return (view.at_time(moment).position if isinstance(moment, datetime) else moment) <= floor


def written(session: Session, command: Command) -> View:
    """Write, and give the board as that commit left it; or as it is, if nothing needed writing."""
    accepted = session.write(command)
    return session.after(accepted) if accepted else session.view()
