"""What grows with the log, from 100,000 events to 1,000,000, and what must not."""

import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

from blackboard import Board

from .harness import Result, each_of, in_turns, notes, seconds

MOST_GROWTH = 1.5
MOST_MEGABYTES = 500
GROUP_BY = "SELECT {topic}, count(*), round(avg({confidence}), 6) FROM observations GROUP BY 1"
# Linux carries a parent's peak over to `ru_maxrss` in its child, so there the child asks /proc.
CHILD = """
import pathlib, resource, sys
from blackboard import Board
location, verb, *arguments = sys.argv[1:]
with Board.open(location) as board:
    getattr(board, verb)(*arguments)
if sys.platform == "linux":
    status = pathlib.Path("/proc/self/status").read_text()
    print(1024 * int(status.partition("VmHWM:")[2].split()[0]))
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def run(bench):
    few, many = bench.sized(100_000), bench.sized(1_000_000)
    with bench.board() as small, bench.board() as large:
        for board, count in ((small, few), (large, many)):
            for start in range(0, count, 50_000):
                board.observe_many(notes(min(50_000, count - start), start))
        for what, contestant in READS.items():
            before, after = in_turns(contestant(small), contestant(large))
            yield Result(
                f"{what}, from {few:,} to {many:,} events",
                f"{after / before:.2f} times ({before * 1e3:.3f} to {after * 1e3:.3f} ms)",
                f"under {MOST_GROWTH} times",
                after < MOST_GROWTH * before,
            )
        # Compaction comes before any query, so that it has the whole board to project.
        for verb, *arguments in (["compact"], ["export", bench.folder / "all.jsonl"], ["rebuild"]):
            yield peak_memory(large, many, verb, *arguments)
        yield group_by(bench, large, many)


def opening(board):
    def work():
        with Board.open(board.location) as again:
            again.head()

    return each_of(work, 3)


def reading(read):
    """Reads of records from all over the log, each once, so that no cache flatters a large one."""

    def contestant(board):
        chance, first, head = random.Random(0), board.events(limit=1)[0].position, board.head()

        def one():
            [event] = board.events(after=chance.randint(first, head) - 1, limit=1)
            return event.id, chance.randint(event.position, head)

        chosen = [one() for _ in range(2000)]
        return each_of(lambda: read(board, *chosen.pop()), 100)

    return contestant


READS = {
    "opening a board": opening,
    "a point read": reading(lambda board, id, _: board.get(id)),
    "a point read in the past": reading(lambda board, id, position: board.at(position).get(id)),
}


def peak_memory(board, count, verb, *arguments):
    command = [sys.executable, "-c", CHILD, board.location, verb, *map(str, arguments)]
    printed = []
    took = seconds(lambda: printed.append(subprocess.check_output(command)))
    megabytes = int(printed[0]) / 1e6
    return Result(
        f"peak memory of `{verb}`, {count:,} events",
        f"{megabytes:.0f} MB, in {took:.1f} s",
        f"under {MOST_MEGABYTES} MB",
        megabytes < MOST_MEGABYTES,
    )


def group_by(bench, board, count):
    with closing(sqlite3.connect(bench.folder / "json.db")) as db:
        with db:
            db.execute("CREATE TABLE observations (body TEXT)")
            rows = ([json.dumps(note)] for note in notes(count))
            db.executemany("INSERT INTO observations VALUES (?)", rows)
        names = ("topic", "confidence")
        typed = GROUP_BY.format(**{name: name for name in names})
        parsed = GROUP_BY.format(**{name: f"json_extract(body, '$.{name}')" for name in names})
        queries = (lambda: board.sql(typed).fetchall(), lambda: db.execute(parsed).fetchall())
        assert sorted(queries[0]()) == sorted(queries[1]())
        ours, theirs = in_turns(*(each_of(query, 1) for query in queries), rounds=7)
    return Result(
        f"a group-by over {count:,} observations",
        f"{ours * 1e3:.0f} ms, {theirs / ours:.1f} times as fast as SQLite over the same JSON",
        "10 times",
        theirs >= 10 * ours,
    )
