"""Removing erased or trimmed content from this host's files.

Every step can be repeated, so a crash only delays the purge. A step that fails, as on a full disk,
holds up no read or write. It is reported in `Purge.remaining`, and tried again later.
"""

import errno
import logging
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, cast

import msgspec

from blackboard.common.errors import BlackboardError, Unavailable
from blackboard.kernel import installed
from blackboard.kernel.manifest import StockFeature, load
from blackboard.log import contents, disk, frames
from blackboard.log.contents import SNAPSHOT_BLOBS, blob_name
from blackboard.log.contract import Log
from blackboard.log.database import READER_SECONDS

from .tables import ERASED, Damaged, Progress
from .view import View

if TYPE_CHECKING:
    from blackboard.log.sqlite import SQLiteLog

    from .replica import Replica

RETRY_SECONDS = 5.0
_logger = logging.getLogger("blackboard.erasure")


class Purge:
    """Clears this host's files, and an embedded log, after an erasure or a trim."""

    def __init__(self, replica: "Replica") -> None:
        log, self._tables, self._replica = replica.log, replica.tables, weakref.proxy(replica)
        self._embedded = None if log.remote or replica.is_whole else cast("SQLiteLog", log)
        self._failed_for, self._retry_at = 0, 0.0
        self.remaining: list[str] = []
        """Where the last run left content, why, and what to do about it."""

    def is_due(self, progress: Progress) -> bool:
        """Whether to try now, given that an erasure has yet to be purged."""
        return progress.swept_at != self._failed_for or time.monotonic() >= self._retry_at

    def run(self, progress: Progress, view: View) -> Progress:
        """Do the steps that are left, and give the progress with what is done noted in it."""
        self.remaining = []
        swept_at, index = progress.swept_at, self._tables.path
        log = self._embedded if progress.purged_at < progress.erased_at else None
        if progress.floor:
            from .trimming import whole

            self._try(whole.folder_of(index.parent), partial(whole.sweep, self._replica, progress))
        derived = partial(_purge_derived, index, sidecars(index.parent, progress), view)
        self._once(f"purged-{swept_at}", index.parent, derived)
        if log:
            file = f"{log.location}/log.db"
            self._once(f"purged-{swept_at}-log", file, partial(purge_log, log, view))
        if log and progress.phase == "live":  # a copy stores blobs well ahead of its entries
            strays = partial(contents.delete_strays, log, log.blobs)
            self._once(f"purged-{swept_at}-blobs", f"{log.location}/blobs", strays)
        patience = 0.0
        if progress.vacuumed_at < swept_at and self._try(index, self._tables.vacuum):
            progress, patience = self._note(progress, vacuumed_at=swept_at), READER_SECONDS
        if self.remaining:  # trying these again is costly; looking for a reader to leave is not
            self._failed_for, self._retry_at = swept_at, time.monotonic() + RETRY_SECONDS
        if log:
            self._try(f"{file} and {file}-wal", lambda: log.empty_wal() or _held())
        self._try(f"{index} and {index}-wal", lambda: self._tables.empty_wal(patience) or _held())
        return progress if self.remaining else self._note(progress, purged_at=swept_at)

    def _once(self, marker: str, place: object, step: Callable[[], object]) -> None:
        """Try a step, unless a file beside the index says that some process has done it."""
        done = self._tables.path.with_name(marker)
        if not done.exists() and self._try(place, step):
            with suppress(OSError):
                done.touch()

    def _try(self, place: object, step: Callable[[], object]) -> bool:
        try:
            with disk.explained(str(place)):
                step()
        except Damaged:
            raise
        except BlackboardError as error:
            self.remaining.append(f"Erased content may remain in {place}. {error}")
            return False
        return True

    def _note(self, progress: Progress, **done: int) -> Progress:
        def save() -> Progress:
            noted = msgspec.structs.replace(self._tables.progress(), **done)
            self._tables.save(noted)
            return noted

        try:
            return self._tables.atomically(save)
        except Unavailable:
            return progress


def _held() -> NoReturn:
    raise Unavailable(
        "Another program is reading it.", "End that program's transaction. Delete neither file."
    )


def purge_log(log: Log, view: View) -> bool:
    """Delete erased content's blobs and all snapshots. On an embedded log, also blank the content.

    Commits that were set aside are blanked whole, since a resend holds the same content.
    """
    erased = view.query(
        f"SELECT e.id, c.sequence FROM events e JOIN commits c USING (last) WHERE e.fate = {ERASED}"
    )
    ids = {id for id, _ in erased}
    aside = set() if log.remote else set(view.query("SELECT sequence, line FROM set_aside"))
    rewritten, start = {}, log.start().sequence
    for sequence in sorted({sequence for _, sequence in erased} | {each for each, _ in aside}):
        if sequence <= start:
            continue
        [entry] = log.read(sequence - 1, sequence)
        data = b"\n".join(
            _blanked(line, ids, (sequence, number) in aside, log)
            for number, line in enumerate(frames.lines(entry.data))
        )
        if data != entry.data:
            rewritten[sequence] = data
    for name in log.blobs.names(SNAPSHOT_BLOBS):
        log.blobs.delete(name)
    return log.rewrite(rewritten)


def _blanked(line: bytes, ids: set[str], whole: bool, log: Log) -> bytes:
    try:
        commit = frames.parse(line)
    except frames.Malformed:
        return line
    if isinstance(commit, frames.Seal):
        return line
    kept = []
    for heading, stored in commit.pairs():
        if stored is not None and heading.digest:
            # What was set aside can name any digest, so it is never a reason to delete a blob.
            if heading.id in ids and stored == frames.IN_BLOB and not whole:
                log.blobs.delete(blob_name(heading.digest))
            kept.append(frames.ERASED if whole or heading.id in ids else stored)
    return commit._replace(contents=kept).encode()


def sidecars(derived: Path, progress: Progress) -> Path:
    """The folder of the sidecars that hold nothing erased or trimmed so far."""
    return derived / "search" / f"{progress.swept_at:012}-{progress.board}"


def _salvage(current: Path, view: View) -> None:
    """Build the current folder of sidecars from the previous one, atomically."""
    last = max(current.parent.glob(f"*{current.name[12:]}"), default=current)
    if last >= current:
        return
    try:
        with tempfile.TemporaryDirectory(dir=last) as scratch:
            (made := Path(scratch, "made")).mkdir()
            for feature in installed.stock():
                for target in feature.salvages if isinstance(feature, StockFeature) else ():
                    load(feature, target)(view, last, made)
            made.rename(current)
    except Exception as error:  # nothing may hold up an erasure
        if not current.exists():
            _logger.warning("The search files were not kept, and will be made again: %s", error)


def _purge_derived(index: Path, current: Path, view: View) -> None:
    """Delete everything in the index's folder, except the index and the `current` sidecars."""
    _salvage(current, view)
    for path in {*index.parent.iterdir(), *current.parent.glob("*")} - {current, current.parent}:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)  # another process may be adding files
            if path.exists() and not os.access(path, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        elif not path.name.startswith(index.name):
            path.unlink(missing_ok=True)
