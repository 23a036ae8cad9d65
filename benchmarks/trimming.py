"""A million calls in rounds, with a trim after each: what levels off, and what still grows.

One worker lives through them all. After each trim it takes turns with a worker on a board that has
just begun, so latency is a ratio of the same moment.
"""

import asyncio
import statistics
import sys
import threading
import time
from pathlib import Path

from blackboard import Board, Team

from . import disk
from .control import elsewhere, received
from .harness import Result, each_of, growth, in_turns, own_peak_megabytes, seconds

CALLS, ROUNDS, AT_ONCE, PROBES = 1_000_000, 20, 128, 10
MOST_SHARE, MOST_BYTES_A_KEY = 0.15, 64


def run(bench):
    each = bench.sized(CALLS) // ROUNDS
    with (
        bench.board("owner") as board,
        bench.board() as young,
        elsewhere(serve, board.location) as worker,
        elsewhere(serve, young.location) as beginner,
    ):
        rounds = []
        for number in range(ROUNDS):
            work(board, worker, range(number * each, (number + 1) * each))
            found = trimmed(bench, board)
            found["observe"] = ratio(*(each_of(probe(b), PROBES) for b in (young, board)))
            found["call"] = ratio(one_call(young, beginner), one_call(board, worker))
            worker.send(0)
            rounds.append(found | {"memory": received(worker), "trimmer": own_peak_megabytes()})
            print(number + 1, {k: round(v, 2) for k, v in rounds[-1].items()}, file=sys.stderr)
    yield from results(rounds, each * ROUNDS)
    cold = sum(f.stat().st_size for f in cold_of(bench).rglob("*") if f.is_file())
    yield Result("cold storage", f"{cold / 1e6:,.0f} MB, {cold / (each * ROUNDS):.0f} bytes a call")


def results(rounds, calls):
    def median(name, some):
        return statistics.median(each[name] for each in some)

    early, late, first, last = rounds[1:6], rounds[-5:], rounds[0], rounds[-1]
    share = first["after"] / first["before"]
    yield Result(
        f"disk after the first trim, of {calls // ROUNDS:,} calls",
        f"{share:.1%} ({first['after'] / 1e6:.1f} MB of {first['before'] / 1e6:.0f})",
        f"under {MOST_SHARE:.0%}",
        share < MOST_SHARE,
    )
    a_key = (last["after"] - rounds[4]["after"]) / (last["keys"] - rounds[4]["keys"])
    yield Result(
        f"disk after {calls:,} calls",
        f"{last['after'] / 1e6:.1f} MB; it grew by {a_key:.0f} bytes for each used key",
        f"at most {MOST_BYTES_A_KEY}: a hash in the base, and one in the index",
        a_key <= MOST_BYTES_A_KEY,
    )
    for what, name, unit in (
        ("the worker's peak memory", "memory", "MB"),
        ("the trimmer's peak memory", "trimmer", "MB"),
        ("a write", "observe", "times a new board's"),
        ("a call, from publish to handler", "call", "times a new board's"),
    ):
        before, after = median(name, early), median(name, late)
        yield growth(f"{what}, in the last five rounds against early ones", before, after, unit)
    for what, name in (("a trim", "seconds"), ("the longest write during one", "pause")):
        figure = f"{median(name, early):.2f} s early, {median(name, late):.2f} s late"
        yield Result(what, figure)


def cold_of(bench):
    return Path(bench.folder, "cold")


def work(board, worker, numbers):
    async def publish(shared):
        for n in shared:
            await board.publish.aio("job", {"id": n, "text": f"Request {n} took {n % 911} ms"})

    async def together():
        shared = iter(numbers)
        await asyncio.gather(*(publish(shared) for _ in range(AT_ONCE)))

    worker.send(len(numbers))
    asyncio.run(together())
    received(worker, 3600)
    time.sleep(0.5)  # for the last calls' endings


def trimmed(bench, board):
    def weight():
        return disk.weighed(bench, disk.folders(bench, board)).total()

    def keep_writing():
        while not done.wait(0.1):
            writes.append(seconds(probe(board)))

    before, writes, done = weight(), [0], threading.Event()
    (writer := threading.Thread(target=keep_writing)).start()
    took = seconds(lambda: board.trim(board.head() + 1, to=cold_of(bench)))
    done.set()
    writer.join()
    [(hashes,)] = board._session.view().query("SELECT total(length(hashes)) FROM used_keys")
    found = {"before": before, "after": weight(), "keys": hashes / 14}
    return found | {"seconds": took, "pause": max(writes)}


def probe(board):
    """A write that a later trim takes away, so that measuring leaves nothing behind."""
    return lambda: board.publish("probe", {})


def ratio(young, old):
    before, after = in_turns(young, old, rounds=10)
    return after / before


def one_call(board, worker):
    def once():
        worker.send(1)
        time.sleep(0.01)
        return [seconds(lambda: (board.publish("job", {"id": 0}), received(worker)))]

    return once


def serve(pipe, location):
    """Sent a number, it answers after so many calls. Sent 0, it gives its peak memory."""
    team, calls = Team("bench"), threading.Semaphore(0)

    @team.agent(on="job", partition_by="data.id", concurrency=500)
    async def handle(wake):
        calls.release()

    def answer():
        while True:
            for _ in range(count := pipe.recv()):
                calls.acquire()
            pipe.send(count or own_peak_megabytes())

    with Board.open(location) as board:
        team.run(board, until_idle=True)
        threading.Thread(target=answer, daemon=True).start()
        pipe.send("ready")
        team.run(board)
