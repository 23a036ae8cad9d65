"""Search by meaning, beside LangGraph's own stores, and what it asks of the model."""

import asyncio
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy
import pytest
from langchain_core.embeddings import Embeddings
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from support.thin import host_of
from support.third_kind import embedded_and_thin

from blackboard import Board, Invalid
from blackboard.features.graphs.queries.meanings import BATCH_TEXTS, SAMPLE
from blackboard.kernel.index import rows
from blackboard.langgraph import BlackboardStore
from blackboard.testing import Clock

U = ("u",)
embedded_only = pytest.mark.parametrize("location", ["embedded"], indirect=True)


class Model(Embeddings):
    def __init__(self, salt=""):
        self.salt, self.calls = salt, []

    def embed_query(self, text):
        chance = random.Random(self.salt + text)
        return [chance.uniform(-1, 1) for _ in range(8)]

    def embed_documents(self, texts):
        self.calls.append(texts)
        return [*map(self.embed_query, texts)]

    @property
    def texts(self):
        return sorted(text for call in self.calls for text in call if text != SAMPLE)


def indexed(board, model, fields=("text",)):
    return BlackboardStore(board, index={"embed": model, "dims": 8, "fields": fields})


def puts(count):
    return [PutOp(U, str(n), {"text": f"text {n}", "n": n}) for n in range(count)]


def vector_count(store):
    with closing(sqlite3.connect(store._storage.vectors._path)) as db:
        return db.execute("SELECT count(*) FROM vectors").fetchone()[0]


@pytest.fixture(params=["memory", "sqlite"])
def peer(request):
    if request.param == "memory":
        yield InMemoryStore
        return
    module = pytest.importorskip("langgraph.store.sqlite", reason="It is in the bench extra.")
    if not hasattr(sqlite3.Connection, "enable_load_extension"):
        pytest.skip("This Python cannot load the extension that LangGraph's SQLite store needs.")
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        yield lambda index: module.SqliteStore(db, index={**index, "text_fields": index["fields"]})


@pytest.mark.parametrize("fields", [None, ["text", "parts[*].body", "{a,in.b}"]])
def test_it_ranks_as_langgraph_does(board, peer, fields):
    chance, index = random.Random(str(fields)), {"embed": Model(), "dims": 8, "fields": fields}
    ours, theirs = BlackboardStore(board, index=index), peer(index=index)
    compared = 0
    for step in range(60):
        namespace, key = (chance.choice("ab"), chance.choice("xy")), chance.choice("klm")
        parts = [{"body": f"part {step} {n}"} for n in range(chance.randrange(3))]
        value = {"text": f"t{step}", "parts": parts, "in": {"b": f"é{step}"}, "n": step % 3}
        paths = chance.choice([None, None, False, ["parts[-1].body", "in"]])
        # LangGraph's stores keep an old value's vectors unless the item is deleted first.
        theirs.delete(namespace, key)
        if not isinstance(theirs, InMemoryStore):
            sql = "DELETE FROM store_vectors WHERE prefix = ? AND key = ?"
            theirs.conn.execute(sql, (".".join(namespace), key))
        if chance.random() < 0.15:
            ours.delete(namespace, key)
        else:
            theirs.put(namespace, key, value, paths)
            asyncio.run(ours.aput(namespace, key, value, paths))
        prefix = namespace[: chance.randrange(3)]
        asked = {"query": f"q{step}", "filter": chance.choice([None, {"n": 1}, {"n": {"$gt": 0}}])}
        found, expected = (store.search(prefix, **asked, limit=99) for store in (ours, theirs))
        scored = [item for item in expected if item.score is not None]
        assert [(i.namespace, i.key, i.value, i.score) for i in found[: len(scored)]] == [
            (i.namespace, i.key, i.value, pytest.approx(i.score, abs=1e-5)) for i in scored
        ]
        assert all(item.score is None for item in found[len(scored) :])
        assert len(found) == len(theirs.search(prefix, filter=asked["filter"], limit=99))
        assert asyncio.run(ours.asearch(prefix, **asked, offset=1, limit=2)) == found[1:3]
        compared += len(scored)
    assert compared > 50


@pytest.mark.parametrize("count", [300, pytest.param(50_000, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
def test_each_text_is_embedded_once_and_few_items_are_decoded(board, count, monkeypatch):
    plain, model = BlackboardStore(board), Model()
    plain.batch([*puts(count), PutOp(U, "twin", {"text": "text 7"})])
    store = indexed(board, model)

    async def together():
        return await asyncio.gather(*(store.asearch(U, query="text 7") for _ in range(3)))

    for found in asyncio.run(together()):
        assert [item.key for item in found[:2]] == ["7", "twin"]
    store.put(U, "8", {"text": "text 8", "n": "changed"})
    assert [item.key for item in store.search(U, query="y", filter={"n": 5})] == ["5"]
    assert model.texts == sorted(f"text {n}" for n in range(count))
    assert max(map(len, model.calls)) == BATCH_TEXTS

    decoded, record, later = [], rows.record, Model()
    monkeypatch.setattr(rows, "record", lambda *args: decoded.append(1) or record(*args))
    assert indexed(board, later).search(U, query="text 9")[0].key == "9"
    assert later.texts == []
    assert len(decoded) < 100


@embedded_only
def test_threads_share_the_work_and_a_lost_file_is_made_again(board):
    BlackboardStore(board).batch(puts(20))
    store = indexed(board, model := Model())
    with ThreadPoolExecutor(4) as pool:
        [found, *others] = pool.map(lambda _: store.search(U, query="q"), range(4))
    assert others == [found] * 3
    assert len(model.texts) == 20
    path = store._storage.vectors._path
    store._storage.vectors.close()
    path.write_bytes(b"damaged" * 999)
    assert indexed(board, model).search(U, query="q") == found
    shutil.rmtree(path.parent)
    assert indexed(board, model).search(U, query="q") == found
    assert len(model.texts) == 60


@embedded_and_thin
def test_another_model_or_other_fields_never_get_these_vectors(board):
    indexed(board, Model()).batch(puts(5))
    for store, query in (
        (indexed(board, Model("b")), "text 3"),
        (BlackboardStore(board, index={"embed": Model(), "text_fields": "n"}), "3"),
    ):
        best = store.search(U, query=query)[0]
        assert (best.key, best.score) == ("3", pytest.approx(1))


def test_deleting_or_erasing_removes_only_that_items_vectors(board):
    store = indexed(board, model := Model())
    host = BlackboardStore(host_of(board))
    store.batch(puts(5))
    indexed(board, Model("b")).search(U, query="q")
    vector = numpy.array(model.embed_query("text 0"))
    secret = (vector / numpy.linalg.norm(vector)).astype("float32").tobytes()

    def is_on_disk():
        return any(secret in f.read_bytes() for f in host._storage.vectors._path.parent.iterdir())

    assert store.search(U, query="text 0")[0].key == "0"
    assert is_on_disk()
    board.erase(host._storage.read().get(U, "0").id, reason="Private")
    assert not is_on_disk()
    assert vector_count(host) == 8
    assert len(store.search(U, query="text 0", limit=4)) == 4
    BlackboardStore(board).delete(U, "1")
    assert vector_count(host) == 6
    store.put(U, "2", {"text": "new"})
    assert vector_count(host) == 5
    assert sorted(item.key for item in store.search(U, query="text 0")) == ["2", "3", "4"]
    assert len(model.texts) == 6


@embedded_only
def test_an_item_erased_elsewhere_while_it_is_embedded_leaves_no_vector(board, location):
    BlackboardStore(board).batch(puts(2))
    secret = BlackboardStore(board)._storage.read().get(U, "0").id

    class Overtaken(Model):
        def embed_documents(self, texts):
            if "text 0" in texts:
                with Board.open(location) as other:
                    other.erase(secret, reason="Private")
            return super().embed_documents(texts)

    store = indexed(board, Overtaken())
    assert [item.key for item in store.search(U, query="text 0")] == ["1"]
    assert vector_count(store) == 1


def test_a_sweep_removes_the_vectors_of_what_expired(tmp_path):
    clock = Clock("2030-01-01T00:00:00Z")
    with Board.open(tmp_path / "timed", agent="tester", create=True, clock=clock) as board:
        store = indexed(board, Model())
        store.batch([*puts(2), PutOp(U, "brief", {"text": "brief"}, ttl=1)])
        clock.advance("1m")
        assert [vector_count(store), store.sweep_ttl(), vector_count(store)] == [3, 1, 2]


@embedded_only
def test_a_plain_put_or_get_never_opens_the_vectors(board):
    indexed(board, Model()).batch(puts(2))
    plain = BlackboardStore(board)
    plain.put(U, "0", {"text": "new"})
    assert plain.get(U, "0").value == {"text": "new"}
    assert plain._storage.vectors._database is None


@pytest.mark.parametrize("location", ["jetstream"], indirect=True)
def test_a_second_host_embeds_what_it_lacks(board, tmp_path, monkeypatch):
    first = indexed(board, Model())
    first.batch(puts(3))
    monkeypatch.setenv("BLACKBOARD_HOME", str(tmp_path / "second"))
    with Board.open(board.location, agent="other") as other:
        second = indexed(other, model := Model())
        assert second.search(U, query="q") == first.search(U, query="q")
        first.put(U, "0", {"text": "text 0", "n": "changed"})
        board.erase(first._storage.read().get(U, "1").id, reason="Private")
        assert second.get(U, "1") is None
        assert vector_count(second) == 2
        assert second.search(U, query="q") == first.search(U, query="q")
        assert model.texts == ["text 0", "text 1", "text 2"]


CHURN = """
import sys, blackboard, blackboard.langgraph
with blackboard.Board.open(sys.argv[1], agent="tester") as board:
    index = {"embed": lambda texts: [[1, len(text)] for text in texts], "fields": ["text"]}
    store = blackboard.langgraph.BlackboardStore(board, index=index)
    for n in range(40):
        store.put(("u",), str(n % 3), {"text": f"{sys.argv[2]} {n}"}, ttl=n % 2 * 60)
        assert all(item.score for item in store.search(("u",), query="q"))
        store.sweep_ttl()
    for key in "012":
        store.delete(("u",), key)
"""


@pytest.mark.slow
def test_processes_that_put_search_and_sweep_at_once_leave_no_vectors(board):
    racers = [subprocess.Popen([sys.executable, "-c", CHURN, board.location, n]) for n in "abc"]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert BlackboardStore(board).search(()) == []
    assert vector_count(BlackboardStore(host_of(board))) == 0


@embedded_and_thin
def test_functions_async_functions_and_provider_strings_embed(board, monkeypatch):
    async def embed(texts):
        return Model().embed_documents(texts)

    providers = {"some:model": Model()}
    monkeypatch.setattr("langgraph.store.base.embed._get_init_embeddings", lambda: providers.get)
    BlackboardStore(board).batch(puts(4))
    for model in (embed, Model().embed_documents, "some:model"):
        assert asyncio.run(indexed(board, model).asearch(U, query="text 2"))[0].key == "2"


@embedded_and_thin
def test_a_faulty_model_or_setting_writes_nothing(board):
    for answer in ([], [[1] * 7], [[float("nan")] * 8], [["a"] * 8], None):
        with pytest.raises(Invalid, match="embedder"):
            indexed(board, lambda texts, answer=answer: answer).put(U, "k", {"text": "a"})
    with pytest.raises(ZeroDivisionError):
        indexed(board, lambda texts: 1 / 0).put(U, "k", {"text": "a"})
    assert BlackboardStore(board).search(()) == []
    for index in ({"dims": 8}, {"embed": len, "dims": 0}, {"embed": len, "field": []}, Model()):
        with pytest.raises(Invalid):
            BlackboardStore(board, index=index)
