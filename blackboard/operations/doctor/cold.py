"""The doctor's checks of cold storage: that its files are there, not what they hold."""

from collections.abc import Iterator

from blackboard.common.errors import BlackboardError
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.index.trimming import base, marker, whole
from blackboard.operations.trimming.destination import lacking

from .findings import DoctorFinding, note, problem


def cold_findings(replica: Replica) -> Iterator[DoctorFinding]:
    if not replica.progress.floor:
        return
    header, last = base.current(replica.log), marker.last_trim(replica.current())
    if header is None or header.name != last.name:
        yield note(
            "trim",
            "A trim is running or was stopped, so the log still holds what it was to move.",
            "If none is running, run the same `blackboard trim` again.",
        )
    if header:
        yield from _segments(header)
    if (folder := whole.folder_of(replica.folder)).exists():
        yield note(
            "cold_storage",
            f"{folder} is this host's index of the whole history, made to read what was trimmed.",
            "It is safe to delete. A trim deletes it once it has lain unused for two days.",
        )


def cold_problems(replica: Replica) -> list[DoctorFinding]:
    """What keeps this host from reading trimmed history."""
    header = base.current(replica.log) if replica.current().floor() else None
    return [*_segments(header)] if header else []


def _segments(header: base.Base) -> Iterator[DoctorFinding]:
    try:
        store = header.store()
        store.get(header.segments[-1].ids)  # a listing would show a missing store as merely empty
        missing = [each.name for each in lacking(store, header.segments)]
    except BlackboardError as error:
        works = "Until then, only what is in force can be read and written."
        yield problem("cold_storage", error.message, f"{error.hint} {works}")
        return
    if missing:
        yield problem(
            "cold_storage",
            f"The cold storage at {header.cold} lacks {len(missing):,} of its "
            f"{len(header.segments):,} segments, such as {missing[0]}.",
            "Restore them from a backup of that storage, and run `blackboard verify`.",
        )
