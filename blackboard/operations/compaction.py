"""Compaction: renewing the Parquet files, the catalog and the snapshot for new hosts.

Nothing depends on it. It only saves later readers time.
"""

from blackboard.analytics.results import Snapshot
from blackboard.common.errors import Denied
from blackboard.kernel.index import snapshot_signers, snapshots
from blackboard.kernel.index.host import mark_compacted
from blackboard.kernel.model.access import OWNER
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs, verb

GROWTH = 1.1
"""A shared snapshot is whole, so it is renewed only once the log has grown by this factor."""


class CompactionVerbs(Verbs):
    @verb(local=True)
    def snapshot(self) -> Snapshot:
        """Bring the catalog up to date: a file that any DuckDB client opens read-only.

        On JetStream it also renews the snapshot that new hosts start from, if the log has grown by
        a tenth and this host holds the key of the owner or of a compactor.

        Example:
            blackboard snapshot
        """
        return compact(self._session, GROWTH)

    @verb(local=True)
    def compact(self) -> Snapshot:
        """Take a snapshot, and renew the one for new hosts however little the log has grown.

        Example:
            blackboard compact
        """
        return compact(self._session, 1)


def compact_unasked(session: Session) -> None:
    """Compact in the background. Nobody is waiting for it, so it fetches no trimmed history."""
    compact(session, GROWTH, sparing=True)


def compact(session: Session, growth: float, *, sparing: bool = False) -> Snapshot:
    from blackboard.analytics.engine import Engine

    if session.past is not None:
        raise Denied(
            "A view of the past takes no snapshot.",
            "Take one of the board itself, and read NAME_at(position) in it.",
        )
    replica = session.replica
    snapshot = Engine.of(replica).snapshot(replica, session.view(), sparing=sparing)
    mark_compacted(replica, snapshot.position)
    replica.tables.empty_wal()
    if replica.log.remote:
        _share(session, growth)
    return snapshot


def _share(session: Session, growth: float) -> None:
    """Publish a snapshot for new hosts, if this host may and the index has grown by `growth`."""
    replica, view, keyring = session.replica, session.view(), session.writer.keyring
    progress = replica.progress
    names = [name for name in (session.author.agent, OWNER) if keyring.has(progress.board, name)]
    signers = [keyring.signer(progress.board, name) for name in names]
    signer = next(
        (each for each in signers if snapshot_signers.may_publish(view, each.public_key)), None
    )
    if signer is None or progress.phase != "live":
        return
    shared = [
        each.progress.position
        for each in snapshots.manifests(replica.log)
        if snapshot_signers.may_publish(view, each.key)
        and each.progress.swept_at >= progress.swept_at
    ]
    new = view.position - max(shared, default=progress.trimmed_at)  # a trim's base is a snapshot
    [(held,)] = view.query("SELECT count(*) FROM events") if progress.floor else [(view.position,)]
    if held > (held - new) * growth:
        snapshots.publish(replica, signer)
