"""Whatever happens to the derived files, the answers stay."""

import math
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import duckdb
import pytest
from support import tables, warm

from blackboard import Board, Unavailable
from blackboard.analytics import catalog as catalogs
from blackboard.analytics import projector

pytestmark = pytest.mark.usefixtures("few_tables")

COUNT = "select count(*) from observations"
SECRET = "Zq7xKw93LmPv"


def fill(board, count):
    board.observe_many({"topic": "a", "text": f"number {n}"} for n in range(count))


def everything(source):
    return [
        source(f"from {name} order by all").fetchall()
        for name in ("events", "observations_history")
    ]


def in_catalog(board):
    with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
        return everything(catalog.execute)


@contextmanager
def child(script, *arguments, cwd=None):
    words = ["-c", tables.IN_A_CHILD + script, *map(str, arguments)]
    pipe = subprocess.PIPE
    with warm.Python(*words, stdin=pipe, stdout=pipe, text=True, cwd=cwd) as process:
        try:
            yield process
        finally:
            process.kill()


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:100]),
    "junk": lambda path: path.write_bytes(b"x" * path.stat().st_size),
    "flipped": flip,
    "deleted": lambda path: path.unlink(),
}


def test_damage_to_segments_or_the_catalog_changes_no_answer(board, folder, no_grace):
    fill(board, 40)
    board.snapshot()
    fill(board, 5)
    expected = in_catalog(board)
    for name, damage in DAMAGE.items():
        for table in ("events", "observations"):
            damage(min(folder.glob(f"*/{table}-*/*.parquet")))
        damage(folder / "catalog.duckdb")
        assert everything(board.sql) == expected, name
        assert in_catalog(board) == expected, name


def test_deleting_all_derived_data_changes_no_answer(board, location, folder, short_tails):
    fill(board, 40)
    expected = in_catalog(board)
    shutil.rmtree(folder.parent)
    assert everything(board.sql) == expected
    shutil.rmtree(folder.parent)
    with Board.open(location) as again:
        assert in_catalog(again) == expected


def test_a_result_outlives_its_files_and_its_board(location):
    with Board.open(location, create=True) as board:
        fill(board, 600)
        result = board.sql("select o.position from range(500), observations o")
        shutil.rmtree(board._session.replica.folder)
    del board
    assert len(result.fetchall()) == 300_000


def test_the_number_of_segments_stays_logarithmic(board, folder, no_grace, monkeypatch):
    monkeypatch.setattr(projector, "TAIL_POSITIONS", 0)
    for count in range(1, 21):
        fill(board, 1)
        assert board.sql(COUNT).fetchone() == (count,)
    board.sql(COUNT)
    assert 1 <= len(list(folder.rglob("*.parquet"))) <= math.log2(board.head()) + 1


HOLDER = """import duckdb, sys
catalog = duckdb.connect(sys.argv[1], read_only=True)
print("open", flush=True)
for query in sys.stdin:
    print(catalog.execute(query).fetchone()[0], flush=True)
"""


def test_a_catalog_held_open_survives_compaction(board, folder, no_grace, tmp_path):
    fill(board, 3)
    first = board.snapshot()
    assert first.position == board.head()
    with child(HOLDER, first.catalog, cwd=tmp_path) as holder:
        assert holder.stdout.readline() == "open\n"
        fill(board, 4)
        with duckdb.connect(board.snapshot().catalog, read_only=True) as own:
            for _ in range(3):
                fill(board, 20)
                assert board.snapshot().catalog == first.catalog
            assert own.execute(COUNT).fetchone() == (7,)
        print(COUNT, file=holder.stdin, flush=True)
        assert holder.stdout.readline() == "3\n"
        assert len(list(folder.glob("*/editions/*"))) == 3
    board.snapshot()
    assert len(list(folder.glob("*/editions/*"))) == 1


def test_an_attached_catalog_works_and_explains_itself(board):
    seen = board.observe("a", "t")
    with duckdb.connect() as analyst:
        analyst.execute(f"attach '{board.snapshot().catalog}' as b (read_only)")
        assert analyst.execute(f"select id from b.observations_at({seen.position})").fetchall() == [
            (seen.id,)
        ]
        comment = "select comment from duckdb_columns() where table_name = ? and column_name = ?"
        found = analyst.execute(comment, ["observations", "text"]).fetchall()
    assert found == [("What was observed",)]


KILLED = """import os, pathlib, signal, sys
from blackboard import Board
left, replace = int(sys.argv[2]), pathlib.Path.replace
def dying(self, target):
    global left
    left -= 1
    if left == 0 or str(target).endswith(".duckdb"):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)
board = Board.open(sys.argv[1])
pathlib.Path.replace = dying
board.snapshot()
"""


def test_a_compactor_killed_before_a_rename_does_no_harm(board, location):
    fill(board, 2)
    path = board.snapshot().catalog
    for round, renames in enumerate((1, 2, 1000), 1):
        fill(board, 30)
        with child(KILLED, location, renames) as compactor:
            assert compactor.wait() == -9
        assert board.sql(COUNT).fetchone() == (2 + 30 * round,)
        with duckdb.connect(path, read_only=True) as catalog:
            assert catalog.execute(COUNT).fetchone() == (2,)
    assert in_catalog(board) == everything(board.sql)


COMPACTOR = """import duckdb, sys
from blackboard import Board
from blackboard.analytics import segments
segments.GRACE_SECONDS = 1
with Board.open(sys.argv[1], agent=sys.argv[2]) as board:
    for _ in range(4):
        board.observe(board.agent, "t")
        with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
            mine = "select count(*) from observations where topic = ?", [board.agent]
            print(board.sql(*mine).fetchone()[0], catalog.execute(*mine).fetchone()[0])
"""


@pytest.mark.local
def test_several_processes_write_query_and_compact_at_once(board, location):
    with child(COMPACTOR, location, "a") as one, child(COMPACTOR, location, "b") as other:
        assert one.stdout.read() == other.stdout.read() == "1 1\n2 2\n3 3\n4 4\n"
    assert board.sql(COUNT).fetchone() == (8,)


@pytest.mark.local
def test_an_older_catalog_never_replaces_a_newer_one(board, location, monkeypatch):
    check, overtaking = catalogs._superseding, []

    def overtaken(folder, catalog):
        position = check(folder, catalog)
        if not overtaking:
            overtaking.append(None)
            other.observe("a", "The second")
            overtaking[0] = pool.submit(other.snapshot)
            wait(overtaking, timeout=1)
        return position

    board.observe("a", "The first")
    with Board.open(location, agent="other") as other, ThreadPoolExecutor() as pool:
        monkeypatch.setattr(catalogs, "_superseding", overtaken)
        board.snapshot()
        with duckdb.connect(overtaking[0].result().catalog, read_only=True) as catalog:
            assert catalog.execute(COUNT).fetchone() == (2,)


def holders_of_the_secret(folder):
    def holds(path):
        if path.suffix != ".parquet":
            return SECRET.encode() in path.read_bytes()
        return SECRET in str(duckdb.read_parquet(str(path)).fetchall())

    return [path for path in folder.rglob("*") if path.is_file() and holds(path)]


def test_erased_text_leaves_every_file_and_the_past(board, folder):
    seen = board.observe("a", SECRET, data={"password": SECRET})
    past = board.at(seen.position)
    board.snapshot()
    assert holders_of_the_secret(folder)
    board.erase(seen, reason="a password")
    assert past.sql("select text, data, erased from observations").fetchall() == [("", "{}", True)]
    assert SECRET not in str(in_catalog(board))
    assert holders_of_the_secret(folder) == []


@pytest.mark.parametrize("verb", ["sql", "snapshot"])
def test_a_projector_overtaken_by_an_erasure_keeps_nothing(
    board, location, folder, monkeypatch, verb
):
    pending = [board.observe("a", SECRET)]
    lines = projector.Projector._lines

    def slow(self, table, after):
        read = list(lines(self, table, after))
        if pending and SECRET in str(read):
            with Board.open(location, agent="tester") as other:
                other.erase(pending.pop(), reason="a password")
        return iter(read)

    monkeypatch.setattr(projector, "TAIL_POSITIONS", 0)
    monkeypatch.setattr(projector.Projector, "_lines", slow)
    answer = board.sql("from observations").fetchall() if verb == "sql" else in_catalog(board)
    assert answer and not pending
    assert SECRET not in str(answer)
    assert holders_of_the_secret(folder) == []


def test_a_folder_that_cannot_be_written_is_reported(board, folder):
    folder.write_text("in the way")
    with pytest.raises(Unavailable, match="Cannot keep the read models"):
        board.snapshot()
