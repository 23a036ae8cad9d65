"""64 processes that write to one board as fast as they can, beside one that has it to itself."""

import json
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle

from blackboard import Board

from .harness import Result, notes

PROCESSES, SECONDS, ROUNDS = 64, 3, 2


def run(bench):
    count, length = max(2, bench.sized(PROCESSES)), max(0.1, SECONDS * bench.scale)
    with bench.board() as quiet, bench.board() as busy, ExitStack() as stack:
        alone, crowd = started(stack, quiet, 1), started(stack, busy, count)
        turns = [[race(each, length) for each in (alone, crowd)] for _ in range(ROUNDS)]
        stored = Counter(event.id for event in busy.events("*.latency"))
    one, many = (statistics.mean(map(rate, races)) for races in zip(*turns, strict=True))
    reports = [report for _, raced in turns for report in raced]
    acknowledged = Counter(id for report in reports for id in report["ids"])
    errors = Counter(error for report in reports for error in report["errors"])
    shares = Counter()
    for report in reports:
        shares[report["agent"]] += len(report["ids"]) / acknowledged.total()
    yield Result(
        f"{count} writer processes, in all",
        f"{many:,.0f} a second, {many / one:.2f} times one writer's {one:,.0f}",
        "at least half",
        many >= one / 2,
    )
    yield Result("their errors", f"{errors.total()} {dict(errors) or ''}", "none", not errors)
    yield Result(
        "their acknowledged writes that are on the board",
        f"{(acknowledged & stored).total():,} of {acknowledged.total():,}, "
        f"with {(stored - acknowledged).total()} besides",
        "all, once",
        stored == acknowledged,
    )
    yield Result(
        "each one's share of those",
        f"{min(shares.values()):.2%} to {max(shares.values()):.2%}, where {1 / count:.2%} is even",
    )
    yield Result("their slowest write", f"{max(each['slowest'] for each in reports) * 1e3:,.0f} ms")


def started(stack, board, count):
    """Writers that have opened the board and joined it, and wait for the word."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", __name__, board.location]
    writers = [
        stack.enter_context(subprocess.Popen([*command, f"writer{n}"], **pipes))
        for n in range(count)
    ]
    assert all(writer.stdout.readline() for writer in writers), "A writer failed to start."
    return writers


def race(writers, length):
    start = time.monotonic() + 0.1
    for writer in writers:
        print(start, start + length, file=writer.stdin, flush=True)
    return [json.loads(writer.stdout.readline()) for writer in writers]


def rate(reports):
    return sum(len(each["ids"]) for each in reports) / max(each["took"] for each in reports)


def write(board, start, end):
    """Both times are by the host's monotonic clock, which all its processes share."""
    ids, errors, slowest, items = [], [], 0, cycle(notes(1000))
    time.sleep(max(0, start - time.monotonic()))
    while (before := time.monotonic()) < end:
        try:
            ids.append(board.observe(**next(items)).id)
        except Exception as error:
            errors.append(type(error).__name__)
        slowest = max(slowest, time.monotonic() - before)
    took = before - start
    return {"agent": board.agent, "ids": ids, "errors": errors, "slowest": slowest, "took": took}


if __name__ == "__main__":
    with Board.open(sys.argv[1], agent=sys.argv[2]) as board:
        board.observe("bench.ready", "Joined")
        print(flush=True)
        for line in sys.stdin:
            print(json.dumps(write(board, *map(float, line.split()))), flush=True)
