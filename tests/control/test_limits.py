"""What only a running team has: bids, policies of its own, time-outs, budgets and goals."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from blackboard import Invalid, Team


def load(board, topic, texts):
    board.observe_many([{"topic": topic, "text": text} for text in texts])


@pytest.mark.local
def test_bids_and_a_staged_focus_steer_the_team_and_a_bad_bid_counts_as_nothing(board):
    team, ran = Team("ops"), []

    def note(wake):
        ran.append(wake.agent)
        wake.focus("c", weight=3)

    team.agent(on="a", name="a", bid=lambda event: 1 / 0)(note)
    team.agent(on="b", name="b", bid=lambda event: float(event.text))(note)
    team.agent(on="c", name="c")(note)
    for topic in "abc":
        board.observe(topic, "2")
    team.run(board, until_idle=True)
    assert ran == ["b", "c", "a"]
    first = board.events(types="activation.started")[0]
    assert board.agenda.list(at=first.position - 1)[0].parts["bid"] == 2


@pytest.mark.local
def test_a_policy_of_ones_own_is_obeyed_and_recorded(board):
    team = Team("ops", policy=lambda candidate: {"length": len(candidate.trigger.text)})
    for name, text in (("a", "x"), ("b", "xxx")):
        team.agent(on=name, name=name)(lambda wake: None)
        board.observe(name, text)
    team.run(board, until_idle=True)
    ratings = [event.details["rating"] for event in board.events(types="activation.started")]
    assert ratings == [{"length": 3}, {"length": 1}]


def test_late_handlers_are_fenced_or_cancelled(board):
    team, go, refused, cancelled = Team("ops"), *(threading.Event() for _ in range(3))

    @team.agent(on="in", timeout=0.2, max_attempts=1)
    def plain(wake):
        wake.observe("out", "early")
        go.wait(30)
        try:
            wake.observe("out", "late")
        except Invalid:
            refused.set()

    @team.agent(on="in", timeout=0.2, max_attempts=1)
    async def awaiting(wake):
        try:
            await asyncio.sleep(30)
        finally:
            cancelled.set()

    board.observe("in", "x")
    assert team.run(board, until_idle=True).parked == 2
    go.set()
    assert refused.wait(30)
    assert cancelled.wait(30)
    assert all("TimeoutError" in each.traceback for each in board.agenda.parked())
    assert len(board.events("out")) == 0


@pytest.mark.parametrize(
    ("limit", "handled"),
    [
        ({"max_activations": 2}, 2),
        ({"max_cost": 1.5}, 3),
        ({"max_time": 0}, 0),
        ({"goal": "out.2"}, 2),
        ({"goal": lambda board: len(board.events("out.>")) == 4}, 4),
    ],
)
def test_a_run_says_which_limit_ended_it(board, limit, handled):
    team = Team("ops")
    team.agent(on="in", name="unwilling", when=lambda board: False)(lambda wake: None)

    @team.agent(on="in")
    def spender(wake):
        wake.spend(0.5)
        wake.observe(f"out.{wake.events[0].text}", "x")

    load(board, "in", "12345")
    outcome = team.run(board, **limit)
    assert (outcome.reason, outcome.handled, outcome.cost) == (*limit, handled, handled / 2)


def test_time_ends_a_run_that_is_waiting(board):
    team = Team("ops")
    team.agent(name="a")(lambda wake: None)
    assert team.run(board, max_time="50ms").reason == "max_time"
    with pytest.raises(Invalid, match="max_cost"):
        team.run(board, max_cost=-1)


def test_idleness_does_not_wait_for_an_open_breaker(board):
    team = Team("ops")
    team.agent(on="in", name="down", max_attempts=1)(lambda wake: 1 / 0)
    load(board, "in", "12345")
    outcome = team.run(board, until_idle=True)
    assert (outcome.reason, outcome.parked, outcome.breakers) == ("idle", 3, 1)
    assert [(item.hold, item.pending) for item in board.agenda.list()] == [("failure_breaker", 2)]


def test_replicas_share_a_timer(board):
    team = Team("ops")
    team.agent(name="clock", every=0.02)(lambda wake: wake.observe("tick", "x"))
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(team.run, board, goal=lambda b: len(b.events("tick")) > 3) for _ in "12"
        ]
    causes = [event.cause for event in board.events("tick")]
    assert sum(run.result().handled for run in runs) == len(set(causes)) == len(causes)


def test_a_team_that_keeps_waking_itself_when_quiet_is_stopped(board):
    team = Team("ops")
    team.agent(name="planner", on_quiet=True, max_depth=6)(lambda wake: wake.observe("job", "x"))
    team.agent(name="worker", on=">")(lambda wake: None)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(team.run, board, until_idle=True) for _ in "12"]
    assert [run.result().reason for run in runs] == ["idle"] * 2
    assert [event.depth for event in board.events("job")] == [1, 3, 5]
    assert len(board.breakers.list()) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"join": "a"},
        {"join": ["a", "b"], "on": "c"},
        {"join_by": "colour", "join": ["a", "b"]},
        {"every": 0},
        {"timeout": 0},
        {"max_rate": 0},
        {"batch": 1001},
        {"min_confidence": 2},
        {"bid": 3},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(Invalid, match=f"`{next(iter(options))}`"):
        Team("ops").agent(**options)
