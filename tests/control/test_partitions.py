"""Agents that run many calls at once, in partitions or in no order."""

import asyncio
import random
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager

import pytest
from support.processes import outputs, processes, release

from blackboard import Invalid, Team


def jobs(board, customers, topic="job"):
    items = [{"topic": topic, "text": str(n), "data": {"who": c}} for n, c in enumerate(customers)]
    board.observe_many(items)


class Crowd:
    """Counts the calls that are inside a `with`."""

    def __init__(self):
        self.now, self.most, self._lock = Counter(), Counter(), threading.Lock()

    @contextmanager
    def of(self, *names):
        self._add(names, 1)
        try:
            yield
        finally:
            self._add(names, -1)

    def _add(self, names, step):
        with self._lock:
            for name in names:
                self.now[name] += step
                self.most[name] = max(self.most[name], self.now[name])


def test_plain_handlers_run_together_up_to_their_concurrency(board):
    team, together, crowd = Team("t"), threading.Barrier(5), Crowd()

    @team.agent(on="job", concurrency=5)
    def work(wake):
        with crowd.of("all"):
            together.wait(20)

    jobs(board, range(20))
    outcome = team.run(board, until_idle=True)
    assert (outcome.handled, outcome.failed, outcome.pending, crowd.most["all"]) == (20, 0, 0, 5)


def test_async_calls_start_in_order_and_hold_no_thread(board):
    team, started, threads, all_in = Team("t"), [], [], asyncio.Event()

    @team.agent(on="job", concurrency=500)
    async def work(wake):
        started.append(int(wake.events[0].text))
        if len(started) == 500:
            threads.append(threading.active_count() - before)
            all_in.set()
        await asyncio.wait_for(all_in.wait(), 60)

    jobs(board, range(500))
    before = threading.active_count()
    assert team.run(board, until_idle=True).handled == 500
    assert started == list(range(500))
    assert threads[0] < 10


def test_each_partition_keeps_its_order_and_runs_one_call_at_a_time(board):
    team, crowd, seen, dice = Team("t"), Crowd(), defaultdict(list), random.Random(1)

    @team.agent(on="job", partition_by="data.who", concurrency=4)
    async def work(wake):
        with crowd.of("all", wake.partition):
            await asyncio.sleep(dice.random() / 200)
            seen[wake.partition].append(int(wake.events[0].text))

    customers = [dice.choice(["a", "b", "c", 1, "1", None]) for _ in range(90)]
    jobs(board, customers)
    team.run(board, until_idle=True)
    assert seen == {c: [n for n, own in enumerate(customers) if own == c] for c in set(customers)}
    assert crowd.most.pop("all") == 4
    assert set(crowd.most.values()) == {1}


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("about", ["q", None]),
        ("thread", ["th", None]),
        ("topic", ["job.a", "job.b"]),
        ("data.order.id", [7, None]),
    ],
)
def test_what_can_name_a_partition(board, by, expected):
    team, seen = Team("t"), []
    team.agent(on="job.*", name="work", partition_by=by)(lambda wake: seen.append(wake.partition))
    board.observe("job.a", "x", about="q", thread="th", data={"order": {"id": 7}})
    board.observe("job.b", "y")
    team.run(board, until_idle=True)
    assert seen == expected


def test_a_bad_option_is_refused_with_its_remedy():
    with pytest.raises(Invalid, match=r"`partition_by` cannot be 'id'.*data\.KEY"):
        Team("t").agent(partition_by="id")
    with pytest.raises(Invalid, match="`concurrency`"):
        Team("t").agent(concurrency=0)


def test_a_teams_limit_caps_an_agents_concurrency(board):
    team, crowd = Team("t", concurrency=3), Crowd()

    async def work(wake):
        with crowd.of("all"):
            await asyncio.sleep(0.03)

    for name in "ab":
        team.agent(on="job", name=name, concurrency=50)(work)
    jobs(board, range(12))
    assert (team.run(board, until_idle=True).handled, crowd.most["all"]) == (24, 3)


def test_other_agents_still_share_one_slot(board):
    team, crowd = Team("t"), Crowd()

    async def work(wake):
        with crowd.of(wake.agent == "wide"):
            await asyncio.sleep(0.05)

    team.agent(on="job", name="wide", concurrency=4)(work)
    for name in "ab":
        team.agent(on="job", name=name)(work)
    jobs(board, range(4))
    team.run(board, until_idle=True)
    assert crowd.most == {True: 4, False: 1}


def test_a_long_partition_does_not_hide_the_next(board):
    team, other = Team("t"), threading.Event()

    @team.agent(on="job", partition_by="data.who", concurrency=2)
    def work(wake):
        if wake.partition == "small":
            other.set()
        assert other.wait(30)

    jobs(board, ["large"] * 5000 + ["small"])
    outcome = team.run(board, max_activations=2)
    assert (outcome.handled, outcome.pending) == (2, 4999)


def test_a_cooldown_batches_and_delays_only_its_own_partition(board):
    team, seen = Team("t"), []

    @team.agent(on="job", partition_by="data.who", cooldown="1h")
    def work(wake):
        seen.append((wake.partition, len(wake.events)))

    jobs(board, "aab")
    team.run(board, max_activations=2)
    jobs(board, "acc")
    team.run(board, max_activations=1)
    assert seen == [("a", 2), ("b", 1), ("c", 2)]
    assert [(item.partition, item.hold) for item in board.agenda.list()] == [("a", "cooldown")]


def test_a_debounce_waits_for_each_partition_apart(board):
    team, seen = Team("t"), []
    team.agent(on="job", name="work", partition_by="data.who", debounce=0.2)(
        lambda wake: seen.append((wake.partition, len(wake.events)))
    )
    jobs(board, "abab" + "a")
    team.run(board, until_idle=True)
    assert sorted(seen) == [("a", 3), ("b", 2)]


@pytest.mark.parametrize("options", [{"concurrency": 3}, {"partition_by": "data.who"}])
def test_only_the_bad_event_of_a_batch_is_parked(board, quick_retries, options):
    team = Team("t")

    @team.agent(on="job", batch=4, **options)
    def work(wake):
        for event in wake.events:
            assert event.text != "5"
            wake.observe("done", event.text)

    jobs(board, "a" * 10)
    assert team.run(board, until_idle=True).parked == 1
    done = [int(event.text) for event in board.events("done")]
    assert (sorted(done) if "concurrency" in options else done) == [0, 1, 2, 3, 4, 6, 7, 8, 9]


def test_one_failing_partition_pauses_no_other(board):
    team = Team("t")

    @team.agent(on="job", partition_by="data.who", max_attempts=1)
    def work(wake):
        assert wake.partition != "bad"

    jobs(board, ["bad"] * 8 + ["good"])
    outcome = team.run(board, until_idle=True)
    assert (outcome.parked, outcome.handled, outcome.breakers) == (8, 1, 0)


@pytest.mark.parametrize("partition_by", ["data.who", None])
def test_a_model_that_is_down_for_all_opens_the_breaker(board, caplog, partition_by):
    team, down = Team("t"), [True]

    @team.agent(on="job", partition_by=partition_by, concurrency=4)
    async def work(wake):
        assert not down

    jobs(board, range(60))
    outcome = team.run(board, until_idle=True)
    assert (outcome.breakers, outcome.parked, outcome.pending) == (1, 0, 60)
    assert outcome.failed < 20
    assert "60 events are held up" in caplog.text
    down.clear()
    board.breakers.reset(board.breakers.list()[0])
    assert team.run(board, until_idle=True).handled == 60


def test_a_loop_is_stopped_among_partitions(board):
    team = Team("t")
    for name, hears, says in [("ping", "a", "b"), ("pong", "b", "a")]:
        team.agent(on=hears, name=name, concurrency=8, max_events=40)(
            lambda wake, says=says: [wake.publish(says, {}) for _ in "12"]
        )
    board.publish("a", {})
    outcome = team.run(board, until_idle=True)
    assert (outcome.breakers, outcome.pending) == (1, 0)
    assert {each.reason for each in board.agenda.parked()} == {"cascade"}
    assert board.events("a").total + board.events("b").total < 100


def test_max_rate_counts_every_partition(board):
    team = Team("t")
    team.agent(on="job", name="work", concurrency=50, max_rate=7, per="1h")(lambda wake: None)
    jobs(board, range(20))
    outcome = team.run(board, until_idle=True)
    assert (outcome.handled, outcome.breakers, outcome.pending) == (7, 1, 13)


@pytest.mark.parametrize("remedy", ["retry", "drop"])
def test_a_parked_event_can_hold_its_partition(board, remedy):
    team, seen, broken = Team("t"), [], {"0"}

    @team.agent(on="job", partition_by="data.who", hold_when_parked=True, max_attempts=1)
    def work(wake):
        assert wake.events[0].text not in broken
        seen.append(wake.events[0].text)

    jobs(board, "aab")
    assert (team.run(board, until_idle=True).pending, seen) == (1, ["2"])
    why = board.agenda.why("work", partition="a")
    assert why.state == "parked" and "agenda drop" in str(why)
    broken.clear()
    getattr(board.agenda, remedy)(board.agenda.parked()[0])
    team.run(board, until_idle=True)
    assert seen == (["2", "0", "1"] if remedy == "retry" else ["2", "1"])
    assert not board.agenda.parked()


@pytest.mark.local
def test_the_best_rated_partition_goes_first(board):
    team, seen = Team("t"), []
    bid = lambda event: 3 * (event.topic == "job.c")  # noqa: E731
    team.agent(on="job.*", name="work", partition_by="topic", bid=bid)(
        lambda wake: seen.append(wake.partition)
    )
    for topic in "abc":
        board.observe(f"job.{topic}", "x")
    board.agenda.focus("job.b", weight=5)
    team.run(board, until_idle=True)
    assert seen == ["job.b", "job.c", "job.a"]


def test_a_concurrent_join_keeps_rounds_apart(board):
    team, seen = Team("t"), []

    @team.agent(join=["a", "b"], join_by="data.id", partition_by="data.round", concurrency=4)
    def both(wake):
        seen.append([(e.topic, e.data["id"], e.data["round"]) for e in wake.events])

    for topic, round in [("a", 1), ("a", 2), ("b", 1), ("b", 2)]:
        board.publish(topic, {"id": 7, "round": round})
    board.publish("a", {"id": 8, "round": 1})
    board.publish("a", {"round": 1})
    assert team.run(board, until_idle=True).pending == 0
    assert sorted(seen) == [[("a", 7, n), ("b", 7, n)] for n in (1, 2)]


@pytest.mark.local
def test_timers_and_quiet_reach_a_partitioned_agent(board):
    team, seen = Team("t"), []

    @team.agent(on="job", partition_by="data.who", every=0.02, on_quiet=True)
    def work(wake):
        seen.append(wake.events[0].type)
        if seen.count("timer.fired") >= 3 and "team.quiesced" in seen:
            team.stop()

    jobs(board, "ab")
    assert team.run(board, max_time=30).reason == "stopped"


def test_an_erased_event_is_not_handled_again_in_another_partition(board):
    team, seen = Team("t"), []

    @team.agent(on="job", partition_by="data.who", keep_obsolete=True, cooldown="1h", batch=1)
    def work(wake):
        seen.append(wake.events[0].position)

    jobs(board, "aab")
    team.run(board, max_activations=2)
    board.erase(board.events("job")[2], reason="Private")
    assert [(item.partition, item.pending) for item in board.agenda.list()] == [("a", 1)]


def test_a_worker_never_gets_what_it_did_not_declare(board, caplog):
    old, new, seen = Team("t"), Team("t"), []
    new.agent(on=["job", "other"], name="work", batch=20)(lambda wake: None)

    @old.agent(on=["job", "begin"])
    def work(wake):
        if wake.events[0].topic == "begin":
            new.run(board, max_activations=0)
            jobs(board, range(40))
            board.observe("other", "Only the new one asked for this")
        else:
            seen.append([event.text for event in wake.events])

    board.observe("begin", "x")
    assert old.run(board, until_idle=True).pending == 1
    assert seen == [[str(n)] for n in range(40)]
    assert "another worker has declared" in caplog.text


SHARED = """
    import asyncio
    from blackboard import Team
    team = Team("t")

    @team.agent(on="job", partition_by="data.who", concurrency=6)
    async def work(wake):
        await asyncio.sleep(0.002)
        wake.publish("done", {"who": wake.partition, "n": int(wake.events[0].text)})

    with Board.open(location) as board:
        barrier()
        say(team.run(board, until_idle=True).handled)
"""


def test_processes_share_one_concurrency_and_one_order(board, location):
    customers = random.Random(2).choices(range(20), k=300)
    jobs(board, customers)
    with processes(SHARED, location, 3) as started:
        release(started)
        assert sum(int(said[0]) for said in outputs(started)) == 300
    done = [(event.data["who"], event.data["n"]) for event in board.events("done")]
    assert sorted(done, key=lambda each: each[0]) == sorted(zip(customers, range(300), strict=True))
    running = most = 0
    for event in board.events(types=["activation.started", "activation.finished"]):
        running += 1 if event.type == "activation.started" else -1
        most = max(most, running)
    assert most == 6


MORTAL = """
    import asyncio, os, signal
    from blackboard import Team
    team = Team("t", lease=0.2)

    @team.agent(on="job", concurrency=12, max_attempts=2, max_failures=None)
    async def work(wake):
        if wake.events[0].text == "3":
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(0.02)
        wake.observe("done", wake.events[0].text)

    with Board.open(location) as board:
        team.run(board, until_idle=True)
"""


def test_the_call_that_kills_its_workers_is_found_and_no_other_is_blamed(board, location):
    jobs(board, range(12))
    for _ in range(8):
        with processes(MORTAL, location) as [worker]:
            if worker.wait() == 0:
                break
    assert [board.get(each.event).text for each in board.agenda.parked()] == ["3"]
    assert sorted(int(e.text) for e in board.events("done")) == [n for n in range(12) if n != 3]


def test_the_rest_of_a_split_batch_is_held_behind_its_parked_event(board, quick_retries):
    team, seen, broken = Team("t"), [], {"0"}

    @team.agent(on="job", partition_by="data.who", batch=3, hold_when_parked=True)
    def work(wake):
        assert broken.isdisjoint(event.text for event in wake.events)
        seen.extend(event.text for event in wake.events)

    jobs(board, "aaaa")
    assert (team.run(board, until_idle=True).pending, seen) == (3, [])
    broken.clear()
    board.agenda.retry(of="work")
    team.run(board, until_idle=True)
    assert seen == list("0123")


def test_a_model_that_is_down_for_both_of_two_partitions_opens_the_breaker(board):
    team = Team("t")
    team.agent(on="job", name="work", partition_by="data.who", max_attempts=1)(lambda wake: 1 / 0)
    jobs(board, "ab" * 20)
    outcome = team.run(board, until_idle=True)
    assert (outcome.breakers, outcome.parked) == (1, 4)


def test_the_version_that_started_last_takes_the_work(board, caplog):
    old, new, ran = Team("t", version="1"), Team("t", version="2"), []
    new.agent(on="job", name="work", concurrency=1)(lambda wake: ran.append("new"))

    @old.agent(on="job", concurrency=1)
    def work(wake):
        ran.append("old")
        new.run(board, max_activations=0)

    jobs(board, "ab")
    assert old.run(board, until_idle=True).pending == 1
    new.run(board, until_idle=True)
    assert ran == ["old", "new"] and "Version 2" in caplog.text
    assert board.query("SELECT version FROM activations ORDER BY position").rows == [["1"], ["2"]]


def test_options_that_could_do_nothing_are_refused_or_warned_of(board, caplog):
    with pytest.raises(Invalid, match="would hold none"):
        Team("t").agent(concurrency=2, hold_when_parked=True)
    with pytest.raises(Invalid, match="never share"):
        Team("t").agent(join=["a", "b"], partition_by="topic")
    team = Team("t")
    team.agent(on="job", name="work", partition_by="data.woh")(lambda wake: None)
    jobs(board, "ab")
    team.run(board, until_idle=True)
    assert caplog.text.count("has no data.woh") == 1
