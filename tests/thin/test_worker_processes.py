"""Thin workers and their servers as real processes, which are killed."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import warm
from support.relay import Relay

from blackboard import Board

pytestmark = pytest.mark.parametrize("location", ["embedded", "jetstream"], indirect=True)
EXAMPLE = Path(__file__).parents[2] / "examples" / "triage.py"
AGENTS = ["tester", "severity", "component", "regression", "summary", "payer"]
TEAM = """
import os, signal
from blackboard import Team

team = Team("paying", lease=float(os.environ.get("LEASE", 20)))

@team.agent(on="jobs", partition_by="data.n", concurrency=20)
def payer(wake):
    n = wake.partition
    first = wake.step("first", lambda: wake.board.publish("ran", {"n": n}).id)
    wake.step("second", lambda: os.environ.get("FATAL") and os.kill(os.getpid(), signal.SIGKILL))
    if os.environ.get("GATE"):
        wake.step("gate", lambda: next(wake.board.watch("go", after=0)).id)
    wake.publish("done", {"n": n, "first": first})
"""


@pytest.fixture
def start(tmp_path):
    """Starts Python, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(*words, **environment):
            env = {**os.environ, **environment}
            child = warm.Python(*words, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            stack.enter_context(child)
            stack.callback(child.kill)
            return child

        yield start


@pytest.fixture
def token(board, location, run):
    flags = [word for agent in AGENTS for word in ("--agent", agent)]
    return run(location, "tokens", "add", *flags, "--json").lines[0]["token"]


@pytest.fixture
def serve(start, location, token):
    def serve(port=0):
        server = start(
            "-m", "blackboard", "serve", "--port", str(port), "--json", BLACKBOARD=location
        )
        return server, json.loads(server.stdout.readline())["url"]

    return serve


@pytest.fixture
def work(start, token, tmp_path):
    """Starts `blackboard run` on a host of its own, which must stay empty."""
    (tmp_path / "paying.py").write_text(TEAM)

    def work(url, *words, team="paying.py:team", **environment):
        env = {"BLACKBOARD": url, "BLACKBOARD_TOKEN": token, "BLACKBOARD_HOME": str(home)}
        return start("-m", "blackboard", "run", team, "--json", *words, **env, **environment)

    home = tmp_path / "worker"
    yield work
    assert not home.exists()
    assert not (tmp_path / ".blackboard").exists()


def outcome(worker):
    return json.loads(worker.communicate(timeout=90)[0])


def taken(board, topic, count):
    events = board.watch(topic, after=0, timeout=60)
    return [next(events) for _ in range(count)]


def check_paid_once(board, count):
    ran = {event.id: event.data["n"] for event in board.events("ran")}
    done = {event.data["first"]: event.data["n"] for event in board.events("done")}
    assert ran == done
    assert sorted(event.data["n"] for event in board.events("done")) == [*range(count)]


def test_a_worker_that_is_killed_in_a_step_is_taken_over(board, serve, work):
    _, url = serve()
    board.publish("jobs", {"n": 0})
    assert work(url, FATAL="1", LEASE="1").wait(60) == -signal.SIGKILL
    told = outcome(work(url, "--until-idle"))
    assert (told["activations"], told["failed"], told["pending"]) == (1, 1, 0)
    check_paid_once(board, 1)


@pytest.mark.slow
def test_a_worker_outlasts_its_server(board, serve, work):
    server, url = serve()
    for n in range(30):
        board.publish("jobs", {"n": n})
    worker = work(url, "--until-idle", GATE="1")
    taken(board, "ran", 20)
    server.kill()
    server.wait()
    board.publish("go", {})
    serve(url.rpartition(":")[2])
    assert (told := outcome(worker))["activations"] == 30
    assert told["failed"] == 0
    check_paid_once(board, 30)


@pytest.mark.slow
def test_two_servers_take_turns_and_one_is_killed_and_the_board_trimmed(
    board, location, serve, work, tmp_path
):
    (doomed, first), (_, second) = serve(), serve()
    with Relay(first, second) as relay, Board.open(location, agent="owner") as owner:
        workers = [work(relay.url) for _ in range(2)]
        done, answers, ran = board.watch("done", after=0, timeout=60), [], []
        for round in range(4):
            for n in range(round * 50, round * 50 + 50):
                board.publish("jobs", {"n": n})
            answers += [next(done) for _ in range(25)]
            if round == 1:
                doomed.kill()
            answers += [next(done) for _ in range(10)]
            if round >= 2:
                ran.append(owner.trim(answers[-1].position, to=tmp_path / "cold").moved)
            answers += [next(done) for _ in range(15)]
        for worker in workers:
            worker.terminate()
        told = [*map(outcome, workers)]
    assert all(ran)
    assert sorted(event.data["n"] for event in answers) == [*range(200)]
    assert [sum(each[count] for each in told) for count in ("activations", "failed")] == [200, 0]
    assert board.verify().ok


@pytest.mark.slow
def test_the_example_runs_unchanged(serve, start, token):
    _, url = serve()
    first, again = (
        start(EXAMPLE, url, BLACKBOARD_TOKEN=token).communicate(timeout=60)[0].splitlines()
        for _ in "12"
    )
    assert (len(first), first[-1]) == (4, "This run spent 0.09.")
    assert again == [*first[:-1], "This run spent 0.00."]


@pytest.mark.slow
def test_a_program_of_a_toml_team_writes_through_the_server(board, serve, work, tmp_path):
    script = 'blackboard observe at.once "From a child" >&2; echo \'{"spend": 2}\''
    (tmp_path / "team.toml").write_text(
        f'name = "shell"\n[agents.payer]\non = "jobs"\nstage = true\n'
        f"command = {json.dumps(['sh', '-c', script])}\n"
    )
    job, path = board.publish("jobs", {}), f"{warm.stand_ins()}{os.pathsep}{os.environ['PATH']}"
    told = outcome(work(serve()[1], "--until-idle", team="team.toml", PATH=path))
    assert (told["activations"], told["cost"]) == (1, 2)
    assert [(each.agent, each.cause) for each in board.events("at.once")] == [("payer", job.id)]
