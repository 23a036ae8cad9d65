"""Running queries and publishing the catalog, for one replica.

Invariant: an answer matches the index at one position, whatever happens to the files meanwhile.
Segments are kept in a folder named for the last erasure or trim. If another happens during a query
or a snapshot, that folder is deleted and the work is done again. So erased content is neither
served nor left on disk, and no row is missed.
"""

import re
import shutil
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from difflib import get_close_matches
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

import duckdb

from blackboard.common.caching import cached_property
from blackboard.common.errors import Invalid, Unavailable
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.tables import Progress
from blackboard.kernel.index.view import View

from . import catalog, sandbox, schema, sqlgen, statements
from .definitions import Broken, FoldDefinition, NotAtHand, Projection, StoredTable, first_line
from .projector import Projector, connect
from .registry import Registry, words
from .results import ColumnInfo, QueryResult, Snapshot, TableInfo
from .segments import Segment, is_older
from .statements import Params

if TYPE_CHECKING:
    from .cold_tables import ColdTables

ATTEMPTS = 6
UNUSED_SECONDS = 7 * 86_400
"""How long the segments of a definition that is no longer installed are kept."""
_LISTINGS = {"show", "show_tables", "information_schema", "pg_catalog", "sqlite_master"} | {
    f"duckdb_{each}" for each in ("columns", "functions", "tables", "views")
}
_GENERATION_PREFIX = "erased-"
_NO_TABLE = re.compile(
    r"(?P<fault>.*Table (?:Function )?with name (?P<name>\w+) does not exist!)(?:\nDid you mean.*)?"
)
T = TypeVar("T")


class Engine:
    """The installed read models and a DuckDB database, kept between one replica's queries."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._registry = Registry()
        self._database = connect(temp_directory=str(folder / f"spill-{uuid.uuid4().hex}"))
        self._mutex = Lock()
        self._published: tuple[Snapshot, object, list[Segment]] | None = None

    @staticmethod
    def of(replica: Replica) -> "Engine":
        if replica not in _ENGINES:
            _ENGINES.setdefault(replica, Engine(replica.folder.absolute() / "analytics"))
        return _ENGINES[replica]

    def sql(
        self, replica: Replica, view: View, query: str, params: Params
    ) -> duckdb.DuckDBPyConnection:
        with closing(self._cursor()) as cursor:
            statements.check_reads(cursor, query)
        return self._retrying(replica, view, partial(self._answer, query=query, params=params))

    def query(self, replica: Replica, view: View, request: sandbox.Request) -> QueryResult:
        return self._retrying(replica, view, partial(self._confined, request=request))

    def snapshot(self, replica: Replica, view: View, *, sparing: bool = False) -> Snapshot:
        """With `sparing`, skip the catalog if it needs trimmed rows to be fetched or replayed."""
        work = self._sparing_snapshot if sparing else self._snapshot
        return self._retrying(replica, view, work, sparing=sparing)

    def store(self, replica: Replica, to: str, through: int) -> list[str]:
        """Put every table's rows through a position in cold storage. Say which were left out."""
        return self._in_cold(replica, to, lambda cold: cold.store(self._stored, through))

    def clear(self, replica: Replica, to: str) -> None:
        """Delete the files in cold storage that hold erased content, or are of no more use."""
        self._in_cold(replica, to, lambda cold: cold.clear(self._stored))

    @property
    def _stored(self) -> list[StoredTable]:
        return [each for each in self._registry.projections if isinstance(each, StoredTable)]

    @cached_property
    def tables(self) -> list[TableInfo]:
        registry = self._registry
        needed = registry.needed(each.name for each in registry.projections)
        empty = partial(sqlgen.versions, paths=[], position=0)
        with closing(self._cursor()) as cursor:
            problems = schema.define(cursor, needed, empty, temporary=True, commented=False)
            found = [_described(cursor, each, problems.get(each)) for each in needed]
        return found + [
            TableInfo(name=name, problem=why) for name, why in registry.problems.items()
        ]

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        with self._mutex:
            cursor = self._database.cursor()
        return cursor.execute("SET enable_progress_bar = false")

    def _define(
        self, cursor: duckdb.DuckDBPyConnection, projector: Projector, query: str
    ) -> tuple[sandbox.Setup, dict[Projection, str]]:
        """Define the read models that a query mentions. Returns the SQL used, and any problems."""
        setup: sandbox.Setup = []

        def stored(table: StoredTable) -> str:
            if projector.floor and table not in read:  # a listing needs no cold storage
                return sqlgen.unread(table)
            chain, lines = projector.current(table)
            tail = f"_{table.name}_tail" if lines else None
            if tail:
                rows = sqlgen.parsed(table, "(SELECT unnest(string_split($1, chr(10))) AS json)")
                loading = f"CREATE TEMP TABLE {tail} AS {rows}", [b"\n".join(lines).decode()]
                cursor.execute(*loading)
                setup.append(loading)
            return projector.versions(table, [segment.path for segment in chain], tail)

        def created(sql: str) -> None:
            setup.append((sql, []))

        mentioned = words(query)
        listing = not _LISTINGS.isdisjoint(mentioned)
        read = self._registry.needed(mentioned)
        needed = self._registry.needed(self._registry.names) if listing else read
        return setup, schema.define(
            cursor,
            needed,
            stored,
            temporary=True,
            commented=listing,
            created=created,
            now=projector.view.now,
        )

    def _confined(self, projector: Projector, request: sandbox.Request) -> QueryResult:
        with closing(self._cursor()) as cursor:
            setup, problems = self._define(cursor, projector, request.query)
        try:
            cold = [each.path for each in projector.borrowed]
            return sandbox.run(request, setup, projector.folder, cold, self._registry.names)
        except Invalid as error:
            if error.message.startswith("Catalog Error"):
                self._explain_missing(error, problems)
            raise

    def _answer(
        self, projector: Projector, query: str, params: Params
    ) -> duckdb.DuckDBPyConnection:
        cursor = self._cursor()
        _, problems = self._define(cursor, projector, query)
        try:
            return statements.run(cursor, query, params)
        except Invalid as error:
            cursor.close()
            if isinstance(error.__cause__, duckdb.CatalogException):
                self._explain_missing(error, problems)
            raise

    def _sparing_snapshot(self, projector: Projector) -> Snapshot:
        """Publish a catalog if all trimmed rows are at hand. Otherwise only extend the segments."""
        with suppress(NotAtHand):
            for table in self._stored:
                projector.earlier(table)
            return self._snapshot(projector)
        problems = dict(self._registry.problems)
        for table in self._stored:
            if not isinstance(table.origin, FoldDefinition):  # a fold needs its trimmed rows
                try:
                    with suppress(NotAtHand):
                        projector.complete(table)
                except (Broken, duckdb.Error) as error:
                    problems[table.name] = first_line(error)
        path = str(self._folder / catalog.own_file())
        return Snapshot(position=projector.view.position, catalog=path, problems=problems)

    def _snapshot(self, projector: Projector) -> Snapshot:
        path = self._folder / catalog.own_file()
        needed = self._registry.needed(self._registry.names)
        if last := self._published:
            snapshot, stamp, cold = last
            same = snapshot.position == projector.view.position
            same = same and all(each.is_intact() for each in cold)
            if same and stamp and stamp == catalog.stamp(projector.folder, path):
                catalog.prune(projector.folder, path)
                return snapshot
        try:
            position, problems = catalog.publish(projector, needed, path)
        except duckdb.Error as error:
            raise OSError(str(error)) from error
        used = {projector.segments(each).folder for each in needed if isinstance(each, StoredTable)}
        for folder in set(projector.folder.glob("*-*")) - used:
            if is_older(folder, UNUSED_SECONDS):
                shutil.rmtree(folder, ignore_errors=True)
        left_out = self._registry.problems | {each.name: why for each, why in problems.items()}
        snapshot = Snapshot(position=position, catalog=str(path), problems=left_out)
        stamp = catalog.stamp(projector.folder, path)
        self._published = None if problems else (snapshot, stamp, projector.borrowed)
        return snapshot

    def _retrying(
        self, replica: Replica, view: View, work: Callable[[Projector], T], *, sparing: bool = False
    ) -> T:
        def attempt(folder: Path, progress: Progress) -> T:
            with ExitStack() as stack:
                projector = stack.enter_context(closing(Projector(folder, view, progress.floor)))
                if progress.floor:
                    cold = stack.enter_context(closing(_cold_tables(replica, progress, folder)))
                    projector.earlier = cache(cold.rows_at_hand if sparing else cold.rows)
                    projector.whole = cold.history_at_hand if sparing else cold.history
                try:
                    return work(projector)
                except Invalid as error:
                    if projector.was_disturbed():
                        raise OSError("its files keep changing") from error
                    raise

        return self._undisturbed(replica, attempt)

    def _in_cold(self, replica: Replica, to: str, work: Callable[["ColdTables"], T]) -> T:
        def attempt(folder: Path, progress: Progress) -> T:
            with closing(_cold_tables(replica, progress, folder, to)) as cold:
                return work(cold)

        replica.current()
        return self._undisturbed(replica, attempt)

    def _undisturbed(self, replica: Replica, work: Callable[[Path, Progress], T]) -> T:
        """Repeat the work until it runs with no erasure, trim or loss of a file along the way."""

        def is_overtaken() -> bool:
            replica.current()
            return self._generation(replica.progress) != folder

        trouble: object = "its files keep changing"
        for _ in range(ATTEMPTS):
            folder = self._generation(progress := replica.progress)
            try:
                folder.mkdir(parents=True, exist_ok=True)
                result = work(folder, progress)
            except Exception as error:
                if not is_overtaken() and not isinstance(error, OSError):
                    raise
                trouble = error
            else:
                if not is_overtaken():
                    return result
        raise Unavailable(
            f"Cannot keep the read models in {self._folder}: {trouble}.",
            "Check that the folder is writable and that the disk has room.",
        )

    def _generation(self, progress: Progress) -> Path:
        """The folder for segments made since the last erasure or trim. Older ones are deleted."""
        name = f"{_GENERATION_PREFIX}{progress.swept_at:012}"
        with suppress(OSError):
            for folder in self._folder.glob(f"{_GENERATION_PREFIX}*"):
                if folder.name < name:
                    shutil.rmtree(folder, ignore_errors=True)
        return self._folder / f"{name}-{sha256(progress.board.encode()).hexdigest()[:12]}"

    def _explain_missing(self, error: Invalid, problems: Mapping[Projection, str]) -> None:
        """Raise a clearer error if the unknown name is a broken read model, or a likely typo."""
        missed = words(error.message.partition("\n")[0].partition(" name ")[2].partition(" ")[0])
        broken = self._registry.problems | {n: why for p, why in problems.items() for n in p.names}
        for name in missed.intersection(broken):
            raise Invalid(
                f"The read model {name} is broken: {broken[name]}", "Correct its definition."
            ) from error
        if unloaded := self._registry.problems:
            reasons = "; ".join(f"{name} ({why})" for name, why in unloaded.items())
            raise Invalid(error.message, f"{error.hint} Not loaded: {reasons}") from error
        if table := _NO_TABLE.match(error.message):
            # DuckDB suggests only its own tables and those that the query mentions.
            for near in get_close_matches(table["name"].lower(), self._registry.names, 1, 0.75):
                said = f'{table["fault"]}\nDid you mean "{near}"?{error.message[table.end() :]}'
                raise Invalid(said, error.hint) from error


_ENGINES: WeakKeyDictionary[Replica, Engine] = WeakKeyDictionary()


def _cold_tables(
    replica: Replica, progress: Progress, folder: Path, to: str | None = None
) -> "ColdTables":
    from .cold_tables import ColdTables  # only a trimmed board needs it

    return ColdTables(replica, progress, folder, to)


def _described(
    cursor: duckdb.DuckDBPyConnection, projection: Projection, problem: str | None
) -> TableInfo:
    found = [] if problem else schema.columns(cursor, projection)
    return TableInfo(
        name=projection.name,
        description=projection.description,
        columns=[ColumnInfo(name=c.name, type=c.type, description=c.description) for c in found],
        problem=problem,
    )
