"""Cancelling one chain."""

import asyncio
import threading

import pytest
from support.thin import host_of

from blackboard import Conflict, LeaseLost, Team
from blackboard.features.agenda.model import cancellations
from blackboard.features.agenda.queries.limits import quota_room
from blackboard.features.agenda.verbs.starts import Starts
from blackboard.kernel.write.session import Session

ways = pytest.mark.parametrize(
    "options", [{}, {"partition_by": "data.id", "concurrency": 5}], ids=["serial", "partitioned"]
)


@ways
def test_queued_events_and_waits_end_and_other_chains_go_on(board, options):
    team = Team("t")

    @team.agent(on="job", keep_obsolete=True, **options)
    def work(wake):
        wake.step("tell", lambda: wake.publish("told", wake.events[0].data))
        wake.wait_for("go", "go")
        wake.publish("done", wake.events[0].data)

    jobs = [board.publish("job", {"id": id}) for id in range(3)]
    board.chains.cancel(jobs[1], reason="Never begun")
    team.run(board, until_idle=True)
    told = sorted(board.events("told"), key=lambda event: event.data["id"])
    cancellation = board.chains.cancel(told[0], reason="Withdrawn")
    assert board.chains.cancel(jobs[0]) == cancellation
    assert (cancellation.chain, cancellation.reason) == (jobs[0].id, "Withdrawn")
    board.publish("go", {})
    assert team.run(board, until_idle=True).pending == 0
    assert sorted(event.data["id"] for event in board.events("told")) == [0, 2]
    assert [event.data["id"] for event in board.events("done")] == [2]
    assert board.query("SELECT status FROM waits ORDER BY status").rows == [
        ["abandoned"],
        ["answered"],
    ]


@ways
def test_an_async_handler_is_cancelled_and_its_cost_is_kept(board, options):
    team, fates = Team("t"), []

    @team.agent(on="job", **options)
    async def work(wake):
        async def ask():
            wake.spend(2)
            await board.chains.cancel.aio(wake.events[0])
            await asyncio.sleep(60)

        try:
            await wake.step.aio("ask", ask)
        except asyncio.CancelledError:
            fates.append("cancelled")
        wake.publish("done", {})

    board.publish("job", {})
    outcome = team.run(board, until_idle=True)
    assert (fates, outcome.dropped, outcome.failed, outcome.pending) == (["cancelled"], 1, 0, 0)
    assert not board.events("done")
    assert board.query("SELECT sum(cost) FROM activations").rows == [[2]]


@ways
def test_a_plain_handlers_writes_are_fenced(board, options):
    team, refused = Team("t"), []

    @team.agent(on="job", **options)
    def work(wake):
        wake.publish("staged", {})
        cancel_from_outside(board, wake.events[0])
        with pytest.raises(LeaseLost, match="cancelled") as caught:
            wake.board.observe("direct", "Too late")
        refused.append(caught)

    board.publish("job", {})
    outcome = team.run(board, until_idle=True)
    assert (len(refused), outcome.failed, outcome.dropped) == (1, 0, 1)
    assert [event.topic for event in board.events()] == ["job"]


def test_a_running_batch_that_serves_other_chains_is_spared(board):
    team = Team("t")

    @team.agent(on="job", batch=2)
    def work(wake):
        board.chains.cancel(wake.events[1])
        wake.board.observe("direct", "Kept")
        wake.publish("staged", {})

    kept, _ = (board.publish("job", {}) for _ in "12")
    assert team.run(board, until_idle=True).handled == 2
    assert [event.root for event in board.events()[2:]] == [kept.id] * 2


def test_its_parked_events_and_requests_for_approval_go_too(board):
    team = Team("t")
    team.agent(on="job", name="broken", max_attempts=1)(lambda wake: 1 / 0)
    team.agent(on="job", name="asker")(lambda wake: wake.decide("plan", "Ship", approver="tester"))
    job = board.publish("job", {})
    team.run(board, until_idle=True)
    board.chains.cancel(job)
    assert not board.agenda.parked()
    [request] = board.approvals.list()
    assert (request.status, board.get(request.subject).status) == ("withdrawn", "withdrawn")
    with pytest.raises(Conflict, match="withdrawn"):
        board.approvals.approve(request)


def test_a_cancelled_join_does_not_run_at_its_deadline(timed):
    team, ran = Team("t"), []
    team.agent(join=["a", "b"], join_by="chain", join_timeout="1m", name="merge")(ran.append)
    part = timed.publish("a", {})
    timed.agenda.subscribe("merge", team="t", join=["a", "b"], join_by="chain", join_timeout="1m")
    assert timed.agenda.next() is None
    timed.chains.cancel(part)
    assert (team.run(timed, until_idle=True).pending, ran) == (0, [])


def open_waits(board):
    return board.query("SELECT count(*) FROM waits WHERE status = 'waiting'").rows[0][0]


@ways
def test_a_call_that_is_picked_before_the_cancel_and_starts_after_it_is_dropped(
    board, options, monkeypatch
):
    team, ran, write = Team("t"), [], Starts.write

    @team.agent(on="job", **options)
    def work(wake):
        ran.append(wake)
        wake.wait_for("go", "never")

    def cancel_first(starts, *arguments):
        board.chains.cancel(job)
        return write(starts, *arguments)

    job = board.publish("job", {"id": 1})
    monkeypatch.setattr(Starts, "write", cancel_first)
    outcome = team.run(board, until_idle=True)
    assert (ran, outcome.dropped, outcome.pending, open_waits(board)) == ([], 1, 0, 0)


@pytest.mark.parametrize("finisher", ["canceller", "second cancel", "worker"])
def test_a_large_chain_is_cancelled_in_several_commits(board, monkeypatch, finisher):
    monkeypatch.setattr(cancellations, "DROPPED_AT_ONCE", 2)
    team, write = Team("t"), Session.write
    team.agent(on="job", name="fan")(lambda wake: [wake.publish("part", {}) for _ in range(5)])
    team.agent(on="part", name="work", concurrency=5)(lambda wake: wake.wait_for("go", "never"))
    team.agent(on="job", name="broken", max_attempts=1)(lambda wake: 1 / 0)
    job = board.publish("job", {})
    team.run(board, until_idle=True)

    def die_after_one(session, command):
        if command.rule.func is cancellations.drop:
            raise SystemExit
        return write(session, command)

    if finisher != "canceller":
        with monkeypatch.context() as patch:
            patch.setattr(Session, "write", die_after_one)
            with pytest.raises(SystemExit):
                board.chains.cancel(job)
        assert (board.chains.get(job).status, open_waits(board)) == ("cancelled", 3)
    team.run(board, until_idle=True) if finisher == "worker" else board.chains.cancel(job)
    assert (open_waits(board), len(board.agenda.parked())) == (0, 0)


@ways
def test_a_waiting_join_goes_on_until_all_its_chains_are_cancelled(board, options):
    team = Team("t")

    @team.agent(join=["a", "b"], join_by="data.id", **options)
    def merge(wake):
        wake.wait_for("go", "go")
        wake.publish("out", {})

    kept, *others = (board.publish(topic, {"id": id}) for topic, id in ["a1", "b1"])
    if options:  # a serial agent has one call at a time
        others += [board.publish(topic, {"id": "2"}) for topic in "ab"]
    team.run(board, until_idle=True)
    for part in others:
        board.chains.cancel(part)
    assert open_waits(board) == 1
    board.publish("go", {})
    assert team.run(board, until_idle=True).pending == 0
    assert [event.root for event in board.events("out")] == [kept.id]


def cancel_from_outside(board, event):
    canceller = threading.Thread(target=board.chains.cancel, args=[event])
    canceller.start()
    canceller.join()


def has_room(board):
    return bool(quota_room(host_of(board)._session.view(), "model", 1).free)


@ways
def test_a_plain_step_keeps_its_slot_until_it_ends(board, options):
    team, room = Team("t"), []
    board.quotas.define("model", concurrency=1)

    @team.agent(on="job", **options)
    def work(wake):
        def ask():
            cancel_from_outside(board, wake.events[0])
            room.append(has_room(board))

        wake.step("ask", ask, quota="model")

    board.publish("job", {"id": 1})
    assert team.run(board, until_idle=True).dropped == 1
    assert (room, has_room(board)) == ([False], True)


@ways
def test_a_slot_that_a_cancelled_call_never_used_is_given_back(board, options):
    team, room = Team("t"), []
    board.quotas.define("model", budget=1, concurrency=1)

    @team.agent(on="job", **options)
    def work(wake):
        wake.step("first", lambda: wake.spend(1), quota="model")
        if board.query("SELECT count(*) FROM activations").rows == [[2]]:
            cancel_from_outside(board, wake.events[0])
            room.append(has_room(board))
            return
        wake.step("second", lambda: None, quota="model")

    board.publish("job", {"id": 1})
    assert team.run(board, until_idle=True).pending == 1
    board.quotas.define("model", concurrency=1)
    assert team.run(board, until_idle=True).dropped == 1
    assert (room, has_room(board)) == ([False], True)
