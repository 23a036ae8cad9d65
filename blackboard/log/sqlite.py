"""The embedded log: one SQLite file that any number of processes share, synced before a reply.

`log.db` appears whole, by rename, so a file of that name that is not a log is damage and is never
written over. No read transaction outlives a call, so a slow reader holds nobody up.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING

from blackboard.log import checks, disk
from blackboard.log.blobs import FolderBlobs
from blackboard.log.contract import FREE_LANE, MAX_ENTRY_BYTES, Entry, Head
from blackboard.log.nudge import Waiters
from blackboard.model.errors import BlackboardError, Unavailable

if TYPE_CHECKING:
    from blackboard.log.recorder import Recorder

LOCK_SECONDS = 30
_PAGE_BYTES = 4_000_000
_PAGE_ENTRIES = 1000

_HEAD = """
SELECT instance, stored_events.rowid, topic FROM log
LEFT JOIN stored_events ON stored_events.rowid = (SELECT max(rowid) FROM stored_events)
"""
_PAGE = f"""
SELECT rowid, CAST(topic AS INTEGER), originator_id, CAST(state AS BLOB) FROM stored_events
WHERE rowid > ? AND rowid <= ? ORDER BY rowid LIMIT {_PAGE_ENTRIES}
"""


class SQLiteLog:
    remote = False
    max_bytes = MAX_ENTRY_BYTES

    def __init__(
        self, folder: Path, *, create: bool, clock: Callable[[], int] | None = None
    ) -> None:
        self.location = str(folder)
        self.blobs = FolderBlobs(folder / "blobs")
        self._clock = clock or _microseconds
        self._waiters = Waiters(folder / "waiters")
        self._reading, self._writing = Lock(), Lock()
        self._closed = False
        file = folder / "log.db"
        self._file = str(file)
        with disk.explained(folder), ExitStack() as undo:
            if create and not file.exists():
                _create(file)
            try:
                self._identity = file.stat()
            except FileNotFoundError:
                raise checks.absent(self.location) from None
            self._reader = undo.enter_context(closing(_connect(file)))
            self._writer = undo.enter_context(closing(_connect(file)))
            row = self._reader.execute(_HEAD).fetchone()
            if row is None:
                raise checks.replaced(self.location)
            self.instance: str = row[0]
            undo.pop_all()

    def head(self) -> Head:
        try:
            with self._reading:
                self._check()
                row = self._reader.execute(_HEAD).fetchone()
        except disk.FAULTS as error:
            raise disk.explain(error, self.location) from error
        if row is None or row[0] != self.instance:
            raise checks.replaced(self.location)
        return Head(row[1] or 0, int(row[2] or 0))

    def now(self) -> int:
        return self._clock()

    def read(self, after: int, through: int) -> Iterator[Entry]:
        while after < through:
            page = self._page(after, through)
            if not page:
                raise checks.gap(self.location, after + 1)
            for entry in page:
                after += 1
                if entry.sequence != after:
                    raise checks.gap(self.location, after)
                yield entry

    def read_lane(self, lane: str) -> Iterator[Entry]:
        with disk.explained(self.location), self._reading:
            self._check()
            sql = "SELECT rowid FROM stored_events WHERE originator_id = ? ORDER BY 1"
            sequences = self._reader.execute(sql, (lane,)).fetchall()
        for (sequence,) in sequences:
            yield from self.read(sequence - 1, sequence)

    def append(self, data: bytes, lane: str = FREE_LANE, expected: int | None = None) -> Entry:
        checks.check_append(data, lane, expected, self.max_bytes)
        try:
            with self._writing:
                self._check()
                entry = self._recorder.append(data, lane, expected, self._clock)
        except disk.FAULTS as error:
            raise disk.explain(error, self.location) from error
        self._waiters.nudge_all()
        return entry

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        with disk.explained(self.location), self._writing:
            self._check()
            with self._writer as writer:
                writer.execute("BEGIN IMMEDIATE")
                for sequence, data in entries.items():
                    update = "UPDATE stored_events SET state = ? WHERE rowid = ?"
                    if not writer.execute(update, (data, sequence)).rowcount:
                        raise checks.gap(self.location, sequence)
            # secure_delete misses the copies that moving rows between pages leaves behind.
            writer.execute("VACUUM")
            self._empty_wal()
        return True

    def wait(self, after: int, timeout: float, interrupt: Event | None = None) -> None:
        def ready() -> bool:
            return (interrupt is not None and interrupt.is_set()) or self.head().sequence > after

        try:
            with disk.explained(self.location):
                self._waiters.wait(ready, timeout)
        except BlackboardError:
            if not self._closed:
                raise

    def nudge(self) -> None:
        self._waiters.nudge_own()

    def close(self) -> None:
        with self._writing, self._reading:
            self._closed = True
            self._reader.close()
            self._writer.close()
        self._waiters.close()

    @cached_property
    def _recorder(self) -> "Recorder":
        """Loaded by the first write, so that a command that only reads starts sooner."""
        from blackboard.log.recorder import Recorder

        return Recorder(self._writer)

    def _check(self) -> None:
        """SQLite would go on using a deleted file, and acknowledge writes that nobody can read."""
        if self._closed:
            raise checks.closed(self.location)
        try:
            same = os.path.samestat(os.stat(self._file), self._identity)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            same = False
        if not same:
            raise checks.replaced(self.location)

    def _page(self, after: int, through: int) -> list[Entry]:
        page, size = [], 0
        with disk.explained(self.location), self._reading:
            self._check()
            with closing(self._reader.execute(_PAGE, (after, through))) as rows:
                for row in rows:
                    page.append(Entry._make(row))
                    size += len(row[3])
                    if size >= _PAGE_BYTES:
                        break
        return page

    def _empty_wal(self) -> None:
        # SQLite waits for readers and writers here, but not for another checkpoint.
        deadline = time.monotonic() + LOCK_SECONDS
        while self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Old content is still on disk in {self.location}: a reader holds it.",
                    "End that process's transaction and erase again.",
                )
            time.sleep(0.01)


def _microseconds() -> int:
    return time.time_ns() // 1000


def _connect(file: Path, mode: str = "rw") -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{file.absolute().as_uri()}?mode={mode}",
        uri=True,
        timeout=LOCK_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _create(file: Path) -> None:
    from blackboard.log.recorder import Recorder

    folder, draft = file.parent, file.with_name("log.draft")
    if disk.make_folder(folder):
        (folder / ".gitignore").write_text("*\n")
    with disk.opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if file.exists():
            return
        # SQLite would replay a WAL left by an earlier log into the new one.
        for leftover in (*folder.glob("log.draft*"), Path(f"{file}-wal"), Path(f"{file}-shm")):
            leftover.unlink(missing_ok=True)
        with closing(_connect(draft, "rwc")) as connection:
            connection.execute("BEGIN")
            Recorder(connection).create_table()
            connection.execute("CREATE TABLE log (instance TEXT NOT NULL)")
            connection.execute("INSERT INTO log VALUES (?)", (os.urandom(16).hex(),))
            connection.execute("COMMIT")
            connection.execute("PRAGMA journal_mode = WAL")
        (folder / "blobs").mkdir(exist_ok=True)
        draft.rename(file)
        os.fsync(descriptor)
