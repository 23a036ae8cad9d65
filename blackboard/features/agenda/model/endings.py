"""What may happen to a running activation, other than a failure.

A serial agent's cursor moves when its activation ends, in the same commit as the writes that the
handler staged.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from pydantic import Field

from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from .activations import RUNNING, WAITING, Activation, running
from .breakers import FAILURE, BreakerClosed, recovered
from .parking import QUEUED, RETRIED, Parked
from .quotas import permits_of, returned
from .subscriptions import Subscription, amended, passed, subscribed
from .waits import CallWait, abandoned

Fields = dict[str, Any]


class ActivationEvent(Payload):
    """An event that changes a running activation. It has no effect on one that has ended."""

    BOOKKEEPING = True

    activation: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        activation = state.record(Activation, self.activation)
        known = activation and state.occupant(Subscription, activation.subscription)
        if not (activation and known and self._applies_to(activation)):
            return
        serial = not activation.partition_key
        if serial and activation.id not in (known.activation, known.open_call):
            return
        own, shared = self._effects(event.recorded_at, activation, known)
        if "status" in own:
            own["ended_at"] = event.recorded_at
            yield from self._on_permits(state, activation)
            if serial:
                lost = own["status"] == "lost"
                shared.update(activation=None, lease_ends_at=None, lost_worker=lost)
                shared.update({"open_call": activation.id} if own.get("is_open") else {})
                shared.update({"open_call": None} if activation.is_open else {})
            yield from self._on_waits(event, state, activation, own)
            retried = state.record(Parked, activation.retry_of) if activation.retry_of else None
            if retried and retried.status == QUEUED and self._settles():
                yield Change.to(retried, status=RETRIED)
                shared["retries"] = known.retries - 1
        yield Change.to(activation, **own)
        # These changes raise the subscription's revision, which voids any start or breaker
        # that was decided on before them.
        if serial or activation.is_open or shared.get("failures") == 0:
            yield amended(known, event, **shared)
        elif shared:
            yield Change.to(known, **shared)

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        """The new fields of the activation, and of its subscription."""
        raise NotImplementedError

    def _applies_to(self, activation: Activation) -> bool:
        return activation.status == RUNNING

    def _on_permits(self, state: State, activation: Activation) -> list[Change]:
        """What the activation's end does to the permits that it holds."""
        return returned(state, activation.id, ())

    def _on_waits(
        self, event: Stamp, state: State, activation: Activation, own: Fields
    ) -> list[Change]:
        """What the activation's end does to its call's waits."""
        return abandoned(state, event, activation._call()) if self._settles() else []

    def _settles(self) -> bool:
        """Whether the agent is finished with the activation's events."""
        return True


def _passed(activation: Activation, known: Subscription) -> Fields:
    return {} if activation.partition_key else passed(known, activation.through)


def _uncounted(activation: Activation, known: Subscription) -> Fields:
    """The change that stops an activation from counting towards its agent's `max_rate`."""
    counted = known.window_runs and not activation.resumed
    return {"window_runs": known.window_runs - 1} if counted else {}


class ActivationRenewed(ActivationEvent, type="activation.renewed"):
    """The lease lasts `lease` seconds from now."""

    lease: float

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        renewed = {"lease_ends_at": now + timedelta(seconds=self.lease)}
        return renewed, {} if activation.partition_key else dict(renewed)


class ActivationFinished(ActivationEvent, type="activation.finished"):
    """The handler returned. What it staged is in the same commit."""

    cost: float = 0
    """What it spent outside its steps."""

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        own: Fields = {"status": "finished", "cost": total([activation.cost, self.cost])}
        shared = _passed(activation, known)
        if known.cooldown and activation.partition_key:
            own["rests"] = True
        elif known.cooldown:
            shared["cooldown_ends_at"] = now + timedelta(seconds=known.cooldown)
        if known.failures:
            shared.update(recovered(known), failing=None)
        return own, shared


class ActivationDropped(ActivationEvent, type="activation.dropped"):
    """Its events no longer needed a reaction. Cancelling a chain drops open calls too."""

    reason: str
    interrupts: bool = False
    """Whether the handler may still be in a step. If so, all its permits keep their slots."""
    permits: list[str] = Field(default_factory=list)
    """The permits of steps that are still running. The activation's others are given back."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        activation = state.record(Activation, self.activation)
        if activation and activation.status == "dropped" and not self.interrupts:
            yield from returned(state, activation.id, self.permits)
        yield from super().evolve(event, state)

    def _on_permits(self, state: State, activation: Activation) -> list[Change]:
        if not self.interrupts or activation.status != RUNNING:
            return returned(state, activation.id, self.permits)
        ends, held = activation.lease_ends_at.timestamp(), permits_of(state, activation.id)
        # A permit that shares no worker's lease lasts as long as its activation's would have.
        return [Change.to(each).moved(each.quota, ends) for each in held if not each.worker]

    def _applies_to(self, activation: Activation) -> bool:
        return activation.status == RUNNING or activation.is_open

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        own, shared = {"status": "dropped", "reason": self.reason}, _passed(activation, known)
        if activation.is_open:
            return {**own, "is_open": False}, shared
        return own, {**shared, **_uncounted(activation, known)}


class ActivationReleased(ActivationEvent, type="activation.released"):
    """It was given back before it ran. Its events go on waiting, and no attempt is used."""

    def _settles(self) -> bool:
        return False

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        own: Fields = {"status": "released"}
        if activation.partition_key or activation.call:
            own.update(is_open=True, resumes_at=now, next_attempt=activation.attempt)
        return own, _uncounted(activation, known)


class ActivationPaused(ActivationEvent, type="activation.paused"):
    """Its call was put down to wait. It keeps its partition, and needs no worker meanwhile."""

    cost: float = 0
    """What it spent outside its steps."""
    quotas: list[str] = Field(default_factory=list)
    """The quota that the call waits for, and then the quotas of the steps that it was inside."""
    waits: list[str] = Field(default_factory=list)
    """The call also resumes when any of these waits ends."""

    def _on_waits(
        self, event: Stamp, state: State, activation: Activation, own: Fields
    ) -> list[Change]:
        found = [wait for id in self.waits if (wait := state.record(CallWait, id))]
        if any(wait.status != WAITING for wait in found):
            own.update(resumes_at=event.recorded_at, quotas=[])
            return []
        return [
            Change.to(wait, paused=activation.id) for wait in found if wait.paused != activation.id
        ]

    def _settles(self) -> bool:
        return False

    def _effects(
        self, now: datetime, activation: Activation, known: Subscription
    ) -> tuple[Fields, Fields]:
        own = {"status": WAITING, "is_open": True, "next_attempt": activation.attempt}
        return {**own, "quotas": self.quotas, "cost": total([activation.cost, self.cost])}, {}


def renew(state: State, *, id: str, lease: float) -> Proposal:
    return _following(state, ActivationRenewed(activation=id, lease=lease))


def finish(state: State, *, id: str, cost: float = 0) -> Proposal:
    """End an activation as a success. This also closes the agent's failure breaker."""
    activation = running(state, id)
    known = subscribed(state, activation.subscription)
    drafts = [Draft(ActivationFinished(activation=id, cost=cost))]
    if known.breaker and known.breaker_kind == FAILURE:
        drafts.append(Draft(BreakerClosed(breaker=known.breaker)))
    return Proposal(drafts, advances=[activation._stream()])


def drop(state: State, *, id: str, reason: str) -> Proposal:
    return _following(state, ActivationDropped(activation=id, reason=reason))


def release(state: State, *, id: str) -> Proposal:
    return _following(state, ActivationReleased(activation=id))


def pause(state: State, *, id: str, **told: Any) -> Proposal:
    return _following(state, ActivationPaused(activation=id, **told))


def _following(state: State, event: ActivationEvent) -> Proposal:
    """Propose an event about an activation, which must still be running."""
    return Proposal([Draft(event)], advances=[running(state, event.activation)._stream()])
