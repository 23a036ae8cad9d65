"""The memories' vectors. Each model has its own file, so that two models' vectors never mix."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from blackboard.common.errors import BlackboardError, Invalid
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.sidecar import Sidecar, transaction

from . import search_index
from .embedders import Embedded, Embedder, embed_with_words
from .word_vectors import Meaning, checked, signs

_SCHEMA = """
CREATE TABLE IF NOT EXISTS vectors (first INTEGER PRIMARY KEY, last INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS word_vectors (number INTEGER PRIMARY KEY, signs BLOB);
"""
_LISTED = "number IN (SELECT value FROM json_each(?))"


class Vectors:
    """One model's vectors, in the memories' order: row `n` of the matrix is memory `n + 1`."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        name = f"vectors-{sha256(f'{search_index.NAME} {embedder.name}'.encode()).hexdigest()[:16]}"
        self.file = Sidecar(name, _SCHEMA, Path(__file__).parent, lambda db: self._forget())
        self._numbering = 0
        self._forget()

    def count(self, replica: Replica, numbering: int) -> int:
        """Count the vectors, after deleting any made for an index with another numbering."""

        def fitting(db: sqlite3.Connection) -> int:
            if search_index.numbering(db) != numbering:
                with transaction(db):
                    db.execute("DELETE FROM vectors")
                    db.execute("DELETE FROM word_vectors")
                    db.execute(f"PRAGMA user_version = {numbering}")
            if self._numbering != numbering:
                self._numbering = numbering
                self._forget()
            return _count(db)

        return self.file.use(replica, fitting)

    def add(self, replica: Replica, path: Path, first: int, texts: Sequence[str]) -> None:
        """Embed the memories numbered from `first`, unless another process has just done so.

        `path` is where the file was before the texts were read. If it has moved, nothing is stored.
        """
        matrix, embedded = self._embedded(texts)
        data = matrix.tobytes()
        words = [(first + at, signs(each)) for at, each in enumerate(embedded) if each.words]

        def store(db: sqlite3.Connection) -> None:
            size = "SELECT length(data) / (last - first + 1) FROM vectors WHERE first = 1"
            if db.execute(size).fetchone() not in (None, (len(data) // len(texts),)):
                raise self._faulty("its vectors have changed width")
            if self.file.path(replica) != path:  # a text may have been erased since
                return
            with transaction(db):
                if first == _count(db) + 1:
                    last = first + len(texts) - 1
                    db.execute("INSERT INTO vectors VALUES (?, ?, ?)", (first, last, data))
                    db.executemany("INSERT INTO word_vectors VALUES (?, ?)", words)

        self.file.use(replica, store)

    def meaning(self, replica: Replica, query: str) -> Meaning:
        matrix = self.file.use(replica, self._loaded)
        [vector], [embedded] = self._embedded([query])
        if len(matrix) and matrix.shape[1] != len(vector):
            raise self._faulty("its vectors have changed width")
        cosines = matrix @ vector if len(matrix) else vector[:0]
        return Meaning(cosines, embedded, partial(self._signs, replica, len(vector)))

    def _signs(self, replica: Replica, width: int, numbers: Sequence[int]) -> dict[int, bytes]:
        def read(db: sqlite3.Connection) -> dict[int, bytes]:
            rows = db.execute(f"SELECT * FROM word_vectors WHERE {_LISTED}", [json.dumps(numbers)])
            return {number: checked(stored, width) for number, stored in rows}

        return self.file.use(replica, read)

    def load(self, replica: Replica) -> None:
        if not self._filled:
            self._embedded([""])
        self.file.use(replica, self._loaded)

    def _forget(self) -> None:
        self._matrix: Any = ()
        self._filled = 0

    def _loaded(self, db: sqlite3.Connection) -> Any:
        import numpy

        total = _count(db)
        sql = "SELECT first, last, data FROM vectors WHERE first > ? AND last <= ? ORDER BY first"
        for first, last, data in db.execute(sql, (self._filled, total)):
            try:
                rows = numpy.frombuffer(data, numpy.float32).reshape(last - first + 1, -1)
            except (TypeError, ValueError) as error:
                raise sqlite3.DatabaseError("the vectors are damaged") from error
            if len(self._matrix) < total:
                grown = numpy.empty((total + total // 8, rows.shape[1]), numpy.float32)
                with suppress(ValueError):  # nothing to keep
                    grown[: self._filled] = self._matrix[: self._filled]
                self._matrix = grown
            self._matrix[first - 1 : last], self._filled = rows, last
        return self._matrix[: self._filled]

    def _embedded(self, texts: Sequence[str]) -> tuple[Any, list[Embedded]]:
        """The texts' vectors as unit rows of a matrix, and all that the model gave."""
        import numpy

        try:
            embedded = embed_with_words(self.embedder, texts)
            vectors = numpy.asarray([each.vector for each in embedded], numpy.float32)
        except BlackboardError:
            raise
        except Exception as error:
            raise self._faulty(f"{type(error).__name__}: {error}") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not numpy.isfinite(vectors).all():
            raise self._faulty("it did not give one finite vector for each text")
        lengths = numpy.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / numpy.maximum(lengths, 1e-12), embedded

    def _faulty(self, how: str) -> Invalid:
        return Invalid(
            f"The embedder {self.embedder.name} failed: {how}.",
            "Nothing is lost, and recall goes on by words. A changed model needs a new name.",
        )


def blank(db: sqlite3.Connection, numbers: Iterable[int], most: int) -> None:
    """Zero these memories' vectors, and drop those numbered past `most`."""
    db.execute("DELETE FROM vectors WHERE last > ?", [most])
    db.execute("DELETE FROM word_vectors WHERE number > ?", [_count(db)])
    holding = "SELECT first, last, data FROM vectors WHERE first <= ? ORDER BY first DESC LIMIT 1"
    for number in numbers:
        db.execute("DELETE FROM word_vectors WHERE number = ?", [number])
        for first, last, data in db.execute(holding, [number]).fetchall():
            if number <= last:
                size = len(data) // (last - first + 1)
                at = (number - first) * size
                blanked = data[:at] + bytes(size) + data[at + size :]
                db.execute("UPDATE vectors SET data = ? WHERE first = ?", (blanked, first))


def close_up(db: sqlite3.Connection, staying: Sequence[int]) -> None:
    """Keep only the vectors of these memories, which are in order, and number them from 1."""
    for first, last in db.execute("SELECT first, last FROM vectors ORDER BY first").fetchall():
        [(data,)] = db.execute("DELETE FROM vectors WHERE first = ? RETURNING data", [first])
        start, end = bisect_left(staying, first), bisect_left(staying, last + 1)
        size = len(data) // (last - first + 1)
        if kept := [data[(n - first) * size : (n - first + 1) * size] for n in staying[start:end]]:
            db.execute("INSERT INTO vectors VALUES (?, ?, ?)", (start + 1, end, b"".join(kept)))
    db.execute(f"DELETE FROM word_vectors WHERE NOT {_LISTED}", [json.dumps(staying)])
    db.executemany("UPDATE word_vectors SET number = ? WHERE number = ?", enumerate(staying, 1))


def _count(db: sqlite3.Connection) -> int:
    found = db.execute("SELECT last FROM vectors ORDER BY first DESC LIMIT 1").fetchone()
    return int(found[0]) if found else 0
