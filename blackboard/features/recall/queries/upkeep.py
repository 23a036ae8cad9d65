"""One replica's search index and vectors, and bringing them up to date."""

import logging
import sqlite3
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, finalize

from blackboard.common.errors import BlackboardError
from blackboard.features.recall.model.memories import meant
from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.sidecar import Sidecar
from blackboard.kernel.index.view import View

from . import embedders, search_index
from .embedders import Embedder
from .filters import add_functions
from .vectors import Vectors
from .word_vectors import Meaning

MAX_EMBEDDED_PER_RECALL = 32
"""A recall embeds new memories itself if there are at most this many. More are left to `embed`,
or to the `background` thread."""
STEP_CHARS, STEP_VECTORS = 500_000, 32
"""The size of a step of background work, for which a recall, a fork or an exit may have to wait."""
T = TypeVar("T")
_logger = logging.getLogger("blackboard.recall")


class SearchFiles:
    def __init__(self) -> None:
        self._file = Sidecar(
            search_index.NAME, search_index.SCHEMA, Path(__file__).parent, add_functions
        )
        self._vectors: Vectors | None = None
        self._chosen: Embedder | None = None

    @staticmethod
    def of(replica: Replica) -> "SearchFiles":
        if replica not in _FILES:
            finalize(replica, _FILES.setdefault(replica, SearchFiles())._file.close)
        return _FILES[replica]

    def reading(self, replica: Replica, view: View, work: Callable[[sqlite3.Connection], T]) -> T:
        def current(db: sqlite3.Connection) -> T:
            search_index.catch_up(db, view)
            return work(db)

        return self._file.use(replica, current)

    def embed(
        self, replica: Replica, view: View, embedder: Embedder | None, batch: int = 256
    ) -> Iterable[tuple[int, int]]:
        """Embed memories that have no vector. Yields each batch's size, and how many are left."""
        self._chosen = embedder or self._chosen
        vectors = self._store()
        while True:
            path = vectors.file.path(replica)
            first, texts, left = self._unembedded(replica, view, batch)
            if not texts:
                return
            vectors.add(replica, path, first, texts)
            yield len(texts), left

    def index_some(self, replica: Replica, view: View) -> bool:
        """Take one step of indexing, and say whether there is more to do."""
        return self._file.use(replica, lambda db: search_index.advance(db, view, STEP_CHARS))

    def indexed_through(self, replica: Replica) -> int:
        return self._file.use(replica, search_index.reached)

    def embed_some(self, replica: Replica, view: View) -> bool:
        """Take one step of embedding, if this host has vectors. Say whether there is more to do."""
        if not self._store().file.path(replica).exists():
            return False
        return any(left for _, left in islice(self.embed(replica, view, None, STEP_VECTORS), 1))

    def load(self, replica: Replica) -> None:
        """Load the model and the vectors, if this host has any, to spare a recall the wait."""
        if (vectors := self._store()).file.path(replica).exists():
            vectors.load(replica)

    def has_embedder(self) -> bool:
        return self._chosen is not None

    def _store(self) -> Vectors:
        embedder = self._chosen or embedders.configured()
        if self._vectors is None or self._vectors.embedder is not embedder:
            self._vectors = Vectors(embedder)
        return self._vectors

    def _unembedded(self, replica: Replica, view: View, most: int) -> tuple[int, list[str], int]:
        """The first number without a vector, the texts from there on, and how many more follow."""
        first = self._store().count(replica, self._file.use(replica, search_index.numbering)) + 1

        def unembedded(db: sqlite3.Connection) -> tuple[list[Any], int]:
            sql = "SELECT kind, origin, position FROM memories WHERE number >= ? ORDER BY number"
            rows = db.execute(f"{sql} LIMIT {most}", [first]).fetchall()
            total = db.execute("SELECT coalesce(max(number), 0) FROM memories").fetchone()[0]
            return rows, total - first + 1 - len(rows)

        rows, left = self.reading(replica, view, unembedded)
        records = [
            kind and view.at(position).record_at(KINDS[kind], origin)
            for kind, origin, position in rows
        ]
        return first, [meant(each._KIND, vars(each)) if each else "" for each in records], left

    def meaning(self, replica: Replica, view: View, query: str) -> Meaning | None:
        """The query's meaning. Until `embed` has run, it is None and no model is loaded."""
        vectors = self._store()
        if not (path := vectors.file.path(replica)).exists():
            return None
        try:
            first, texts, left = self._unembedded(replica, view, MAX_EMBEDDED_PER_RECALL)
            if texts and not left:
                vectors.add(replica, path, first, texts)
            return vectors.meaning(replica, query)
        except (BlackboardError, ImportError) as error:
            _logger.warning("Recalling by words alone. %s", error)
            return None


_FILES: WeakKeyDictionary[Replica, SearchFiles] = WeakKeyDictionary()
