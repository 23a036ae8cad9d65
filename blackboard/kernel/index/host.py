"""What a host keeps of a board, and where.

Derived data is keyed by log instance. The host also notes which instance it found at a location,
so that a log which was deleted, or deleted and made again, is reported and never followed.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

from blackboard.common.checkout import expand_home
from blackboard.common.errors import Corrupt, NotFound, Unavailable
from blackboard.log import locate
from blackboard.log.contract import Log
from blackboard.log.keys import Keyring

from .replica import LOSS_HINT, Replica
from .tables import progress_of

COMPACTED = "compacted"
"""The file beside the index that says how far this host has compacted."""
_SEEN = "seen-"


def derived_folder(resolved: str) -> Path:
    if not locate.is_url(resolved):
        return Path(resolved) / "derived"
    return locate.home() / "derived" / sha256(locate.shown(resolved).encode()).hexdigest()[:16]


def keyring(resolved: str, folder: str | os.PathLike[str] | None = None) -> Keyring:
    if chosen := folder or os.environ.get("BLACKBOARD_KEYS"):
        return Keyring(expand_home(chosen).absolute())
    return Keyring((locate.home() if locate.is_url(resolved) else Path(resolved)) / "keys")


def open_replica(resolved: str, open_log: Callable[[bool], Log], *, create: bool) -> Replica:
    """Open a location's replica. The argument of `open_log` says whether to create the log."""
    folder = derived_folder(resolved)
    seen = {path.name.removeprefix(_SEEN) for path in folder.glob(f"{_SEEN}*")}
    try:
        log = open_log(create and not seen)
    except NotFound as error:
        if not seen:
            raise
        raise Corrupt(
            f"The log at {locate.shown(resolved)} is gone, though this host has seen it.",
            LOSS_HINT,
        ) from error
    try:
        if seen and log.instance not in seen:
            raise Corrupt(
                f"The log at {log.location} is not the one that this host has seen there: it "
                "differs from position 1.",
                LOSS_HINT,
            )
        if not seen:
            _note(folder, log.instance)
        replica = Replica(log, folder / log.instance)
        if replica.is_new:  # another revision's index may show that the log has lost events
            for other in set(replica.folder.glob("index-*.db")) - {replica.tables.path}:
                if reached := progress_of(other):
                    replica.expect(reached)
        if log.remote and replica.is_new:
            from . import snapshots

            replica.exclusively(partial(snapshots.seed, replica))
        return replica
    except BaseException:
        log.close()
        raise


def forget(resolved: str) -> bool:
    """Delete this host's derived data for a location, and with it the memory of what it saw.

    Gives whether there was any.
    """
    import shutil

    folder = derived_folder(resolved)
    existed = folder.exists()
    shutil.rmtree(folder, ignore_errors=True)
    return existed


def _note(folder: Path, instance: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{_SEEN}{instance}").touch()
    except OSError as error:
        raise Unavailable(
            f"Cannot keep the board's index in {folder}: {error.strerror}.",
            "Make the folder writable; for a NATS board, BLACKBOARD_HOME can name another.",
        ) from error


def mark_compacted(replica: Replica, position: int) -> None:
    """Note how far this host has compacted, so that its other processes skip that work."""
    with suppress(OSError):
        (replica.folder / COMPACTED).write_text(str(position))
