"""A real trim that can kill its own process just before any change that it makes.

python -m support.trimmer LOCATION COLD [STEP]
"""

import os
import signal
import sys
from itertools import count

from blackboard import BlackboardError, Board
from blackboard.log.blobs import FolderBlobs
from blackboard.log.jetstream.wire import Wire

_READS = ("INFO", "MSG.GET", "CONSUMER")


def trim(location, cold, stop=0):
    """Trim all that can be. It prints each step's name, and then `done` or the error."""
    steps = count(1)

    def step(name):
        print(name, flush=True)
        if next(steps) == stop:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        with Board.open(location, agent="owner") as board:
            _before_each_change(board._session.replica.log, step)
            board.trim(board.head() + 1, to=cold)
    except BlackboardError as error:
        print(repr(error), flush=True)
    else:
        print("done", flush=True)


def _before_each_change(log, step):
    def watch(owner, method, name_of):
        work = getattr(owner, method)

        def watched(self, first, *others, **named):
            if name := name_of(first):
                step(f"{method} {name}")
            return work(self, first, *others, **named)

        setattr(owner, method, watched)

    def changing(requests):
        subject = requests[0].subject if requests else _READS[0]
        return None if any(word in subject for word in _READS) else subject

    watch(Wire, "pipeline", changing)
    for method in ("put", "delete"):
        watch(FolderBlobs, method, str)
    if not log.remote:
        changes = ("COMMIT", "VACUUM", "PRAGMA wal_checkpoint")
        log._writer.set_trace_callback(lambda sql: sql.startswith(changes) and step(sql))


if __name__ == "__main__":
    trim(*sys.argv[1:3], *map(int, sys.argv[3:]))
