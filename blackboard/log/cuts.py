"""Cutting the embedded log: the tables that a cut makes, and the removal of what it leaves.

One transaction copies the entries that stay to `kept_events`, and sets the old table aside. So its
cost depends only on what stays. `stored_events` then holds only the front, for releases that
know nothing of cuts, and refuses their writes. The front's `originator_version` is negative, which
is how a process that has the log open learns of the cut, at no cost before it.
"""

import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from blackboard.log.contract import FREE_LANE
from blackboard.log.database import KEPT_TABLE, WHOLE_TABLE

_SET_ASIDE = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'cut_events_*'"
_REFUSE = "SELECT RAISE(ABORT, 'it has been trimmed, and needs a newer agent-blackboard')"
_ROWS_AT_ONCE = 100
_TURN_SECONDS = 0.1


class Marks(NamedTuple):
    """The one row of the table `cuts`, which the first roll makes."""

    rolled: int = 0
    start: int = 0
    note: str = ""

    @property
    def table(self) -> str:
        return KEPT_TABLE if self.start else WHOLE_TABLE


def marks(db: sqlite3.Connection) -> Marks:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'cuts'").fetchall():
        return Marks()
    return Marks(*db.execute("SELECT rolled, start, note FROM cuts").fetchall()[0])


def last(db: sqlite3.Connection, table: str) -> int:
    return db.execute(f"SELECT max(rowid) FROM {table}").fetchall()[0][0] or 0


def roll(db: sqlite3.Connection) -> int:
    """Mark the last entry as a place to cut, and give its sequence. Call it in a transaction."""
    before = marks(db)
    through = last(db, before.table)
    if through and not before.rolled:
        db.execute("CREATE TABLE cuts (rolled INTEGER, start INTEGER, note TEXT)")
        db.execute("INSERT INTO cuts VALUES (?, 0, '')", (through,))
    elif through:
        db.execute("UPDATE cuts SET rolled = ?", (through,))
    return through


def cut(db: sqlite3.Connection, through: int, note: str) -> None:
    """Move the start. Call it within a transaction, and then `put_front`."""
    old = f"cut_events_{through}"
    db.execute(f"ALTER TABLE {marks(db).table} RENAME TO {old}")
    # VACUUM is free to renumber rows, unless their rowid is a column.
    db.execute(
        f"CREATE TABLE {KEPT_TABLE} (originator_id TEXT, originator_version INTEGER PRIMARY KEY, "
        "topic TEXT, state BLOB, UNIQUE (originator_id, originator_version))"
    )
    db.execute(f"INSERT INTO {KEPT_TABLE} SELECT * FROM {old} WHERE rowid > ?", (through,))
    db.execute("UPDATE cuts SET start = ?, note = ?", (through, note))


def put_front(db: sqlite3.Connection, front: Sequence[bytes], now: int) -> None:
    db.execute(f"DROP TABLE IF EXISTS {WHOLE_TABLE}")
    db.execute(
        f"CREATE TABLE {WHOLE_TABLE} "
        "(originator_id TEXT, originator_version INTEGER, topic TEXT, state BLOB)"
    )
    rows = [(FREE_LANE, -place, str(now), data) for place, data in enumerate(front, 1)]
    db.executemany(f"INSERT INTO {WHOLE_TABLE} VALUES (?,?,?,?)", rows)
    for change in ("insert", "update"):
        trigger = f"no_{change} BEFORE {change} ON {WHOLE_TABLE}"
        db.execute(f"CREATE TRIGGER {trigger} BEGIN {_REFUSE}; END")


def is_swept(db: sqlite3.Connection) -> bool:
    return not db.execute(_SET_ASIDE).fetchall()


def sweep(db: sqlite3.Connection) -> None:
    """Delete from the tables that are set aside, for a short turn. Call it within a transaction."""
    deadline = time.monotonic() + _TURN_SECONDS
    db.execute("PRAGMA secure_delete = FAST")  # or it would write as much as it removes
    try:
        for (table,) in db.execute(_SET_ASIDE).fetchall():
            some = f"SELECT rowid FROM {table} LIMIT {_ROWS_AT_ONCE}"
            while db.execute(f"DELETE FROM {table} WHERE rowid IN ({some})").rowcount:
                if time.monotonic() > deadline:
                    return
            db.execute(f"DROP TABLE {table}")
    finally:
        db.execute("PRAGMA secure_delete = ON")
