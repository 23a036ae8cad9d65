"""Writing the embedded log, through the `eventsourcing` library's SQLite recorder.

In its table `stored_events`, `originator_id` is the lane, `originator_version` and the rowid are
both the sequence, `topic` is the time and `state` is the data. The lanes' checks, the stamps and
the inserts share one write transaction.
"""

import sqlite3
from collections.abc import Callable, Sequence

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteCursor, SQLiteDatastore

from blackboard.log.contract import FREE_LANE, Append, Entry, Stale
from blackboard.log.database import KEPT_TABLE, WHOLE_TABLE

_END = "SELECT originator_version FROM {0} WHERE rowid = (SELECT max(rowid) FROM {0})"
_LANE_END = "SELECT max(originator_version) FROM {} WHERE originator_id = ?"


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
        self._use(WHOLE_TABLE)

    def create_table(self) -> None:
        self._create_table(self._cursor)

    def append(self, appends: Sequence[Append], clock: Callable[[], int]) -> list[Entry | Stale]:
        execute = self._sql.execute
        outcomes: list[Entry | Stale] = []
        events: list[StoredEvent] = []
        ends: dict[str, int] = {}
        try:
            execute("BEGIN IMMEDIATE")
            sequence = self._last()
            for data, lane, expected in appends:
                if lane != FREE_LANE and self._is_stale(
                    expected, ends.get(lane) or self._end_of(lane)
                ):
                    outcomes.append(Stale(lane))
                    continue
                sequence = ends[lane] = sequence + 1
                time = clock()
                events.append(StoredEvent(lane, sequence, str(time), data))
                outcomes.append(Entry(sequence, time, lane, data))
            self._insert_events(self._cursor, events)
            execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            self._sql.close()  # a failed statement would keep the connection's files open
            self._sql = self._connection.cursor()
            self._cursor = SQLiteCursor(self._sql)
            raise
        return outcomes

    def _end_of(self, lane: str) -> int:
        return self._sql.execute(self._lane_end, (lane,)).fetchone()[0] or 0

    def _is_stale(self, expected: int | None, end: int) -> bool:
        """A sequence from before the last roll counts as 0, both in `expected` and in the lane."""
        if expected == end:
            return False
        from blackboard.log import cuts

        return max(expected or 0, end) > cuts.marks(self._connection).rolled

    def _last(self) -> int:
        sequence: int = (self._sql.execute(self._end).fetchone() or (0,))[0]
        if sequence >= 0:  # only the front of a log that has been cut is negative
            return sequence
        from blackboard.log import cuts

        self._use(KEPT_TABLE)
        return cuts.last(self._connection, KEPT_TABLE)

    def _use(self, table: str) -> None:
        self._end, self._lane_end = _END.format(table), _LANE_END.format(table)
        self.insert_events_statement = f"INSERT INTO {table} VALUES (?,?,?,?)"
