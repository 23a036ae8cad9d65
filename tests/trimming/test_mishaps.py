"""Trims that meet an erasure, a copy of the board, or storage that is not as it was left."""

import gzip
import shutil
from contextlib import suppress

import pytest

from blackboard import Board, Conflict, Corrupt, NotFound, Unavailable
from blackboard.kernel.index import replica
from blackboard.kernel.index.trimming import base_rows, whole
from blackboard.log.cold import segments
from blackboard.operations.trimming import archive, verbs


def fill(board, name="n"):
    return [board.state.put(name, f"{name} is {n}", expect=n) for n in range(3)]


def trim(owner, cold):
    return owner.trim(owner.head() + 1, to=cold)


def in_segments(cold):
    return b"".join(gzip.decompress(file.read_bytes()) for file in cold.rglob("segment-*"))


class Killed(Exception):
    pass


def kill():
    raise Killed


@pytest.fixture
def before(monkeypatch):
    """Has something happen just before the next call of a function."""

    def before(holder, name, happening):
        work = getattr(holder, name)

        def late(*args):
            monkeypatch.setattr(holder, name, work)
            happening()
            return work(*args)

        monkeypatch.setattr(holder, name, late)

    return before


@pytest.fixture
def guest(board, location, tmp_path):
    with Board.open(location, agent="guest", keys=tmp_path / "other keys") as guest:
        yield guest


@pytest.mark.parametrize(
    "step",
    [(verbs, "Plan"), (archive, "_front"), (archive, "clear_up")],
    ids=["before the marker", "before the cut", "after the cut"],
)
def test_an_erasure_reports_what_a_killed_trim_has_stored(board, owner, guest, cold, before, step):
    old, new = fill(board), board.observe("a", "A secret")
    before(*step, kill)
    with pytest.raises(Killed):
        owner.trim(new.position + (step[1] == "Plan"), to=cold)
    assert "`trim` again" in guest.erase(new.id, reason="Secret").remaining
    owner.trim(old[-1].position, to=cold)
    assert board.status().remaining is None and b"A secret" not in in_segments(cold)


@pytest.mark.slow
def test_a_trim_tells_of_one_that_stopped_on_its_way_elsewhere(board, owner, cold, before):
    fill(board)
    before(verbs, "Plan", kill)
    with pytest.raises(Killed):
        trim(owner, cold / "first")
    [note] = trim(owner, cold / "second").notes
    assert f"{cold / 'first'} was left unfinished" in note


@pytest.mark.parametrize("step", [(segments, "write"), (archive, "_front")], ids=["early", "late"])
def test_a_trim_finishes_an_erasure_that_it_met(board, owner, guest, cold, before, step):
    secret = board.observe("a", "A secret")
    before(*step, lambda: guest.erase(secret.id, reason="Secret"))
    trim(owner, cold)
    assert board.status().remaining is None and b"A secret" not in in_segments(cold)


def test_rival_erasures_do_not_undo_each_other(board, owner, cold, new_host, monkeypatch):
    values, elsewhere, put = fill(board), new_host(agent="owner"), segments.put_checked
    trim(owner, cold)

    def late(store, name, data):
        if name.startswith(segments.PREFIX):
            monkeypatch.setattr(segments, "put_checked", put)
            elsewhere.erase(values[1].id, reason="Secret")
        put(store, name, data)

    monkeypatch.setattr(segments, "put_checked", late)
    owner.erase(values[0].id, reason="Secret")
    left = in_segments(cold)
    assert [f"n is {n}".encode() in left for n in range(3)] == [False, False, True]
    assert board.verify().ok


def test_moving_back_to_an_old_place_brings_no_erased_content_back(board, owner, cold):
    values = fill(board)
    trim(owner, cold / "first")
    trim(owner, cold / "second")
    board.erase(values[0].id, reason="Secret")
    trim(owner, cold / "first")
    assert b"n is 0" not in in_segments(cold / "first")


def test_erasing_something_recent_does_not_overtake_a_running_trim(board, owner, cold, before):
    trim(owner, cold)
    secret = board.observe("a", "A secret")
    before(segments, "write", lambda: board.erase(secret.id, reason="Secret"))
    assert owner.trim(secret.position, to=cold).through == secret.position - 1
    assert board.status().remaining is None and b"A secret" not in in_segments(cold)


def test_a_disk_that_is_not_mounted_gets_no_new_folder(board, owner, cold):
    fill(board)
    trim(owner, cold)
    cold.rename(cold.with_name("unmounted"))
    cold.mkdir()
    head = board.head()
    for to in (cold, cold.with_name("elsewhere")):
        with pytest.raises(Unavailable, match="cannot be reached"):
            trim(owner, to)
    assert board.head() == head and not [*cold.iterdir()]


def test_nothing_is_cut_if_a_segment_has_gone_meanwhile(board, owner, cold, before):
    fill(board)
    before(archive.tables, "clear", lambda: min(cold.rglob("segment-*")).unlink())
    with pytest.raises(Corrupt, match="missing or altered"):
        trim(owner, cold)
    assert not board._session.replica.log.start().sequence


@pytest.mark.slow
def test_no_base_is_made_from_an_index_that_is_being_rebuilt(board, owner, cold, before):
    fill(board)
    tables = owner._session.replica.tables
    before(archive, "_cut", lambda: tables.open(afresh=True))
    with pytest.raises(Unavailable, match="nothing was cut"):
        trim(owner, cold)
    assert not board._session.replica.log.start().sequence


def test_a_copy_of_the_files_cannot_harm_the_originals_history(tmp_path, cold, before):
    first, copy = tmp_path / "board", tmp_path / "copy"
    with Board.open(first, agent="owner", create=True) as board:
        values = fill(board)
        before(archive, "_front", lambda: shutil.copytree(first, copy))
        trim(board, cold)
        with Board.open(copy, agent="owner") as clone:
            with pytest.raises(Conflict, match="Another copy"):
                trim(clone, cold)
            trim(clone, tmp_path / "own")
            assert clone.verify().ok
        shutil.rmtree(copy)
        shutil.copytree(first, copy)
        with Board.open(copy, agent="owner") as clone:
            assert "Another copy" in clone.erase(values[0].id, reason="A drill").remaining
        assert board.verify().ok and board.get(values[0].id).value == "n is 0"


def test_a_restored_backup_leaves_the_history_that_it_lacks_alone(tmp_path, cold, before):
    folder, backup = tmp_path / "board", tmp_path / "backup"
    with Board.open(folder, agent="owner", create=True) as board:
        fill(board)
        before(archive, "_front", lambda: shutil.copytree(folder, backup))
        trim(board, cold)
    folder.rename(tmp_path / "set aside")
    backup.rename(folder)
    with Board.open(folder, agent="owner") as board, pytest.raises(Conflict, match="restored"):
        trim(board, cold)
    with Board.open(tmp_path / "set aside", agent="owner") as board:
        assert board.verify().ok


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_host_passes_a_marker_whose_blob_is_gone(
    board, owner, cold, new_host, before, is_finished
):
    values, away = fill(board), new_host("away")
    before(verbs.marker, "publish_kept", lambda: (board.observe("a", "Meanwhile"), away.head()))
    if not is_finished:
        before(base_rows, "dump", kill)
    with suppress(Killed):
        trim(owner, cold)
    blobs = board._session.replica.log.blobs
    [name] = [each for each in blobs.names("trim-") if "-kept-" in each]
    blobs.delete(name)
    if is_finished:
        shutil.rmtree(cold)
    assert away.state.get("n") == values[-1] and away.head() == owner.head()


@pytest.mark.slow
def test_a_replay_keeps_content_whose_blob_a_trim_moves(board, owner, cold, new_host, monkeypatch):
    values, elsewhere, batches = fill(board), new_host(agent="owner"), replica.batches
    trim(owner, cold)
    large = board.observe("large", "In a blob", data={"rows": "x" * 1_100_000})
    board.head()

    def late(entries):
        monkeypatch.setattr(replica, "batches", batches)
        read = [*batches(entries)]
        trim(elsewhere, cold)
        return read

    monkeypatch.setattr(replica, "batches", late)
    assert board.at(values[0].position).state.get("n") == values[0]
    assert whole.of(board._session.replica).current().get(large.id) == large


@pytest.mark.slow
def test_an_unknown_id_replays_nothing_while_a_trim_runs(board, owner, cold, before):
    values = fill(board)
    before(base_rows, "dump", kill)
    with pytest.raises(Killed):
        trim(owner, cold)
    with pytest.raises(NotFound):
        board.get("0123456789abcdef0123")
    assert not whole.folder_of(board._session.replica.folder).exists()
    assert board.get(values[0].id).value == "n is 0"


def test_storage_that_cuts_a_segment_short_is_reported_before_the_log_is_cut(
    board, owner, cold, monkeypatch
):
    written, packed = fill(board), segments._packed
    monkeypatch.setattr(segments, "_packed", lambda entries: packed(entries)[:-9])
    with pytest.raises(Corrupt, match=r"segment-.* is missing or altered"):
        trim(owner, cold)
    monkeypatch.setattr(segments, "_packed", packed)
    trim(owner, cold)
    assert board.get(written[0].id).id == written[0].id
    assert b"n is 0" in in_segments(cold)
