"""What a later, a partial and an older export do to the tasks of an earlier one."""

import json
import os
import subprocess
import sys

import pytest

from blackboard import Board
from blackboard.features.tasks.queries import survey
from blackboard.interfaces.cli import main
from blackboard.interfaces.mcp import replies
from tests.support import released

JAN, FEB, MAR = (f"2025-0{month}-01T00:00:00Z" for month in (1, 2, 3))
EPICS = """\
Issue key,Issue id,Summary,Status,Parent,Updated,Comment
P-1,1,One,To Do,,2025-01-01 10:00,2025-01-01 09:00;qa;Slow
P-2,2,Two,To Do,,2025-01-01 10:00,
"""


def issue(id, at=JAN, **fields):
    types = {"after": "blocks", "under": "parent-child", "gate": "waits-for"}
    links = [{"depends_on_id": fields.pop(k), "type": v} for k, v in types.items() if k in fields]
    line = {"id": id, "title": "Work", "updated_at": at, "dependencies": links, **fields}
    return json.dumps(line)


def story(parent, month):
    return f"{EPICS}P-3,3,Story,To Do,{parent},2025-0{month}-01 10:00,"


def ready(board):
    return {task._old_id() for task in board.tasks.ready()}


@pytest.fixture
def load(board, location, tmp_path, capsys):
    def load(*lines):
        (path := tmp_path / "export").write_text("\n".join(lines))
        main(["tasks", "import", str(path), "--board", location])
        return capsys.readouterr().out

    return load


def test_a_partial_export_frees_what_no_longer_names_its_blocker(board, load):
    kid = issue("kid", under="b")
    load(issue("a"), issue("b", after="a"), kid, issue("old", status="closed"))
    board.tasks.add("Ours")
    said = load(issue("b", FEB), kid)
    assert "this file lacks: 1 (a). They are unchanged" in said
    assert ready(board) == {"a", "b", "kid", None}


def test_a_partial_export_keeps_the_blockers_that_it_cannot_tell_of(board, load):
    family = [issue("b", after="a"), issue("c", under="b"), issue("d", under="c")]
    load(issue("a"), *family, issue("s"), issue("s1", under="s"), issue("w", gate="s"))
    load(issue("c", FEB, under="b"), issue("d", FEB, under="c"))
    load(issue("s"), issue("w", FEB, gate="s"))
    header = "Issue key,Summary,Updated,Outward issue link (Blocks)"
    load(header, "J-1,One,2025-01-01,J-2", "J-2,Two,2025-01-01,")
    load(header, "J-2,Two,2025-02-01,")
    assert ready(board) == {"a", "s", "s1", "J-1"}
    load("Issue key,Summary,Updated", "J-2,Two,2025-03-01")
    assert "J-2" in ready(board)


@pytest.mark.parametrize("deleted_at", [FEB, None])
def test_an_older_export_changes_nothing(board, load, deleted_at):
    load(*(old := [issue("a"), issue("b", after="a")]))
    load(*(new := [issue("a", deleted_at, status="tombstone"), old[1]]))
    head = board.head()
    assert "Passed over as older than the board's: 1." in load(*old)
    load(*new)
    assert (board.head(), ready(board)) == (head, {"b"})
    load(issue("a", MAR), old[1])
    assert ready(board) == {"a"}
    if deleted_at:
        load(*new)
        assert ready(board) == {"a"}


def test_a_story_follows_its_move_to_another_epic(board, load):
    def children():
        return [len(board.tasks.list(parent=epic)) for epic in ("P-1", "P-2")]

    load(story(1, 1))
    assert "not brought over" not in load(story(2, 2))
    assert (ready(board), children()) == ({"P-1", "P-3"}, [0, 1])
    load(story(1, 1))
    load("Issue key,Summary,Updated", "P-3,Story,2025-03-01")
    load("Issue key,Summary,Parent,Updated", "P-3,Story,2,2025-03-02")
    assert (ready(board), children()) == ({"P-1", "P-3"}, [0, 1])
    load(story(1, 4))
    assert (ready(board), children()) == ({"P-2", "P-3"}, [1, 0])
    load(story("", 5))
    assert (ready(board), children()) == ({"P-1", "P-2", "P-3"}, [0, 0])
    board.tasks.update("P-3", title="Ours", expect=1)
    assert "on the board: P-3 (title)." in load(story("", 6).replace("Story", "Theirs"))
    assert board.verify().ok


@pytest.mark.local
def test_the_console_shows_no_parent_for_a_story_that_left_its_epic(board, load):
    load(story(1, 1))
    load(story("", 2))
    epic, view = board.get("P-1"), board._session.view()
    assert survey.listed(view, survey.Wanted(parent=epic.id)).count() == 0
    assert [each.parent for each in survey.sketches(view, survey.Wanted(), 9)] == [None] * 3


def test_the_first_release_reads_moves_and_dated_notes(tmp_path):
    (site := tmp_path / "site").mkdir()
    released.install(site)
    place, file = tmp_path / "board", tmp_path / "export.csv"
    script = """import sys; from blackboard import Board
with Board.open(sys.argv[1]) as board:
    assert [note.text for note in board.tasks.notes(sys.argv[2])] == ["qa: Slow"]
    while claim := board.tasks.claim_next():
        board.tasks.done(claim.task.id, summary="Done")
    assert board.verify().ok"""
    with Board.open(place, create=True) as board:
        for text in (story(1, 1), story(2, 2), story(1, 3)):
            file.write_text(text)
            main(["tasks", "import", str(file), "--board", str(place)])
        command = [sys.executable, "-c", script, place, board.get("P-1").id]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": str(site)}, cwd=site, check=True)
        assert [(task.status, task.waiting_on) for task in board.tasks.list()] == [("done", 0)] * 3


def test_a_deferral_reaches_past_a_closed_child(board, load):
    top = issue("top", defer_until="2999-01-01")
    load(top, issue("mid", under="top", status="closed"), issue("low", under="mid"))
    assert ready(board) == set()


def test_the_old_id_stands_beside_the_title(board, load, location, capsys):
    load(issue("bd-7"))
    assert 'bd-7 "Work"' in board.orient().text
    assert 'bd-7 "Work"' in board.tasks.graph()
    assert "bd#45;7 Work" in board.tasks.graph(format="mermaid")
    main(["tasks", "ready", "--board", location])
    assert [row.split("\t")[-1] for row in capsys.readouterr().out.splitlines()] == [
        "old_id",
        "bd-7",
    ]


def test_an_erased_task_is_not_offered_until_it_has_a_title(board):
    task = board.tasks.add("Private")
    board.tasks.update(task, title="Still private", expect=1)
    board.erase(task.id, reason="Private")
    assert (board.tasks.claim_next(), board.tasks.ready().total) == (None, 0)
    assert "was erased" in board.tasks.ready().why
    board.tasks.update(task, title="Public", expect=2)
    assert board.tasks.claim_next().task.id == task.id


def test_a_briefing_does_not_offer_an_erased_task_whose_claim_lapsed(tmp_path, clock):
    with Board.open(tmp_path / "board", agent="ann", create=True, clock=clock) as board:
        task = board.tasks.add("Private")
        board.tasks.claim(task, lease=60)
        clock.advance(61)
        assert "Left unfinished" in str(board.orient())
        board.erase(task.id, reason="Private")
        assert "Left unfinished" not in str(board.orient())


def test_recall_goes_by_whole_old_ids_and_by_the_trackers_own_dates(board, load):
    comment = {"text": "The gateway is slow", "created_at": MAR}
    load(issue("pay-7", created_at=JAN, comments=[comment], assignee="dana"))
    load(issue("pay-7", FEB, created_at=JAN, priority=1, assignee="dana"))
    load(issue("pay-8", title="Pay the gateway", status="closed"))
    header = "Issue key,Summary,Created,Component/s,Component/s,Comment"
    load(header, "OPS-1,Disk,2024-05-20 09:00,Ledger,Vault,2024-06-20 09:00;qa;Full")

    def found(query, **options):
        return [hit.task for hit in board.recall(query, **options)]

    assert (found("pay-7"), found("PAY-9999"), found("pay-zzz")) == (["pay-7"], [], [])
    assert found("pay-gateway") == ["pay-8"]
    assert " task pay-7 by " in str(board.recall("pay-7"))
    assert found("dana", kinds=["task"], until="2025-01-01") == ["pay-7"]
    assert found("vault", kinds=["task"], until="2024-05-20") == ["OPS-1"]
    assert found("vault", kinds=["task"], since="7d") == []
    [note] = board.recall("slow", kinds=["note"], since="2025-03-01", until="2025-03-01")
    assert f'on task {board.get("pay-7").id[:8]} pay-7 "Work", 2025-03-01' in str(note)
    assert len(found("full", kinds=["note"], since="2024-06-20", until="2024-06-20")) == 1
    board.erase(note.id, reason="Private")
    assert found("slow", kinds=["note"]) == []


def test_an_mcp_reply_starts_with_the_old_id(board, load):
    load(issue("bd-7"))
    [shown] = replies.data_of(board.tasks.ready())["items"]
    assert [*shown.items()][1] == ("old_id", "bd-7")


def test_help_says_that_a_date_may_be_a_time_or_a_duration(capsys):
    main(["tasks", "update", "--help"])
    assert "--not-before WHEN" in capsys.readouterr().out
