"""What `trim` promises, whatever the board holds. Replaced values stand for finished work."""

import gzip
from datetime import timedelta

import pytest

from blackboard import Board, Conflict, Corrupt, Denied, Invalid, Unavailable
from blackboard.kernel.index.trimming import marker
from blackboard.kernel.write.writer import Writer
from blackboard.operations.trimming import archive


def count(board, times=5, name="n"):
    known = board.state.list()
    first = next((each.version for each in known if each.name == name), 0)
    return [
        board.state.put(name, f"value {n}", expect=n, idempotency_key=f"{name}-{n}")
        for n in range(first, first + times)
    ]


def trim(owner, cold):
    return owner.trim(owner.head() + 1, to=cold)


def in_cold(cold):
    return b"".join(gzip.decompress(file.read_bytes()) for file in cold.rglob("segment-*"))


def test_what_is_in_force_reads_as_before_on_every_host(board, owner, cold, new_host):
    away = new_host("away")
    noted, values = board.observe("a", "It stays"), count(board)
    before = board.status()
    done = trim(owner, cold)
    assert (done.through, done.moved, done.to) == (before.position, 4, str(cold))
    later = board.observe("a", "It follows")
    assert later.position == before.position + 3
    for host in (board, away, new_host()):
        assert (host.get(noted.id), host.state.get("n")) == (noted, values[-1])
        assert host.status().digest == board.status().digest
    count(away, 1)
    assert board.verify(digest=before.digest).ok and away.verify().ok


def test_the_past_comes_from_cold_storage(board, owner, cold, new_host):
    values = count(board)
    trim(owner, cold)
    count(board)
    trim(owner, cold)
    for host in (board, new_host()):
        assert host.at(values[1].position).state.get("n") == values[1]
        assert host.at(values[2].recorded_at).state.get("n") == values[2]


def test_it_says_so_when_cold_storage_is_out_of_reach(board, owner, cold, tmp_path):
    values = count(board)
    trim(owner, cold)
    cold.rename(tmp_path / "unmounted")
    for reach in (
        lambda: board.at(values[0].position),
        board.verify,
        lambda: board.export(tmp_path / "export"),
        lambda: board.erase(values[0].id, reason="Secret"),
    ):
        with pytest.raises(Unavailable, match="cold storage"):
            reach()
    with pytest.raises(Conflict, match=r"made earlier.*cold storage"):
        board.state.put("n", "value 0", expect=0, idempotency_key="n-0")
    assert count(board, 1)[0].version == 6 and board.rebuild() == board.head()


def test_idempotency_keys_still_count(board, owner, cold, new_host):
    values = count(board)
    trim(owner, cold)
    head = board.head()
    for host in (board, new_host()):
        assert host.state.put("n", "value 0", expect=0, idempotency_key="n-0") == values[0]
        with pytest.raises(Conflict, match="different request"):
            host.observe("a", "b", idempotency_key="n-1")
    assert board.head() == head


def test_a_late_resend_is_set_aside_by_every_reader(board, owner, cold, new_host):
    log = board._session.replica.log
    board.observe("a", "Once")
    [entry] = log.read(log.head().sequence - 1, log.head().sequence)
    count(board)
    trim(owner, cold)
    head = board.head()
    log.append(entry.data)
    assert board.head() == new_host().head() == head and board.verify().ok


def test_a_write_decided_before_a_trim_is_decided_again(board, cold, new_host, monkeypatch):
    count(board)
    elsewhere, append = new_host(agent="owner"), Writer.append

    def late(writer, *args):
        monkeypatch.setattr(Writer, "append", append)
        trim(elsewhere, cold)
        return append(writer, *args)

    monkeypatch.setattr(Writer, "append", late)
    noted = board.observe("a", "Late")
    assert noted.position == board.head() and "trimmed" in board.set_aside()[0].reason


def test_what_is_named_at_the_last_moment_stays(board, cold, new_host, monkeypatch):
    values = count(board)
    elsewhere, append, cited = new_host(agent="owner"), Writer.append, []

    def late(writer, *args):
        monkeypatch.setattr(Writer, "append", append)
        cited.append(board.observe("a", "It rests on this", supports=[values[2].id]))
        return append(writer, *args)

    monkeypatch.setattr(Writer, "append", late)
    assert trim(elsewhere, cold).moved == 2
    assert len(marker.markers(board._session.view())) == 2
    assert new_host("other")._session.view().event(values[2].id) and board.verify().ok


def test_an_export_is_whole_and_makes_the_same_board(board, owner, cold, tmp_path):
    values = count(board)
    large = board.results.put("x" * 1_200_000)
    trim(owner, cold)
    count(board, 1)
    assert not board._session.replica.log.blobs.names("content-")
    assert len(board.results.get(large.id)) > 1000
    exported = board.export(tmp_path / "export")
    with Board.from_export(tmp_path / "export", tmp_path / "copy", agent="tester") as copy:
        assert copy.status().digest == exported.digest == board.status().digest
        assert copy.get(values[0].id).value == "value 0"
        count(copy, 1)
        assert copy.verify().ok


@pytest.mark.parametrize("which", [0, -1], ids=["trimmed", "kept"])
def test_an_erasure_reaches_cold_storage_and_the_base(board, owner, cold, new_host, which):
    values = count(board)
    trim(owner, cold)
    secret = values[which]
    assert secret.value.encode() in in_cold(cold)
    assert board.erase(secret.id, reason="Secret").remaining is None
    assert secret.value.encode() not in in_cold(cold)
    assert new_host().at(secret.position).get(secret.id).erased and board.verify().ok


def test_an_erasure_waits_for_the_owner_where_there_is_no_key(
    board, owner, cold, location, tmp_path
):
    secret = count(board)[0]
    done = trim(owner, cold)
    with Board.open(location, agent="guest", keys=tmp_path / "keys") as guest:
        assert "`trim` again" in guest.erase(secret.id, reason="Secret").remaining
    owner.trim(done.through, to=cold)
    assert board.status().remaining is None and b"value 0" not in in_cold(cold)


def test_a_trim_that_stopped_is_finished_by_running_it_again(
    board, owner, cold, new_host, monkeypatch
):
    values, head = count(board), board.head()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(archive, "_front", lambda board: 1 / 0)
        owner.trim(head + 1, to=cold)
    assert new_host().at(values[0].position).state.get("n") == values[0]
    owner.trim(head + 1, to=cold)
    assert len([*cold.rglob("segment-*")]) == 2 and new_host("other").verify().ok
    head = board.head()
    assert owner.trim(values[0].position, to=cold).moved == 0 and board.head() == head


def test_another_destination_takes_over_all_the_history(board, owner, cold, tmp_path):
    values = count(board)
    trim(owner, cold)
    trim(owner, tmp_path / "colder")
    cold.rename(tmp_path / "gone")
    assert board.at(values[0].position).state.get("n") == values[0]


def test_damage_in_cold_storage_is_named(board, owner, cold):
    count(board)
    trim(owner, cold)
    file = min(cold.rglob("segment-*"))
    altered = gzip.compress(gzip.decompress(file.read_bytes()).replace(b"tester", b"toster"))
    file.unlink()
    file.write_bytes(altered)
    assert file.name in board.verify().problems[0]
    with pytest.raises(Corrupt, match="missing or altered"):
        board.at(1)


def test_bad_requests_change_nothing(board, owner, cold):
    count(board)
    head = board.head()
    with pytest.raises(Denied, match="Only an owner"):
        board.trim(head, to=cold)
    for before, to in [(head + 9, cold), (head, ""), (head, "ftp://localhost/x"), (head, None)]:
        with pytest.raises(Invalid):
            owner.trim(before, to=to)
    with pytest.raises(Invalid, match="unknown user"):
        owner.trim(head, to="~no-such-user/cold")
    assert owner.trim(timedelta(days=90), to=cold).moved == 0
    assert board.head() == head and not cold.exists()
