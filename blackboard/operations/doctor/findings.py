"""The doctor's findings, and the checks of files that change nothing."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from blackboard.kernel.index.tables import progress_of
from blackboard.kernel.model.frozen import BuiltOnUse, name_publicly
from blackboard.log.contract import Cut, Log
from blackboard.log.database import reading


@name_publicly
class DoctorFinding(BuiltOnUse):
    """One thing that the doctor has to say."""

    model_config = ConfigDict(frozen=True)

    level: Literal["problem", "repaired", "note"] = Field(description="Only a problem needs you")
    check: str = Field(description="What was looked at, such as log, keys or index")
    message: str = Field(description="What was found")
    remedy: str = Field(default="", description="What to do about it")


def problem(check: str, message: str, remedy: str) -> DoctorFinding:
    return DoctorFinding(level="problem", check=check, message=message, remedy=remedy)


def note(check: str, message: str, remedy: str = "") -> DoctorFinding:
    return DoctorFinding(level="note", check=check, message=message, remedy=remedy)


def repaired(check: str, message: str) -> DoctorFinding:
    return DoctorFinding(level="repaired", check=check, message=message)


def is_damaged(database: Path) -> bool:
    """Whether SQLite finds fault with the file. One that is absent or busy is not damaged."""
    try:
        return bool(_first(database, "PRAGMA integrity_check(1)") != "ok")
    except (FileNotFoundError, TimeoutError):
        return False
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_open(database: Path) -> bool:
    """Whether any connection has it open, idle or not: each holds a lock that bars a sole user."""
    try:
        uri = f"{database.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


def lost_through(index: Path, log: Log) -> int | None:
    """The position that an index had reached, if the log no longer holds that much."""
    seen = progress_of(index)
    if not (seen and seen.sequence):
        return None
    if log.head().sequence < seen.sequence:
        return seen.position
    try:
        [entry] = log.read(seen.sequence - 1, seen.sequence)
    except Cut:  # it has only fallen behind a trim
        return None
    return None if entry.time == seen.stamp else seen.position


def idle_seconds(paths: list[Path]) -> float:
    """How long ago the latest of these files changed."""
    latest = 0.0
    for path in paths:
        with suppress(FileNotFoundError):
            latest = max(latest, path.stat().st_mtime)
    return time.time() - latest


def _first(database: Path, sql: str) -> Any:
    with reading(database) as connection:
        return (connection.execute(sql).fetchone() or [None])[0]
