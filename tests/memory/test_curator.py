import json
import threading

import pytest
from blackboard_agents.curator import _wording, curate, enrol
from support import warm

from blackboard import Board, Team

STALE = {"confidence": 0.1, "observed_at": "2020-01-01T00:00:00Z"}


def statuses(board, *records):
    return [board.get(each).status for each in records]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Builds use port 8123", "The builds  currently use port 8123."),
        ("It isn’t ready", "It is not ready!"),
        ("数据库已满。", "数据库已满"),
    ],
)
def test_near_duplicates_have_one_wording(one, other):
    assert _wording(one) == _wording(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Builds use port 8123", "Builds use port 8124"),
        ("Offset is -5", "Offset is 5"),
        ("It draws 5 mW", "It draws 5 MW"),
        ("Area is 10²", "Area is 102"),
        ("Ana paid Bo", "Bo paid Ana"),
        ("Ask Bill", "Ask bill"),
        ("The pool is full", "The pool is not full"),
        ("The pool is full", "The pool is full?"),
        ("数据库已满", "数据库未满"),
        ("Пул заполнен", "Пул не заполнен"),
        ("المنفذ ٣", "المنفذ ٤"),
    ],
)
def test_a_number_name_or_negation_keeps_two_apart(one, other):
    assert _wording(one) != _wording(other)


def test_a_pass_is_previewed_done_and_undone(board, location):
    stale = board.observe("t", "maybe the cache", **STALE)
    fresh = board.observe("t", "maybe the disk", confidence=0.1)
    pinned = board.memory.pin(board.observe("t", "maybe the moon", **STALE))
    best = board.observe("t", "Builds use port 8123", confidence=0.75)
    other = board.observe("t", "Builds use port 8124")
    with Board.open(location, agent="scout") as scout:
        twin = scout.observe("t", "The builds use port 8123.")
    head = board.head()
    preview = curate(board, preview=True)
    assert (board.head(), preview.id) == (head, None)
    assert [(each.action, each.memory, each.reason) for each in preview.actions] == [
        ("archive", stale.id, "confidence 0.1, and unused since 2020-01-01"),
        ("promote", best.id, "corroborated by scout, tester"),
        ("merge", twin.id, f"says the same as {best.id}"),
    ]
    done = curate(board)
    assert done.actions == preview.actions
    assert statuses(board, stale, twin) == ["archived", "merged"]
    assert set(statuses(board, fresh, pinned, best, other)) == {"current"}
    assert [hit.text for hit in board.recall("8123", topic="shared.>")] == [best.text]
    assert curate(board).actions == []

    assert len(board.memory.undo(done.id)) == 3
    assert [board.get(each) for each in (stale, best, twin)] == [stale, best, twin]
    assert board.recall("8123", topic="shared.>") == []
    assert board.memory.undo(done.id) == []
    assert curate(board).actions == []


def test_neither_repeating_oneself_nor_a_disputed_finding_is_promoted(board, location):
    board.observe("t", "It is DNS", supports=[board.observe("t", "DNS is slow")])
    finding = board.observe("t", "It is the pool")
    with Board.open(location, agent="scout") as scout:
        scout.observe("t", "Slow log agrees", supports=[finding])
        assert [each.memory for each in curate(board, preview=True).actions] == [finding.id]
        scout.observe("t", "The pool is idle", contradicts=[finding])
    assert curate(board).actions == []


def test_a_budget_archives_the_least_important_and_never_the_protected(board):
    notes = [board.observe("t", f"note {c}", confidence=c) for c in (0.4, 0.7, 0.5, 0.9)]
    board.memory.budget("*", max_count=1)
    board.memory.budget("tester", max_count=3)
    curate(board)
    assert statuses(board, *notes) == ["archived", "current", "current", "current"]
    board.memory.budget("tester", max_bytes=16)
    curate(board)
    assert statuses(board, *notes) == ["archived", "current", "archived", "current"]
    board.memory.budget("tester", max_count=0)
    curate(board)
    assert statuses(board, *notes) == ["archived", "archived", "archived", "current"]


def test_what_a_later_decision_rests_on_comes_back(board):
    stale = board.observe("t", "maybe the cache", **STALE)
    curate(board)
    board.decide("fix", "Flush it", because=[stale])
    curate(board)
    assert statuses(board, stale) == ["current"]


def test_it_runs_on_a_timer_in_a_team(tmp_path):
    with Board.open(tmp_path / "b", create=True) as board:
        stale = board.observe("t", "maybe the cache", **STALE)
        team = Team("upkeep")
        enrol(team, every=1)
        worker = threading.Thread(target=team.run, args=[board])
        worker.start()
        try:
            while board.get(stale).status == "current" and worker.is_alive():
                worker.join(0.05)
        finally:
            team.stop()
            worker.join()
        assert [each.agent for each in board.memory.changes(stale)] == ["curator"]


def test_the_command_previews_curates_and_undoes(tmp_path):
    def command(*flags):
        line = ["curate", "--board", board.location, *flags]
        return warm.run("-m", "blackboard", *line, text=True).stdout

    with Board.open(tmp_path / "b", create=True) as board:
        stale = board.observe("t", "maybe the cache", **STALE)
        assert f"archive {stale.id}: confidence 0.1" in command("--preview")
        done = json.loads(command("--json"))
        assert statuses(board, stale) == ["archived"]
        command("--undo", done["id"])
        assert statuses(board, stale) == ["current"]


def test_a_twin_returns_when_the_one_kept_is_retracted(board):
    kept = board.observe("t", "Cache is cold", confidence=0.6)
    twin = board.observe("t", "The cache is cold.", confidence=0.5)
    assert curate(board).counts == {"merge": 1}
    board.retract(kept, reason="That was staging")
    assert curate(board).counts == {"restore": 1}
    assert [hit.id for hit in board.recall("cache")] == [twin.id]


def test_an_undo_takes_a_prefix_and_repeats_under_its_key(board):
    stale = board.observe("t", "maybe the cache", **STALE)
    start = curate(board).id[:8]
    first, again = (list(board.memory.undo(start, idempotency_key="k")) for _ in range(2))
    assert [each.memory for each in first] == [stale.id]
    assert again == first
