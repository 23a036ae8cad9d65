"""Committed settings, run as a coding agent runs them, and boards in real repositories."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import anyio
import mcp
import pytest

from blackboard import Board
from blackboard.features.turns.verbs.snapshots import gitignore
from blackboard.interfaces.cli import main
from blackboard.interfaces.setup import CLIENTS, expects_board
from blackboard.log import locate


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "More")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    folder = tmp_path / "my repo"
    (folder / "src").mkdir(parents=True)
    (folder / "src/a.py").write_text("")
    git(folder, "init", "-q")
    commit(folder)
    monkeypatch.chdir(folder)
    return folder


def install(folder):
    """A stand-in for the program, which says which one it is and where it runs."""
    folder.mkdir(parents=True)
    (folder / "blackboard").write_text(f'#!/bin/sh\necho "{folder}|$(pwd)|$*"\n')
    (folder / "blackboard").chmod(0o755)
    return folder


def run_hook(folder, start, path=os.defpath, **names):
    settings = json.loads((folder / ".claude/settings.json").read_text())
    command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=start,
        env={"PATH": path, **names},
        input="{}",
        capture_output=True,
        text=True,
        timeout=20,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_teammates_hooks_find_the_program_wherever_it_is(repo, tmp_path):
    for client in CLIENTS:
        assert main(["setup", client]) == 0
    commit(repo)
    assert not re.search(r"""["' =]/(?!dev/null)\w""", git(repo, "show", "--format="))
    clone, linked = tmp_path / "a clone", tmp_path / "linked"
    git(repo, "clone", "-q", ".", clone)
    git(clone, "worktree", "add", "-q", linked)
    flags = "hook --client=claude --agent=claude\n"

    assert run_hook(clone, clone) == run_hook(linked, linked) == ""
    path = f"{install(tmp_path / 'bin')}:{os.defpath}"
    assert run_hook(clone, linked, path) == f"{tmp_path}/bin|{linked}|{flags}"
    own = install(clone / ".venv/bin")
    for start in (clone, clone / "src", linked, linked / "src"):
        assert run_hook(clone, start, path) == f"{own}|{start}|{flags}"
    assert run_hook(clone, tmp_path, CLAUDE_PROJECT_DIR=str(linked)).startswith(str(own))


def test_the_search_ends_when_a_repository_lies_below_its_worktree(repo):
    assert main(["setup", "claude"]) == 0
    (repo / ".git/blackboard-program").unlink()
    (repo / ".git").rename(repo / ".bare")
    (repo / ".git").write_text("gitdir: ./.bare\n")
    assert run_hook(repo, repo / "src") == ""


def test_cursors_server_finds_program_and_board_from_a_linked_worktree(repo, tmp_path):
    assert main(["setup", "cursor"]) == 0
    commit(repo)
    git(repo, "clean", "-fdx")
    git(repo, "worktree", "add", "-q", linked := tmp_path / "linked")
    entry = json.loads((linked / ".cursor/mcp.json").read_text())["mcpServers"]["blackboard"]
    # References to variables that are not set arrive as they were written.
    names = {k: v.replace("${workspaceFolder}", str(linked)) for k, v in entry["env"].items()}
    names |= {"PATH": os.defpath, "BLACKBOARD_HOME": os.environ["BLACKBOARD_HOME"]}
    server = mcp.StdioServerParameters(**entry | {"env": names, "cwd": tmp_path})

    async def observe():
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            await session.call_tool("observe", {"topic": "api", "text": "The port is 9000"})

    anyio.run(observe)
    with Board.open(repo / ".blackboard") as board:
        assert "The port is 9000" in str(board.recall("port"))


def test_only_the_board_that_a_clones_settings_name_is_expected(repo, tmp_path, monkeypatch):
    assert not expects_board(None)
    assert main(["setup", "codex"]) == 0
    assert not expects_board(None)
    commit(repo)
    git(repo, "clone", "-q", ".", clone := tmp_path / "clone")
    monkeypatch.chdir(clone / "src")
    assert expects_board(None)
    assert not expects_board("mistyped") and not expects_board(str(tmp_path / "outside"))
    monkeypatch.chdir(clone)
    assert main(["setup", "codex"]) == 0
    assert git(clone, "status", "--porcelain") == ""


@pytest.mark.parametrize("place", [".blackboard", "new/deep/b [1]*", "src/board"])
@pytest.mark.parametrize("older", [False, True])
def test_a_board_outlasts_what_git_does(repo, monkeypatch, place, older):
    folder = repo / place
    with Board.open(folder, create=True) as board:
        board.observe("notes", "Kept")
    if older:
        shutil.rmtree(folder / ".git")
        (repo / ".git/info/exclude").write_text("unended")
        Board.open(folder).close()
    files = sorted(folder.rglob("*"))
    assert git(repo, "status", "--porcelain") == ""
    assert gitignore.survey(repo)[0] == {"src/a.py"}
    (repo / "scrap").write_text("")
    git(repo, "stash", "-a")
    git(repo, "clean", "-fdx")
    git(repo, "clean", "-fdX")
    git(repo, "add", "-A")
    assert git(repo, "status", "--porcelain") == "" and sorted(folder.rglob("*")) == files
    git(repo, "stash", "pop")
    monkeypatch.chdir(folder / "blobs")
    assert locate.resolve(None) == str(repo / ".blackboard")
    with Board.open(folder) as board:
        assert "Kept" in str(board.recall("Kept"))


def test_copy_and_doctor_are_not_confused_by_the_stub(repo, tmp_path):
    assert main(["init"]) == main(["doctor"]) == main(["copy", str(tmp_path / "copy")]) == 0
    assert Path(".blackboard/.git").exists() and not (tmp_path / "copy/.git").exists()


def test_a_board_that_is_made_within_a_git_hook_gets_its_stub(repo, tmp_path, monkeypatch):
    (tmp_path / "index").write_text("Another repository's")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    Board.open(create=True).close()
    assert (repo / ".blackboard/.git").exists()


def test_a_folder_that_git_must_see_gets_no_stub(repo):
    (repo / ".gitignore").write_text("!*/\n")
    for place in (".blackboard", "src"):
        Board.open(place, create=True).close()
        assert not (repo / place / ".git").exists()
    git(repo, "add", "-A")
    assert ".blackboard" not in git(repo, "ls-files")
