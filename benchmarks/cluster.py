"""Four boards on a three-node cluster, against one: what splitting a board gains, and costs.

The same writer processes take turns: all on one board, and spread over four. They and the three
nodes share this machine, so a rate shows what the work costs, not what more machines would give.
"""

import os
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path

from blackboard import Board
from blackboard.kernel.index import host
from blackboard.log import locate

from .control import elsewhere, received
from .harness import Result, notes, percentile, seconds

LOGS = ["jetstream"]
BOARDS, WRITERS, SECONDS, ROUNDS, HISTORY = 4, 8, 2.5, 4, 10_000
NAMES = [f"part{number}" for number in range(BOARDS)]
_COSTS = [("start", "s"), ("download", "MB"), ("disk", "MB")]


def run(bench):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.cluster import Cluster

    with Cluster(bench.folder / "cluster") as cluster:
        whole, parts = cluster.create("whole"), [cluster.create(name) for name in NAMES]
        yield from writing(bench, whole, parts)
        leaders = Counter(cluster.leader(name) for name in NAMES)
        yield Result(
            f"the leaders of {BOARDS} boards",
            ", ".join(f"{leaders[node]} on node {node}" for node in range(3)),
        )
        yield from opening(bench, cluster)


def writing(bench, whole, parts):
    """Each writer is a host of its own, so it folds all that is written to its board."""
    length = max(0.1, SECONDS * bench.scale)
    with ExitStack() as stack:
        writers = [
            stack.enter_context(elsewhere(write, bench.folder / f"host{n}", [whole, part]))
            for n, part in zip(range(WRITERS), cycle(parts))
        ]
        rounds = [[race(writers, place, length) for place in (0, 1)] for _ in range(ROUNDS)]
    rates = [[rate for rate, _ in each] for each in zip(*rounds, strict=True)]
    gain = statistics.median(four / one for one, four in zip(*rates, strict=True))
    one, four = map(statistics.median, rates)
    yield Result(
        f"{WRITERS} hosts that write to {BOARDS} boards, in all",
        f"{four:,.0f} a second, {gain:.2f} times the {one:,.0f} on one board",
    )
    timings = [[took for _, some in each for took in some] for each in zip(*rounds, strict=True)]
    for what, share in (("their median write", 0.5), ("their slowest write in 100", 0.99)):
        one, four = (percentile(each, share) * 1e3 for each in timings)
        yield Result(what, f"{four:.1f} ms, {four / one:.2f} times the {one:.1f} on one board")


def race(writers, place, length):
    """Writes a second in all, and each one's seconds."""
    start = time.monotonic() + 0.1
    for writer in writers:
        writer.send((place, start, start + length))
    timings = [took for writer in writers for took in received(writer)]
    return len(timings) / (time.monotonic() - start), timings


def write(pipe, home, locations):
    os.environ["BLACKBOARD_HOME"] = str(home)
    boards, items = [Board.open(each, agent=home.name) for each in locations], cycle(notes(1000))
    for board in boards:
        board.observe("bench.ready", "Joined")
    pipe.send("ready")
    while True:
        (place, start, end), timings = pipe.recv(), []
        time.sleep(max(0, start - time.monotonic()))
        while not timings or time.monotonic() < end:
            timings.append(seconds(partial(boards[place].observe, **next(items))))
        pipe.send(timings)


def opening(bench, cluster):
    """A new host opens a board, before and after the three beside it grow to the same size."""
    count, own = bench.sized(HISTORY), cluster.create("own")

    def fill(location):
        with Board.open(location, agent="bench") as board:
            board.observe_many(notes(count))

    def cost():
        return [statistics.median(each) for each in zip(*map(first_open, [own] * 3), strict=True)]

    fill(own)
    before = cost()
    for name in NAMES[1:]:
        fill(cluster.url(name))
    for (what, unit), alone, beside in zip(_COSTS, before, cost(), strict=True):
        yield Result(
            f"a new host's {what} for a board of {count:,}, once three others have as many more",
            f"{beside:,.2f} {unit}, {beside / alone:.2f} times what it was",
        )


def first_open(location):
    host.forget(locate.resolve(location))
    began = time.monotonic()
    with Board.open(location, agent="bench") as board:
        board.head()
        took, replica = time.monotonic() - began, board._session.replica
        fetched = replica.log._wire.client.stats["in_bytes"]
    return took, fetched / 1e6, sum(f.stat().st_size for f in replica.folder.rglob("*")) / 1e6
