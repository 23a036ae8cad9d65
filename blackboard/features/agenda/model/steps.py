"""Steps: parts of a call whose results are recorded, so that a later attempt need not repeat them.

A step is found by its call and its name, never by its order.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import Field

from blackboard.kernel.model.numbers import total
from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Draft, Payload, Proposal, Stamp, State

from . import quotas
from .activations import Activation, running
from .quotas import Permit, Quota
from .waits import OF_CALL, CallWait


class Step(Record, kind="step"):
    """A part of a call that has been run."""

    name: str = Field(description="Its name")
    call: str = Field(description="The first activation of its call")
    activation: str = Field(description="The activation that ran it")
    partition: str | None = Field(default=None, description="Its partition's value, as text")
    result: Any = Field(default=None, description="What it returned")
    error: str | None = Field(default=None, description="The class of its error, if it raised one")
    duration: float = Field(default=0, description="How many seconds it took")
    cost: float = Field(default=0, description="What it reported spending")
    quota: str | None = Field(default=None, description="The quota that it ran under")


class StepRecorded(Payload, type="step.recorded"):
    """A step has ended. What it staged is in the same commit. If it raised, its name stays free."""

    CONTENT = frozenset({"result", "partition"})
    BULK = ("result",)
    RECORD = Step
    BOOKKEEPING = True

    name: str
    call: str
    activation: str
    partition: str | None = None
    result: Any = None
    error: str | None = None
    duration: float = 0
    cost: float = 0
    quota: str | None = None
    permit: str | None = None
    """The permit that the step gives back."""
    after: int | None = None
    """The position at which the step began. A replay uses it to tell what the step wrote."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if self.permit and (permit := state.record(Permit, self.permit)) and permit.held:
            yield quotas.given_back(permit)
        if self.cost and (activation := state.record(Activation, self.activation)):
            yield Change.to(activation, cost=total([activation.cost, self.cost]))
        if self.cost and self.quota and (quota := state.occupant(Quota, self.quota)):
            yield quotas.charged(quota, self.cost, event.recorded_at)
        place = failed_slot(self.call) if self.error else slot(self.call, self.name)
        yield Change.new(Step, event, place)


def slot(call: str, name: str = "") -> str:
    """The slot of a step or, with no name, the prefix that all the call's results share."""
    return f"{call}/{name}"


def failed_slot(call: str) -> str:
    return f"{call}!"


def has_steps(state: State, activation: Activation) -> bool:
    """Whether an activation's call has recorded a step or begun a wait."""
    call = activation._call()
    return state.is_used(Step, slot(call)) or bool(state.naming(CallWait, OF_CALL, call, 1))


def recorded(state: State, call: str, name: str) -> Step | None:
    return next(iter(state.filed(Step, slot(call, name), 1)), None)


def record(state: State, *, id: str, step: str, name: str, **told: Any) -> Proposal:
    """Record a step of the activation `id`, under the id `step`. A repeat keeps the first result.

    Only a running activation can record a result, but what a step has cost is always kept.
    """
    if failed := told.get("error"):
        activation = state.record(Activation, id) or running(state, id)  # refused once trimmed
        known = state.record(Step, step)
    else:
        activation = running(state, id)
        known = recorded(state, activation._call(), name)
    if known:
        return Proposal()
    payload = StepRecorded(name=name, call=activation._call(), activation=id, **told)
    streams = [f"step:{slot(payload.call, name)}"]
    if payload.quota and payload.cost and quotas.defined(state, payload.quota).budget is not None:
        streams.insert(0, quotas.stream(payload.quota))
    fence = [] if failed else [activation._stream()]
    return Proposal([Draft(payload, id=step)], advances=streams, rests_on=fence)
