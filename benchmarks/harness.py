"""What every benchmark uses: fresh boards on either log, fair timing, and a line of results."""

import os
import resource
import statistics
import sys
import time
import uuid
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from blackboard import Board

MOST_GROWTH = 1.5
"""What ten times the events may cost, in time or in memory."""


class Result(NamedTuple):
    what: str
    figure: str
    target: str = ""
    met: bool | None = None


@dataclass
class Bench:
    """Where a benchmark works."""

    log: str
    folder: Path
    """For all the benchmarks of this log. The server's store is beside it."""
    server_url: str
    scale: float
    """Multiplies sizes; below 1 for a quick look."""
    data: Path | None
    quick: bool = False
    """Whether to leave out the slow peers and the rarer work. Sizes stay, so ratios hold."""

    @property
    def server_store(self):
        return self.folder.with_name("nats")

    def location(self):
        name = uuid.uuid4().hex[:12]
        return str(self.folder / name) if self.log == "embedded" else f"{self.server_url}/{name}"

    def board(self, agent="bench"):
        return Board.open(self.location(), agent=agent, create=True)

    def shared(self, fill, count):
        """Open the board that `fill(board, count)` makes. A run makes each only once."""
        note = self.folder / f"{fill.__name__}-{count}"
        if note.exists():
            return Board.open(note.read_text(), agent="bench")
        board = self.board()
        fill(board, count)
        note.write_text(board.location)
        return board

    def sized(self, count):
        return max(1, round(count * self.scale))


def report(name, bench):
    bench.folder.mkdir(exist_ok=True)
    for result in import_module(f"{__package__}.{name}").run(bench):
        show(bench.log, result)


def show(log, result):
    met = {True: "yes", False: "**no**", None: ""}[result.met]
    print(f"| {' | '.join([log, *result[:3], met])} |", flush=True)


def growth(what, before, after, unit):
    figure = f"{after / before:.2f} times ({before:.4g} to {after:.4g} {unit})"
    return Result(what, figure, f"at most {MOST_GROWTH} times", after <= MOST_GROWTH * before)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(*contestants, rounds=20):
    """Each one's median seconds. They take turns, so that a busy moment costs them all alike.

    A contestant does one round, and gives the seconds of each thing that it timed.
    """
    timings = [[] for _ in contestants]
    for _ in range(rounds):
        for timed, contestant in zip(timings, contestants, strict=True):
            timed += contestant()
    return [statistics.median(timed) for timed in timings]


def each_of(work, count=100):
    """A contestant that times `work` this many times a round."""
    return lambda: [seconds(work) for _ in range(count)]


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def peak_megabytes(process):
    """End a child that is still running, and give the most memory that it has held."""
    if sys.platform == "linux":  # where `ru_maxrss` would count its parent's peak as its own
        peak = _high_water(process.pid)
        process.terminate()
        return peak
    process.terminate()
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1e6


def own_peak_megabytes():
    if sys.platform == "linux":
        return _high_water("self")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _high_water(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def notes(count, start=0):
    """Observations of an everyday size."""
    for n in range(start, start + count):
        yield {
            "topic": f"service{n % 20}.latency",
            "text": f"Request {n} to worker {n % 97} took {n % 911} ms while the pool was busy",
            "confidence": n % 10 / 10,
        }
