"""Compacting in the background of a process that keeps a board open.

It ends when the board closes.
"""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from contextlib import suppress

from blackboard.common.errors import Invalid, Unavailable
from blackboard.kernel.index.host import COMPACTED, mark_compacted
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.model.times import parse_seconds
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.writer import Author, Writer

LOOK_SECONDS = 15.0
_CHILD = (
    "import os, blackboard, blackboard.operations.compaction as compaction; os.nice(10); "
    "board = blackboard.Board.open(); compaction.compact_unasked(board._session)"
)
_logger = logging.getLogger("blackboard.snapshots")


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
        view, marker, done, age = replica.current(), replica.folder / COMPACTED, 0, self._age
        with suppress(OSError, ValueError):
            done, age = int(marker.read_text()), time.time() - marker.stat().st_mtime
        if view.position <= done:
            return False
        waited = view.now.timestamp() - view.commit_at(done + 1).time / 1e6
        return view.position - done >= self._events or min(age, waited) >= self._age


def _compact_unattended(session: Session) -> None:
    """Compact in a child process if possible, since a busy thread would slow this process."""
    thread, replica = threading.current_thread(), session.replica

    def stop() -> None:  # neither a child nor a call of DuckDB's may outlive the interpreter
        replica.close()
        thread.join()

    atexit.register(stop)
    try:
        mark_compacted(replica, replica.progress.position)
        if session.writer.environment:
            _compact_in_child(session)
        else:
            from .compaction import compact_unasked

            compact_unasked(session)
    finally:
        atexit.unregister(stop)


def _compact_in_child(session: Session) -> None:
    from subprocess import DEVNULL, Popen

    closing = session.replica.closing
    own = {"BLACKBOARD_AGENT": session.author.agent, "BLACKBOARD_COMPACT_EVENTS": "0"}
    environment = {**os.environ, **session.writer.environment, **own}
    program = [sys.executable, "-P", "-c", _CHILD]
    with Popen(program, env=environment, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL) as child:
        while child.poll() is None:
            if closing.wait(0.1):
                child.kill()  # compaction is safe to kill at any step
                return
    if child.returncode:
        raise Unavailable("Its process failed.", "`blackboard snapshot` will say why.")
