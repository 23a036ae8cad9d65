import sys
import textwrap
import uuid

import pytest

from blackboard import Board
from blackboard.analytics import projector, segments


@pytest.fixture
def folder(board):
    """Where the board's read models are kept."""
    return board._session.replica.folder / "analytics"


@pytest.fixture
def short_tails(monkeypatch):
    """Small boards go through segments and chunks as large ones do."""
    monkeypatch.setattr(projector, "TAIL_POSITIONS", 3)
    monkeypatch.setattr(projector, "CHUNK_BYTES", 4000)


@pytest.fixture
def no_grace(monkeypatch):
    monkeypatch.setattr(segments, "GRACE_SECONDS", 0)


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Put read models in a folder that the environment names. Boards opened later see them."""
    (models := tmp_path / "my models").mkdir()
    monkeypatch.setenv("BLACKBOARD_PROJECTIONS", str(models))

    def define(files):
        for file, text in files.items():
            raw = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            (models / file).write_bytes(raw)
        return models

    return define


@pytest.fixture
def alone(tmp_path):
    """An embedded board, for what no log affects."""
    with Board.open(tmp_path / "alone", create=True, agent="tester") as board:
        yield board


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a package of read models, given its files. Boards opened later see it."""
    name, site = f"models_{uuid.uuid4().hex}", tmp_path / "site"
    (site / name).mkdir(parents=True)
    info = site / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[blackboard.projections]\nmine = {name}\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(files):
        for file, text in {"__init__.py": "", **files}.items():
            (site / name / file).write_text(textwrap.dedent(text))
        for module in [each for each in sys.modules if each.startswith(name)]:
            del sys.modules[module]

    return install
