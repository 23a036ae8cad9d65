import os
import subprocess
from pathlib import Path

import pytest
from support import warm

from blackboard import Board


@pytest.fixture
def spawn(board, location):
    """Starts one of the teams in `crew.py` on the board, in a process of its own."""
    children = []

    def start(*arguments, lease=20):
        child = warm.Python(
            Path(__file__).with_name("crew.py"),
            *arguments,
            env={**os.environ, "BLACKBOARD": location, "CREW_LEASE": str(lease)},
            stdout=subprocess.PIPE,
            text=True,
        )
        children.append(child)
        return child

    yield start
    for child in children:
        child.kill()
        child.communicate()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("blackboard.features.agenda.model.retries.FIRST_BACK_OFF_SECONDS", 0.02)


@pytest.fixture(params=["embedded", pytest.param("thin", marks=pytest.mark.thin)])
def timed(request, tmp_path, clock):
    """A board on that clock, which only the embedded log can take. It may be behind a server."""
    is_thin = request.param == "thin"
    where = request.getfixturevalue("served_location") if is_thin else tmp_path / "timed"
    with Board.open(where, agent="tester", create=True, clock=clock) as board:
        board._session.writer.clock = clock  # so that a thin worker skips time too
        yield board
