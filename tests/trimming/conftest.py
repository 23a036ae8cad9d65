import shutil

import pytest

from blackboard import Board
from blackboard.kernel.index import host


@pytest.fixture
def owner(board, location):
    with Board.open(location, agent="owner") as owner:
        yield owner


@pytest.fixture
def cold(tmp_path):
    return tmp_path / "cold"


@pytest.fixture
def new_host(location, tmp_path, monkeypatch):
    """Opens the board with derived data of its own, and the same keys. A name is one host."""
    opened = []

    def new_host(name="new", agent="tester"):
        with monkeypatch.context() as patch:
            patch.setattr(host, "derived_folder", lambda _: tmp_path / "hosts" / name)
            opened.append(Board.open(location, agent=agent))
        return opened[-1]

    yield new_host
    for each in opened:
        each.close()
    shutil.rmtree(tmp_path / "hosts", ignore_errors=True)
