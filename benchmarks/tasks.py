"""Processes that compete for tasks, and a board with a long backlog."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

from blackboard.features.tasks.model.events import TaskAdded, TaskLinked, draft
from blackboard.kernel.model.rules import Proposal
from blackboard.kernel.write.commits import new_id
from blackboard.kernel.write.session import command

from .harness import Result, notes, percentile, seconds

PROCESSES = 8
LEAST_PAIRS = 0.4
"""For each `observe` that one writer makes in the same time."""
LEAST_SHARE = 0.5 / PROCESSES
"""With less than half of an even share, a process counts as starved."""
MOST_SECONDS = {"claim_next": 0.010, "orient": 0.050}
TASKS_PER_COMMIT = 250
WORKER = """
import sys
from blackboard import Board
with Board.open(sys.argv[1], agent=sys.argv[2]) as board:
    board.observe("bench.ready", "Joined")
    print(flush=True)
    sys.stdin.readline()
    while claim := board.tasks.claim_next():
        claim.done("Done")
    print(flush=True)
"""


def run(bench):
    yield from competition(bench, bench.sized(4000))
    if not bench.quick:
        yield from backlog(bench, bench.sized(100_000))


def load(board, count, *, linked):
    """Add tasks many to a commit. If `linked`, every other one waits for the one before."""

    def adding(state, numbers):
        drafts, previous = [], None
        for n in numbers:
            id = new_id()
            drafts.append(draft(TaskAdded(title=f"Look into request {n}", priority=n % 5), id))
            if linked and n % 2:
                drafts.append(draft(TaskLinked(task=id, on=previous)))
            previous = id
        return Proposal(drafts)

    for start in range(0, count, TASKS_PER_COMMIT):
        numbers = range(start, min(count, start + TASKS_PER_COMMIT))
        board._session.write(command("tasks.add", adding, None, numbers=numbers))
    assert board.tasks.list(limit=0).total == count


def observing(board, count):
    """How many a second one writer makes."""
    return count / seconds(lambda: [board.observe(**note) for note in notes(count)])


def competition(bench, count):
    names = [f"worker{n}" for n in range(PROCESSES)]
    with bench.board() as board, ExitStack() as stack:
        load(board, count, linked=False)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        commands = ([sys.executable, "-c", WORKER, board.location, name] for name in names)
        workers = [stack.enter_context(subprocess.Popen(each, **pipes)) for each in commands]
        assert all(worker.stdout.readline() for worker in workers)
        alone = observing(board, count // 4 + 1)
        start = time.perf_counter()
        for worker in workers:
            print(file=worker.stdin, flush=True)
        assert all(worker.stdout.readline() for worker in workers)
        rate = count / (time.perf_counter() - start)
        alone = (alone + observing(board, count // 4 + 1)) / 2
        done = list(board.events(types=["task.done"]))
    assert len(done) == len({event.details["task"] for event in done}) == count
    tally = Counter(event.agent for event in done)
    least, *_, greatest = sorted(tally[name] / count for name in names)
    yield Result(
        f"{PROCESSES} processes claim and finish {count:,} tasks, against one writer's `observe`s",
        f"{rate:,.0f} pairs a second against {alone:,.0f}: {rate / alone:.2f} times",
        f"at least {LEAST_PAIRS} times",
        rate >= LEAST_PAIRS * alone,
    )
    yield Result(
        "each one's share of those",
        f"{least:.1%} to {greatest:.1%}",
        f"at least {LEAST_SHARE:.2%}",
        least >= LEAST_SHARE,
    )


def backlog(bench, count):
    """Each round is a worker's turn, so every `orient` meets a board that has just changed."""
    timings = {verb: [] for verb in MOST_SECONDS}
    with bench.board() as board:
        load(board, count, linked=True)
        held = []
        for _ in range(min(200, count)):
            timings["claim_next"].append(seconds(lambda: held.append(board.tasks.claim_next())))
            board.checkpoints.save(held[-1].task, objective="Find the cause", pending=["Read logs"])
            timings["orient"].append(seconds(lambda: str(board.orient())))
            held.pop().done("Done")
    for verb, timed in timings.items():
        median, most = percentile(timed, 0.5), MOST_SECONDS[verb]
        yield Result(
            f"`{verb}` among {count:,} tasks",
            f"{median * 1e3:.1f} ms ({percentile(timed, 0.95) * 1e3:.1f} at the 95th percentile)",
            f"under {most * 1e3:.0f} ms",
            median < most,
        )
