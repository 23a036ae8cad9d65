"""The vectors of a store's items, in a SQLite file on this host. Deleting it is always safe.

A vector is filed under its model and its text's digest, and stays while some item uses that text.
The file lies outside the index's folder, which every erasure empties: vectors may cost money, and
pruning a thread is an erasure. So `tidy` removes just those of the items that are gone.

Invariant: no item in `uses` was gone by the position in `tidied`.
"""

import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from blackboard.common import forks
from blackboard.common.errors import Unavailable
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.sidecar import transaction
from blackboard.kernel.index.view import View
from blackboard.log.database import READER_SECONDS, Database
from blackboard.log.disk import FAULTS

from . import item_positions

if TYPE_CHECKING:
    from blackboard.kernel.write.session import Session

T = TypeVar("T")
Heirs = Callable[[View, Sequence[int]], Mapping[int, Sequence[str]]]
"""Takes items that are gone, and gives those that replaced them, with their texts' digests."""

_SCHEMA = """
PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608;
CREATE TABLE IF NOT EXISTS tidied (one INTEGER PRIMARY KEY, position INTEGER);
CREATE TABLE IF NOT EXISTS models (model TEXT PRIMARY KEY, name TEXT, sample BLOB);
CREATE TABLE IF NOT EXISTS vectors (digest TEXT, model TEXT, data BLOB, UNIQUE (digest, model));
CREATE TABLE IF NOT EXISTS uses (
    item INTEGER, recipe TEXT, digest TEXT, PRIMARY KEY (item, recipe, digest)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS uses_by_digest ON uses (digest);
"""
_NO_TEXT = ""
"""The digest that notes an item with nothing to embed."""
_INHERITED = ""
"""The recipe under which an item holds on to its last version's vectors until it is searched."""
_AMONG = "IN (SELECT value FROM json_each(?1))"
_logger = logging.getLogger("blackboard.langgraph")


class VectorFile:
    """A *recipe* names a model together with the fields that it embeds."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._path = replica.folder.with_suffix(".vectors") / f"{replica.progress.board}.db"
        self._mutex = forks.mutex()
        self._database: Database | None = None
        self._erased_at = 0

    def has_missed_an_erasure(self) -> bool:
        return self._replica.progress.erased_at > self._erased_at

    def model(
        self, name: str, sample: bytes, new: str, agrees: Callable[[bytes], bool], register: bool
    ) -> str:
        """The id of the model with this name whose sample vector agrees, or else the id `new`."""

        def find(db: sqlite3.Connection) -> str:
            known = db.execute("SELECT model, sample FROM models WHERE name = ?", [name]).fetchall()
            for model, theirs in known:
                if agrees(theirs):
                    return str(model)
            if register:
                db.execute("REPLACE INTO models VALUES (?, ?, ?)", (new, name, sample))
            return new

        return self._write(find)

    def of_texts(self, model: str, digests: Iterable[str]) -> dict[str, bytes]:
        sql = f"SELECT digest, data FROM vectors WHERE digest {_AMONG} AND model = ?2"
        args = json.dumps(list(digests)), model
        return self._use(lambda file: dict(file.connection.execute(sql, args)))

    def of_items(self, model: str, recipe: str, items: Sequence[int]) -> dict[int, bytes]:
        """Each item's vectors, end to end. Items that have not been added are left out."""
        sql = f"""SELECT item, data FROM uses
            LEFT JOIN vectors ON vectors.digest = uses.digest AND model = ?2
            WHERE item {_AMONG} AND recipe = ?3"""

        def read(file: Database) -> dict[int, bytes]:
            parts: dict[int, list[bytes]] = {}
            for item, data in file.connection.execute(sql, (json.dumps(items), model, recipe)):
                parts.setdefault(item, []).append(data or b"")
            return {item: b"".join(vectors) for item, vectors in parts.items()}

        return self._use(read)

    def add(
        self,
        model: str,
        recipe: str,
        items: Mapping[int, Sequence[str]],
        vectors: Mapping[str, bytes],
        seen_at: int,
    ) -> None:
        """Note the digests of items that were live at the position `seen_at`, and their vectors."""

        def insert(db: sqlite3.Connection) -> None:
            used = {digest for digests in items.values() for digest in digests}
            rows = [(digest, model, vectors[digest]) for digest in used]
            db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", rows)
            _note_uses(db, recipe, items)
            db.execute(
                "INSERT INTO tidied VALUES (1, ?1)"
                " ON CONFLICT (one) DO UPDATE SET position = min(position, ?1)",
                [seen_at],
            )

        self._write(insert)
        if self._replica.tables.progress().erased_at > seen_at:  # while the model was at work
            self._replica.current()
            self.tidy()

    def gone_since(self, position: int) -> tuple[list[int], View]:
        """The items deleted, replaced or erased since a position, and the board now."""
        progress = self._replica.progress
        view = self._replica.view(progress)
        erased = item_positions.erased(view) if progress.erased_at > position else []
        return [*item_positions.removed(view, position), *erased], view

    def tidy(self, heirs: Heirs | None = None) -> None:
        """Remove every model's vectors of the items that are gone."""

        def tidied(db: sqlite3.Connection) -> int:
            found = db.execute("SELECT position FROM tidied").fetchone()
            return int(found[0]) if found else self._replica.progress.position

        def remove(db: sqlite3.Connection) -> bool:
            since = tidied(db)
            gone, view = self.gone_since(since)
            sql = f"DELETE FROM uses WHERE item {_AMONG} RETURNING item, digest"
            freed = db.execute(sql, [json.dumps(gone)]).fetchall()
            if heirs and freed:
                _note_uses(db, _INHERITED, heirs(view, sorted({item for item, _ in freed})))
            trimmed = item_positions.trimmed(view, since, _items(db))
            freed += db.execute(sql, [json.dumps(trimmed)]).fetchall()
            db.execute(
                f"DELETE FROM vectors WHERE digest {_AMONG}"
                " AND NOT EXISTS (SELECT 1 FROM uses WHERE uses.digest = vectors.digest)",
                [json.dumps([digest for _, digest in freed])],
            )
            db.execute("UPDATE tidied SET position = max(position, ?)", [view.position])
            return self._replica.progress.erased_at > since

        progress = self._replica.progress
        is_behind = self._path.exists() and (
            self._use(lambda file: tidied(file.connection)) < progress.position
        )
        if is_behind and self._write(remove):
            self._use(lambda file: file.empty_wal(READER_SECONDS))
        self._erased_at = progress.erased_at

    def try_to_tidy(self, heirs: Heirs | None = None) -> None:
        """Tidy after a call that has done its work, and so must not fail. A failure is logged."""
        try:
            self.tidy(heirs)
        except Unavailable as error:
            _logger.warning("%s", error)

    def close(self) -> None:
        with self._mutex:
            if self._database:
                self._database.close()
            self._database = None

    def _write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def write(file: Database) -> T:
            with file.writing() as db, transaction(db):
                return work(db)

        return self._use(write)

    def _use(self, work: Callable[[Database], T]) -> T:
        """Run `work` on the file. If that is damaged, run it again on a new one."""
        with self._mutex:
            for _ in range(2):
                try:
                    return work(self._opened())
                except FAULTS as error:
                    trouble = error
                    self.close()
                    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        for suffix in ("-wal", "-shm", ""):
                            with suppress(OSError):
                                Path(f"{self._path}{suffix}").unlink()
        raise Unavailable(
            f"Cannot keep the store's vectors in {self._path}: {trouble}.",
            "Check that the folder is writable and that the disk has room.",
        )

    def _opened(self) -> Database:
        if self._database is None:
            self._path.parent.mkdir(exist_ok=True)
            self._database = Database(self._path, self._mutex, "rwc")
            self._database.connection.executescript(_SCHEMA)
        self._database.check()
        return self._database


def _items(db: sqlite3.Connection) -> Iterator[int]:
    yield from (item for (item,) in db.execute("SELECT DISTINCT item FROM uses"))


def _note_uses(db: sqlite3.Connection, recipe: str, items: Mapping[int, Sequence[str]]) -> None:
    rows = [(item, recipe, each) for item, used in items.items() for each in used or [_NO_TEXT]]
    db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?, ?)", rows)


def drop_erased(session: "Session") -> None:
    with closing(VectorFile(session.replica)) as file:
        file.tidy()
