"""One durable `observe` beside the back end's bare synced write, and bulk loading."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager

import nats

from .harness import Result, each_of, in_turns, notes, seconds

TEXT = "Request 4711 to worker 12 took 480 ms while the pool was busy"


@contextmanager
def bare_sqlite(bench):
    with closing(sqlite3.connect(bench.folder / "bare.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (x)")
        yield each_of(lambda: db.execute("INSERT INTO t VALUES (?)", [TEXT]))


@contextmanager
def bare_jetstream(bench):
    """Timed inside the event loop, so the bare write pays for no hop between threads."""

    async def publish():
        timings = []
        for _ in range(100):
            start = time.perf_counter()
            await jetstream.publish("bare", TEXT.encode())
            timings.append(time.perf_counter() - start)
        return timings

    with asyncio.Runner() as runner:
        client = runner.run(nats.connect(bench.server_url))
        jetstream = client.jetstream()
        runner.run(jetstream.add_stream(name="bare", subjects=["bare"]))
        yield lambda: runner.run(publish())
        runner.run(client.close())


def run(bench):
    bare = bare_sqlite if bench.log == "embedded" else bare_jetstream
    with bench.board() as board, bare(bench) as bare_writes:
        ours, theirs = in_turns(each_of(lambda: board.observe("a.b", TEXT)), bare_writes)
    yield Result(
        "one `observe`",
        f"{ours * 1e3:.2f} ms, {ours / theirs:.1f} times the bare write ({theirs * 1e3:.2f} ms)",
        "within 3 times",
        ours <= 3 * theirs,
    )
    items = list(notes(bench.sized(100_000)))
    with bench.board() as board:
        rate = len(items) / seconds(lambda: board.observe_many(items))
        assert board.events(limit=0).total == len(items)
    yield Result(
        f"`observe_many` of {len(items):,}, folded",
        f"{rate:,.0f} a second",
        "20,000",
        rate >= 20_000,
    )
