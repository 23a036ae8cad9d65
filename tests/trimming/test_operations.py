"""Looking after a trimmed board."""

import json
import os
import re
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from blackboard import Board, Team, Unavailable, doctor
from blackboard.kernel.index import fold, snapshots
from blackboard.kernel.index.trimming import whole
from blackboard.operations.trimming import archive

from .test_reading import count, trim, unmount

pytestmark = pytest.mark.usefixtures("few_tables")
jetstream = pytest.mark.parametrize("location", ["jetstream"], indirect=True)
embedded = pytest.mark.parametrize("location", ["embedded"], indirect=True)


def found(location, *levels):
    return {each.check: each for each in doctor(location).findings if each.level in levels}


def test_status_and_rebuild_need_no_cold_storage(board, owner, cold, location, run):
    count(board)
    assert (board.status().trimmed_through, board.status().cold_storage) == (0, None)
    done = trim(owner, cold)
    unmount(cold)
    status = board.status()
    assert (status.trimmed_through, status.cold_storage) == (done.through, str(cold))
    assert run(location, "rebuild", "--force", "--json").lines == [{"position": status.position}]
    assert board.status() == status


def test_the_doctor_checks_cold_storage_and_replays_none_of_it(board, owner, cold, location):
    for _ in range(2):
        count(board)
        board.tasks.add("It stays")
        trim(owner, cold)
    count(board)
    assert found(location, "problem", "repaired") == {}
    assert not whole.folder_of(board._session.replica.folder).exists()
    (first := min(cold.rglob("segment-*"))).unlink()
    assert first.name in found(location, "problem")["cold_storage"].message
    unmount(cold)
    assert "cannot be reached" in found(location, "problem")["cold_storage"].message


@embedded
def test_the_doctor_mends_a_trimmed_index(board, owner, cold, location):
    value = count(board)[-1]
    trim(owner, cold)
    with closing(sqlite3.connect(board._session.replica.tables.path)) as index, index:
        index.execute("DELETE FROM used_keys")
    assert [*found(location, "problem", "repaired")] == ["index"]
    assert board.state.get("n") == value and board.verify().ok


def test_a_copy_is_a_whole_backup_and_the_past_can_be_forked(board, owner, cold, tmp_path):
    values = count(board)
    trim(owner, cold)
    count(board, 1)
    copied = board.copy(tmp_path / "backup")
    board.at(values[1].position).fork(tmp_path / "fork")
    unmount(cold)
    with Board.open(tmp_path / "backup", agent="owner") as backup:
        assert copied.digest == backup.status().digest == board.status().digest
        assert backup.get(values[2].id).id == values[2].id and not backup.status().trimmed_through
        assert trim(backup, tmp_path / "other").moved and backup.verify().ok
    with Board.open(tmp_path / "fork") as fork:
        assert fork.state.get("n") == values[1] and fork.verify().ok


@embedded
def test_a_trimmed_period_can_be_replayed(board, owner, cold, new_host):
    def team(factor):
        made = Team("t")
        made.agent(on="job", name="a")(
            lambda wake: wake.publish("done", {"n": wake.events[0].data["n"] * factor})
        )
        return made

    for n in (1, 2):
        team(2).run(board, until_idle=True)
        since = board.head()
        board.publish("job", {"n": n})
        team(2).run(board, until_idle=True)
        count(board)
        trim(owner, cold)
    assert not team(2).replay(board).differences
    assert len(team(3).replay(board).differences) == 2
    assert len(team(3).replay(board, since=since).differences) == 1
    unmount(cold)
    with pytest.raises(Unavailable, match="cold storage"):
        team(2).replay(new_host())


@embedded
def test_a_trim_deletes_the_whole_replica_only_if_it_is_idle(board, owner, cold):
    folder, values = whole.folder_of(board._session.replica.folder), count(board)
    trim(owner, cold)
    board.get(values[2].id)
    count(board)
    trim(owner, cold)
    assert folder.exists()
    os.utime(folder.with_suffix(".used"), (0, 0))
    count(board)
    trim(owner, cold)
    assert not folder.exists()
    assert board.at(values[2].position).state.get("n") == values[2]


@pytest.fixture
def folded(monkeypatch):
    """The entries that hosts have folded into their own indexes."""
    entries, apply = [], fold.Fold.apply

    def counting(self, batch, own=None):
        entries.extend(batch if self._blobs is not None else ())
        return apply(self, batch, own)

    monkeypatch.setattr(fold.Fold, "apply", counting)
    return entries


@jetstream
def test_a_new_host_starts_from_a_snapshot_later_than_the_base(
    board, owner, cold, new_host, folded
):
    count(board)
    trim(owner, cold)
    count(board)
    board.compact()
    board.observe("a", "The tail")
    folded.clear()
    assert new_host().status().digest == board.status().digest and len(folded) == 1
    assert board.verify().ok
    log = board._session.replica.log
    log.blobs.delete(f"{snapshots.manifests(log)[0].name}-0")
    assert "snapshot" in board.verify().problems[0]


@jetstream
@pytest.mark.parametrize("stopped_trim", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_key_revoked_since_the_base_signs_no_snapshot(
    board, owner, cold, new_host, folded, monkeypatch, stopped_trim
):
    count(board)
    owner.access.admit("tester", board.access.whoami().public_key)
    owner.access.grant("tester", roles=["writer", "compactor"])
    trim(owner, cold)
    count(board)
    if stopped_trim:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(archive, "archive", lambda *_: 1 / 0)
            trim(owner, cold)
        assert "trim" in found(board.location, "note")
        count(board)
    board.compact()
    assert snapshots.useful(board._session.replica.log)
    owner.access.grant("tester", roles=["writer"])
    folded.clear()
    assert new_host().head() == owner.head() and len(folded) > 5


@embedded
def test_the_commands(board, owner, cold, location, run, monkeypatch):
    values, words = count(board), ["--to", cold, "--agent", "owner"]
    assert "Nothing is that old" in run(location, "trim", "90d ago", *words).out
    assert run(location, "trim", "soon", *words).status == 2
    with monkeypatch.context() as patch:
        patch.setattr(archive, "archive", lambda *_: signal.raise_signal(signal.SIGTERM))
        stopped = run(location, "trim", values[-1].position, *words)
    assert stopped.status == 130 and "again to finish" in stopped.err
    _, said, stages = run(location, "trim", values[-1].position, *words)
    assert re.search(r"Finding what is finished.*\nMoved [1-9][\d,]+ bytes", stages, re.DOTALL)
    assert f"position {values[-2].position} is in cold storage at {cold}" in said
    [done] = run(location, "trim", values[-1].position, *words, "--json").lines
    assert (done["through"], done["moved"]) == (values[-2].position, 0)

    board.observe("a", "b")
    bare = run(location, "events", "--limit", 1)
    assert values[-1].id in bare.out and "--after 0" in bare.err and "--cursor" in bare.err
    assert not whole.folder_of(board._session.replica.folder).exists()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    every = run(location, "events", "state.>", "--json")
    assert json.loads(every.out)["total"] == 5 and "Reading cold storage: 1 of 1" in every.err
