import gzip
import os

import pytest

from blackboard import Board, Conflict, Invalid


@pytest.fixture
def exported(tmp_path):
    with Board.open(tmp_path / "source", agent="a", create=True) as board:
        board.observe("a", "café 🙂")
        return board.export(tmp_path / "board.jsonl"), (tmp_path / "board.jsonl").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_an_export_comes_through_a_pipe_in_any_unicode(exported, tmp_path, encoding):
    done, raw = exported
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(raw.decode().encode(encoding))
    with (
        os.fdopen(reading, "rb"),
        Board.from_export(f"/dev/fd/{reading}", tmp_path / "new") as board,
    ):
        assert board.status().digest == done.digest


def test_a_compressed_export_is_called_that(exported, tmp_path):
    (tmp_path / "board.gz").write_bytes(gzip.compress(exported[1]))
    with pytest.raises(Invalid, match="compressed"):
        Board.verify_export(tmp_path / "board.gz")


def test_no_output_replaces_a_log(exported, tmp_path):
    with Board.open(tmp_path / "other", create=True) as other:
        for name in ("log.db", "log.db-wal"):
            with pytest.raises(Invalid, match="a board's log"):
                other.export(tmp_path / "source" / name)
    with Board.open(tmp_path / "source") as board:
        assert board.status().digest == exported[0].digest


def test_a_second_copy_says_that_the_first_is_finished(exported, tmp_path):
    with Board.open(tmp_path / "source", agent="a") as board:
        board.copy(tmp_path / "copy")
        board.observe("a", "later")
        with pytest.raises(Conflict, match="finished copy"):
            board.copy(tmp_path / "copy")


def test_a_tilde_in_an_exports_path_means_home(exported, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Board.verify_export("~/board.jsonl").digest == exported[0].digest
