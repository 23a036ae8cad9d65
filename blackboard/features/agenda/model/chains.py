"""A chain as readers see it. It is never stored, but worked out from other records."""

from collections.abc import Collection
from datetime import datetime
from itertools import pairwise
from typing import Literal

from pydantic import Field

from blackboard.kernel.model.frozen import Frozen
from blackboard.kernel.model.quoting import iso, name, quoted, short
from blackboard.kernel.model.records import Record

from .activations import RUNNING, WAITING
from .cancellations import CANCELLED
from .parking import PARKED

ChainStatus = Literal["running", "waiting", "parked", "done", "cancelled"]
DONE = "done"
PRECEDENCE = (CANCELLED, RUNNING, PARKED, WAITING)
_UNITS = ("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)
_MOST_INDENTS = 40


def status_among(found: Collection[str]) -> str:
    """A chain's status, given the statuses of its unfinished parts."""
    return next((status for status in PRECEDENCE if status in found), DONE)


class ChainNode(Frozen):
    """An event, a call, a step or a wait, in a chain's tree."""

    kind: str = Field(description="event, call, step or wait")
    id: str = Field(description="Its id. A call has that of its first activation")
    parent: str | None = Field(default=None, description="The id of the node above it")
    depth: int = Field(default=0, description="How many nodes are above it")
    position: int = Field(description="Its place in the log")
    agent: str = Field(description="Who wrote or ran it")
    name: str = Field(description="An event's topic or type, a call's agent, or its own name")
    status: str = Field(default="", description="How a call, step or wait stands")
    text: str = Field(default="", description="An event's text, an error, or what is waited for")
    started_at: datetime = Field(description="When it began")
    duration: float = Field(default=0, description="Seconds until it ended, or last changed")
    cost: float = Field(default=0, description="The chain's share. A call's includes its steps'")

    def __str__(self) -> str:
        if self.kind == "event":
            said = f" {quoted(self.text, 80)}" if self.text else ""
            return f"{short(self.id)} {name(self.name)} by {name(self.agent)}{said}"
        facts = [self.status, self.text, self.duration and _seconds(self.duration)]
        facts.append(self.cost and f"cost {self.cost:g}")
        return f"{self.kind} {name(self.name)}: {', '.join(str(each) for each in facts if each)}"


class Chain(Record):
    """All that follows from one event. Its id, position, time and author are that event's."""

    root: str = Field(repr=False, description="The event that began it")
    topic: str = Field(description="That event's topic or, if it has none, its type")
    status: str = Field(description="running, waiting, parked, done or cancelled")
    cost: float = Field(description="What its calls spent. A batch's is shared out by events")
    duration: float = Field(description="Seconds from its root to its latest activity")
    reasons: list[str] = Field(
        default_factory=list, repr=False, description="Why it is not done. Only `get` gives these"
    )
    tree: list[ChainNode] = Field(
        default_factory=list, repr=False, description="Parents first. Only `get` gives this"
    )

    def __str__(self) -> str:
        lines = [
            f"Chain {short(self.root)} of {iso(self.recorded_at)}: {self.status}, "
            f"{_seconds(self.duration)}, cost {self.cost:g}",
            *(f"- {reason}" for reason in self.reasons),
        ]
        for node in self.tree:
            since = _seconds((node.started_at - self.recorded_at).total_seconds())
            lines.append(f"{'+' + since:>8}  {'  ' * min(node.depth, _MOST_INDENTS)}{node}")
        return "\n".join(lines)


def _seconds(seconds: float) -> str:
    """A duration in its two largest units, as in 1m12s."""
    for (unit, length), (lesser, part) in pairwise(_UNITS):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}{seconds % length // part:02.0f}{lesser}"
    return f"{seconds:.2f}s"
