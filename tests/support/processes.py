"""Real processes that share a board."""

import subprocess
import textwrap
from contextlib import contextmanager

from support import warm

PRELUDE = """
import sys
from blackboard import Board, Conflict
location, me = sys.argv[1], int(sys.argv[2])
def say(*words):
    print(*words, flush=True)
def barrier():
    say("ready")
    sys.stdin.readline()
"""


@contextmanager
def processes(code, location, count=1, env=None, cold=False):
    """Run `code` in each, with `location`, its number `me`, `say` and `barrier` at hand.

    They are forks that have done their imports, unless `cold` asks for new interpreters.
    """
    start = warm.cold if cold else warm.Python
    source = PRELUDE + textwrap.dedent(code)
    started = [
        start(
            *("-c", source, location, str(number)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=env(number) if env else None,
        )
        for number in range(count)
    ]
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.wait()
            process.stdin.close()
            process.stdout.close()


def release(started):
    """Wait until all are at the barrier, and let them go together."""
    for process in started:
        assert process.stdout.readline() == "ready\n"
    for process in started:
        print(file=process.stdin, flush=True)


def outputs(started):
    said = [process.stdout.read().splitlines() for process in started]
    assert [process.wait() for process in started] == [0] * len(started)
    return said
