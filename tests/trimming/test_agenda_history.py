"""What a trim takes from the agenda, what it leaves, and how the rest is still read."""

from datetime import timedelta

import pytest

from blackboard import Board, Conflict, LeaseLost, Team, Unavailable
from blackboard.features.agenda.queries import news
from blackboard.features.agenda.queries.trimming import finished, live_chains
from blackboard.testing import Clock

KEYED = {"partition_by": "data.key", "agent_concurrency": 4}


@pytest.fixture
def trim(owner, cold):
    return lambda: owner.trim(owner.head() + 1, to=cold)


def rows(board):
    """Those of the index, but for what each trim adds."""
    view = board._session.view()
    markers = "SELECT last FROM events WHERE type = 'board.trimmed'"
    tables = [f"{each} WHERE last NOT IN ({markers})" for each in ("events", "commits")]
    tables += ["versions", "links", "streams"]
    return [view.query(f"SELECT count(*) FROM {each}")[0][0] for each in tables]


def drain(board, **writes):
    handled = []
    while given := board.agenda.next():
        handled += [event.data["n"] for event in given.events]
        board.agenda.finish(given.id, **writes)
    return handled


def test_stuck_work_holds_back_only_itself(board, trim, new_host):
    board.agenda.subscribe("idle", on="rare.>", **KEYED)
    board.agenda.subscribe("worker", on="job", max_attempts=1, hold_when_parked=True, **KEYED)
    stuck = [board.publish("job", {"key": 0, "n": n}) for n in (-1, -2)]
    board.agenda.fail(board.agenda.next().id)
    left = []
    for _ in range(3):
        for n in range(5):
            board.observe("job", "It stays", data={"key": 1, "n": n})
        assert drain(board) == [0, 1, 2, 3, 4]
        trim()
        left.append(rows(board)[0])
    assert left[2] - left[1] == 5
    fresh = new_host()
    assert fresh.chains.get(stuck[0].id).status == "parked"
    assert drain(fresh) == []
    assert fresh.agenda.retry(of="worker") == 1
    assert drain(fresh) == [-1, -2]
    assert fresh.verify().ok


def test_the_agenda_of_the_past_is_as_it_was(board, owner, cold):
    board.agenda.subscribe("worker", on="job", **KEYED)
    for key in (0, 0, 1):
        board.observe("job", "It stays", data={"key": key, "n": key})
    board.agenda.next()
    for key in (2, 3):
        board.observe("job", "It stays", data={"key": key, "n": key})
        drain(board)
    floor, moment = board.head(), board.observe("other", "Later").position
    before = list(board.agenda.list(at=moment))
    assert owner.trim(floor + 1, to=cold).moved
    assert list(board.agenda.list(at=moment)) == before


def test_a_stopped_agent_keeps_its_events_until_it_is_unsubscribed(board, trim):
    board.agenda.subscribe("stopped", on="job")
    for n in range(3):
        board.publish("job", {"n": n})
    assert trim().moved == 0
    board.agenda.unsubscribe("stopped")
    done = trim()
    assert (done.moved, done.notes) == (3, [])


def test_finished_chains_come_from_cold_storage_and_live_ones_do_not(board, trim, cold, new_host):
    board.agenda.subscribe("first", on="job")
    board.agenda.subscribe("second", on="more", max_attempts=1)
    roots, calls = [], []
    for writes in ("observe", "publish", "publish"):
        roots.append(board.publish("job", {"n": 1}))
        calls.append(board.agenda.next(among=["first"]).id)
        board.agenda.step(calls[-1], "ask", 7, cost=2)
        made = {"topic": "seen", "text": "Made"} if writes == "observe" else {"topic": "more"}
        board.agenda.finish(calls[-1], **{writes: [{**made, "data": {}}]})
    board.agenda.fail(board.agenda.next().id)
    board.agenda.finish(board.agenda.next().id)
    [seen] = board.events("seen")
    chains, listed = [board.chains.get(each.id) for each in roots], list(board.chains.list())
    assert [each.status for each in chains] == ["done", "parked", "done"]
    trim()
    assert [board.chains.get(each.id) for each in (seen, *roots)] == [chains[0], *chains]
    assert list(board.chains.list()) == listed
    assert [step.result for step in board.agenda.steps(calls[0])] == [7]
    fresh = new_host()
    fresh.head()
    cold.rename(cold.with_name("unmounted"))
    assert fresh.chains.get(roots[1].id) == chains[1]
    assert list(fresh.chains.list(status="parked")) == [listed[1]]
    with pytest.raises(Unavailable, match="cold storage"):
        fresh.chains.get(seen.id)


def test_a_large_live_chain_is_thinned_and_its_limit_still_counts(board, trim, monkeypatch):
    monkeypatch.setattr(live_chains, "WHOLE", 4)
    for name in ("ping", "pong"):
        board.agenda.subscribe(name, on="ball", max_events=12)
    board.publish("ball", {"n": 0})
    board.agenda.finish(board.agenda.next(among=["pong"]).id)
    hits = 0
    while given := board.agenda.next():
        board.agenda.finish(given.id, publish=[{"topic": "ball", "data": {}}])
        if (hits := hits + 1) == 9:
            assert trim().moved
    assert (hits, [each.reason for each in board.breakers.list()]) == (12, ["max_events"])


def test_a_later_agent_gets_what_is_left(board, trim):
    board.agenda.subscribe("first", on="job", batch=2)
    for n in range(6):
        board.publish("job", {"n": n})
    drain(board, observe=[{"topic": "seen", "text": "Made", "data": {"n": "made"}}])
    trim()
    board.agenda.subscribe("later", on=["job", "seen"], batch=2)
    assert len(board.chains.list(status="running")) == 4
    assert drain(board) == [4, 5, "made", "made", "made"]  # an agent's last call stays
    assert board.verify().problems == []


def test_repeats_give_their_first_results(board, trim):
    board.agenda.subscribe("worker", on="ask")
    assert board.request("ask", {"n": 0}, timeout=0, idempotency_key="ask") is None
    given = board.agenda.next(idempotency_key="take")
    reply = board.agenda.reply(given.events[0].id, {"price": 3})
    finished = board.agenda.finish(given.id, idempotency_key="end")
    board.publish("ask", {"n": 1})
    drain(board)
    board.publish("ask", {"n": 2})
    trim()
    assert board._session.view().event(given.id) is None
    assert board.agenda.next(idempotency_key="take").id == given.id
    assert board.agenda.finish(given.id, idempotency_key="end") == finished
    assert board.request("ask", {"n": 0}, timeout=30, idempotency_key="ask") == reply
    with pytest.raises(LeaseLost):
        board.agenda.finish(given.id)
    assert drain(board) == [2]


@pytest.mark.parametrize("mid_read", [False, True])
def test_a_tracker_that_fell_behind_hands_nothing_out_twice(
    board, trim, new_host, monkeypatch, mid_read
):
    board.agenda.subscribe("worker", on="job", **KEYED)
    for n in range(4):
        board.observe("job", "It stays", data={"key": 0, "n": n})
    board.agenda.finish(board.agenda.next().id)
    assert drain(new_host()) == [1, 2, 3]
    if mid_read:
        taking, trims = news._taking, [trim]

        def overtaken(*args):
            while trims:
                assert trims.pop()().moved
            return taking(*args)

        monkeypatch.setattr(news, "_taking", overtaken)
    else:
        assert trim().moved
    assert drain(board) == []


def test_a_sleeping_call_keeps_its_steps_and_what_it_will_wait_for(tmp_path, cold):
    team, clock, asked = Team("shop"), Clock(), []

    @team.agent(on="order", partition_by="data.key", concurrency=4)
    def orders(wake):
        key = wake.events[0].data["key"]
        wake.step("ask", lambda: asked.append(key))
        if key == 0:
            wake.sleep("a month", "30d")
            wake.observe("shipped", wake.wait_for("paid", "payment").data["by"])

    with Board.open(tmp_path / "board", agent="owner", create=True, clock=clock) as board:
        board.publish("order", {"key": 0})
        board.publish("payment", {"by": "card"})
        for first in (1, 4, 7):
            for key in range(first, first + 3):
                board.publish("order", {"key": key})
            team.run(board, until_idle=True)
            notes = board.trim(board.head() + 1, to=cold).notes
        assert len(board._session.view().query("SELECT 1 FROM links")) <= 5  # of 11
        assert "may yet wait for what followed it, so 1 more event stays" in notes[-1]
        clock.advance("31d")
        team.run(board, until_idle=True)
        assert [each.text for each in board.events("shipped")] == ["card"]
        assert sorted(asked) == [*range(10)]
        assert board.verify().ok


@pytest.mark.parametrize(("on", "after"), [("known", None), ("known", 1), ("new", None)])
def test_a_wait_says_when_its_event_may_have_been_trimmed(tmp_path, cold, caplog, on, after):
    team, clock = Team("shop"), Clock()

    @team.agent(on="order")
    def orders(wake):
        wake.wait_for("first", "known", timeout="1d")
        wake.wait_for("second", on, after=after, timeout="1d")

    with Board.open(tmp_path / "board", agent="owner", create=True, clock=clock) as board:
        board.publish("order", {})
        team.run(board, until_idle=True)
        board.trim(board.head() + 1, to=cold)
        clock.advance("25h")
        assert not team.run(board, until_idle=True).failed
    assert caplog.text.count("may miss its event") == ((on, after) != ("known", None))


def test_a_request_that_is_trimmed_unanswered_says_so(board, trim):
    assert board.request("ask", {}, timeout=0, idempotency_key="ask") is None
    board.observe("a", "Later")
    trim()
    with pytest.raises(Conflict, match="trimmed unanswered"):
        board.request("ask", {}, timeout=30, idempotency_key="ask")


def test_a_webhook_that_is_behind_keeps_its_events_and_is_named(board, owner, trim, monkeypatch):
    for limit in ("_IDLE", "_ABANDONED"):
        monkeypatch.setattr(finished, limit, timedelta(0))
    added = owner.webhooks.add("http://127.0.0.1:9/hook", on="job", allow_private=True)
    event = board.publish("job", {"n": 0})
    [note] = trim().notes
    assert f"`webhooks remove {added.id}`" in note
    assert [each.id for each in board.agenda.list()] == [event.id]


def test_an_agent_is_named_only_if_far_behind_or_long_idle(tmp_path, cold, monkeypatch, few_tables):
    clock = Clock()
    with Board.open(tmp_path / "board", agent="owner", create=True, clock=clock) as board:

        def notes(after):
            clock.advance(after)
            board.publish("job", {})
            return " ".join(board.trim(board.head() + 1, to=cold).notes)

        board.agenda.subscribe("worker", on="job")
        assert notes("1s") == ""
        idle, abandoned = notes("2h"), notes("7d")
        assert "worker has yet to finish with 2 events" in idle and "unsubscribe" not in idle
        assert "`agenda unsubscribe worker`" in abandoned
        board.agenda.finish(board.agenda.next().id)
        assert notes("1s") == ""
        monkeypatch.setattr(finished, "_MANY_EVENTS", 3)
        assert "with 4 events" in (busy := notes("1s")) and "unsubscribe" not in busy
