"""After a trim, a host's files shrink, and nothing that cost time or money is made again."""

import sqlite3
from contextlib import closing
from zlib import crc32

import pytest
from langgraph.checkpoint.base import empty_checkpoint
from support.plug_ins import Interpreter, install_example
from trimming.test_features import embedded, finish, mainly_embedded, trim

from blackboard import Board
from blackboard.features.recall.queries.embedders import Embedded
from blackboard.langgraph import BlackboardSaver, BlackboardStore


class Counting:
    name = "counting"

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        return [each.vector for each in self.embed_words(texts)]

    def embed_words(self, texts):
        self.texts += texts
        for text in texts:
            words = text.casefold().split() or [""]
            vectors = [[(crc32(word.encode()) >> n & 1) - 0.5 for n in range(32)] for word in words]
            yield Embedded([*map(sum, zip(*vectors, strict=True))], words, vectors)


def count(folder, files, sql):
    [file] = folder.rglob(files)
    with closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchone()[0]


@mainly_embedded
@pytest.mark.parametrize(("tasks", "left"), [(1, 14), (12, 12)], ids=["few", "many"])
def test_search_drops_what_went_and_embeds_nothing_again(board, owner, cold, new_host, tasks, left):
    for n in range(12):
        board.observe("zoo", f"Feeding walruses hay-{n} takes {'long ' * n}", entities=[f"pen {n}"])
        if n < tasks:
            finish(board, "Feeding herons")
    board.memory.archive(board.events("zoo")[3])
    models = {each: Counting() for each in (board, new_host("away"))}
    for each, model in models.items():
        each.embed(embedder=model)
    assert any("herons" in hit.text for hit in board.recall("herons"))
    trim(owner, cold)
    (fresh := new_host()).embed(embedder=Counting())

    def found(host):
        queries = "feeding herons", "hay-7", "pen 9", "takes long", "hay-3"
        hits = [host.recall(query, history=True) for query in queries]
        return [[hit.id for hit in each] for each in hits], [*host.entities.list()]

    for each, model in models.items():
        model.texts.clear()
        each.embed(embedder=model)
        assert model.texts == [] and found(each) == found(fresh)
        search = each._session.replica.folder / "search"
        assert count(search, "memories-*.db", "SELECT count(*) FROM memories") == left
        assert count(search, "vectors-*.db", "SELECT max(last) FROM vectors") == left
        words = "SELECT group_concat(hex(signs)) FROM (SELECT * FROM word_vectors ORDER BY number)"
        folders = search, fresh._session.replica.folder / "search"
        assert len({count(folder, "vectors-*.db", words) for folder in folders} - {None}) == 1
        assert count(search, "vectors-*.db", "SELECT count(*) FROM word_vectors") == 12
    otters = board.observe("zoo", "Otters swim")
    assert board.recall("otters")[0].id == otters.id
    board.erase(board.events("zoo")[7], reason="Wrong")
    assert all("hay-7" not in hit.text for hit in board.recall("hay-7"))


@mainly_embedded
def test_langgraph_keeps_all_but_what_it_deleted(board, owner, cold, new_host):
    saver, store = BlackboardSaver(board), BlackboardStore(board)
    for thread in ("kept", "pruned", "deleted"):
        config = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        for step in range(3):
            versions = {"said": saver.get_next_version(None, None)}
            values = {"channel_values": {"said": [thread] * 200}, "channel_versions": versions}
            config = saver.put(config, empty_checkpoint() | values, {"step": step}, versions)
            saver.put_writes(config, [("said", [step])], "node")
            store.put(("users",), thread, {"step": step}, ttl=60)
    saver.prune(["pruned"])
    saver.delete_thread("deleted")
    store.delete(("users",), "deleted")

    def read(host):
        items = BlackboardStore(host).search(("users",), refresh_ttl=False)
        return [*BlackboardSaver(host).list(None)], [each.dict() for each in items]

    before = read(board)
    trim(owner, cold)
    over = "SELECT kind FROM versions WHERE kind GLOB 'graph_*' AND slot IS NULL"
    assert board._session.view().query(over) == []
    assert read(board) == read(new_host()) == before and len(before[0]) == 4
    saver.delete_thread("kept")
    store.put(("users",), "deleted", {"step": 9})
    assert len(read(board)[0]) == 1 and board.verify().problems == []


@embedded
def test_the_store_forgets_the_vectors_of_trimmed_items(board, owner, cold, new_host):
    model, away = Counting(), new_host("away")
    store = BlackboardStore(away, index={"embed": model.embed, "dims": 32})
    for name in ("kept", "gone"):
        store.put(("users",), name, {"text": f"It is {name}"})
    assert len(store.search(("users",), query="it")) == 2
    BlackboardStore(board).delete(("users",), "gone")
    trim(owner, cold)
    model.texts.clear()
    assert [each.key for each in store.search(("users",), query="is")] == ["kept"]
    folder = away._session.replica.folder.with_suffix(".vectors")
    assert count(folder, "*.db", "SELECT count(*) FROM vectors") == 1 and model.texts == ["is"]


@pytest.mark.slow
@embedded
def test_a_plug_ins_records_survive_whoever_trims(board, owner, cold, tmp_path):
    read = "[each.model_dump_json() for each in board.bookmarks.list()]"
    with Interpreter(install_example(tmp_path)) as plugged:
        plugged.join()("board = Board.open(place, agent='owner')", place=board.location)
        for n, trimming in enumerate(
            [
                lambda: trim(owner, cold).moved,
                lambda: plugged("board.trim(board.head() + 1, to=to).moved", to=str(cold)),
            ]
        ):
            plugged(
                "added = board.bookmarks.add(name, url)",
                name=f"b{n}",
                url=f"https://example.com/{n}",
            )
            plugged("board.bookmarks.annotate(added, 'Read it')")
            finish(board)
            finish(board)
            before = plugged(read)
            assert trimming() >= 3
            plugged(
                """
                from pathlib import Path
                from blackboard.kernel.index import host
                host.derived_folder = lambda _: Path(folder)
                board.close()
                board = Board.open(place, agent='owner')
                """,
                folder=str(tmp_path / f"host-{n}"),
            )
            assert plugged(read) == before and len(before) == n + 1
        assert plugged("board.verify().problems") == []


def work_off_tasks(board, rounds):
    last = []
    for n in range(rounds):
        last = [board.tasks.add(f"Task {n}", description="Details. " * 20, depends_on=last)]
        claim = board.tasks.claim_next()
        claim.step("build", lambda: {"ok": True})
        claim.renew()
        claim.done("It works")
    board.tasks.add("The next", depends_on=last)


def converse(board, rounds):
    for n in range(rounds // 10):
        with board.runs.start("Fix the login", branch="main", commit="a" * 40) as run:
            own = run.board
            own.orient()
            claim = own.tasks.claim(own.tasks.add(f"Fix {n}"))
            for turn in range(12):
                own.runs.renew()
                own.reservations.add(f"src/{turn % 3}.py")
                own.turns.record("Go on. " * 20, outcome="Done. " * 60, files=["src/a.py"])
            own.recall("login")
            own.observe("login", f"Finding {n}")
            claim.done("Fixed")


@pytest.mark.slow
@pytest.mark.parametrize("work", [work_off_tasks, converse])
def test_a_board_of_finished_work_falls_under_15_percent(work, tmp_path, cold):
    def size():
        return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())

    with Board.open(folder := tmp_path / "board", agent="owner", create=True) as board:
        work(board, 800)
        board.recall("login")
    before = size()
    with Board.open(folder, agent="owner") as board:
        trim(board, cold)
        board.recall("login")
    assert size() < 0.15 * before
