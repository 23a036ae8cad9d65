"""What is particular to LangGraph through a server. The tests in tests/graphs run there too."""

import random
import sqlite3
import struct
from contextlib import closing
from itertools import cycle

import pytest
from langgraph.checkpoint.conformance.test_utils import generate_checkpoint, generate_config
from langgraph.store.base import PutOp
from support.thin import token_for

from blackboard import Board, Denied, Invalid
from blackboard.features.graphs.verbs import saves, served_batches, threads
from blackboard.features.graphs.verbs.reads import Search
from blackboard.features.graphs.verbs.served_batches import Model
from blackboard.langgraph import BlackboardSaver, BlackboardStore
from blackboard.log import locate
from blackboard.remote.line import Line

U = ("u",)


@pytest.fixture
def client(served):
    opened = []

    def client(**limits):
        opened.append(Board.open(served.url, token=token_for(served, "ann", **limits)))
        return opened[-1]

    yield client
    for board in opened:
        board.close()
    assert not locate.home().exists()


@pytest.fixture
def trips(monkeypatch):
    """Counts the requests that a function makes."""
    made, ask = [], Line.ask
    monkeypatch.setattr(Line, "ask", lambda *args: made.append(1) or ask(*args))

    def trips(work):
        made.clear()
        work()
        return len(made)

    return trips


def embed(texts):
    return [[random.Random(f"{n} {text}").uniform(-1, 1) for n in range(8)] for text in texts]


def indexed(board):
    return BlackboardStore(board, index={"embed": embed, "dims": 8, "fields": ["text"]})


def puts(count):
    return [PutOp(U, str(n), {"text": f"text {n}"}) for n in range(count)]


def save(saver, thread, **values):
    versions = dict.fromkeys(values, 1)
    made = generate_checkpoint(channel_values=values, channel_versions=versions)
    saver.put(generate_config(thread), made, {}, versions)
    return made


def test_a_call_is_one_request_and_a_new_text_one_more(client, trips):
    saver, store = BlackboardSaver(board := client()), indexed(board)
    assert trips(lambda: save(saver, "t", a=[1], b=[2])) == 1
    assert trips(lambda: saver.get_tuple(generate_config("t"))) == 1
    assert trips(lambda: list(saver.list(generate_config("t")))) == 1
    assert trips(lambda: store.batch(puts(20))) == 2
    assert trips(lambda: store.put(U, "again", {"text": "text 1"})) == 1
    assert trips(lambda: store.search(U, query="text 3")) == 1
    assert trips(lambda: store.get(U, "3")) == 1


@pytest.mark.parametrize("limit", [None, 0, 3, 4, 7, 9])
def test_a_long_history_comes_whole_in_several_replies(client, monkeypatch, limit):
    monkeypatch.setattr(threads, "_SENT_AT_ONCE", 3)
    saver = BlackboardSaver(client())
    ids = [save(saver, "t")["id"] for _ in range(7)]
    listed = saver.list(generate_config("t"), limit=limit)
    assert [each.checkpoint["id"] for each in listed] == ids[::-1][:limit]


@pytest.mark.parametrize("size", [1000, pytest.param(7_000_000, marks=pytest.mark.slow)])
def test_a_state_may_be_larger_than_a_request(client, monkeypatch, size):
    if size == 1000:
        monkeypatch.setattr(saves, "SENT_CHARS", 2000)
        monkeypatch.setattr("blackboard.remote.line.MAX_BODY_BYTES", 3500)
    saver = BlackboardSaver(client())
    made = save(saver, "t", **{name: random.Random(name).randbytes(size) for name in "abc"})
    with pytest.raises(Invalid, match="a server takes"):
        save(saver, "t", a=bytes(3 * size))
    assert saver.get(generate_config("t")) == made


def test_a_tokens_limits_hold(client):
    saver, store = BlackboardSaver(board := client()), indexed(board)
    save(saver, "other", a=[1])
    store.batch([*puts(2), PutOp(("v",), "k", {"text": "private"})])
    own, reader = client(topics=["langgraph.t", "langgraph_store.u"]), client(read_only=True)
    saver, store = BlackboardSaver(own), indexed(own)
    made = save(saver, "t", a=[2])
    assert saver.get(generate_config("t")) == made
    for allowed in (store, indexed(reader)):
        assert allowed.search(U, query="text 1")[0].key == "1"
    assert store.list_namespaces(prefix=U) == [U]
    BlackboardStore(board).put(U, "bare", {"text": "It has no vector yet"})
    head = board.head()
    for refused in (
        lambda: saver.get(generate_config("other")),
        lambda: list(saver.list(None)),
        lambda: save(saver, "other"),
        lambda: saver.copy_thread("other", "t"),
        lambda: saver.delete_thread("other"),
        lambda: store.get(("v",), "k"),
        lambda: store.search((), query="private"),
        lambda: store.put(("v",), "k", {}),
        store.list_namespaces,
        store.sweep_ttl,
        lambda: save(BlackboardSaver(reader), "t"),
        lambda: BlackboardSaver(reader).delete_thread("t"),
        lambda: indexed(reader).delete(U, "1"),
        lambda: indexed(reader).search(U, query="text 1"),
    ):
        with pytest.raises(Denied):
            refused()
    assert board.head() == head


def test_a_read_only_token_files_no_model_on_the_server(client, served):
    def models():
        [path] = served.board._session.replica.folder.with_suffix(".vectors").glob("*.db")
        with closing(sqlite3.connect(path)) as file:
            return file.execute("SELECT count(*) FROM models").fetchone()[0]

    assert indexed(client(read_only=True)).search(U, query="text 0") == []
    assert models() == 0
    indexed(client()).batch(puts(1))
    assert models() == 1


def test_a_client_gets_no_texts_by_naming_positions_outside_its_topics(client, served):
    BlackboardStore(served.board).batch([*puts(1), PutOp(("v",), "k", {"text": "private"})])
    own, vector = client(topics=["langgraph_store.u"]), struct.pack("2f", 1, 0)
    search, model = Search(U, {}, "q", 0, 9, False), Model("m", ["text"], vector, {"q": vector})
    everything = [*range(served.board.head() + 2)]
    outcome = served_batches.write(own._session, [search], [], model, {}, everything)
    assert outcome.to_embed == ["text 0"]


def test_a_search_ends_though_each_request_reaches_another_server(
    thin_server, nats_server, tmp_path, monkeypatch
):
    location = f"{nats_server.url}/vectors-{tmp_path.name[-8:]}"
    monkeypatch.setenv("BLACKBOARD_KEYS", str(tmp_path / "keys"))
    with Board.open(location, create=True) as one, thin_server.serving(one) as first:
        monkeypatch.setenv("BLACKBOARD_HOME", str(tmp_path / "second"))
        with Board.open(location) as two, thin_server.serving(two) as second:
            BlackboardStore(one).batch(puts(300))
            secret, _ = first.tokens.add("ann", read_only=False, topics=[])
            turns, request = cycle([first.url, second.url]), Line.request

            def balanced(line, *args):
                line.location = next(turns)
                return request(line, *args)

            monkeypatch.setattr(Line, "request", balanced)
            with Board.open(first.url, token=secret) as board:
                store = indexed(board)
                assert [store.search(U, query=f"text {n}")[0].key for n in (299, 7)] == ["299", "7"]
