import json
from typing import NamedTuple

import pytest

from blackboard.interfaces.cli import main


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
