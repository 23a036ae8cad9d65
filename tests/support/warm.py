"""Python processes that start at once, as forks of one that has done its imports.

A new interpreter spends about a second on imports, and the tests start hundreds. A test of what
happens at start-up (what is imported, the locale, a PYTHON variable) uses `cold` instead.
"""

import atexit
import ctypes
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from threading import Lock

_PR_SET_CHILD_SUBREAPER = 36
_ONE_AT_A_TIME = Lock()


@cache
def stand_ins():
    """A folder for PATH, which holds a quick `blackboard` and a quick `python`."""
    atexit.register((held := ExitStack()).close)
    folder = held.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be short
    command = [sys.executable, Path(__file__).with_name("forkserver.py"), folder]
    env = {name: value for name, value in os.environ.items() if not name.startswith("BLACKBOARD")}
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
    assert held.enter_context(server).stdout.readline() == b"ready\n"
    return Path(folder)


@contextmanager
def _adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Python(subprocess.Popen):
    """`python -c CODE ...`, `python -m MODULE ...` or `python FILE ...`, given those arguments.

    The fork is adopted, so it is a true child: its id, signals, exit and status are its own. Only
    Linux can do that, and elsewhere this starts a new interpreter.
    """

    def __init__(self, *words, **options):
        if sys.platform != "linux":
            super().__init__([sys.executable, *words], **options)
            return
        with _ONE_AT_A_TIME, tempfile.TemporaryFile() as answer:
            command = [stand_ins() / "launch", str(answer.fileno()), *words]
            with _adopting_orphans():
                super().__init__(command, pass_fds=[answer.fileno()], **options)
                assert os.waitpid(self.pid, 0)[1] == 0, "the fork did not start"
            self.pid = int(os.pread(answer.fileno(), 10, 0))


def cold(*words, **options):
    """The same in a new interpreter."""
    return subprocess.Popen([sys.executable, *words], **options)


def run(*words, input=None, check=True, **options):
    """As `subprocess.run` of Python with these arguments, capturing its output."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Python(*words, **pipes, **options) as process:
        try:
            out, err = process.communicate(input)
        finally:
            process.kill()
    assert not (check and process.returncode), err
    return subprocess.CompletedProcess(words, process.returncode, out, err)
