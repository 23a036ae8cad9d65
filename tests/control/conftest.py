import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def spawn(board, location):
    """Starts one of the teams in `crew.py` on the board, in a process of its own."""
    children = []

    def start(*arguments, lease=20):
        child = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("crew.py"), *arguments],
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
    monkeypatch.setattr("blackboard.model.activations.FIRST_BACK_OFF_SECONDS", 0.02)
