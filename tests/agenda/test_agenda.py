"""The agenda, driven as an outside orchestrator drives it. Time is a fake clock's."""

import json
from datetime import timedelta

import pytest
from support import warm

from blackboard import Board, Conflict, Denied, Invalid, LeaseLost, NotFound


@pytest.fixture
def timed(tmp_path, clock):
    with Board.open(tmp_path / "timed", agent="tester", create=True, clock=clock) as board:
        yield board


def load(board, topic, texts):
    board.observe_many([{"topic": topic, "text": text} for text in texts])


def drain(board):
    calls = []
    while turn := board.agenda.next():
        calls.append("".join(event.text or event.type for event in turn.events))
        board.agenda.finish(turn)
    return calls


def types(board, pattern):
    return [event.type.partition(".")[2] for event in board.events(types=pattern)]


def test_filters_by_tags_author_and_confidence(board, location):
    board.agenda.subscribe("a", tags=["x", "y"], by="tester", min_confidence=0.5)
    board.observe("t", "1", tags=["x", "y", "z"], confidence=0.5)
    board.observe("t", "too few tags", tags=["x"])
    board.observe("t", "unsure", tags=["x", "y"], confidence=0.4)
    board.publish("t", {"tags": ["x", "y"]})
    with Board.open(location, agent="other") as other:
        other.observe("t", "another's", tags=["x", "y"])
    assert drain(board) == ["1"]


def test_a_join_runs_once_for_each_subject_that_has_every_part(board):
    board.agenda.subscribe("ship", join=["paid", "packed"])
    board.observe("paid", "a", about="1")
    board.observe("paid", "b", about="2")
    board.observe("packed", "no subject")
    assert drain(board) == []
    assert "2 joins" in str(board.agenda.why("ship"))
    for text, about in ("B2", "A1", "C1"):
        board.observe("packed", text, about=about)
    assert drain(board) == ["bB", "aA"]
    board._session.replica.rebuild()
    board.observe("paid", "c", about="1")
    assert drain(board) == ["Cc"]


def test_a_parked_join_comes_back_whole_and_an_erased_part_does_not_count(board):
    board.agenda.subscribe("ship", join=["a", "b"], join_by="data.n", max_attempts=1)
    gone = board.observe("a", "gone", data={"n": 1})
    assert drain(board) == []
    board.erase(gone, reason="secret")
    board.observe("b", "1", data={"n": 1})
    board.observe("a", "2", data={"n": 1})
    board.agenda.fail(board.agenda.next())
    assert drain(board) == []
    assert board.agenda.retry(of="ship") == 1
    assert drain(board) == ["12"]


def test_debounce_waits_for_a_pause_but_not_for_ever(timed, clock):
    timed.agenda.subscribe("a", debounce=10)
    for text in "12":
        timed.observe("t", text)
        clock.advance(9)
        assert [item.hold for item in timed.agenda.list()] == ["debounce"]
    clock.advance(1)
    assert drain(timed) == ["12"]
    calls = []
    for _ in range(12):
        timed.observe("t", "x")
        clock.advance(9)
        calls += drain(timed)
    assert calls == ["x" * 12]


def test_a_timer_ticks_once_however_many_were_missed_and_wakes_nobody_else(timed, clock):
    timed.agenda.subscribe("clock", every=60)
    timed.agenda.subscribe("other")
    for seconds, ticks in [(59, 0), (1, 1), (6000, 1), (59, 0), (1, 1)]:
        clock.advance(seconds)
        assert drain(timed) == ["timer.fired"] * ticks


def test_what_a_timer_begins_is_not_taken_for_a_loop(timed, clock):
    timed.agenda.subscribe("clock", every=60)
    timed.agenda.subscribe("worker", on="row", max_events=2)
    clock.advance(60)
    timed.agenda.finish(timed.agenda.next(), observe=[{"topic": "row", "text": "r"}] * 4)
    assert drain(timed) == ["r"] * 4


def test_obsolete_events_are_dropped_on_record_and_do_not_split_a_batch(timed, clock):
    timed.agenda.subscribe("single")
    timed.agenda.subscribe("batched", batch=10, priority=-1)
    timed.agenda.subscribe("keeper", batch=10, priority=-2, keep_obsolete=True)
    timed.observe("t", "1")
    old = timed.observe("t", "o")
    timed.observe("t", "e", valid_for=5)
    timed.erase(timed.observe("t", "secret"), reason="secret")
    timed.observe("t", "2", supersedes=old)
    clock.advance(5)
    assert drain(timed) == ["1", "2", "12", "1oeobservation.recorded2"]
    reasons = [event.details["reason"] for event in timed.events(types="activation.dropped")]
    assert reasons == ["superseded", "expired", "erased"]
    assert sorted(timed.get(timed.events(types="activation.started")[-2]).obsolete.values()) == (
        sorted(reasons)
    )


def test_an_old_backlog_goes_by_priority_and_yet_nothing_starves(timed, clock):
    for name, priority in (("l", 0), ("h", 2.5)):
        timed.agenda.subscribe(name, on=name, priority=priority)
        load(timed, name, name * 6)
        clock.advance(86_400)
    order = ""
    while turn := timed.agenda.next():
        order += turn.subscription
        clock.advance(60)
        timed.agenda.finish(turn)
    assert order == "hhhlhhhlllll"


def test_the_focus_and_confidence_change_who_is_next(timed, clock):
    for name, confidence in (("a", 0.5), ("b", 0.75)):
        timed.agenda.subscribe(name, on=name)
        timed.observe(name, "x", confidence=confidence)
    timed.agenda.focus("a", weight=9)
    focus = timed.agenda.focus("a", weight=2, valid_for=10)
    first, second = timed.agenda.list()
    assert (first.agent, first.rating, first.pending, second.agent) == ("a", 2.5, 1, "b")
    assert first.parts == {"priority": 0, "bid": 0, "confidence": 0.5, "focus": 2, "waiting": 0}
    assert "a goes first, rated 2.5 (confidence 0.5, focus 2)" in str(timed.agenda.why("b"))
    assert timed.agenda.focuses() == [focus]
    clock.advance(10)
    assert [item.agent for item in timed.agenda.list()] == ["b", "a"]
    assert [item.agent for item in timed.agenda.list(at=focus.position, limit=1)] == ["a"]


def test_the_failure_breaker_opens_tries_backs_off_and_closes(timed, clock):
    agenda = timed.agenda
    agenda.subscribe("a", on="t", max_attempts=1)
    load(timed, "t", "123456")
    for _ in range(3):
        agenda.fail(agenda.next())
    for seconds in (30, 60):
        assert agenda.next() is None
        [breaker] = timed.breakers.list()
        assert (breaker.kind, breaker.status) == ("failure", "open")
        assert breaker.ends_at == clock() + timedelta(seconds=seconds)
        assert agenda.why("a").state == "failure_breaker"
        clock.advance(seconds)
        trial = agenda.next()
        assert [each.status for each in timed.breakers.list()] == ["half_open"]
        (agenda.fail if seconds == 30 else agenda.finish)(trial)
    assert types(timed, "breaker.>") == ["opened", "half_opened"] * 2 + ["closed"]
    assert (timed.breakers.list(), agenda.retry(agenda.parked().items)) == ([], 4)
    assert (drain(timed), agenda.parked()) == (["1", "2", "3", "4", "6"], [])


def test_one_poison_event_opens_no_breaker_and_can_be_parked_again(timed, clock):
    timed.agenda.subscribe("a", max_attempts=5)
    timed.observe("t", "poison")
    for _ in range(2):
        for attempt in range(1, 6):
            turn = timed.agenda.next()
            assert turn.attempt == attempt
            timed.agenda.fail(turn, traceback="boom")
            clock.advance(60)
        [parked] = timed.agenda.parked("a")
        assert (timed.agenda.next(), parked.traceback) == (None, "boom")
        timed.agenda.retry(parked)
    with pytest.raises(Conflict, match="already queued"):
        timed.agenda.retry(parked)
    assert timed.breakers.list(all=True) == []


def test_the_rate_breaker_defers_until_its_time_is_up_or_it_is_reset(timed, clock):
    timed.agenda.subscribe("a", on="t", max_rate=2, per=10)
    load(timed, "t", "123456")
    assert drain(timed) == ["1", "2"]
    clock.advance(10)
    assert drain(timed) == ["3", "4"]
    assert timed.breakers.reset(timed.breakers.list()[0]).status == "closed"
    assert drain(timed) == ["5", "6"]
    assert types(timed, "breaker.>") == ["opened", "closed"] * 2


def test_resetting_a_cascade_gives_the_chain_its_limits_once_more(board):
    for name in "ab":
        board.agenda.subscribe(name, on="x", max_depth=3)
    board.observe("x", "seed")
    board.agenda.drop(board.agenda.next(among="b"))
    for depth in (3, 6):
        while turn := board.agenda.next():
            board.agenda.finish(turn, observe=[{"topic": "x", "text": "again"}])
        assert board.events("x")[-1].depth == depth
        assert "max_depth" in str(board.agenda.why(board.agenda.parked()[0].subscription))
        [breaker] = board.breakers.list()
        board.breakers.reset(breaker)
    with pytest.raises(Conflict, match="already closed"):
        board.breakers.reset(breaker)


def test_quiet_is_announced_once_a_spell_and_waits_for_the_whole_team(board):
    agenda = board.agenda
    agenda.subscribe("planner", on_quiet=True)
    agenda.subscribe("worker", on="job")
    agenda.subscribe("stranger", team="other", on="other")
    assert drain(board) == ["team.quiesced"]
    load(board, "job", "1")
    assert agenda.next(among="planner") is None
    turn = agenda.next(among="worker")
    assert agenda.next(among="planner") is None
    agenda.finish(turn)
    assert drain(board) == ["team.quiesced"]


def test_why_answers_for_any_past_moment(board):
    subscribed = board.agenda.subscribe("a", on="t", cooldown="1h")
    seen = board.observe("t", "1")
    turn = board.agenda.next()
    board.agenda.finish(turn)
    board.observe("t", "2")
    moments = [subscribed.position, seen.position, turn.position, board.head()]
    said = [board.at(moment).agenda.why("a") for moment in moments]
    assert [each.state for each in said] == ["idle", "ready", "running", "cooldown"]
    assert "never run" in str(said[1])
    assert f"({seen.id}), rated 0.7 (confidence 0.7), and finished" in str(said[3])


def test_a_lease_can_be_renewed_and_a_late_finish_writes_nothing(timed, clock):
    timed.agenda.subscribe("a", on="t")
    timed.observe("t", "1")
    late = timed.agenda.next(lease=10)
    timed.agenda.renew(late, lease=20)
    clock.advance(19)
    assert timed.agenda.next() is None
    clock.advance(1)
    assert timed.agenda.next().attempt == 2
    with pytest.raises(LeaseLost):
        timed.agenda.finish(late, observe=[{"topic": "out", "text": "late"}])
    assert len(timed.events("out")) == 0


def test_repeats_under_a_key_count_once(board):
    board.agenda.subscribe("a", on="t")
    load(board, "t", "12")
    for _ in range(2):
        turn = board.agenda.next(idempotency_key="n")
        choice = {"topic": "plan", "choice": "go"}
        assert board.agenda.finish(turn, decide=[choice], cost=2, idempotency_key="f").cost == 2
    [made] = board.events("plan")
    assert (made.agent, made.cause, drain(board)) == ("a", turn.events[0].id, ["2"])


def test_mistakes_are_refused_and_unsubscribing_ends_the_waking(timed):
    timed.agenda.subscribe("a")
    seen = timed.observe("t", "1")
    for error, call in [
        (NotFound, lambda: timed.agenda.why("nobody")),
        (NotFound, lambda: timed.agenda.next(among="nobody")),
        (Invalid, lambda: timed.agenda.finish(seen)),
        (Invalid, lambda: timed.agenda.retry()),
        (Invalid, lambda: timed.agenda.list(policy=lambda candidate: 3)),
        (Denied, lambda: timed.at(seen.position).agenda.next()),
    ]:
        with pytest.raises(error):
            call()
    timed.agenda.unsubscribe("a")
    assert timed.agenda.list() == []


def test_the_command_line_can_orchestrate(timed):
    def cli(*words):
        line = ["agenda", *words, "--board", timed.location, "--json"]
        return json.loads(warm.run("-m", "blackboard", *line).stdout)

    seen = timed.observe("t", "1")
    cli("subscribe", "a", "--on", "t", "--batch", "5")
    turn = cli("next")
    assert [event["id"] for event in turn["events"]] == [seen.id]
    cli("finish", turn["id"], "--observe", '{"topic": "out", "text": "done"}')
    assert [(event.agent, event.text) for event in timed.events("out")] == [("a", "done")]
    assert cli("why", "a", "--at", str(turn["position"]))["state"] == "running"
