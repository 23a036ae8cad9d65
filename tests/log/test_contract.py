"""The promises in `blackboard.log.contract`, kept alike by both logs."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest
from support import warm

from blackboard.common.errors import Invalid, NotFound, Unavailable
from blackboard.log import locate, nudge
from blackboard.log.contract import FREE_LANE, MAX_ENTRY_BYTES, Append, Entry, Head, Stale

RACER = """
import sys
from blackboard.log import locate, recorder, sqlite
import blackboard.log.jetstream.log
from blackboard.log.contract import Stale

print("ready", flush=True)
sys.stdin.readline()
log = locate.open_log(sys.argv[1], create=True)
won = 0
for lane in range(20):
    try:
        log.append(b"mine", str(lane), 0)
        won += 1
    except Stale:
        pass
print(log.instance, won)
"""

WRITER = """
import sys
from blackboard.log import locate

log = locate.open_log(sys.argv[1], create=False)
while True:
    print(log.append(b"x" * 9000).sequence, flush=True)
"""


@pytest.fixture
def log(location):
    with closing(locate.open_log(location, create=True)) as log:
        yield log


@pytest.fixture
def other(log, location):
    with closing(locate.open_log(location, create=False)) as other:
        yield other


@pytest.fixture
def waiting(log, monkeypatch):
    """Starts a waiter that nothing but a nudge can wake, and sees that it sleeps."""
    monkeypatch.setattr(nudge, "POLL_SECONDS", 60)
    monkeypatch.setattr("blackboard.log.jetstream.tail.POLL_SECONDS", 60)

    def start(interrupt=None):
        waiter = pool.submit(log.wait, log.head().sequence, 60, interrupt)
        with pytest.raises(TimeoutError):
            waiter.result(0.1)
        return waiter

    with ThreadPoolExecutor() as pool:
        yield start
        log.close()


def python(program, *arguments):
    pipe = subprocess.PIPE
    return warm.Python("-c", program, *arguments, stdin=pipe, stdout=pipe, text=True)


def test_an_absent_log_is_named_and_not_created(location):
    for _ in range(2):
        with pytest.raises(NotFound, match=location):
            locate.open_log(location, create=False)


def test_entries_appended_together_are_in_order_and_read_back_alike(log, other):
    lanes = [FREE_LANE, *(f"l{number}" for number in range(40)), FREE_LANE, FREE_LANE]
    written = log.append_all([Append(b"%d" % n, lane, 0) for n, lane in enumerate(lanes)])
    assert [(each.sequence, each.lane, each.data) for each in written] == [
        (number + 1, lane, b"%d" % number) for number, lane in enumerate(lanes)
    ]
    assert list(other.read(0, other.head().sequence)) == written
    assert log.append_all([]) == []


def test_entries_appended_together_fail_singly(log, other):
    taken = other.append(b"first", "taken", 0)
    outcomes = log.append_all(
        [
            Append(b"late", "taken", 0),
            Append(b"a", "new", 0),
            Append(b"x" * (log.max_bytes + 1)),
            Append(b"second to that lane", "new", 0),
            Append(b"b", "taken", taken.sequence),
            Append(b"no lane", "Not A Lane", 0),
            Append(b"c"),
        ]
    )
    assert [*map(type, outcomes)] == [Stale, Entry, Invalid, Stale, Entry, Invalid, Entry]
    assert list(other.read(1, other.head().sequence)) == [outcomes[n] for n in (1, 4, 6)]


def test_a_closed_log_fails_each_of_the_entries(log):
    log.close()
    assert [*map(type, log.append_all([Append(b"a"), Append(b"b")]))] == [Unavailable] * 2


def test_a_new_log_is_empty(log, other, location):
    assert log.head() == Head(0, 0)
    assert (other.instance, other.location) == (log.instance, locate.shown(location))
    assert log.remote == locate.is_url(location)


@pytest.mark.parametrize("count", [0, 1, 10, 11, 1000, 1001])
def test_every_reader_gets_what_the_writer_got(log, other, count):
    written = [log.append(b"%d" % number) for number in range(count)]
    assert [entry.sequence for entry in written] == list(range(1, count + 1))
    assert list(other.read(0, count)) == written
    assert list(other.read(1, count - 1)) == written[1:-1]


def test_the_head_and_the_clock_follow_each_entry(log, other):
    for data in (b"", b"\0\xff\r\n", b"NATS/1.0 503\r\n\r\n", *[b"x"] * 20):
        entry = log.append(data)
        assert (entry.lane, entry.data) == (FREE_LANE, data)
        assert other.head() == Head(entry.sequence, entry.time)
        assert entry.time <= min(log.now(), other.now()) <= time.time_ns() // 1000
    assert [entry.data for entry in other.read(0, 23)][:2] == [b"", b"\0\xff\r\n"]


def test_a_lane_is_judged_by_its_own_last_entry(log):
    first = log.append(b"x1", "x", 0)
    log.append(b"y1", "y", 0)
    log.append(b"free")
    second = log.append(b"x2", "x", first.sequence)
    for lane, expected in [("x", 0), ("x", 1), ("x", 3), ("x", 99), ("new", 4)]:
        with pytest.raises(Stale):
            log.append(b"late", lane, expected)
    assert log.head().sequence == second.sequence == 4
    assert log.append(b"x3", "x", 4).sequence == 5


@pytest.mark.parametrize(("lane", "expected"), [("*", 0), ("a.b", 0), ("", 0), ("a", None)])
def test_a_malformed_append_is_refused(log, lane, expected):
    with pytest.raises(Invalid):
        log.append(b"x", lane, expected)


def test_the_largest_entries_are_stored_and_a_larger_one_refused(log):
    assert log.max_bytes == MAX_ENTRY_BYTES
    data = random.Random(1).randbytes(log.max_bytes)
    with pytest.raises(Invalid, match="limit"):
        log.append(data + b"!")
    written = [log.append(data, "big", last) for last in range(12)]
    assert list(log.read(0, 12)) == written


def test_threads_share_one_log(log):
    with ThreadPoolExecutor(8) as pool:
        written = list(pool.map(log.append, [b"%d" % number for number in range(80)]))
    assert list(log.read(0, 80)) == sorted(written)


def test_racing_processes_make_one_log_and_win_each_lane_once(location):
    racers = [python(RACER, location) for _ in range(4)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 4
    for racer in racers:
        print(file=racer.stdin, flush=True)
    instances, wins = zip(*(racer.communicate()[0].split() for racer in racers), strict=True)
    assert len(set(instances)) == 1
    assert sum(map(int, wins)) == 20


def test_a_killed_writer_loses_nothing_acknowledged(log, location):
    writer = python(WRITER, location)
    acknowledged = [int(writer.stdout.readline()) for _ in range(30)][-1]
    writer.kill()
    writer.communicate()
    last = log.append(b"x" * 9000).sequence
    assert last > acknowledged
    assert [entry.data for entry in log.read(0, last)] == [b"x" * 9000] * last


def test_blobs_are_stored_replaced_listed_and_deleted(log, other):
    large = random.Random(2).randbytes(5_000_000)
    assert (log.blobs.get("a-1"), log.blobs.names("")) == (None, [])
    for name, data in [("a-2", b"old"), ("a-2", large), ("a-1", b""), ("b", b"b")]:
        log.blobs.put(name, data)
        assert other.blobs.get(name) == data
    assert other.blobs.names("a-") == ["a-1", "a-2"]
    for _ in range(2):
        log.blobs.delete("a-2")
    assert (other.blobs.get("a-2"), other.blobs.names("")) == (None, ["a-1", "b"])


def test_a_blob_being_replaced_is_read_whole(log, other):
    versions = [bytes([number]) * 600_000 for number in range(10)]
    log.blobs.put("b", versions[0])
    with ThreadPoolExecutor(1) as pool:
        puts = [pool.submit(log.blobs.put, "b", version) for version in versions]
        while not puts[-1].done():
            assert other.blobs.get("b") in versions
    assert other.blobs.get("b") == versions[-1]


@pytest.mark.parametrize("name", ["", "../x", "A", "a.b"])
def test_a_malformed_blob_name_is_refused(log, name):
    for use in (log.blobs.get, log.blobs.delete, lambda name: log.blobs.put(name, b"")):
        with pytest.raises(Invalid):
            use(name)


def test_an_append_wakes_every_waiter(other, waiting):
    for _ in range(2):
        waiters = [waiting(), waiting()]
        other.append(b"news")
        assert [waiter.result(10) for waiter in waiters] == [None, None]


def test_an_interrupt_or_closing_wakes_a_waiter(log, waiting):
    interrupt = Event()
    waiter = waiting(interrupt)
    interrupt.set()
    log.nudge()
    assert waiter.result(10) is None
    waiter = waiting()
    log.close()
    assert waiter.result(10) is None


@pytest.mark.timeout(20)
def test_a_wait_ends_when_there_is_nothing_to_wait_for(log):
    interrupt = Event()
    interrupt.set()
    log.append(b"news")
    log.wait(0, float("inf"))
    log.wait(1, 60, interrupt)
    log.wait(1, 0.01)
    log.close()
    log.wait(1, 60)


def test_a_closed_log_says_so(log):
    log.close()
    for use in (log.head, lambda: log.append(b"x"), lambda: list(log.read(0, 1))):
        with pytest.raises(Unavailable, match="closed"):
            use()
