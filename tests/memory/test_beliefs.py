from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from blackboard import Board

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def team(board, location):
    with ExitStack() as stack:
        yield [stack.enter_context(Board.open(location, agent=name)) for name in ("a", "b", "c")]


def say(agent, value, **more):
    return agent.observe("incident", f"It is {value}", about="cause", value=value, **more)


def sure(board):
    return {each.value: each.confidence for each in board.beliefs("cause")}


def test_both_sides_stay_and_independent_evidence_moves_them(board, team):
    a, b, c = team
    database = say(a, "database", confidence=0.6)
    assert sure(board) == {"database": 0.6}
    cache = say(b, "cache", confidence=0.7)
    before = sure(board)
    assert list(before) == ["cache", "database"]
    log = c.observe("incident", "Slow log agrees", confidence=0.9, supports=[database])
    best, other = board.beliefs("cause")
    assert (best.value, best.evidence, other.evidence) == ("database", [database, log], [cache])
    assert best.confidence > before["database"]
    assert other.confidence < before["cache"]
    assert sure(board.at(cache.position)) == before
    first = board.beliefs("cause", limit=1)
    assert (first.total, board.beliefs("cause", cursor=first.cursor)) == (2, [other])
    rows = board.sql("select evidence, rivals from answers").fetchall()
    assert sorted(rows) == sorted([([database.id], 1), ([cache.id], 1)])


def test_repeating_a_claim_in_any_way_changes_nothing(board, team):
    a, b, c = team
    own = say(a, "database", source="dashboard")
    rival = say(b, "cache")
    before = sure(board)
    say(a, "database", confidence=1, source="another")
    a.observe("incident", "As I said", supports=[own], contradicts=[rival])
    say(c, "database", source="Dashboard")
    board.observe("incident", "So I hear", source="a", supports=[own])
    assert sure(board) == before


def test_only_standing_records_count(board, team):
    a, b, c = team
    say(a, "database", supersedes=say(a, "network"))
    say(b, "cache", observed_at=LONG_AGO, valid_for=60)
    c.retract(say(c, "disk"), reason="Wrong host")
    board.erase(say(board, "secret"), reason="Private")
    assert sure(board) == {"database": 0.7}
    assert board.conflicts() == []
    assert board.verify().ok


def test_values_are_compared_as_json(board):
    for value in (1, 1.0, True, "1", {"a": 1, "b": 2}, {"b": 2, "a": 1}):
        say(board, value)
    assert [len(each.evidence) for each in board.beliefs("cause")] == [2, 1, 1, 2]


def test_conflicts_lists_each_dispute_once_with_both_sides(board, team):
    a, b, _ = team
    say(b, "cache", contradicts=[say(a, "database")])
    up = a.observe("site", "It is up", confidence=0.6)
    down = b.observe("site", "It is down", confidence=0.9, contradicts=[up])
    values, stated = board.conflicts()
    assert (values.kind, values.about, len(values.rivals)) == ("values", "cause", 2)
    assert [each.evidence for each in stated.rivals] == [[down], [up]]
    assert board.conflicts("site") == [stated]
    assert board.why(up).confidence < 0.6


def test_like_wording_suggests_a_conflict_and_retires_nothing(board):
    texts = ["The pool holds 20 connections", "The pool holds 50 connections", "Lunch is at 12"]
    texts += ["Backups are running", "Backups aren't running"]
    seen = [board.observe("ops", text) for text in texts]
    assert board.conflicts() == []
    pairs = [[side.value for side in each.rivals] for each in board.conflicts(suggest=True)]
    assert pairs == [texts[:2], texts[3:]]
    assert board.head() == seen[-1].position
