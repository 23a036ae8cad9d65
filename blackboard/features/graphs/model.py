"""What LangGraph keeps: threads of checkpoints, their channels' values, and a store's items.

A thread's latest checkpoint is the last one on the log, whatever its writer's clock said. Each
version of a channel's value is a record, shared by all the checkpoints that use it. Small values,
such as numbers and short texts, are kept inside each checkpoint instead.
"""

import unicodedata
from collections.abc import Iterator
from datetime import datetime, timedelta
from json.encoder import encode_basestring_ascii
from typing import Any

from pydantic import Field

from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import Change, Payload, Stamp, State
from blackboard.kernel.model.values import MAX_TOPIC_CHARS, NOT_IN_SEGMENT

CURRENT, SUPERSEDED, DELETED = "current", "superseded", "deleted"
RENEWAL_MARGIN = 0.1
"""A renewal adds this share of the ttl, so the reads that follow in that time write nothing."""
MAX_MINUTES = 100 * 366 * 24 * 60


def slot(*names: str) -> str:
    """Join names into an ASCII slot, so that `slot(a)` is a prefix of `slot(a, b)`."""
    return "".join(map(encode_basestring_ascii, names))


def item_slot(namespace: list[str], name: str) -> str:
    return f"{slot(*namespace)}:{slot(name)}"


def topic_of(family: str, name: str) -> str:
    segment = NOT_IN_SEGMENT.sub("_", unicodedata.normalize("NFC", name)).replace(".", "_")
    return f"{family}.{segment or '_'}"[:MAX_TOPIC_CHARS]


class GraphPart(Record):
    thread: str = Field(description="LangGraph's thread_id")
    namespace: str = Field(default="", description="The subgraph; empty for the graph itself")
    status: str = Field(default=CURRENT, description="current, superseded or deleted")

    def _filing(self) -> tuple[str | None, float]:
        return None, 0  # it changes only by being superseded or deleted


class GraphThread(GraphPart, kind="graph_thread"):
    """A LangGraph thread, or one subgraph's part of it."""

    latest: str | None = Field(default=None, description="The checkpoint that it resumes from")

    def _filing(self) -> tuple[str | None, float]:
        return slot(self.thread, self.namespace) if self.status == CURRENT else None, 0


class GraphCheckpoint(GraphPart, kind="graph_checkpoint"):
    """A LangGraph thread after one step."""

    checkpoint: str = Field(description="LangGraph's checkpoint_id")
    parent: str | None = Field(default=None, description="The checkpoint that it follows")
    graph_run: str | None = Field(default=None, description="LangGraph's run_id")
    versions: dict[str, str] = Field(
        default_factory=dict, description="The version of each channel whose value is a record"
    )
    metadata: dict[str, Any] = Field(default_factory=dict, description="Its step, source and more")
    encoded: str = Field(default="", repr=False, description="The rest, as LangGraph serializes it")


class GraphValue(GraphPart, kind="graph_value"):
    """One version of a channel."""

    channel: str = Field(description="The channel")
    version: str = Field(description="LangGraph's version of it")
    encoded: str = Field(default="", repr=False, description="As LangGraph serializes it")


class GraphWrites(GraphPart, kind="graph_writes"):
    """What one task wrote after a checkpoint."""

    checkpoint: str = Field(description="The checkpoint that the task started from")
    graph_task: str = Field(description="LangGraph's task_id")
    path: str = Field(default="", description="LangGraph's task_path")
    encoded: str = Field(default="", repr=False, description="As LangGraph serializes them")


class GraphItem(Record, kind="graph_item"):
    """An item in a LangGraph store."""

    namespace: list[str] = Field(description="Its namespace")
    name: str = Field(description="Its key there")
    value: dict[str, Any] = Field(default_factory=dict, description="Its value")
    searched: list[str] | None = Field(
        default=None, description="The paths that a search reads; None for all"
    )
    created_at: datetime = Field(description="When it was first put")
    first_position: int = Field(description="The position at which it was first put")
    status: str = Field(default=CURRENT, description="current, superseded or deleted")
    ttl_minutes: float | None = Field(
        default=None, description="How long it lasts after a put or a read; None for ever"
    )
    expires_at: datetime | None = Field(default=None, description="When the store stops giving it")

    def _filing(self) -> tuple[str | None, float]:
        return None, 0  # any change unfiles it; `GraphItemTimed` files it again itself


def _filed(kind: type[Record], event: Stamp, state: State, place: str) -> Iterator[Change]:
    """Put a new record in a slot, superseding any that is there."""
    if previous := state.occupant(kind, place):
        yield Change.to(previous, status=SUPERSEDED)
    yield Change.new(kind, event, place)


class ThreadEvent(Payload):
    BOOKKEEPING = True

    thread: str
    namespace: str = ""

    def home(self) -> str:
        return topic_of("langgraph", self.thread)

    def _slot(self, *names: str) -> str:
        return slot(self.thread, self.namespace, *names)


class _Encoded(ThreadEvent):
    CONTENT = frozenset({"encoded"})
    BULK = ("encoded",)

    encoded: str = ""


class GraphOpened(ThreadEvent, type="graph.opened"):
    """Begins a LangGraph thread."""

    RECORD = GraphThread

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        return _filed(GraphThread, event, state, self._slot())


class GraphCheckpointed(_Encoded, type="graph.checkpointed"):
    """A checkpoint. Unless it replaces one with the same id, it becomes its thread's latest."""

    CONTENT = frozenset({"encoded", "metadata"})
    RECORD = GraphCheckpoint

    checkpoint: str
    parent: str | None = None
    graph_run: str | None = None
    versions: dict[str, str] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        changes = list(_filed(GraphCheckpoint, event, state, self._slot(self.checkpoint)))
        yield from changes
        if len(changes) == 1 and (thread := state.occupant(GraphThread, self._slot())):
            yield Change.to(thread, latest=self.checkpoint)


class GraphValueSet(_Encoded, type="graph.value_set"):
    """A new version of a channel."""

    RECORD = GraphValue

    channel: str
    version: str

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        return _filed(GraphValue, event, state, self._slot(self.channel, self.version))


class GraphTaskWrote(_Encoded, type="graph.task_wrote"):
    """A task's writes, which may arrive before their checkpoint does."""

    RECORD = GraphWrites

    checkpoint: str
    graph_task: str
    path: str = ""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        yield Change.new(GraphWrites, event, self._slot(self.checkpoint))


class GraphPruned(ThreadEvent, type="graph.pruned"):
    """Deletes parts of a thread, and names the checkpoint that is then its latest."""

    records: list[str] = Field(default_factory=list)
    latest: str | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        for id in dict.fromkeys(self.records):
            for kind in (GraphValue, GraphWrites, GraphCheckpoint):
                if (part := state.record(kind, id)) and part.thread == self.thread:
                    yield Change.to(part, status=DELETED)
                    break
        if thread := state.occupant(GraphThread, self._slot()):
            yield Change.to(thread, latest=self.latest, status=CURRENT if self.latest else DELETED)


class ItemEvent(Payload):
    BOOKKEEPING = True

    namespace: list[str]
    name: str

    def home(self) -> str:
        return topic_of("langgraph_store", "".join(self.namespace[:1]))


class GraphItemPut(ItemEvent, type="graph.item_put"):
    """The next value of an item in a LangGraph store."""

    CONTENT = frozenset({"value"})
    RECORD = GraphItem

    value: dict[str, Any] = Field(default_factory=dict)
    searched: list[str] | None = None

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        place, time, first = item_slot(self.namespace, self.name), event.recorded_at, event.position
        if previous := state.occupant(GraphItem, place):
            if not has_expired(previous, time):
                time, first = previous.created_at, previous.first_position
            yield Change.to(previous, status=SUPERSEDED)
        yield Change.new(GraphItem, event, place, first, created_at=time, first_position=first)


class GraphItemTimed(ItemEvent, type="graph.item_timed"):
    """Says for how many more minutes an item in a LangGraph store lasts."""

    minutes: float = Field(ge=0, le=2 * MAX_MINUTES)
    renews: str | None = None
    """The id of the version that a read renews. None sets the ttl of the version just put."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        place = item_slot(self.namespace, self.name)
        if not (item := state.occupant(GraphItem, place)):
            return
        end = event.recorded_at + timedelta(minutes=self.minutes)
        if self.renews is None:
            change = Change.to(item, ttl_minutes=self.minutes, expires_at=end)
        elif item.id == self.renews and item.expires_at:
            change = Change.to(item, expires_at=max(item.expires_at, end))
        else:
            return
        yield change.moved(place, item.first_position)


class GraphItemDeleted(ItemEvent, type="graph.item_deleted"):
    """Takes an item out of a LangGraph store."""

    if_expired: bool = False
    """Set by a sweep, so that it spares an item which was put or renewed while it was under way."""

    def evolve(self, event: Stamp, state: State) -> Iterator[Change]:
        item = state.occupant(GraphItem, item_slot(self.namespace, self.name))
        if item and (not self.if_expired or has_expired(item, event.recorded_at)):
            yield Change.to(item, status=DELETED)


def has_expired(item: GraphItem, now: datetime) -> bool:
    return item.expires_at is not None and item.expires_at <= now


def renewal(item: GraphItem, now: datetime) -> GraphItemTimed | None:
    """The event that a read needs, if any, for the item to last its whole ttl from now."""
    if item.ttl_minutes is None or not has_expired(item, now + timedelta(minutes=item.ttl_minutes)):
        return None
    minutes = item.ttl_minutes * (1 + RENEWAL_MARGIN)
    return GraphItemTimed(namespace=item.namespace, name=item.name, renews=item.id, minutes=minutes)
