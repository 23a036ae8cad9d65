"""LangGraph's store. A batch does its reads first, and then its writes in one commit."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

from blackboard.board import Board
from blackboard.common.errors import Invalid
from blackboard.features.graphs.model import (
    GraphItem,
    GraphItemDeleted,
    GraphItemPut,
    GraphItemTimed,
)
from blackboard.features.graphs.queries.meanings import Recipe, Steps
from blackboard.features.graphs.verbs.items import ItemStorage
from blackboard.features.graphs.verbs.reads import Get, Namespaces, Read, Search, Write
from blackboard.features.graphs.verbs.sent_batches import batches_of

from . import checks
from .checks import json_object, name
from .embedding import Embedding
from .sweeper import Sweeper

_SWEEP_MINUTES = 5


class BlackboardStore(BaseStore):
    """Keeps a graph's long-term memory on a board: `builder.compile(store=BlackboardStore(b))`.

    Args:
        index: For search by meaning: `embed`, `dims` and `fields`, as in LangGraph's own stores.
        ttl: For expiry: `default_ttl` in minutes, `refresh_on_read` and `sweep_interval_minutes`.
    """

    supports_ttl = True

    def __init__(
        self, board: Board, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None
    ) -> None:
        self.ttl_config = checks.ttl_config(ttl)
        self.index_config = checks.index_config(index)
        self._storage = ItemStorage.of(board)
        self._embedding = Embedding(self.index_config)
        self.embeddings = self._embedding.model
        recipe = None
        if config := self.index_config:
            recipe = Recipe(self._embedding.name, config.get("dims"), config.get("fields") or ["$"])
        self._batches = batches_of(self._storage, recipe)
        self._sweeper = Sweeper(self.sweep_ttl, self._storage.is_closed)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return self._embedding.run(self._steps(list(ops)))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._embedding.arun(self._steps(list(ops)), self._storage.run_async)

    def sweep_ttl(self) -> int:
        """Delete the items that have expired, and give their number. Reads skip them anyway."""
        return self._batches.sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Sweep on a thread until stopped, or until the board is closed.

        The future is done once the thread has stopped. Cancelling it stops the thread.

        Args:
            sweep_interval_minutes: By default, as `ttl` says, or else 5.
        """
        given = checks.interval(sweep_interval_minutes)
        minutes = given or (self.ttl_config or {}).get("sweep_interval_minutes") or _SWEEP_MINUTES
        return self._sweeper.start(minutes * 60)

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """Stop the sweeper. False if it is still in a sweep after `timeout` seconds."""
        return self._sweeper.stop(timeout)

    def _steps(self, ops: Sequence[Op]) -> Steps[list[Result]]:
        reads = [_read(op) for op in ops if not isinstance(op, PutOp)]
        found = iter((yield from self._batches.run(reads, _writes(ops))))
        return [None if isinstance(op, PutOp) else _result(op, next(found)) for op in ops]


def _writes(ops: Sequence[Op]) -> list[Write]:
    """The events of the last put of each key."""
    puts = {(tuple(op.namespace), op.key): op for op in ops if isinstance(op, PutOp)}
    return [_events(op) for op in puts.values()]


def _events(op: PutOp) -> Write:
    namespace, key = [name("namespace", part) for part in op.namespace], name("key", op.key)
    if op.value is None:
        return [GraphItemDeleted(namespace=namespace, name=key)]
    searched = None if op.index is None else checks.paths("index", op.index or ())
    value = json_object("The value", op.value)
    put = GraphItemPut(namespace=namespace, name=key, value=value, searched=searched)
    if (minutes := checks.minutes("ttl", op.ttl)) is None:
        return [put]
    return [put, GraphItemTimed(namespace=namespace, name=key, minutes=minutes)]


def _read(op: Op) -> Read:
    if isinstance(op, GetOp):
        return Get(tuple(op.namespace), str(op.key), bool(op.refresh_ttl))
    if not isinstance(op, SearchOp | ListNamespacesOp):
        raise Invalid(
            f"A store cannot do a {type(op).__name__}.", "Use one of LangGraph's four ops."
        )
    if min(op.offset, op.limit) < 0:
        raise Invalid("`offset` and `limit` cannot be negative.", "Give 0 or more.")
    if isinstance(op, ListNamespacesOp):
        rules = [(each.match_type, tuple(each.path)) for each in op.match_conditions or ()]
        return Namespaces(rules, op.max_depth, op.offset, op.limit)
    prefix, filter = tuple(op.namespace_prefix), json_object("The filter", op.filter or {})
    return Search(prefix, filter, op.query, op.offset, op.limit, bool(op.refresh_ttl))


def _result(op: Op, found: Any) -> Any:
    if isinstance(op, SearchOp):
        return [SearchItem(**_fields(item), score=score) for item, score in found]
    return Item(**_fields(found)) if found and isinstance(op, GetOp) else found


def _fields(item: GraphItem) -> dict[str, Any]:
    return {
        "namespace": tuple(item.namespace),
        "key": item.name,
        "value": item.value,
        "created_at": item.created_at,
        "updated_at": item.recorded_at,
    }
