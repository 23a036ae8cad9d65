"""A group-by over a million observations, beside SQLite over the same JSON."""

import json
import sqlite3
from contextlib import closing

from .boards import MANY, long_history
from .harness import Result, each_of, in_turns, notes

GROUP_BY = "SELECT {topic}, count(*), round(avg({confidence}), 6) FROM observations GROUP BY 1"


def run(bench):
    count, names = bench.sized(MANY), ("topic", "confidence")
    typed = GROUP_BY.format(**{name: name for name in names})
    parsed = GROUP_BY.format(**{name: f"json_extract(body, '$.{name}')" for name in names})
    with (
        bench.shared(long_history, count) as board,
        closing(sqlite3.connect(bench.folder / "json.db")) as db,
    ):
        with db:
            db.execute("CREATE TABLE observations (body TEXT)")
            rows = ([json.dumps(note)] for note in notes(count))
            db.executemany("INSERT INTO observations VALUES (?)", rows)
        board.compact()
        queries = (lambda: board.sql(typed).fetchall(), lambda: db.execute(parsed).fetchall())
        assert set(queries[0]()) >= set(queries[1]())  # the board has a few other topics too
        ours, theirs = in_turns(*(each_of(query, 1) for query in queries), rounds=5)
    yield Result(
        f"a group-by over {count:,} observations",
        f"{ours * 1e3:.0f} ms, {theirs / ours:.1f} times as fast as SQLite over the same JSON",
        "10 times",
        theirs >= 10 * ours,
    )
