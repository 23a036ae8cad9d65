"""Copying rows from the index into Parquet segments, in bounded memory.

Projectors take turns under a lock only to avoid repeating work. Each writes whole files, named for
their contents, so it does no harm if two run at once or one is killed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from pydantic import TypeAdapter

from blackboard.common import tracing
from blackboard.common.caching import cached_property
from blackboard.kernel import installed
from blackboard.kernel.index import scans
from blackboard.kernel.index.view import View
from blackboard.kernel.manifest import StockFeature, load
from blackboard.kernel.model.records import Event
from blackboard.kernel.model.times import from_micros
from blackboard.log.contract import Cut
from blackboard.log.lock import HostLock

from . import sqlgen
from .definitions import EVENTS, FoldDefinition, StoredTable
from .segments import Segment, Segments, end_of, merge_from

TAIL_POSITIONS = 500
TAIL_BYTES = 2**20
"""The tail is the rows that no segment has yet. Past either limit, a query first stores it."""
CHUNK_BYTES = 24 * 2**20
MEMORY_BYTES = 300 * 2**20
PARSED_BYTES_PER_BYTE = 100
"""Extra memory to allow for the longest row, since many tiny values parse to far more than JSON."""
BATCH_POSITIONS = 100_000
"""About how many events a table's query is given at once."""
SMALL_BYTES = 2**16
PATIENCE_SECONDS = 10.0
SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "python_enable_replacements": False,
}
_PARQUET = "FORMAT parquet, ROW_GROUP_SIZE_BYTES '24MB', USE_TMP_FILE false"

_DURATION = TypeAdapter(timedelta)
_encode = msgspec.json.Encoder().encode


def connect(**settings: str | int | bool) -> duckdb.DuckDBPyConnection:
    """A private database in memory, which downloads nothing and keeps no copy of any file."""
    database = duckdb.connect(config={**SETTINGS, **settings})
    return database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")


class Projector:
    """Brings tables up to one view, in one folder, for the length of one query or snapshot."""

    def __init__(self, folder: Path, view: View, floor: int = 0) -> None:
        self.folder, self.view, self.floor = folder, view, floor
        self.earlier: Callable[[StoredTable], list[Segment]] = lambda table: []
        """Gives the files with a table's rows through `floor`. Only later rows are projected."""
        self.whole: Callable[[], View] = lambda: view
        """Gives a view that includes trimmed history, which may need a replay."""
        self.borrowed: list[Segment] = []
        """The files from `earlier` that have been used."""
        self._used: list[Segment] = []

    @cached_property
    def database(self) -> duckdb.DuckDBPyConnection:
        return connect(threads=1, preserve_insertion_order=False, temp_directory="")

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    def segments(self, table: StoredTable) -> Segments:
        return Segments(self.folder / f"{table.name}-{table.fingerprint}", self.floor)

    def versions(self, table: StoredTable, paths: Sequence[Path], tail: str | None = None) -> str:
        """SQL for all the table's stored rows, given its segments."""
        self.borrowed += (earlier := self.earlier(table))
        cold = [each.path for each in earlier]
        return sqlgen.versions(table, paths, self.view.position, tail, cold, self.floor)

    def current(self, table: StoredTable) -> tuple[list[Segment], list[bytes]]:
        """The table's segments, and the few newer rows as lines of JSON."""
        chain = self.segments(table).chain()
        tail = self._tail(table, end_of(chain, self.floor))
        if tail is None:
            return self.complete(table), []
        self._used += chain
        return chain, tail

    def complete(self, table: StoredTable) -> list[Segment]:
        """Extend the table's segments to the view's position, merge small ones, and return them."""
        segments = self.segments(table)
        with (
            tracing.span("project", {"blackboard.table": table.name}),
            HostLock(segments.folder / "lock", patience=PATIENCE_SECONDS),
        ):
            chain = segments.chain()
            if end_of(chain, self.floor) < self.view.position:
                chain = self._extended(table, segments, chain)
            if merging := chain[(start := merge_from(chain)) :]:
                with suppress(duckdb.OutOfMemoryException):  # unmerged segments work too
                    chain[start:] = [self.merged(table, merging, merging[0].after, end_of(chain))]
            segments.sweep()
        self._used += chain
        return chain

    def unmerged(self, table: StoredTable) -> list[Segment]:
        """New segments with all the rows after the floor. With no rows, the list may be empty."""
        segments = self.segments(table)
        if isinstance(table.origin, str):
            return list(self._derived(table, segments, self.floor))
        first = next(lines := self._lines(table, self.floor), None)
        return list(self._written(table, segments, self.floor, first, lines)) if first else []

    def merged(
        self, table: StoredTable, parts: Sequence[Segment], after: int, through: int
    ) -> Segment:
        rows = sqlgen.parquet(each.path for each in parts)
        return self._store(self.segments(table), rows, after, through)

    def was_disturbed(self) -> bool:
        """Whether any segment that was used is missing or damaged. Damaged ones are deleted."""
        damaged = [each for each in self._used if not each.is_intact(recheck=True)]
        for segment in damaged:
            segment.path.unlink(missing_ok=True)
        return bool(damaged) or not all(each.is_intact() for each in self.borrowed)

    def _tail(self, table: StoredTable, after: int) -> list[bytes] | None:
        if isinstance(table.origin, str) or self.view.position - after > TAIL_POSITIONS:
            return None
        tail, size = [], 0
        for _, line in self._lines(table, after):
            tail.append(line)
            if (size := size + len(line)) > TAIL_BYTES:
                return None
        return tail

    def _extended(
        self, table: StoredTable, segments: Segments, chain: list[Segment]
    ) -> list[Segment]:
        after = end_of(chain, self.floor)
        if isinstance(table.origin, str):
            return [*chain, *self._derived(table, segments, after)]
        lines = self._lines(table, after)
        first = next(lines, None)
        if first is None and chain and chain[-1].path.stat().st_size <= SMALL_BYTES:
            return [*chain[:-1], segments.stretched(chain[-1], self.view.position)]
        return [*chain, *self._written(table, segments, after, first, lines)]

    def _derived(self, table: StoredTable, segments: Segments, after: int) -> Iterator[Segment]:
        """Run a table's own query on each batch of events, and store the rows as a segment."""
        events = self.complete(EVENTS)
        while after < self.view.position:
            through = self.view.commit_at(min(after + BATCH_POSITIONS, self.view.position)).last
            paths = [each.path for each in events if each.through > after]
            batch = f"(FROM {sqlgen.versions(EVENTS, paths, through)} WHERE valid_from > {after})"
            yield self._store(segments, sqlgen.derived(table, batch), after, through)
            after = through

    def _written(
        self,
        table: StoredTable,
        segments: Segments,
        after: int,
        pending: tuple[int, bytes] | None,
        lines: Iterator[tuple[int, bytes]],
    ) -> Iterator[Segment]:
        """Store `pending` and the lines after it as segments. A position's rows stay together."""
        while after < self.view.position:
            with segments.scratch() as path:
                size, longest, last = 0, 0, after
                with path.open("wb") as file:
                    while pending and (size < CHUNK_BYTES or pending[0] == last):
                        last, line = pending
                        size += file.write(line + b"\n")
                        longest = max(longest, len(line))
                        pending = next(lines, None)
                source = (
                    f"read_ndjson_objects({sqlgen.files([path])}, hive_partitioning = false,"
                    f" maximum_object_size = {longest + 2**20})"
                )
                through = last if pending else self.view.position
                yield self._store(segments, sqlgen.parsed(table, source), after, through, longest)
            after = through

    def _store(
        self, segments: Segments, rows: str, after: int, through: int, longest: int = 0
    ) -> Segment:
        memory = MEMORY_BYTES + PARSED_BYTES_PER_BYTE * longest
        self.database.execute(f"SET memory_limit = '{memory}B'")
        with segments.scratch() as path:
            try:
                self.database.execute(f"COPY ({rows}) TO {sqlgen.text(path)} ({_PARQUET})")
            except duckdb.IOException as error:
                raise OSError(str(error)) from error
            return segments.adopt(path, after, through)

    def _lines(self, table: StoredTable, after: int) -> Iterator[tuple[int, bytes]]:
        """For each version that began after `after`: its position, and its stored row as JSON."""
        if after >= self.view.position:
            return
        defaults = {c.name: c.default for c in table.columns if c.default is not None}
        intervals = [c.name for c in table.columns if c.type == "INTERVAL"]
        began = "position" if table.append_only else "valid_from"
        commit_end = 0
        for given in self._rows(table, after):
            if (position := given[began]) > commit_end:
                commit = self.view.commit_at(position)
                commit_end, defaults["_commit_start"] = commit.last, commit.first
                defaults["changed_at"] = from_micros(commit.time)
            row = {**defaults, **given, "valid_from": position}
            for name in intervals:
                if isinstance(row.get(name), str | timedelta):
                    row[name] = _DURATION.validate_python(row[name]).total_seconds()
            yield position, _encode(row)

    def _fold_state(self, table: StoredTable) -> Iterator[Any]:
        known = len(self.borrowed)
        stored = self.versions(table, [])
        if not all(each.is_intact() for each in self.borrowed[known:]):
            raise OSError("a file in cold storage changed while it was being read")
        return iter(self.database.cursor().execute(sqlgen.fold_state(stored)).fetchone, None)

    def _rows(self, table: StoredTable, after: int) -> Iterator[dict[str, Any]]:
        origin = table.origin
        assert not isinstance(origin, str)
        if isinstance(origin, FoldDefinition):
            from . import folds  # a query that needs no fold does not load `eventsourcing`

            folder, state = self.segments(table).folder, partial(self._fold_state, table)
            return folds.rows(table, origin, folder, self.view, after, self.floor, state)
        if origin is Event:
            return scans.event_rows(self.view, after)
        rows = scans.version_rows(self.view, origin, after)
        for feature in installed.stock():
            if isinstance(feature, StockFeature) and origin._KIND in feature.sql_rows:
                shape = load(feature, feature.sql_rows[origin._KIND])
                return map(partial(self._shaped, shape), rows)
        return rows

    def _shaped(self, shape: Callable[[View, Any], Any], row: dict[str, Any]) -> Any:
        try:
            return shape(self.view, row)
        except Cut:
            return shape(self.whole(), row)
