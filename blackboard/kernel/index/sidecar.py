"""A SQLite file of derived data beside the index, which can vanish at any time.

Its folder is named for the last erasure or trim, so nothing older than that is ever read. If a slow
process writes to an old folder, the next process to connect deletes it. A feature's `salvages` copy
what may stay from the old folder to the new one.
"""

import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from blackboard.common import forks
from blackboard.common.errors import Unavailable
from blackboard.kernel.model.patterns import matches
from blackboard.log.database import BUSY_SECONDS, Database

from .purge import sidecars
from .replica import Replica
from .revision import revision_with

T = TypeVar("T")
_ATTEMPTS = 4


class Sidecar:
    def __init__(
        self, name: str, schema: str, code: Path, on_open: Callable[[sqlite3.Connection], object]
    ) -> None:
        """`code` is the folder of the modules that fill it. Any change there begins a new file."""
        self._code = code
        self._name, self._schema, self._on_open = name, schema, on_open
        self._mutex = forks.mutex()
        self._db: Database | None = None
        self._identity: tuple[Path, int] | None = None

    def path(self, replica: Replica) -> Path:
        folder = sidecars(replica.folder, replica.progress)
        return folder / f"{self._name}-{revision_with(self._code)}.db"

    def use(self, replica: Replica, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` on the file.

        If it is damaged, or an erasure comes, run it again on a new one.
        """
        trouble: object = "erasures keep overtaking it"
        with self._mutex:
            for _ in range(_ATTEMPTS):
                path = self.path(replica)
                try:
                    result = work(self._connected(path))
                except (sqlite3.Error, OSError) as error:
                    trouble = error
                    self.close()
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                        for suffix in ("", "-wal", "-shm"):
                            with suppress(OSError):
                                Path(f"{path}{suffix}").unlink()
                    continue
                if replica.tables.progress().swept_at == int(path.parent.name[:12]):
                    return result
                replica.current()
        raise Unavailable(
            f"Cannot keep the search index in {replica.folder}: {trouble}.",
            "Check that the folder is writable and that the disk has room.",
        )

    def close(self) -> None:
        with self._mutex:
            if self._db is not None:
                self._db.close()
            self._db = self._identity = None

    def _connected(self, path: Path) -> sqlite3.Connection:
        with suppress(FileNotFoundError):
            if self._db is not None and self._identity == (path, path.stat().st_ino):
                self._db.check()
                return self._db.connection
        self.close()
        for older in path.parents[1].glob("*"):
            if older.name[:12] < path.parent.name[:12]:
                shutil.rmtree(older, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = Database(path, self._mutex, "rwc")
        db = self._db.connection
        db.create_function("matches", 2, matches, deterministic=True)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -48000;"
            f"PRAGMA journal_size_limit = 8388608; {self._schema}"
        )
        self._identity = path, self._db.identity[1]
        self._on_open(db)
        return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def truncate_wal(db: sqlite3.Connection) -> None:
    """Give back the WAL's room on disk, unless that would mean waiting for another process."""
    with suppress(sqlite3.Error):
        try:
            db.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
