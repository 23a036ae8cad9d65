"""Chains: one job's whole trip through a team."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from blackboard.features.agenda.model import cancellations
from blackboard.features.agenda.model.cancellations import CANCELLED, Cancellation
from blackboard.features.agenda.model.chains import DONE, Chain, ChainStatus
from blackboard.features.agenda.queries import chain_calls
from blackboard.features.agenda.queries.chain_calls import root_of
from blackboard.features.agenda.queries.chain_list import listed
from blackboard.features.agenda.queries.chain_status import Inquiry
from blackboard.features.agenda.queries.chain_tree import whole
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.queries.tracker_cache import cached_tracker
from blackboard.features.agenda.queries.trimming import gaps
from blackboard.features.agenda.queries.trimming.races import despite_trims
from blackboard.kernel.index.view import View
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.model.values import Count, Name, Prose, Ref
from blackboard.kernel.write.moments import holding, with_cold, written
from blackboard.kernel.write.pages import Page, page
from blackboard.kernel.write.session import Session, command
from blackboard.kernel.write.verbs import Verbs, plain, verb


class ChainVerbs(Verbs):
    """All that follows from one event."""

    @verb
    def get(self, id: Ref) -> Chain:
        """Show a chain's status, cost and duration, and its events, calls, steps and waits.

        Args:
            id: Any of its events.

        Example:
            blackboard chains get 3fa85f64
        """
        return despite_trims(self._session.replica, partial(self._get, plain(id)))

    def _get(self, ref: str) -> Chain:
        with self._tracked(ref) as (view, tracker):
            root = chain_calls.root_event(view, ref)
            inquiry = Inquiry(view, root.id, tracker)
            reasons = inquiry.reasons()
        return whole(view, root, reasons, inquiry.activations)

    @verb
    def list(
        self,
        *,
        status: ChainStatus | None = None,
        limit: Count | None = None,
        cursor: Name | None = None,
    ) -> Page[Chain]:
        """List the chains that agents have worked on or have queued, oldest first.

        On a trimmed board it reads cold storage, unless it is asked for unfinished chains.

        Args:
            status: Only chains with this status.

        Example:
            blackboard chains list --status parked
        """
        session = self._session
        if session.view().floor() and (status in (None, DONE, CANCELLED) or not self._is_whole()):
            session = with_cold(session)
        with self._tracker(session, is_past=cursor is not None) as tracker:
            return page(session, lambda view: listed(view, status, tracker), limit, cursor)

    @verb(writes=True)
    def cancel(
        self, id: Ref, *, reason: Prose = "", idempotency_key: Name | None = None
    ) -> Cancellation:
        """Stop a chain: drop its queued events, end its calls and waits, and refuse its writes.

        Args:
            id: Any of its events.
            reason: Why.

        Example:
            blackboard chains cancel 3fa85f64 --reason "The customer withdrew it"
        """
        cancelling = command("chains.cancel", _cancel, idempotency_key, id=id, reason=reason)
        view = written(self._session, cancelling)
        cancellation = view.occupant(Cancellation, root_of(view, plain(id)))
        assert cancellation is not None
        # What did not fit in that commit, and calls that started while it was being written.
        left = [each.id for each in chain_calls.to_drop(self._session.view(), cancellation.chain)]
        for start in range(0, len(left), most := cancellations.DROPPED_AT_ONCE):
            ids = left[start : start + most]
            self._session.write(command("chains.cancel", cancellations.drop, None, ids=ids))
        return cancellation

    def _is_whole(self) -> bool:
        """Whether the unfinished chains can be listed without cold storage."""
        with self._tracked() as (view, tracker):
            return gaps.has_queues(view) and gaps.has_every_root(view, tracker)

    @contextmanager
    def _tracked(self, ref: str | None = None) -> Iterator[tuple[View, TriggerTracker]]:
        """A view and a tracker. With `ref`, the view holds the whole of that event's chain."""
        session = holding(self._session, ref) if ref else self._session
        if ref and not gaps.has_whole_chain(session.view(), ref):
            session = with_cold(session)
        with self._tracker(session) as tracker:
            yield session.view(), tracker

    @contextmanager
    def _tracker(self, session: Session, *, is_past: bool = False) -> Iterator[TriggerTracker]:
        """Lend a tracker.

        A tracker cannot go back. So take the view afterwards, and for the past make a new tracker.
        """
        if is_past or session.past:
            tracker = TriggerTracker()
            if session.past and not self._session.past:
                tracker.trimmed = self._session.view()
            yield tracker
        else:
            with cached_tracker(session.replica, (), None) as tracker:
                yield tracker


def _cancel(view: View, *, id: str, reason: str) -> Proposal:
    if cancellations.is_cancelled(view, root := root_of(view, id)):
        return Proposal()
    first = chain_calls.to_drop(view, root)[: cancellations.DROPPED_AT_ONCE]
    return cancellations.cancel(
        chain=root,
        reason=reason,
        approvals=chain_calls.pending_approvals(view, root),
        first=cancellations.drop(view, ids=[each.id for each in first]),
    )
