"""`why` and `retract`."""

from typing import Annotated

from pydantic import Field

from blackboard.common.delivery import caution
from blackboard.common.errors import Unavailable
from blackboard.features.memory.model import provenance
from blackboard.features.memory.model.provenance import Retraction
from blackboard.features.memory.queries.provenance import Provenance, walk
from blackboard.features.observations.model import resting_on
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.model.values import Name, Ref, Text
from blackboard.kernel.write.moments import holding, with_cold
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Verbs, plain, verb


class ProvenanceVerbs(Verbs):
    @verb
    def why(
        self,
        id: Ref,
        *,
        depth: Annotated[int, Field(ge=1, le=100)] = 8,
        max_records: Annotated[int, Field(ge=1, le=1000)] = 50,
    ) -> Provenance:
        """Trace a record to its evidence, authors and causes, and what its run had been shown.

        Args:
            depth: The most links to follow, one after another.
            max_records: The most records to give.

        Example:
            blackboard why 3fa9c1
        """
        session = holding(self._session, plain(id))
        view = session.view()
        found, has_gaps = walk(view, view.resolve(plain(id)), depth, max_records)
        if not has_gaps:
            return found
        try:
            return walk(with_cold(session).view(), found.id, depth, max_records)[0]
        except Unavailable as error:
            caution(f"What has been trimmed is left out. {error}")
            return found.model_copy(update={"complete": False})

    @verb(writes=True)
    def retract(self, id: Ref, *, reason: Text, idempotency_key: Name | None = None) -> Retraction:
        """Withdraw an observation or decision, flag decisions that rest on it, and tell authors.

        Args:
            reason: Why it no longer stands.

        Example:
            blackboard retract 3fa9c1 --reason "That was the staging database"
        """
        retracting = command("retract", _retract, idempotency_key, id=id, reason=reason)
        return self._session.record(Retraction, retracting)


def _retract(view: View, *, id: str, reason: str) -> Proposal:
    record = provenance.retractable(view, id)
    return provenance.retract(record, reason, resting_on(view, record))
