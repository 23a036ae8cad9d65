"""Loops stop, failures are parked, and everything else goes on."""

import sys
from datetime import timedelta

import pytest

from blackboard import Board, Team


def relay(team, name, hears, says, copies=1, **options):
    @team.agent(on=hears, name=name, **options)
    def handler(wake):
        for event in wake.events:
            for _ in range(copies):
                wake.observe(says, event.text)


def parked(board):
    return [board.get(event) for event in board.events(types="trigger.parked")]


@pytest.mark.parametrize("size", [2, 5])
def test_a_ring_stops_at_its_depth_across_a_restart_and_is_named(board, size):
    team, names = Team("ops"), [f"a{n}" for n in range(size)]
    for n, name in enumerate(names):
        relay(team, name, f"ring.{n}", f"ring.{(n + 1) % size}", max_depth=10)
    relay(team, "other", "work", "done", priority=-1)
    team.agent(on="ring.1", name="quitter", priority=1)(
        lambda wake: wake.events[0].depth == 1 and team.stop()
    )
    seed = board.observe("ring.0", "loop")
    board.observe("work", "x")
    assert team.run(board, until_idle=True).reason == "stopped"
    outcome = team.run(board, until_idle=True)
    [opened] = board.events("breaker.>")
    breaker = board.get(opened)
    assert (outcome.reason, outcome.breakers, opened.topic) == ("idle", 1, "breaker.a0")
    assert (breaker.chain, breaker.cycle) == (seed.id, [*names, "a0"])
    assert " -> ".join(names) in opened.text
    assert [event.depth for event in board.events("ring.>")] == list(range(11))
    assert [(p.event, p.breaker) for p in parked(board)] == [
        (board.events("ring.>")[-1].id, breaker.id)
    ]
    assert len(board.events("done")) == 1


@pytest.mark.parametrize(
    ("location", "batch"), [("embedded", 1), ("jetstream", 50)], indirect=["location"]
)
def test_fan_out_stops_with_the_default_limits_and_drops_nothing(board, batch):
    team = Team("ops")
    relay(team, "a", "x.a", "x.b", 3, batch=batch)
    relay(team, "b", "x.b", "x.a", 3, batch=batch)
    board.observe("x.a", "loop")
    outcome = team.run(board, until_idle=True)
    made = len(board.events("x.>"))
    assert 1000 < made <= 1001 + 3 * batch
    assert outcome.handled + outcome.parked == made
    assert [event.details["reason"] for event in board.events("breaker.>")] == ["max_events"]


def test_a_stopped_chain_does_not_stop_the_next(board):
    team = Team("ops")
    relay(team, "a. b*", "x.a", "x.b", max_depth=4)
    relay(team, "b", "x.b", "x.a", max_depth=4)
    for _ in range(2):
        board.observe("x.a", "loop")
        assert team.run(board, until_idle=True).handled == 4
    assert [event.topic for event in board.events("breaker.>")] == ["breaker.a__b_"] * 2


def test_a_breakers_event_wakes_only_agents_that_ask_for_it(board):
    team = Team("ops")
    relay(team, "a", ">", "x", max_depth=4)
    relay(team, "b", ">", "x", max_depth=4)
    heard = []
    team.agent(on="breaker.>", name="supervisor")(lambda wake: heard.extend(wake.events))
    board.observe("x", "loop")
    team.run(board, until_idle=True)
    [opened] = board.events("breaker.>")
    assert heard == [opened]
    assert not any(event.cause == opened.id for event in board.events("x"))


def test_a_loop_in_a_batch_neither_drags_other_events_nor_hides_behind_them(board):
    team, fed = Team("ops"), []

    @team.agent(on="in", cooldown=0.01, max_depth=8)
    def middle(wake):
        for event in wake.events:
            wake.observe("back" if event.text == "loop" else "out", event.text)

    @team.agent(on="back", max_depth=8)
    def looper(wake):
        wake.observe("in", "loop")

    relay(team, "last", "out", "done", priority=-1, max_depth=3)
    team.agent(on="back", name="pauser", priority=-1)(lambda wake: team.stop())
    board.observe("in", "loop")
    while team.run(board, until_idle=True).reason == "stopped":
        fed.append(board.observe("in", f"honest {len(fed)}").text)
    assert len(fed) == 4
    assert [event.text for event in board.events("done")] == fed
    assert [board.get(each.event).text for each in parked(board)] == ["loop"]
    assert len(board.events("breaker.>")) == 1


@pytest.mark.parametrize("location", ["embedded"], indirect=True)
@pytest.mark.parametrize("size", [2500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_an_honest_backlog_trips_nothing_though_batches_merge_its_chains(board, size):
    team = Team("ops")

    @team.agent(on=["work", "review"], batch=1000)
    def writer(wake):
        for event in wake.events:
            wake.publish("draft" if event.topic == "work" else "final", {})

    @team.agent(on="draft", batch=1000)
    def critic(wake):
        for _ in wake.events:
            wake.publish("review", {})

    board.observe_many({"topic": "work", "text": str(n)} for n in range(size))
    outcome = team.run(board, until_idle=True)
    assert (outcome.handled, outcome.parked, outcome.breakers) == (3 * size, 0, 0)


def test_events_of_several_loops_go_apart_but_share_one_cooldown(board):
    team, batches = Team("ops"), []
    relay(team, "asker", "work", "question")
    relay(team, "expert", "question", "answer")
    board.observe_many([{"topic": "work", "text": text} for text in "abc"])
    team.run(board, until_idle=True)
    team = Team("ops")
    team.agent(on="answer", name="asker", cooldown="1h")(
        lambda wake: batches.append([event.text for event in wake.events])
    )
    team.run(board, until_idle=True)
    assert batches == [["a"], ["b"], ["c"]]


def test_one_event_may_lead_to_a_large_finite_job(board):
    team = Team("ops")
    relay(team, "splitter", "file", "row", 1500)
    relay(team, "checker", "row", "checked", batch=500)
    board.observe("file", "x")
    assert team.run(board, until_idle=True).handled == 1501


@pytest.mark.parametrize("options", [{}, {"batch": 10}, {"cooldown": "1h"}])
def test_a_poison_event_is_parked_and_the_rest_go_on(board, quick_retries, options):
    team = Team("ops")

    @team.agent(on="in", **options)
    def picky(wake):
        for event in wake.events:
            wake.observe("out", event.text)
            if event.text == "5":
                raise ValueError("CANARY \x00 \ud83d")

    board.observe_many([{"topic": "in", "text": str(n)} for n in range(1, 8)])
    outcome = team.run(board, until_idle=True)
    [record] = parked(board)
    assert "".join(event.text for event in board.events("out")) == "123467"
    assert (outcome.handled, outcome.parked, outcome.failed) == (6, 1, 4 if options else 3)
    assert (board.get(record.event).text, record.reason) == ("5", "failed")
    assert "in picky" in record.traceback
    assert "ValueError: CANARY" in record.traceback
    board.erase(record, reason="secret")
    assert "CANARY" not in repr([board.get(record), *board.events(types=">")])


def test_a_passing_failure_is_retried_after_a_growing_wait(board, quick_retries):
    team, calls = Team("ops"), []

    @team.agent(on="in")
    async def flaky(wake):
        calls.append(wake.observe("out", "once"))
        if len(calls) < 3:
            sys.exit(1)

    board.observe("in", "x")
    assert team.run(board, until_idle=True).parked == 0
    times = [event.recorded_at for event in board.events(types="activation.>")]
    assert [event.id for event in board.events("out")] == [calls[2].id]
    assert times[2] - times[1] >= timedelta(seconds=0.02)
    assert times[4] - times[3] >= timedelta(seconds=0.04)


def test_a_rebuilt_index_knows_what_was_handled_and_parked(board, location):
    team = Team("ops")
    relay(team, "a", "x.a", "x.b", max_depth=3)
    relay(team, "b", "x.b", "x.a", max_depth=3)
    board.observe("x.a", "loop")
    team.run(board, until_idle=True)
    before = board.head(), parked(board)
    board._session.replica.rebuild()
    with Board.open(location) as again:
        team.run(again, until_idle=True)
        assert (again.head(), parked(again)) == before
