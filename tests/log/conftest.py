import uuid

import pytest
from support.sites import Sites

from blackboard import Board
from blackboard.log.jetstream import connection, cuts, parts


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
