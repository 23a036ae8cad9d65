"""The Parquet files in cold storage, and which of them still agree with the log.

A file's name records everything that its rows depend on. So there is no list of files to keep in
step, and any host may add a file. A file that an erasure has outdated is never read, even before it
has been deleted.
"""

import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from blackboard.common.caching import cached_property
from blackboard.kernel import installed
from blackboard.kernel.index import scans
from blackboard.kernel.index.revision import plug_ins_revision
from blackboard.kernel.index.tables import OPEN, Progress
from blackboard.kernel.index.trimming.base import LAYOUT
from blackboard.kernel.index.trimming.marker import positions_of
from blackboard.kernel.index.view import View
from blackboard.log.cold.segments import put_checked
from blackboard.log.cold.stores import Store

from .definitions import StoredTable
from .segments import Segment, checksum_of, longest_route

PREFIX = "table-"
_ERASURES = "tables-erasures.json"
"""For each erasure, the first position that it touched. The index forgets that at a trim."""
_NAME = re.compile(
    rf"{PREFIX}(\w+)-(\d+)-(\d+)-(\w+)-(\w+)-(\d+)(?:-(\d+-\w+)\.parquet|\.empty)(?:\.\w+)?"
)


class ColdFile(NamedTuple):
    table: str
    after: int
    through: int
    definition: str
    digest: str
    """The start of the board's digest at `through`."""
    erased_at: int
    """The position of the last erasure before the file was made."""
    checksum: str
    """Empty if the range has no rows, in which case the file is empty too."""

    @property
    def name(self) -> str:
        ending = f"-{self.checksum}.parquet" if self.checksum else ".empty"
        range = f"{self.after:012}-{self.through:012}"
        return (
            f"{PREFIX}{self.table}-{range}-{self.definition}-{self.digest}-{self.erased_at}{ending}"
        )

    @property
    def size(self) -> int:
        return int(self.checksum.partition("-")[0] or 0)

    def at(self, path: Path) -> Segment:
        return Segment(self.after, self.through, self.checksum, path)


def parsed(names: Iterable[str]) -> dict[str, ColdFile]:
    """The tables' files among these names, with any draft that a killed writer left."""
    return {
        m[0]: ColdFile(m[1], int(m[2]), int(m[3]), m[4], m[5], int(m[6]), m[7] or "")
        for m in filter(None, map(_NAME.fullmatch, names))
    }


class ColdFiles:
    """The tables' files in a store, which is listed once until `look_again` is called.

    The local folder `cache` holds files that were fetched from the store, or that it refused.
    """

    def __init__(self, store: Store, cache: Path, view: View, progress: Progress) -> None:
        self.store, self._cache, self._view, self._progress = store, cache, view, progress

    @cached_property
    def stored(self) -> dict[str, ColdFile]:
        return parsed(self.store.names(PREFIX))

    def look_again(self) -> None:
        for known in ("stored", "_erasures"):
            vars(self).pop(known, None)

    def cached(self, table: StoredTable) -> dict[str, ColdFile]:
        """The cache is deleted at each trim or erasure, so nothing in it is outdated."""
        found = parsed(each.name for each in self._cache.glob(f"{PREFIX}{table.name}-*"))
        return {name: file for name, file in found.items() if self.is_of(table, file)}

    def usable(self, table: StoredTable) -> list[ColdFile]:
        return [
            file
            for name, file in self.stored.items()
            if self.is_of(table, file) and name == file.name and not self.is_outdated(file)
        ]

    def is_of(self, table: StoredTable, file: ColdFile) -> bool:
        return file.table == table.name and file.definition == self._definition(table, file.through)

    def is_outdated(self, file: ColdFile) -> bool:
        """Whether a file may hold erased content, or history that a restored log does not have."""
        if file.through > self._progress.floor and (
            file.through > self._view.position or file.digest != digest_at(self._view, file.through)
        ):
            return True
        return file.erased_at < self._progress.erased_at and any(
            file.erased_at < at and (first or 0) <= file.through
            for at, first in self._erasures.items()
        )

    def described(self, table: StoredTable, made: Segment, digest: str) -> ColdFile:
        definition, erased_at = self._definition(table, made.through), self._progress.erased_at
        return ColdFile(
            table.name, made.after, made.through, definition, digest, erased_at, made.checksum
        )

    def path(self, file: ColdFile) -> Path:
        """Where DuckDB can read a file once it has been fetched: in the cache, or in place."""
        cached = self._cache / file.name
        return cached if cached.exists() else self.store.path(file.name) or cached

    def fetch(self, file: ColdFile) -> bool:
        """Make sure that an intact copy is at `path(file)`. False if it is missing or damaged."""
        if file.checksum and file.at(self.path(file)).is_intact():
            return True
        data = self.store.get(file.name) if file.checksum else b""
        if data is None or (file.checksum and checksum_of([data]) != file.checksum):
            (self._cache / file.name).unlink(missing_ok=True)
            return False
        if not self.path(file).exists() or self.path(file).parent == self._cache:
            self.keep(file, data)
        return True

    def keep(self, file: ColdFile, data: bytes) -> None:
        self._cache.mkdir(exist_ok=True)
        (draft := self._cache / f"{uuid.uuid4().hex}.tmp").write_bytes(data)
        draft.replace(self._cache / file.name)

    def put(self, file: ColdFile, data: bytes) -> None:
        put_checked(self.store, file.name, data)
        self.stored[file.name] = file

    def delete(self, names: Iterable[str]) -> None:
        for name in list(names):
            self.stored.pop(name, None)
            self.store.delete(name)

    def has_unplaced_erasure(self) -> bool:
        """Whether an erasure touched events whose positions only the whole history has."""
        return None in self._erasures.values()

    def note_erasures(self, whole: View | None) -> None:
        """Store the first position that each erasure touched, before a trim drops those events.

        Files that end before that position can then stay in use.
        """
        for at, first in self._erasures.items():
            if first is None and whole:
                self._erasures[at] = self._first_touched(whole, at)
        if known := {at: first for at, first in self._erasures.items() if first is not None}:
            self.store.put(_ERASURES, msgspec.json.encode(known))

    @cached_property
    def _erasures(self) -> dict[int, int | None]:
        """The erasures since the oldest file was made, each with the first position it touched."""
        oldest = min((each.erased_at for each in self.stored.values()), default=OPEN)
        sql = "SELECT valid_from FROM versions WHERE kind = 'erasure' AND valid_from > ?"
        noted: dict[int, int] = {}
        if found := self._view.query(sql, [oldest]):
            with suppress(msgspec.DecodeError):
                noted = msgspec.json.decode(self.store.get(_ERASURES) or b"", type=dict[int, int])
        return {at: noted.get(at) or self._first_touched(self._view, at) for (at,) in found}

    def _first_touched(self, view: View, erasure: int) -> int | None:
        [(facts,)] = self._view.query("SELECT facts FROM events WHERE position = ?", [erasure])
        ids = set(msgspec.json.decode(facts)["events"])
        found = positions_of(view, ids, erasure)
        is_known = len(found) >= len(ids) or view is not self._view
        return min(found, default=erasure) if is_known else None

    def _definition(self, table: StoredTable, through: int) -> str:
        """A hash of the table's definition, the events that cannot be read, and the plug-ins."""
        trouble = [[at for at in each if at <= through] for each in self._trouble]
        code = self._plug_ins if self._first_of_a_plug_in <= through else ""
        return sha256(repr((LAYOUT, table.definition, trouble, code)).encode()).hexdigest()[:12]

    @cached_property
    def _plug_ins(self) -> str:
        return plug_ins_revision()

    @cached_property
    def _trouble(self) -> Sequence[list[int]]:
        return [*map(sorted, scans.trouble(self._view, OPEN))]

    @cached_property
    def _first_of_a_plug_in(self) -> int:
        sql = "SELECT min(position) FROM events WHERE type = ? AND type != 'observation.recorded'"
        types = (type for feature in installed.plug_ins().features for type in feature.events)
        return min((self._view.query(sql, [type])[0][0] or OPEN for type in types), default=OPEN)


def digest_at(view: View, position: int) -> str:
    return view.commit_at(position).digest.hex()[:8]


def chain(files: Iterable[ColdFile]) -> list[ColdFile]:
    """The fewest of these files that cover the longest unbroken range from position 0."""
    return longest_route(sorted(files), 0)
