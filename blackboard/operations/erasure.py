"""Removing content that must not be kept."""

from dataclasses import replace
from functools import partial

from blackboard.common.delivery import caution
from blackboard.common.errors import BlackboardError, Denied, Invalid, NotFound
from blackboard.kernel import installed
from blackboard.kernel.catalog import TYPES
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import COMMONEST_TYPE, ERASED, MISSING
from blackboard.kernel.index.view import View
from blackboard.kernel.model import erasure
from blackboard.kernel.model.access import OWNER
from blackboard.kernel.model.erasure import Erasure
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.model.values import Name, Ref, Text
from blackboard.kernel.write import erasures
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, plain, verb
from blackboard.kernel.write.writer import Author
from blackboard.log.frames import ORIGIN_LANE

IN_STREAM = (
    "JetStream messages cannot be edited, so the stream still holds erased content, though no read "
    "shows it. The object store may hold a copy too, from a write that failed. To finish, `trim` "
    "the board, or `copy` it to a new name and delete this stream and its object store."
)
IN_COLD = (
    "Trimmed history still holds erased content, though no read shows it. To finish, the owner "
    "runs `trim` again."
)
ELSEWHERE = (
    "Other hosts have the content in their own files until they next read the board. A running "
    "server or worker does that unasked, and any other host at its next call."
)
WHOLE_INDEX = (
    "To reach trimmed history, the host that erased it keeps an index of the whole board, until a "
    "trim finds it unused for two days. It is safe to delete: `blackboard doctor` there names it."
)
_NAMING_ERASED = f"""CROSS JOIN json_each(CAST(e.facts AS TEXT)) fact
    CROSS JOIN events r INDEXED BY events_by_id ON r.id = fact.value AND r.fate = {ERASED}
    WHERE e.content IS NOT NULL"""
_UNREAD_NAMING_ERASED = f"""SELECT e.position, min(r.id) FROM events e INDEXED BY events_in_trouble
    {_NAMING_ERASED} AND (e.fate = {MISSING} OR NOT e.readable) GROUP BY 1 HAVING NOT e.readable"""
_PARTS_OF_ERASED = f"""SELECT e.position, r.id FROM events e INDEXED BY events_by_type
    {_NAMING_ERASED} AND e.type != '{COMMONEST_TYPE}' AND e.type = ? AND e.readable
    AND fact.key = ?"""


class ErasureVerbs(Verbs):
    @verb(writes=True)
    def erase(self, id: Ref, *, reason: Text, idempotency_key: Name | None = None) -> Erasure:
        """Remove a record's content for good, from the past too. Its id, topic and links stay.

        Args:
            reason: Why. It is kept, so do not quote the content.

        Example:
            blackboard erase 3fa9c1 --reason "It held a password"
        """
        session = self._session
        rule = partial(_erase, cold=(cold := _cold_reach(session, plain(id))))
        done = session.record(
            Erasure, command("erase", rule, idempotency_key, id=id, reason=reason)
        )
        erasures.finish(session)
        stuck = _finish_in_cold(session) if session.replica.progress.trims else []
        if session.replica.log.remote:
            caution(ELSEWHERE)
        if cold:
            caution(WHOLE_INDEX)
        left = filter(None, [remaining(session.replica), *stuck])
        return done.model_copy(update={"remaining": " ".join(left) or None})


def _cold_reach(session: Session, ref: str) -> tuple[str, list[str]] | None:
    """For a record from before a trim: its id, and its events as the whole history has them."""
    view, replica = session.view(), session.replica
    if not replica.progress.floor:
        return None
    from blackboard.kernel.index.trimming import whole

    try:
        if (event := view.event(view.resolve(ref))) and event.position > replica.progress.floor:
            return None
    except NotFound:
        if not whole.holds(replica, ref):
            raise
    return _reach(whole.of(replica).current(), ref)


def _finish_in_cold(session: Session) -> list[str]:
    """Trim again, if trimmed history holds erased content and this host has an owner's key.

    Gives the error that stopped the trim, if erased content is left because of it.
    """
    from blackboard.kernel.index.trimming import marker

    from .trimming.erasures import is_in_trimmed, is_pending
    from .trimming.verbs import trim

    replica = session.replica
    if not is_in_trimmed(replica):  # a trim that is still running applies the erasure itself
        return []
    cold = marker.last_trim(session.view()).cold
    for name in dict.fromkeys((session.author.agent, OWNER)):
        try:
            trim(replace(session, author=Author(name)), replica.progress.floor, cold)
        except Denied:
            continue
        except BlackboardError as error:
            return [str(error)] if is_pending(replica) else []
        break
    return []


def remaining(replica: Replica) -> str | None:
    """Where erased content still lies, in the log or on this host."""
    places = [*replica.unpurged(), *left_in_later_events(replica)]
    if replica.progress.erased_at:
        from .trimming.erasures import is_pending

        places += [IN_COLD] * is_pending(replica)
    return " ".join([IN_STREAM, *places] if is_in_stream(replica) else places) or None


def left_in_later_events(replica: Replica) -> list[str]:
    """A warning, if later events of an erased record may still hold its content.

    A process that lacks a plug-in erases a record's first event, and cannot find the rest.
    """
    if not replica.progress.erased_at:
        return []
    view = replica.view(replica.progress)
    found = view.query(_UNREAD_NAMING_ERASED)
    for type in (type for feature in installed.plug_ins().features for type in feature.events):
        if (shape := TYPES[type]).SUBJECT and shape.CONTENT:
            found += view.query(_PARTS_OF_ERASED, (type, shape.SUBJECT))
    if not found:
        return []
    position, record = min(found)
    more = f", as may {len(found) - 1:,} more" * (len(found) > 1)
    return [
        f"The event at position {position} names the erased record {record}, and may still hold "
        f"some of its content{more}. Erase the record again, with the plug-in or the release that "
        "wrote that event."
    ]


def is_in_stream(replica: Replica) -> bool:
    """Whether a JetStream stream holds erased content.

    Erasures that came in with a copy left none, nor did those that a trim has cut from the log.
    """
    progress = replica.progress
    if not (replica.log.remote and progress.erased_at):
        return False
    clean = max(replica.lane(ORIGIN_LANE), replica.log.start().sequence if progress.trims else 0)
    return replica.view(progress).commit_at(progress.erased_at).sequence > clean


def _erase(view: View, *, id: str, reason: str, cold: tuple[str, list[str]] | None) -> Proposal:
    record, events = cold or _reach(view, id)
    if cold and view.event(record):  # it may have gained events since `_cold_reach` looked
        events = list(dict.fromkeys([*events, *erasures.reach(view, record)]))
    return erasure.erase(record=record, events=events, reason=reason)


def _reach(view: View, ref: str) -> tuple[str, list[str]]:
    """A record's id, and the ids of the events whose content is erased with it."""
    record = view.resolve(ref)
    event = view.event(record)
    shape = TYPES.get(event.type) if event and event.readable else None
    if event and shape and shape.SUBJECT and not shape.RECORD:
        whole = event.details[shape.SUBJECT]
        raise Invalid(
            f"The event {record} is a part of the {shape.SUBJECT} {whole}.",
            f"Erase {whole}, which takes this event's content with it.",
        )
    return record, erasures.reach(view, record)
