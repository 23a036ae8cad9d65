"""Each verb's latency on a board of 100,000 events, and on a like one of a million.

The boards take turns at a visit that calls every verb once. So a read meets a board that has just
changed, and is of a record that no earlier visit has brought into a cache. `recall` and
`entities` are searches, which `recall_speed` times.
"""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

from blackboard import Board

from .boards import FEW, MANY, long_history
from .harness import Result, growth

VISITS = 40


def run(bench):
    few, many, visits = bench.sized(FEW), bench.sized(MANY), max(2, bench.sized(VISITS))
    with bench.shared(long_history, few) as small, bench.shared(long_history, many) as large:
        watches = {board: Stopwatch() for board in (small, large)}
        chosen = {board: scattered(board, visits) for board in watches}
        for board in watches:
            board.compact()
        for n in range(visits):
            for board, timed in watches.items():
                for part in (remembering, reading, coordinating, reacting, querying):
                    part(board, timed, f"visit{n}", chosen[board][n])
    yield Result(f"each verb, from {few:,} to {many:,} events", f"medians of {visits} calls")
    for verb in watches[small].timings:
        before, after = (statistics.median(each.timings[verb]) for each in watches.values())
        yield growth(verb, before * 1e3, after * 1e3, "ms")


class Stopwatch:
    def __init__(self):
        self.timings = defaultdict(list)

    def __call__(self, verb, work):
        """Lists are lazy, so the clock runs until one has been read."""
        start = time.perf_counter()
        result = work()
        if isinstance(result, Sequence):
            list(result)
        self.timings[verb].append(time.perf_counter() - start)
        return result


def scattered(board, count):
    """Observations from all over the log, found through a handle with caches of its own."""
    with Board.open(board.location) as apart:
        first, total = (notes := apart.events("*.latency", limit=1))[0].position, notes.total
        offsets = random.Random(0).sample(range(total), count)
        return [apart.events("*.latency", after=first + n - 1, limit=1)[0] for n in offsets]


def remembering(board, timed, name, old):
    timed("`Board.open`, `head` and `close`", lambda: opening(board.location))
    seen = timed("`observe`", lambda: board.observe(f"bench.{name}", "The pool was busy"))
    many = [{"topic": "bench.many", "text": f"Worker {n} was slow"} for n in range(10)]
    timed("`observe_many` of 10", lambda: board.observe_many(many))
    timed("`publish`", lambda: board.publish("bench.ping", {}))
    plan = timed("`decide`", lambda: board.decide(f"plan.{name}", "Wait", because=[seen]))
    timed("`decisions`", board.decisions)
    timed("`beliefs`", lambda: board.beliefs("outage.cause"))
    timed("`conflicts`", board.conflicts)
    timed("`why`", lambda: board.why(plan))
    timed("`diff` of a short span", lambda: board.diff(seen.position, plan.position))
    timed("`memory.pin`", lambda: board.memory.pin(seen))
    mistake = board.observe("bench.mistake", "The pool was idle")
    timed("`retract`", lambda: board.retract(mistake, reason="It was not"))
    timed("`lessons.capture`", lambda: board.lessons.capture("No module named toml", tool="Bash"))
    timed("`lessons.list`", board.lessons.list)
    timed("`lessons.relevant`", lambda: board.lessons.relevant(tool="Bash"))
    timed("`results.put`", lambda: board.results.put(f"The output of {name}"))


def opening(location):
    with Board.open(location) as board:
        board.head()


def reading(board, timed, name, old):
    head = timed("`head`", board.head)
    past = timed("`at` a position", lambda: board.at((old.position + head) // 2))
    timed("`at` a time", lambda: board.at(old.recorded_at))
    timed("`get`", lambda: board.get(old.id))
    timed("`get` by a prefix", lambda: board.get(old.id[:16]))
    timed("`get` in the past", lambda: past.get(old.id))
    timed("`events`, the first 20", lambda: board.events(limit=20))
    timed("`events`, 20 after a position", lambda: board.events(after=old.position, limit=20))
    timed("`events`, 20 of a common topic", lambda: board.events(old.topic, limit=20))
    timed("`events`, 20 of a pattern", lambda: board.events("*.latency", limit=20))
    timed("`events`, all of a rare topic", lambda: board.events("incident.>"))
    timed("`events`, all of a rare type", lambda: board.events(types=["decision.made"]))
    timed("`events`, 20 and their `total`", lambda: board.events(limit=20).total)
    timed("`watch`, to its first event", lambda: watching(board, head - 10))
    timed("`topics.list`", lambda: board.topics.list(limit=20))
    timed("`status`", board.status)
    timed("`orient`", lambda: str(board.orient()))


def watching(board, after):
    with board.watch(after=after, timeout=10) as watch:
        next(watch)


def coordinating(board, timed, name, old):
    timed("`state.put`", lambda: board.state.put(name, 1))
    timed("`state.get`", lambda: board.state.get("setting7"))
    timed("`state.update`", lambda: board.state.update("setting7", lambda value: value + 1))
    timed("`tasks.add`", lambda: board.tasks.add(f"Look into {name}"))
    timed("`tasks.ready`", board.tasks.ready)
    timed("`tasks.list`", lambda: board.tasks.list(limit=20))
    claim = timed("`tasks.claim_next`", board.tasks.claim_next)
    timed("`checkpoints.save`", lambda: board.checkpoints.save(claim.task, objective="Find it"))
    timed("`checkpoints.heads`", lambda: board.checkpoints.heads("work7"))
    timed("`tasks.done`", lambda: claim.done("Done"))
    sent = timed("`inbox.send`", lambda: board.inbox.send("bench", "Have a look"))
    timed("`inbox.list`", board.inbox.list)
    timed("`inbox.acknowledge`", lambda: board.inbox.acknowledge(sent))
    timed("`runs.start`", lambda: board.runs.start("Find the cause", name=name))
    timed("`runs.list`", lambda: board.runs.list(limit=20))
    timed("`runs.show`", lambda: board.runs.show(name))
    timed("`runs.end`", lambda: board.runs.end(name))
    timed("`approvals.list`", board.approvals.list)


def reacting(board, timed, name, old):
    with Board.open(board.location, agent="scout") as other:
        other.publish("incident.alarm", {})
    timed("`agenda.list`", board.agenda.list)
    timed("`agenda.why`", lambda: board.agenda.why("profiler"))
    turn = timed("`agenda.next`", lambda: board.agenda.next(team="ops"))
    timed("`agenda.finish`", lambda: board.agenda.finish(turn.id))
    timed("`breakers.list`", board.breakers.list)


def querying(board, timed, name, old):
    def rows(query, *params):
        assert board.sql(query, list(params)).fetchall()

    board.sql("SELECT count(*) FROM events").fetchall()  # takes in what this visit wrote
    by = "SELECT text FROM observations WHERE {} = ?".format
    timed("`sql`, one row by position", lambda: rows(by("position"), old.position))
    timed("`sql`, one row by id, which is a scan", lambda: rows(by("id"), old.id))
    timed("`sql`, a small table", lambda: rows("SELECT title FROM tasks"))
