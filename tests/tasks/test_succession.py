"""A successor that reads nothing but a briefing's text finishes a killed worker's job."""

import json
import signal
import time

import pytest
from support.processes import outputs, processes

from blackboard import Board

STEPS = [f"part-{n}" for n in range(10)]
WORKER = """
import re, time
with Board.open(location, agent="builder", run="first") as board:
    with board.tasks.claim_next(lease={lease}) as claim:
        names, value = re.findall(r"part-\\d", claim.task.description), 7
        for n, name in enumerate(names):
            def work():
                say(name)
                if n == 6:
                    time.sleep(60)
                return value * 3 + n
            value = claim.step(name, work)
            if n == 3:
                board.checkpoints.save(
                    claim, done=names[:4], pending=names[4:], state={{"factor": 3}}
                )
"""
# It records with `tasks.step`, which skips nothing for it, and it reads nothing from the board.
SUCCESSOR = """
import json, re
agent, text = json.loads(sys.stdin.readline())
def told(pattern):
    return re.search(pattern, text)[1]
task, takeover = re.search(r"`tasks claim (\\w+)( --takeover)?`", text).groups()
names = re.findall(r"part-\\d", told(r"Description: (.*)"))
recorded = json.loads("[" + told(r"not to be repeated: (.*)") + "]")
value = int(told(rf'"{recorded[-1]}" by builder gave (\\d+)'))
factor = json.loads(told(r"State, says builder: (.*)"))["factor"]
with Board.open(location, agent=agent, run="second") as board:
    with board.tasks.claim(task, takeover=bool(takeover)) as claim:
        for n, name in enumerate(names):
            if name not in recorded:
                say(name)
                value = value * factor + n
                board.tasks.step(task, name, value)
        board.checkpoints.save(claim, done=names, supersedes=told(r"Checkpoint (\\w+)"))
        claim.done(str(value))
"""


@pytest.mark.parametrize(("heir", "lease"), [("builder", 600), ("stranger", 1.5)])
def test_a_briefing_is_enough_to_finish_a_killed_workers_job(board, location, heir, lease):
    task = board.tasks.add("Build it", description=f"In order: {', '.join(STEPS)}", priority=1)
    for n in range(25):
        board.tasks.add(f"Some other work, number {n}")
        board.decide(f"other.{n}", "A choice that takes up room in a briefing", reason="To crowd")
    with processes(WORKER.format(lease=lease), location) as [worker]:
        assert [worker.stdout.readline().strip() for _ in range(7)] == STEPS[:7]
        worker.kill()
        assert worker.wait() == -signal.SIGKILL
    while heir == "stranger" and board.get(task.id).holder:
        time.sleep(0.05)

    with Board.open(location, agent=heir, run="second") as fresh:
        briefing = str(fresh.orient())
    with processes(SUCCESSOR, location) as [successor]:
        print(json.dumps([heir, briefing]), file=successor.stdin, flush=True)
        assert outputs([successor]) == [STEPS[6:]]

    steps = [(step.name, step.run) for step in board.tasks.steps(task)]
    assert steps == list(zip(STEPS, ["first"] * 6 + ["second"] * 4, strict=True))
    finished, undisturbed = board.get(task.id), 7 * 3**10 + sum(n * 3 ** (9 - n) for n in range(10))
    assert (finished.status, finished.summary) == ("done", str(undisturbed))
    assert [head.done for head in board.checkpoints.heads(task)] == [STEPS]
