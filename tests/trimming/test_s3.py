"""Cold storage in S3, against a real server. That takes twenty seconds to accept a first write."""

import sys
import traceback
import uuid

import pytest
from support import s3
from support.servers import free_port

from blackboard import Invalid, Unavailable
from blackboard.kernel.index.trimming import whole
from blackboard.log.cold.stores import open_store
from blackboard.operations.compaction import compact_unasked

pytestmark = pytest.mark.usefixtures("few_tables")
embedded = pytest.mark.parametrize("location", ["embedded"], indirect=True)
HISTORY = "select value ->> '$' from state_history order by valid_from"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    pytest.importorskip("obstore")
    with s3.serving(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def cold(endpoint, monkeypatch):
    s3.configure(monkeypatch, endpoint)
    return f"s3://{s3.BUCKET}/boards/{uuid.uuid4().hex}"


@pytest.fixture
def nowhere(monkeypatch):
    return lambda: s3.configure(monkeypatch, f"http://127.0.0.1:{free_port()}")


def put(board):
    return [board.state.put("n", f"value {n}", expect=n) for n in range(3)]


def cached(board):
    return [*board._session.replica.folder.rglob("table-*.parquet")]


@pytest.mark.slow
def test_history_goes_to_a_bucket_and_is_reached_there(board, owner, cold, new_host, tmp_path):
    values = put(board)
    before = board.sql(HISTORY).fetchall()
    assert owner.trim(board.head() + 1, to=f"{cold}/").to == cold
    host = new_host()
    assert host.sql(HISTORY).fetchall() == before == [*map(tuple, host.query(HISTORY).rows)]
    assert host.at(values[0].position).state.get("n") == values[0] and host.verify().ok
    assert board.erase(values[0].id, reason="Secret").remaining is None
    assert host.sql(HISTORY).fetchall() == [(None,), *before[1:]]
    board.export(tmp_path / "export")
    kept = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert not any(secret.encode() in kept for secret in s3.WRITER.values())


@pytest.mark.slow
@embedded
def test_a_host_fetches_only_what_it_is_asked_about(board, owner, cold, monkeypatch, nowhere):
    put(board)
    owner.trim(board.head() + 1, to=cold)
    monkeypatch.setattr(whole, "of", None)
    compact_unasked(board._session)
    assert not cached(board)
    assert len(board.sql(HISTORY).fetchall()) == 3
    assert [file.name.split("-")[1] for file in cached(board)] == ["state"]
    owner.trim(board.head() + 1, to=cold)
    assert board.head() and not cached(board)
    nowhere()
    compact_unasked(board._session)
    with pytest.raises(Unavailable, match=r"cold storage.*does not answer"):
        board.sql(HISTORY)


@pytest.mark.slow
@embedded
def test_keys_that_only_read_are_enough_to_ask(board, owner, cold, endpoint, monkeypatch):
    put(board)
    owner.trim(board.head() + 1, to=cold)
    store = open_store(cold, board._session.replica.log.instance)
    [name] = store.names("table-state-")
    store.delete(name)
    s3.configure(monkeypatch, endpoint, s3.READER)
    assert len(board.sql(HISTORY).fetchall()) == 3 and not store.names("table-state-")
    with pytest.raises(Unavailable, match="refused the keys"):
        owner.trim(board.head() + 1, to=cold)


@pytest.mark.slow
@embedded
def test_history_moves_between_a_folder_and_a_bucket(board, owner, cold, tmp_path, nowhere):
    put(board)
    for to in (tmp_path / "first", cold, tmp_path / "last"):
        owner.trim(board.head() + 1, to=to)
    nowhere()
    (tmp_path / "first").rename(tmp_path / "gone")
    assert len(board.sql(HISTORY).fetchall()) == 3 and board.verify().ok


@pytest.mark.slow
@embedded
def test_a_wrong_setting_is_named_and_no_key_is_shown(board, owner, cold, endpoint, monkeypatch):
    put(board)
    head = board.head()
    for to, server, keys, said in [
        ("s3://absent/boards", endpoint, {}, "no such bucket"),
        (cold, endpoint, {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "refused the keys"),
        (cold, endpoint, {"AWS_ACCESS_KEY_ID": "hunter2"}, "refused the keys"),
        (cold, f"http://127.0.0.1:{free_port()}", {}, "does not answer"),
        (cold, endpoint.replace("//", "//me:hunter2@"), {}, "not a plain address"),
    ]:
        s3.configure(monkeypatch, server, s3.WRITER | keys)
        with pytest.raises((Unavailable, Invalid), match=said) as raised:
            owner.trim(head + 1, to=to)
        assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert board.head() == head


@embedded
def test_a_bad_address_or_a_missing_library_changes_nothing(board, owner, monkeypatch, nowhere):
    nowhere()
    put(board)
    head = board.head()
    for to in ("me:hunter2@archive/a", "me:hun/ter2@archive", "archive?key=hunter2"):
        with pytest.raises(Invalid, match="cannot hold keys") as raised:
            owner.trim(head + 1, to=f"s3://{to}")
        assert "ter2" not in str(raised.value)
    for to in ("s3://", "s3:archive", "s3://archive/../a", "s3://archive//a", "s3://127.0.0.1:9/a"):
        with pytest.raises(Invalid, match="not the address of a bucket"):
            owner.trim(head + 1, to=to)
    monkeypatch.delitem(sys.modules, "blackboard.log.cold.s3", raising=False)
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(Invalid, match="pip install 'obstore>="):
        owner.trim(head + 1, to="s3://archive")
    assert board.head() == head


@embedded
def test_a_server_that_does_not_answer_changes_nothing(board, owner, nowhere):
    pytest.importorskip("obstore")
    nowhere()
    head = board.head()
    with pytest.raises(Unavailable, match="does not answer"):
        owner.trim(head + 1, to="s3://archive")
    assert board.head() == head
