"""The whole replica of a trimmed board: a second one, which reads cold storage and drops nothing.

Code that needs trimmed history runs on this replica as it would on any other. Its first use builds
it, by replaying that history. A trim deletes it unless it has been used in the last two days.
"""

import logging
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from blackboard.common import forks
from blackboard.common.errors import BlackboardError
from blackboard.kernel.index.tables import Progress, progress_of
from blackboard.kernel.model.rules import could_be_id
from blackboard.log import checks, contents, frames
from blackboard.log.cold import segments
from blackboard.log.contract import Cut, Entry, Log

from . import base

if TYPE_CHECKING:
    from blackboard.kernel.index.replica import Replica

_MOST_ENTRIES_BEHIND = 20_000
"""After an erasure, a whole replica that is further behind is deleted instead of caught up."""
_IDLE_SECONDS = 2 * 86_400
_opening = forks.mutex()
_logger = logging.getLogger("blackboard.trimming")


class _WholeLog:
    """A log with the entries that were cut from it. It is only for reading."""

    def __init__(self, log: Log) -> None:
        self._log = log

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    def read(self, after: int, through: int) -> Iterator[Entry]:
        while after < through:
            with suppress(Cut):
                for entry in self._log.read(after, through):
                    yield self._filled(entry) if frames.IN_BLOB in entry.data else entry
                    after = entry.sequence
                return
            header = base.current(self._log)
            assert header is not None
            for number, segment in enumerate(header.segments, 1):
                if after < segment.last and segment.first <= through:
                    _logger.info("Reading cold storage: %d of %d.", number, len(header.segments))
                    entries = segments.read(header.store(), segment)
                    yield from (each for each in entries if after < each.sequence <= through)
            after = max(after, header.segments[-1].last)

    def _filled(self, entry: Entry) -> Entry:
        """The entry with its blobs' content inline, since a trim may delete those at any time."""

        def content(event: frames.Heading, stored: bytes) -> bytes:
            if stored != frames.IN_BLOB:
                return stored
            found = contents.fetch(stored, event.digest or "", self._log.blobs)
            if not found and self._log.start().sequence >= entry.sequence:
                raise checks.cut_away(self._log.location, entry.sequence)
            return found or stored

        return segments.with_contents(entry, content)

    def rewrite(self, entries: Mapping[int, bytes]) -> bool:
        return False

    def close(self) -> None:
        """The log belongs to the trimmed replica."""


def log_of(log: Log) -> Log:
    """The log from its first entry, whether or not it has been cut."""
    return log if isinstance(log, _WholeLog) else cast(Log, _WholeLog(log))


def folder_of(derived: Path) -> Path:
    return derived.with_name(f"{derived.name}-whole")


def of(replica: "Replica") -> "Replica":
    """A replica with the board's whole history: the given one, unless it has been trimmed."""
    if not replica.progress.floor:
        return replica
    with _opening:
        if replica.opened_whole is None:
            replica.opened_whole = _opened(replica)
            if replica.opened_whole.is_new:
                _logger.info("Reading trimmed history from cold storage, once for this host.")
        with suppress(OSError):
            _last_use(replica).touch()
        return replica.opened_whole


def holds(replica: "Replica", prefix: str) -> bool:
    """Whether a trimmed event's id may begin with `prefix`. It replays nothing to find out."""
    if not (replica.progress.floor and could_be_id(prefix)):
        return False
    header = base.current(replica.log)
    if header is None or header.reached.floor < replica.progress.floor:  # a trim is unfinished
        cut, id = header.segments[-1].last if header else 0, f'"{prefix}'.encode()
        if any(id in each.data for each in log_of(replica.log).read(cut, replica.progress.fence)):
            return True
    if header is None:
        return False
    store = header.store()
    return any(f"\n{prefix}" in segments.ids_in(store, each) for each in reversed(header.segments))


def sweep(replica: "Replica", progress: Progress) -> None:
    """Delete the whole replica if it is idle, or if clearing an erasure from it would be slow."""
    if not (folder := folder_of(replica.folder)).exists():
        return
    reached = progress_of(folder / replica.tables.path.name) or Progress()
    is_wanted = reached.trims == progress.trims or _is_in_use(replica)
    if is_wanted and reached.purged_at >= progress.erased_at:
        return
    if is_wanted and progress.sequence - reached.sequence < _MOST_ENTRIES_BEHIND:
        with suppress(BlackboardError), closing(_opened(replica)) as whole:
            if not whole.unpurged():
                return
    shutil.rmtree(folder)


def _last_use(replica: "Replica") -> Path:
    return folder_of(replica.folder).with_suffix(".used")


def _is_in_use(replica: "Replica") -> bool:
    with suppress(OSError):
        return time.time() - _last_use(replica).stat().st_mtime < _IDLE_SECONDS
    return False


def _opened(replica: "Replica") -> "Replica":
    return replica.whole_on(log_of(replica.log), folder_of(replica.folder))
