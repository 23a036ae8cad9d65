"""The working index's SQLite file.

Invariant: the rows reflect the log up to the saved progress and nothing past it, since rows and
progress commit together. No write waits for the file to be synced, and deleting it is always safe.
"""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar
from zlib import crc32

import msgspec

from blackboard.common import forks
from blackboard.common.errors import BlackboardError, Corrupt, Invalid, Unavailable
from blackboard.kernel.model.patterns import matches
from blackboard.log import disk
from blackboard.log.database import BUSY_SECONDS, Database, Remembered, reading
from blackboard.log.frames import FIRST_DIGEST

from . import inserts

OPEN = 2**62
"""The `valid_to` of a version that nothing has replaced."""
BRIEF = 1000
"""A version that lasted this many positions or more is also indexed by its lifetime."""
IS_LONG = f"valid_to != {OPEN} AND valid_to - valid_from >= {BRIEF}"
LIFETIME_DIGITS = "length(valid_to - valid_from)"
IN_OWN_SLOT = "kind IN ('join', 'run') AND slot IS NOT NULL"
"""What `versions_by_end` holds. Its queries repeat this test.

It uses IN because, with `=`, SQLite would plan every query that has `kind = ?` afresh at each call.
"""
WHOLE, ERASED, MISSING = 0, 1, 2
"""What became of an event's content."""
COMMONEST_TYPE = "observation.recorded"
"""The type that the index of types leaves out, to keep the commonest write cheap."""
T = TypeVar("T")

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS progress (one INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER);
CREATE TABLE IF NOT EXISTS commits (
    last INTEGER PRIMARY KEY, first INTEGER, sequence INTEGER, time INTEGER, digest BLOB,
    author TEXT, key TEXT, run TEXT, idempotency_key TEXT, fingerprint TEXT,
    cause TEXT, depth INTEGER, root TEXT, trace TEXT);
CREATE UNIQUE INDEX IF NOT EXISTS commits_by_key ON commits (author, idempotency_key);
CREATE INDEX IF NOT EXISTS commits_by_root ON commits (root) WHERE root IS NOT NULL;
CREATE INDEX IF NOT EXISTS commits_by_run ON commits (run) WHERE run IS NOT NULL;
CREATE TABLE IF NOT EXISTS events (
    position INTEGER PRIMARY KEY, last INTEGER, id TEXT, type TEXT, topic TEXT,
    bookkeeping INTEGER, readable INTEGER, fate INTEGER, shown INTEGER, checksum INTEGER,
    version INTEGER, facts BLOB, content BLOB);
CREATE INDEX IF NOT EXISTS events_by_id ON events (id);
CREATE INDEX IF NOT EXISTS events_by_topic ON events (topic) WHERE NOT bookkeeping;
CREATE INDEX IF NOT EXISTS events_by_type ON events (type) WHERE type != '{COMMONEST_TYPE}';
CREATE INDEX IF NOT EXISTS events_in_trouble ON events (position)
    WHERE fate = {MISSING} OR NOT readable;
CREATE TABLE IF NOT EXISTS versions (
    kind TEXT, valid_from INTEGER, origin INTEGER, valid_to INTEGER, replaces INTEGER,
    slot TEXT, rank REAL, changes BLOB, checksum INTEGER, filing INTEGER,
    PRIMARY KEY (kind, valid_from, origin)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS versions_by_origin ON versions (origin, kind, valid_from);
CREATE INDEX IF NOT EXISTS versions_by_slot ON versions (kind, slot, valid_to, rank, origin)
    WHERE slot IS NOT NULL;
-- Each join and run has a slot of its own, so the index above cannot find the unfinished ones.
CREATE INDEX IF NOT EXISTS versions_by_end ON versions (kind, valid_to, rank)
    WHERE {IN_OWN_SLOT};
-- These two serve the past, as lifetimes.py explains. Few writes add to them.
CREATE INDEX IF NOT EXISTS long_versions_by_slot
    ON versions (kind, slot, {LIFETIME_DIGITS}, valid_to) WHERE {IS_LONG} AND slot IS NOT NULL;
CREATE INDEX IF NOT EXISTS long_versions_by_end ON versions (kind, {LIFETIME_DIGITS}, valid_to)
    WHERE {IS_LONG} AND {IN_OWN_SLOT};
CREATE TABLE IF NOT EXISTS links (
    origin INTEGER, relation TEXT, target TEXT, author TEXT,
    PRIMARY KEY (origin, relation, target)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS links_by_target ON links (relation, target, origin);
CREATE INDEX IF NOT EXISTS links_by_author ON links (author, origin) WHERE author IS NOT NULL;
CREATE TABLE IF NOT EXISTS streams (
    name TEXT PRIMARY KEY, head TEXT, unreadable INTEGER, position INTEGER, checksum INTEGER,
    kind TEXT, valid_from INTEGER, origin INTEGER, slot TEXT, extended INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS used_keys (bucket INTEGER PRIMARY KEY, hashes BLOB);
CREATE TABLE IF NOT EXISTS lanes (lane TEXT PRIMARY KEY, sequence INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS set_aside (
    sequence INTEGER, line INTEGER, position INTEGER, time INTEGER, author TEXT, reason TEXT,
    PRIMARY KEY (sequence, line));
"""


class Progress(msgspec.Struct, array_like=True):
    """How far the fold has come."""

    sequence: int = 0
    stamp: int = 0
    """The time on the last entry, as the log gave it. It tells this log from a different one."""
    position: int = 0
    time: int = 0
    digest: bytes = FIRST_DIGEST
    board: str = ""
    phase: Literal["empty", "copying", "live"] = "empty"
    access_at: int = 0
    """The position of the last event about access."""
    advanced_at: int = 0
    """The last position of a commit that advanced a stream."""
    erased_at: int = 0
    """The position of the last erasure."""
    purged_at: int = 0
    """The last erasure or trim whose content has left this host's files."""
    shown: int = 0
    """How many events are not bookkeeping.

    Each event's row holds this too, so counting needs no scan.
    """
    vacuumed_at: int = 0
    """The last erasure or trim since which this index has been written afresh."""
    trims: int = 0
    """How many trims the log holds. A commit counts only if its writer had seen them all."""
    fence: int = 0
    """The sequence of the last trim's marker."""
    floor: int = 0
    """Through this position, the index holds only what a trim has kept."""
    trimmed_at: int = 0
    """The position of the last trim that took rows out of this index."""

    @property
    def swept_at(self) -> int:
        """The last erasure or trim. Whatever was derived from the index before it is stale."""
        return max(self.erased_at, self.trimmed_at)


_TRIMMED = b"\xc1"
"""A prefix for a trimmed board's progress, which makes it invalid MessagePack.

The first release then ignores this index, and asks for an upgrade. If it could read the progress,
it would report the cut log as lost.
"""


class Damaged(Corrupt):
    """The index's file is not usable. It must be made again."""


_decode_progress = msgspec.msgpack.Decoder(Progress).decode


class Tables:
    """One connection, shared by threads under `mutex`."""

    def __init__(self, path: Path) -> None:
        self.path, self._name, self._folder = path, str(path), str(path.parent)
        self.mutex = forks.mutex()
        self._database: Database | None = None
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._writing = False
        self._progress = Remembered[bytes]()
        self._saving: bytes | None = None
        """The progress that the open transaction has saved."""

    def open(self, *, afresh: bool = False) -> None:
        """Connect. With `afresh`, first delete the file, unless someone has replaced it already."""
        with self.mutex:
            moved = self._db is not None and self.has_moved()
            self.close()
            self._progress = Remembered()
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if (afresh and not moved) or not self.path.exists():
                    for suffix in ("-wal", "-shm", ""):
                        Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                self._database = Database(self.path, self.mutex, "rwc")
                self._db = db = self._database.connection
                self._inode = self._database.identity[1]
                db.create_function("matches", 2, matches, deterministic=True)
                db.executescript(
                    "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000;"
                    # A checkpoint stalls its writer, so under one write in 100 makes one.
                    "PRAGMA wal_autocheckpoint = 5000; PRAGMA journal_size_limit = 25165824;"
                )
                if not db.execute(
                    "SELECT 1 FROM sqlite_master WHERE name = 'set_aside'"
                ).fetchall():
                    db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")
            except (sqlite3.Error, OSError) as error:
                raise self._translated(error) from error

    def replace_with(self, file: Path) -> None:
        """Put a whole, closed index in this one's place. Other processes see that it has moved."""
        with self.mutex:
            # If another process has swept the file away, this fails while the old index is whole.
            file = file.replace(self.path.with_name(f"next-{self.path.name}"))
            self.close()
            for suffix in ("-wal", "-shm"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            file.replace(self.path)
            self.open()

    def has_moved(self) -> bool:
        try:
            return os.stat(self._name).st_ino != self._inode  # noqa: PTH116  on every call
        except OSError:
            return True

    def query(self, sql: str, args: Sequence[Any] = (), most_bytes: int = 0) -> list[Any]:
        """Run a statement and give its rows.

        With `most_bytes`, the first column must be each row's size. It is dropped, and reading
        stops once the sizes reach that total.
        """
        with self.mutex:
            try:
                cursor = self._connection().execute(sql, args)
                if not most_bytes:
                    return cursor.fetchall()
                rows = []
                with closing(cursor):  # an open one would hide later commits from this connection
                    for row in cursor:
                        rows.append(row[1:])
                        if (most_bytes := most_bytes - row[0]) <= 0:
                            break
                return rows
            except sqlite3.Error as error:
                raise self._translated(error) from error

    def insert(self, table: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.mutex:
            try:
                inserts.insert(self._connection(), table, rows)
            except sqlite3.Error as error:
                raise self._translated(error) from error

    def atomically(self, work: Callable[[], T]) -> T:
        """Run `work` in one transaction, as the only writer."""
        with self.mutex:
            try:
                with disk.locked(self._folder, BUSY_SECONDS):
                    (self._database or _refuse()).check()
                    return self._in_transaction(work)
            except (sqlite3.Error, OSError) as error:
                raise self._translated(error) from error

    def _in_transaction(self, work: Callable[[], T]) -> T:
        db = self._connection()
        try:
            self._writing = True
            db.execute("BEGIN IMMEDIATE")
            result = work()
            saving = self._saving
            is_moving = saving and self._progress.at(self._stamp()) not in (None, saving)
            db.execute("COMMIT")
            if saving and is_moving:  # SQLite writes nothing for a row that stays the same
                self._progress.advance(self._stamp(), saving)
            return result
        finally:
            self._writing, self._saving = False, None
            if db.in_transaction:
                db.rollback()

    def progress(self) -> Progress:
        with self.mutex:
            stamp = self._stamp()
            if not (body := self._saving or self._progress.at(stamp)):
                if not (rows := self.query("SELECT CAST(body AS BLOB), checksum FROM progress")):
                    return Progress()
                [(body, checksum)] = rows
                if crc32(body) != checksum:
                    raise altered()
                self._progress.keep(stamp, body)
        return _decode_progress(body.removeprefix(_TRIMMED))

    def save(self, progress: Progress) -> None:
        body = (_TRIMMED if progress.trims else b"") + msgspec.msgpack.encode(progress)
        with self.mutex:
            self.query("REPLACE INTO progress VALUES (1, ?, ?)", [body, crc32(body)])
            self._saving = body if self._writing else None

    def vacuum(self) -> None:
        self._use(Database.vacuum)

    def empty_wal(self, patience: float = 0) -> bool:
        """Give back the write-ahead log's room. False if a reader still needs it."""
        return self._use(lambda database: database.empty_wal(patience))

    def close(self) -> None:
        with self.mutex:
            if self._database is not None:
                self._database.close()
                self._database = self._db = None

    def _use(self, work: Callable[[Database], T]) -> T:
        with self.mutex:
            try:
                return work(self._database or _refuse())
            except (sqlite3.Error, OSError) as error:
                raise self._translated(error) from error

    def _stamp(self) -> bytes:
        """The database's `stamp`. It is empty in a read transaction, which misses later commits."""
        database = self._database or _refuse()
        if self._writing or not (database.is_dropped or database.connection.in_transaction):
            return database.stamp()
        return b""

    def _connection(self) -> sqlite3.Connection:
        database = self._database or _refuse()
        if self._writing or database.is_readable():  # a transaction was checked when it began
            return database.connection
        # A forked child has closed what it inherited, but may go on reading an inherited page.
        if database.is_dropped and not self.has_moved():
            self.open()
            return self._connection()
        database.check_memory()
        return database.connection

    def _translated(self, error: Exception) -> BlackboardError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_MISUSE) & 0xFF
        busy = code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
        if busy or isinstance(error, TimeoutError):
            return Unavailable(
                f"Another process has held {self.path} for {BUSY_SECONDS} seconds.",
                "If it is stopped, resume or end it, and try again.",
            )
        unusable = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if (
            unusable
            or isinstance(error, FileNotFoundError)
            or "no such" in str(error)
            or "Could not decode" in str(error)
        ):
            return Damaged(f"The index at {self.path} is damaged.", "Run `blackboard rebuild`.")
        if code == sqlite3.SQLITE_FULL:
            return Unavailable(
                f"The disk that holds the index at {self.path} is full.",
                f"Free some space. Deleting {self.path.parent} is safe, and may free enough.",
            )
        return Unavailable(
            f"Cannot use the index at {self.path}: {getattr(error, 'strerror', None) or error}.",
            "Check that its folder is writable and that the disk has room.",
        )


def progress_of(index: Path) -> Progress | None:
    """How far an index of any revision had come, if it can still say."""
    with suppress(OSError, sqlite3.Error, msgspec.DecodeError, TypeError), reading(index) as db:
        for (body,) in db.execute("SELECT body FROM progress"):
            return _decode_progress(body.removeprefix(_TRIMMED))
    return None


def altered() -> Damaged:
    return Damaged("A row of the index is missing or altered.", "Run `blackboard rebuild`.")


def _refuse() -> NoReturn:
    raise closed()


def closed() -> Invalid:
    return Invalid("This board is closed.", "Open it again, or read lists before closing it.")
