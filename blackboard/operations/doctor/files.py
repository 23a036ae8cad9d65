"""The doctor's checks of files on this host. Only derived files are ever deleted."""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from blackboard.analytics.segments import ABANDONED_SECONDS, Segment
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.revision import index_name
from blackboard.kernel.index.tables import progress_of
from blackboard.log.contract import Cut, Log
from blackboard.log.database import reading

from .findings import DoctorFinding, note, problem, repaired

UNUSED_INDEX_SECONDS = 7 * 86_400
"""Until then, another version of the library on this host may still be using its own index."""


def file_findings(replica: Replica, folder: Path) -> Iterator[DoctorFinding]:
    """Check the files beside the index in `folder`, and delete the abandoned and damaged ones."""
    yield from _leftovers(folder)
    yield from _search(folder)
    yield from _read_models(replica, folder)


def is_damaged(database: Path) -> bool:
    """Whether SQLite finds fault with the file. One that is absent or busy is not damaged."""
    try:
        with reading(database) as connection:
            verdict = connection.execute("PRAGMA integrity_check(1)").fetchone()
        return not verdict or verdict[0] != "ok"
    except (FileNotFoundError, TimeoutError):
        return False
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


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


def _leftovers(folder: Path) -> Iterator[DoctorFinding]:
    for path in sorted([*folder.parent.glob("replay-*"), *folder.glob("replay-*")]):
        if _idle_seconds([path, *path.glob("*")]) < ABANDONED_SECONDS:
            yield note(
                "leftovers",
                f"{path} belongs to a process that is at work, or was killed within the hour.",
                "The doctor deletes it once it has lain unchanged for an hour.",
            )
        else:
            shutil.rmtree(path)
            yield repaired("leftovers", f"Deleted {path}, which a killed process left.")
    for index in sorted(set(folder.glob("index-*.db")) - {folder / index_name()}):
        files = list(folder.glob(f"{index.name}*"))
        # Reading an index, as the doctor just did, touches its shared memory and an empty journal.
        written = [each for each in files if each.suffix != ".db-shm" and each.stat().st_size]
        if _idle_seconds(written) < UNUSED_INDEX_SECONDS or _is_open(index):
            yield note(
                "leftovers",
                f"{index} is the index of another release, or of other plug-ins.",
                "The doctor deletes it once it has lain unchanged for a week, and is not open.",
            )
        else:
            searches = folder.glob(f"search/*/*-{index.stem.removeprefix('index-')}-*")
            for file in (*files, *searches):
                file.unlink(missing_ok=True)
            yield repaired("leftovers", f"Deleted {index}, another version's unused index.")


def _search(folder: Path) -> Iterator[DoctorFinding]:
    if any(map(is_damaged, folder.glob("search/*/*.db"))):
        shutil.rmtree(folder / "search", ignore_errors=True)
        yield repaired("search", "The search index was damaged. The next `recall` makes it again.")


def _read_models(replica: Replica, folder: Path) -> Iterator[DoctorFinding]:
    from blackboard.analytics.engine import Engine

    damaged = [path for path in folder.glob("analytics/**/*.parquet") if _is_unsound(path)]
    for path in damaged:
        path.unlink(missing_ok=True)
    # Not `board.snapshot()`, which may also write to the server.
    broken = Engine.of(replica).snapshot(replica, replica.current(), sparing=True).problems
    if damaged:
        yield repaired(
            "segments",
            "Damaged Parquet files were made again. DuckDB clients must open the catalog again.",
        )
    for name, why in broken.items():
        yield problem(
            "read_models",
            f"The read model {name} is broken: {why}",
            "Correct its definition, or remove it. The others are not affected.",
        )


def _is_unsound(path: Path) -> bool:
    seal = "-".join(path.stem.split("-")[-2:])
    return not Segment(0, 0, seal, path).is_intact(recheck=True) and path.exists()


def _is_open(database: Path) -> bool:
    """Whether any connection has the file open. Even an idle one prevents an exclusive lock."""
    try:
        uri = f"{database.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False


def _idle_seconds(paths: list[Path]) -> float:
    """How long ago the latest of these files changed."""
    latest = 0.0
    for path in paths:
        with suppress(FileNotFoundError):
            latest = max(latest, path.stat().st_mtime)
    return time.time() - latest
