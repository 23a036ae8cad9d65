"""The search index and the vectors: across erasures, and in the background."""

import os
import random
import sqlite3
import threading
import time
from contextlib import closing
from hashlib import sha256

import pytest
from starlette.testclient import TestClient

from blackboard import Board, MemoryAction, Team
from blackboard.features.memory.model.search_terms import Lexicon, identifiers, terms
from blackboard.features.recall.queries import additions, search_index, upkeep
from blackboard.features.recall.verbs import background
from blackboard.interfaces.http.app import Service
from blackboard.interfaces.mcp.seat import Seat
from blackboard.kernel.index import host
from blackboard.log.database import reading

numpy = pytest.importorskip("numpy")
ALL = ["observation", "decision", "task", "note"]


class Hashing:
    """Gives each last word a direction of its own, whatever comes before an underscore."""

    name = "hashing"

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return [self.vector(text.rpartition(" ")[2].rpartition("_")[2]) for text in texts]

    @staticmethod
    def vector(word):
        seed = int.from_bytes(sha256(word.lower().encode()).digest()[:4])
        return numpy.random.default_rng(seed).choice(numpy.float32([-1, 1]) / 32, 1024)


def on_disk(board):
    files = host.derived_folder(board.location).rglob("*")
    return b"".join(file.read_bytes() for file in files if file.is_file())


def index_file(board):
    return next(host.derived_folder(board.location).rglob("search/*/memories-*.db"), None)


def terms_held(board):
    with reading(index_file(board)) as source, closing(sqlite3.connect(":memory:")) as db:
        source.backup(db)
        for table in ("words", "shelved"):
            db.execute(f"CREATE VIRTUAL TABLE temp.of_{table} USING fts5vocab(main, {table}, row)")
        asked = ["* FROM of_words", "* FROM of_shelved", "* FROM sources", "name FROM mentions"]
        asked += ["subject FROM edges", "json FROM data"]
        return [sorted(db.execute(f"SELECT {each}")) for each in asked]


def lose_index(board):
    for file in index_file(board).parent.glob("memories-*"):
        file.unlink()


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_erasure_takes_one_record_and_leaves_nothing_of_it(board, location, monkeypatch):
    board.observe("a", "Kept apple")
    more = {"data": {"k": "qzdata"}, "source": "qzsource", "relations": ["qzleft needs qzright"]}
    secret = board.observe("a", "Universities hide xcanary pear", **more)
    board.observe("a", "Kept plum")
    board.embed(embedder=(model := Hashing()))
    traces = [Hashing.vector("pear").tobytes()[:256], b"canari", b"qzdata", b"qzsource", b"qzleft"]
    assert [trace for trace in traces if trace not in on_disk(board)] == []
    with Board.open(location) as other:
        other.erase(secret, reason="Leaked")
    assert not any(trace in on_disk(board) for trace in traces)
    monkeypatch.setattr(additions.Additions, "add", None)  # nothing is indexed again
    assert board.embed() == 0
    assert [hit.text for hit in board.recall("x_plum", history=True)] == ["Kept plum"]
    assert board.recall("universities pear", history=True) == []
    assert model.texts[3:] == ["x_plum", "universities pear"]


@pytest.mark.parametrize("seed", range(2))
def test_a_salvaged_index_holds_what_a_new_one_would(tmp_path, seed):
    chance = random.Random(seed)
    words = ["universities", "agreed", "relational", "ERR_CONN_42", "src/a.py", "数据库", "café"]

    def text():
        return f"{' '.join(chance.choices(words, k=3))}. {chance.choice(words)} w{chance.random()}"

    with Board.open(tmp_path / "b", create=True) as board:
        made = [board.observe("a", text(), thread="t", data={"n": n}) for n in range(6)]
        board.memory.apply([MemoryAction(action="archive", memory=each) for each in made[:3]])
        for n in range(2):
            task = board.tasks.add(text())
            made += [task, board.tasks.note(task, text()), board.decide(f"d{n}", text())]
            board.tasks.claim(task).done(text())
        board.embed(embedder=Hashing())
        for each in chance.sample(made, 8):
            board.erase(each.id, reason="Asked")
            if chance.random() < 0.5:
                board.observe("a", text())
                board.embed()
        last = board.observe("a", "The last quince")
        answers = [{hit.id for hit in board.recall(w, kinds=ALL, limit=99)} for w in words]
        assert board.recall("x_quince")[0].why.count("meaning") == 1
        salvaged = terms_held(board)
        lose_index(board)  # the new one has other numbers, so the old vectors must not be used
        assert [{hit.id for hit in board.recall(w, kinds=ALL, limit=99)} for w in words] == answers
        assert terms_held(board) == salvaged
        [hit] = board.recall("x_quince")
        assert (hit.id, "meaning" in hit.why) == (last.id, True)


def rows_held(board):
    board.recall("anything")
    with reading(index_file(board)) as db:
        return db.execute("SELECT * FROM memories").fetchall(), terms_held(board)


def no_thread(thread):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("start", [threading.Thread.start, no_thread])
@pytest.mark.local
def test_indexing_at_once_gives_what_indexing_each_write_does(board, monkeypatch, start):
    chance = random.Random(0)
    options = [("thread", "t"), ("data", {"id": "P-1"}), ("relations", ["a needs b"])]
    for n in range(5):
        for _ in range(6):
            more = dict(chance.sample(options, chance.randrange(3)))
            seen = board.observe("a", chance.choice(["Read a_b.py", "Twice. Or  more"]), **more)
            board.recall("anything")
        task = board.tasks.add(f"Task {n}")
        board.recall("anything")
        if n % 2:
            board.tasks.cancel(task, reason="Not needed")
            board.retract(seen, reason="Wrong")
        else:
            board.tasks.claim(task).done("Finished")
    stepwise = rows_held(board)
    lose_index(board)
    monkeypatch.setattr(search_index, "_HANDOVER_WEIGHT", 700)
    monkeypatch.setattr(threading.Thread, "start", start)
    assert rows_held(board) == stepwise


@pytest.mark.local
def test_a_failure_in_the_second_thread_undoes_the_whole_batch(board, monkeypatch):
    def failing(db):
        move(db)
        if threading.current_thread() is not caller:
            raise MemoryError

    load(board)
    move, caller = additions.move, threading.current_thread()
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(search_index, "_HANDOVER_WEIGHT", 700)
        patch.setattr(additions, "move", failing)
        board.recall("loaded")
    assert indexed(board) == 0
    assert len(board.recall("loaded", limit=200)) == indexed(board) == 100


def test_the_lexicon_reads_a_text_as_a_query_would_be_read():
    chance, lexicon = random.Random(0), Lexicon()
    pieces = [*"aB7é²数 ,:'(*+#_-/", "a.b", "Word", "9" * 60, "x" * 60, "  "]
    for _ in range(3000):
        text = "".join(chance.choices(pieces, k=chance.randrange(9)))
        expected = "".join(f"{term} " for term in terms(text)), "", identifiers(text)
        assert lexicon.read(text) == expected, text


def test_a_damaged_search_file_does_not_hold_up_an_erasure(tmp_path):
    with Board.open(tmp_path / "b", create=True) as board:
        secret, kept = (board.observe("a", text) for text in ("token qzcanary", "token rota"))
        board.recall("token")
        file = index_file(board)
        lose_index(board)
        file.write_bytes(b"qzcanary" * 1000)
        assert board.erase(secret, reason="Leaked").remaining is None
        assert b"qzcanary" not in on_disk(board)
        assert [hit.id for hit in board.recall("token")] == [kept.id]


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(background, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(upkeep, "STEP_CHARS", 5000)


def load(board, count=100):
    board.observe_many([{"topic": "a", "text": f"Loaded w{n}"} for n in range(count)])


def indexed(board):
    if not (file := index_file(board)):
        return 0
    try:
        with reading(file) as db:
            return db.execute("SELECT count(*) FROM memories").fetchone()[0]
    except sqlite3.OperationalError:  # it is being made
        return 0


def keepers():
    return [each for each in threading.enumerate() if each.name == "blackboard-search"]


def test_the_service_indexes_and_embeds_what_others_load(board, location, eager):
    board.observe("a", "First")
    board.embed(embedder=(model := Hashing()))
    before = keepers()
    with TestClient(Service(board).app), Board.open(location) as other:
        load(other)
        wait_until(lambda: "Loaded w99" in model.texts)
    assert (indexed(board), board.embed(), keepers()) == (101, 0, before)


@pytest.mark.local
def test_an_mcp_server_and_a_team_index_but_a_plain_board_does_not(board, location, eager):
    before = keepers()
    load(board)
    board.recall("loaded")
    assert keepers() == before
    seat = Seat(location, "me", None, 300)
    seat.board(writing=False)
    load(board)
    wait_until(lambda: indexed(board) == 200)
    seat.leave()
    team = Team("t")

    @team.agent(on="go")
    def loader(wake):
        load(board)
        wait_until(lambda: indexed(board) == 301)

    board.observe("go", "Now")
    team.run(board, until_idle=True)
    assert (indexed(board), keepers()) == (301, before)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_and_a_close_in_the_middle_of_the_work(tmp_path, eager, caplog):
    board = Board.open(tmp_path / "b", create=True)
    load(board, 1500)
    with background.keeping_current(board):
        wait_until(lambda: indexed(board))
        if not (child := os.fork()):
            try:
                os._exit(int(Board.open(tmp_path / "b").recall("w1499")[0].text != "Loaded w1499"))
            finally:
                os._exit(2)
        board.close()
        assert os.waitpid(child, 0)[1] == 0
    assert caplog.text == ""
