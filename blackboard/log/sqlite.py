"""The embedded log: one SQLite file that any number of processes share, synced before a reply.

`log.db` appears whole, by rename, so a file of that name that is not a log is damage and is never
written over. No read transaction outlives a call, so a slow reader holds nobody up.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event, RLock
from typing import TYPE_CHECKING

from blackboard.common import forks
from blackboard.common.checkout import BOARD_FOLDER
from blackboard.common.errors import BlackboardError, Unavailable
from blackboard.log import checks, disk, protection
from blackboard.log.blobs import FolderBlobs
from blackboard.log.clock import machine_time
from blackboard.log.contract import (
    FREE_LANE,
    MAX_ENTRY_BYTES,
    Append,
    Appended,
    Entry,
    Head,
    Stale,
    Start,
    entry_or_raise,
)
from blackboard.log.database import BUSY_SECONDS, READER_SECONDS, WHOLE_TABLE, Database, Remembered
from blackboard.log.nudge import Waiters

if TYPE_CHECKING:
    from blackboard.log.cuts import Marks
    from blackboard.log.recorder import Recorder

_SETTINGS = """
PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON;
PRAGMA secure_delete = ON;
"""
_PAGE_BYTES = 4_000_000
_PAGE_ENTRIES = 1000
_YIELD_SECONDS = 0.03
"""A pause in which the writers that wait for the folder's lock all try it again."""

_HEAD = """
SELECT instance, originator_version, topic FROM log
LEFT JOIN {0} ON {0}.rowid = (SELECT max(rowid) FROM {0})
"""
_PAGE = f"""
SELECT rowid, CAST(topic AS INTEGER), originator_id, CAST(state AS BLOB) FROM {{0}}
WHERE rowid > ? AND rowid <= ? AND +originator_version > 0 ORDER BY rowid LIMIT {_PAGE_ENTRIES}
"""


class SQLiteLog:
    remote = False
    max_bytes = MAX_ENTRY_BYTES

    def __init__(
        self, folder: Path, *, create: bool, clock: Callable[[], int] | None = None
    ) -> None:
        self.location = str(folder)
        self.blobs = FolderBlobs(folder / "blobs")
        self._clock = clock or machine_time
        self._waiters = Waiters(folder / "waiters")
        self._reading, self._writing = forks.mutex(), forks.mutex()
        self._recorder: Recorder | None = None
        self._closed = False
        self._head = Remembered[Head]()
        self._use(WHOLE_TABLE)
        file = folder / "log.db"
        self._file = str(file)
        with disk.explained(folder), ExitStack() as undo:
            if create and not file.exists():
                _create(file)
            try:
                self._identity = file.stat()
            except FileNotFoundError:
                raise checks.absent(self.location) from None
            self._for_reads = undo.enter_context(closing(_connect(file, self._reading)))
            self._for_writes = undo.enter_context(closing(_connect(file, self._writing)))
            self._reader, self._writer = self._for_reads.connection, self._for_writes.connection
            with self._reading:
                row = self._reader.execute(self._head_sql).fetchone()
            if row is None:
                raise checks.replaced(self.location)
            self.instance: str = row[0]
            protection.protect(folder)
            undo.pop_all()

    def head(self) -> Head:
        try:
            with self._reading:
                self._check()
                if head := self._head.at(stamp := self._for_reads.stamp()):
                    return head
                row = self._reader.execute(self._head_sql).fetchone()
                if row and (row[1] or 0) < 0:  # the front of a log that has been cut
                    self._marks()
                    row = self._reader.execute(self._head_sql).fetchone()
        except disk.FAULTS as error:
            raise disk.explain(error, self.location) from error
        if row is None or row[0] != self.instance:
            raise checks.replaced(self.location)
        self._head.keep(stamp, head := Head(row[1] or 0, int(row[2] or 0)))
        return head

    def now(self) -> int:
        return self._clock()

    def read(self, after: int, through: int) -> Iterator[Entry]:
        while after < through:
            page = self._page(after, through)
            if not page or page[0].sequence != after + 1:
                self._marks()  # after the first cut, entries are in another table
                page = self._page(after, through)
            if not page or page[0].sequence != after + 1:
                raise self._missing(after + 1)
            for entry in page:
                after += 1
                if entry.sequence != after:
                    raise checks.gap(self.location, after)
                yield entry

    def read_lane(self, lane: str) -> Iterator[Entry]:
        with disk.explained(self.location), self._reading, self._reader:
            self._check()
            self._reader.execute("BEGIN")
            sql = f"SELECT rowid FROM {self._marks().table} WHERE originator_id = ? ORDER BY 1"
            sequences = self._reader.execute(sql, (lane,)).fetchall()
        for (sequence,) in sequences:
            yield from self.read(sequence - 1, sequence)

    def append(self, data: bytes, lane: str = FREE_LANE, expected: int | None = None) -> Entry:
        append = Append(data, lane, expected)
        return entry_or_raise(checks.objection(append, self.max_bytes) or self._record([append])[0])

    def append_all(self, appends: Sequence[Append]) -> list[Appended]:
        objections = [checks.objection(each, self.max_bytes) for each in appends]
        fit = [each for each, objection in zip(appends, objections, strict=True) if not objection]
        try:
            recorded = iter(self._record(fit))
        except BlackboardError as error:
            return [objection or error for objection in objections]
        return [objection or next(recorded) for objection in objections]

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        with self._changing() as writer:
            update = f"UPDATE {self._marks().table} SET state = ? WHERE rowid = ?"
            for sequence, data in entries.items():
                if not writer.execute(update, (data, sequence)).rowcount:
                    raise self._missing(sequence)
        return self._leave_no_trace()

    def start(self) -> Start:
        marks = self._marks()
        return Start(marks.start, marks.note)

    def roll(self) -> int:
        from blackboard.log import cuts

        with self._changing() as writer:
            return cuts.roll(writer)

    def cut(self, through: int, note: str, front: Sequence[bytes]) -> None:
        from blackboard.log import cuts

        with self._changing() as writer:
            marks = cuts.marks(writer)
            if through > marks.start:
                if not front or through > min(marks.rolled, cuts.last(writer, marks.table) - 1):
                    raise checks.uncuttable(self.location, through)
                cuts.cut(writer, through, note)
                cuts.put_front(writer, front, self._clock())
        if not self._leave_no_trace():
            raise Unavailable(
                f"The log at {self.location} is trimmed, but a program that is reading log.db "
                "keeps its room from being given back.",
                "Trim again when that program has finished.",
            )

    def empty_wal(self) -> bool:
        """Cut the write-ahead log, which keeps old pages. False if a reader still needs it."""
        with disk.explained(self.location), self._writing:
            self._check()
            return self._for_writes.empty_wal(0)

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        """Sync only at the end, for a log that is of no use if it is left unfinished."""
        with disk.explained(self.location), self._writing:
            self._writer.execute("PRAGMA synchronous = OFF")
        yield
        with disk.explained(self.location), self._writing:
            self._writer.executescript(_SETTINGS)
        self.empty_wal()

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
            self._for_reads.close()
            self._for_writes.close()
        self._waiters.close()

    def _record(self, appends: Sequence[Append]) -> list[Entry | Stale]:
        """Store them all in one transaction, which needs only one sync."""
        try:
            with self._writing:
                self._check()
                recorder = self._recorder = self._recorder or _recorder(self._writer)
                with self._for_writes.writing():
                    outcomes = recorder.append(appends, self._clock)
                    if outcomes and type(last := outcomes[-1]) is Entry:
                        self._head.advance(self._for_writes.stamp(), Head(last.sequence, last.time))
        except disk.FAULTS as error:
            raise disk.explain(error, self.location) from error
        self._waiters.nudge_all()
        return outcomes

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with disk.explained(self.location), self._writing:
            self._check()
            with self._for_writes.writing() as writer, writer:
                writer.execute("BEGIN IMMEDIATE")
                yield writer

    def _leave_no_trace(self) -> bool:
        """Finish any cut, and write the file afresh. False if a reader still needs old pages."""
        from blackboard.log import cuts

        while True:
            with self._changing() as writer:
                cuts.sweep(writer)
                if cuts.is_swept(writer):
                    break
            time.sleep(_YIELD_SECONDS)
        with disk.explained(self.location), self._writing:
            self._check()
            try:
                # secure_delete misses the copies that moving rows between pages leaves behind.
                self._for_writes.vacuum()
            finally:
                emptied = self._for_writes.empty_wal(READER_SECONDS)
        return emptied

    def _marks(self) -> "Marks":
        """Where the log was rolled and cut. Reads go to the right table from now on."""
        from blackboard.log import cuts

        with disk.explained(self.location), self._reading:
            self._check()
            marks = cuts.marks(self._reader)
            self._use(marks.table)
        return marks

    def _use(self, table: str) -> None:
        self._head_sql, self._page_sql = _HEAD.format(table), _PAGE.format(table)

    def _missing(self, sequence: int) -> BlackboardError:
        error = checks.cut_away if 0 < sequence <= self._marks().start else checks.gap
        return error(self.location, sequence)

    def _check(self) -> None:
        """Refuse a log that is closed or deleted: SQLite would go on writing to a deleted file."""
        if self._closed:
            raise checks.closed(self.location)
        try:
            same = os.path.samestat(os.stat(self._file), self._identity)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError):
            same = False
        if not same:
            raise checks.replaced(self.location)
        self._for_reads.check_reading()

    def _page(self, after: int, through: int) -> list[Entry]:
        page, size = [], 0
        with disk.explained(self.location), self._reading:
            self._check()
            with closing(self._reader.execute(self._page_sql, (after, through))) as rows:
                for row in rows:
                    page.append(Entry._make(row))
                    size += len(row[3])
                    if size >= _PAGE_BYTES:
                        break
        return page


def _connect(file: Path, mutex: RLock) -> Database:
    with mutex:
        database = Database(file, mutex)
        database.connection.executescript(_SETTINGS)
    return database


def _recorder(connection: sqlite3.Connection) -> "Recorder":
    """Loaded by the first write, so that a command that only reads starts sooner."""
    from blackboard.log.recorder import Recorder

    return Recorder(connection)


def _create(file: Path) -> None:
    folder, draft, mutex = file.parent, file.with_name("log.draft"), forks.mutex()
    if disk.make_folder(folder) or folder.name == BOARD_FOLDER:
        protection.ignore_contents(folder)
    with mutex, disk.locked(folder, BUSY_SECONDS):
        if file.exists():
            return
        # SQLite would replay a WAL left by an earlier log into the new one.
        for leftover in (*folder.glob("log.draft*"), Path(f"{file}-wal"), Path(f"{file}-shm")):
            leftover.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
            connection.executescript(f"{_SETTINGS} BEGIN")
            _recorder(connection).create_table()
            connection.execute("CREATE TABLE log (instance TEXT NOT NULL)")
            connection.execute("INSERT INTO log VALUES (?)", (os.urandom(16).hex(),))
            connection.execute("COMMIT")
            connection.execute("PRAGMA journal_mode = WAL")
        (folder / "blobs").mkdir(exist_ok=True)
        draft.rename(file)
        disk.sync(folder)
