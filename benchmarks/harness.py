"""What every benchmark uses: fresh boards on either log, fair timing, and a line of results."""

import statistics
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from blackboard import Board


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
    server_url: str
    scale: float
    """Multiplies sizes; below 1 for a quick look."""
    data: Path | None

    def location(self):
        name = uuid.uuid4().hex[:12]
        return str(self.folder / name) if self.log == "embedded" else f"{self.server_url}/{name}"

    def board(self, agent="bench"):
        return Board.open(self.location(), agent=agent, create=True)

    def sized(self, count):
        return max(1, round(count * self.scale))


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


def notes(count, start=0):
    """Observations of an everyday size."""
    for n in range(start, start + count):
        yield {
            "topic": f"service{n % 20}.latency",
            "text": f"Request {n} to worker {n % 97} took {n % 911} ms while the pool was busy",
            "confidence": n % 10 / 10,
        }
