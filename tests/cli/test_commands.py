import json
import signal
import socket
from pathlib import Path

import pytest
from support.servers import server_binary

from blackboard import Board

BUG_REPORTS = Path(__file__).parents[3] / "shared/data/bug-reports.csv"


def test_init_says_where_and_can_be_repeated(cli, location):
    assert location in cli("init", "--board", location).out
    before = cli("status", "--board", location, "--json").json
    assert cli("init", "--board", location, "--json").json == before


def test_a_file_is_stored_once_under_one_key(cli, here, tmp_path):
    file = tmp_path / "tickets.csv"
    file.write_text("Summary;Owner\nSlow;ann\nDown;bo\n")
    flags = "--topic t --column text=Summary --tags old --idempotency-key k --json"
    for _ in range(2):
        loaded = cli("observe", "--from", file, *flags.split())
        assert (loaded.json, loaded.err) == ({"stored": 2}, "")
    events = cli("events", "t", "--json").json["items"]
    assert [(each["text"], each["data"], each["details"]["tags"]) for each in events] == [
        ("Slow", {"Owner": "ann"}, ["old"]),
        ("Down", {"Owner": "bo"}, ["old"]),
    ]
    file.write_text("Summary;Owner\nFast;ann\n")
    refusal = cli("observe", "--from", file, *flags.split()).json["error"]["message"]
    assert refusal.startswith(f"Cannot load {file}. The idempotency key 'k' was used at position")


OWN_LABELS = b"text,Topic,source\nSlow,refunds,email\nDown,t,\n"


def test_a_load_says_when_the_file_overrides_a_flag(cli, here):
    said = cli("observe", "--from", "-", "--topic", "t", "--source", "f", stdin=OWN_LABELS).err
    for name in ("topic", "source"):
        assert f"in place of --{name}, for 1 of 2 rows" in said and f"--column {name}=" in said
    assert cli("events", "refunds", "--json").json["total"] == 1


def test_a_parameter_can_be_read_from_no_column(cli, here):
    load = ["observe", "--from", "-", "--source", "f", "--column", "topic=", "--column", "source="]
    assert "leaves the rows with no topic" in cli(*load, stdin=OWN_LABELS).err
    assert cli(*load, "--topic", "t", stdin=OWN_LABELS).err == ""
    events = cli("events", "t", "--json").json["items"]
    assert [(each["details"]["source"], each["data"]) for each in events] == [
        ("f", {"Topic": "refunds", "source": "email"}),
        ("f", {"Topic": "t"}),
    ]


def test_a_repeated_load_says_how_many_rows_were_already_stored(cli, here, location):
    def cut_short():
        yield from [{"topic": "a", "text": "b"}] * 1001
        raise InterruptedError

    with Board.open(location) as board, pytest.raises(InterruptedError):
        board.observe_many(cut_short(), idempotency_key="k")

    def load(rows, *flags):
        return cli("observe", "--from", "-", *flags, stdin=b"topic,text\n" + b"a,b\n" * rows).out

    key = "--idempotency-key"
    assert load(1002, key, "k") == "Stored 2 observations. 1,000 rows were already stored.\n"
    assert load(1002, key, "k") == "Nothing new. 1,002 rows were already stored.\n"
    assert load(1, key, "one") == "Stored 1 observation.\n"
    assert load(1, key, "one") == "Nothing new. 1 row was already stored.\n"
    assert load(1, key, "one", "--agent", "other") == "Stored 1 observation.\n"
    assert cli("events", "a", "--json").json["total"] == 1004


def test_a_load_that_was_trimmed_is_still_said_to_be_stored(cli, folder):
    load = ["observe", "--from", "-", "--idempotency-key", "k"]
    cli(*load, stdin=b"topic,text\na,b\n")
    assert cli("trim", "now", "--to", folder / "cold", "--agent", "owner").status == 0
    assert cli(*load, stdin=b"topic,text\na,b\n").out == "Nothing new. 1 row was already stored.\n"


def test_path_is_another_spelling_of_paths(cli, folder):
    added = cli("lessons", "add", "Mind the schema", "--path", "a/**", "--paths", "b/**", "--json")
    assert added.json["paths"] == ["a/**", "b/**"]


def test_a_bad_row_is_named_by_line_before_anything_is_written(cli, here):
    rows = b"topic,text\n" + b"a,fine\n" * 1500 + b"not a topic,bad\n"
    refused = cli("observe", "--from", "-", stdin=rows)
    assert refused.status == 2
    assert "Line 1502" in refused.err
    assert cli("events", "--json").json["total"] == 0


@pytest.mark.skipif(not BUG_REPORTS.exists(), reason="the bug reports are not beside the checkout")
def test_real_bug_reports_can_be_loaded_and_counted_with_sql(cli, here):
    empty = cli("head", "--json").json
    assert "1,076" in cli("observe", "--from", BUG_REPORTS).out
    query = "select count(*) as n from observations where topic = 'bugs.resolved'"
    assert cli("sql", query).out == "n\n501\n"
    assert cli("sql", query, "--at", empty, "--json").json["items"] == [{"n": 0}]


def test_sql_gives_every_row_unless_limited(cli, folder):
    query = "select * from range(3000)"
    assert len(cli("sql", query, "--json").json["items"]) == 3000
    assert cli("sql", query, "--limit", 1, "--json").json == {
        "items": [{"range": 0}],
        "total": 3000,
        "cursor": None,
    }


def test_sql_values_become_strict_json_and_no_column_is_lost(cli, folder):
    query = """select 1.5 a, 'nan'::double a, '{"x": 1}'::json j, date '2030-01-31' d, [?] l"""
    assert cli("sql", query, "--params", "[7]", "--json").json["items"] == [
        {"a": 1.5, "a_1": "nan", "j": {"x": 1}, "d": "2030-01-31", "l": [7]}
    ]


@pytest.mark.parametrize(
    "query", ["selec 1", "select if(range < 900000, 1, error('late')) from range(1000000)"]
)
def test_a_failed_query_prints_only_its_error(cli, folder, query):
    assert cli("sql", query, "--limit", 1, "--json").json["error"]["code"] == "invalid"


def test_run_finds_a_team_in_the_working_folder(cli, here, start, tmp_path):
    (tmp_path / "crew.py").write_text(
        "from blackboard import Team\n"
        "team = Team('crew')\n"
        "@team.agent(on='ask')\n"
        "def echo(wake):\n"
        "    wake.observe('answer', wake.events[0].text)\n"
    )
    cli("observe", "ask", "hello")
    assert start("run", "crew:team", "--until-idle", cwd=tmp_path).wait() == 0
    assert [each["text"] for each in cli("events", "answer", "--json").json["items"]] == ["hello"]
    assert start("run", "absent:team", cwd=tmp_path).wait() in (2, 3)


def test_nats_serves_until_it_is_told_to_stop(start, monkeypatch):
    monkeypatch.setenv("NATS_SERVER", str(server_binary()))
    process = start("nats", "--port", "0", "--json")
    url = json.loads(process.stdout.readline())["url"]
    Board.open(f"{url}/ops", create=True).close()
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))


def test_nats_says_how_to_install_a_server(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("NATS_SERVER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = cli("nats")
    assert refused.status == 6
    assert "Install nats-server" in refused.err
