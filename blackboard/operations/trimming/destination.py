"""What a trim makes sure of before it changes anything in cold storage.

A copy of a board's files, or a restored backup, has the same folder there as the original. Each
would delete or blank what the other needs, so only one of them may go on with that folder.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from blackboard.common.errors import BlackboardError, Conflict
from blackboard.kernel.index.trimming import base
from blackboard.log.cold import segments
from blackboard.log.cold.segments import Segment
from blackboard.log.cold.stores import Store, open_store
from blackboard.log.contract import Log

_KEEPER = "keeper"
"""The file that says where the embedded log was when it was last trimmed."""


def prepared(log: Log, cold: str) -> Store:
    """Open cold storage. Raise if earlier segments are missing, or another copy is using it."""
    store, earlier = open_store(cold, log.instance), base.current(log)
    if earlier and earlier.cold == cold:  # a disk that is not mounted must not get a new folder
        _require(store, earlier.segments)
    store.make()
    if earlier and (wanted := lacking(store, earlier.segments)):
        _require(earlier.store(), wanted)
    if _has_another_keeper(log, store) or _has_a_later_base(log, store):
        raise Conflict(
            f"Another copy of this board keeps its history in {cold}: the one that this was copied "
            "from, or this one before it was restored.",
            "Trim to another place. That copies all that this one needs.",
        )
    if not log.remote:
        store.put(_KEEPER, bytes(Path(log.location).resolve()))
    return store


def lacking(store: Store, listed: Sequence[Segment]) -> list[Segment]:
    there = set(store.names(segments.PREFIX))
    return [each for each in listed if each.name not in there]


def _require(store: Store, listed: Sequence[Segment]) -> None:
    if missing := lacking(store, listed):
        raise segments.damaged(store, missing[0].name)


def _has_a_later_base(log: Log, store: Store) -> bool:
    spares = [name for name in store.names(base.BLOBS) if name.endswith("-base")]
    own = base.current(log)  # read second: a concurrent trim cuts before it stores its spare
    return max(spares, default="") > (base.header_name(own.name) if own else "")


def _has_another_keeper(log: Log, store: Store) -> bool:
    """Whether the folder that last trimmed to this store is another copy that still exists."""
    if log.remote or not (said := store.get(_KEEPER)):
        return False
    from blackboard.log.sqlite import SQLiteLog

    folder = Path(said.decode(errors="surrogateescape"))
    with suppress(BlackboardError, OSError):
        if not folder.samefile(log.location):
            with closing(SQLiteLog(folder, create=False)) as other:
                return other.instance == log.instance
    return False
