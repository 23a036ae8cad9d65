import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from blackboard import Board, Denied, Invalid, Observation


def rows(board, query, params=None):
    return board.sql(query, params).fetchall()


def test_events_begin_with_the_published_columns(board):
    seen = board.observe("a.b", "hello", data={"n": 1})
    result = board.sql("from events where id = $id", {"id": seen.id})
    names = " ".join(column[0] for column in result.description[:9])
    assert names == "position recorded_at agent type topic id cause depth data"
    assert result.fetchone()[:9] == (
        *(seen.position, seen.recorded_at, "tester", "observation.recorded", "a.b"),
        *(seen.id, None, 0, '{"n":1}'),
    )


@pytest.mark.usefixtures("few_tables")
def test_a_row_is_its_record_in_the_tail_in_a_segment_and_in_the_catalog(board):
    plain = board.observe("a", "only what is needed")
    full = board.observe(
        "事故.Ω",
        'it\'s "עברית" 🧪\n\u2028\\n; drop table x --',
        about="q",
        value=[10**40, -(2**63) - 1, 0.1, 1e300, None, "\U0001f9ea"],
        tags=["x'y", "ж"],
        data={"A": {"a": 2**64}, "a": "", "": []},
        observed_at=datetime(2, 1, 1, tzinfo=UTC),
        valid_for=timedelta(days=36_000, microseconds=1),
        supports=[plain],
    )

    def records(result):
        names = [column[0] for column in result.description]
        found = [dict(zip(names, row, strict=True)) for row in result.fetchall()]
        for row in found:
            for name in ("data", "value", "relations"):
                row[name] = json.loads(row[name] or "null")
        return [Observation(**row) for row in found]

    query = "from observations order by position"
    assert records(board.sql(query)) == [plain, full]
    with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
        assert records(catalog.execute(query)) == [plain, full]
    assert records(board.sql(query)) == [plain, full]


def test_the_largest_values_come_back_whole(board):
    big = "é" * (4 * 2**20 - 8)
    for name in "abc":
        board.state.put(name, big)
        assert rows(board, "select value ->> '$' from state where name = ?", [name]) == [(big,)]


def test_a_value_of_millions_of_parts_fits_in_the_projector(tmp_path):
    with Board.open(tmp_path, create=True) as board:
        board.observe("a", "t", value=[1] * 4_000_000)
        assert rows(board, "select json_array_length(value) from observations") == [(4_000_000,)]


@pytest.mark.parametrize("name", ['it\'s "q"', "[ab]*?", "topic=x", "дом ; --"])
@pytest.mark.usefixtures("few_tables")
def test_a_board_can_lie_in_any_folder(tmp_path, name):
    with Board.open(tmp_path / name / "board", create=True) as board:
        board.observe("a", "here")
        with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
            assert catalog.execute("select topic from observations").fetchall() == [("a",)]
        assert rows(board, "select topic from observations") == [("a",)]


@pytest.mark.usefixtures("few_tables")
def test_sql_agrees_with_the_index_at_every_position(board, short_tails):
    chance = random.Random(7)
    for step in range(18):
        topic = chance.choice("ab")
        if step % 3 == 0:
            standing = next(iter(board.decisions(topic)), None)
            board.decide(topic, f"choice {step}", reason="r", supersedes=standing)
        elif step % 3 == 1:
            board.state.update(topic, lambda n: n + 1, default=0)
        else:
            board.observe_many([{"topic": topic, "text": "t"}] * chance.randint(1, 3))
        if chance.random() < 0.4:
            board.sql("from decisions, state, events limit 0")
    query = """select
        (select coalesce(list(id order by id), []) from decisions{0} where status = 'in_force'),
        (select coalesce(sum(value::int), 0) from state{0}), (select count(*) from events{0})"""
    with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
        for position in range(board.head() + 1):
            past = board.at(position)
            standing = sorted(each.id for each in past.decisions())
            expected = [(standing, sum(each.value for each in past.state.list()), past.head())]
            assert rows(past, query.format("")) == expected
            assert catalog.execute(query.format(f"_at({position})")).fetchall() == expected


def test_the_past_by_time_in_every_spelling(board):
    first = board.observe("a", "first")
    board.observe("a", "second", supersedes=first)
    query = "select text, status from observations_at(?)"
    for when in (first.recorded_at, first.recorded_at.isoformat(), first.position, "3"):
        assert rows(board, query, [when]) == [("first", "current")]
    assert rows(board, query, [first.recorded_at - timedelta(microseconds=1)]) == []
    assert len(rows(board, "from observations_at(date '2999-01-01')")) == 2
    with pytest.raises(Invalid, match="timestamp"):
        board.sql(query, ["soon"])


@pytest.mark.usefixtures("few_tables")
def test_the_past_by_how_long_ago(tmp_path):
    now = [datetime.now(UTC) - timedelta(hours=2)]
    with Board.open(tmp_path / "b", agent="a", create=True, clock=lambda: now[0]) as board:
        board.observe("a", "old")
        now[0] += timedelta(minutes=110)
        board.observe("a", "new")
        counts = {"now": 2, "90s ago": 2, "1h ago": 1, " 1H 30m AGO": 1, "1.5 hours ago": 1}
        for when, count in (counts | {"1h30m ago": 1, "1w ago": 0}).items():
            assert len(rows(board, "from observations_at(?)", [when])) == count, when
        with duckdb.connect(board.snapshot().catalog, read_only=True) as catalog:
            assert catalog.sql("select text from observations_at('1h ago')").fetchall() == [
                ("old",)
            ]
        with pytest.raises(Invalid):
            board.sql("from observations_at('long ago')")


@pytest.mark.usefixtures("few_tables")
@pytest.mark.local
def test_listings_leave_out_the_working_tables(board):
    board.observe("a", "in the tail")
    for query in ("show tables", "SHOW ALL TABLES;"):
        result = board.sql(query)
        column = [each[0] for each in result.description].index("name")
        names = [row[column] for row in result.fetchall()]
        assert "observations" in names
        assert not [name for name in names if name.startswith("_")]


@pytest.mark.usefixtures("few_tables")
def test_a_past_board_shows_nothing_later_under_any_name(board):
    first = board.decide("fix", "index", reason="r")
    second = board.decide("fix", "fail over", reason="r", supersedes=first)
    board.snapshot()
    history = "select status, valid_from, valid_to from decisions_history order by position, 2"
    assert rows(board, history) == [
        ("in_force", first.position, second.position),
        ("superseded", second.position, None),
        ("in_force", second.position, None),
    ]
    past = board.at(first.position)
    assert rows(past, history) == [("in_force", first.position, None)]
    assert rows(past, "select choice, status from decisions_at(999)") == [("index", "in_force")]
    assert rows(past, "select max(position) from events_at('2999-01-01')") == [(first.position,)]
    with pytest.raises(Denied):
        past.snapshot()


def test_a_query_prepares_only_what_it_mentions(board, folder, short_tails):
    board.observe_many([{"topic": "a", "text": "t"}] * 10)
    assert rows(board, 'select count(*) from "Observations"') == [(10,)]
    assert {path.parent.name.split("-")[0] for path in folder.rglob("*.parquet")} == {
        "observations"
    }


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("selec 1", "syntax error"),
        ("from nowhere", "nowhere"),
        ("from Observation", 'exist!\nDid you mean "observations"\\?\n\nLINE 1'),
        ("from decision_at(3)", 'Did you mean "decisions_at"'),
        ("select 1,\n nothing from events", "LINE 2:"),
        ("select ?", "(?i)parameter"),
        ("select 1; select 2", "2 statements"),
        ("-- nothing", "0 statements"),
        ("delete from events", "only reads"),
        ("create table kept as from events", "only reads"),
        ("select if(i = 900000, error('late'), i) from range(1000000) t(i)", "late"),
    ],
)
def test_a_bad_query_is_invalid_with_a_hint(tmp_path, query, said):
    with Board.open(tmp_path, create=True) as board, pytest.raises(Invalid, match=said) as caught:
        board.sql(query)
    assert caught.value.hint


@pytest.mark.usefixtures("few_tables")
@pytest.mark.local
def test_results_keep_their_names_and_order(board):
    result = board.sql('select 1 a, 2 a, count(*), 3 "x""y" from events; -- done')
    assert [column[0] for column in result.description] == ["a", "a", "count_star()", 'x"y']
    ordered = rows(board, "from range(300000) order by 1 desc")
    assert ordered == [(n,) for n in reversed(range(300_000))]
    for query in ("describe events", "explain from events", "summarize events", "show tables"):
        assert rows(board, query)
    assert rows(board, "pivot (select type from events limit 1) on type") == [(1,)]


@pytest.mark.local
def test_extensions_are_never_fetched(board):
    settings = "select value from duckdb_settings() where name like 'auto%_known_extensions'"
    assert rows(board, settings) == [("false",), ("false",)]


def test_threads_query_while_they_write(board, short_tails, no_grace):
    def work(topic):
        results = []
        for _ in range(6):
            board.observe(topic, "t")
            results.append(board.sql("select count(*) from observations where topic = ?", [topic]))
        return [result.fetchone()[0] for result in results]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, "abc")) == [[1, 2, 3, 4, 5, 6]] * 3


def test_every_table_and_column_has_a_meaning(board):
    tables = {table.name: table for table in board.tables()}
    assert {"events", "observations", "decisions", "state", "topic_schemas"} <= set(tables)
    for table in tables.values():
        assert table.description and table.columns and table.problem is None
        assert all(column.description for column in table.columns), table.name
    columns = {column.name: column for column in tables["observations"].columns}
    types = [columns[name].type for name in ("recorded_at", "tags", "data", "valid_for")]
    assert types == ["TIMESTAMP WITH TIME ZONE", "VARCHAR[]", "JSON", "INTERVAL"]


def test_writing_does_not_load_duckdb(tmp_path):
    script = """import sys, blackboard, blackboard.projections
blackboard.Board.open(sys.argv[1], create=True).observe("a", "t")
print("duckdb" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"False"
