"""Many slow calls at once, recorded steps and empty calls, beside DBOS on SQLite.

A target is judged against the quickest of DBOS's set-ups, and all of them are shown.
"""

import asyncio
import inspect
import os
import statistics
import time
from functools import partial
from itertools import count, islice

from .control import ROUNDS, elsewhere, received, turns
from .engines import Dbos, Ours
from .harness import Result, growth, in_turns, own_peak_megabytes, seconds

TRIALS = 3
QUEUED = [Dbos(wal=False, queued=True), Dbos(wal=True, queued=True)]
UNQUEUED = [Dbos(wal=False, queued=False), Dbos(wal=True, queued=False)]
MOST_SECONDS = 600
MOST_MEGABYTES = 300


def run(bench):
    if bench.quick:
        yield from (*timing(bench), *rates(bench))
        return
    for engine in (Ours(), *QUEUED):
        yield Result(f"whether {engine.name} syncs each commit", trial(bench, engine, syncing))
    yield from timing(bench)
    yield from rates(bench)
    yield choosing(bench, 10_000)
    yield choosing(bench, 1)
    yield holding(bench)


def timing(bench):
    jobs, steps = bench.sized(1000), bench.sized(300)
    slow = f"{jobs:,} one-second async jobs of one step, from first publish to last finish"
    most, target = (0.5, "half") if bench.log == "embedded" else (1, "all")
    for what, peers, unit, *work in [
        (slow, QUEUED + UNQUEUED, "s", publishing, jobs, one_second),
        ("one recorded step, plain", QUEUED, "ms", plain_steps, steps),
        ("one recorded step, async", QUEUED, "ms", async_steps, steps),
    ]:
        ours, theirs = compared(bench, peers, *work)
        share = ours / min(theirs.values())
        figure = beside(ours, share, theirs, f"{{:.2f}} {unit}")
        yield Result(what, figure, f"at most {target} of DBOS's time", share <= most)


def rates(bench):
    jobs, least = bench.sized(1000), 4 if bench.log == "embedded" else 2
    for how, peers, *work in [
        ("already waiting", QUEUED, draining, jobs),
        ("published one by one meanwhile", QUEUED + UNQUEUED, publishing, jobs, nothing),
    ]:
        ours, theirs = compared(bench, peers, *work)
        times, rated = min(theirs.values()) / ours, {k: jobs / v for k, v in theirs.items()}
        yield Result(
            f"empty activations in {jobs:,} partitions, {how}",
            beside(jobs / ours, times, rated, "{:,.0f} a second"),
            f"{least} times DBOS's empty workflows",
            times >= least,
        )


def choosing(bench, partitions):
    """From one call of a partitioned agent to the next, in the first 20 turns of a worker."""

    def subscribe(team, handler):
        team.agent(on="job", name="job", partition_by="about")(handler)

    def contestant(board, backlog):
        jobs = ({"topic": "job", "text": "Do it", "about": f"k{n % partitions}"} for n in count())
        return turns(board, backlog, subscribe, partial(islice, jobs))

    sizes, partitions = [100, max(100, bench.sized(100_000))], bench.sized(partitions)
    with bench.board() as short, bench.board() as long:
        few, many = in_turns(*map(contestant, (short, long), sizes), rounds=ROUNDS)
    where = f"{partitions:,} partitions" if partitions > 1 else "one partition"
    what = f"a turn with {sizes[1]:,} events waiting in {where}, against 100"
    return growth(what, few * 1e3, many * 1e3, "ms")


def holding(bench):
    calls, peer = bench.sized(5000), QUEUED[-1]
    ours, theirs = (trial(bench, engine, in_flight, calls) for engine in (Ours(), peer))
    return Result(
        f"a worker with {calls:,} async calls in flight, each in a step",
        beside(ours, ours / theirs, {peer.name: theirs}, "{:.0f} MB"),
        f"under {MOST_MEGABYTES} MB",
        ours < MOST_MEGABYTES,
    )


def beside(ours, ratio, theirs, form):
    peers = "; ".join(f"{name}: {form.format(figure)}" for name, figure in theirs.items())
    return f"{form.format(ours)}, {ratio:.2f} times DBOS's best ({peers})"


def compared(bench, peers, *work):
    """Our median, and each peer's by its name. DBOS is quicker with a write-ahead log."""
    peers = [peer for peer in peers if peer.wal or not bench.quick]
    rounds = 1 if bench.quick or bench.scale < 1 else TRIALS
    contestants = [lambda each=each: [trial(bench, each, *work)] for each in (Ours(), *peers)]
    ours, *theirs = in_turns(*contestants, rounds=rounds)
    return ours, dict(zip((peer.name for peer in peers), theirs, strict=True))


def trial(bench, engine, *work):
    with elsewhere(tried, bench, engine, *work) as pipe:
        return received(pipe, MOST_SECONDS)


def tried(pipe, bench, engine, work, *arguments):
    def report(figure):
        pipe.send(figure)
        os._exit(0)  # calls may still be in flight

    async def awaited():
        report(await work(engine, *arguments))

    engine.open(bench)
    pipe.send("ready")
    if inspect.iscoroutinefunction(work):
        asyncio.run(awaited())
    report(work(engine, *arguments))


class Tally:
    """Counts calls, and notes when the first came."""

    def __init__(self):
        self.calls, self.first = 0, None
        self._wanted, self._reached = None, asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def add(self):
        self.calls, self.first = self.calls + 1, self.first or time.perf_counter()
        if self.calls == self._wanted:
            self._loop.call_soon_threadsafe(self._reached.set)

    async def reach(self, calls):
        self._wanted, self._reached = calls, asyncio.Event()
        if self.calls < calls:
            await self._reached.wait()


def counted(engine, job):
    """Serve `job`, and count the calls that have returned."""

    async def work(step):
        await job(step)
        tally.add()

    tally = Tally()
    engine.serve(work)
    return tally


async def nothing(step=None):
    pass


async def one_second(step):
    await step(partial(asyncio.sleep, 1))


async def publishing(engine, jobs, job):
    """The worker is running and has done one job. Each is stored before the next is sent."""
    done = counted(engine, job)
    await engine.start()
    await engine.submit(-1)
    await done.reach(1)
    start = time.perf_counter()
    for n in range(jobs):
        await engine.submit(n)
    await done.reach(jobs + 1)
    await engine.finished(jobs + 1)
    return time.perf_counter() - start


async def draining(engine, jobs):
    """From the first call, which leaves out both sides' start and their first claim."""
    done = counted(engine, nothing)
    for n in range(jobs):
        await engine.submit(n)
    assert not done.calls
    await engine.start()
    await done.reach(jobs)
    await engine.finished(jobs)
    return time.perf_counter() - done.first


def plain_steps(engine, steps):
    timed = []
    engine.call_plain(
        lambda step: timed.extend(seconds(partial(step, lambda: None)) for _ in range(steps))
    )
    return statistics.median(timed) * 1e3


async def async_steps(engine, steps):
    timed = []

    async def job(step):
        for _ in range(steps):
            start = time.perf_counter()
            await step(nothing)
            timed.append(time.perf_counter() - start)

    done = counted(engine, job)
    await engine.start()
    await engine.submit(0)
    await done.reach(1)
    return statistics.median(timed) * 1e3


async def in_flight(engine, calls):
    async def wait():
        inside.add()
        await never.wait()

    inside, never = Tally(), asyncio.Event()
    engine.serve(lambda step: step(wait))
    await engine.start()
    for n in range(calls):
        await engine.submit(n)
    await inside.reach(calls)
    return own_peak_megabytes()


def syncing(engine):
    plain_steps(engine, 1)
    return engine.syncs()
