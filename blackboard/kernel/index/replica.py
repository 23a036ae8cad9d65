"""A host's replica of a board: the log, and the index that follows it.

Invariant: `current` gives a view of all that the log held when it was called. If the log is shorter
than this host has seen, or differs from that, the replica raises an error and keeps its index.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, TypeVar

from blackboard.common import tracing
from blackboard.common.caching import cached_property
from blackboard.common.errors import Corrupt
from blackboard.log.contract import Cut, Entry, Head, Log
from blackboard.log.lock import HostLock

from .fold import WITNESS, Fold, Own
from .memo import MemoView
from .revision import index_name
from .tables import Damaged, Progress, Tables, altered
from .view import View

if TYPE_CHECKING:
    from .purge import Purge

BATCH_ENTRIES = 2000
BATCH_BYTES = 4 * 2**20
SECOND_LOOK_SECONDS = 4.0
"""How long a log must stay too short before that counts as a loss.

Just after an election, the old leader can answer with an old length.
"""
LOSS_HINT = (
    "This host's index is untouched. Put the log back. Or, to accept the loss or to restore a "
    "backup here, first run `blackboard rebuild --force`."
)
_LANE = f"""SELECT l.lane, l.sequence,
    l.sequence <= ?3 OR EXISTS (SELECT 1 FROM set_aside a WHERE a.sequence = l.sequence)
    OR l.sequence <= (SELECT c.sequence FROM streams s JOIN commits c ON c.last = s.position
        WHERE s.name = ?2)
    FROM lanes l WHERE l.lane BETWEEN ?1 AND ?1 || '{WITNESS}'"""
T = TypeVar("T")


class Replica:
    def __init__(self, log: Log, folder: Path, *, is_whole: bool = False) -> None:
        """`folder` is for this log instance's derived data. A whole replica is never trimmed."""
        self.log, self.is_whole = log, is_whole
        self.folder = folder
        self.tables = Tables(folder / index_name())
        self.fold = self._new_fold()
        self.opened_whole: Replica | None = None
        """What `trimming.whole` has opened for this one."""
        self.progress = Progress()
        self._seen = Progress()
        """The progress of this process's earlier index, if that was deleted or damaged."""
        self.synced_at = 0.0
        self.repairs = 0
        """How often this process has found the index damaged, and begun it again."""
        self.closing = Event()
        self._lock = HostLock(folder.with_suffix(".lock"))
        with self._lock:
            try:
                self.tables.open()
                self.is_new = not self.tables.progress().sequence
            except Damaged:
                self.is_new, self.repairs = True, 1
                self.tables.open(afresh=True)

    @property
    def closed(self) -> bool:
        return self.closing.is_set()

    def current(self) -> View:
        """The board as it is now."""
        head = self.log.head()
        progress = self.progress
        if progress.sequence < self._seen.sequence:
            progress = self.exclusively(self.catch_up)
        elif not self._is_level(progress, head) or self.tables.has_moved():
            try:
                progress = self.tables.progress()
                level = self._is_level(progress, head) and not self.tables.has_moved()
            except Damaged:
                level = False
            if level:
                self.progress = progress
            else:
                progress = self.exclusively(lambda: self.catch_up(head))
        self.synced_at = time.monotonic()
        return self.view(progress)

    def view(self, progress: Progress, *, locked: bool = False) -> View:
        """With `locked`, the caller is within `exclusively`, so the view may use the memo."""

        def clock() -> int:
            return max(self.log.now(), progress.time)

        if not locked:
            return View(self.tables, progress.position, clock, self.rebuild, progress.sequence)
        with self.tables.mutex:
            self.fold.memo.follow(progress)
        return MemoView(
            self.fold.memo, self.tables, progress.position, clock, None, progress.sequence
        )

    def exclusively(self, work: Callable[[], T]) -> T:
        """Run `work` under the host's lock.

        If it finds the index damaged, rebuild that and retry.
        """
        with self._lock:
            try:
                if self.tables.has_moved() and not self.closed:
                    self._reopen(afresh=False)
                return work()
            except Damaged:
                with suppress(Damaged):  # whoever is deleting its files may take the new ones too
                    self._reopen(afresh=True)
                    return work()
                self._reopen(afresh=True)
                return work()

    def whole_on(self, log: Log, folder: Path) -> "Replica":
        return Replica(log, folder, is_whole=True)

    def expect(self, seen: Progress) -> None:
        """Raise unless the log still holds what another index of this host had folded."""
        with suppress(Cut):
            self._continuation(seen, self.log.head())

    def rebuild(self) -> None:
        with self._lock:
            self._reopen(afresh=True)

    def adopt(self, file: Path) -> None:
        """Use this index of the same log from now on."""
        with self._lock, self.tables.mutex:
            self.tables.replace_with(file)
            self.fold = self._new_fold()
            self.progress = self.tables.progress()
            self.catch_up()

    def catch_up(self, head: Head | None = None, own: Own | None = None) -> Progress:
        """Fold to the end of the log, or at least to `head`. Call it within `exclusively`."""
        while True:
            try:
                return self._follow(head or self.log.head(), own)
            except Cut:
                self._start_from_base()
                head = None

    def _start_from_base(self) -> None:
        """Take the base that stands for the entries which a trim has cut from the log."""
        from .scratch import scratch
        from .trimming import base_rows

        try:
            with suppress(Cut), scratch(self.folder) as tables:
                base_rows.load(self.log, tables)
                tables.close()
                with self.tables.mutex:
                    self.tables.replace_with(tables.path)
                    self.fold, self.progress = self._new_fold(), self.tables.progress()
        except FileNotFoundError as error:
            raise Damaged(f"{self.folder} was deleted while in use.", "Try again.") from error

    def _new_fold(self) -> Fold:
        return Fold(self.tables, self.log.blobs, None if self.is_whole else self.log)

    def _follow(self, head: Head, own: Own | None) -> Progress:
        if self.progress.sequence < self._seen.sequence:
            with suppress(Cut):
                self._continuation(self._seen, head)
        if self._is_level(self.progress, head):
            return self._settle(self.progress)
        progress = self.tables.progress()
        if head.sequence < progress.sequence:  # `head` is out of date, or entries are lost
            head = self.log.head()
        if (head.sequence, head.time) != (progress.sequence, progress.stamp):
            entries = self._continuation(progress, head)
            with tracing.span("fold", {"blackboard.entries": head.sequence - progress.sequence}):
                for batch in batches(entries):
                    progress = self.fold.apply(batch, own)
        return self._settle(progress)

    def take(self, entries: Sequence[Entry], own: Own) -> None:
        """Fold the log through entries that this process has appended, given in order.

        The log is read only if other entries came before or between them.
        """
        last = entries[-1]
        if entries[0].sequence != self.progress.sequence + 1 or (
            last.sequence - entries[0].sequence != len(entries) - 1
        ):
            self.catch_up(Head(last.sequence, last.time), own)
            return
        with tracing.span("fold", {"blackboard.entries": len(entries)}):
            progress = self.fold.apply(entries, own)
        self._settle(progress)

    @cached_property
    def _purge(self) -> "Purge":
        from .purge import Purge  # only a board with an erasure or a trim needs it

        return Purge(self)

    def _must_purge(self, progress: Progress) -> bool:
        return progress.purged_at < progress.swept_at and self._purge.is_due(progress)

    def unpurged(self) -> list[str]:
        """Where this host still holds erased content, why, and what to do about it."""
        self.current()
        return self._purge.remaining if self.progress.purged_at < self.progress.erased_at else []

    def lane(self, lane: str, stream: str | None = None) -> int:
        """The sequence of a lane's last entry, accepted or not.

        This also checks the index. If it has that entry but no sign of its effect on `stream`, it
        has lost a row, and other readers would set aside any commit that it guarded. So it is
        rebuilt, but only once: another program may have put a commit in the wrong lane.
        """
        last = 0
        for name, sequence, explained in self.tables.query(
            _LANE, [lane, stream, self.progress.fence]
        ):
            if stream and not explained and not self.repairs:
                raise altered()
            last = sequence if name == lane else last
        return last

    def close(self) -> None:
        self.closing.set()
        if self.opened_whole:
            self.opened_whole.close()
        self.log.close()
        self.tables.close()
        self._lock.close()

    def _reopen(self, *, afresh: bool) -> None:
        with self.tables.mutex:  # no other thread may read the index until it is whole again
            self.repairs += afresh
            try:
                self.tables.open(afresh=afresh)
            except Damaged:
                self.tables.open(afresh=True)
            if self.progress.sequence > self._seen.sequence:
                self._seen = self.progress
            self.fold = self._new_fold()  # the old one has cached the old rows
            self.progress = self.tables.progress()
            self.catch_up()

    def _settle(self, progress: Progress) -> Progress:
        if self._must_purge(progress):
            progress = self._purge.run(progress, self.view(progress, locked=True))
        self.progress, self.synced_at = progress, time.monotonic()
        return progress

    def _is_level(self, progress: Progress, head: Head) -> bool:
        return head == (progress.sequence, progress.stamp) and not self._must_purge(progress)

    def _continuation(self, progress: Progress, head: Head) -> Iterator[Entry]:
        """The entries that are not folded yet.

        Raises `Corrupt` if the log has lost an entry that has been folded.
        """
        self.synced_at = 0.0  # so that no write skips its look at the log meanwhile
        deadline = time.monotonic() + (SECOND_LOOK_SECONDS if self.log.remote else 0)
        while head.sequence < progress.sequence:
            if time.monotonic() > deadline:
                raise Corrupt(
                    f"The log at {self.log.location} is shorter than this host has seen: it ends "
                    f"{self._ending(head)}{progress.position}.",
                    LOSS_HINT,
                )
            time.sleep(0.2)
            head = self.log.head()
        entries = self.log.read(max(progress.sequence - 1, 0), head.sequence)
        if progress.sequence and next(entries).time != progress.stamp:
            raise Corrupt(
                f"The log at {self.log.location} differs from what this host has seen, at or "
                f"before position {progress.position}.",
                LOSS_HINT,
            )
        return entries

    def _ending(self, head: Head) -> str:
        sql = "SELECT max(last) FROM commits WHERE sequence <= ?"
        [(position,)] = self.tables.query(sql, [head.sequence])
        return f"at position {position}, not " if position else "before position "


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        batch.append(entry)
        size += len(entry.data)
        if len(batch) >= BATCH_ENTRIES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
