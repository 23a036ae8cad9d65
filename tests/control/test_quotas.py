"""Quotas, and the calls that are put down to wait for them."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest
from support.processes import outputs, processes, release

from blackboard import Invalid, LeaseLost, Team


def jobs(board, count):
    board.observe_many([{"topic": "job", "text": str(n), "data": {"n": n}} for n in range(count)])


def most_at_once(board):
    """A permit is held until its step is recorded, it is replaced, or its call is put down."""
    held, most = {}, 0
    for event in board.events(types=["quota.granted", "step.recorded", "activation.paused"]):
        facts = event.details
        held.pop(facts.get("permit") or facts.get("replaces"), None)
        if event.type == "quota.granted":
            held[event.id] = facts["activation"]
        elif event.type == "activation.paused":
            held = {id: call for id, call in held.items() if call != facts["activation"]}
        most = max(most, len(held))
    return most


def test_a_definition_is_checked_and_may_be_repeated(board):
    for limits, said in [({}, "needs a limit"), ({"rate": 5}, "`per`"), ({"budget": -1}, "budget")]:
        with pytest.raises(Invalid, match=said):
            board.quotas.define("model", **limits)
    quota = board.quotas.define("model", rate=50, per="1s", concurrency=20)
    head = board.head()
    assert board.quotas.define("model", rate=50, per=1, concurrency=20) == quota
    assert (board.head(), list(board.quotas.list())) == (head, [quota])


@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
def test_waiting_for_a_slot_is_no_failure_and_repeats_no_write(board, is_async):
    team, ran = Team("t"), []
    board.quotas.define("model", concurrency=3)

    def plain(wake):
        wake.observe("done", wake.events[0].text)
        try:
            wake.step("ask", lambda: ran.append(time.sleep(0.05)), quota="model")
        except Exception:
            ran.append("caught")

    async def awaited(wake):
        wake.observe("done", wake.events[0].text)
        await wake.step.aio("ask", lambda: asyncio.sleep(0.05, ran.append(None)), quota="model")

    for name in "ab":
        team.agent(on="job", name=name, concurrency=8, max_attempts=1)(
            awaited if is_async else plain
        )
    jobs(board, 10)
    outcome = team.run(board, until_idle=True)
    assert (outcome.handled, outcome.failed, outcome.breakers) == (20, 0, 0)
    assert (ran, board.events("done").total, most_at_once(board)) == ([None] * 20, 20, 3)
    assert board.events(types="activation.paused").total > 0


@pytest.mark.parametrize("options", [{}, {"concurrency": 20}], ids=["serial", "concurrent"])
def test_no_period_holds_more_starts_than_the_rate(board, options):
    team = Team("t")
    board.quotas.define("model", rate=4, per=0.3)
    team.agent(on="job", name="work", **options)(lambda wake: wake.step("a", dict, quota="model"))
    jobs(board, 14)
    assert team.run(board, until_idle=True).handled == 14
    times = [event.recorded_at for event in board.events(types="quota.granted")]
    # On a busy machine a permit can lapse before it is used, and is then granted again.
    assert len(times) >= len(board.events(types="step.recorded")) == 14
    assert min(b - a for a, b in zip(times, times[4:], strict=False)) >= timedelta(seconds=0.299)


def test_a_waiting_call_frees_its_slot_and_keeps_its_partition(board):
    team, seen, asked = Team("t"), [], []
    board.quotas.define("model", budget=0)

    @team.agent(on="job", partition_by="data.who", when=lambda board: not asked.append(1))
    def work(wake):
        try:
            if wake.events[0].data.get("ask"):
                wake.step("ask", dict, quota="model")
        except BaseException:
            wake.observe("done", "It cannot finish, whatever it catches")
        else:
            seen.append(wake.events[0].data["n"])

    for n, data in enumerate([{"who": "a", "ask": True}, {"who": "a"}, {"who": "b"}]):
        board.publish("job", {"n": n, **data})
    assert (team.run(board, until_idle=True).pending, seen) == (2, [2])
    why = board.agenda.why("work")
    assert why.state == "quota" and "budget is spent" in str(why)
    board.quotas.define("model", budget=1)
    team.run(board, until_idle=True)
    assert (seen, len(asked), board.events("done").total) == ([2, 0, 1], 3, 0)


def test_many_steps_of_one_call_take_turns(board):
    team, got = Team("t"), []
    board.quotas.define("model", concurrency=2, rate=5, per=0.2)

    @team.agent(on="job")
    async def work(wake):
        def ask(n):
            return wake.step.aio(str(n), lambda: asyncio.sleep(0.01, n), quota="model")

        got.append(await asyncio.gather(*map(ask, range(12)), return_exceptions=True))

    jobs(board, 1)
    assert team.run(board, until_idle=True).handled == 1
    assert (got, most_at_once(board)) == ([list(range(12))], 2)
    assert board.events(types="step.recorded").total == 12


def test_a_nested_step_shares_its_parents_slot_and_budget(board):
    team = Team("t")
    board.quotas.define("model", concurrency=1, budget=100)
    board.quotas.define("search", concurrency=1)

    @team.agent(on="job", concurrency=4)
    def work(wake):
        def outer():
            wake.step("same", lambda: wake.spend(1), quota="model")
            wake.step("none", lambda: wake.spend(1))
            wake.step("other", lambda: time.sleep(0.01), quota="search")

        wake.step("outer", outer, quota="model")
        wake.step("after", lambda: time.sleep(0.01), quota="search")

    jobs(board, 4)
    assert team.run(board, until_idle=True).handled == 4
    assert board.quotas.list()[0].spent == 8


SPENDER = """
    import os, signal
    from blackboard import Team
    team = Team("t", lease=0.3)

    @team.agent(on="job", name=f"spender{me}", concurrency=5)
    def work(wake):
        def ask():
            if wake.events[0].text == "fatal":
                os.kill(os.getpid(), signal.SIGKILL)
            wake.spend(1)

        wake.step("ask", ask, quota="model")

    with Board.open(location) as board:
        barrier()
        say(team.run(board, until_idle=True).cost)
"""


def test_a_budget_holds_across_workers_and_restarts(board, location):
    board.quotas.define("model", budget=5, concurrency=1)
    jobs(board, 10)
    for spent in (5, 0):
        with processes(SPENDER, location, 2) as started:
            release(started)
            assert sum(float(said[0]) for said in outputs(started)) == spent


def test_a_budget_for_each_period_comes_back(board):
    team = Team("t")
    board.quotas.define("model", budget=2, per=0.3)
    team.agent(on="job", name="work")(lambda w: w.step("a", lambda: w.spend(2), quota="model"))
    jobs(board, 3)
    assert team.run(board, until_idle=True).handled == 3
    first, _, last = (event.recorded_at for event in board.events(types="step.recorded"))
    assert last - first >= timedelta(seconds=0.6)


def test_a_dead_workers_slot_lapses_though_nobody_takes_its_call(board, location):
    board.quotas.define("model", concurrency=1)
    board.observe("job", "fatal")
    with processes(SPENDER, location) as started:
        release(started)
        assert started[0].wait() != 0
    team = Team("another")
    team.agent(on="job", name="other")(lambda wake: wake.step("ask", dict, quota="model"))
    assert team.run(board, until_idle=True).handled == 1


def test_a_step_that_outlasts_the_first_lease_keeps_its_slot(board):
    team = Team("t", lease=1)
    board.quotas.define("model", concurrency=1)
    team.agent(on="job", name="work", concurrency=2)(
        lambda wake: wake.step(
            "a", lambda: time.sleep(1.5 * (wake.events[0].text == "0")), quota="model"
        )
    )
    jobs(board, 2)
    assert (team.run(board, until_idle=True).handled, most_at_once(board)) == (2, 1)


def test_a_fallback_after_a_failed_step_is_reached_and_pays_once(board):
    team, paid = Team("t"), []
    board.quotas.define("model", rate=1, per=0.05)

    @team.agent(on="job", concurrency=3)
    def work(wake):
        try:
            wake.step("first choice", lambda: paid.append(1) / 0, quota="model")
        except TypeError:
            wake.step("fallback", dict, quota="model")

    jobs(board, 3)
    assert (team.run(board, until_idle=True, max_time=30).handled, len(paid)) == (3, 3)


def test_a_call_that_was_taken_away_does_not_wait_for_a_permit_for_ever(board):
    team, ended = Team("t"), []
    board.quotas.define("model", concurrency=1)

    @team.agent(on="job", concurrency=3)
    def work(wake):
        with pytest.raises(ZeroDivisionError):
            wake.step("first choice", lambda: 1 / 0)
        board.agenda.drop(wake._place.held.id)
        with pytest.raises(LeaseLost) as lost:
            wake.step("fallback", dict, quota="model")
        ended.append(lost.value)

    jobs(board, 1)
    assert (team.run(board, until_idle=True).handled, len(ended)) == (0, 1)


def test_permits_that_have_grown_old_do_not_start_together(board):
    team, starts, slow = Team("t"), [], threading.Event()
    board.quotas.define("model", rate=1, per=0.2)

    @team.agent(on="job", concurrency=4)
    def work(wake):
        if starts:
            slow.wait()
        wake.step("ask", lambda: starts.append(time.time()), quota="model")

    jobs(board, 4)
    threading.Timer(1, slow.set).start()
    assert team.run(board, until_idle=True).handled == 4
    ended = [event.recorded_at for event in board.events(types="step.recorded")]
    assert ended[-1] - ended[1] >= timedelta(seconds=0.2)


@pytest.mark.local  # its calls must have their permits within 0.1 s
def test_a_step_that_outlasts_its_timeout_keeps_its_slot_and_is_charged(board):
    team = Team("t")
    board.quotas.define("model", budget=5, concurrency=1)

    @team.agent(on="job", concurrency=3, timeout=0.1, max_attempts=1, max_failures=None)
    def work(wake):
        wake.step("ask", lambda: time.sleep(0.4) or wake.spend(5), quota="model")

    jobs(board, 3)
    assert team.run(board, until_idle=True).pending == 2
    assert (board.quotas.list()[0].spent, most_at_once(board)) == (5, 1)


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}], ids=["serial", "concurrent"])
def test_resuming_is_not_held_by_max_rate(board, options):
    team = Team("t")
    board.quotas.define("model", rate=1, per=0.1)
    team.agent(on="job", name="work", max_rate=1, per="1h", **options)(
        lambda wake: [wake.step(name, dict, quota="model") for name in "ab"]
    )
    jobs(board, 2)
    outcome = team.run(board, until_idle=True)
    assert (outcome.handled, outcome.pending) == (1, 1)


def test_a_call_that_also_needs_a_spent_quota_blocks_no_other(board):
    team = Team("t")
    board.quotas.define("outer", budget=1)
    board.quotas.define("inner", budget=0)

    @team.agent(on="job", partition_by="data.n")
    def work(wake):
        def inner():
            return wake.step("inner", dict, quota="inner")

        wake.step(
            "outer", lambda: wake.spend(1) or inner(), quota="outer"
        ) if not wake.partition else inner()

    jobs(board, 3)
    team.run(board, until_idle=True)
    board.quotas.define("inner", concurrency=1)
    assert team.run(board, until_idle=True).handled == 2
    assert [item.hold for item in board.agenda.list(of="work")] == ["quota"]


def test_a_call_that_has_just_started_does_not_pass_one_that_waits(board):
    team, order = Team("t"), []
    board.quotas.define("model", budget=0)

    @team.agent(on="job", partition_by="data.n", concurrency=1)
    def work(wake):
        if wake.partition == "late":  # it has the agent's one slot when the quota gets room
            wake.board.quotas.define("model", concurrency=1)
        wake.step("ask", lambda: order.append(wake.partition), quota="model")

    jobs(board, 3)
    team.run(board, until_idle=True)
    board.publish("job", {"n": "late"})
    team.run(board, until_idle=True)
    assert order == [0, 1, 2, "late"]
