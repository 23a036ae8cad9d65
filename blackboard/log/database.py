"""A connection to a SQLite file that stays safe when its process forks or reads the file.

SQLite relies on POSIX locks, which belong to a whole process. Closing any descriptor of the file
drops them, as copying the folder does, and a forked child believes that it holds them when it does
not. Another process then takes itself for the last user, and deletes the write-ahead log (WAL) that
is still being written. There are four defences:

- The locks that say "in use" are also held on descriptors of our own, which nothing else can drop.
- Writers take turns under an `flock` of the folder, which cannot be dropped either.
- A write is refused unless the WAL is still the one that others will read.
- A forked child closes the connections that it inherited, before it opens any.
"""

import errno
import fcntl
import os
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Generic, Literal, TypeVar

from blackboard.common import forks
from blackboard.log import disk
from blackboard.log.disk import Detached

BUSY_SECONDS = 30
READER_SECONDS = 2.0
"""How long an erasure waits for readers to leave a WAL, before it says that content remains."""
WHOLE_TABLE, KEPT_TABLE = "stored_events", "kept_events"
"""Where the embedded log keeps its entries, before and after its first cut.

They are named here because `recorder` and `cuts` are loaded only when they are needed.
"""
Mode = Literal["ro", "rw", "rwc"]
T = TypeVar("T")

# The bytes that SQLite locks while it has a database open: https://sqlite.org/walformat.html
_DATABASE_IN_USE = 0x40000002, 510
_MEMORY_IN_USE = 128, 1
# The same page describes the header of the shared memory, which every commit rewrites.
_HEADER_BYTES, _COMMIT_COUNT = 96, struct.Struct("8xI")
_WAL_FLAG_OFFSET, _WAL_FLAG = 18, b"\x02"
_SIZE = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_LOCK_DESCRIPTOR: int | None = getattr(fcntl, "F_OFD_SETLK", None)


class Database:
    """Use `connection` only while holding `mutex`, which must come from `forks.mutex`."""

    def __init__(self, path: Path, mutex: RLock, mode: Mode = "rw") -> None:
        self._file: _File | None = None
        self._folder = str(path.absolute().parent)
        with mutex, _opening, ExitStack() as undo:
            _drop_inherited()
            file = _File.at(path.absolute(), mode)
            undo.callback(file.release, None)
            try:
                self.connection = _connect(file.path, mode)
                file.connections[self.connection] = mutex
            finally:
                file.openers -= 1
            undo.callback(file.release, self.connection)
            file.enter(self.connection, mode)
            self._file, self.identity = file, file.identity
            undo.pop_all()

    @property
    def is_dropped(self) -> bool:
        """Whether it is closed, as it is in a forked child."""
        return self._file is None or not self._file.connections

    def stamp(self) -> bytes:
        """Bytes that change whenever anyone commits, or none if that cannot be told."""
        memory = self._file.memory if self._file else None
        return b"" if memory is None else os.pread(memory, _HEADER_BYTES, 0)

    def is_readable(self) -> bool:
        """Whether it is open, and its shared memory is whole."""
        return bool((file := self._file) and file.connections and not file.has_shrunk())

    def check_memory(self) -> None:
        """Touching shared memory whose file has been cut short would kill the process."""
        if self._file and self._file.has_shrunk():
            raise Detached("its shared memory was cut short")

    def check_reading(self) -> None:
        """A cheaper `check`. While our locks hold, no SQLite process deletes the WAL."""
        if not (file := self._file) or not file.guarded:
            self.check()
        elif file.has_shrunk():
            self.check_memory()

    def check(self) -> None:
        """Raise `Detached` if other processes no longer share this connection's WAL."""
        if self._file and self._file.is_detached():
            raise Detached("its write-ahead log was deleted or replaced")

    @contextmanager
    def writing(self, patience: float = BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
        """Be the only writer. What the block commits is safe once it ends without an error."""
        with disk.locked(self._folder, patience):
            self.check()
            yield self.connection
            self.check()

    def vacuum(self) -> None:
        """Write the database afresh, which leaves no copy of deleted rows in its pages."""
        import shutil

        with self.writing() as connection:
            # Filling the disk would make other processes' writes fail too.
            [(size,)] = connection.execute(_SIZE)
            if shutil.disk_usage(self._folder).free < 2 * size:
                needed = f"it takes {2 * size / 2**20:,.1f} MB of free space to write it afresh"
                raise OSError(errno.EFBIG, needed)
            connection.execute("VACUUM")

    def empty_wal(self, patience: float) -> bool:
        """Move the WAL into the database and cut it to nothing. False if a reader needs it."""
        with suppress(TimeoutError), self.writing(patience) as connection:
            connection.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
            try:
                return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                connection.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        return False

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with _opening:
                _drop_inherited()
                if file.pid == os.getpid():
                    file.release(self.connection)

    def __del__(self) -> None:
        with suppress(Exception):  # the interpreter may be half gone, and the WAL keeps everything
            self.close()


class Remembered(Generic[T]):
    """A query's result, kept for as long as the database's `stamp` stays the same."""

    def __init__(self) -> None:
        self._kept: tuple[bytes, T | None] = b"", None

    def at(self, stamp: bytes) -> T | None:
        kept_at, result = self._kept
        return result if stamp == kept_at else None

    def keep(self, stamp: bytes, result: T) -> None:
        """Take the stamp before making the query, or a commit could come between them unseen."""
        self._kept = stamp, result if len(stamp) == _HEADER_BYTES else None

    def advance(self, stamp: bytes, result: T) -> None:
        """The caller's own commit has changed the result. Keep it, if there was no other commit."""
        kept_at, known = self._kept
        is_whole = known is not None and len(stamp) == _HEADER_BYTES
        if is_whole and _commit_count(stamp) == _commit_count(kept_at) + 1:
            self._kept = stamp, result


def _commit_count(stamp: bytes) -> int:
    return _COMMIT_COUNT.unpack_from(stamp)[0]  # type: ignore[no-any-return]


class _File:
    """This process's locks on one database file, shared by all its connections to that file."""

    def __init__(self, descriptor: int) -> None:
        self.identity, self.pid = _identity(os.fstat(descriptor)), os.getpid()
        self.path = Path()
        self.connections: dict[sqlite3.Connection, RLock] = {}
        self.openers = 0
        """How many connections are being opened. The collector may close the others meanwhile."""
        self._descriptors = [descriptor]
        self.guarded = False
        """Whether we hold the "in use" locks on our own descriptors. Some systems cannot."""
        self._wal, self._wal_identity = "", (0, 0)
        self.memory: int | None = None
        """A descriptor of its shared memory, the `-shm` file."""
        self._memory_bytes = 0

    @staticmethod
    def at(path: Path, mode: Mode) -> "_File":
        """Find or make this process's record of the file, and count the caller in `openers`."""
        file = None
        with suppress(FileNotFoundError):
            file = _files.get(_identity(path.stat()))
        if file is None:
            made = _File(os.open(path, os.O_RDONLY | os.O_CREAT * (mode == "rwc"), 0o644))
            file = _files.setdefault(made.identity, made)
        if file.pid != os.getpid():
            raise OSError(errno.EDEADLK, "this process was forked while its parent was using it")
        file.openers += 1
        if not file._descriptors:  # its last connection was collected just now
            return _File.at(path, mode)
        file.path, file._wal = path, f"{path}-wal"  # its folder may have been renamed
        return file

    def enter(self, connection: sqlite3.Connection, mode: Mode) -> None:
        """Have a new connection open the WAL, under locks that keep it from being deleted."""
        if self.memory is not None:
            if self.is_detached():
                raise Detached("its write-ahead log was deleted or replaced")
            connection.execute("PRAGMA schema_version")
            return
        flag = os.pread(self._descriptors[0], 1, _WAL_FLAG_OFFSET)
        if flag != _WAL_FLAG and (mode == "rwc" or (mode == "rw" and flag)):
            connection.execute("PRAGMA journal_mode = WAL")
        self.guarded = _hold(self._descriptors[0], *_DATABASE_IN_USE)
        with ExitStack() as turn, suppress(FileNotFoundError):
            if not self.guarded:  # a newcomer that sees no lock clears the shared memory
                turn.enter_context(disk.locked(self.path.parent, BUSY_SECONDS))
            connection.execute("PRAGMA schema_version")
            self._wal_identity = _identity(Path(self._wal).stat())
            self.memory = os.open(f"{self.path}-shm", os.O_RDONLY)
            self._descriptors.append(self.memory)
            _hold(self.memory, *_MEMORY_IN_USE)
            self.has_shrunk()

    def has_shrunk(self) -> bool:
        if self.memory is None:
            return False
        size = os.lseek(self.memory, 0, os.SEEK_END)
        if size < self._memory_bytes:
            self._memory_bytes = sys.maxsize  # for good, though another process may grow it again
            return True
        self._memory_bytes = size
        return False

    def is_detached(self) -> bool:
        if self.memory is None:
            return False
        try:
            wal = os.stat(self._wal)  # noqa: PTH116 - every write pays for this
        except (FileNotFoundError, NotADirectoryError):
            return True
        unlinked = not os.fstat(self.memory).st_nlink
        return _identity(wal) != self._wal_identity or unlinked or self.has_shrunk()

    def release(self, connection: sqlite3.Connection | None) -> None:
        """Close a connection. The last user of all folds the WAL in and deletes it."""
        if connection and len(self.connections) + self.openers > 1:
            del self.connections[connection]
            connection.close()
        elif connection or not (self.connections or self.openers):
            # If someone is writing, we are not the last. If nobody is, nobody may begin meanwhile.
            with suppress(OSError), disk.locked(self.path.parent, 0):
                if not self.is_detached():
                    self._let_go()
                    while self.connections:
                        self.connections.popitem()[0].close()
            self.abandon()

    def abandon(self) -> None:
        """Close every connection, and leave the WAL as it is."""
        with ExitStack() as stack:
            if self.connections and not self.guarded:
                # Only the last connection to close deletes the WAL, and a read-only one never does.
                with suppress(sqlite3.Error):
                    witness = stack.enter_context(closing(_connect(self.path, "ro")))
                    witness.execute("PRAGMA schema_version")
            while self.connections:
                self.connections.popitem()[0].close()
        self._let_go()

    def is_idle(self) -> bool:
        """In a child: whether the fork came between its connections' calls and transactions."""
        for connection, mutex in self.connections.items():
            if not mutex.acquire(blocking=False):
                return False
            mutex.release()
            if connection.in_transaction:
                return False
        return True

    def _let_go(self) -> None:
        if _files.get(self.identity) is self:
            del _files[self.identity]
        self.memory = None
        while self._descriptors:
            os.close(self._descriptors.pop())


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection for one short job."""
    mutex = forks.mutex()
    with mutex, closing(Database(path, mutex, "ro")) as database:
        yield database.connection


def _connect(path: Path, mode: Mode) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _hold(descriptor: int, start: int, length: int) -> bool:
    """Take a read lock that lasts as long as the descriptor. False where the system has none."""
    if (command := _LOCK_DESCRIPTOR) is None:
        return False
    if sys.platform == "darwin":
        request = struct.pack("qqihh", start, length, 0, fcntl.F_RDLCK, os.SEEK_SET)
    else:
        request = struct.pack("hhqqi0q", fcntl.F_RDLCK, os.SEEK_SET, start, length, 0)
    try:
        disk.patiently(lambda: fcntl.fcntl(descriptor, command, request), BUSY_SECONDS)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
        return False
    return True


def _drop_inherited() -> None:
    """Close connections that came from the parent process.

    Every open and close calls this too, because a server that forks in C runs no Python hook.
    """
    for file in list(_files.values()):
        if file.pid != os.getpid() and file.is_idle():
            file.abandon()


_opening = forks.mutex()
_files: dict[tuple[int, int], _File] = {}
os.register_at_fork(after_in_child=_drop_inherited)
