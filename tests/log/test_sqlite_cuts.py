"""What a cut does to the embedded log's files."""

from contextlib import closing

import pytest

from blackboard.log import contents, cuts
from blackboard.log.contract import Append, Cut
from blackboard.log.sqlite import SQLiteLog


@pytest.fixture
def log(tmp_path):
    with closing(SQLiteLog(tmp_path, create=True)) as log:
        log.append_all([Append(b"bygone" * 200, f"l{number}", 0) for number in range(2000)])
        log.roll()
        log.append(b"secret")
        yield log


def stored(folder):
    return b"".join(file.read_bytes() for file in folder.glob("log.db*"))


def test_the_file_shrinks_and_keeps_no_trace(log, tmp_path, monkeypatch):
    monkeypatch.setattr(cuts, "_TURN_SECONDS", 0.002)
    with closing(SQLiteLog(tmp_path, create=False)) as other:
        log.cut(2000, "base", [b"front"])
        assert b"bygone" not in stored(tmp_path)
        assert len(stored(tmp_path)) < 100_000
        assert other.append(b"more").sequence == 2002


def test_rewriting_finishes_a_cut_that_was_stopped(log, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SQLiteLog, "_leave_no_trace", lambda self: True)
        log.cut(2000, "base", [b"front"])
    with closing(SQLiteLog(tmp_path, create=False)) as other:
        with pytest.raises(Cut):
            other.rewrite({2001: b"erased", 1: b"erased"})
        assert next(log.read(2000, 2001)).data == b"secret"
        assert other.rewrite({2001: b"erased"})
    assert next(log.read(2000, 2001)).data == b"erased"
    assert b"secret" not in stored(tmp_path)
    assert b"bygone" not in stored(tmp_path)


def test_a_blob_is_a_stray_unless_an_entry_after_the_cut_names_it(log):
    earlier, named, stray = (contents.blob_name(digit * 64) for digit in "123")
    log.blobs.put(earlier, b"x")
    log.cut(2000, "base", [b"front"])
    log.blobs.put(named, b"x")
    log.blobs.put(stray, b"x")
    log.append(b'"%s",%s' % (b"2" * 64, contents.IN_BLOB))
    contents.delete_strays(log, log.blobs)
    assert log.blobs.names("") == [named]
