"""Cancelling a chain.

The cancelling commit drops the chain's first calls. The canceller, or a worker, drops the rest in
later commits. From then on the chain's queued events count as obsolete, and the writer refuses
whatever else would follow from the chain: see `kernel/write/fences.py`.
"""

from collections.abc import Iterator, Sequence

from pydantic import Field

from blackboard.features.approvals.model import WITHDRAWN, Approval, dropped
from blackboard.features.decisions.model import Decision
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import (
    Change,
    Draft,
    Payload,
    Proposal,
    Stamp,
    State,
    chain_stream,
)

from . import subscriptions
from .activations import RUNNING, Activation
from .endings import ActivationDropped
from .parking import PARKED, Parked, TriggerDropped
from .quotas import permits_of

CANCELLED = "cancelled"
DROPPED_AT_ONCE = 200


class Cancellation(Record, kind="cancellation"):
    """The end of a chain that someone no longer wanted."""

    chain: str = Field(description="Its root")
    reason: str = Field(default="", description="Why")

    def _filing(self) -> tuple[str | None, float]:
        return self.chain, 0


class ChainCancelled(Payload, type="chain.cancelled"):
    """Nothing more is to follow from a root. Its decisions that await approval are withdrawn."""

    CONTENT = frozenset({"reason"})
    TEXT = "reason"
    RECORD = Cancellation
    BOOKKEEPING = True

    chain: str
    reason: str = ""
    approvals: list[str] = Field(default_factory=list)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        for approval in filter(None, (state.record(Approval, id) for id in self.approvals)):
            decision = state.record(Decision, approval.subject)
            if decision and decision._as_of(event.recorded_at).status == "pending":
                yield from dropped(state, approval.id, event)
                yield Change.to(decision, status=WITHDRAWN)
        yield Change.new(Cancellation, event, self.chain)


def is_cancelled(state: State, chain: str) -> bool:
    return state.occupant(Cancellation, chain) is not None


def cancel(*, chain: str, reason: str, approvals: list[str], first: Proposal) -> Proposal:
    """Cancel a chain. `first` holds the drops that go in the same commit."""
    cancelled = Draft(ChainCancelled(chain=chain, reason=reason, approvals=approvals))
    return Proposal.joined([Proposal([cancelled], advances=[chain_stream(chain)]), first])


def drop(state: State, *, ids: Sequence[str]) -> Proposal:
    """Drop those of a cancelled chain's calls and parked events that have not ended meanwhile."""
    drafts, streams = [], []
    for id in ids:
        if (call := state.record(Activation, id)) and (call.status == RUNNING or call.is_open):
            ending = ActivationDropped(activation=id, reason=CANCELLED, interrupts=not call.is_open)
            drafts.append(Draft(ending))
            shared = subscriptions.stream(call.subscription)
            streams.append(shared if call.is_open else call._stream())
        elif (parked := state.record(Parked, id)) and parked.status == PARKED:
            drafts.append(Draft(TriggerDropped(parked=id, reason=CANCELLED)))
            streams.append(subscriptions.stream(parked.subscription))
    return Proposal(drafts, advances=[*dict.fromkeys(streams)])


def give_up(state: State, *, id: str, permits: list[str]) -> Proposal:
    """End a cancelled call whose handler has stopped. Its steps with these `permits` still run.

    Cancelling has usually dropped the call already. Then only its other permits are given back.
    """
    if not (call := state.record(Activation, id)):  # it has been trimmed
        return Proposal()
    has_spare = any(each.id not in permits for each in permits_of(state, id))
    if not (call.status == RUNNING or (call.status == "dropped" and has_spare)):
        return Proposal()
    ending = ActivationDropped(activation=id, reason=CANCELLED, permits=permits)
    return Proposal([Draft(ending)], advances=[call._stream()])
