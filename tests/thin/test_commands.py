"""The command line with a server's address: each command works, or says where to run it."""

import json
import re
import shlex

import click
import duckdb
import pytest
from support import git
from support.commands import every_command
from support.thin import token_for

from blackboard.interfaces.cli import main
from blackboard.log import locate

NEEDS_THE_HOST = """compact; copy; demo; embed; export; fork; import; mirror; rebuild; replay;
    serve; snapshot; tokens add; tokens list; tokens revoke; trim; turns prune; turns rewind;
    ui; webhooks deliver"""
FILES = {
    "findings.csv": "topic,text\nincident.db,Slow\n",
    "drawers.toml": '[database]\npaths = ["migrations"]\n',
    "issues.jsonl": '{"id": "a", "title": "Index it"}\n',
    "conversation.jsonl": '{"type": "user", "message": {"content": "Fix it"}}\n',
    "CLAUDE.md": "- Run the tests first\n",
}


@pytest.fixture
def cli(served, tmp_path, monkeypatch, run):
    """Runs a command in a checkout of the client's, with a token for ann."""
    monkeypatch.chdir(git.repository(tmp_path / "client"))
    monkeypatch.setenv("BLACKBOARD_TOKEN", token_for(served, "ann", "owner"))
    return lambda *words: run(served.url, *words)


@pytest.fixture
def files(cli, tmp_path):
    for name, text in FILES.items():
        (tmp_path / "client" / name).write_text(text)


def first_example(path, capsys):
    main([*path, "--help"])
    line = capsys.readouterr().out.partition("\nExample:\n")[2].splitlines()[0]
    words = shlex.split(re.search(r"blackboard (.*?)(\)\"| [|>] .*)?$", line)[1])
    return [{"$KEY": "ab" * 32, "$NEW_KEY": "cd" * 32}.get(word, word) for word in words]


@pytest.mark.slow
def test_every_command_works_or_says_where_to_run_it(
    cli, files, served, tmp_path, capsys, monkeypatch
):
    waits = re.compile(r"^(completion|hook|mcp|nats|run|setup|watch) |--wait|^diff 120")
    refused, failed, before = set(), {}, set(tmp_path.glob("client/*"))
    served.board.state.put("release", 0)
    for path, command in every_command().items():
        if not isinstance(command, click.Group):
            words = first_example(path, capsys)
            named = words[words.index("--agent") + 1] if "--agent" in words else "owner"
            monkeypatch.setenv("BLACKBOARD_TOKEN", token_for(served, named, "profiler"))
            ran = None if waits.search(" ".join([*words, ""])) else cli(*words)
            if ran and "a thin client cannot do it" in ran.err:
                refused.add(" ".join(path))
            elif ran and ran.status not in (0, 3):
                failed[shlex.join(words)] = ran.err
    assert failed == {}, json.dumps(failed, indent=1)
    assert refused == {each.strip() for each in NEEDS_THE_HOST.split(";")}
    assert set(tmp_path.glob("client/*")) == before
    assert not locate.home().exists()


@pytest.mark.parametrize(
    "line", ["serve", "ui", "tokens add", "rebuild --force", "export a", "sql --catalog"]
)
def test_a_command_for_the_host_says_so_and_makes_nothing(cli, line, tmp_path):
    ran = cli(*line.split())
    assert ran.status == 2
    assert "needs the board's own files" in ran.err and "on the server's host" in ran.err
    assert not git.git(tmp_path / "client", "status", "--porcelain", "--ignored")
    assert not locate.home().exists()


def test_files_are_read_by_the_client_under_its_tokens_limits(cli, files, served, monkeypatch):
    lines = [
        "observe --from findings.csv",
        "tasks import issues.jsonl",
        "memory import CLAUDE.md",
        "turns from-transcript conversation.jsonl --folder .",
    ]
    board, head = served.board, served.board.head()
    with monkeypatch.context() as limited:
        for limit in ({"read_only": True}, {"topics": ["other.>"]}):
            limited.setenv("BLACKBOARD_TOKEN", token_for(served, "ann", **limit))
            assert [cli(*line.split()).status for line in lines] == [5] * 4
    assert board.head() == head
    ran = [cli(*line.split()) for line in lines]
    assert [each.status for each in ran] == [0] * 4 and "no snapshot" in ran[-1].err
    [task], [lesson], [turn] = board.tasks.list(), board.lessons.list(), board.turns.list()
    assert (task.title, lesson.text) == ("Index it", "Run the tests first")
    assert (turn.agent, turn.attempted, turn.snapshot) == ("ann", "Fix it", False)


@pytest.mark.parametrize("more", ["", pytest.param("['[1]'::json] js,", marks=pytest.mark.slow)])
def test_parquet_has_the_types_and_values_that_it_has_on_the_host(cli, served, run, more):
    query = """select 1.50::decimal(9, 2) d, '\\xFF'::blob b, interval 3 day i, [1, null] l,
        {'a': 1, 'b c': 'x'} s, map {'k': 2} m, '{"a":  1}'::json j, 'inf'::double f, null n,
        timestamptz '2030-01-01 00:00:00+00' t, date '2030-01-02' as day, 'x' as "a ""b"" ?",
        true y, 0.1::float r, interval 90 minute ni, 'null' w, [{'t': [date '2030-01-02']}] z,
        range n2, map {1: ['a, "b']} m2, [1, 2]::int[2] ar, null::int[] nl,
        '00000000-0000-0000-0000-000000000001'::uuid u, 1::hugeint << 70 h from range(300)"""
    query = query.replace("select", f"select {more}")
    assert cli("sql", query, "--output", "thin.parquet").err == ""
    assert run(served.board.location, "sql", query, "--output", "host.parquet").status == 0
    thin, host = map(duckdb.read_parquet, ("thin.parquet", "host.parquet"))
    assert (thin.columns, thin.types) == (host.columns, host.types)
    as_text = "columns(*)::varchar"
    assert thin.project(as_text).fetchall() == host.project(as_text).fetchall()


def test_sql_reads_no_file_of_the_servers(cli, tmp_path):
    (own := tmp_path / "own.csv").write_text("a\nprivate\n")
    ran = cli("sql", f"select * from '{own}'")
    assert ran.status == 2 and "private" not in ran.out + ran.err


@pytest.mark.slow
def test_sql_lists_the_tables_that_it_lists_on_the_host(cli, served, run):
    listed = cli("sql", "show tables")
    assert "observations" in listed.out
    assert listed == run(served.board.location, "sql", "show tables")


def test_an_export_too_large_to_send_says_where_to_import_it(cli, files, monkeypatch):
    monkeypatch.setattr("blackboard.remote.line.MAX_BODY_BYTES", 300)
    assert "Run this on the server's host" in cli("tasks", "import", "issues.jsonl").err


def test_the_doctor_checks_the_server_and_the_token(cli, monkeypatch):
    def found():
        report = json.loads(cli("doctor", "--json").out)
        return report["ok"], report["findings"][0]["check"], report["findings"][0]["message"]

    assert found() == (True, "token", "The server answers, and the token acts as ann, owner.")
    monkeypatch.setenv("BLACKBOARD_TOKEN", "revoked")
    assert found()[:2] == (False, "token")
    assert not locate.home().exists()
