import json
import os
import signal
import subprocess
import sys

import pytest

from blackboard import Board

TRICKY = "[red]x[/b] \x1b]0;t\x07\x9b2J\u202e"


@pytest.mark.parametrize("terminal", [True, False])
def test_text_from_agents_is_only_ever_displayed(cli, folder, monkeypatch, terminal):
    made = cli("decide", "a", TRICKY, "--json").json
    assert made["choice"] == TRICKY
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("COLUMNS", "200")
    for line in (
        f"get {made['id']}",
        f"get {made['id']} --json",
        "events",
        "watch --after 0 --timeout 0",
        "decide a again",
    ):
        shown = "".join(cli(*line.split())[1:])
        assert "[red]x[/b]" in shown
        assert not any(active in shown for active in ("\x1b]", "\x07", "\x9b", "\u202e"))


@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_any_script_survives_a_locale_that_is_not_utf8(folder, start, encoding):
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env = os.environ | plain | {"PYTHONIOENCODING": encoding}
    out, _ = start("observe", "größe", "Größe 🚀", "--json", cold=True, env=env).communicate()
    assert json.loads(out)["text"] == "Größe 🚀"
    assert start("events", "größe", cold=True, env=env).wait() == 0


def test_a_closed_pipe_ends_quietly(folder, start):
    with Board.open() as board:
        board.observe_many([{"topic": "a", "text": "x" * 10_000}] * 50)
    process = start("events")
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")


def test_watch_streams_until_ctrl_c(cli, folder, start):
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start("watch", "--after", "0", cold=True, **heeding)
    cli("observe", "a", "news")
    assert b"news" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.wait(), process.stderr.read()) == (130, b"")


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--version", "click pydantic duckdb nats rich"),
        ("observe a b", "duckdb nats rich jsonschema"),
        ("events", "duckdb nats rich jsonschema"),
    ],
)
def test_a_command_imports_only_what_it_uses(folder, line, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "blackboard", *line.split()]
    timings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in timings.splitlines()}
    assert "blackboard" in imported
    assert not imported & set(unwanted.split())


def test_ctrl_c_ends_a_query_that_would_run_for_hours(folder, start):
    heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    query = "select count(*) from range(1000000) a, range(100000000) b where a.range + b.range < 0"
    process = start("sql", query, cold=True, **heeding)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(2)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=20) == (b"", b"")
