"""A host that has never seen a board: from a snapshot, and by replaying single-event commits."""

import os
import uuid

from blackboard import Board

from .boards import SINGLES, one_at_a_time
from .harness import Result, seconds

LOGS = ["jetstream"]


def run(bench):
    def ready():
        os.environ["BLACKBOARD_HOME"] = str(bench.folder / uuid.uuid4().hex)
        with Board.open(board.location) as new:
            assert new.head() == board.head()

    with bench.shared(one_at_a_time, bench.sized(SINGLES)) as board:
        board.compact()
        seeded = seconds(ready)
        board.erase(board.events(limit=1)[0], reason="An erasure deletes the snapshots")
        replayed = seconds(ready)
        yield Result(
            f"a new host, at {board.head():,} events",
            f"{seeded:.2f} s from a snapshot, {replayed / seeded:.0f} times faster than replay "
            f"({replayed:.1f} s)",
            "10 times",
            replayed >= 10 * seeded,
        )
