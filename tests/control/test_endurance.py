"""Real workers, killed and restarted. The full sizes run with `-m slow`."""

import os
import random
import time
from contextlib import ExitStack
from itertools import islice

import pytest
from support.processes import outputs, processes, release

COUNTING = """
    from blackboard import Team
    team = Team("counting", lease=0.5)

    @team.agent(on="in", max_attempts=1000)
    def counter(wake):
        [event] = wake.events
        wake.publish("out", {"id": event.id})
        wake.observe("out", event.text)

    with Board.open(location) as board:
        team.run(board, until_idle=True)
"""
LOOPING = """
    import os
    from blackboard import Team
    team = Team("loops", lease=0.5)

    def relay(name, says, copies, **limits):
        def handler(wake):
            for _ in range(copies):
                wake.observe(f"to.{says}", "again")
        team.agent(on=f"to.{name}", name=name, max_attempts=1000, **limits)(handler)

    # Neighbours in a loop are in different processes.
    for shape, size, copies in [("pair", 2, 1), ("ring", 5, 1), ("fan", 2, 3)]:
        limits = {"max_events": int(os.environ["MAX_EVENTS"])} if "MAX_EVENTS" in os.environ else {}
        for n in range(me, size, 2):
            relay(f"{shape}.{n}", f"{shape}.{(n + 1) % size}", copies, **limits)

    @team.agent(on="chores", max_attempts=1000)
    def bystander(wake):
        wake.observe("done", wake.events[0].text)

    with Board.open(location) as board:
        barrier()
        team.run(board)
"""


def await_events(board, count, topic, after=0):
    with board.watch(topic, after=after, timeout=60) as watch:
        assert len(list(islice(watch, count))) == count


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("triggers", "kills"), [(100, 2), pytest.param(2000, 24, marks=pytest.mark.slow)]
)
def test_workers_killed_at_random_leave_one_reaction_for_each_trigger(board, triggers, kills):
    board.observe_many([{"topic": "in", "text": str(n)} for n in range(triggers)])
    chance = random.Random(triggers)
    with ExitStack() as stack:

        def start():
            return stack.enter_context(processes(COUNTING, board.location))[0]

        workers = [start(), start()]
        for kill in range(kills):
            await_events(board, 2 * triggers * (kill + 1) // (kills + 3), "out")
            time.sleep(chance.random() / 200)
            workers.pop(chance.randrange(2)).kill()
            workers.append(start())
        outputs(workers)
    expected = [(e.id, what) for e in board.events("in") for what in (e.id, e.text)]
    assert [(e.cause, e.text or e.data["id"]) for e in board.events("out")] == expected
    assert not board.events(types="trigger.parked")
    if kills > 10:
        assert board.events(types="activation.failed"), "no kill found a worker in mid-turn"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("max_events", [40, pytest.param(None, marks=pytest.mark.slow)])
def test_loops_stop_across_processes_and_a_restart_while_other_work_goes_on(board, max_events):
    def chore(text):
        head = board.head()
        board.observe("chores", text)
        await_events(board, 1, "done", after=head)

    def started():
        limit = {"MAX_EVENTS": str(max_events)} if max_events else {}
        return processes(LOOPING, board.location, 2, lambda _: {**os.environ, **limit})

    budget = max_events or 1000
    roots = {shape: board.observe(f"to.{shape}.0", "go").id for shape in ("pair", "ring", "fan")}
    with started() as workers:
        release(workers)
        await_events(board, 12, "to.>")
    assert len(board.events("breaker.>")) < 3, "the loops ended before the restart"
    with started() as workers:
        release(workers)
        chore("during")
        await_events(board, 3, "breaker.>")
        chore("after")
        deadline = time.monotonic() + 60
        while board.agenda.list():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    breakers = {breaker.chain: breaker for breaker in map(board.get, board.events("breaker.>"))}
    assert len(board.events("breaker.>")) == 3
    for shape, size in [("pair", 2), ("ring", 5)]:
        assert [event.depth for event in board.events(f"to.{shape}.>")] == list(range(26))
        assert set(breakers[roots[shape]].cycle) == {f"{shape}.{n}" for n in range(size)}
    # Each of its two agents may have been in mid-turn as the limit was reached.
    assert budget <= len(board.events("to.fan.>")) - 1 < budget + 2 * 3
    assert breakers[roots["fan"]].reason == "max_events"
    assert [event.text for event in board.events("done")] == ["during", "after"]
