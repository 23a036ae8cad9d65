"""Workers in other processes: sharing, dying, stalling and being told to stop."""

import json
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice
from queue import SimpleQueue
from threading import Event, Lock

from blackboard import Board, Team


def outcome(child):
    return json.loads(child.communicate(timeout=60)[0])


def await_events(board, count, topic=">", **options):
    with board.watch(topic, **{"after": 0, "timeout": 30, **options}) as watch:
        assert len(list(islice(watch, count))) == count


def load_bugs(board, count):
    board.observe_many([{"topic": f"bugs.s{n % 4}", "text": f"Bug {n}"} for n in range(count)])
    return [event.id for event in board.events("bugs.>")]


def test_a_subscriber_elsewhere_handles_each_of_a_bulk_load_once(board, spawn):
    child = spawn("bulk")
    await_events(board, 1, types="subscription.declared")
    ids = load_bugs(board, 1076)
    await_events(board, 1076, "counted")
    child.terminate()
    assert outcome(child)["handled"] == 1076
    assert [event.data["id"] for event in board.events("counted")] == ids


def test_replicas_killed_at_random_leave_one_reaction_for_each_event(board, spawn):
    ids, chance = load_bugs(board, 120), random.Random(7)
    for _ in range(2):
        head, replicas = board.head(), [spawn("counting", lease=0.5) for _ in range(2)]
        await_events(board, chance.randint(5, 30), "counted", after=head)
        for replica in replicas:
            time.sleep(chance.random() / 100)
            replica.kill()
    assert outcome(spawn("counting", "--until-idle"))["reason"] == "idle"
    assert [event.data["id"] for event in board.events("counted")] == ids


def test_an_event_that_kills_its_worker_is_parked(board, spawn):
    board.observe_many([{"topic": "jobs", "text": text} for text in ("a", "fatal", "b")])
    endings = [spawn("fragile", "--until-idle", lease=0.5).wait(60) for _ in range(4)]
    [parked] = board.events(types="trigger.parked")
    assert endings == [-signal.SIGKILL] * 3 + [0]
    assert [event.text for event in board.events("done")] == ["a", "b"]
    assert board.get(parked.details["event"]).text == "fatal"
    assert "worker died" in parked.text


def test_fan_out_between_processes_stops_once_across_a_restart(board, spawn):
    board.observe("to.ping", "start")
    for team in ("ping", "pong"):
        assert outcome(spawn(team, "--until-idle"))["breakers"] == 0
    children = [spawn("ping"), spawn("pong")]
    await_events(board, 1, "breaker.>")
    for child in children:
        child.terminate()
        child.wait(60)
    for team in ("ping", "pong"):
        assert outcome(spawn(team, "--until-idle"))["handled"] == 0
    made = len(board.events("to.>"))
    ended = board.events(types=["activation.finished", "trigger.parked"])
    assert 60 < made <= 66
    assert len(ended) == made
    assert len(board.events("breaker.>")) == 1


def test_a_slow_handler_keeps_its_lease_and_a_signal_waits_for_it(board, spawn):
    for text in "12":
        board.observe("jobs", text)
    child = spawn("patient", lease=1)
    await_events(board, 1, "begun")
    child.terminate()
    await_events(board, 5, types="activation.renewed", after=board.head())
    [started] = board.events(types="activation.started")
    assert board.get(started).lease_ends_at > started.recorded_at + timedelta(seconds=2)
    board.observe("go", "now")
    ended = outcome(child)
    assert (ended["reason"], ended["handled"], child.returncode) == ("signal", 1, 0)


def test_a_second_signal_does_not_wait(board, spawn):
    board.observe("jobs", "1")
    child = spawn("patient", lease=1)
    await_events(board, 1, "begun")
    child.terminate()
    await_events(board, 4, types="activation.renewed", after=board.head())
    child.terminate()
    assert child.wait(60) == -signal.SIGTERM


def test_a_late_holder_is_fenced_within_thirty_seconds(tmp_path):
    clock, begun, go = [datetime(2030, 1, 1, tzinfo=UTC)], Event(), Event()
    stalled, taker = Team("ops"), Team("ops")

    @stalled.agent(on="in", name="agent")
    def stall(wake):
        begun.set()
        go.wait(30)
        wake.observe("out", "late")

    taker.agent(on="in", name="agent")(lambda wake: wake.observe("out", "taken over"))
    with (
        Board.open(tmp_path / "b", create=True, clock=lambda: clock[0]) as board,
        ThreadPoolExecutor() as pool,
    ):
        board.observe("in", "x")
        first = pool.submit(stalled.run, board, until_idle=True)
        assert begun.wait(30)
        clock[0] += timedelta(seconds=29)
        assert taker.run(board, until_idle=True).handled == 1
        go.set()
        assert first.result(30).handled == 0
        assert [event.text for event in board.events("out")] == ["taken over"]


def test_a_signal_handler_may_stop_a_team_while_the_main_thread_holds_a_lock(board, monkeypatch):
    team, lock, log = Team("ops"), Lock(), board._session.replica.log
    team.agent(name="idler")(lambda wake: None)
    real_nudge, got_lock = log.nudge, SimpleQueue()

    def nudge():
        got_lock.put(lock.acquire(timeout=5))
        real_nudge()

    usual = signal.signal(signal.SIGUSR1, lambda *_: team.stop())
    try:
        with ThreadPoolExecutor() as pool, monkeypatch.context() as patch:
            running = pool.submit(team.run, board, max_time=30)
            await_events(board, 1, types="subscription.declared")
            patch.setattr(log, "nudge", nudge)
            with lock:
                signal.raise_signal(signal.SIGUSR1)
            assert (got_lock.get(timeout=30), running.result().reason) == (True, "stopped")
    finally:
        signal.signal(signal.SIGUSR1, usual)
