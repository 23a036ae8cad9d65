"""What is particular to a team on a thin client. Much of `tests/control` runs on one too."""

import asyncio
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.relay import Relay
from support.thin import token_for

from blackboard import BlackboardError, Board, Denied, Invalid, Team
from blackboard.control.thin import commits, turns
from blackboard.control.thin.crews import Crew
from blackboard.control.thin.staged import Staged

ID = "0" * 20


@contextmanager
def running(team, board):
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(team.run, board)
        try:
            yield outcome
        finally:
            team.stop()


def data(board, topic):
    return [event.data for event in board.events(topic)]


def test_a_token_must_name_every_agent_and_may_write(served, thin):
    team = Team("pair")
    for name in ("scout", "the critic"):
        team.agent(on="jobs", name=name)(lambda wake: None)
    head = served.board.head()
    with pytest.raises(Denied, match=r"lacks the critic.*tokens add --agent scout --agent 'the c"):
        team.run(thin)
    token = token_for(served, "scout", "the critic", read_only=True)
    with Board.open(served.url, token=token) as board, pytest.raises(Denied, match="read-only"):
        team.run(board)
    assert served.board.head() == head


def test_what_needs_this_hosts_functions_or_the_files_is_refused(thin):
    bidding, own = Team("a"), Team("b", policy=lambda candidate: {})
    bidding.agent(name="scout", bid=lambda event: 1)(lambda wake: None)
    own.agent(name="scout")(lambda wake: None)
    for team, word in ((bidding, "`bid`"), (own, "`policy`")):
        with pytest.raises(Invalid, match=f"{word}.* through a server"):
            team.run(thin)
    with pytest.raises(Invalid, match="replay needs the board's files"):
        own.replay(thin)


@pytest.mark.parametrize("options", [{}, {"partition_by": "data.n", "concurrency": 3}])
def test_every_reply_is_lost_once_and_each_thing_happens_once(thin_server, served, options):
    """No lease runs out in time to help, and the tries go to two servers in turn."""
    team, ran = Team("t", lease="10m"), Counter()
    served.board.quotas.define("model", concurrency=1)

    @team.agent(on="jobs", **options)
    def scout(wake):
        n = wake.events[0].data["n"]

        def pay():
            ran[n] += 1
            return wake.publish("paid", {"n": n}).id

        paid = wake.step("pay", pay, quota="model")
        wake.sleep("nap", 0.05)
        wake.decide(f"fix.{n}", "Yes", because=[paid], approver="lead")

    for n in range(3):
        served.board.publish("jobs", {"n": n})
    with (
        Board.open(served.board.location) as other,
        thin_server.serving(other) as second,
        Relay(served.url, second.url) as relay,
    ):
        token, tries = served.tokens.add("scout", read_only=False, topics=[])[0], Counter()
        relay.fate = lambda name: tries.update([name]) or ("drop" if tries[name] % 2 else None)
        with Board.open(relay.url, token=token) as board:
            outcome = team.run(board, until_idle=True, max_time=60)
    assert (outcome.reason, outcome.activations, outcome.failed) == ("idle", 3, 0)
    assert ran == {0: 1, 1: 1, 2: 1}
    assert sorted(each["n"] for each in data(served.board, "paid")) == [0, 1, 2]
    written = Counter(event.type for event in served.board.events(types=[">"]))
    once = ["activation.finished", "quota.granted", "wait.started", "decision.proposed"]
    assert [written[each] for each in once] == [3] * 4
    assert written["activation.started"] == 3 + written["activation.paused"]
    proposed = {event.id for event in served.board.events("fix.>", types=["decision.proposed"])}
    asked = served.board.events(types=["approval.requested"])
    assert {event.details["subject"] for event in asked} == proposed


def test_a_busy_worker_batches_and_an_idle_one_is_silent(served, relay, relayed):
    team = Team("t")

    @team.agent(on="jobs", concurrency=100)
    async def scout(wake):
        wake.publish("done", {"text": wake.events[0].text})

    served.board.topics.define("done", {"type": "object", "required": ["text"]})
    served.board.observe_many([{"topic": "jobs", "text": f"n{n}"} for n in range(200)])
    with running(team, relayed):
        done = served.board.watch("done", after=0, timeout=30)
        assert len({next(done).data["text"] for _ in range(200)}) == 200
        time.sleep(0.3)
        asked = len(relay.seen)
        time.sleep(0.5)
        assert len(relay.seen) <= asked + 2
        served.board.observe("jobs", "late")
        assert next(done).data == {"text": "late"}
    assert asked < 100


def test_a_staged_write_is_refused_at_once_and_may_build_on_others(served, thin):
    team, refused = Team("t"), []
    served.board.topics.define("done", {"type": "object", "required": ["n"]})
    served.board.decide("settled", "Yes")

    @team.agent(on="jobs")
    def scout(wake):
        for write in (lambda: wake.publish("done", {}), lambda: wake.decide("settled", "No")):
            with pytest.raises(BlackboardError) as raised:
                write()
            refused.append(raised.value.code)
        first = wake.observe("seen", "One")
        second = wake.observe("seen", "Two", supersedes=first)
        wake.publish("done", {"n": second.id, "key": first.key})

    served.board.publish("jobs", {})
    assert team.run(thin, until_idle=True).activations == 1
    assert refused == ["invalid", "conflict"]
    first, second = served.board.events("seen")
    assert served.board.get(first.id).superseded_by == second.id
    assert data(served.board, "done") == [{"n": second.id, "key": first.key}]


def test_a_token_that_is_limited_by_topic_stays_within_them(served):
    token, host = token_for(served, "scout", topics=["mine.>"]), served.board
    secret, wide, team, refused = host.tasks.add("Secret"), Team("t"), Team("t"), []
    wide.agent(on=["mine.job", "other.job"], name="scout")(lambda wake: None)

    @team.agent(on="mine.job")
    def scout(wake):
        for attempt in (
            lambda: wake.publish("other.x", {}),
            lambda: wake.wait_for("event", "other.>", after=0),
            lambda: wake.request("ask", "other.ask", {}, timeout=1),
            lambda: wake.wait_for("record", secret),
            lambda: wake.observe("mine.x", "Quoting", supports=[secret.id]),
        ):
            with pytest.raises(BlackboardError) as raised:
                attempt()
            refused.append(raised.value.code)
        seen = wake.observe("mine.seen", wake.step("look", lambda: "Fine"))
        wake.observe("mine.seen", "So it is", supports=[seen])

    host.publish("other.job", {})
    host.publish("mine.job", {})
    with Board.open(served.url, token=token) as board:
        with pytest.raises(Denied, match="scout is woken by other"):
            wide.run(board)
        assert team.run(board, until_idle=True).activations == 1
    assert refused == ["denied"] * 3 + ["not_found"] * 2
    assert [each.text for each in host.events("mine.seen")] == ["Fine", "So it is"]


def test_a_limited_worker_is_not_given_an_answer_that_another_waited_for(served):
    host, team, given = served.board, Team("t"), []

    @team.agent(on="mine.job")
    def scout(wake):
        given.append(wake.wait_for("secret", "other.secret"))

    host.publish("mine.job", {})
    team.run(host, until_idle=True)
    secret = host.publish("other.secret", {})
    token = token_for(served, "scout", topics=["mine.>"])
    with Board.open(served.url, token=token) as board, pytest.raises(Denied, match="outside"):
        team.run(board, until_idle=True)
    assert given == []
    assert team.run(host, until_idle=True).activations == 1
    assert given == [secret]


def test_the_server_writes_only_listed_rules_for_an_agents_own_calls(served, thin):
    host = served.board
    host.agenda.subscribe("other", on="jobs")
    host.publish("jobs", {})
    theirs, head = host.agenda.next(), host.head()
    ending = {"id": theirs.id, "cost": 0}

    def refusal(agent, rule, arguments, staged=()):
        write = commits.Write(ID, (agent, "run", ID), None, rule, arguments, [*staged], False)
        return commits.commit(thin._session, 0, [write]).result[0]["message"]

    assert "not as other" in refusal("other", "acknowledge", ending)
    assert "not a call of scout" in refusal("scout", "acknowledge", ending)
    assert "cannot 'reclaim'" in refusal("scout", "reclaim", {})
    assert "`cost`" in refusal("scout", "acknowledge", {"id": ID, "cost": -1})
    with pytest.raises(Invalid, match="writes"):
        refusal("scout", "acknowledge", ending, [Staged("erase", {}, {}, [])])
    team = Team("t")
    team.agent(on="jobs", name="scout")(lambda wake: None)
    crew = Crew(terms=[team._agents["scout"].terms], run="r", worker=ID, lease=20, once=False)
    wrong = {"on": ["a..b"], "cron": "never", "partition_by": "x", "max_depth": -1, "timeout": -1}
    for option, bad in wrong.items():
        told = crew.model_dump()
        told["terms"][0][option] = bad
        with pytest.raises(Invalid):
            turns.join(thin._session, json.dumps(told))
    assert host.head() == head


def test_thin_and_ordinary_workers_share_a_team(served, thin):
    """Each call waits for one of the other kind, so neither worker can do it all."""
    kinds = set()

    def team(kind):
        made = Team("t", concurrency=4)

        @made.agent(on="jobs", name="scout", partition_by="data.key", concurrency=2)
        async def work(wake):
            kinds.add(kind)
            while len(kinds) < 2:
                await asyncio.sleep(0.01)
            wake.publish("done", wake.events[0].data)

        return made

    for n in range(20):
        served.board.publish("jobs", {"key": n % 4, "n": n})
    with ThreadPoolExecutor() as pool:
        first = pool.submit(team("thin").run, thin, max_activations=1)
        second = pool.submit(team("local").run, served.board, max_activations=1)
        assert first.result(30).activations == second.result(30).activations == 1
        places = {"thin": thin, "local": served.board}
        rest = [pool.submit(team(k).run, board, until_idle=True) for k, board in places.items()]
        assert sum(each.result(30).activations for each in rest) == 18
    for key in range(4):
        done = [each["n"] for each in data(served.board, "done") if each["key"] == key]
        assert done == [*range(key, 20, 4)]


@pytest.mark.parametrize("call", ["take", "renew"])
def test_a_worker_leaves_a_silent_connection(served, relay, relayed, call):
    team, is_first, again = Team("patient", lease=2), iter([True]), threading.Event()
    outlasted = []

    def fate(name):
        if not name.endswith(f":{call}"):
            return None
        if not next(is_first, False):
            return again.set()
        outlasted.append(again.wait(10))
        return 502

    team.agent(on="jobs", name="scout")(lambda wake: again.wait(10) and None)
    served.board.publish("jobs", {})
    relay.fate = fate
    assert team.run(relayed, until_idle=True).handled == 1
    assert outlasted == [True]


def test_a_lost_lease_is_told_with_its_activation_and_event(served, relay, relayed, caplog):
    team = Team("lapsing", lease=1)
    event = served.board.publish("jobs", {})

    @team.agent(on="jobs", name="scout")
    def stalls(wake):
        relay.fate = lambda name: 502
        ends = time.monotonic() + 10
        while "ran out" not in caplog.text and time.monotonic() < ends:
            served.board.agenda.next(team="lapsing")
            time.sleep(0.1)
        relay.fate = lambda name: None
        team.stop()

    team.run(relayed, max_time=20)
    lost = served.board.sql("select id from activations where status = 'lost'").fetchone()[0]
    assert f"taken back: activation {lost} on event {event.id}." in caplog.text
    assert f"lost its lease in activation {lost}, on event {event.id}," in caplog.text
