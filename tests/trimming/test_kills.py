"""A trimmer that is killed, and a released version that meets a trimmed board."""

import itertools
import shutil
import signal
import subprocess
import sys

import pytest
from support import released, trimmer
from support.processes import processes

from blackboard import Board, Corrupt
from blackboard.kernel.index import host
from blackboard.kernel.index.trimming import base_rows
from blackboard.log import contents

TRIMMER = "import runpy; runpy.run_path({file!r})['trim'](location, {cold!r}, {stop})"
OLD = """
import sys
from blackboard import Board, BlackboardError
try:
    with Board.open(sys.argv[1], agent="old") as board:
        print(board.observe("old", "wrote").text)
except BlackboardError as error:
    print(error)
"""


def history(board):
    return [(event.position, event.id, event.text) for event in board.events(types=">")]


def survives(location, cold, stop, earlier):
    """Kill a trim before its step `stop`, and go on. False if it has fewer steps."""
    with Board.open(location, agent="owner", create=True) as board:
        for _ in range(earlier):
            board.state.put("earlier", 1)
            board.trim(board.head() + 1, to=cold)
        values = [board.state.put("n", n, expect=n, idempotency_key=f"n{n}") for n in range(3)]
        large = board.observe("large", "In a blob", data={"rows": "x" * 1_100_000})
        before, digest = history(board), board.status().digest
        code = TRIMMER.format(file=trimmer.__file__, cold=str(cold), stop=stop)
        with processes(code, location) as [process]:
            last = process.stdout.read().splitlines()[-1]
            if last == "done":
                return False
            assert process.wait() == -signal.SIGKILL, last
        later = board.observe("later", "The board goes on")
    for finish in (True, False):
        host.forget(location)
        with Board.open(location, agent="owner") as board:
            assert history(board)[: len(before)] == before, last
            assert (board.get(later.id), board.get(large.id)) == (later, large), last
            assert board.state.put("n", 0, expect=0, idempotency_key="n0") == values[0], last
            assert board.verify(digest=digest).ok, last
            if finish:
                assert board.trim(large.position + 1, to=cold).through == large.position
            assert board._session.replica.log.start().sequence
    return True


def test_a_trimmer_that_is_killed_halfway_loses_nothing(location, cold):
    assert survives(location, cold, 14, 0)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("earlier", [0, 1])
def test_a_trimmer_may_be_killed_at_any_step(location, cold, earlier):
    stops = itertools.count(1)
    assert next(n for n in stops if not survives(f"{location}-{n}", cold, n, earlier)) > 14


def test_a_writer_that_deletes_the_base_hides_nothing(board, owner, cold, new_host):
    values = [board.state.put("n", n, expect=n) for n in range(2)]
    owner.trim(owner.head() + 1, to=cold / "with a space")
    blobs = board._session.replica.log.blobs
    for name in blobs.names("trim-"):
        blobs.delete(name)
    assert new_host().at(values[0].position).state.get("n") == values[0]
    cold.rename(cold.with_name("unmounted"))
    with pytest.raises(Corrupt, match="spare"):
        new_host("later").head()


def test_derived_data_may_be_deleted_while_the_base_is_loaded(tmp_path, cold, monkeypatch):
    def load_and_lose(log, tables, load=base_rows.load):
        load(log, tables)
        if lost := losses and losses.pop():
            shutil.rmtree(lost)

    with Board.open(tmp_path / "board", agent="owner", create=True) as board:
        value = board.state.put("n", 1)
        board.trim(board.head() + 1, to=cold)
        losses = [board._session.replica.folder] * 2
        shutil.rmtree(losses[0])
        monkeypatch.setattr(base_rows, "load", load_and_lose)
        assert (board.state.get("n"), losses) == (value, [])


def test_a_trim_deletes_the_content_of_writes_that_never_landed(tmp_path, cold):
    with Board.open(tmp_path / "board", agent="owner", create=True) as board:
        blobs = board._session.replica.log.blobs
        blobs.put(contents.blob_name("1" * 64), b"Its writer was killed")
        large = board.observe("large", "In a blob", data={"rows": "x" * 1_100_000})
        board.trim(board.head() + 1, to=cold)
        assert blobs.names(contents.blob_name("")) == []
        assert (board.rebuild(), board.get(large.id)) == (board.head(), large)


@pytest.mark.slow
def test_a_release_on_the_trimmers_host_is_told_to_upgrade(location, cold, tmp_path_factory):
    site = released.install(tmp_path_factory.mktemp("site"), released.BEFORE_TRIMMING)

    def old():
        command = [sys.executable, "-c", OLD, location]
        return subprocess.run(command, cwd=site, capture_output=True, text=True).stdout

    with Board.open(location, agent="owner", create=True) as board:
        assert old() == "wrote\n"
        for _ in range(2):
            board.observe("new", "wrote")
            board.trim(board.head() + 1, to=cold)
            assert "Upgrade agent-blackboard" in old()
        index, digest = board._session.replica.tables.path, board.status().digest
    index.unlink()  # what the released version made of the front must not look like a loss
    with Board.open(location, agent="owner") as board:
        assert board.status().digest == digest
