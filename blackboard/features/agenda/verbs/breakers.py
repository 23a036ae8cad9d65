"""Seeing and resetting breakers."""

from blackboard.features.agenda.model import breakers, parking
from blackboard.features.agenda.model.breakers import Breaker
from blackboard.features.agenda.queries.causes import may_lack_allowance
from blackboard.features.agenda.queries.parking import parked_in
from blackboard.kernel.index import selections
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal, require
from blackboard.kernel.model.values import Count, Moment, Name, Ref
from blackboard.kernel.write.moments import as_of, with_cold, written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import command
from blackboard.kernel.write.verbs import Verbs, plain, verb


class BreakerVerbs(Verbs):
    """What holds agents back after loops, failures and bursts."""

    @verb(writes=True)
    def reset(self, id: Ref, *, idempotency_key: Name | None = None) -> Breaker:
        """Close a breaker now. A stopped chain's limits start afresh, and its events are retried.

        Args:
            id: A breaker that `breakers list` shows.

        Example:
            blackboard breakers reset 3fa85f64
        """
        view = written(self._session, command("breakers.reset", _reset, idempotency_key, id=id))
        return require(view, Breaker, plain(id))

    @verb
    def list(
        self,
        *,
        all: bool = False,
        at: Moment | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Breaker]:
        """List the breakers that are open or half open, oldest first.

        Args:
            all: Include those that have closed, from cold storage if need be.
            at: A position or time to show, instead of now.

        Example:
            blackboard breakers list
        """
        session = as_of(self._session, plain(at))
        session = with_cold(session) if all else session
        return page(session, lambda v: selections.records(v, Breaker, filed=not all), limit, cursor)


def _reset(view: View, *, id: str) -> Proposal:
    breaker = require(view, Breaker, id)
    closing = breakers.reset(view, id=id, anew=may_lack_allowance(view, breaker.chain))
    parked = parked_in(view, None)
    records = parked.load(parked.positions()) if breaker.chain else []
    ids = [each.id for each in records if each.breaker == breaker.id]
    return Proposal.joined([closing, parking.retry(view, ids=ids[: parking.RETRIED_AT_RESET])])
