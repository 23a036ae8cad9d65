"""What a writer has just read or folded, so that its next steps need not ask the index again.

Invariant: a memo holds what the index would give at one entry of the log. Only this process's own
fold keeps it up to date. It is emptied if anything else has moved the index, at an erasure or a
trim, and after a fold that failed. It holds rows and not records, since a caller could change a
record's lists. Each row is checked against its checksum whenever it is used.
"""

from collections.abc import Callable, Sequence
from typing import Any

from blackboard.kernel.model.records import Record
from blackboard.kernel.model.rules import R

from . import rows
from .tables import OPEN, Progress, Tables
from .view import AT_POSITION, LATEST, WITH_ID, View

FOLDING = OPEN - 1
"""The position of the fold's own view, which sees all that has been folded."""
_MOST_ITEMS = 256
_MOST_ROW_BYTES = 16_000
_ROW = f"SELECT {rows.RECORD}, v.valid_from, v.replaces, v.slot, v.rank {LATEST}"
_BY_ID, _BY_POSITION = f"{_ROW} {WITH_ID}", f"{_ROW} {AT_POSITION}"
_CONTENT, _VERSION = 9, 12
"""Where a row has its event's content, and where its version's columns begin."""


class Memo:
    """Use it while holding the tables' mutex."""

    def __init__(self) -> None:
        self.sequence = self.position = -1
        self.rows: dict[tuple[str, int], Sequence[Any]] = {}
        """By kind and origin."""
        self.origins: dict[str, int] = {}
        """By id."""
        self.occupants: dict[tuple[str, str], int | None] = {}
        """Origins, by kind and slot."""
        self.empty: set[tuple[str, str]] = set()
        """The kinds and slots that are known to hold nothing."""
        self.used: dict[str, dict[str, bool]] = {}
        """The answers of `is_used`, by kind and prefix."""
        self._items = 0

    def follow(self, progress: Progress) -> None:
        """Note how far the index has come. If it has moved, forget everything."""
        if progress.sequence != self.sequence:
            self.clear()
            self.sequence, self.position = progress.sequence, progress.position

    def begin_fold(self, progress: Progress) -> None:
        """Until `end_fold`, the memo belongs to no entry. So nothing of a failed fold is used."""
        self.follow(progress)
        self.sequence, self.position = -1, FOLDING

    def end_fold(self, progress: Progress) -> None:
        self.sequence, self.position = progress.sequence, progress.position

    def clear(self) -> None:
        for part in (self.rows, self.origins, self.occupants, self.empty, self.used):
            part.clear()
        self._items = 0

    def takes(self, position: int) -> bool:
        """Whether an item that was read at a position may be added now. If so, make room for it."""
        if position != self.position:
            return False
        if self._items == _MOST_ITEMS:
            self.clear()
        self._items += 1
        return True

    def version(self, kind: str, origin: int) -> Sequence[Any] | None:
        """A record's changes, checksum, `valid_from`, `replaces`, slot and rank."""
        row = self.rows.get((kind, origin))
        return row and row[_VERSION:]

    def changed(self, kind: str, origin: int, version: Sequence[Any]) -> None:
        """The fold has given a record a new version."""
        if row := self.rows.pop((kind, origin), None):
            self.keep(kind, (*row[:_VERSION], *version))

    def refiled(self, kind: str, slot: str | None) -> None:
        """A record has entered or left a slot, or moved within it."""
        if slot is not None:
            self.occupants.pop((kind, slot), None)
            self.empty.discard((kind, slot))
            self.used.pop(kind, None)

    def keep(self, kind: str, row: Sequence[Any]) -> None:
        if len(row[_CONTENT] or b"") + len(row[_VERSION] or b"") <= _MOST_ROW_BYTES:
            self.rows[kind, row[1]] = row


class MemoView(View):
    """A view that uses the memo whenever the two are at the same position."""

    def __init__(
        self,
        memo: Memo,
        tables: Tables,
        position: int,
        clock: Callable[[], int],
        repair: Callable[[], object] | None = None,
        sequence: int = 0,
    ) -> None:
        super().__init__(tables, position, clock, repair, sequence)
        self._memo, self._mutex = memo, tables.mutex

    def record(self, kind: type[R], id: str) -> R | None:
        with self._mutex:
            origin = self._memo.origins.get(id) if self._is_in_step() else None
        if origin:
            return self.record_at(kind, origin)
        record = self._load(kind, _BY_ID, id)
        with self._mutex:
            if record and self._memo.takes(self.position):
                self._memo.origins[id] = record.position
        return record

    def record_at(self, kind: type[R], position: int) -> R | None:
        with self._mutex:
            row = self._memo.rows.get((kind._KIND, position)) if self._is_in_step() else None
        return rows.record(kind, row) if row else self._load(kind, _BY_POSITION, position)

    def records_at(self, kind: type[R], positions: Sequence[int]) -> list[R]:
        if len(positions) == 1 and (record := self.record_at(kind, positions[0])):
            return [record]
        return super().records_at(kind, positions)

    def occupant(self, kind: type[R], slot: str) -> R | None:
        with self._mutex:
            known = self._is_in_step() and (kind._KIND, slot) in self._memo.occupants
            origin = self._memo.occupants.get((kind._KIND, slot))
        if known:
            return self.record_at(kind, origin) if origin else None
        record = super().occupant(kind, slot)
        with self._mutex:
            if self._memo.takes(self.position):
                self._memo.occupants[kind._KIND, slot] = record.position if record else None
        return record

    def filed(self, kind: type[R], slot: str, limit: int | None = None) -> list[R]:
        with self._mutex:
            if self._is_in_step() and (kind._KIND, slot) in self._memo.empty:
                return []
        records = super().filed(kind, slot, limit)
        with self._mutex:
            if not records and limit != 0 and self._memo.takes(self.position):
                self._memo.empty.add((kind._KIND, slot))
        return records

    def is_used(self, kind: type[Record], prefix: str) -> bool:
        with self._mutex:
            used = self._memo.used.get(kind._KIND, {}).get(prefix) if self._is_in_step() else None
        if used is None:
            used = super().is_used(kind, prefix)
            with self._mutex:
                if self._memo.takes(self.position):
                    self._memo.used.setdefault(kind._KIND, {})[prefix] = used
        return used

    def _is_in_step(self) -> bool:
        return self.position == self._memo.position

    def _load(self, kind: type[R], sql: str, key: object) -> R | None:
        def build(row: Sequence[Any]) -> R:
            record = rows.record(kind, row)
            with self._mutex:
                if self._memo.takes(self.position):
                    self._memo.keep(kind._KIND, row)
            return record

        found = self.read(build, sql, (kind._KIND, self.position, key))
        return found[0] if found else None
