"""What wakes an agent, in what order, and how a run ends."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from blackboard import Board, Denied, Invalid, Team
from blackboard.features.agenda.model.subscriptions import Subscription
from blackboard.features.agenda.queries import backlog, pending
from blackboard.features.agenda.queries.tracker import TriggerTracker
from blackboard.features.agenda.verbs import housekeeping


def listener(**options):
    team, heard = Team("ops"), []

    @team.agent(name="listener", **options)
    def listen(wake):
        heard.append([event.text or event.type for event in wake.events])

    return team, heard


def load(board, topic, texts):
    board.observe_many([{"topic": topic, "text": str(text)} for text in texts])


def test_an_agent_gets_what_matches_in_order_and_never_its_own(board):
    team, heard = Team("ops"), []

    @team.agent(on=["a.>", "b.*"])
    def echo(wake):
        heard.extend(event.text for event in wake.events)
        wake.observe("a.echo", "mine")

    for topic in ("a.x.y", "c", "b.x", "b.x.y", "a.z"):
        board.observe(topic, topic)
    outcome = team.run(board, until_idle=True)
    assert heard == ["a.x.y", "b.x", "a.z"]
    assert (outcome.reason, outcome.activations, outcome.handled) == ("idle", 3, 3)


def test_the_cursor_outlives_the_process_and_a_change_of_terms(board, location):
    board.observe("a", "first")
    listener(on="a")[0].run(board, until_idle=True)
    board.observe("b", "second")
    team, heard = listener(on=["a", "b"])
    with Board.open(location) as again:
        team.run(again, until_idle=True)
    assert heard == [["second"]]


def test_starting_now_skips_only_what_came_before_the_first_run(board):
    team, heard = listener(start="now")
    board.observe("a", "before")
    team.run(board, until_idle=True)
    board.observe("a", "between")
    team.run(board, until_idle=True)
    assert heard == [["between"]]


def test_bookkeeping_is_two_events_an_activation_and_none_when_idle(board):
    team, _ = listener()
    team.run(board, until_idle=True)
    load(board, "a", "xy")
    before = board.head()
    team.run(board, until_idle=True)
    team.run(board, until_idle=True)
    written = [event.type for event in board.events(after=before, types=">")]
    assert written == ["activation.started", "activation.finished"] * 2


def test_bookkeeping_wakes_those_who_ask_but_never_in_a_circle(board):
    team, heard = Team("ops"), []
    team.agent(on="a", name="worker")(lambda wake: None)
    for name in ("one", "two"):
        team.agent(name=name, types="activation.finished")(
            lambda wake: heard.append((wake.agent, wake.events[0].agent))
        )
    board.observe("a", "x")
    team.run(board, until_idle=True)
    assert heard == [("one", "worker"), ("two", "worker")]


@pytest.mark.parametrize(
    ("policy", "order"), [("rated", "hhll"), ("first-in", "llhh"), ("round-robin", "lhlh")]
)
def test_the_policy_says_who_goes_first(board, policy, order):
    team, ran = Team("ops", policy=policy), []
    for name, priority in (("l", -1), ("h", 5)):
        team.agent(on=name, name=name, priority=priority)(lambda wake: ran.append(wake.agent))
        load(board, name, "12")
    team.run(board, until_idle=True)
    assert "".join(ran) == order


def test_a_cooldown_coalesces_and_outlives_a_restart(board):
    board.observe("a", "1")
    listener(cooldown="0.4s")[0].run(board, until_idle=True)
    load(board, "a", "234")
    team, heard = listener(cooldown=0.4)
    team.run(board, until_idle=True)
    _, rested, resumed, _ = board.events(types="activation.>")
    assert heard == [["2", "3", "4"]]
    assert resumed.recorded_at - rested.recorded_at >= timedelta(seconds=0.4)


def test_events_are_dropped_on_record_while_the_precondition_is_false(board):
    team, heard = listener(on="a", when=lambda board: len(board.decisions("open")))
    board.observe("a", "early")
    assert team.run(board, until_idle=True).dropped == 1
    board.decide("open", "yes")
    board.observe("a", "late")
    team.run(board, until_idle=True)
    assert heard == [["late"]]
    assert len(board.events(types="activation.dropped")) == 1


def test_concurrency_is_reached_and_holds_across_workers(board):
    team, together = Team("ops", concurrency=2), threading.Barrier(2, timeout=20)
    for name in "abcd":
        team.agent(name=name)(lambda wake: together.wait())
    board.observe("x", "go")
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(team.run, board, until_idle=True) for _ in range(2)]
    assert sum(run.result().handled for run in runs) == 4
    running, most = 0, 0
    for event in board.events(types="activation.>"):
        running += {"activation.started": 1, "activation.finished": -1}[event.type]
        most = max(most, running)
    assert most == 2


def test_stop_lets_the_running_handler_finish(board):
    team = Team("ops")

    @team.agent()
    def quitter(wake):
        team.stop()
        wake.observe("bye", "done")

    load(board, "a", "12")
    outcome = team.run(board)
    assert (outcome.reason, outcome.handled, len(board.events("bye"))) == ("stopped", 1, 1)


def test_closing_the_board_ends_the_run(board, location):
    team, _ = listener()
    with ThreadPoolExecutor() as pool:
        with Board.open(location) as other:
            run = pool.submit(team.run, other)
            next(board.watch(types="subscription.declared", after=0, timeout=20))
        assert run.result(20).reason == "closed"


def test_async_handlers_share_the_callers_loop_and_cancelling_drains(board):
    async def main():
        team, loop, begun = Team("ops"), asyncio.get_running_loop(), asyncio.Event()

        @team.agent(on="a")
        async def slow(wake):
            begun.set()
            await asyncio.sleep(0.05)
            await wake.observe.aio("b", str(asyncio.get_running_loop() is loop))

        run = asyncio.create_task(team.run.aio(board))
        seen = await board.observe.aio("a", "x")
        await begun.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run
        return seen

    seen = asyncio.run(main())
    assert [(event.text, event.cause) for event in board.events("b")] == [("True", seen.id)]


@pytest.mark.parametrize("backlog", ["matching", "other topics", "its own"])
def test_choosing_does_the_same_work_whatever_the_backlog(tmp_path, backlog):
    def steps(size):
        author = "listener" if backlog == "its own" else "tester"
        with Board.open(tmp_path / str(size), agent=author, create=True) as board:
            listener(on="a")[0].run(board, until_idle=True)
            load(board, "b" if backlog == "other topics" else "a", range(size))
            tracker, counted = TriggerTracker(["listener"]), []
            tracker.prospects(board._session.view())
            board.observe("a", "one more")
            view = board._session.view()
            view._tables._db.set_progress_handler(lambda: counted.append(1), 1)
            tracker.prospects(view)
            return len(counted)

    assert 0 < steps(3000) <= steps(100) * 1.2


@pytest.mark.parametrize("seed", range(3))
def test_what_a_run_leaves_is_counted_a_stretch_at_a_time(board, monkeypatch, seed):
    monkeypatch.setattr(pending, "COUNTED_AT_ONCE", 7)
    monkeypatch.setattr(backlog.Backlog.read_on, "__defaults__", (5,))
    chance, team, handled = random.Random(seed), Team("ops"), set()
    wanted = {"serial": "ab", "crowd": "bc"}
    for name, options in {"serial": {}, "crowd": {"partition_by": "data.who"}}.items():
        team.agent(name=name, on=[*wanted[name]], **options)(
            lambda wake, name=name: handled.update((name, event.id) for event in wake.events)
        )
    board.observe_many(
        {"topic": chance.choice("abcd"), "text": "x", "data": {"who": chance.randrange(4)}}
        for _ in range(60)
    )
    due = {
        (name, e.id) for e in board.events(limit=100) for name in wanted if e.topic in wanted[name]
    }
    for calls in (1, 20, 20):
        left = team.run(board, max_activations=calls, until_idle=True).pending
        assert left == len({id for _, id in due - handled})


def test_a_cursor_is_moved_past_a_long_stretch_of_other_events(board, monkeypatch):
    monkeypatch.setattr(housekeeping, "FAR_BEHIND", 100)
    load(board, "b", range(150))
    listener(on="a")[0].run(board, until_idle=True)
    assert board._session.view().occupant(Subscription, "listener").cursor == board.head() - 1


@pytest.mark.parametrize(
    "options",
    [
        {"on": "a..b"},
        {"on": []},
        {"cooldown": -1},
        {"batch": 0},
        {"max_depth": 0},
        {"priority": float("nan")},
        {"start": "later"},
        {"when": lambda: True},
        {"name": ""},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(Invalid, match=f"`{next(iter(options))}`"):
        Team("ops").agent(**options)


def test_other_mistakes_are_refused_before_anything_runs(board):
    team, _ = listener()
    with pytest.raises(Invalid, match="already has"):
        team.agent(name="listener")(lambda wake: None)
    with pytest.raises(Invalid, match="no name"):
        team.agent()(lambda wake: None)
    with pytest.raises(Invalid, match="one argument"):
        team.agent(name="x")(lambda: None)
    with pytest.raises(Invalid, match="no policy"):
        Team("ops", policy="random")
    with pytest.raises(Invalid, match="no agents"):
        Team("ops").run(board)
    with pytest.raises(Denied):
        team.run(board.at(1))


@pytest.mark.parametrize(("key", "warnings"), [("data.n", 0), ("data.nn", 1)])
def test_a_join_warns_once_of_events_that_have_no_subject(board, caplog, key, warnings):
    team = Team("t")
    team.agent(name="both", join=["a", "b"], join_by=key)(lambda wake: None)
    for topic in "ab":
        board.publish(topic, {"n": 1})
    assert team.run(board, until_idle=True).activations == 1 - warnings
    assert caplog.text.count(f"events that have no {key}.") == warnings
