"""The second connection of a busy process. Whatever befalls it, the log keeps its promises."""

import asyncio
import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import nkeys
import pytest
from faults.proxy import Proxy
from support.servers import as_operator, paused, until

from blackboard.common.errors import BlackboardError, Corrupt, Denied
from blackboard.log.contract import Head, Stale
from blackboard.log.jetstream import connection, shortcut
from blackboard.log.jetstream.wire import Request

MONITORED = 'http: "127.0.0.1:-1"\n'


@pytest.fixture(autouse=True)
def soon(monkeypatch):
    monkeypatch.setattr(connection, "BUSY_CALLS", 1)
    monkeypatch.setattr(shortcut, "IDLE_SECONDS", 60)
    monkeypatch.setattr(connection, "DOUBT_SECONDS", 0.05)


@pytest.fixture
def server(serve):
    return serve(MONITORED)


@pytest.fixture
def log(server, open_log):
    """Its shortcut is open."""
    log = open_log(f"{server.url}/ops")
    log.append(b"first")
    log.head()
    assert len(requests(server)) == 2
    return log


def requests(server):
    """How many messages each open connection has sent, oldest connection first."""
    output = (server.store / "nats-server.log").read_text()
    port = int(re.findall(r"http monitor on 127\.0\.0\.1:(\d+)", output)[-1])
    with closing(HTTPConnection("127.0.0.1", port)) as monitor:
        monitor.request("GET", "/connz")
        return [each["in_msgs"] for each in json.load(monitor.getresponse())["connections"]]


def stored(log):
    return list(log.read(0, log.head().sequence))


def test_it_carries_writes_and_heads_as_the_log_holds_them(server, log):
    wire, quick = requests(server)
    written = [log.append(b"a\r\nPING\r\n"), log.append(b"b", "x", 0), log.append(b"c", "y", 0)]
    written.append(log.append(b"d" * 50_000, "x", written[1].sequence))
    assert log.head() == Head(5, written[-1].time)
    assert requests(server) == [wire, quick + 5]
    assert stored(log)[1:] == written


def test_a_lost_race_is_stale_and_stores_nothing(log):
    log.append(b"winner", "lane", 0)
    with pytest.raises(Stale):
        log.append(b"loser", "lane", 0)
    assert [each.data for each in stored(log)] == [b"first", b"winner"]


def test_threads_each_get_their_own_entry(log):
    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(log.append, [b"%d" % number for number in range(100)]))
    assert stored(log)[1:] == sorted(written)


def test_it_opens_only_for_a_busy_process_and_closes_when_idle(server, open_log, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_CALLS", 5)
    monkeypatch.setattr(shortcut, "IDLE_SECONDS", 0.3)
    log = open_log(f"{server.url}/ops")
    log.head()
    assert len(requests(server)) == 1
    until(lambda: log.head() and len(requests(server)) == 2)
    until(lambda: len(requests(server)) == 1)


def test_closing_the_log_closes_it(server, log):
    log.close()
    until(lambda: requests(server) == [])


def test_a_server_with_no_connection_to_spare_loses_nothing(serve, open_log):
    log = open_log(f"{serve('max_connections: 1').url}/ops")
    written = [log.append(b"%d" % number) for number in range(5)]
    assert stored(log) == written


def test_a_restart_loses_nothing(server, log):
    server.stop()
    server.start()
    written = [log.append(b"second"), log.append(b"third")]
    assert stored(log)[1:] == written


def test_a_write_whose_reply_is_late_is_stored_once_in_its_lane(server, log, monkeypatch):
    monkeypatch.setattr(shortcut, "REQUEST_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool, paused(server):
        write = pool.submit(log.append, b"late", "lane", 0)
        until(lambda: log._connection.troubled_at > 0)
        server.process.send_signal(signal.SIGCONT)
        assert isinstance(write.exception(), Stale | None)
    assert [each.data for each in stored(log)] == [b"first", b"late"]


def test_an_interrupted_request_never_answers_the_next(server, log):
    def interrupt(*_):
        raise TimeoutError("the caller's own")

    before = signal.signal(signal.SIGUSR1, interrupt)
    alarm = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    try:
        with paused(server), pytest.raises(TimeoutError, match="caller's own"):
            alarm.start()
            log.append(b"interrupted")
    finally:
        alarm.join()
        signal.signal(signal.SIGUSR1, before)
    assert log.append(b"next") in stored(log)


def test_a_deleted_stream_is_corrupt(server, log):
    as_operator(server.url, lambda js: js.delete_stream("blackboard_ops"))
    with pytest.raises(Corrupt):
        log.head()
    with pytest.raises(BlackboardError):
        log.append(b"x")


def test_a_roll_by_another_process_is_followed(log, open_log, quick_fences):
    open_log(log.location).roll()
    written = [log.append(b"second"), log.append(b"third")]
    assert (stored(log)[1:], log.head().sequence) == (written, 3)


def test_a_second_reply_never_answers_the_next_request(server, log):
    """In a cluster, a deposed leader or a follower that is cut off may answer too."""

    async def have_it_answered_twice(js):
        asked = await js._nc.subscribe("$JS.API.STREAM.INFO.blackboard_ops")
        await js.account_info()
        log.head()
        request = await asked.next_msg()
        await js._nc.publish(request.subject, request.data, request.reply)
        await js.publish("blackboard.ops.log.lane", b"second")
        await js.stream_info("blackboard_ops")

    as_operator(server.url, have_it_answered_twice)
    assert log.head().sequence == 2
    assert [log.append(b"third")] == stored(log)[2:]


def test_the_echoes_of_other_writers_do_not_prolong_the_wait_for_a_reply(server, log, monkeypatch):
    monkeypatch.setattr(shortcut, "REQUEST_SECONDS", 0.2)
    unanswered = Request("silent", b"")

    async def echo_until_it_gives_up(js):
        await js._nc.subscribe("silent")
        await js.account_info()
        asking = pool.submit(log._connection.ask, log._wire, unanswered, "echo")
        for _ in range(200):
            await js._nc.publish("echo")
            await asyncio.sleep(0.02)
            if asking.done():
                return asking.result().reply
        return "still waiting"

    with ThreadPoolExecutor() as pool:
        assert as_operator(server.url, echo_until_it_gives_up) == b""


def restore(server, entries, **changes):
    """Put the stream back as it was when it held these entries."""

    async def restore(js):
        config = (await js.stream_info("blackboard_ops")).config
        await js.delete_stream(config.name)
        await js.add_stream(config.evolve(**changes))
        for each in entries:
            await js.publish(f"blackboard.ops.log.{each.lane}", each.data)

    as_operator(server.url, restore)


def test_an_unread_echo_from_before_a_restore_gives_no_entry_its_time(server, log, open_log):
    log.append(b"kept", "x", 0)
    backup = stored(log)
    open_log(log.location).append(b"lost", "x", 2)
    restore(server, backup)
    assert [log.append(b"new", "x", 2)] == stored(log)[2:]


def test_an_echo_that_the_loop_heard_before_a_restore_gives_no_entry_its_time(server, open_log):
    url = f"{server.url}/ops"
    open_log(url).close()
    log = open_log(url)
    log.append(b"lost")  # through the loop, which first asks about namesakes
    restore(server, [], republish=None)
    log.head()
    assert [log.append(b"new")] == stored(log)


def test_a_write_just_after_closing_is_refused_in_plain_words(log, open_log):
    log = open_log(log.location)
    log.append(b"second")  # it begins a count of namesakes, which closing cancels
    log.close()
    with pytest.raises(BlackboardError, match="closed"):
        log.append(b"late")


def test_it_is_not_opened_to_another_server_behind_the_same_port(
    serve, open_log, stack, monkeypatch
):
    ours, other = serve(), serve()
    namesake = open_log(f"{other.url}/ops")
    forwarder = stack.enter_context(closing(Proxy(ours.port)))
    monkeypatch.setattr(connection, "BUSY_CALLS", 1000)
    log = open_log(f"nats://127.0.0.1:{forwarder.port}/ops")
    written = [log.append(b"first")]
    namesake.append(b"theirs")
    forwarder._target = other.port
    monkeypatch.setattr(connection, "BUSY_CALLS", 1)
    written.append(log.append(b"second"))
    assert (stored(log), namesake.head().sequence) == (written, 1)


@pytest.mark.parametrize("option", ["verbose", "no_echo", "pedantic"])
def test_it_works_with_the_options_of_the_protocol(server, open_log, option):
    log = open_log(f"{server.url}/ops", nats_options={option: True})
    written = [log.append(b"%d" % number) for number in range(4)]
    assert (requests(server)[1], stored(log)) == (4, written)


def user(permissions):
    users = f"[{{ user: u, password: p, permissions: {{ {permissions} }} }}]"
    return f"{MONITORED}authorization {{ users: {users} }}"


def test_a_user_who_may_not_hear_echoes_writes_each_entry_once(serve, open_log):
    server = serve(user('subscribe: { deny: "blackboard.>" }'))
    log = open_log(f"nats://u:p@127.0.0.1:{server.port}/ops")
    written = [log.append(b"%d" % number) for number in range(4)]
    assert (stored(log), len(requests(server))) == (written, 2)


def test_a_forbidden_lane_is_denied(serve, open_log):
    server = serve(user('publish: { deny: "blackboard.ops.log.lane" }'))
    log = open_log(f"nats://u:p@127.0.0.1:{server.port}/ops")
    log.append(b"first")
    with pytest.raises(Denied, match="permissions"):
        log.append(b"x", "lane", 0)
    assert log.head().sequence == 1


def test_a_signed_login_keeps_to_one_connection(serve, open_log, tmp_path):
    (tmp_path / "seed").write_bytes(seed := nkeys.encode_seed(bytes(32), nkeys.PREFIX_BYTE_USER))
    public = nkeys.from_seed(seed).public_key.decode()
    server = serve(f"{MONITORED}authorization {{ users: [{{ nkey: {public} }}] }}")
    log = open_log(f"{server.url}/ops?nkey={tmp_path}/seed")
    assert [log.head().sequence for _ in range(3)] == [0, 0, 0]
    assert len(requests(server)) == 1
    assert "authentication error" not in (server.store / "nats-server.log").read_text()
