"""What rolls and cuts do to a JetStream board's streams, under limits and across sites."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.servers import as_operator
from support.sites import links_cut, make_as_first_released

from blackboard.common.errors import Unavailable
from blackboard.log import locate
from blackboard.log.contract import Cut, Start
from blackboard.log.jetstream.wire import Wire
from blackboard.operations.doctor.server import server_findings

pytestmark = pytest.mark.usefixtures("quick_fences")


@pytest.fixture
def opened(sites):
    return lambda url: sites.enter_context(closing(locate.open_log(url, create=True)))


def trim(log):
    through = log.roll()
    marker = log.append(b"marker")
    log.cut(through, "base", [b"created", b"upgrade"])
    return marker


def streams(url):
    return {each.config.name: each for each in as_operator(url, lambda js: js.streams_info())}


def test_a_trimmed_board_has_four_streams_and_outlives_a_restart(sites, opened, monkeypatch):
    server = sites.serve()
    log = opened(url := f"{server.url}/ops")
    log.append(b"x" * 100_000)
    trim(log)
    marker = trim(log)
    found = streams(server.url)
    assert (len(found), found["blackboard_ops"].state.messages) == (4, 2)
    assert sum(each.state.bytes for each in found.values()) < 10_000
    assert [each.check for each in server_findings(url, {})] == ["server"]
    server.stop()
    server.start()
    assert list(opened(url).read(2, 3)) == [marker]
    log.head()
    asked, send = [], Wire.pipeline
    monkeypatch.setattr(Wire, "pipeline", lambda *a, **k: asked.append(a) or send(*a, **k))
    assert (log.head(), len(asked)) == (marker[:2], 1)


def test_a_write_that_lands_behind_the_fence_is_sent_again(sites, opened):
    """As when a replica that has not heard of the roll takes the lead."""
    server = sites.serve()
    log, stale = opened(f"{server.url}/ops"), opened(f"{server.url}/ops")
    log.append(b"one")
    log.roll()
    log.append(b"two")
    stale.append(b"three")
    first = next(name for name in streams(server.url) if len(name) > 18 and "+" in name)
    before = streams(server.url)[first].config
    log.roll()
    log.append(b"four")
    as_operator(server.url, lambda js: js.update_stream(before))
    assert stale.append(b"five").sequence == 5
    assert streams(server.url)[first].state.messages == 4
    assert [each.data for each in log.read(0, 5)] == b"one two three four five".split()


def test_a_waiter_hears_of_an_entry_in_a_new_part(sites, opened, monkeypatch):
    monkeypatch.setattr("blackboard.log.jetstream.tail.POLL_SECONDS", 60)
    url = f"{sites.serve().url}/ops"
    log, other = opened(url), opened(url)
    log.append(b"one")
    trim(log)
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(other.wait, 2, 20)
        time.sleep(0.1)
        assert not waiter.done()
        trim(log)
        waiter.result(5)


def test_too_few_streams_stop_a_roll_and_not_the_board(sites, opened):
    log = opened(f"{sites.account('max_streams: 3')}/ops")
    log.append(b"one")
    with pytest.raises(Unavailable, match="four"):
        log.roll()
    assert (log.append(b"two").sequence, log.start()) == (2, Start())


def test_a_full_board_is_trimmed_within_its_account_after_trims_that_stopped(sites, opened):
    account = sites.account("max_file: 4MB, max_bytes_required: true")
    log = opened(f"{account}/ops")
    size = streams(account)["blackboard_ops"].config.max_bytes
    for length in (100_000, 1000, 1):
        with pytest.raises(Unavailable, match="full"):
            while True:
                log.append(b"x" * length)
    for _ in range(2):
        log.roll()
        log.append(b"marker")
    trim(log)
    assert sorted(each.config.max_bytes for each in streams(account).values())[2:] == [size, size]


def test_a_board_is_trimmed_through_a_leaf_beside_a_namesake(sites, opened):
    hub = sites.hub()
    leaf = sites.leaf(hub, "edge")
    make_as_first_released(hub.url, "ops")
    log, namesake = opened(f"{leaf.url}/ops?domain=hub"), opened(f"{leaf.url}/ops")
    for each in (log, namesake, log):
        each.append(b"x" * each.max_bytes, "lane", 0)
        marker = trim(each)
        each.blobs.put("base", each.instance.encode())
    other = opened(f"{hub.url}/ops")
    assert (list(other.read(3, 4)), namesake.head().sequence) == ([marker], 2)
    assert [each.blobs.get("base") for each in (other, namesake)] == [
        each.instance.encode() for each in (log, namesake)
    ]
    assert links_cut(hub, leaf) == 0


@pytest.mark.slow
def test_beside_a_namesake_with_no_domain_the_first_stream_is_emptied_in_place(sites, opened):
    hub = sites.hub("")
    leaf = sites.leaf(hub, "")
    namesake = opened(f"{hub.url}/ops")
    time.sleep(0.2)  # for its subjects to cross the link
    log, away = opened(f"{leaf.url}/ops"), opened(f"{leaf.url}/ops")
    log.append(b"one")
    made = streams(leaf.url)["blackboard_ops"].created
    trim(log)
    time.sleep(2.5)
    first = streams(leaf.url)["blackboard_ops"]
    assert (first.created, first.state.messages, namesake.head().sequence) == (made, 0, 0)
    with pytest.raises(Cut):
        next(away.read(0, 1))
    assert trim(opened(f"{leaf.url}/ops")).sequence == 3
