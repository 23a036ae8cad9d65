"""Compaction, on request and on a schedule. Nothing depends on it: it only saves others time."""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from contextlib import suppress

from blackboard.analytics.results import Snapshot
from blackboard.index import snapshots, trust
from blackboard.index.replica import Replica
from blackboard.model.access import OWNER
from blackboard.model.errors import Denied, Invalid, Unavailable
from blackboard.model.times import parse_seconds

from .session import Session
from .verbs import Verbs, plain, verb
from .writer import Author, Writer

GROWTH = 1.1
"""A shared snapshot is whole, so it is renewed only once the log has grown by this factor."""
LOOK_SECONDS = 15.0
_CHILD = "import os, blackboard; os.nice(10); blackboard.Board.open().snapshot()"
_logger = logging.getLogger("blackboard.snapshots")


class CompactingVerbs(Verbs):
    @verb
    def snapshot(self) -> Snapshot:
        """Bring the catalog up to date: a file that any DuckDB client opens read-only.

        On JetStream it also renews the snapshot that new hosts start from, if the log has grown by
        a tenth and this host holds the key of the owner or of a compactor.

        Example:
            blackboard snapshot
        """
        return compact(self._session, GROWTH)

    @verb
    def compact(self) -> Snapshot:
        """Take a snapshot, and renew the one for new hosts however little the log has grown.

        Example:
            blackboard compact
        """
        return compact(self._session, 1)


def compact(session: Session, growth: float) -> Snapshot:
    from blackboard.analytics.engine import Engine

    if session.past is not None:
        raise Denied(
            "A view of the past takes no snapshot.",
            "Take one of the board itself, and read NAME_at(position) in it.",
        )
    replica = session.replica
    snapshot = Engine.of(replica).snapshot(replica, session.view())
    _mark(replica, snapshot.position)
    if replica.log.remote:
        _share(session, growth)
    return snapshot


def _share(session: Session, growth: float) -> None:
    replica, view, keyring = session.replica, session.view(), session.writer.keyring
    progress = replica.progress
    names = [name for name in (session.author.agent, OWNER) if keyring.has(progress.board, name)]
    signers = [keyring.signer(progress.board, name) for name in names]
    signer = next((each for each in signers if trust.may_publish(view, each.public_key)), None)
    if signer is None or progress.phase != "live":
        return
    shared = [
        each.progress.position
        for each in snapshots.manifests(replica.log)
        if trust.may_publish(view, each.key) and each.progress.erased_at >= progress.erased_at
    ]
    if view.position > max(shared, default=0) * growth:
        snapshots.publish(replica, signer)


def _mark(replica: Replica, position: int) -> None:
    """Tell the host's other processes, so that they do not do the same."""
    with suppress(OSError):
        (replica.folder / "compacted").write_text(str(position))


class CompactionSchedule:
    """Compacts once enough events have come, or the oldest has waited long enough."""

    def __init__(self) -> None:
        try:
            self._events = int(os.environ.get("BLACKBOARD_COMPACT_EVENTS") or 10_000)
            self._age = parse_seconds(os.environ.get("BLACKBOARD_COMPACT_AGE") or "10m")
        except ValueError:
            raise Invalid(
                "BLACKBOARD_COMPACT_EVENTS or BLACKBOARD_COMPACT_AGE is ill-formed.",
                "Give a count such as 10000 (0 turns the schedule off) and a time such as 10m.",
            ) from None

    def start(self, session: Session) -> None:
        if self._events > 0:
            # The thread must not keep alive a board that its user has dropped.
            args = weakref.ref(session.writer), session.author, session.replica.closing
            threading.Thread(None, self._run, "blackboard-compactor", args, daemon=True).start()

    def _run(self, ref: "weakref.ref[Writer]", author: Author, closing: threading.Event) -> None:
        while not closing.wait(min(LOOK_SECONDS, max(self._age, 0.1))) and (writer := ref()):
            try:
                if self._is_due(writer.replica):
                    _compact_unattended(Session(writer, author))
            except Exception as error:
                if not closing.is_set():
                    _logger.warning("Compaction failed, and will be tried again: %s", error)
            del writer

    def _is_due(self, replica: Replica) -> bool:
        view, marker, done, age = replica.current(), replica.folder / "compacted", 0, self._age
        with suppress(OSError, ValueError):
            done, age = int(marker.read_text()), time.time() - marker.stat().st_mtime
        if view.position <= done:
            return False
        waited = view.now.timestamp() - view.commit_at(done + 1).time / 1e6
        return view.position - done >= self._events or min(age, waited) >= self._age


def _compact_unattended(session: Session) -> None:
    """In a child if one can open the board: a busy thread would slow every call of this process."""
    thread, replica = threading.current_thread(), session.replica

    def stop() -> None:  # neither a child nor a call of DuckDB's may outlive the interpreter
        replica.close()
        thread.join()

    atexit.register(stop)
    try:
        _mark(replica, replica.progress.position)
        if session.writer.environment:
            _compact_in_child(session)
        else:
            compact(session, GROWTH)
    finally:
        atexit.unregister(stop)


def _compact_in_child(session: Session) -> None:
    from subprocess import DEVNULL, Popen

    closing = session.replica.closing
    own = {"BLACKBOARD_AGENT": session.author.agent, "BLACKBOARD_COMPACT_EVENTS": "0"}
    environment = {**os.environ, **session.writer.environment, **own}
    quiet = {"stdin": DEVNULL, "stdout": DEVNULL, "stderr": DEVNULL}
    with Popen([sys.executable, "-P", "-c", _CHILD], env=environment, **plain(quiet)) as child:
        while child.poll() is None:
            if closing.wait(0.1):
                child.kill()  # which harms nothing, at any step
                return
    if child.returncode:
        raise Unavailable("Its process failed.", "`blackboard snapshot` will say why.")
