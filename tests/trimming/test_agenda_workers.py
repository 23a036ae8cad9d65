"""Trims beside real workers, and what is left after rounds of their work."""

import random
import re
import time
from collections import Counter

import pytest
from support.processes import outputs, processes, release

from blackboard import Board

TEAM = """
from blackboard import Team

team = Team("triage")
ASPECTS = ["severity", "component"]

def analyse(wake):
    n = wake.events[0].data["n"]
    wake.step("ask", lambda: say(f"{wake.agent}-{n};"), quota="model")
    if n % 5 == 0:
        wake.sleep("rest", 0.02)
    if n % 7 == 0:
        assert wake.request("price", "ask.price", {"n": n}, timeout=60).data == {"n": n}
    wake.publish(f"analysis.{wake.agent}", {"n": n})

for aspect in ASPECTS:
    team.agent(on="report", name=aspect, partition_by="data.key", concurrency=20)(analyse)

@team.agent(on="ask.price")
def prices(wake):
    wake.reply(wake.events[0].data)

@team.agent(join=[f"analysis.{each}" for each in ASPECTS], join_by="data.n", concurrency=20)
def summary(wake):
    wake.publish("triaged", {"n": wake.partition})
"""
WORKER = f"""{TEAM}
import threading
with Board.open(location) as board:
    team.run(board, until_idle=True)
    barrier()
    ended = threading.Event()
    threading.Thread(target=lambda: (sys.stdin.readline(), ended.set()), daemon=True).start()
    while not ended.is_set():
        assert not team.run(board, until_idle=True).failed
        ended.wait(0.01)
"""


@pytest.mark.parametrize(
    ("seed", "reports"),
    [(0, 15), *(pytest.param(n, 200, marks=pytest.mark.slow) for n in range(1, 4))],
)
@pytest.mark.timeout(300)
def test_workers_handle_each_event_once(board, owner, location, cold, new_host, seed, reports):
    chance = random.Random(seed)
    board.quotas.define("model", concurrency=8)
    with processes(WORKER, location, 2) as workers:
        release(workers)
        for n in range(reports):
            data = {"n": n, "key": chance.randrange(6)}
            board.publish("report", data) if n % 2 else board.observe("report", "Seen", data=data)
            if chance.random() < 0.15:
                owner.trim(owner.head() + 1, to=cold)
        give_up_at = time.monotonic() + 30 + reports / 2
        while board.agenda.list() and time.monotonic() < give_up_at:
            owner.trim(owner.head() + 1, to=cold)
            time.sleep(0.1)
        for each in workers:
            print(file=each.stdin, flush=True)
        asked = Counter(re.findall(r"\w+-\d+;", str(outputs(workers))))
    assert len(asked) == asked.total() == 2 * reports
    owner.trim(owner.head() + 1, to=cold)
    fresh = new_host()
    assert fresh.agenda.list() == fresh.agenda.parked() == []
    assert sorted(each.data["n"] for each in fresh.events("triaged")) == [*range(reports)]
    assert fresh.verify().problems == []


@pytest.mark.parametrize("reports", [20, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
def test_rounds_of_work_leave_no_more_behind(tmp_path, cold, reports):
    scope, left, folder = {"say": lambda *_: None}, [], tmp_path / "board"
    exec(TEAM, scope)

    def size():
        return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())

    for round in range(3):
        with Board.open(folder, agent="owner", create=True) as board:
            board.quotas.define("model", concurrency=8)
            for n in range(round * reports, (round + 1) * reports):
                board.publish("report", {"n": n, "key": n})
            assert scope["team"].run(board, until_idle=True).handled > 4 * reports
        before = size()
        with Board.open(folder, agent="owner") as board:
            done = board.trim(board.head() + 1, to=cold)
            left.append(done.kept)
        assert done.notes == []
        assert reports < 1000 or size() < 0.15 * before
    # Each agent's last call stays, and how much that is depends on which call it was.
    assert max(left) < 100 < done.moved, left
