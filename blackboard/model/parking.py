"""Parked events: those that an agent passed over, kept on record so that none is lost."""

from collections.abc import Iterator

from pydantic import Field

from .records import Record
from .rules import Change, Payload, Stamp, State, created
from .subscriptions import Subscription, amended, passed

PARKED = "parked"


class Parked(Record, kind="parked"):
    """An event that one agent has not handled, and why."""

    subscription: str = Field(description="The agent that it was for")
    event: str = Field(description="The event")
    reason: str = Field(description="failed, or cascade")
    breaker: str | None = Field(default=None, description="The breaker that stopped it")
    activation: str | None = Field(default=None, description="The last attempt at it")
    traceback: str = Field(default="", description="How that attempt failed")
    status: str = Field(default=PARKED, description="parked")

    def _filing(self) -> tuple[str | None, float]:
        return self.subscription if self.status == PARKED else None, 0


class TriggerParked(Payload, type="trigger.parked"):
    CONTENT = frozenset({"traceback"})
    TEXT = "traceback"
    RECORD = Parked
    BOOKKEEPING = True

    subscription: str
    event: str
    through: int
    reason: str
    breaker: str | None = None
    activation: str | None = None
    traceback: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        if known := state.occupant(Subscription, self.subscription):
            yield amended(known, event, **passed(known, self.through))
        yield created(Parked, event, self.subscription)
