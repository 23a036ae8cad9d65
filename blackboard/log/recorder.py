"""Writing the embedded log, through the `eventsourcing` library's SQLite recorder.

In its table `stored_events`, `originator_id` is the lane, `originator_version` and the rowid are
both the sequence, `topic` is the time and `state` is the data. The lane's check, the stamp and
the insert share one write transaction.
"""

import sqlite3
from collections.abc import Callable

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteCursor, SQLiteDatastore

from blackboard.log.contract import FREE_LANE, Entry, Stale

_END = "SELECT max(rowid) FROM stored_events"
_LANE_END = "SELECT max(originator_version) FROM stored_events WHERE originator_id = ?"


class Recorder(SQLiteApplicationRecorder):
    """Records on the caller's connection, one thread at a time.

    The library's own pool is left unused: its connections cache a single statement, and its
    transactions take the write lock too late to read the end of a lane safely.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(SQLiteDatastore("", originator_id_type="text"))
        self._connection = connection
        self._sql = connection.cursor()
        self._cursor = SQLiteCursor(self._sql)

    def create_table(self) -> None:
        self._create_table(self._cursor)

    def append(
        self, data: bytes, lane: str, expected: int | None, clock: Callable[[], int]
    ) -> Entry:
        execute = self._sql.execute
        try:
            execute("BEGIN IMMEDIATE")
            if lane != FREE_LANE and (execute(_LANE_END, (lane,)).fetchone()[0] or 0) != expected:
                raise Stale(lane)
            sequence = (execute(_END).fetchone()[0] or 0) + 1
            time = clock()
            self._insert_events(self._cursor, [StoredEvent(lane, sequence, str(time), data)])
            execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            raise
        return Entry(sequence, time, lane, data)
