"""`blackboard sql`: where a query comes from, and where its answer goes."""

import csv
import io
import json
from pathlib import Path

import duckdb
import pytest


@pytest.fixture(autouse=True, params=["embedded", pytest.param("thin", marks=pytest.mark.thin)])
def kind(request, cli, folder, monkeypatch):
    if request.param == "thin":
        monkeypatch.setenv("BLACKBOARD", request.getfixturevalue("served_location"))
        assert cli("init").status == 0


def test_csv_cells_that_would_run_stay_text(cli):
    risky = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1"]
    safe = ["-5", "a=b", 'say "é",\nthen', ""]
    query = 'select unnest(?) as "=head", -1.5 as n, -2e-9::double as tiny'
    out = cli("sql", query, "--params", json.dumps([risky + safe]), "--format", "csv").out
    header, *rows = csv.reader(io.StringIO(out, newline=""))
    assert header == ["'=head", "n", "tiny"]
    assert rows == [[text, "-1.5", "-2e-09"] for text in [f"'{each}" for each in risky] + safe]


def test_a_file_takes_its_format_from_its_name(cli):
    query = "select range a, 2 a, (1::hugeint << 70) + 1 big from range(5000)"
    for name in ("out.parquet", "out.CSV", "out.json"):
        assert cli("sql", query, "--output", name, "--limit", 4000) == (0, "", "")
    stored = duckdb.read_parquet("out.parquet")
    assert stored.columns == ["a", "a_1", "big"]
    assert stored.fetchall() == [(n, 2, 2**70 + 1) for n in range(4000)]
    assert len(Path("out.CSV").read_text().splitlines()) == 4001
    assert len(json.loads(Path("out.json").read_text())["items"]) == 4000


def test_a_late_failure_leaves_the_old_file_and_prints_nothing(cli, folder):
    query = "select if(range = 4999, '[' || repeat('9', 5000) || ']', '1')::json from range(5000)"
    Path("out.csv").write_text("old")
    assert cli("sql", query, "--output", "out.csv").status != 0
    assert cli("sql", query, "--format", "csv").out == ""
    assert {path.name: path.read_text() for path in folder.glob("*.*")} == {"out.csv": "old"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_query_as_windows_saves_it(cli, encoding):
    raw = "-- Größe\r\nselect 'é' as a;\r\n".encode(encoding)
    Path("q.sql").write_bytes(raw)
    assert cli("sql", "--file", "q.sql").out == cli("sql", stdin=raw).out == "a\né\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["q.sql"], "--file q.sql"),
        (["--file", "q.sql"], "There is no file"),
        (["select 1", "--file", "q.sql"], "one query"),
        (["select 1", "--output", "a.xlsx"], "--format"),
        (["select 1", "--output", "no/a.csv"], "Cannot write"),
        (["explain select 1", "--output", "a.parquet"], "SELECT"),
        (["select 1", "--catalog"], "no query"),
        (["--tables", "nothing"], "no table"),
    ],
)
def test_mistakes_are_explained(cli, words, said):
    outcome = cli("sql", *words)
    assert outcome.status != 0 and said in outcome.err


def test_a_misuse_names_the_flag_and_the_help_that_bear_on_it(cli):
    assert "`blackboard sql --help`" in cli("sql", "select 1", "--output", "out.xlsx").err
    assert "--at must be a position" in cli("sql", "select 1", "--at", "yesterday").err


@pytest.mark.usefixtures("few_tables")
@pytest.mark.local
def test_own_read_models_are_listed_and_in_the_catalog(cli, folder):
    (folder / "models").mkdir()
    (folder / "models" / "one.sql").write_text("-- Just one.\n-- n: The number\nselect 1 as n")
    listed = cli("sql", "--tables", "one", "--projections", "models").out.splitlines()
    assert listed[1:] == ["one\t\t\tJust one.", "one\tn\tINTEGER\tThe number"]
    path = cli("sql", "--catalog", "--projections", "models").out.strip()
    with duckdb.connect(path, read_only=True) as catalog:
        said = catalog.execute("select comment from duckdb_columns() where table_name = 'one'")
        assert said.fetchall() == [("The number",)]
    assert cli("sql", "from one").status != 0
