"""Copying the search index and the vectors after an erasure or a trim, without what it removed.

The work is done on private copies, and each is then written afresh, so no freed page comes along.
A memory's number is also its vector's place, so numbers are kept until many of them are unused.
"""

import errno
import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from blackboard.features.recall.model.memories import SEARCHED
from blackboard.kernel.index.revision import revision_with
from blackboard.kernel.index.tables import ERASED, OPEN
from blackboard.kernel.index.view import View
from blackboard.log.database import reading

from . import search_index, vectors

_TOUCHED = f"""SELECT DISTINCT v.kind, v.origin FROM events e CROSS JOIN json_each(?) k
    CROSS JOIN versions v ON v.kind = k.value AND v.valid_from = e.position
    WHERE e.fate = {ERASED} ORDER BY v.origin"""
_TRIMMED = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT position FROM events)"
_MOST_UNUSED = 0.2
"""The share of numbers that may stand for no memory. Past it, the memories are numbered afresh."""
_NUMBERED = ("data", "shelf", "mentions", "edges")
_WORD_TABLES = ("words", "shelved")
_STEMMING, _VERBATIM = "'porter ascii'", "'ascii'"


def salvage(view: View, old: Path, new: Path) -> None:
    ending = f"-{revision_with(Path(__file__).parent)}.db"
    if not (index := old / f"{search_index.NAME}{ending}").exists():
        return
    staying = None
    with _copied(index, new) as db:
        numbering = search_index.numbering(db)
        [(most,)] = db.execute("SELECT coalesce(max(number), 0) FROM memories")
        of_record = "SELECT number FROM memories WHERE kind = ? AND origin = ?"
        touched = {
            record: found
            for record in view.query(_TOUCHED, [json.dumps([*SEARCHED])])
            if (found := db.execute(of_record, record).fetchall())
        }
        numbers = [number for found in touched.values() for (number,) in found]
        numbers += _trimmed(db, view)
        if numbers:
            _remove(db, numbers)
            search_index.index_again(db, view, touched)
            db.execute("DELETE FROM sources WHERE source NOT IN (SELECT source FROM memories)")
            if view.floor():
                staying = _renumber(db)
            for table in _WORD_TABLES:  # until then, a deleted term is only marked as deleted
                db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
    for file in old.glob(f"vectors-*{ending}"):
        with _copied(file, new) as db:
            fitting = most if search_index.numbering(db) == numbering else 0
            vectors.blank(db, numbers if staying is None else (), fitting)
            if staying is not None:
                vectors.close_up(db, staying)
            db.execute(f"PRAGMA user_version = {numbering}")


@contextmanager
def _copied(file: Path, folder: Path) -> Iterator[sqlite3.Connection]:
    """A copy to change, which then goes into the folder with the next numbering."""
    if shutil.disk_usage(folder).free < 3 * file.stat().st_size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with closing(sqlite3.connect(folder.parent / file.name, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        with reading(file) as source:
            source.backup(db)
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY")
        yield db
        db.execute(f"PRAGMA user_version = {search_index.numbering(db) + 1}")
        db.execute("VACUUM INTO ?", [str(folder / file.name)])
    (folder.parent / file.name).unlink()


def _trimmed(db: sqlite3.Connection, view: View) -> list[int]:
    """The numbers of the memories whose records are no longer in the board's index."""
    old = db.execute("SELECT number, origin FROM memories WHERE origin <= ?", [view.floor()])
    origins = dict(old.fetchall())
    gone = {origin for (origin,) in view.query(_TRIMMED, [json.dumps([*origins.values()])])}
    return [number for number, origin in origins.items() if origin in gone]


def _renumber(db: sqlite3.Connection) -> list[int] | None:
    """If many numbers are unused, close the gaps, and give the memories' old numbers in order."""
    used = f"SELECT number FROM memories WHERE position != {OPEN} ORDER BY 1"
    staying = [number for (number,) in db.execute(used)]
    if (
        len(staying)
        >= (1 - _MOST_UNUSED) * db.execute("SELECT count(*) FROM memories").fetchone()[0]
    ):
        return None
    db.execute("CREATE TEMP TABLE numbers (new INTEGER PRIMARY KEY, old INTEGER UNIQUE)")
    db.executemany("INSERT INTO numbers VALUES (?, ?)", enumerate(staying, 1))
    for table in ("memories", *_NUMBERED):
        db.executescript(
            f"""CREATE TEMP TABLE moved AS
                SELECT * FROM {table} WHERE number IN (SELECT old FROM numbers);
            UPDATE moved SET number = (SELECT new FROM numbers WHERE old = number);
            DELETE FROM {table};
            INSERT INTO {table} SELECT * FROM moved;
            DROP TABLE moved;"""
        )
    for table, columns in _with_stems(db, "TRUE"):
        db.executescript(
            f"""INSERT INTO {table} ({table}) VALUES ('delete-all');
            INSERT INTO {table} (rowid, {columns})
                SELECT new, {columns} FROM numbers CROSS JOIN stems ON doc = old ORDER BY new;"""
        )
    return staying


def _remove(db: sqlite3.Connection, numbers: list[int]) -> None:
    """Blank these memories. Only their numbers stay, at a position that no view reaches."""
    db.execute("CREATE TEMP TABLE gone (number INTEGER PRIMARY KEY)")
    db.execute("INSERT INTO gone SELECT value FROM json_each(?)", [json.dumps(numbers)])
    _remove_words(db)
    for table in _NUMBERED:
        db.execute(f"DELETE FROM {table} WHERE number IN gone")
    db.execute(
        "REPLACE INTO memories (number, position, source, fingerprint)"
        f" SELECT number, {OPEN}, '', 0 FROM gone"
    )


def _remove_words(db: sqlite3.Connection) -> None:
    """FTS5 must be told a row's words to delete it. The text is gone, so read them from FTS5."""
    for table, columns in _with_stems(db, "doc IN gone"):
        db.execute(f"INSERT INTO {table} ({table}, rowid, {columns}) SELECT 'delete', * FROM stems")


def _with_stems(db: sqlite3.Connection, test: str) -> Iterator[tuple[str, str]]:
    """Yield each table of words and its columns, with a temporary table `stems` filled for it.

    `stems` holds the stemmed terms of the rows that pass `test`. Stemming is turned off until the
    end, or those terms would be stemmed again when they are given back to FTS5.
    """
    _swap_tokenizer(db, _STEMMING, _VERBATIM)
    for table in _WORD_TABLES:
        columns = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
        stems = (f"group_concat(iif(col = '{c}', term, NULL), ' ') AS {c}" for c in columns)
        db.executescript(
            f"""CREATE VIRTUAL TABLE temp.held USING fts5vocab(main, {table}, instance);
            CREATE TEMP TABLE stems AS SELECT doc, {", ".join(stems)}
                FROM (SELECT * FROM held WHERE {test} ORDER BY doc, offset LIMIT -1) GROUP BY doc;
            DROP TABLE held;"""
        )
        yield table, ", ".join(columns)
        db.execute("DROP TABLE stems")
    _swap_tokenizer(db, _VERBATIM, _STEMMING)


def _swap_tokenizer(db: sqlite3.Connection, old: str, new: str) -> None:
    [(version,)] = db.execute("PRAGMA schema_version")
    db.execute("PRAGMA writable_schema = ON")
    swap = "UPDATE sqlite_master SET sql = replace(sql, ?1, ?2) WHERE instr(sql, ?1)"
    if db.execute(swap, (old, new)).rowcount != len(_WORD_TABLES):
        raise sqlite3.DatabaseError("the search index has another tokenizer")
    db.executescript(f"PRAGMA schema_version = {version + 1}; PRAGMA writable_schema = RESET")
