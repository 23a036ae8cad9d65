"""What is particular to the embedded log: its folder, its file, and the ways a disk fails."""

import fcntl
import os
import random
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

from blackboard.common.errors import Corrupt, Denied, Invalid, NotFound, Unavailable
from blackboard.log import nudge
from blackboard.log.sqlite import SQLiteLog

WAITER = """
import sys
from blackboard.log import locate, nudge

nudge.POLL_SECONDS = 600
log = locate.open_log(sys.argv[1], create=False)
last = log.head().sequence
log.wait(last, 0.001)
print("listening", flush=True)
log.wait(last, 600)
print(log.head().sequence)
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / ("long" * 40) / "a b?mode=memory#%41 é"


@pytest.fixture
def log(folder):
    with closing(SQLiteLog(folder, create=True)) as log:
        yield log


@pytest.fixture
def waiter(log):
    command = [sys.executable, "-c", WAITER, log.location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "listening\n"
        yield process
        process.kill()


def test_looking_for_a_log_creates_nothing(tmp_path):
    for place in (tmp_path, tmp_path / "typo"):
        with pytest.raises(NotFound):
            SQLiteLog(place, create=False)
    assert list(tmp_path.iterdir()) == []


def test_only_a_folder_made_for_the_log_is_hidden_from_git(log, folder, tmp_path):
    SQLiteLog(tmp_path, create=True).close()
    assert (folder / ".gitignore").read_text() == "*\n"
    assert not (tmp_path / ".gitignore").exists()


def test_every_commit_is_synced_to_the_wal(log):
    assert log._writer.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert log._writer.execute("PRAGMA synchronous").fetchone() == (2,)


def test_the_eventsourcing_library_reads_the_log(tmp_path):
    with closing(SQLiteLog(tmp_path, create=True, clock=iter([7, 5]).__next__)) as log:
        log.append(b"one")
        log.append(b"two", "x", 0)
        assert log.head() == (2, 5)
    with closing(SQLiteDatastore(str(tmp_path / "log.db"), originator_id_type="text")) as store:
        found = SQLiteApplicationRecorder(store).select_notifications(1, 10)
    assert [(n.id, n.originator_id, n.topic, n.state) for n in found] == [
        (1, "free", "7", b"one"),
        (2, "x", "5", b"two"),
    ]


def test_a_rewrite_leaves_no_trace_while_another_process_has_the_log_open(log, folder, request):
    sizes = random.Random(3).choices([1, 20, 100, 3000], k=60)
    written = [log.append(b"CANARY" * size, f"l{n}", 0) for n, size in enumerate(sizes)]
    request.getfixturevalue("waiter")
    reader = log.read(0, 60)
    next(reader)
    for half in (written[::2], written[1::2]):
        assert log.rewrite({entry.sequence: b"gone" for entry in half})
    assert list(log.read(0, 60)) == [entry._replace(data=b"gone") for entry in written]
    assert not any(b"CANARY" in file.read_bytes() for file in folder.glob("log.db*"))


def test_a_rewrite_of_a_missing_entry_changes_nothing(log):
    entry = log.append(b"kept")
    with pytest.raises(Corrupt):
        log.rewrite({1: b"gone", 2: b"gone"})
    assert list(log.read(0, 1)) == [entry]


@pytest.mark.parametrize(("after", "through", "missing"), [(0, 3, 2), (2, 4, 4)])
def test_a_missing_entry_is_named(log, folder, after, through, missing):
    for _ in range(3):
        log.append(b"x")
    with closing(sqlite3.connect(folder / "log.db")) as database, database:
        database.execute("DELETE FROM stored_events WHERE rowid = 2")
    with pytest.raises(Corrupt, match=f"Entry {missing} "):
        list(log.read(after, through))


def test_a_log_made_again_is_another_log(log, folder):
    shutil.rmtree(folder)
    with pytest.raises(Corrupt, match="deleted or replaced"):
        log.append(b"lost")
    with closing(SQLiteLog(folder, create=True)) as again:
        assert again.instance != log.instance
        with pytest.raises(Corrupt, match="deleted or replaced"):
            log.head()


@pytest.mark.parametrize("junk", [b"", b"not a database" * 500], ids=["empty", "text"])
def test_junk_in_the_file_is_reported_and_kept(tmp_path, junk):
    (tmp_path / "log.db").write_bytes(junk)
    with pytest.raises(Corrupt, match="damaged"):
        SQLiteLog(tmp_path, create=True)
    assert (tmp_path / "log.db").read_bytes() == junk


@pytest.mark.parametrize("create", [True, False])
@pytest.mark.parametrize("place", ["file", "file/board"])
def test_a_file_in_the_way_is_reported(tmp_path, place, create):
    (tmp_path / "file").touch()
    with pytest.raises(Invalid, match="file is in the way"):
        SQLiteLog(tmp_path / place, create=create)


@pytest.mark.parametrize(
    ("fault", "cure", "error", "words"),
    [
        ("max_page_count = 1", "max_page_count = 9999", Unavailable, "is full"),
        ("query_only = ON", "query_only = OFF", Denied, "read and write"),
    ],
)
def test_a_refused_write_is_explained_and_the_next_works(log, fault, cure, error, words):
    log._writer.execute(f"PRAGMA {fault}")
    with pytest.raises(error, match=words):
        log.append(b"x" * 100_000)
    log._writer.execute(f"PRAGMA {cure}")
    assert log.append(b"x" * 100_000).sequence == 1


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_reported(tmp_path):
    tmp_path.chmod(stat.S_IRUSR | stat.S_IXUSR)
    with pytest.raises(Denied):
        SQLiteLog(tmp_path / "board", create=True)


def test_a_write_waits_for_a_lock_while_reads_go_on(log, folder):
    with closing(sqlite3.connect(folder / "log.db")) as holder, ThreadPoolExecutor() as pool:
        holder.execute("BEGIN IMMEDIATE")
        write = pool.submit(log.append, b"x")
        with pytest.raises(TimeoutError):
            write.result(0.2)
        assert log.head().sequence == 0
        holder.rollback()
        assert write.result().sequence == 1


def test_a_waiter_in_another_process_is_nudged(log, waiter):
    log.append(b"news")
    assert waiter.communicate(timeout=20)[0] == "1\n"


def test_a_dead_waiter_is_cleaned_up(log, folder, waiter):
    waiter.kill()
    waiter.wait()
    assert len(list((folder / "waiters").iterdir())) == 1
    log.append(b"news")
    assert list((folder / "waiters").iterdir()) == []


@pytest.mark.timeout(20)
def test_polling_stands_in_where_there_can_be_no_fifo(tmp_path):
    (tmp_path / "waiters").touch()
    answers = [True, False, False]
    with closing(nudge.Waiters(tmp_path / "waiters")) as waiters:
        waiters.wait(answers.pop, 600)
    assert answers == []


def test_where_fsync_stops_short_of_the_drive_it_is_flushed_fully(log, monkeypatch):
    """macOS has `F_FULLFSYNC`, which SQLite uses if it is asked to."""
    for setting in ("fullfsync", "checkpoint_fullfsync"):
        assert log._writer.execute(f"PRAGMA {setting}").fetchone() == (1,)
    flushed = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, call: flushed.append((os.fstat(fd), call)))
    log.blobs.put("name", b"bytes")
    assert [(stat.S_ISDIR(each.st_mode), call) for each, call in flushed] == [(0, 51), (1, 51)]


def test_a_write_is_refused_once_its_wal_has_been_deleted(log, folder):
    (folder / "log.db-wal").unlink()
    with pytest.raises(Corrupt, match="write-ahead log was deleted"):
        log.append(b"lost")


def test_the_head_is_remembered_only_until_anyone_commits(log, folder):
    chance, asked = random.Random(1), []
    log._reader.set_trace_callback(asked.append)
    with closing(SQLiteLog(folder, create=False)) as other:
        for _ in range(200):
            for writer in chance.choices([log, other], k=chance.randrange(1, 4)):
                last = writer.append(b"x")
            if chance.random() < 0.1:
                other.empty_wal()
            assert log.head() == other.head() == last[:2]
    log.head()
    asked.clear()
    assert (log.append(b"x")[:2], asked) == (log.head(), [])
