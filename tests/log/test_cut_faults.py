"""Rolls and cuts that race with writers, are killed or paused, and meet older releases."""

import itertools
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import forging, released
from support.cluster import Cluster
from support.processes import processes, release
from support.servers import as_operator
from support.sites import make_as_first_released

from blackboard import Board
from blackboard.kernel.index import host
from blackboard.kernel.model import access
from blackboard.log import locate
from blackboard.log.contract import Cut
from blackboard.log.frames import Guard

FRONT = [b"created", b"upgrade"]

TRIMMER = """
import os, signal
from blackboard.log import locate
from blackboard.log.jetstream import parts, wire

parts.FENCE_SECONDS = 0.005
log, steps = locate.open_log(location, create=False), 0

def step():
    global steps
    steps += 1
    if steps == {stop}:
        say("stopping")
        os.kill(os.getpid(), signal.{sign})

async def pipeline(self, requests, *others, send=wire.Wire.pipeline, **named):
    if not any(word in requests[0].subject for word in ("INFO", "MSG.GET")):
        step()
    return await send(self, requests, *others, **named)

wire.Wire.pipeline = pipeline
if not log.remote:
    changes = ("COMMIT", "VACUUM", "PRAGMA wal_checkpoint")
    log._writer.set_trace_callback(lambda sql: sql.startswith(changes) and step())
through = log.roll()
log.append(b"marker")
log.cut(through, str(through), {front})
say("done")
"""

WRITER = """
import contextlib, select
from blackboard.log import locate
from blackboard.log.contract import Cut, Stale

log = locate.open_log(location, create=False)
barrier()
last = number = 0
while not select.select([sys.stdin], [], [], 0.002)[0]:
    number += 1
    try:
        entry = log.append(b"%d-%d" % (me, number), f"l{me}" if me % 2 else "free", last)
    except Stale:  # its first sending had landed
        with contextlib.suppress(Cut):
            last = max((each.sequence for each in log.read_lane(f"l{me}")), default=0)
        continue
    last = entry.sequence
    say(entry.sequence, entry.time, entry.data.decode())
"""

OLD = """
import sys
from blackboard import Board, BlackboardError
try:
    with Board.open(sys.argv[1], agent="old", create=True) as board:
        board.observe("old", "wrote")
    print("accepted")
except BlackboardError as error:
    print(error)
"""


def opened(location, create=False):
    return closing(locate.open_log(location, create=create))


def trim(log, front=FRONT):
    through = log.roll()
    marker = log.append(b"marker")
    log.cut(through, str(through), front)
    return marker


def is_whole(location, written):
    """A new process finds all that is not cut, and writes after it."""
    with opened(location, create=True) as log:
        start, last = log.start(), log.head().sequence
        assert start.note == str(start.sequence or "")
        kept = list(log.read(start.sequence, last))
        assert [
            each for each in written if each.sequence > start.sequence and each not in kept
        ] == []
        assert log.append(b"new").sequence == last + 1
        return log.instance


@pytest.mark.parametrize(
    ("sign", "earlier"),
    [
        ("SIGKILL", 0),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (("SIGKILL", 1), ("SIGSTOP", 0), ("SIGSTOP", 1))
        ),
    ],
)
def test_a_trimmer_may_be_killed_or_overtaken_at_any_step(location, sign, earlier, quick_fences):
    if sign == "SIGSTOP" and not locate.is_url(location):
        pytest.skip("The embedded log's steps exclude each other.")
    for stop in itertools.count(1):
        place = f"{location}-{stop}"
        with opened(place, create=True) as log:
            written = [log.append(b"one"), log.append(b"two", "lane", 0)]
            written += [trim(log) for _ in range(earlier)]
            with processes(TRIMMER.format(stop=stop, sign=sign, front=FRONT), place) as [trimmer]:
                if trimmer.stdout.readline() == "done\n":
                    break
                assert is_whole(place, written) == log.instance
                written += [log.append(b"three"), trim(log)]
                if sign == "SIGSTOP":
                    written += [trim(log), log.append(b"four")]
                    trimmer.send_signal(signal.SIGCONT)
                    assert trimmer.stdout.readline() == "done\n"
            assert log.start().sequence >= written[-2].sequence - 1
            assert is_whole(place, [*written, log.append(b"five")]) == log.instance
            with pytest.raises(Cut):
                next(log.read(0, 1))
    assert stop > 5


def race(location, trimming, rounds, between=lambda: None):
    """Trim while three processes write. All that they were told must be found, where they were."""
    found = {}

    def keep(log, through):
        for entry in log.read(len(found), through):
            found[entry.sequence] = f"{entry.sequence} {entry.time} {entry.data.decode()}"

    with (
        ThreadPoolExecutor(3) as pool,
        opened(trimming) as log,
        processes(WRITER, location, 3) as writers,
    ):
        release(writers)
        said = [pool.submit(writer.stdout.read) for writer in writers]  # a full pipe would block
        for _ in range(rounds):
            goal = log.head().sequence + 20
            while log.head().sequence < goal:
                assert [writer.poll() for writer in writers] == [None] * 3
                time.sleep(0.01)
            between()
            through = log.roll()
            log.append(b"marker")
            keep(log, through)
            log.cut(through, str(through), FRONT)
        for writer in writers:
            print(file=writer.stdin, flush=True)
        told = [line for each in said for line in each.result().splitlines()]
        assert [writer.wait() for writer in writers] == [0] * 3
        keep(log, log.head().sequence)
    assert len(set(told)) == len(told) > rounds * 15
    assert set(told) <= set(found.values())
    return len(found) - len(told) - rounds


@pytest.mark.parametrize("rounds", [3, pytest.param(25, marks=pytest.mark.slow)])
def test_writers_race_with_trims_and_each_entry_is_found_once(location, rounds):
    with opened(location, create=True):
        resent = race(location, location, rounds)
    # A writer that stalls through a whole trim cannot learn its entry's time, and sends it again.
    assert resent <= (rounds if locate.is_url(location) else 0)


@pytest.mark.slow
def test_a_cluster_is_trimmed_under_workers_and_loses_nothing_when_it_restarts(tmp_path):
    with Cluster(tmp_path) as cluster:
        admin = cluster.url("ops", "admin")
        locate.open_log(admin, create=True, replicas=3).close()
        turns = itertools.count()

        def restart_one():
            if (turn := next(turns)) in (2, 4):
                cluster.kill(turn % 3)
                cluster.start(turn % 3)

        race(cluster.url("ops"), admin, 8, restart_one)
        with opened(admin) as log:
            start, head = log.start(), log.head()
            kept = list(log.read(start.sequence, head.sequence))
        for action in (cluster.kill, cluster.start):
            for node in range(3):
                action(node)
        cluster.ready()
        with opened(cluster.url("ops", "reader")) as log:
            assert (log.start(), log.head()) == (start, head)
            assert list(log.read(start.sequence, head.sequence)) == kept


@pytest.mark.slow
def test_a_node_that_returns_during_the_first_trim_catches_up(tmp_path):
    async def churn(client):
        """A deletion makes the cluster send the node a snapshot, not each change in order."""
        await client.jsm(timeout=30).add_stream(name="other", num_replicas=3)
        await client.jsm().delete_stream("other")

    with Cluster(tmp_path) as cluster:
        admin = cluster.url("ops", "admin")
        with closing(locate.open_log(admin, create=True, replicas=3)) as log:
            written = [log.append(b"one")]
            cluster.kill(away := (cluster.leader("ops") + 1) % 3)
            log.roll()
            cluster.connected("admin", churn)
            cluster.start(away)
            written.append(log.append(b"two"))
            cluster.ready()
        with opened(admin) as log:
            assert list(log.read(0, 2)) == written
            is_whole(admin, [trim(log)])


@pytest.mark.slow
def test_trimmers_that_overlap_on_a_cluster_all_finish(tmp_path):
    def trim_often(_):
        with opened(admin) as log:
            return [trim(log) for _ in range(5)]

    with Cluster(tmp_path) as cluster, ThreadPoolExecutor() as pool:
        admin = cluster.url("ops", "admin")
        locate.open_log(admin, create=True, replicas=3).close()
        markers = sorted(itertools.chain(*pool.map(trim_often, range(3))))
        assert len({each.sequence for each in markers}) == 15
        is_whole(admin, markers)


@pytest.mark.slow
def test_a_worker_finishes_a_roll_that_a_reader_only_reads(tmp_path):
    with Cluster(tmp_path) as cluster:
        for stop in range(4, 8):
            admin, worker, reader = (
                cluster.url(f"b{stop}", user) for user in ("admin", "worker", "reader")
            )
            with closing(locate.open_log(admin, create=True, replicas=3)) as log:
                written = [log.append(b"one"), log.append(b"two")]
            with processes(TRIMMER.format(stop=stop, sign="SIGKILL", front=FRONT), admin) as [one]:
                assert one.stdout.readline() == "stopping\n"
            with opened(reader) as log:
                assert (log.head(), list(log.read(0, 2))) == (written[-1][:2], written)
                is_whole(worker, written)
                assert log.head().sequence == 3


@pytest.fixture(scope="module", params=[released.COMMIT, released.BEFORE_TRIMMING])
def old_release(request, tmp_path_factory):
    """Has a released version write to a board, on a new host. Gives what it says."""
    site = released.install(tmp_path_factory.mktemp("site"), request.param)

    def write(location, monkeypatch):
        monkeypatch.setenv("BLACKBOARD_HOME", str(tmp_path_factory.mktemp("home")))
        command = [sys.executable, "-c", OLD, location]
        ran = subprocess.run(command, cwd=site, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return write


def founded(location):
    """Makes a board, and gives a front for it: its founding, and a demand for a later reader."""
    with Board.open(location, agent="owner", create=True) as board:
        owner = board._session.writer.keyring.signer(board.status().id, "owner")
        demand = forging.event("reader.required", "", min_reader=99)
        guard = Guard(access.ACCESS_STREAM, forging.head_of(board, access.ACCESS_STREAM), True)
        required = forging.commit(board, demand, author="owner", signer=owner, guards=[guard])
        return [next(forging.log_of(board).read(0, 1)).data, required.encode()]


@pytest.mark.slow
def test_a_released_version_asks_for_an_upgrade(location, old_release, monkeypatch):
    front = founded(location)
    with opened(location) as log:
        for _ in range(2):
            marker = trim(log, front)
            if not log.remote:
                host.forget(location)
            assert "Upgrade agent-blackboard" in old_release(location, monkeypatch)
            assert log.head() == marker[:2]


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["", "domain: hub"])
def test_a_released_version_founds_no_board_while_the_first_stream_is_gone(
    sites, domain, old_release, monkeypatch
):
    location = f"{(server := sites.serve(jetstream=domain)).url}/ops"
    make_as_first_released(server.url, "ops")
    with opened(location) as log:
        log.append(b"one")
        through = log.roll()
        assert "accepted" not in old_release(location, monkeypatch)
        log.append(b"marker")
        log.cut(through, "1", FRONT)
        as_operator(server.url, lambda js: js.delete_stream("blackboard_ops"))
        assert re.search("overlap|already in use", old_release(location, monkeypatch))
        assert "blackboard_ops" not in [
            each.config.name for each in as_operator(server.url, lambda js: js.streams_info())
        ]
        assert (log.head().sequence, is_whole(location, [])) == (2, log.instance)
