"""How soon a handler wakes, what an idle team costs, and whether a backlog slows the agenda."""

import asyncio
import multiprocessing
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import nats

from blackboard import Board, Team

from .harness import Result, in_turns, notes, percentile

ROUNDS = 10
PAUSE_SECONDS = 0.01
"""Between writes, so that each finds the other process asleep."""
_SPAWN = multiprocessing.get_context("spawn")


def run(bench):
    yield from waking(bench)
    yield idling(bench)
    yield choosing(bench)


def waking(bench):
    """From just before the write to the handler's first line, by the host's monotonic clock."""
    with bench.board() as board, asyncio.Runner() as runner, ExitStack() as stack:
        client = runner.run(nats.connect(bench.server_url))
        stack.callback(lambda: runner.run(client.close()))
        jetstream = client.jetstream()
        runner.run(jetstream.add_stream(name="wake", subjects=["wake"]))
        stack.callback(lambda: runner.run(jetstream.delete_stream("wake")))
        handler = stack.enter_context(elsewhere(handle, board.location))
        consumer = stack.enter_context(elsewhere(consume, bench.server_url))

        def write():
            start = time.monotonic()
            board.publish("wake", {})
            return start

        async def write_bare():
            start = time.monotonic()
            await jetstream.publish("wake", b"{}")
            return start

        ours, bare = [], []
        for _ in range(ROUNDS):
            ours += delays(write, handler, bench.sized(100))
            bare += delays(lambda: runner.run(write_bare()), consumer, bench.sized(100))
    for name, share, most_ms in [("p50", 0.5, 5), ("p99", 0.99, 25)]:
        ms, bare_ms = (percentile(timed, share) * 1e3 for timed in (ours, bare))
        yield Result(
            f"a write to another process's handler, {name} of {len(ours):,}",
            f"{ms:.2f} ms, {ms / bare_ms:.1f} times a bare JetStream wake-up ({bare_ms:.2f} ms)",
            f"under {most_ms} ms",
            ms < most_ms,
        )


def delays(write, woken, count):
    """The first is left out, as a warm-up."""
    timed = []
    for _ in range(count + 1):
        time.sleep(PAUSE_SECONDS)
        start = write()
        timed.append(received(woken) - start)
    return timed[1:]


def handle(pipe, location):
    team = Team("bench")
    team.agent(on="wake", name="sleeper")(lambda wake: pipe.send(time.monotonic()))
    with Board.open(location) as board:
        pipe.send("ready")
        team.run(board)


def consume(pipe, url):
    async def woken(message):
        pipe.send(time.monotonic())

    async def listen():
        client = await nats.connect(url)
        await client.jetstream().subscribe("wake", cb=woken)
        pipe.send("ready")
        await asyncio.Event().wait()

    asyncio.run(listen())


def idling(bench):
    seconds = max(2, 30 * bench.scale)
    with bench.board() as board, elsewhere(idle, board.location, seconds) as pipe:
        share = received(pipe, seconds + 60)
    return Result(
        f"100 idle subscriptions for {seconds:.0f} s",
        f"{share:.2%} of a core",
        "under 1%",
        share < 0.01,
    )


def idle(pipe, location, seconds):
    team = Team("bench")
    for n in range(100):
        team.agent(on=f"topic{n}.>", name=f"agent{n}")(lambda wake: None)

    def measure():
        time.sleep(1)
        start = time.process_time()
        time.sleep(seconds)
        pipe.send((time.process_time() - start) / seconds)

    with Board.open(location) as board:
        team.run(board, until_idle=True)
        pipe.send("ready")
        threading.Thread(target=measure).start()
        team.run(board)


def choosing(bench):
    """From one handler's call to the next: an acknowledgement, a choice among 20, and a start."""
    sizes = [100, max(100, bench.sized(100_000))]
    with bench.board() as short, bench.board() as long:
        few, many = in_turns(*map(turns, (short, long), sizes), rounds=ROUNDS)
    return Result(
        f"one turn with a backlog of {sizes[1]:,}",
        f"{many * 1e3:.2f} ms, {many / few:.2f} times that with 100 ({few * 1e3:.2f} ms)",
        "within 1.5 times",
        many <= 1.5 * few,
    )


def twenty_agents(team, handler):
    for n in range(20):
        team.agent(on=f"service{n}.>", name=f"agent{n}")(handler)


def turns(board, backlog, subscribe=twenty_agents, events=notes, count=20):
    """A contestant that times turns, with the backlog topped up before each round."""
    team, called = Team("bench"), []

    def handler(wake):
        called.append(time.perf_counter())
        if len(called) == count:
            team.stop()

    subscribe(team, handler)
    board.observe_many(events(backlog))

    def contestant():
        called.clear()
        board.observe_many(events(count))
        assert team.run(board).handled == count
        return [later - earlier for earlier, later in pairwise(called)]

    return contestant


@contextmanager
def elsewhere(work, *arguments):
    """Run `work` in another process, and give a pipe from it once it has said that it is ready."""
    ours, theirs = _SPAWN.Pipe()
    process = _SPAWN.Process(target=work, args=(theirs, *arguments))
    process.start()
    try:
        received(ours)
        yield ours
    finally:
        process.terminate()
        process.join()


def received(pipe, seconds=60):
    if not pipe.poll(seconds):
        raise TimeoutError("The other process fell silent.")
    return pipe.recv()
