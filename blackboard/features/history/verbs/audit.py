"""Auditing: what happened to a record, what an agent did, and which commits were refused."""

from functools import partial

from blackboard.common.errors import NotFound
from blackboard.features.history.model import SetAside
from blackboard.features.history.queries import audit as queries
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.values import Count, Name, Ref
from blackboard.kernel.write.moments import holding, with_cold
from blackboard.kernel.write.pages import Listing, Page, history, listing
from blackboard.kernel.write.verbs import Verbs, plain, verb


class AuditVerbs(Verbs):
    @verb
    def audit(
        self, subject: Ref, *, limit: Count | None = None, cursor: Name | None = None
    ) -> Page[Event]:
        """List every event about a record or an agent, in order.

        For a record that is every event that made, changed, named or reacted to it. A task's
        story has the decisions of whoever held it, says whom each claim took it from, and has no
        receipts or renewals. For an agent it is all that it wrote, and every change to its access.
        It reads the whole log.

        Args:
            subject: An agent's name, or a record's id.

        Example:
            blackboard audit 3fa9c1
        """
        trail = partial(queries.audit_trail, subject=plain(subject))
        session, after = self._session, 0
        if (view := session.view()).floor():
            # A trim keeps a trail's first event. If that is after the floor, nothing is missing.
            try:
                after = min(trail(view).positions(0, 1), default=1) - 1
            except NotFound:
                session = holding(session, plain(subject))
        return history(session, trail, after, limit, cursor)

    @verb
    def set_aside(
        self, *, after: Count = 0, limit: Count | None = None, cursor: Name | None = None
    ) -> Listing[SetAside]:
        """List the commits that were not accepted: lost races, resends and forgeries.

        Args:
            after: Only those after this sequence.

        Example:
            blackboard set-aside
        """
        rows = partial(queries.set_aside_rows, after=after)
        session = self._session
        if session.view().floor() and after < session.replica.log.start().sequence:
            session = with_cold(session)
        return listing(session, rows, limit, cursor, queries.set_aside_from_row)
