"""Replaying a recorded period against a team's present code."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from blackboard import Board, Conflict, Difference, Invalid, ReplayDifference, Team
from blackboard.testing import Clock
from tests.control import reports

pytestmark = pytest.mark.local
full_size = [pytest.mark.slow, pytest.mark.timeout(900)]


def team_of(*handlers, **options):
    team = Team("t")
    for handler in handlers:
        team.agent(**{"on": "job", "name": "a", **options})(handler)
    return team


def doubler(factor=2, step="ask", fn=None, **options):
    def handle(wake):
        n = wake.events[0].data["n"]
        wake.publish("done", {"n": wake.step(step, fn or (lambda: n)) * factor})

    return team_of(handle, **options)


def never():
    pytest.fail("A step's function ran.")


def jobs(board, team, how_many=3):
    ids = [board.publish("job", {"n": n}).id for n in range(how_many)]
    team.run(board, until_idle=True)
    return ids


def assert_same(found, how_many):
    assert (found.differences, found.same) == ([], how_many)


@pytest.mark.parametrize(
    ("size", "burst"),
    [
        (40, 20),
        pytest.param(1076, 60, marks=full_size),
        pytest.param(1076, 1076, marks=full_size),
    ],
)
def test_a_pipeline_differs_only_where_its_code_would(timed, clock, size, burst):
    with Board.open(timed.location, agent="lead", clock=clock) as lead:
        roots = reports.record(timed, lead, clock, size, burst=burst)
    assert any(e.data["missing"] for e in timed.events("report.merged", limit=2000))
    verdicts = {e.data["verdict"] for e in timed.events("report.done", limit=2000)}
    assert verdicts == {None, "in_force", "rejected", "unanswered"}
    assert any(not e.details.get("error") for e in timed.events(types="activation.failed"))
    head, ticks = timed.head(), len(timed.events("digest"))
    reports.ran.clear()

    assert_same(reports.pipeline().replay(timed), size + ticks)
    assert not reports.pipeline().replay(timed, since=head // 2, until=head * 3 // 4).differences
    found = reports.pipeline(bar=3).replay(timed)

    # A report whose severity missed the join's deadline is urgent under neither bar.
    merged = [event.data for event in timed.events("report.merged", limit=2000)]
    changed = sorted(each["id"] for each in merged if each.get("severity") == 3)
    expected = [roots[n] for n in changed if n != 3]
    assert [(each.root, each.agent) for each in found.differences] == [
        (r, "review") for r in expected
    ]
    first = found.differences[0]
    assert (first.before[-1].data["urgent"], first.after[-1].data["urgent"]) == (False, True)
    assert not reports.ran
    assert timed.head() == head


def test_the_pipeline_replays_from_either_log_in_real_time(board, location):
    async def delay(n):
        await asyncio.sleep(1 if reports.is_slow(n) else 0)

    timing = {"deadline": 0.4, "patience": 0.2}
    board.quotas.define("model", concurrency=4)
    roots = [board.publish("report.new", {"id": n}).id for n in range(15)]
    reports.pipeline(delay=delay, **timing).run(board, until_idle=True)
    assert any(event.data["missing"] for event in board.events("report.merged"))
    assert not reports.pipeline(**timing).replay(board).differences
    patient = reports.pipeline(**{**timing, "deadline": "1h"}).replay(board)
    assert (roots[7], "merge") in [(each.root, each.agent) for each in patient.differences]


def test_any_point_of_a_record_can_begin_or_end_a_period(timed, clock):
    with Board.open(timed.location, agent="lead", clock=clock) as lead:
        reports.record(timed, lead, clock, 14, burst=14)
    head = timed.head()
    for cut in range(20, head, head // 8):
        assert not reports.pipeline().replay(timed, since=cut).differences, cut
        assert not reports.pipeline().replay(timed, until=cut).differences, cut


def test_a_difference_has_its_root_agent_and_outputs(board):
    ids = jobs(board, doubler())
    found = doubler(3, fn=never).replay(board, since="1h")
    assert found.same == 1
    assert [
        (each.root, each.agent, [e.data for e in each.before], [e.data for e in each.after])
        for each in found.differences
    ] == [(ids[1], "a", [{"n": 2}], [{"n": 3}]), (ids[2], "a", [{"n": 4}], [{"n": 6}])]


def test_a_replay_and_a_diff_each_have_their_own_kind_of_difference(timed):
    jobs(timed, doubler(), 2)
    assert type(doubler(3).replay(timed).differences[0]) is ReplayDifference
    assert "change" in Difference.model_fields


@pytest.mark.parametrize(
    ("due", "same"),
    [
        ("2030-01-01T00:00:00Z", 1),
        ("2030-01-09T00:00:00Z", 0),
        ("2030-01-01T01:00:00Z", 0),
        ("2030-01-01T00:00:00", 0),
        ("2030-13-01T00:00:00Z", 0),
    ],
)
def test_a_changed_time_is_a_difference(timed, due, same):
    def make(due):
        return team_of(lambda wake: wake.publish("done", {"due": due}))

    jobs(timed, make("2030-01-01T00:00:00Z"), 1)
    assert make(due).replay(timed).same == same


def test_a_reading_of_the_machines_clock_is_no_difference(tmp_path):
    def make(now, days):
        return team_of(lambda wake: wake.publish("done", {"due": str(now() + timedelta(days))}))

    def now():
        return datetime.now(UTC)

    def last_week():
        return now() - timedelta(7)

    with Board.open(tmp_path / "b", create=True, clock=Clock(last_week())) as board:
        jobs(board, make(last_week, 2), 1)
        assert [make(now, days).replay(board).same for days in (2, 3)] == [1, 0]


def test_since_is_exclusive_and_aio_gives_the_same(board):
    jobs(board, doubler())
    since = board.head()
    jobs(board, doubler(), 2)
    assert_same(asyncio.run(doubler(fn=never).replay.aio(board, since=since)), 2)
    assert_same(doubler(fn=never).replay(board, until=since), 3)


def test_a_step_with_no_record_runs_only_if_asked(board):
    jobs(board, doubler(), 2)
    found = doubler(step="new", fn=never).replay(board)
    assert [(each.missing_steps, each.after) for each in found.differences] == [(["new"], [])] * 2
    assert doubler(step="new", fn=lambda: 1).replay(board, steps="missing").same == 1
    assert doubler(fn=never).replay(board, steps="missing").same == 2
    assert doubler(fn=lambda: 9).replay(board, steps="live").same == 0


def test_a_spent_quota_stops_no_recorded_step(timed):
    def handle(wake):
        wake.publish("done", {"n": wake.step("ask", lambda: wake.spend(1) or 1, quota="model")})

    timed.quotas.define("model", budget=1)
    jobs(timed, team_of(handle))
    since = timed.head()
    timed.quotas.define("model", budget=3)
    team_of(handle).run(timed, until_idle=True)
    assert_same(team_of(handle).replay(timed, since=since), 2)


@pytest.mark.parametrize("quota", [None, "model"])
def test_a_step_that_the_handler_gave_up_on_is_given_up_on_again(timed, quota):
    def make(ask, patience):
        async def handle(wake):
            try:
                said = await asyncio.wait_for(wake.step.aio("ask", ask, quota=quota), patience)
            except TimeoutError:
                said = await wake.step.aio("fallback", lambda: "late")
            wake.publish("done", {"said": said})

        return team_of(handle)

    async def hang():
        await asyncio.Event().wait()

    timed.quotas.define("model", concurrency=1)
    jobs(timed, make(hang, 0.5), 1)
    assert_same(make(never, 0.5).replay(timed), 1)
    [found] = make(never, None).replay(timed).differences
    assert found.missing_steps == ["ask"]


def test_a_race_between_steps_has_the_same_winner(timed):
    def make(slow, quick):
        async def handle(wake):
            steps = [wake.step.aio("slow", slow), wake.step.aio("quick", quick)]
            tasks = map(asyncio.ensure_future, steps)
            [won], [lost] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            lost.cancel()
            wake.publish("done", {"said": won.result()})

        return team_of(handle)

    async def hang():
        await asyncio.Event().wait()

    jobs(timed, make(hang, lambda: "quick"), 2)
    assert_same(make(never, never).replay(timed), 2)


def test_a_step_that_was_put_down_with_its_permit_is_no_failure(timed, clock):
    def make(ask):
        def handle(wake):
            def inner():
                wake.wait_for("go", "go", timeout="1h")
                return ask()

            wake.publish("done", {"n": wake.step("ask", inner, quota="model")})

        return team_of(handle)

    timed.quotas.define("model", concurrency=1)
    jobs(timed, make(lambda: 1), 1)
    clock.advance("2h")
    make(lambda: 1).run(timed, until_idle=True)
    assert timed.events("done")
    assert_same(make(never).replay(timed), 1)


class Refused(Exception):
    def __init__(self, *, status):
        super().__init__(status)


@pytest.mark.parametrize("options", [{}, {"concurrency": 3}], ids=["serial", "concurrent"])
def test_failures_parking_and_an_operators_orders_happen_again(timed, options):
    def make(ask):
        def handle(wake):
            n = wake.events[0].data["n"]
            try:
                wake.publish("done", {"n": wake.step("ask", lambda: ask(n))})
            except Refused:
                wake.publish("refused", {"n": n})

        return team_of(handle, max_failures=2, **options)

    def flaky(n):
        if n == 0:
            raise Refused(status=403)
        return 1 / (n > 3)

    jobs(timed, make(flaky), 5)
    while len(parked := timed.agenda.parked()) < 3 or not timed.events("done"):
        timed._session.writer.clock.advance("20m")
        make(flaky).run(timed, until_idle=True)
    timed.agenda.retry(parked[0])
    timed.agenda.drop(parked[1])
    make(lambda n: n).run(timed, until_idle=True)
    assert_same(make(lambda n: never()).replay(timed), 5)


def test_a_new_crash_and_a_mended_one_both_show(timed):
    def dividing(by):
        return team_of(
            lambda wake: wake.publish("done", {"ok": bool(1 / (wake.events[0].data["n"] - by))})
        )

    ids = jobs(timed, dividing(0))
    assert_same(dividing(0).replay(timed), 3)
    found = dividing(2).replay(timed).differences
    assert [(each.root, each.before[0].type, each.after[0].type) for each in found] == [
        (ids[0], "trigger.parked", "event.published"),
        (ids[2], "event.published", "trigger.parked"),
    ]


def test_only_a_new_failure_is_logged(timed, caplog):
    jobs(timed, doubler(fn=lambda: 1 / 0), 1)
    caplog.clear()
    assert not doubler(fn=never).replay(timed).differences
    assert "failed on event" not in caplog.text
    team_of(lambda wake: {}["lost"]).replay(timed)
    assert "KeyError: 'lost'" in caplog.text


@pytest.mark.parametrize("options", [{}, {"partition_by": "data.k"}], ids=["serial", "partitioned"])
def test_recorded_batches_are_kept(timed, options):
    def handle(wake):
        wake.publish("done", {"ns": [event.data["n"] for event in wake.events]})

    team, numbers = team_of(handle, batch=10, **options), count()
    for size in (1, 5, 24):
        for _ in range(size):
            timed.publish("job", {"n": (n := next(numbers)), "k": n % 2})
        team.run(timed, until_idle=True)
    timed.publish("job", {"n": 99})
    found = team.replay(timed)
    assert (found.differences, found.pending) == ([], 1)


def merger(*more, **options):
    def merge(wake):
        wake.publish("done", {"gaps": sorted(wake.missing)})

    team = Team("t")
    team.agent(join=["a", "b", "c"], join_by="data.n", join_timeout="10m", **options)(merge)
    for handler in more:
        team.agent(on="job")(handler)
    return team


@pytest.mark.parametrize("options", [{}, {"concurrency": 5}], ids=["serial", "concurrent"])
def test_joins_expire_as_they_did_when_their_worker_was_behind(timed, clock, options):
    team = merger(**options)
    timed.publish("a", {"n": 1})
    team.run(timed, until_idle=True)
    for topic, n in [("b", 1), ("a", 2), ("a", 1)]:
        clock.advance("1m")
        timed.publish(topic, {"n": n})
    for delay in ("8m", "5m"):
        clock.advance(delay)
        team.run(timed, until_idle=True)
    assert [event.data["gaps"] for event in timed.events("done")] == [["c"], ["b", "c"]]
    assert not team.replay(timed).differences


def test_a_join_that_had_yet_to_expire_holds_up_no_other(timed, clock):
    def feed(wake):
        wake.publish("a", {"n": 2})

    timed.publish("a", {"n": 1})
    merger().run(timed, until_idle=True)
    clock.advance("1m")
    timed.publish("job", {})
    clock.advance("1h")
    timed.publish("other", {})
    found = merger(feed).replay(timed)
    assert sorted(each.agent for each in found.differences) == ["feed", "merge"]


def test_what_was_obsolete_queued_or_erased_makes_no_difference(timed):
    first = timed.observe("job", "Old", data={"n": 1})
    doubler().run(timed, max_activations=0)
    timed.publish("job", {"n": 0})
    stale = timed.observe("job", "Stale", data={"n": 5})
    timed.retract(stale, reason="Wrong")
    doubler().run(timed, until_idle=True)
    timed.erase(first, reason="Asked to")
    timed.publish("job", {"n": 2})
    found = doubler(fn=never).replay(timed)
    assert (found.differences, found.erased, found.pending) == ([], 1, 1)


def test_replies_find_their_requests_and_are_left_out_with_them(timed, clock):
    def asking(skipped):
        def handle(wake):
            n = wake.events[0].data["n"]
            reply = None if n == skipped else wake.request("price", "ask", {"n": n}, timeout="1h")
            wake.publish("done", {"price": reply and reply.data, "to": reply and reply.cause})

        return team_of(handle, concurrency=5)

    ids = jobs(timed, asking(None))
    for request, delay in zip(timed.events("ask"), ["1m", "3539s", "2s"], strict=True):
        clock.advance(delay)
        timed.agenda.reply(request, {"price": request.data["n"]})
    asking(None).run(timed, until_idle=True)
    assert [bool(event.data["price"]) for event in timed.events("done")].count(True) == 2
    assert_same(asking(None).replay(timed), 3)
    found = asking(1).replay(timed)
    assert ([each.root for each in found.differences], found.unsent) == ([ids[1]], 1)


def test_a_verdict_joins_its_chain_at_the_depth_that_it_had(timed, clock, tmp_path):
    team = team_of(lambda wake: wake.decide("page", "Page them", approver="lead"))
    jobs(timed, team, 1)
    with Board.open(timed.location, agent="lead", clock=clock) as lead:
        lead.approvals.approve(lead.approvals.list()[0])
    verdict = timed.events(after=timed.head() - 1)[0]
    assert (verdict.agent, bool(verdict.cause), verdict.depth) == ("lead", True, 0)
    assert_same(team.replay(timed, into=tmp_path / "kept"), 1)
    with Board.open(tmp_path / "kept") as kept:
        [again] = kept.events(types=verdict.type)
    assert (again.root, again.depth) == (verdict.root, 0)


def test_what_a_step_wrote_inside_itself_is_written_again(board):
    def make(ask):
        async def handle(wake):
            async def outer():
                wake.board.publish("note", {"at": ask()})
                return await wake.step.aio("inner", lambda: wake.publish("inner", {}).id)

            one, two = await asyncio.gather(wake.step.aio("outer", outer), wake.step.aio("b", ask))
            wake.publish("done", {"type": wake.board.get(one).topic, "two": two})

        return team_of(handle)

    jobs(board, make(time.time))
    assert_same(make(never).replay(board), 3)


def test_added_and_removed_agents_and_a_changed_timer_show(timed, clock):
    def make(cron, name):
        team = doubler(name=name, step="ask")
        team.agent(name="nightly", cron=cron)(lambda wake: wake.publish("digest", {}))
        return team

    for _ in range(4):
        jobs(timed, make("0 3 * * *", "a"), 1)
        clock.advance("12h")
    assert_same(make("0 3 * * *", "a").replay(timed), 6)
    found = make("0 3,4 * * *", "b").replay(timed, steps="missing")
    assert sorted(each.agent for each in found.differences) == [*"aaaabbbb", "nightly", "nightly"]


def test_handlers_that_share_a_lock_do_not_hold_up_a_replay(board, monkeypatch):
    monkeypatch.setattr("blackboard.control.replay.cast._FIRST_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr("blackboard.control.replay.cast._STUCK_SECONDS", 0.05)
    lock = threading.Lock()

    def handle(wake):
        with lock:
            wake.publish("done", {"n": wake.step("ask", lambda: 1)})

    jobs(board, team_of(handle, concurrency=8), 8)
    assert_same(team_of(handle, concurrency=8).replay(board), 8)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def test_nothing_leads_to_the_real_board(board, location, listener, monkeypatch, tmp_path):
    child = [
        sys.executable,
        "-c",
        "import blackboard; blackboard.Board.open().publish('child', {})",
    ]
    replaying = []

    def handle(wake):
        subprocess.run(child, env=wake.env, check=True)
        if replaying:
            subprocess.run(child, check=True)
            with pytest.raises(Exception, match="never writes to the real board"):
                board.publish("stray", {})
            replaying.clear()

    monkeypatch.setenv("BLACKBOARD", str(location))
    with Board.open(location, agent="owner") as owner:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/hook"
        owner.webhooks.add(url, on="child", allow_private=True)
    since = board.head()
    jobs(board, team_of(handle), 1)
    head, last = board.head(), board.events("child")[0]
    replaying.append(True)
    assert_same(team_of(handle).replay(board, since=since, into=tmp_path / "kept"), 1)
    assert (board.head(), replaying, os.environ["BLACKBOARD"]) == (head, [], str(location))
    with pytest.raises(BlockingIOError):
        listener.accept()
    with Board.open(tmp_path / "kept") as kept:
        assert [event.recorded_at for event in kept.events("child")] == [last.recorded_at] * 2
        assert not kept.webhooks.list()
        assert kept.verify().ok
        jobs(kept, doubler(), 1)
        assert len(kept.events("done")) == 1


def test_a_closed_board_is_replayed_with_none_of_its_keys(location, tmp_path, monkeypatch):
    with Board.open(location, agent="owner", create=True, closed=True) as owner:
        with Board.open(location, agent="a") as agent:
            owner.access.admit("a", agent.access.whoami().public_key)
        jobs(owner, doubler())
    monkeypatch.setenv("BLACKBOARD_KEYS", str(tmp_path / "no-keys"))
    with Board.open(location, agent="stranger") as board:
        assert_same(doubler(fn=never).replay(board), 3)
    assert not (tmp_path / "no-keys").exists()


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"since": "soon"}, Invalid, "`since` must be a position"),
        ({"since": 3, "until": 2}, Invalid, "period is empty"),
        ({"since": 10**6}, Invalid, "no position"),
        ({"steps": "all"}, Invalid, "`steps`"),
        ({"into": os.path.dirname(__file__)}, Conflict, "already exists"),  # noqa: PTH120
    ],
)
def test_bad_options_are_refused(timed, options, error, said):
    jobs(timed, doubler(), 1)
    with pytest.raises(error, match=said):
        doubler().replay(timed, **options)


def test_a_scratch_board_is_never_on_a_server(timed, nats_server):
    with pytest.raises(Invalid, match="always embedded"):
        doubler().replay(timed, into=f"{nats_server.url}/scratch")


def test_the_command_shows_each_job_and_fails_if_any_differs(board, location, run, tmp_path):
    def write(factor):
        script = f"""import json, sys
n = json.loads(input())["data"]["n"]
print(json.dumps({{"publish": {{"topic": "done", "data": {{"n": n * {factor}}}}}}}))"""
        command = json.dumps([sys.executable, "-c", script])
        file.write_text(f'[agents.a]\non = "job"\nstage = true\ncommand = {command}\n')

    file = tmp_path / "team.toml"
    write(2)
    ids = [board.publish("job", {"n": n}).id for n in range(2)]
    run(location, "run", file, "--until-idle")
    assert run(location, "replay", file, "--since", "7d")[:2] == (
        0,
        "Jobs that differ: 0. The same: 2.\n",
    )
    write(3)
    ran = run(location, "replay", file, "--since", "7d")
    assert ran.status == 1
    assert ran.out.splitlines() == [
        f'{ids[1][:8]}  job  {{"n": 1}}',
        "  a",
        '    - done  {"n": 2}',
        '    + done  {"n": 3}',
        "",
        "Jobs that differ: 1. The same: 1.",
    ]
    ran = run(location, "replay", file, "--json")
    [difference] = ran.lines[0]["differences"]
    assert (ran.status, difference["root"], difference["after"][0]["data"]) == (1, ids[1], {"n": 3})
