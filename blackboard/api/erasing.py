"""Removing content that must not be kept."""

from blackboard.index.purge import purge_log
from blackboard.index.view import View
from blackboard.model import erasure
from blackboard.model.erasure import Erasure
from blackboard.model.errors import Invalid
from blackboard.model.rules import TYPES, Proposal
from blackboard.model.values import Name, Ref, Text

from .session import command
from .turns import drop_erased_snapshots
from .verbs import Verbs, verb

_STILL_IN_STREAM = (
    "JetStream messages cannot be edited, so the stream still holds the content, though no read "
    "shows it. To finish, `copy` the board to a new stream and delete this one."
)


class ErasingVerbs(Verbs):
    @verb
    def erase(self, id: Ref, *, reason: Text, idempotency_key: Name | None = None) -> Erasure:
        """Remove a record's content for good, from the past too. Its id, topic and links stay.

        Args:
            reason: Why. It is kept, so do not quote the content.

        Example:
            blackboard erase 3fa9c1 --reason "It held a password"
        """
        session = self._session
        done = session.record(
            Erasure, command("erase", _erase, idempotency_key, id=id, reason=reason)
        )
        drop_erased_snapshots(session)
        log = session.replica.log
        if log.remote and not purge_log(log, session.view()):
            return done.model_copy(update={"remaining": _STILL_IN_STREAM})
        return done


def _erase(view: View, *, id: str, reason: str) -> Proposal:
    record = view.resolve(id)
    event = view.event(record)
    shape = TYPES.get(event.type) if event and event.readable else None
    if event and shape and shape.SUBJECT and not shape.RECORD:
        whole = event.details[shape.SUBJECT]
        raise Invalid(
            f"The event {record} is a part of the {shape.SUBJECT} {whole}.",
            f"Erase {whole}, which takes this event's content with it.",
        )
    return erasure.erase(record=record, events=view.events_about(record), reason=reason)
