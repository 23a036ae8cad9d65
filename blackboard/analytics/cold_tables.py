"""The rows of a trimmed board's tables through its floor, the last position that was trimmed.

A trim puts them in cold storage before the index drops anything. If a file is missing, damaged or
outdated, its rows are projected again from the whole history.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from blackboard.common.caching import cached_property
from blackboard.common.errors import BlackboardError
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import Progress
from blackboard.kernel.index.trimming import marker, whole
from blackboard.kernel.index.trimming.plan import LASTING
from blackboard.kernel.index.view import View
from blackboard.log.checks import ColdAway
from blackboard.log.cold.stores import Store, open_store
from blackboard.log.lock import HostLock

from .cold_files import ColdFile, ColdFiles, chain, digest_at
from .definitions import Broken, NotAtHand, StoredTable, first_line
from .projector import PATIENCE_SECONDS, SMALL_BYTES, Projector
from .segments import Segment, end_of, merge_from

FULL_BYTES = 32 * 2**20
"""A file of this size is never merged again."""
_logger = logging.getLogger("blackboard.trimming")


class _Lost(Exception):
    """A file that was listed is missing or damaged."""


class _NoHistory(Exception):
    """The whole history cannot be replayed. A trim then goes on without the table that needs it."""


class ColdTables:
    """Reads and writes tables in cold storage, during one query, snapshot or step of a trim."""

    def __init__(
        self, replica: Replica, progress: Progress, folder: Path, to: str | None = None
    ) -> None:
        """`folder` lasts until the next trim or erasure. Only a trim gives `to`, a destination."""
        self._replica, self._progress, self._folder, self._to = replica, progress, folder, to
        self._view = replica.view(progress)
        self._lost: set[ColdFile] = set()
        self._projectors: dict[tuple[int, int], Projector] = {}
        self._closing = ExitStack()
        self._has_put = False

    def close(self) -> None:
        self._closing.close()
        if self._has_put:  # an erasure meanwhile could not know of the new files
            with suppress(BlackboardError):
                view, progress = self._replica.current(), self._replica.progress
                if progress.erased_at != self._progress.erased_at:
                    _delete_outdated(ColdFiles(self._files.store, self._folder, view, progress))

    def rows(self, table: StoredTable) -> list[Segment]:
        """Intact files with the table's rows through the floor. The last file may go further."""
        try:
            return self._stored_rows(table)
        except ColdAway:
            if getattr(table.origin, "_KIND", None) not in LASTING:
                raise
        at_floor = self._view.at(self._progress.floor)
        with closing(Projector(self._folder / "lasting", at_floor)) as projector:
            return projector.complete(table)

    def _stored_rows(self, table: StoredTable) -> list[Segment]:
        floor = self._progress.floor
        while True:
            with suppress(_Lost):
                if end_of(found := self._chain(table)) >= floor:
                    return self._fetched(found)
                with HostLock(self._folder / f"{table.name}.lock", patience=PATIENCE_SECONDS):
                    self._files.look_again()
                    found = self._extended(table, floor)
                    with suppress(BlackboardError):
                        self._files.look_again()
                        self._delete_replaced(table)
                return self._fetched(found)

    def rows_at_hand(self, table: StoredTable) -> list[Segment]:
        """Like `rows`, but it fetches and replays nothing, and checks only the files' sizes."""
        with suppress(BlackboardError, OSError):
            files = self._files
            is_folder = files.store.path("any-name") is not None
            found = self._chain(table) if is_folder else self._cached(table)
            paths = {each: files.path(each) for each in found if each.checksum}
            if end_of(found) >= self._progress.floor and all(
                path.stat().st_size == each.size for each, path in paths.items()
            ):
                return [each.at(path) for each, path in paths.items()]
        raise NotAtHand

    def history(self) -> View:
        return self._whole

    def history_at_hand(self) -> View:
        raise NotAtHand

    def store(self, tables: Sequence[StoredTable], through: int) -> list[str]:
        """Extend the files to a position. Returns a sentence on each table that was left out."""
        files, notes = self._files, []
        if self._progress.floor and self._current_store.address != files.store.address:
            with suppress(BlackboardError):  # whatever is not copied is projected again
                self._take_over(self._files_in(self._current_store))
        history = None
        with suppress(_NoHistory):
            history = self._whole if files.has_unplaced_erasure() else None
        files.note_erasures(history)
        _delete_outdated(files)
        for table in sorted(tables, key=lambda each: isinstance(each.origin, str)):
            try:
                while end_of(self._chain(table)) < through:
                    with suppress(_Lost):
                        self._extended(table, through)
            except (Broken, duckdb.Error, _NoHistory) as error:
                why = first_line(error).rstrip(".")
                notes.append(f"The table {table.name} is not in cold storage: {why}.")
        return notes

    def clear(self, tables: Sequence[StoredTable]) -> None:
        """Delete outdated and replaced files, and other tables' if they end before the floor."""
        files, floor = self._files, self._progress.floor
        _delete_outdated(files)
        for table in tables:
            self._delete_replaced(table)
        own = {file for table in tables for file in files.usable(table)}
        others = {name: file for name, file in files.stored.items() if file not in own}
        reaching = {file.table for file in others.values() if file.through >= floor}
        files.delete(name for name, file in others.items() if file.table not in reaching)

    @cached_property
    def _current_store(self) -> Store:
        return open_store(marker.last_trim(self._view).cold, self._replica.log.instance)

    def _files_in(self, store: Store) -> ColdFiles:
        cache = self._scratch if self._to else self._folder / "cold"
        return ColdFiles(store, cache, self._view, self._progress)

    @cached_property
    def _files(self) -> ColdFiles:
        instance = self._replica.log.instance
        store = open_store(self._to, instance) if self._to else self._current_store
        return self._files_in(store)

    @cached_property
    def _scratch(self) -> Path:
        made = TemporaryDirectory(prefix="cold-", dir=self._folder, ignore_cleanup_errors=True)
        return Path(self._closing.enter_context(made))

    @cached_property
    def _whole(self) -> View:
        try:
            return whole.of(self._replica).current()
        except BlackboardError as error:
            if not self._to:
                raise
            raise _NoHistory(error) from error

    def _cached(self, table: StoredTable) -> list[ColdFile]:
        return chain(set(self._files.cached(table).values()) - self._lost)

    def _chain(self, table: StoredTable) -> list[ColdFile]:
        if self._to:
            return chain(set(self._files.usable(table)) - self._lost)
        if end_of(cached := self._cached(table)) >= self._progress.floor:
            return cached
        return chain({*self._files.usable(table), *self._files.cached(table).values()} - self._lost)

    def _fetched(self, files: Sequence[ColdFile]) -> list[Segment]:
        for file in files:
            if not self._files.fetch(file):
                self._lost.add(file)
                with suppress(BlackboardError):
                    self._files.delete([file.name])
                self._files.look_again()  # a trim may have merged it into another
                raise _Lost
        return [each.at(self._files.path(each)) for each in files if each.checksum]

    def _extended(self, table: StoredTable, through: int) -> list[ColdFile]:
        """Project the rows that the files lack, and store them, merged with the latest files."""
        files, found = self._files, self._chain(table)
        if (start := end_of(found)) >= through:
            return found
        source = self._view if start >= self._progress.floor else self._whole
        projector = self._projector(source, start, through)
        projector.earlier = lambda table: self._fetched(found)
        projector.whole = self.history
        made = {
            files.described(table, each, digest_at(source, each.through)): each
            for each in projector.unmerged(table) or [Segment(start, through, "", Path())]
        }
        done = []
        for run in _runs([*found, *made]):
            if len(run) == 1 and run[0] not in made:
                done += run
                continue
            parts = self._fetched([each for each in run if each not in made])
            parts += [made[each] for each in run if each in made and each.checksum]
            after, end = run[0].after, run[-1].through
            if len(parts) > 1:
                parts = [projector.merged(table, parts, after, end)]
            merged = Segment(after, end, parts[0].checksum if parts else "", Path())
            done.append(file := files.described(table, merged, run[-1].digest))
            self._put(file, parts[0].path.read_bytes() if parts else b"")
        return done

    def _projector(self, source: View, start: int, through: int) -> Projector:
        if (start, through) not in self._projectors:
            folder = self._scratch / f"{start}-{through}"
            made = closing(Projector(folder, source.at(through), start))
            self._projectors[start, through] = self._closing.enter_context(made)
        return self._projectors[start, through]

    def _put(self, file: ColdFile, data: bytes) -> None:
        self._has_put = True
        self._lost.discard(file)
        try:
            self._files.put(file, data)
        except BlackboardError as error:
            if self._to:
                raise
            _logger.info("The old rows of %s stay on this host: %s", file.table, error.message)
            self._files.keep(file, data)

    def _take_over(self, earlier: ColdFiles) -> None:
        """Copy the usable files from the store that the last trim used."""
        for name, file in earlier.stored.items():
            is_wanted = name == file.name and name not in self._files.stored
            if not is_wanted or earlier.is_outdated(file):
                continue
            if (data := earlier.store.get(name)) is not None:
                self._put(file._replace(erased_at=self._progress.erased_at), data)

    def _delete_replaced(self, table: StoredTable) -> None:
        """Files that go past the floor are spared, since a trim may be making them."""
        files, floor = self._files, self._progress.floor
        if end_of(found := chain(files.usable(table))) >= floor:
            used = {each.name for each in found}
            files.delete(
                name
                for name, file in files.stored.items()
                if files.is_of(table, file) and file.through <= floor and name not in used
            )


def _delete_outdated(files: ColdFiles) -> None:
    files.delete(name for name, file in files.stored.items() if files.is_outdated(file))


def _runs(files: Sequence[ColdFile]) -> Iterator[list[ColdFile]]:
    """Split a chain into runs, each of which is to be merged into one file."""
    start = max((n + 1 for n, each in enumerate(files) if each.size >= FULL_BYTES), default=0)
    if sum(each.size for each in files[start:]) > SMALL_BYTES:
        start += merge_from(files[start:])
    yield from ([each] for each in files[:start])
    run: list[ColdFile] = []
    for file in files[start:]:
        run.append(file)
        if file is files[-1] or sum(each.size for each in run) >= FULL_BYTES:
            yield run
            run = []
