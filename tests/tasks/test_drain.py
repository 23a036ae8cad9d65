"""Real processes race for tasks, and are killed and paused. Only the log says what happened."""

import json
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from itertools import count
from random import Random

import pytest
from support.processes import outputs, processes, release

WORKERS, HOSTS = 8, 3
LEASE, PAUSE = 0.8, 1.0
DRAINER = """
import os, random, time
from blackboard import LeaseLost
with Board.open(location, agent=f"worker{{me}}", run=str(os.getpid())) as board:
    barrier()
    while board.tasks.list(status="done", limit=0).total < {size}:
        if claim := board.tasks.claim_next(lease={lease}, wait=0.2):
            try:
                with claim:
                    if claim.task.attempts == 1 and claim.task.metadata:
                        os.kill(os.getpid(), claim.task.metadata["signal"])
                    claim.step("work", lambda: time.sleep(random.uniform(0, {work})))
                    claim.done(claim.token)
                    say(claim.token)
            except LeaseLost:
                pass
"""
RIVAL = """
import json
with Board.open(location, agent=f"worker{me}") as board:
    say("ready")
    for line in sys.stdin:
        try:
            claim = board.tasks.claim(line.strip()) if line.strip() else board.tasks.claim_next()
            say(json.dumps({"won": claim and claim.task.id}))
        except Conflict as error:
            say(json.dumps({"won": None, "told": str(error)}))
"""


def on_host(number):
    """A JetStream board's hosts share neither a lock nor an index."""
    return os.environ | {"BLACKBOARD_HOME": f"{os.environ['BLACKBOARD_HOME']}-{number % HOSTS}"}


def plan(board, size, random):
    """What each task waits for. Two strike their first holder, so some faults always hit home."""
    waits = {}
    struck = {0: {"signal": int(signal.SIGKILL)}, 1: {"signal": int(signal.SIGSTOP)}}
    for n in range(size):
        earlier = list(waits)[-40:]
        needed = random.sample(earlier, random.randint(0, 3)) if n >= WORKERS else []
        task = board.tasks.add(
            f"Task {n}", depends_on=needed, priority=random.randrange(3), metadata=struck.get(n)
        )
        waits[task.id] = needed
    return waits


def drain(code, location, faults, random):
    """Replace the killed and wake the paused until all have finished. Give what they reported."""
    with ExitStack() as stack:
        first = stack.enter_context(processes(code, location, WORKERS, on_host))
        release(first)
        everyone, alive, paused, hosts = [*first], [*first], {}, count()
        next_fault = time.monotonic()
        while alive:
            time.sleep(0.01)
            now = time.monotonic()
            if faults and now > next_fault:
                os.kill(random.choice(alive).pid, faults.pop())
                next_fault = now + random.uniform(0, 0.5)
            for process in [*alive]:
                changed, status = os.waitpid(process.pid, os.WNOHANG | os.WUNTRACED)
                if changed and os.WIFSTOPPED(status):
                    paused[process] = now + PAUSE
                elif changed:
                    process.returncode = os.waitstatus_to_exitcode(status)
                    assert process.returncode in (0, -signal.SIGKILL)
                    alive.remove(process)
                    if process.returncode:
                        host = processes(code, location, env=lambda _: on_host(next(hosts)))
                        [heir] = stack.enter_context(host)
                        print(file=heir.stdin, flush=True)
                        alive.append(heir)
                        everyone.append(heir)
                elif paused.get(process, now) < now:
                    del paused[process]
                    os.kill(process.pid, signal.SIGCONT)
        return {word for process in everyone for word in process.stdout.read().split()} - {"ready"}


def judge(board, waits):
    """Replay the log against the promises. Give the finishing tokens, and how many lapsed."""
    claims, ends, finished, stepped, lapses = {}, {}, {}, set(), 0
    kinds = ["claimed", "renewed", "stepped", "released", "done"]
    for event in board.events(types=[f"task.{kind}" for kind in kinds]):
        task = event.details["task"]
        assert task not in finished, event
        assert finished.keys() >= set(waits[task]), event
        if event.type == "task.claimed":
            if task in claims:
                assert event.recorded_at >= ends[task], event
                lapses += 1
            claims[task] = event
        assert (event.agent, event.run) == (claims[task].agent, claims[task].run), event
        if event.type in ("task.claimed", "task.renewed"):
            ends[task] = event.recorded_at + timedelta(seconds=LEASE)
        elif event.type == "task.stepped":
            assert task not in stepped, event
            stepped.add(task)
        elif event.type == "task.released":
            del claims[task]
        else:
            assert event.text == claims[task].id, event
            finished[task] = event.text
    assert finished.keys() == waits.keys()
    return set(finished.values()), lapses


@pytest.mark.parametrize(
    ("size", "faults", "work"),
    [(24, 4, 0.05), pytest.param(400, 40, 0.3, marks=pytest.mark.slow)],
    ids=["slice", "full"],
)
def test_each_task_is_done_once_and_in_order_whoever_dies(board, location, size, faults, work):
    random = Random(size)
    waits = plan(board, size, random)
    code = DRAINER.format(size=size, lease=LEASE, work=work)
    reported = drain(code, location, [signal.SIGKILL, signal.SIGSTOP] * (faults // 2), random)
    tokens, lapses = judge(board, waits)
    print(f"{size} tasks done, {lapses} of them taken from a lapsed holder")
    assert reported <= tokens
    assert lapses >= 1
    assert board.verify().ok


def race(rivals, line):
    for rival in rivals:
        print(line, file=rival.stdin, flush=True)
    return {f"worker{n}": json.loads(rival.stdout.readline()) for n, rival in enumerate(rivals)}


@pytest.mark.parametrize("rounds", [10, pytest.param(50, marks=pytest.mark.slow)])
def test_of_eight_rivals_one_gets_each_task(board, location, rounds):
    with processes(RIVAL, location, WORKERS, on_host) as rivals:
        assert [rival.stdout.readline() for rival in rivals] == ["ready\n"] * WORKERS
        for _ in range(rounds):
            task = board.tasks.add("Wanted by all")
            said = race(rivals, task.id)
            [winner] = [name for name in said if said[name]["won"]]
            assert board.get(task.id).holder == winner
            assert all(f"held by {winner}" in said[name]["told"] for name in said.keys() - {winner})

            three = [board.tasks.add("One of three") for _ in range(3)]
            won = {name: said["won"] for name, said in race(rivals, "").items() if said["won"]}
            assert won == {board.get(task.id).holder: task.id for task in three}
            assert len(won) == 3
            for each in [task, *three]:
                board.tasks.cancel(each)
        for rival in rivals:
            rival.stdin.close()
        outputs(rivals)
    claims = Counter(event.details["task"] for event in board.events(types=["task.claimed"]))
    assert list(claims.values()) == [1] * (4 * rounds)
