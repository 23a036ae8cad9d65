"""The manual's backup and restore, followed word for word on a board in use or after a crash."""

import os
import shutil
import subprocess

import pytest
from manual.pages import PAGES, examples
from support.processes import processes
from support.servers import as_operator
from support.warm import stand_ins

from blackboard import Board
from blackboard.features.access.verbs.tokens import Tokens
from blackboard.log import locate

WRITER = """
board = Board.open(location, agent="writer")
say(board.observe("a", "large", data={"padding": "x" * 1_100_000}).id)
while True:
    say(board.observe("a", "small").id)
"""


def follow(words, location, folder):
    """Run the page's example that holds these words."""
    [code] = [e.code for e in examples(PAGES["docs/topics/operating.md"]) if words in e.code]
    variables = {"BLACKBOARD": location, "PATH": f"{stand_ins()}:{os.environ['PATH']}"}
    command = ["bash", "-e", "-o", "pipefail", "-c", code]
    subprocess.run(command, cwd=folder, env={**os.environ, **variables}, check=True)


def lose(location):
    if not locate.is_url(location):
        shutil.rmtree(location)
        return
    server, _, name = location.rpartition("/")
    for stream in (f"blackboard_{name}", f"OBJ_blackboard_{name}"):
        as_operator(server, lambda jetstream, stream=stream: jetstream.delete_stream(stream))
    shutil.rmtree(locate.home() / "keys", ignore_errors=True)
    subprocess.run(
        [stand_ins() / "blackboard", "rebuild", "--force", "--board", location], check=True
    )


@pytest.mark.parametrize("killed", [False, True], ids=["live", "after a crash, with keys apart"])
def test_a_backup_restores_all_that_was_acknowledged(location, tmp_path, monkeypatch, killed):
    if killed:
        monkeypatch.setenv("BLACKBOARD_KEYS", str(tmp_path / "keys"))
    with Board.open(location, create=True) as board:
        secret, _ = Tokens(board).add("bot", read_only=False, topics=[])
    with processes(WRITER, location) as [writer]:
        acknowledged = {writer.stdout.readline().strip() for _ in range(100)}
        if killed:
            writer.kill()
            writer.wait()
        follow("copy backups/monday &&", location, tmp_path)
    lose(location)
    shutil.rmtree(tmp_path / "keys", ignore_errors=True)
    follow("--board backups/monday\n", location, tmp_path)
    with Board.open(location, agent="owner") as board:
        assert acknowledged <= {event.id for event in board.events()}
        assert Tokens(board).find(secret).agent == "bot"
        board.access.close()
        assert board.verify().ok


def test_a_copy_from_a_host_without_the_owners_key_says_so(board, location, tmp_path, caplog):
    board.copy(tmp_path / "whole")
    assert not caplog.text
    shutil.rmtree(board._session.writer.keyring.folder)
    board.copy(tmp_path / "partial")
    assert "lacks the owner's key" in caplog.text
