"""A mirror folder in real clones, merges, branches and worktrees."""

import copy
import random
from pathlib import Path

import pytest

from blackboard import Board, NotFound
from blackboard.common.checkout import working_in
from blackboard.interfaces import project_board
from blackboard.interfaces.cli import main
from blackboard.interfaces.mcp.seat import Seat
from blackboard.interfaces.setup import Project


def briefing(clone):
    return clone.board.orient(max_chars=8000).text


def test_a_fresh_clone_starts_with_everything_and_changes_no_file(either, checkout):
    board = either.board
    board.drawers.set({"database": {"about": "Schemas", "paths": ["migrations"]}})
    scope = {"paths": ["*.sql"], "tools": ["psql"], "topics": ["database"]}
    rule = board.lessons.add("Before it:\n- back up\n  - twice", by_person=True, **scope)
    board.lessons.add("Short answers", kind="preference", by_person=True)
    board.lessons.add("Only a draft")
    fields = {"about": "db.port", "value": 5432, "confidence": 0.9, "tags": ["db"]}
    finding = board.memory.pin(board.observe("db", "The port", valid_for="30d", **fields))
    either.share()
    assert "drawer:\n  - database" in either.file("twice").read_text()

    clone = checkout("clone", either, None, "-c", "core.autocrlf=true")
    done = clone.sync()
    assert (len(done.added), done.clashes, done.warnings, clone.dirty) == (7, [], [], "")
    assert clone.rules == either.rules
    assert clone.board.get(rule.id).model_dump(include={*scope}) == scope
    copied = clone.board.get(finding.id)
    assert copied.model_dump(include={*fields, "pinned"}) == fields | {"pinned": True}
    assert copied.expires_at == finding.expires_at.replace(microsecond=0)
    [decision] = clone.board.decisions()
    assert (decision.reason, decision.rejected) == ("Joins", ["Mongo"])
    assert {x.from_repository for x in (decision, copied, *clone.board.lessons.list())} == {
        "tester"
    }
    assert "twice" in str(clone.board.lessons.relevant(path="migrations/1.py"))
    for what in ("Standing rules", "Standing preferences", "db.engine,", "on ops"):
        assert f"{what} by tester, from the repository" in briefing(clone)
    assert "on a person's word" not in briefing(clone)
    assert board.get(rule.id).from_repository is None


def test_two_clones_merge_and_a_clash_stands_until_someone_decides_again(first, second, checkout):
    for clone, choice in ((first, "SQLite"), (second, "MySQL")):
        clone.board.lessons.add("The same words", by_person=True)
        clone.board.decide("ci.host", "Our own", reason=clone.board.agent)
        clone.redecide(choice)
        clone.share()
    for clone, other, own in ((first, second, "SQLite"), (second, first, "MySQL")):
        for said in (*clone.pull(other).clashes, *clone.sync().clashes, briefing(clone)):
            assert all(word in said for word in ("rival", "SQLite", "MySQL", "first", "second"))
        assert (len(clone.sync().clashes), clone.choices["db.engine"], clone.dirty) == (1, own, "")
    third = checkout("third", second)
    assert len(third.sync().clashes) == 1

    first.redecide("MySQL")
    assert "rival" not in briefing(first)
    first.share()
    for clone in (second, third):
        assert not clone.pull(first).clashes
        assert (clone.choices, clone.dirty) == (first.choices, "")
        assert "rival" not in briefing(clone)


def test_a_rival_comes_into_force_when_the_other_is_withdrawn(first, second):
    ours = first.redecide("SQLite")
    second.redecide("MySQL")
    first.share(), second.share()
    assert first.pull(second).clashes
    first.board.retract(ours, reason="Too small")
    assert (first.sync().clashes, first.choices) == ([], {"db.engine": "MySQL"})


def test_changes_on_a_board_travel(first, second):
    name, [rule] = second.file("Never push").name, second.board.lessons.list()
    second.board.lessons.edit(rule, "Open a pull request", expect=1)
    second.redecide("SQLite")
    second.redecide("DuckDB")
    [old] = second.board.recall("Deploys")
    new = second.board.observe("ops", "Deploys are on Monday", supersedes=old.id)
    second.board.memory.pin(new)
    second.share()
    assert second.file("pull request").name == name
    assert not first.pull(second).clashes
    assert (first.rules, first.choices) == (["Open a pull request"], {"db.engine": "DuckDB"})
    assert (first.board.get(old.id).superseded_by, first.dirty) == (new.id, "")

    first.board.lessons.retire(rule)
    first.board.retract(first.board.decisions()[0], reason="Open again")
    first.board.memory.unpin(new)
    first.share()
    assert len(second.pull(first).removed) == 3
    assert (second.rules, second.choices, second.board.get(new.id).pinned) == ([], {}, False)
    assert second.dirty == ""


def test_edits_in_pull_requests_travel_and_no_sync_touches_them(first, second, checkout):
    for old, new in (("to main", "to trunk"), ("to trunk", "on Fridays")):
        first.edit("Never push", old, new)
        first.commit()
        assert second.pull(first).changed == [f"Never push {new}"]
    first.edit("Never push", "status:", "paths: src\nstatus:")
    first.edit("Postgres", "Postgres", "Postgres 17")
    (first.folder / "mine.md").write_text("Be brief\n")
    first.commit()
    second.pull(first), first.sync()
    for clone in (first, second):
        assert (clone.rules, clone.dirty) == (["Be brief", "Never push on Fridays"], "")
        assert clone.choices == {"db.engine": "Postgres 17"}
        assert ["src"] in [each.paths for each in clone.board.lessons.list(status="active")]
    late = checkout("late", first)
    late.sync()
    late.git("checkout", "HEAD~2")
    assert (late.sync().clashes, late.rules, late.dirty) == ([], first.rules, "")


def test_an_older_branch_rolls_nothing_back_and_can_be_left_again(either, checkout):
    either.git("branch", "old")
    either.board.lessons.edit(either.board.lessons.list()[0], "Use pull requests", expect=1)
    either.board.lessons.add("Be brief", by_person=True)
    either.redecide("SQLite")
    either.share()
    fresh = checkout("fresh", either)
    fresh.sync()
    for clone in (either, fresh):
        head = clone.board.head()
        for branch in ("old", "main", "old", "main"):
            clone.git("checkout", branch)
            assert (clone.sync().clashes, clone.board.head(), clone.dirty) == ([], head, "")


def test_a_revert_is_an_edit(first, second):
    first.board.lessons.edit(first.board.lessons.list()[0], "Push anywhere", expect=1)
    first.share()
    second.pull(first)
    first.git("revert", "--no-edit", "HEAD")
    first.sync(), second.pull(first)
    for clone in (first, second):
        for commit in ("main", "HEAD~1", "main"):
            clone.git("checkout", commit)
            assert (clone.sync().clashes, clone.rules) == ([], ["Never push to main"])
            assert clone.dirty == ""


def test_a_conflict_is_named_and_its_resolution_travels(first, second):
    for clone in (first, second):
        clone.board.lessons.edit(clone.board.lessons.list()[0], clone.board.agent, expect=1)
        clone.board.lessons.add(f"From {clone.board.agent}", by_person=True)
        clone.share()
    first.git("pull", "--no-rebase", second.root, "main", check=False)
    markers, busy = first.sync().warnings
    assert "conflict markers" in markers and "git is at work" in busy
    assert first.rules == ["From first", "first"]
    first.git("checkout", "--theirs", ".")
    first.commit()
    assert not first.sync().clashes + second.pull(first).clashes
    assert first.rules == second.rules == ["From first", "From second", "second"]


def test_each_worktree_syncs_its_own_folder_and_they_merge(either, tmp_path):
    linked = copy.copy(either)
    linked.root, linked.folder = tmp_path / "linked", tmp_path / "linked/docs/memory"
    either.git("worktree", "add", "-b", "side", linked.root)
    either.redecide("SQLite")
    assert linked.sync().file == str(linked.folder)
    assert (bool(linked.dirty), either.dirty) == (True, "")
    linked.commit()
    assert ("a merge will bring them" in str(either.sync()), either.dirty) == (True, "")
    either.sync(force=True), either.commit()
    assert either.file("SQLite").read_bytes() == linked.file("SQLite").read_bytes()
    either.git("merge", "--no-edit", "side")
    assert (either.sync().clashes, either.dirty) == ([], "")


def test_a_branch_that_never_had_a_file_does_not_conflict_over_its_closing(first):
    first.git("branch", "side")
    first.redecide("SQLite")
    first.share()
    first.git("checkout", "side")
    first.redecide("DuckDB")
    first.share()
    first.git("merge", "--no-edit", "main")
    assert (first.sync().clashes, first.choices) == ([], {"db.engine": "DuckDB"})
    assert "status: superseded" in first.file("SQLite").read_text()


def test_erasure_takes_the_words_out_of_the_folder_and_the_board(first, second):
    [rule] = first.board.lessons.list()
    first.board.erase(rule, reason="Private")
    first.share()
    assert not any("push" in f"{x.name} {x.read_text()}" for x in first.folder.iterdir())
    first.board.export(export := first.root.parent / "export.jsonl")
    assert b"push" not in export.read_bytes()
    [warning] = second.pull(first).warnings
    assert (f"blackboard erase {rule.id}" in warning, second.rules, second.dirty) == (True, [], "")
    second.board.erase(rule.id, reason="Private")
    assert (second.sync().warnings, second.dirty) == ([], "")


@pytest.mark.parametrize("mirror", ["docs/memory/", "docs/MEMORY.md", "noted by the release"])
def test_moving_the_project_keeps_its_mirror(tmp_path, mirror):
    before, after = tmp_path / "before", tmp_path / "after"
    name = mirror if "/" in mirror else "docs/MEMORY.md"
    with working_in(before), Board.open(before / ".blackboard", create=True) as board:
        board.mirror(name)
    if name != mirror:
        (before / ".blackboard/mirror/place.json").unlink()
    before.rename(after)
    with Board.open(after / ".blackboard") as board:
        assert Path(board.mirror().file) == after / name
    assert not before.exists()


def test_a_renamed_file_that_has_no_id_keeps_its_record(first):
    (first.folder / "brief.md").write_text("Be brief\n")
    first.commit()
    assert first.sync().added == ["Be brief"]
    first.git("switch", "-c", "side")
    first.git("mv", "docs/memory/brief.md", "docs/memory/style.md")
    first.commit()
    first.git("switch", "main")
    first.git("merge", "--no-ff", "--no-commit", "side")
    assert first.sync().written == []
    first.commit()
    done = first.sync()
    assert (done.added, done.written) == ([], ["style.md"])
    first.edit("Be brief", "Be brief", "Be short")
    assert first.sync().changed == ["Be short"]
    assert first.rules == ["Be short", "Never push to main"]


def test_a_commit_may_move_the_folder(first, second):
    first.git("mv", "docs/memory", "docs/agents")
    first.board.lessons.add("Be brief", by_person=True)
    first.share()
    assert second.pull(first).added == ["Be brief"]
    assert (first.folder.exists(), second.folder.exists(), second.dirty) == (False, False, "")


def test_a_board_on_a_server_follows_its_project_to_a_new_name(either):
    either.root = either.root.rename(either.root.with_name("renamed"))
    assert either.sync().file == str(either.root / "docs/memory")


@pytest.mark.parametrize("words", [["init"], ["setup", "cursor"]])
def test_init_and_setup_take_the_folder_in(first, checkout, monkeypatch, capsys, words):
    monkeypatch.chdir(checkout("clone", first, first.board).root)
    assert main(words) == 0
    assert "3 added" in capsys.readouterr().out
    assert main(["init", "--board", "@global"]) == 0
    assert "Synced" not in capsys.readouterr().out


def test_an_mcp_server_makes_a_clones_board_and_syncs_as_it_leaves(first, checkout, monkeypatch):
    clone = checkout("clone", first, first.board)
    monkeypatch.chdir(clone.root)
    seat = Seat(None, "cursor", None, 60)
    assert [each.choice for each in seat.board(False).decisions()] == ["Postgres"]
    seat.board(True).decide("ci.host", "Our own")
    seat.leave()
    assert "author: cursor" in clone.file("Our own").read_text()

    monkeypatch.chdir(checkout("empty", None, first.board).root)
    seat = Seat(None, "cursor", None, 60)
    with pytest.raises(NotFound):
        seat.board(False)
    seat.leave()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_clones_converge_whatever_they_add_and_whenever_they_merge(first, second, seed):
    dice = random.Random(seed)
    for step in range(14):
        clone, other = dice.sample([first, second], 2)
        topic = dice.choice(["db.engine", "ci.host"])
        own = [x for x in clone.board.lessons.list(status="active") if not x.from_repository]
        match dice.randrange(5):
            case 0:
                clone.board.lessons.add(f"Rule {step % 3}", by_person=True)
            case 1 if own:
                clone.board.lessons.edit(own[0], f"Reworded {step}", expect=own[0].version)
            case 2 if own:
                clone.board.lessons.retire(own[0])
            case 3:
                old = next(iter(clone.board.decisions(topic)), None)
                clone.board.decide(topic, f"Choice {step}", supersedes=old)
            case _:
                clone.pull(other)
                assert clone.dirty == ""
        clone.share()
    first.pull(second)
    for old in list(first.board.decisions()):
        first.board.decide(old.topic, "Final", supersedes=old)
    first.share()
    assert not second.pull(first).clashes + first.sync().clashes
    assert (first.rules, first.choices, second.dirty) == (second.rules, second.choices, "")


def test_only_the_projects_own_board_takes_its_folder(first, board):
    board.decide("salary", "A secret of another project")
    with working_in(first.root), Board.open("scratch", create=True) as inside:
        assert project_board.sync_mirror(board) == project_board.sync_mirror(inside) == []
        assert len(board.decisions()) == 1 and len(inside.decisions()) == 0
        assert "memory" not in first.dirty
        with pytest.raises(NotFound):
            project_board.open_board("mistyped", agent="claude")
        settings = Project(first.root)
        settings.add("claude", "claude", board.location)
        settings.save()
        assert project_board.sync_mirror(board) and len(board.decisions()) == 2


def test_a_shared_board_serves_its_clones_and_no_other_repository(either, checkout):
    other, clone = checkout("other"), checkout("clone", either, either.board)
    other.board.decide("queue", "NATS")
    other.sync("docs/memory/")
    other.commit()
    with working_in(other.root):
        assert either.board.mirror().file == str(either.folder)
    assert not other.dirty and "queue" not in either.choices
    assert clone.sync().file == str(clone.folder)
