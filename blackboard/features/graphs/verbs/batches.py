"""A store's batch: its reads first, and then its writes in one commit."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from langgraph.store.base import MatchCondition

from blackboard.features.graphs.model import GraphItem, GraphItemDeleted, GraphItemPut, slot
from blackboard.features.graphs.queries import item_positions
from blackboard.features.graphs.queries.items import Scored, StoredItems
from blackboard.features.graphs.queries.meanings import Meanings, Steps

from .items import ItemStorage
from .reads import Get, Namespaces, Read, Search, Writes


class Batches:
    """Runs batches on this host's replica. Without `meanings`, a search ranks by words."""

    def __init__(self, storage: ItemStorage, meanings: Meanings | None) -> None:
        self._storage, self._meanings = storage, meanings

    def run(self, reads: Sequence[Read], writes: Writes) -> Steps[list[Any]]:
        """Give the reads' results. The model is called first, so nothing is written if it fails."""
        storage, meanings = self._storage, self._meanings
        items = storage.read() if reads else None
        if meanings is None:
            results = self._apply(reads, items, {}, writes)
            # Another store on this host may have made vectors.
            needs_tidying = any(isinstance(first, GraphItemDeleted) for first, *_ in writes)
        else:
            ranked = {}
            for number, read in enumerate(reads):
                if items and isinstance(read, Search) and read.query:
                    search = meanings.search(items, read.namespace, read.filter, read.query)
                    ranked[number] = yield from search
            puts = [first for first, *_ in writes if isinstance(first, GraphItemPut)]
            vectors = yield from meanings.embed(puts)
            results, needs_tidying = self._apply(reads, items, ranked, writes), bool(writes)
            if puts:
                meanings.keep(storage.folded(), puts, vectors)
        if needs_tidying or storage.vectors.has_missed_an_erasure():
            self._tidy()
        return results

    def prepare(self, reads: Sequence[Read], positions: Sequence[int]) -> Steps[None]:
        """Embed the items at these positions, if a search among `reads` will rank them."""
        for read in reads:
            if self._meanings and positions and isinstance(read, Search):
                items = self._storage.read()
                ranked = item_positions.among(items.view, slot(*read.namespace), positions)
                yield from self._meanings.fill(items, ranked)

    def sweep(self) -> int:
        swept = self._storage.sweep()
        self._tidy()
        return swept

    def _apply(
        self,
        reads: Sequence[Read],
        items: StoredItems | None,
        ranked: Mapping[int, Iterable[Scored]],
        writes: Writes,
    ) -> list[Any]:
        """`ranked` holds the searches that were done by meaning, by their place in `reads`."""
        results = []
        if items:
            timed: list[GraphItem] = []
            for number, read in enumerate(reads):
                result, refreshed = _answer(items, read, ranked.get(number))
                results.append(result)
                timed += (item for item in refreshed if item.expires_at)
            if timed:
                self._storage.renew(timed, items.now)
        if writes:
            self._storage.write(writes)
        return results

    def _tidy(self) -> None:
        if self._meanings:
            self._meanings.tidy()
        else:
            self._storage.vectors.try_to_tidy()


def _answer(
    items: StoredItems, read: Read, ranked: Iterable[Scored] | None
) -> tuple[Any, list[GraphItem]]:
    """A read's result, and the items whose ttl it refreshes."""
    if isinstance(read, Get):
        item = items.get(read.namespace, read.key)
        return item, [item] if item and read.refresh else []
    if isinstance(read, Namespaces):
        rules = [MatchCondition(*rule) for rule in read.rules]
        return _page(items.namespaces(rules, read.max_depth), read), []
    if ranked is None:
        ranked = items.search(read.namespace, read.filter, read.query)
    page = _page(ranked, read)
    return page, [item for item, _ in page if read.refresh]


def _page(found: Iterable[Any], read: Search | Namespaces) -> list[Any]:
    start, end = (min(each, sys.maxsize) for each in (read.offset, read.offset + read.limit))
    return list(islice(found, start, end))
