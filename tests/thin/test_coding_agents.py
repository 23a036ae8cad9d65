"""A coding agent on a laptop: set-up, hooks and MCP, with the board behind a server."""

import json
import os
import socket
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from support import git
from support.hosts import Claude, as_process
from support.mcp_clients import Wire, is_error, started_by
from support.thin import token_for

from blackboard.interfaces import host_notes
from blackboard.interfaces.hooks import outages
from blackboard.interfaces.hooks.notes import Notes
from blackboard.interfaces.setup import CLIENTS

PATIENT = (
    sys.executable,
    "-c",
    "from blackboard.interfaces import cli, hooks; from blackboard.interfaces.hooks import outages;"
    "hooks.WAIT_SECONDS, outages.LAST_TRY_SECONDS = 100, 5; cli.main()",
)
"""Its hooks would wait for longer than a test does, unless they are let go."""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def laptop(served, tmp_path, monkeypatch):
    """A checkout on the branch `fix`. The process, and so the server, works elsewhere."""
    folder = git.repository(tmp_path / "laptop")
    git.git(folder, "switch", "-c", "fix")
    monkeypatch.setenv("BLACKBOARD_TOKEN", token_for(served, *CLIENTS))
    for name in ("CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE"):
        monkeypatch.delenv(name, raising=False)
    return folder


def files_in(folder):
    return b"".join(each.read_bytes() for each in Path(folder).rglob("*") if each.is_file())


@pytest.mark.parametrize("client", CLIENTS)
def test_settings_hold_the_address_and_the_tokens_name(served, laptop, run, monkeypatch, client):
    monkeypatch.chdir(laptop)
    assert "BLACKBOARD_TOKEN" in run(served.url, "setup", client).out
    assert run(served.url, "setup", client, "--check").status == 0
    settings = (laptop / CLIENTS[client].settings).read_text()
    assert served.url in settings
    assert client == "claude" or "BLACKBOARD_TOKEN" in settings  # it passes on every variable
    (laptop / ".git/blackboard-program").unlink()
    assert os.environ["BLACKBOARD_TOKEN"].encode() not in files_in(laptop)
    assert not (laptop / ".blackboard").exists()


def test_setup_refuses_a_token_that_its_hooks_could_not_use(served, laptop, run, monkeypatch):
    monkeypatch.chdir(laptop)
    monkeypatch.setenv("BLACKBOARD_TOKEN", token_for(served, "ann"))
    assert "tokens add --agent claude" in run(served.url, "setup", "claude").err
    assert not git.git(laptop, "status", "--porcelain")
    assert run(served.url, "setup", "claude", "--agent", "ann").status == 0


def test_a_whole_conversation(served, laptop):
    board, host = served.board, Claude(laptop, board=served.url)
    board.decide("design.store", "Use SQLite")
    board.lessons.add("Keep it short", paths=["src"], by_person=True)
    board.reservations.add(["src/app.py"], reason="Renaming")
    assert "Use SQLite" in host.start()
    host.prompt("Mend the app")
    warned = host.edit("src/app.py")
    assert "Keep it short" in warned and 'reserved ("src/app.py")' in warned
    board.inbox.send("claude", "The build is red")
    heard = host.shell("pytest", "No module named 'yaml'", status=1)
    assert heard.count("The build is red") == 1 and "has this failure" in heard
    host.stop("It is mended")
    host.end()
    run, [turn] = board.runs.show("one").run, board.turns.list()
    assert (run.objective, run.status) == ("Mend the app", "done")
    assert (run.branch, run.commit) == ("fix", git.head_of(laptop))
    assert (turn.outcome, turn.files) == ("It is mended", ["src/app.py"])
    assert b"SQLite" not in files_in(os.environ["BLACKBOARD_HOME"])
    assert not git.git(laptop, "status", "--porcelain", "--ignored")


@pytest.mark.anyio
async def test_the_server_that_setup_names_serves_a_real_client(served, laptop, run, monkeypatch):
    with monkeypatch.context() as inside:
        inside.chdir(laptop)
        assert run(served.url, "setup", "claude").status == 0
    entry = json.loads((laptop / ".mcp.json").read_text())["mcpServers"]["blackboard"]
    board, task = served.board, served.board.tasks.add("Index it")
    async with started_by(entry["command"], entry["args"], laptop, entry["env"]) as client:

        async def says(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not is_error(result), result
            return "\n".join(each.text for each in result.content)

        assert "Index it" in await says("orient")
        await says("tasks", action="claim", id=task.id)
        await says("tasks", action="reserve", paths=[str(laptop / "src")], reason="Indexing")
        assert board.reservations.list()[0].paths == ["src"]
        board.inbox.send("claude", "The build is red")
        assert "The build is red" in await says("observe", topic="db", text="It is slow")
        assert "The build is red" not in await says("read", action="runs")
        said = await says("tasks", action="done", id=task.id, summary="Done", evidence=["a/no.py"])
        assert "Caution" in said and "a/no.py" in said
    [ended] = board.runs.list()
    assert (ended.agent, ended.status, ended.branch) == ("claude", "done", "fix")


def test_a_hook_lets_go_of_a_silent_server_and_its_work_lands_when_that_answers(served, laptop):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        host = Claude(laptop, board=address, send=partial(as_process, program=PATIENT))
        assert host.start() == ""
        assert outages.is_away(address) and not (host_notes.folder() / "last-error.txt").exists()
    Notes(served.url, "").write("away")
    host = Claude(laptop, board=served.url, send=partial(as_process, program=PATIENT))
    assert host.start() == ""
    while not Notes(served.url, "one").has("renewed"):
        time.sleep(0.02)
    assert served.board.runs.show("one").run.status == "running"
    assert not outages.is_away(served.url)


@pytest.mark.slow
def test_a_resident_server_holds_up_neither_hooks_nor_calls(laptop):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Wire(address) as server:
            server.greet()
            host = Claude(laptop, board=address, send=partial(as_process, program=PATIENT))
            assert host.shell("ls") == "" and outages.is_away(address)
            result = server.call("orient")["result"]
            assert result["isError"] and "is unavailable" in result["content"][0]["text"]
            server.kill()
