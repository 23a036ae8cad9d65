import json

import pytest
from support import warm

from blackboard import Board


def cli(*words, status=0, stdin=None):
    ran = warm.run("-m", "blackboard", *map(str, words), input=stdin, check=False)
    assert ran.returncode == status, ran.stderr
    return json.loads(ran.stdout) if "--json" in words else ran.stdout


@pytest.mark.local
def test_a_board_moves_through_a_pipe_a_copy_and_a_fork(board, location, tmp_path):
    first = board.observe("a", "Größe")
    board.observe("a", "later")
    piped = cli("export", "-", "--board", location)
    imported = cli("import", "-", "--board", tmp_path / "in", "--json", stdin=piped)
    copied = cli("copy", tmp_path / "copy", "--board", location, "--json")
    assert imported["digest"] == copied["digest"] == board.status().digest
    cli("fork", tmp_path / "fork", "--at", first.position, "--board", location)
    with Board.open(tmp_path / "fork") as fork:
        assert [event.text for event in fork.events()] == ["Größe"]


@pytest.mark.local
def test_verify_exits_with_7_on_a_changed_export(board, location, tmp_path):
    seen, file = board.observe("a", "true"), tmp_path / "out.jsonl"
    cli("export", file, "--board", location)
    assert cli("verify", "--file", file, "--json")["ok"]
    file.write_bytes(file.read_bytes().replace(b'"true"', b'"fake"'))
    [problem] = cli("verify", "--file", file, "--json", status=7)["problems"]
    assert f"position {seen.position}" in problem
    assert cli("verify", "--board", location, "--json")["ok"]


def test_only_force_accepts_a_loss(tmp_path):
    folder = tmp_path / "b"
    Board.open(folder, create=True).close()
    older = (folder / "log.db").read_bytes()
    with Board.open(folder) as board:
        board.observe("a", "lost")
    (folder / "log.db").write_bytes(older)
    assert cli("rebuild", "--board", folder, "--json", status=7)["error"]["code"] == "corrupt"
    assert cli("rebuild", "--force", "--board", folder, "--json") == {"position": 1}
