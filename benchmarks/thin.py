"""A thin client: a cold process's one write at two sizes, and warm calls against local ones."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from blackboard import Board
from blackboard.features.access.verbs.tokens import Tokens

from .boards import MANY, in_bulk, long_history
from .harness import Result, each_of, in_turns, seconds

SMALL, MOST_RATIO = 100, 1.2
ONE_WRITE = "from blackboard import Board; Board.open().publish('cold.start', {})"


@contextmanager
def served(board):
    """Gives the address of a server for the board, and a token."""
    token, _ = Tokens(board).add("bench", read_only=False, topics=[])
    words = ["serve", "--port", "0", "--rate", "1000000", "--json", "--board", board.location]
    command = [sys.executable, "-m", "blackboard", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["url"], token
        finally:
            server.terminate()


def cold(url, token):
    environment = {**os.environ, "BLACKBOARD": url, "BLACKBOARD_TOKEN": token}
    command = [sys.executable, "-c", ONE_WRITE]
    return lambda: [seconds(lambda: subprocess.run(command, env=environment, check=True))]


def run(bench):
    with ExitStack() as stack:
        small = stack.enter_context(bench.board())
        in_bulk(small, SMALL)
        large = stack.enter_context(bench.shared(long_history, bench.sized(MANY)))
        sizes = [board.head() for board in (small, large)]
        servers = [stack.enter_context(served(board)) for board in (small, large)]
        few, many = in_turns(*(cold(*each) for each in servers), rounds=max(3, bench.sized(15)))
        yield Result(
            f"one write from a cold thin client, at {sizes[1]:,} events against {sizes[0]:,}",
            f"{many / few:.2f} times ({few * 1e3:.0f} to {many * 1e3:.0f} ms)",
            f"at most {MOST_RATIO} times",
            many <= MOST_RATIO * few,
        )
        url, token = servers[0]
        thin, id = stack.enter_context(Board.open(url, token=token)), small.events(limit=1)[0].id
        calls = {
            "publish": lambda board: board.publish("warm", {}),
            "get": lambda board: board.get(id),
        }
        for name, call in calls.items():
            near, far = in_turns(
                each_of(lambda call=call: call(small), 20),
                each_of(lambda call=call: call(thin), 20),
                rounds=bench.sized(20),
            )
            yield Result(
                f"a warm `{name}` through a server on loopback, against a local one",
                f"{far / near:.1f} times ({near * 1e3:.2f} to {far * 1e3:.2f} ms)",
            )
