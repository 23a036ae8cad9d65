"""Running a `@fold` table's function, and keeping every version of its rows in a SQLite file.

Invariant: the rows reflect the events up to the tracked position and none after it. Rows and
position commit in one transaction, so each event counts exactly once despite crashes and other
processes.
"""

import sqlite3
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from eventsourcing import persistence
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder
from pydantic import BaseModel, TypeAdapter

from blackboard.kernel.index.view import View
from blackboard.kernel.model.patterns import matches
from blackboard.kernel.model.records import Event
from blackboard.log.lock import HostLock

from .definitions import Broken, FoldDefinition, StoredTable, explained

BATCH_POSITIONS = 5000
BATCH_BYTES = 16 * 2**20
"""Rows and position are committed when a batch reaches either of these."""
MAX_ROW_BYTES = 8 * 2**20
PATIENCE_SECONDS = 10
_EVENTS_AT_ONCE = 64
_FOLD = "fold"
_SCHEMA = [
    """CREATE TABLE IF NOT EXISTS versions (key BLOB NOT NULL, valid_from INTEGER NOT NULL,
        replaces INTEGER, row BLOB, PRIMARY KEY (key, valid_from))""",
    "CREATE INDEX IF NOT EXISTS versions_in_order ON versions (valid_from)",
]
_TROUBLE = (sqlite3.Error, persistence.PersistenceError)
_PASSING = (sqlite3.OperationalError, persistence.OperationalError, persistence.InterfaceError)

Version = tuple[bytes, int, int | None, bytes | None]
"""A key, where this version began, where the previous one began, and the row (None if deleted)."""


def rows(
    table: StoredTable,
    fold: FoldDefinition,
    folder: Path,
    view: View,
    after: int,
    floor: int,
    state: Callable[[], Iterable[Version]],
) -> Iterator[Any]:
    """Bring the table up to the view's position, and yield versions that began after `after`.

    Events through `floor` have been trimmed, so `state` gives each key's version at that position.
    """
    path = folder / "fold.db"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(SQLiteDatastore(path.as_uri(), lock_timeout=PATIENCE_SECONDS)) as datastore:
            with HostLock(folder / "fold.lock", patience=PATIENCE_SECONDS):
                store = _FoldStore(datastore)
                if store.position < floor:
                    store.commit(state(), 0, floor)
                while (start := store.position) < view.position:
                    _advance(store, _Rows(table, fold, store, start), fold, view)
            for key, began, replaces, row in store.between(after, view.position):
                if row is None:
                    fields = dict(zip(table.key, msgspec.json.decode(key), strict=True))
                    fields["_deleted"] = True
                else:
                    fields = msgspec.json.decode(row)
                exact = {"_key": key.decode(), "_row": row and row.decode()}
                yield fields | exact | {"valid_from": began, "replaces": replaces}
    except _TROUBLE as error:
        if not isinstance(error, _PASSING):
            for file in folder.glob(f"{path.name}*"):
                file.unlink(missing_ok=True)
        raise OSError(f"{path.name}: {error}") from error


class _FoldStore(SQLiteTrackingRecorder):
    def __init__(self, datastore: SQLiteDatastore) -> None:
        super().__init__(datastore)
        self.create_table_statements += _SCHEMA
        self.create_table()

    @property
    def position(self) -> int:
        return self.max_tracking_id(_FOLD) or 0

    def latest(self, key: bytes, position: int) -> Version:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute(
                "SELECT * FROM versions WHERE key = ? AND valid_from <= ?"
                " ORDER BY valid_from DESC LIMIT 1",
                (key, position),
            )
            _, began, replaces, row = cursor.fetchone() or (key, 0, None, None)
            return key, began, replaces, row

    def between(self, after: int, through: int) -> Iterator[Version]:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute(
                "SELECT * FROM versions WHERE valid_from > ? AND valid_from <= ?"
                " ORDER BY valid_from",
                (after, through),
            )
            yield from iter(cursor.fetchone, None)

    def commit(self, versions: Iterable[Version], after: int, through: int) -> None:
        """Store a batch, unless another process has got there first."""
        with (
            suppress(persistence.IntegrityError),
            self.datastore.transaction(commit=True) as cursor,
        ):
            self._insert_tracking(cursor, persistence.Tracking(_FOLD, through))
            cursor.execute("SELECT 1 FROM versions WHERE valid_from > ? LIMIT 1", (after,))
            if cursor.fetchone():
                raise persistence.IntegrityError
            cursor.executemany("INSERT INTO versions VALUES (?, ?, ?, ?)", versions)


class _Rows:
    """The `Rows` that a fold's function is given: the stored rows, plus this batch's changes."""

    def __init__(
        self, table: StoredTable, fold: FoldDefinition, store: _FoldStore, start: int
    ) -> None:
        self.start = self.position = start
        self.size = 0
        self.versions: dict[tuple[bytes, int], Version] = {}
        self.trouble: Exception | None = None
        """A SQLite error. It is not the function's fault, and is raised even if that catches it."""
        self._model, self._store = fold.row, store
        types: dict[str, Any] = {n: each.annotation for n, each in fold.row.model_fields.items()}
        self._keys = {name: TypeAdapter(types[name]) for name in table.key}
        self._integers = [column.name for column in table.columns if column.type == "BIGINT"]
        self._latest: dict[bytes, Version] = {}

    def get(self, *key: object) -> BaseModel | None:
        row = self._version(key)[3]
        return None if row is None else self._parsed(row)

    def put(self, row: BaseModel) -> None:
        if not isinstance(row, self._model):
            raise TypeError(f"a row must be a {self._model.__name__}, not {type(row).__name__}")
        row = self._parsed(_dumped(row))  # pydantic does not check what is assigned to a field
        for name in self._integers:
            if not -(2**63) <= (getattr(row, name) or 0) < 2**63:
                raise ValueError(f"{name} does not fit in 64 bits")
        if len(stored := _dumped(row)) > MAX_ROW_BYTES:
            raise ValueError(f"a row is over the limit of {MAX_ROW_BYTES:,} bytes")
        self._change([getattr(row, name) for name in self._keys], stored)

    def delete(self, *key: object) -> None:
        self._change(key, None)

    def _parsed(self, row: bytes) -> BaseModel:
        return self._model.model_validate_json(row, by_alias=False, by_name=True)

    def _change(self, values: Sequence[object], row: bytes | None) -> None:
        key, began, replaces, before = self._version(values)
        if row != before:
            replaces = replaces if began == self.position else began or None
            version = (key, self.position, replaces, row)
            self._latest[key] = self.versions[key, self.position] = version
            self.size += len(row or key)

    def _version(self, values: Sequence[object]) -> Version:
        if len(values) != len(self._keys) or None in values:
            raise ValueError(f"a key needs a value, not None, for each of: {', '.join(self._keys)}")
        typed = map(TypeAdapter.validate_python, self._keys.values(), values)
        key = msgspec.json.encode([_in_utc(value) for value in typed])
        if key not in self._latest:
            try:
                self._latest[key] = self._store.latest(key, self.start)
            except _TROUBLE as error:
                self.trouble = error
                raise
            self.size += len(self._latest[key][3] or key)
        return self._latest[key]


def _advance(store: _FoldStore, rows: _Rows, fold: FoldDefinition, view: View) -> None:
    through = min(rows.start + BATCH_POSITIONS, view.position)
    for event in _events(view, fold.types, rows.start, through):
        rows.position = event.position
        try:
            if fold.apply(rows, event) is not None:
                raise TypeError("a fold returns nothing; give a row to rows.put")
        except (Exception, SystemExit) as error:
            raise Broken(_blamed(error, event)) from error
        finally:
            if rows.trouble:
                raise rows.trouble
        if rows.size >= BATCH_BYTES:
            through = event.position
            break
    store.commit(list(rows.versions.values()), rows.start, through)


def _events(view: View, patterns: Sequence[str], after: int, through: int) -> Iterator[Event]:
    is_wanted = cache(lambda type: any(matches(pattern, type) for pattern in patterns))
    listed = view.query(
        "SELECT position, type FROM events WHERE position > ? AND position <= ? ORDER BY position",
        (after, through),
    )
    positions = [position for position, type in listed if is_wanted(type)]
    for start in range(0, len(positions), _EVENTS_AT_ONCE):
        yield from view.events_at(positions[start : start + _EVENTS_AT_ONCE])


def _blamed(error: BaseException, event: Event) -> str:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    line = f"{Path(own[-1].filename).name}, line {own[-1].lineno}, " if own else ""
    which = "the erased event" if event.erased else "the event"
    return f"{explained(error)} ({line}on {which} at position {event.position})"


def _dumped(row: BaseModel) -> bytes:
    return row.model_dump_json(by_alias=False, round_trip=True, warnings=False).encode()


def _in_utc(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return value
