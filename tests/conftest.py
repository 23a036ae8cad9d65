"""Fixtures for every test: a private home, a real NATS server, and a board of each kind."""

import gc
import json
import os
import uuid
from typing import NamedTuple

import pytest
from support import tables, third_kind
from support.servers import server_binary

from blackboard.interfaces.cli import main
from blackboard.log.address import OPTIONS
from blackboard.log.server import LocalServer

NATS_LOGIN = {"NATS_USER", "NATS_PASSWORD", "NATS_TOKEN", *OPTIONS.values()}


def pytest_collection_finish():
    """Collecting imports every library. Spare the garbage collector from walking them again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items[:] = filter(third_kind.is_kept, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return third_kind.judged(item, call, (yield))


@pytest.fixture(autouse=True)
def private_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith("BLACKBOARD") or name in NATS_LOGIN:
            monkeypatch.delenv(name)
    home = tmp_path_factory.getbasetemp() / "homes" / uuid.uuid4().hex
    monkeypatch.setenv("BLACKBOARD_HOME", str(home))


@pytest.fixture(scope="session")
def nats_server(tmp_path_factory):
    """A `LocalServer` that all tests share. One that stops or pauses a server starts its own."""
    with LocalServer(tmp_path_factory.mktemp("nats"), binary=server_binary()) as server:
        yield server


@pytest.fixture(scope="session")
def thin_server():
    from support.thin import Server

    yield (server := Server())
    server.stop()


@pytest.fixture
def served_location(thin_server, tmp_path, monkeypatch):
    """A server's address, at which `Board.open(create=True)` makes a board for any agent."""
    from support.thin import served_place

    with served_place(thin_server, tmp_path / "served", monkeypatch) as address:
        yield address


@pytest.fixture
def served(thin_server, tmp_path):
    """A server with a board: its `url`, its own `board`, and `tokens` for `thin.token_for`."""
    from blackboard import Board

    with (
        Board.open(tmp_path / "served", agent="host", create=True) as board,
        thin_server.serving(board) as service,
    ):
        yield service


@pytest.fixture(params=["embedded", "jetstream", pytest.param("thin", marks=pytest.mark.thin)])
def location(request, tmp_path):
    """A place where there is no board yet."""
    if request.param == "thin":
        return request.getfixturevalue("served_location")
    if request.param == "embedded":
        return str(tmp_path / "board")
    return f"{request.getfixturevalue('nats_server').url}/test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def few_tables(monkeypatch):
    """Boards have only the main stock tables, so that a snapshot is quick."""
    monkeypatch.setattr("blackboard.analytics.registry.entry_points", tables.few)


@pytest.fixture
def board(location):
    from blackboard import Board

    with Board.open(location, agent="tester", create=True) as board:
        yield board


@pytest.fixture
def clock():
    from blackboard.testing import Clock

    return Clock("2030-01-01T00:00Z")


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys):
    """Runs a command line on a board, in this process."""

    def run(location, *words):
        return Ran(main([*map(str, words), "--board", str(location)]), *capsys.readouterr())

    return run
