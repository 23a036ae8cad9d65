import io
import json
import subprocess
import sys
from typing import NamedTuple

import pytest
from support import warm

from blackboard.interfaces.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command line in this process."""

    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def here(cli, location, monkeypatch):
    """A board on each log, which commands find through the environment."""
    monkeypatch.setenv("BLACKBOARD", location)
    assert cli("init").status == 0


@pytest.fixture
def folder(cli, tmp_path, monkeypatch):
    """The same on the embedded log alone, for what no log affects."""
    monkeypatch.setenv("BLACKBOARD", str(tmp_path / "board"))
    monkeypatch.chdir(tmp_path)
    assert cli("init").status == 0
    return tmp_path


@pytest.fixture
def start():
    """Starts a command line in a process of its own: a new interpreter, if `cold`."""
    started = []

    def start(*words, cold=False, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        started.append((warm.cold if cold else warm.Python)("-m", "blackboard", *words, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.terminate()
