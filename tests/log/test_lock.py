"""The host lock excludes, takes turns, and never waits for ever."""

import fcntl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blackboard.log.lock import TURN_SECONDS, HostLock

COUNTER = """
import sys
from pathlib import Path
from blackboard.log.lock import TURN_SECONDS, HostLock

lock, count = HostLock(sys.argv[1], patience=60), Path(sys.argv[2])
for _ in range(100):
    with lock:
        count.write_text(str(int(count.read_text()) + 1))
"""

FORKER = """
import os, sys, time
from blackboard.log.lock import TURN_SECONDS, HostLock

lock = HostLock(sys.argv[1], patience=60)
with lock:
    child = os.fork()
    if child:
        time.sleep(0.2)
        print("parent", flush=True)
        lock.__exit__()
        os.wait()
    else:
        with lock:
            print("child", flush=True)
    os._exit(0)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "derived" / "lock"


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_processes_exclude_each_other(path, tmp_path):
    count = tmp_path / "count"
    count.write_text("0")
    workers = [subprocess.Popen([sys.executable, "-c", COUNTER, path, count]) for _ in range(4)]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert count.read_text() == "400"


def test_a_forked_child_does_not_share_the_lock(path):
    assert subprocess.check_output([sys.executable, "-c", FORKER, path]) == b"parent\nchild\n"


def test_threads_exclude_each_other_even_without_the_file(tmp_path):
    (tmp_path / "file").touch()
    lock, inside = HostLock(tmp_path / "file" / "lock", patience=0), []

    def visit(_):
        with lock:
            inside.append(None)
            time.sleep(0.001)
            company = len(inside)
            inside.pop()
        return company

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(visit, range(40))) == {1}


def test_a_holder_cannot_jump_the_queue_once_its_turn_is_over(path):
    busy, patient, order = HostLock(path, patience=60), HostLock(path, patience=60), []

    def queue():
        with patient:
            order.append("patient")

    with ThreadPoolExecutor(1) as pool:
        with busy:
            pool.submit(queue)
            while not is_locked(path.with_name("lock.gate")):
                time.sleep(0.01)
            time.sleep(TURN_SECONDS)
        with busy:
            order.append("busy")
    assert order == ["patient", "busy"]


@pytest.mark.timeout(20)
def test_a_stuck_holder_is_waited_for_once_and_the_lock_works_afterwards(path):
    stuck, lock = HostLock(path, patience=60), HostLock(path, patience=0.2)
    with stuck:
        for _ in range(1000):
            with lock:
                pass
        assert is_locked(path)
    with stuck:
        assert is_locked(path)
    held = False
    while not held:
        with lock:
            held = is_locked(path)
    assert not is_locked(path)


def test_an_error_releases_the_lock_and_closing_does_not(path):
    lock = HostLock(path)
    with pytest.raises(KeyError), lock:
        lock.close()
        assert is_locked(path)
        raise KeyError
    assert not is_locked(path)
