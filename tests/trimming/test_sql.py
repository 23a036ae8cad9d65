"""SQL gives the answers that it gave before a trim, or says that cold storage is out of reach."""

import random
import shutil

import duckdb
import pytest
from promises import golden
from promises.story import KEEPER
from trimming.working import Crew

from blackboard import Board, Invalid, Unavailable
from blackboard.analytics import cold_tables, definitions, projector
from blackboard.kernel.index.trimming import whole
from blackboard.log.cold import stores
from blackboard.operations.compaction import compact_unasked
from blackboard.operations.trimming import archive, verbs

MODELS = {
    "puts.table.sql": "select position, details ->> 'value' as value from events"
    " where type like 'state.%'",
    "tally.py": """
from pydantic import BaseModel
from blackboard.projections import fold

class Tally(BaseModel):
    name: str
    seen: list[str] = []
    large: dict[str, int] = {"n": 2**70}

@fold(Tally, key="name", types="state.*")
def tally(rows, event):
    row = rows.get(name := event.details["name"]) or Tally(name=name)
    row.seen.append(str(event.details.get("value")))
    row.large["n"] += 1
    rows.delete(name) if len(row.seen) == 4 else rows.put(row)
""",
}
NAMES = ("events", "state", "state_history", "state_at(5)", "puts", "tally", "tally_history")
embedded = pytest.mark.parametrize("location", ["embedded"], indirect=True)


@pytest.fixture
def models(tmp_path, monkeypatch, few_tables):
    (folder := tmp_path / "models").mkdir()
    for name, text in MODELS.items():
        (folder / name).write_text(text)
    monkeypatch.setenv("BLACKBOARD_PROJECTIONS", str(folder))
    return folder


@pytest.fixture
def cold(tmp_path):
    return tmp_path / "cold [1]'s"


@pytest.fixture
def replays(monkeypatch):
    calls, of = [], whole.of
    monkeypatch.setattr(whole, "of", lambda replica: calls.append(1) or of(replica))
    return calls


def put(board, times=5, name="n"):
    first = next((each.version for each in board.state.list() if each.name == name), 0)
    return [board.state.put(name, f"{name}={n}", expect=n) for n in range(first, first + times)]


def trim(owner, cold):
    return owner.trim(owner.head() + 1, to=cold)


def answers(board, names=NAMES):
    union = " union all ".join(f"select '{name}', to_json(t)::text from {name} t" for name in names)
    return board.sql(f"{union} order by all").fetchall()


def untrimmed(board, tmp_path, names=NAMES):
    """The answers of a copy, which has the whole history in its log."""
    board.export(file := tmp_path / f"export-{board.head()}")
    with Board.from_export(file, tmp_path / f"copy-{board.head()}", agent="tester") as copy:
        return answers(copy, names)


def files(cold, table="*"):
    return sorted(cold.rglob(f"table-{table}-*.parquet"))


def in_parquet(cold):
    rows = (duckdb.read_parquet(str(file).replace("[", "[[]")) for file in files(cold))
    return repr([each.fetchall() for each in rows])


def test_every_host_answers_as_before_with_no_replay(
    models, board, owner, cold, new_host, replays, tmp_path
):
    values = put(board, 7)
    answers(board)
    owner.trim(values[5].position, to=cold)
    put(board, 2)
    assert trim(owner, cold).notes == []
    put(board, 2)
    here, fresh = answers(board), new_host()
    assert answers(fresh) == here
    counting = "select count(*) from state_history"
    assert fresh.query(counting).rows == [[11]]
    with duckdb.connect(fresh.snapshot().catalog, read_only=True) as catalog:
        assert answers(catalog) == here
    assert not replays and not files(fresh._session.replica.folder)
    assert here == untrimmed(board, tmp_path)


@embedded
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_every_stock_table_and_view_answers_as_if_untrimmed(
    board, owner, cold, new_host, tmp_path, seed
):
    crew = Crew(board, seed)
    for behind in (40, 10):
        crew.work(50)
        assert owner.trim(board.head() - behind, to=cold).moved
    crew.work(30)
    names = [f"{each.name}_at({board.head()})" for each in board.tables()]
    names += [f"{each}_history" for each in ("runs", "tasks", "reservations", "messages")]
    assert answers(new_host(), names) == untrimmed(board, tmp_path, names)


@embedded
@pytest.mark.slow
@pytest.mark.parametrize("name", golden.names())
def test_a_released_board_answers_as_before(name, location, tmp_path, cold, replays):
    shutil.copytree(golden.FOLDER / name / "board", location)
    with Board.open(location, agent=KEEPER) as owner:
        names = [f"{each.name}_at({owner.head()})" for each in owner.tables()]
        before = answers(owner, names)
        for through in (owner.head() // 2, owner.head() + 1):
            assert not any("cold storage" in each for each in owner.trim(through, to=cold).notes)
            assert answers(owner, names) == before and not replays


def talk(board, run, turns=1):
    with Board.open(board.location, agent="tester", run=run) as talker:
        talker.runs.start("Talk", name=run)
        for n in range(turns):
            talker.turns.record(f"Step {board.head()}", outcome="Done")
            task = talker.tasks.add(f"Job {n}")
            talker.tasks.claim(task.id)
            talker.tasks.done(task.id, "Done")


@embedded
def test_a_summary_of_a_run_counts_what_was_trimmed(board, owner, cold, replays, tmp_path):
    for run in ("resumed", "ends late", "goes on", "last"):
        talk(board, run, 6)
    board.runs.end("resumed")
    middle = board.head()
    for run in ("ends late", "last"):
        board.runs.end(run)
    owner.trim(middle + 1, to=cold)
    board.runs.end("goes on")
    assert "Job 0" in repr(before := answers(board, ["runs_history"])) and not replays
    assert before == untrimmed(board, tmp_path, ["runs_history"])
    talk(board, "resumed")
    board.runs.end("resumed")
    assert board.sql("select summary[:7] from runs where name = 'resumed'").fetchone() == (
        "7 turns",
    )
    assert answers(board, ["runs_history"]) == untrimmed(board, tmp_path, ["runs_history"])


@embedded
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_trims_erasures_and_losses(
    models, board, owner, cold, tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(projector, "TAIL_POSITIONS", 3)
    monkeypatch.setattr(projector, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(cold_tables, "SMALL_BYTES", 0)
    monkeypatch.setattr(cold_tables, "FULL_BYTES", 9000)
    chance, values = random.Random(seed), []
    for _ in range(4):
        values += put(board, chance.randint(3, 7), chance.choice("ab"))
        owner.trim(board.head() - chance.randint(0, 3), to=cold)
        if chance.random() < 0.5:
            board.erase(values.pop(chance.randrange(len(values))).id, reason="Secret")
        chance.choice(files(cold)).unlink()
        if chance.random() < 0.5:
            answers(board)
    assert answers(board) == untrimmed(board, tmp_path)


@embedded
def test_it_says_so_when_cold_storage_is_away(models, board, owner, cold, tmp_path, replays):
    put(board)
    trim(owner, cold)
    before = answers(board)
    cold.rename(tmp_path / "unmounted")
    for ask in (lambda: answers(board), lambda: board.query("from state"), board.snapshot):
        with pytest.raises(Unavailable, match="cold storage"):
            ask()
    assert board.sql("select 1").fetchall() == [(1,)] and len(board.tables()) == 7
    assert ("tally",) in board.sql("show tables").fetchall()
    with pytest.raises(Invalid, match="Write the name state out"):
        board.sql("select count(*), 'show' from query_table('sta' || 'te')")
    compact_unasked(board._session)
    (tmp_path / "unmounted").rename(cold)
    assert answers(board) == before and not replays


@embedded
def test_tables_that_no_trim_thins_need_no_cold_storage(board, owner, cold, new_host, tmp_path):
    crew, names = Crew(board, 0), ["observations_history", "decisions_history", "erasures"]
    names += ["lessons_history", "results", "retractions", "memory_changes", "observations_at(30)"]
    seen = [board.observe("a", text) for text in ("Secret", "Wrong", "Sound")]
    board.decide("a", "Go on", reason="It is sound", because=seen[1:])
    crew.work(25)
    board.retract(seen[1].id, reason="Mistaken")
    board.erase(seen[0].id, reason="Private")
    assert trim(owner, cold).moved
    board.retract(seen[2].id, reason="Outdated")
    expected = untrimmed(board, tmp_path, names)
    cold.rename(tmp_path / "unmounted")
    assert answers(board, names) == answers(new_host(), names) == expected
    assert board.query("select count(*) from observations where topic = 'a'").rows[0][0] >= 1
    with pytest.raises(Unavailable, match="cold storage"):
        board.sql("from observations, events")


@embedded
def test_the_background_renews_the_catalog_only_from_files_at_hand(
    models, board, owner, cold, replays
):
    put(board)
    catalog = board._session.replica.folder / "analytics" / "catalog.duckdb"
    trim(owner, cold)
    compact_unasked(board._session)
    with duckdb.connect(catalog, read_only=True) as client:
        assert answers(client) == answers(board)
    trim(owner, cold)
    files(cold, "state")[0].unlink()
    compact_unasked(board._session)
    assert not catalog.exists() and not replays


@embedded
@pytest.mark.parametrize("may_write", [True, False])
def test_a_damaged_file_is_made_again(
    models, board, owner, cold, new_host, replays, monkeypatch, may_write
):
    def refuse(*args):
        raise stores.unreachable("there", "it is read-only.")

    put(board)
    trim(owner, cold)
    before = answers(board)
    for file in files(cold):
        data = file.read_bytes()
        file.unlink()
        file.write_bytes(data.replace(b"n=1", b"n=9")[:-1] + b"?")
    if not may_write:
        monkeypatch.setattr(stores._Folder, "put", refuse)
        monkeypatch.setattr(stores._Folder, "delete", refuse)
    assert answers(board) == before and replays
    replays.clear()
    assert answers(new_host() if may_write else board) == before and not replays
    assert bool(files(board._session.replica.folder)) != may_write


@embedded
def test_only_a_changed_definition_is_replayed(
    models, board, owner, cold, new_host, replays, monkeypatch
):
    put(board)
    trim(owner, cold)
    before = answers(board)
    monkeypatch.setattr(definitions, "revision", lambda: "another release")
    assert answers(new_host()) == before and not replays
    (models / "puts.table.sql").write_text("select position from events")
    changed = new_host("changed", agent="owner")
    assert changed.sql("select count(*) from puts").fetchone() == (board.head(),) and replays
    trim(changed, cold)
    assert len(files(cold, "puts")) == 1


@embedded
def test_a_broken_table_holds_up_no_trim(models, board, owner, cold):
    (models / "tally.py").write_text(MODELS["tally.py"].replace("+= 1", "/= 0"))
    put(board)
    [note] = trim(owner, cold).notes
    assert "tally" in note and "ZeroDivisionError" in note
    assert board.sql("select count(*) from state_history").fetchone() == (5,)


def test_an_erasure_reaches_the_parquet(models, board, owner, cold, location, tmp_path):
    values = put(board)
    done = trim(owner, cold)
    assert "n=0" in in_parquet(cold) and "n=0" in repr(answers(board))
    assert board.erase(values[0].id, reason="Secret").remaining is None
    assert "n=0" not in in_parquet(cold) and "n=1" in in_parquet(cold)
    with Board.open(location, agent="guest", keys=tmp_path / "keys") as guest:
        assert "`trim` again" in guest.erase(values[1].id, reason="Secret").remaining
    assert "n=1" not in repr(answers(board, ["state_history", "tally_history"]))
    owner.trim(done.through, to=cold)
    assert "n=1" not in in_parquet(cold) and answers(board) == untrimmed(board, tmp_path)


@embedded
def test_an_erasure_during_a_trim_reaches_the_parquet(models, board, owner, cold, monkeypatch):
    secret, plan = put(board)[0], verbs.Plan
    monkeypatch.setattr(
        verbs, "Plan", lambda *args: board.erase(secret.id, reason="Secret") and plan(*args)
    )
    trim(owner, cold)
    assert "n=0" not in in_parquet(cold) + repr(answers(board))


@embedded
def test_an_erasure_reaches_what_a_stopped_trim_stored(models, board, owner, cold, monkeypatch):
    secret = put(board)[0]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(archive, "archive", lambda *args: 1 / 0)
        trim(owner, cold)
    assert board.erase(secret.id, reason="Secret").remaining is None
    assert "n=0" not in in_parquet(cold) and "n=1" in in_parquet(cold)


@embedded
def test_erasing_something_recent_spares_the_old_files(models, board, owner, cold, replays):
    put(board, 20)
    trim(owner, cold)
    board.erase(put(board, 3)[0].id, reason="Secret")
    for _ in range(2):
        assert board.sql("select count(*) from state_history").fetchone() == (23,)
        trim(owner, cold)
    assert not replays


@embedded
def test_files_stay_few_and_any_duckdb_reads_them(few_tables, board, owner, tmp_path, monkeypatch):
    monkeypatch.setattr(cold_tables, "SMALL_BYTES", 0)
    put(board, 100)
    trim(owner, cold := tmp_path / "plain")
    [first] = files(cold, "events")
    for _ in range(7):
        put(board, 2)
        done = trim(owner, cold)
    assert first in files(cold, "events") and len(files(cold, "events")) <= 4
    assert len([*cold.rglob("table-decisions-*")]) == 1
    found = duckdb.sql(f"select position from '{cold}/*/table-events-*.parquet' order by 1")
    assert found.fetchall() == [(n + 1,) for n in range(done.through)]


@embedded
def test_another_destination_takes_the_files_over(models, board, owner, cold, tmp_path, replays):
    put(board)
    trim(owner, cold)
    before = answers(board, NAMES[1:])
    trim(owner, tmp_path / "colder")
    shutil.rmtree(cold)
    assert answers(board, NAMES[1:]) == before and not replays


@embedded
@pytest.mark.parametrize("step", [(verbs, "Plan"), (archive, "archive")], ids=["early", "late"])
def test_a_trim_that_stopped_changes_no_answer(
    models, board, owner, cold, monkeypatch, replays, step
):
    put(board)
    trim(owner, cold)
    values = put(board)
    before = answers(board, NAMES[1:])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(*step, lambda *args: 1 / 0)
        trim(owner, cold)
    assert answers(board, NAMES[1:]) == before
    owner.trim(values[2].position, to=cold)
    assert answers(board, NAMES[1:]) == before and not replays


@embedded
def test_a_query_that_a_trim_overtakes_is_run_again(
    models, board, owner, cold, new_host, monkeypatch
):
    put(board)
    lines, asker = projector.Projector._lines, new_host()

    def late(*args):
        monkeypatch.setattr(projector.Projector, "_lines", lines)
        trim(owner, cold)
        asker.head()
        return lines(*args)

    monkeypatch.setattr(projector.Projector, "_lines", late)
    assert asker.sql("select count(*) from state_history").fetchone() == (5,)
