"""Getting erased content out of files. Every step can be repeated, so a crash only delays it."""

import shutil
from pathlib import Path

from blackboard.log import frames
from blackboard.log.contents import blob_name
from blackboard.log.contract import Log

from .tables import ERASED
from .view import View

SNAPSHOT_BLOBS = "snapshot-"
"""How the names of blobs that hold derived data begin."""


def purge_log(log: Log, view: View) -> bool:
    """Delete erased content's blobs and all snapshots, and blank it in the log if that can be.

    Commits that were set aside are blanked whole, since a resend holds the same content.
    """
    erased = view.query(
        f"SELECT e.id, c.sequence FROM events e JOIN commits c USING (last) WHERE e.fate = {ERASED}"
    )
    ids = {id for id, _ in erased}
    aside = set() if log.remote else set(view.query("SELECT sequence, line FROM set_aside"))
    rewritten = {}
    for sequence in sorted({sequence for _, sequence in erased} | {each for each, _ in aside}):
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


def purge_derived(index: Path, erased_at: int) -> None:
    """Delete all that lies beside the index, once for each erasure; it is made again on demand."""
    marker = index.with_name(f"purged-{erased_at}")
    if marker.exists():
        return
    for path in index.parent.iterdir():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif not path.name.startswith(index.name):
            path.unlink(missing_ok=True)
    marker.touch()
