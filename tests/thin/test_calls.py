"""A thin client gives what a local board gives."""

import json
import random
from datetime import UTC, date, datetime, timedelta

import pytest
from support import git
from support.thin import token_for

from blackboard import Board, Invalid, NotFound, Task
from blackboard.common import tracing
from blackboard.common.delivery import preparing
from blackboard.kernel.write.session import caused_by
from blackboard.remote import pages, sql, wire


def test_records_and_errors_are_those_of_a_local_board(served, thin):
    seen = thin.observe("incident.db", "Pool exhausted", data={"é": [1.5, None]})
    task = thin.tasks.add("Fix it")
    assert thin.get(seen) == served.board.get(seen) == seen
    assert type(thin.get(task.id[:8])) is Task
    assert thin.events() == served.board.events()
    assert thin.at(seen.position).tasks.list() == []
    raised = []
    for board in (thin, served.board):
        with pytest.raises(NotFound) as error:
            board.get("ffffffff")
        raised.append((type(error.value), error.value.args))
    assert raised[0] == raised[1]
    with pytest.raises(Invalid, match="`compact` needs the board's files"):
        thin.compact()
    with pytest.raises(Invalid, match="A function cannot be sent"):
        thin.agenda.list(policy=len)


def test_a_long_list_is_fetched_as_wanted_and_stays_at_one_position(
    served, relayed, relay, monkeypatch
):
    monkeypatch.setattr(pages, "WINDOW", 200)
    served.board.observe_many({"topic": "a", "text": f"n{n}"} for n in range(450))
    asked = [("events", {"topic": "a"}), ("events", {"limit": 230}), ("diff", {"a": 3})]
    asked.append(("events", {"cursor": served.board.events(limit=7).cursor}))
    both = [[getattr(b, verb)(**given) for b in (relayed, served.board)] for verb, given in asked]
    assert relay.seen == ["hello", "events", "events", "diff", "events"]
    served.board.observe("a", "Later")
    for far, near in both:
        assert (type(far), len(far), far.total) == (type(near), len(near), near.total)
        assert (far.cursor, far[-3:], far[::97]) == (near.cursor, near[-3:], near[::97])
        assert far._as_json() == near._as_json()


def test_a_list_does_not_shift_under_a_trim(served, thin, monkeypatch, tmp_path):
    monkeypatch.setattr(pages, "WINDOW", 200)
    for n in range(210):
        served.board.publish("a", {"n": n})
    events = thin.events("a")
    with Board.open(served.board.location, agent="owner") as owner:
        owner.trim(100, to=tmp_path / "cold")
    assert [each.data["n"] for each in events] == [*range(210)]
    assert [each.data["n"] for each in thin.at(50).events("a")] == [
        each.data["n"] for each in served.board.at(50).events("a")
    ]
    assert thin.at(50).events("a")[0].data == {"n": 0}


def test_a_load_goes_in_pieces_and_is_checked_first(served, thin):
    served.board.topics.define("typed", {"type": "object", "required": ["n"]})
    items, counts = [{"topic": "a.b", "text": f"n{n}"} for n in range(1100)], []
    with pytest.raises(Invalid, match="Item 1101"):
        thin.observe_many([*items, {"topic": "typed", "text": "No n", "data": {"m": 1}}])
    assert thin.events("a.b") == []
    assert thin.observe_many(iter(items), progress=counts.append, idempotency_key="k") == 1100
    assert counts == [1000, 1100]
    with Board.open(served.board.location, agent="scout") as near:
        assert near.observe_many(items, idempotency_key="k") == 1100
    assert thin.events("a.b", limit=0).total == 1100


def test_sql_keeps_its_types_and_is_never_cut_short(served, thin, monkeypatch):
    thin.observe("a", "One")
    query = """select recorded_at, 1.5::decimal(4, 2), 'inf'::double, date '2030-01-02', 'a'::blob,
        interval 3 hour, {'k': [time '01:02']}, map {1: 2}, null, text from observations
        where topic = $topic"""
    far, near = (board.sql(query, {"topic": "a"}) for board in (thin, served.board))
    assert [each[0] for each in far.description] == [each[0] for each in near.description]
    assert far.fetchall() == near.fetchall() != []
    monkeypatch.setattr(sql, "MAX_ROWS", 5)
    with pytest.raises(Invalid, match="limit of 5 rows"):
        thin.sql("from range(6)")


def test_the_run_the_cause_and_the_trace_travel(served):
    parent = f"00-{'a' * 32}-{'b' * 16}-01"
    with Board.open(served.url, token=token_for(served, "scout"), run="friday") as board:
        first = board.publish("a", {})
        with caused_by(first.id), tracing.continuing(parent):
            second = board.publish("a", {})
    assert (second.run, second.cause, second.depth) == ("friday", first.id, 1)
    assert second.trace[:35] == parent[:35]


def test_the_callers_checkout_is_the_one_that_counts(thin, tmp_path, monkeypatch):
    (root := tmp_path / "work").mkdir()
    (root / "src").mkdir()
    (root / "src" / "Makefile").write_text("all:")
    for words in ("init -qb fix", "add .", "commit -qm First"):
        git.git(root, *words.split())
    head = git.git(root, "rev-parse", "HEAD").strip()
    monkeypatch.chdir(root / "src")
    with preparing() as delivery, thin.tasks.claim(thin.tasks.add("Fix it")) as claim:
        done = claim.done("Fixed", evidence=["HEAD", "Makefile", "gone/file.py"])
    assert (done.branch, done.commit) == ("fix", head)
    assert {head, "src/Makefile"} <= set(map(str, done.evidence))
    assert ["no such file" in each for each in delivery.cautions] == [True]
    assert list(thin.reservations.add(["Makefile"]).paths) == ["src/Makefile"]
    assert len(thin.reservations.list(paths=["."])) == 1
    assert thin.reservations.list(paths=[str(tmp_path / "other")]) == []


def test_any_value_comes_back_as_it_went():
    choose = random.Random(20).choice
    leaves = [None, True, 10**40, -0.5, "", "\0", "\udc80é", b"\xff", date(2030, 1, 2)]
    leaves += [datetime(2030, 1, 2, tzinfo=UTC), timedelta(-1, 2, 3), frozenset({1})]

    def value(depth):
        parts = [value(depth - 1) for _ in range(choose([0, 1, 3]))] if depth else []
        keyed = {choose(["v", wire.TAG, "tuple", 7]): each for each in parts}
        return choose([choose(leaves), parts, tuple(parts), keyed])

    for sent in (value(4) for _ in range(300)):
        json.loads(data := wire.dumps(sent))
        assert repr(wire.loads(data, None)) == repr(sent)
