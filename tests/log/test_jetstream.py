"""What is particular to JetStream: operators, restarts, pauses, failover and logging in."""

import shutil
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import nkeys
import pytest
from support.servers import as_operator, free_port, paused, until

from blackboard.common.errors import Corrupt, Denied, Invalid, Unavailable
from blackboard.log.contract import Append, Entry, Stale
from blackboard.log.jetstream import connection, consumer, tail, wire
from blackboard.log.jetstream import log as jetstream
from blackboard.log.jetstream.connection import DOUBT_SECONDS

USER = "authorization { user: agent, password: 's3cret/@' }\n"


@pytest.fixture(autouse=True)
def quick_doubts(monkeypatch):
    monkeypatch.setattr(connection, "DOUBT_SECONDS", 0.05)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "RETRY_SECONDS", 0.3)
    monkeypatch.setattr(connection, "DIAL_SECONDS", 0.5)
    monkeypatch.setattr(consumer, "REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(wire, "REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(wire, "SLOWEST_BYTES_PER_SECOND", 10**9)


@pytest.fixture
def log(nats_server, open_log):
    return open_log(f"{nats_server.url}/{uuid.uuid4().hex}")


def operate(log, action):
    """Await `action(jetstream, stream)` on the log's stream, behind the log's back."""
    url, _, name = log.location.rpartition("/")
    return as_operator(url, lambda js: action(js, f"blackboard_{name}"))


def info(log):
    return operate(log, lambda js, stream: js.stream_info(stream))


def fill(log, count):
    return [log.append(b"%d" % number) for number in range(count)]


def test_the_stream_keeps_everything(log):
    config = info(log).config
    assert (config.storage, config.deny_delete, config.deny_purge) == ("file", True, True)
    assert (config.max_msgs, config.max_bytes, config.max_msgs_per_subject) == (-1, -1, -1)
    assert (config.max_age, config.allow_direct) == (0, False)
    assert log.rewrite({}) is False


def test_an_entry_carries_no_message_id(log):
    log.append(b"x", "lane", 0)
    message = operate(log, lambda js, stream: js.get_msg(stream, 1))
    assert message.subject.endswith(".log.lane")
    assert "Nats-Msg-Id" not in (message.headers or {})


def test_blobs_are_ordinary_objects_and_deleting_frees_them(log):
    async def fetch(js, bucket):
        return (await (await js.object_store(bucket)).get("b")).data

    log.blobs.put("b", b"old")
    log.blobs.put("b", b"new")
    assert operate(log, fetch) == b"new"
    log.blobs.delete("b")
    assert operate(log, lambda js, name: js.stream_info(f"OBJ_{name}")).state.messages == 0


def test_a_blob_without_its_chunks_is_corrupt(log):
    log.blobs.put("b", b"data")
    operate(log, lambda js, name: js.purge_stream(f"OBJ_{name}", subject=f"$O.{name}.C.>"))
    with pytest.raises(Corrupt, match="Blob b"):
        log.blobs.get("b")


@pytest.mark.parametrize(("count", "missing"), [(5, 3), (30, 1), (30, 17), (30, 30)])
def test_a_gap_is_reported_not_skipped_or_waited_for(nats_server, open_log, count, missing):
    name = uuid.uuid4().hex
    lax = {"name": f"blackboard_{name}", "subjects": [f"blackboard.{name}.log.>"]}
    as_operator(nats_server.url, lambda js: js.add_stream(description="blackboard log 1", **lax))
    log = open_log(f"{nats_server.url}/{name}")
    written, seen = fill(log, count), []
    operate(log, lambda js, stream: js.delete_msg(stream, missing))
    with pytest.raises(Corrupt, match=f"Entry {missing} "):
        seen.extend(log.read(0, count))
    assert seen == written[: missing - 1]
    until(lambda: info(log).state.consumer_count == 0)


def test_a_stream_deleted_or_made_again_is_corrupt(log, open_log):
    fill(log, 2)
    operate(log, lambda js, stream: js.delete_stream(stream))
    for use in (log.head, lambda: log.append(b"x"), lambda: list(log.read(0, 20))):
        with pytest.raises(Corrupt, match="deleted or replaced"):
            use()
    assert open_log(log.location).instance != log.instance
    for use in (log.head, lambda: log.append(b"x")):
        with pytest.raises(Corrupt, match="deleted or replaced"):
            use()


def test_someone_elses_stream_is_left_alone(nats_server, open_log):
    as_operator(nats_server.url, lambda js: js.add_stream(name="blackboard_taken"))
    with pytest.raises(Invalid, match="not a board"):
        open_log(f"{nats_server.url}/taken")


def test_a_slow_reader_with_a_small_buffer_outlives_its_consumer(log, monkeypatch):
    async def remove_consumer(js, stream):
        (found,) = await js.consumers_info(stream)
        await js.delete_consumer(stream, found.name)
        return found.delivered.stream_seq

    monkeypatch.setattr(consumer, "PAGE_BYTES", 2000)
    monkeypatch.setattr(consumer, "REQUEST_SECONDS", 0.5)
    written = fill(log, 200)
    reader = log.read(0, 200)
    first = next(reader)
    assert operate(log, remove_consumer) < 50
    assert [first, *reader] == written


@pytest.mark.parametrize("ending", ["reader", "log"])
def test_an_unfinished_read_leaves_no_consumer(log, monkeypatch, ending):
    monkeypatch.setattr(consumer, "PAGE_MESSAGES", 5)
    fill(log, 20)
    reader = log.read(0, 20)
    next(reader)
    assert info(log).state.consumer_count == 1
    (reader if ending == "reader" else log).close()
    until(lambda: info(log).state.consumer_count == 0)


def test_a_paused_server_is_an_error_and_never_the_end(serve, open_log, impatient, monkeypatch):
    monkeypatch.setattr(consumer, "PAGE_MESSAGES", 5)
    server = serve()
    log = open_log(f"{server.url}/ops")
    written = fill(log, 30)
    reader = log.read(0, 30)
    next(reader)
    with paused(server):
        log.wait(30, 0.01)
        for use in (lambda: list(reader), lambda: open_log(log.location)):
            with pytest.raises(Unavailable, match="no answer"):
                use()
    assert list(log.read(0, 30)) == written


def test_a_write_whose_reply_is_late_is_stored_once_in_its_lane(serve, open_log, monkeypatch):
    server = serve()
    log = open_log(f"{server.url}/ops")
    monkeypatch.setattr(wire, "REQUEST_SECONDS", 0.2)
    with ThreadPoolExecutor() as pool, paused(server):
        write = pool.submit(log.append, b"x", "lane", 0)
        time.sleep(0.5)
        server.process.send_signal(signal.SIGCONT)
        assert isinstance(write.exception(), Stale)
    assert log.head().sequence == 1


def test_pipelined_writes_whose_replies_are_late_are_sent_again(serve, open_log, monkeypatch):
    server = serve()
    log = open_log(f"{server.url}/ops")
    log.append(b"first")
    monkeypatch.setattr(wire, "REQUEST_SECONDS", 0.2)
    with ThreadPoolExecutor() as pool, paused(server):
        write = pool.submit(log.append_all, [Append(b"a"), Append(b"b", "lane", 0), Append(b"c")])
        until(lambda: log._connection.troubled_at > 0)
        server.process.send_signal(signal.SIGCONT)
        free, guarded, last = write.result()
    stored = list(log.read(0, log.head().sequence))
    assert isinstance(guarded, Stale)
    assert ({free, last} <= {*stored}, [each.data for each in stored].count(b"b")) == (True, 1)


def test_a_full_stream_fails_only_the_pipelined_writes_that_do_not_fit(nats_server, open_log):
    log = open_log(f"{nats_server.url}/{uuid.uuid4().hex}")

    async def shrink(js, stream):
        await js.update_stream((await js.stream_info(stream)).config, max_bytes=10_000)

    operate(log, shrink)
    outcomes = log.append_all([Append(b"a"), Append(b"x" * 20_000), Append(b"b")])
    assert [*map(type, outcomes)] == [Entry, Unavailable, Entry]
    assert list(log.read(0, log.head().sequence)) == outcomes[::2]


def test_a_tail_is_not_deaf_after_restarts(serve, open_log, monkeypatch):
    server = serve()
    writer, follower = open_log(f"{server.url}/ops"), open_log(f"{server.url}/ops")
    monkeypatch.setattr(tail, "POLL_SECONDS", 0.1)
    written = []

    def follow():
        seen = []
        while len(seen) < 60:
            follower.wait(len(seen), 60)
            seen += follower.read(len(seen), follower.head().sequence)
        return seen

    with ThreadPoolExecutor() as pool, closing(follower):
        following = pool.submit(follow)
        for _ in range(5):
            server.process.kill()
            server.process.wait()
            filling = pool.submit(fill, writer, 12)
            server.start()
            written += filling.result()
        assert following.result(30) == written
        monkeypatch.setattr(tail, "POLL_SECONDS", 60)
        waiter = pool.submit(follower.wait, 60, 60)
        with pytest.raises(TimeoutError):
            waiter.result(0.1)
        writer.append(b"news")
        waiter.result(10)
    assert info(writer).state.consumer_count <= 5


def test_a_cluster_carries_on_when_the_leader_dies(serve, open_log, monkeypatch):
    monkeypatch.setattr(connection, "DOUBT_SECONDS", 20)  # the cluster is still forming
    ports = [free_port() for _ in range(3)]
    routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
    servers = {
        f"n{port}": serve(
            f"server_name: n{port}\n"
            f'cluster {{ name: test, listen: "127.0.0.1:{port}", routes: [{routes}] }}\n'
        )
        for port in ports
    }
    first = open_log(f"{servers[f'n{ports[0]}'].url}/ops", replicas=3)
    written = [first.append(b"before", "lane", last) for last in range(12)]
    first.blobs.put("b", b"kept")
    leader = servers[info(first).cluster.leader]
    log = open_log(f"{leader.url}/ops")
    monkeypatch.setattr(connection, "DOUBT_SECONDS", DOUBT_SECONDS)
    leader.process.kill()
    leader.process.wait()
    written.append(log.append(b"after"))
    assert list(log.read(0, written[-1].sequence))[:13] == written
    with pytest.raises(Stale):
        log.append(b"late", "lane", 11)
    assert log.blobs.get("b") == b"kept"


def test_one_live_host_is_enough(nats_server, open_log, caplog):
    dead = f"127.0.0.1:{free_port()}"
    assert open_log(f"nats://{dead},127.0.0.1:{nats_server.port}/hosts").head().sequence == 0
    with pytest.raises(Unavailable, match=f"nats://{dead}/ops: connection refused"):
        open_log(f"nats://agent:s3cret@{dead}/ops")
    assert caplog.records == []


def test_a_server_without_jetstream_is_named(serve, open_log):
    server = serve("jetstream: disabled\n")
    with pytest.raises(Unavailable, match="JetStream is not enabled"):
        open_log(f"{server.url}/ops")


def test_replicas_need_a_cluster(nats_server, open_log):
    with pytest.raises(Invalid, match="replica"):
        open_log(f"{nats_server.url}/replicated", replicas=3)


def test_a_small_payload_limit_is_the_logs_limit(serve, open_log):
    log = open_log(f"{serve('max_payload: 65536').url}/ops")
    with pytest.raises(Invalid, match="limit"):
        log.append(b"x" * (65536 - 10), "lane", 0)
    assert log.append(b"x" * log.max_bytes, "lane", 0).sequence == 1
    log.blobs.put("b", b"x" * 200_000)
    assert log.blobs.get("b") == b"x" * 200_000


def test_an_old_server_gets_a_warning(nats_server, open_log, monkeypatch):
    monkeypatch.setattr(jetstream, "OLDEST_SERVER", (99, 0, 0))
    with pytest.warns(RuntimeWarning, match="cannot promise"):
        open_log(f"{nats_server.url}/old")


def test_a_password_comes_from_the_url_the_options_or_the_environment(
    serve, open_log, monkeypatch, caplog
):
    host = f"127.0.0.1:{serve(USER).port}"
    for login in ("", "agent:wr0ng@"):
        with pytest.raises(Denied, match="refused the credentials") as raised:
            open_log(f"nats://{login}{host}/ops")
        assert "wr0ng" not in str(raised.value)
    log = open_log(f"nats://agent:s3cret%2F%40@{host}/ops")
    assert log.location == f"nats://{host}/ops"
    login = {"user": "agent", "password": "s3cret/@"}
    assert open_log(log.location, nats_options=login).instance == log.instance
    monkeypatch.setenv("NATS_USER", "agent")
    monkeypatch.setenv("NATS_PASSWORD", "s3cret/@")
    assert open_log(log.location).instance == log.instance
    assert caplog.records == []


def test_a_token_logs_in(serve, open_log):
    port = serve("authorization { token: t0ken }").port
    assert open_log(f"nats://t0ken@127.0.0.1:{port}/ops").head().sequence == 0


def test_an_nkey_logs_in(serve, open_log, tmp_path):
    seed = nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_USER)
    (tmp_path / "seed").write_bytes(seed + b"\r\n")
    public = nkeys.from_seed(seed).public_key.decode()
    server = serve(f"authorization {{ users: [{{ nkey: {public} }}] }}")
    assert open_log(f"{server.url}/ops?nkey={tmp_path}/seed").head().sequence == 0


@pytest.mark.parametrize("option", ["creds", "nkey", "tlsca", "tlscert"])
@pytest.mark.parametrize("file", ["junk", "absent"])
def test_a_bad_credentials_file_is_refused(nats_server, open_log, tmp_path, option, file):
    (tmp_path / "junk").write_text("junk\n")
    with pytest.raises(Invalid):
        open_log(f"{nats_server.url}/ops?{option}={tmp_path / file}")


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_is_verified_and_never_dropped(serve, open_log, nats_server, tmp_path, caplog):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    server = serve(
        f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true }}'
    )
    url = f"tls://127.0.0.1:{server.port}/ops"
    log = open_log(f"{url}?tlsca={cert}&tlscert={cert}&tlskey={key}")
    assert log.append(b"x").sequence == 1
    log.close()
    assert not caplog.text
    with pytest.raises(Denied, match="not trusted"):
        open_log(url)
    with pytest.raises(Denied, match="client certificate"):
        open_log(f"{url}?tlsca={cert}")
    with pytest.raises(Unavailable):
        open_log(f"tls://127.0.0.1:{nats_server.port}/ops?tlsca={cert}")


def test_a_forbidden_subject_is_denied(serve, open_log):
    user = '{ user: u, password: p, permissions: { publish: { deny: "blackboard.>" } } }'
    log = open_log(f"nats://u:p@127.0.0.1:{serve(f'authorization {{ users: [{user}] }}').port}/Ops")
    with pytest.raises(Denied, match="permissions"):
        log.append(b"x")
    assert log.head().sequence == 0


def test_reading_goes_on_while_no_consumer_answers(nats_server, open_log, monkeypatch):
    async def placed_on_a_dead_node(*arguments):
        raise TimeoutError

    log = open_log(f"{nats_server.url}/no-consumer")
    written = [log.append(b"entry") for _ in range(35)]
    monkeypatch.setattr(consumer.Consumer, "pull", placed_on_a_dead_node)
    monkeypatch.setattr(connection, "RETRY_SECONDS", 2)
    assert list(log.read(0, 35)) == written
