"""What follows a failed activation: a retry after a growing pause, or parking its event."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.rules import Change, Draft, Proposal, Stamp, State

from .activations import RUNNING, Activation, lease_end, running
from .breakers import FAILURE
from .endings import ActivationEvent, Fields
from .parking import TriggerParked
from .partitions import partitioned_by
from .quotas import returned
from .steps import has_steps
from .subscriptions import Subscription, stream, subscribed
from .waits import abandoned

FIRST_BACK_OFF_SECONDS = 0.5
LONGEST_BACK_OFF_SECONDS = 60.0
NARROWING = 8
"""A call that has lost two or more workers runs beside this many times fewer calls each time.

So a call that kills its worker soon runs alone, and only then uses up its attempts.
"""
_REMEMBERED_PARTITIONS = 100
_LOST = "Its worker died or fell silent while handling it, and the lease ran out."


class Setback(Exception):
    """An expected failure of a handler, after which the agent waits at least `seconds`.

    An `outage` is not the event's fault: it counts towards the failure breaker, but never parks the
    event.
    """

    def __init__(self, message: str, *, outage: bool, seconds: float = 0) -> None:
        super().__init__(message)
        self.outage, self.seconds = outage, seconds


class ActivationFailed(ActivationEvent, type="activation.failed"):
    """The handler raised, or its worker was lost. A failed batch is retried an event at a time."""

    error: str | None = None
    """The error's class, or None if the worker was lost. Its message could quote content."""
    back_off: float = 0
    cost: float = 0
    parks: bool = False
    """Whether this was the last attempt."""
    outage: bool = False
    """Whether the events are not to blame. Such a failure uses up no attempt."""
    keeps: bool = False
    """Whether the retry goes on with the same events and steps, even if they are a batch."""
    invalid: bool = False
    """Whether the input did not fit. That does not count towards the failure breaker."""
    company: int = 0
    """The most calls that the next worker may run at once, if it is to be limited."""
    permits: list[str] = Field(default_factory=list)
    """The permits of steps that are still running. They keep their slots until those end."""

    def _on_permits(self, state: State, activation: Activation) -> list[Change]:
        return returned(state, activation.id, self.permits)

    def _settles(self) -> bool:
        return self.parks

    def _on_waits(
        self, event: Stamp, state: State, activation: Activation, own: Fields
    ) -> list[Change]:
        """Waits survive a retry and parking, but end when a batch is split into single events."""
        return [] if self.keeps or self.parks else abandoned(state, event, activation._call())

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        blamed, retry_at = _blamed_event(activation, known), now + timedelta(seconds=self.back_off)
        own: Fields = {"status": "failed" if self.error else "lost", "error": self.error}
        own["cost"] = total([activation.cost, self.cost])
        if self.keeps or (activation.partition_key and not self.parks):
            own.update(is_open=True, resumes_at=retry_at)
            whole = {"next_attempt": activation.attempt + (not self.outage)}
            own.update(whole if self.keeps or blamed else {"split": 0})
        if not activation.partition_key:
            return own, self._serial(activation, known, blamed, retry_at)
        if not self.error:
            own.update(deaths=activation.deaths + 1, company=self.company)
        return own, {} if self.invalid else self._partitioned(activation, known)

    def _serial(
        self, activation: Activation, known: Subscription, blamed: str | None, retry_at: datetime
    ) -> Fields:
        """The new fields of a serial agent's subscription."""
        shared: Fields = {
            "retry_at": retry_at,
            "attempts": activation.attempt if blamed else 0,
            "failing": blamed or known.failing,
        }
        if not self.keeps:
            shared["singly_through"] = max(known.singly_through, activation.through)
        if not self.invalid:
            shared["failures"] = known.failures + (blamed not in (None, known.failing))
            shared["trial_failed"] = known.breaker_kind == FAILURE
        if self.outage:
            attempts = activation.attempt - 1 if blamed else 0
            shared.update(attempts=attempts, failures=known.failures + 1)
        return shared

    def _partitioned(self, activation: Activation, known: Subscription) -> Fields:
        """The new fields of a partitioned agent's subscription.

        Only first attempts count as failures. Otherwise the retries of a few bad events, which come
        together at the end of a backlog, would open the breaker.
        """
        shared: Fields = {"trial_failed": True} if known.breaker_kind == FAILURE else {}
        culprit = activation.partition_key if partitioned_by(known) else activation._call()
        if not self.error:
            culprit = activation.worker or culprit
        earlier = Counter(known.failing_partitions)
        if activation.attempt == 1 and earlier[culprit or ""] < (2 if self.error else 1):
            recent = [*known.failing_partitions, culprit][-_REMEMBERED_PARTITIONS:]
            # A partition's second failure counts only if another has failed twice too. So two
            # failing partitions can open the breaker, but one alone cannot.
            counts = not earlier[culprit or ""] or 2 in earlier.values()
            shared.update(failures=known.failures + counts, failing_partitions=recent)
        return shared


def _blamed_event(activation: Activation, subscription: Subscription) -> str | None:
    """The event that a failure counts against: none for a batch, and the last for a join."""
    whole = len(activation.triggers) == 1 or subscription.join or activation.retry_of
    return activation.triggers[-1] if whole and activation.triggers else None


def fail(
    state: State,
    *,
    id: str,
    error: str | None,
    traceback: str,
    cost: float = 0,
    outage: bool = False,
    wait: float = 0,
    invalid: Literal["event", "call"] | None = None,
    **more: Any,
) -> Proposal:
    """End an activation as a failure: back off, or park the event if it has no attempts left.

    `invalid` says that an event, or the call's recorded steps, can never fit, so there is no retry.
    A batch that has recorded steps is retried whole while it has attempts left, so that those steps
    are not paid for again.
    """
    activation = running(state, id)
    known = subscribed(state, activation.subscription)
    is_last = bool(invalid) or (not outage and activation.attempt >= known.max_attempts)
    parks = is_last and bool(_blamed_event(activation, known) or invalid == "call")
    earlier = known.failures if outage else activation.attempt - 1
    growing = FIRST_BACK_OFF_SECONDS * 2 ** min(earlier, 20)
    back_off = 0 if parks or invalid or error is None else min(growing, LONGEST_BACK_OFF_SECONDS)
    failed = ActivationFailed(
        activation=id,
        error=error,
        back_off=max(back_off, wait),
        cost=cost,
        parks=parks,
        outage=outage,
        invalid=bool(invalid),
        **{"keeps": not is_last and has_steps(state, activation), **more},
    )
    drafts = [Draft(failed)]
    if parks:
        parked = TriggerParked(
            subscription=known.name,
            event=activation.triggers[-1],
            partners=activation.triggers[:-1],
            through=activation.through,
            reason="invalid" if invalid else "failed",
            activation=id,
            traceback=traceback,
            partition_key=activation.partition_key,
        )
        drafts.append(Draft(parked))
    return Proposal(drafts, advances=[activation._stream()])


def reclaim(state: State, *, name: str, ids: Sequence[str], crowd: int = 1) -> Proposal:
    """End those of an agent's activations whose lease has run out.

    `crowd` is how many calls their worker was running. A call uses up an attempt only if it ran
    alone, since otherwise another call may have killed the worker.
    """
    known, endings = subscribed(state, name), []
    for activation in (state.record(Activation, id) for id in ids):
        if (
            activation
            and activation.status == RUNNING
            and lease_end(activation, known) <= state.now
        ):
            told: dict[str, Any] = {"company": 1} if activation.worker else {}
            if crowd > 1 and activation.company != 1:
                fewer = max(1, min(crowd, activation.company or crowd) // NARROWING)
                told = {"outage": True, "keeps": True, "company": fewer if activation.deaths else 0}
            endings.append(fail(state, id=activation.id, error=None, traceback=_LOST, **told))
    return Proposal.joined([Proposal(advances=[stream(name)]), *endings])
