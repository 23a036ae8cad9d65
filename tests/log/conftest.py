import uuid
from contextlib import ExitStack, closing

import pytest
from support.servers import server_binary
from support.sites import Sites

from blackboard import Board
from blackboard.log import locate
from blackboard.log.jetstream import connection, cuts, parts
from blackboard.log.server import LocalServer


@pytest.fixture
def sites(tmp_path, monkeypatch):
    """Starts servers. A refusal that is taken for a passing fault fails a test within seconds."""
    monkeypatch.setattr(connection, "DOUBT_SECONDS", 0.05)
    monkeypatch.setattr(connection, "RETRY_SECONDS", 5)
    with Sites(tmp_path) as sites:
        yield sites


@pytest.fixture
def quick_fences(monkeypatch):
    monkeypatch.setattr(parts, "FENCE_SECONDS", 0.005)
    monkeypatch.setattr(cuts, "PATIENCE_SECONDS", 0.01)


@pytest.fixture
def new_host(sites, tmp_path, monkeypatch):
    """Opens a board as a host that has never seen it. Later calls run on that host too."""

    def new_host(url, **options):
        monkeypatch.setenv("BLACKBOARD_HOME", str(tmp_path / uuid.uuid4().hex))
        return sites.enter_context(Board.open(url, **{"agent": "scout", **options}))

    return new_host


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, tmp_path):
    def serve(settings=""):
        store = tmp_path / uuid.uuid4().hex
        return stack.enter_context(LocalServer(store, binary=server_binary(), settings=settings))

    return serve


@pytest.fixture
def open_log(stack):
    return lambda url, **options: stack.enter_context(
        closing(locate.open_log(url, create=True, **options))
    )
