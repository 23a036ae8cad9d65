"""The files in deploy/, on a real cluster where one can run and by their own tools where not."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import nats.errors
import pytest
from support.cluster import CONFIGS, NODES, USERS, Cluster

from blackboard import Board, Corrupt, Denied
from blackboard.log import locate

DEPLOY = CONFIGS.parent
PROGRAMS = Path(sys.executable).parent
PASSWORDS = [f"NATS_{user.upper()}_PASSWORD" for user in USERS]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def name():
    return f"b{uuid.uuid4().hex[:8]}"


@pytest.fixture
def new_host(monkeypatch, tmp_path):
    """Boards opened after a call share no keys or derived data with those opened before."""
    return lambda: monkeypatch.setenv("BLACKBOARD_HOME", str(tmp_path / uuid.uuid4().hex))


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def tool(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def texts(board):
    return [event.text for event in board.events("note")]


def blobs(cluster, name):
    with closing(locate.open_log(cluster.url(name, "reader"), create=False)) as log:
        return set(log.blobs.names(""))


def delete(cluster, *streams):
    for stream in streams:
        cluster.connected("admin", lambda client, s=stream: client.jetstream().delete_stream(s))


async def api(client, subject, body=b""):
    reply = json.loads((await client.request(subject, body, timeout=10)).data or "{}")
    assert "error" not in reply, reply
    return reply


def back_up(cluster, stream):
    """Do what `nats stream backup` does, and give a function that puts the stream back to it."""
    chunks = []

    async def save(client):
        inbox = await client.subscribe(client.new_inbox())
        request = json.dumps({"deliver_subject": inbox.subject, "no_consumers": True}).encode()
        saved = await api(client, f"$JS.API.STREAM.SNAPSHOT.{stream}", request)
        while (chunk := await inbox.next_msg(10)).data:
            chunks.append(chunk.data)
            if chunk.reply:
                await chunk.respond(b"")
        return json.dumps({"config": saved["config"], "state": saved["state"]}).encode()

    async def load(client):
        started = await api(client, f"$JS.API.STREAM.RESTORE.{stream}", described)
        for chunk in [*chunks, b""]:
            await api(client, started["deliver_subject"], chunk)

    def restore():
        delete(cluster, stream)
        cluster.connected("admin", load)

    described = cluster.connected("admin", save)
    return restore


def refused(cluster, user, subjects):
    """Those of the subjects on which the server does not let this user publish."""
    errors = []

    async def note(error):
        errors.append(str(error).lower())

    async def publish(client):
        for subject in subjects:
            await client.publish(subject)
        await client.flush()
        await asyncio.sleep(0.05)

    cluster.connected(user, publish, error_cb=note)
    return [each for each in subjects if any(f'"{each.lower()}"' in error for error in errors)]


def test_a_worker_does_all_the_work_and_a_reader_sees_it(cluster, name, new_host, tmp_path):
    url, large = cluster.create(name), {"rows": "x" * 1_500_000}
    with Board.open(url, agent="owner") as worker:
        secret = worker.observe("secret", "Large enough for a blob", data=large)
        worker.observe("bulk", "So is this", data=large)
        for number in range(12):  # enough that a new host reads through a consumer
            worker.observe("filler", str(number))
        worker.tasks.claim(worker.tasks.add("Look").id).done("Looked")
        worker.compact()
        before = blobs(cluster, name)
        worker.erase(secret.id, reason="It was secret")
        assert {blob.partition("-")[0] for blob in before - blobs(cluster, name)} == {
            "content",
            "snapshot",
        }
        worker.compact()
        new_host()
        with Board.open(cluster.url(name, "reader"), agent="auditor") as reader:
            watch = reader.watch("note", timeout=10)
            worker.observe("note", "Seen")
            assert next(iter(watch)).text == "Seen"
            assert [event.data for event in reader.events("bulk")] == [large]
            assert reader.verify().ok
            assert reader.export(tmp_path / "copy.jsonl").digest == worker.status().digest
            with pytest.raises(Denied):
                reader.observe("note", "Not allowed")
        assert texts(worker) == ["Seen"]


@pytest.mark.parametrize("user", ["admin", "worker", "reader"])
def test_each_user_is_refused_what_is_not_its_work(cluster, user):
    servers = ["blackboard.x.new.free.00", "_INBOX.someone.1"]
    changes = ("CREATE", "UPDATE", "DELETE", "RESTORE", "MSG.DELETE", "PEER.REMOVE")
    admins = [f"$JS.API.STREAM.{change}.blackboard_x" for change in changes]
    admins += ["blackboard.x+.trim.parts.a", "blackboard.x+.trim.front.a"]
    writers = ["blackboard.x.log.a", "$O.blackboard_x.C.a", "$JS.API.STREAM.PURGE.OBJ_blackboard_x"]
    everything = [*servers, *admins, *writers, "$JS.API.STREAM.INFO.blackboard_x"]
    expected = {"admin": servers, "worker": servers + admins, "reader": servers + admins + writers}
    assert refused(cluster, user, everything) == expected[user]


def test_a_worker_cannot_purge_the_log(cluster, name):
    cluster.create(name)
    with pytest.raises(nats.errors.Error, match="purge not permitted"):
        cluster.connected("worker", lambda c: c.jetstream().purge_stream(f"blackboard_{name}"))


def test_a_worker_cannot_change_where_a_trimmed_log_begins(cluster, name):
    """It writes on each subject of the list's stream and the front's, and asks to purge them."""

    def trim():
        through = log.roll()
        marker = log.append(b"marker")
        log.cut(through, "base", [b"created", b"upgrade"])
        return marker

    async def meddle(client):
        for stream in (f"blackboard_{name}+", f"blackboard_{name}"):
            for subject in (await client.jetstream().stream_info(stream)).config.subjects:
                for data in [json.dumps(forged).encode()] * 60 + [b"x" * 8000, b"x" * 60_000]:
                    await client.publish(subject, data)
            with pytest.raises(nats.errors.Error, match="purge not permitted"):
                await client.jetstream().purge_stream(stream)

    async def ignore(error):
        """Some of it is refused."""

    admin = f"{cluster.url(name, 'admin')}?max_bytes=10MB"
    with closing(locate.open_log(admin, create=True, replicas=3)) as log:
        log.append(b"one")
        marker, token = trim(), log._parts.present.token
        forged = {"instance": log.instance, "parts": [{"token": token, "after": 9}], "note": "x"}
        cluster.connected("worker", meddle, error_cb=ignore)
        with closing(locate.open_log(cluster.url(name), create=False)) as worker:
            assert (worker.start(), list(worker.read(1, 2))) == ((1, "base"), [marker])
            with pytest.raises(Denied):
                worker.roll()
            assert (trim().sequence, worker.append(b"four").sequence) == (3, 4)


def test_nobody_gets_in_without_a_password(cluster):
    with pytest.raises(Denied):
        Board.open(f"{cluster.urls[0]}/ops")


@pytest.mark.parametrize("loss", ["made again", "restored", "restored and outgrown"])
def test_an_open_board_reports_a_log_that_was_swapped(cluster, name, new_host, loss, monkeypatch):
    monkeypatch.setattr("blackboard.kernel.index.replica.SECOND_LOOK_SECONDS", 0.3)
    url, stream = cluster.create(name), f"blackboard_{name}"
    with Board.open(url, agent="writer") as writer:
        writer.observe("note", "Kept")
        restore = back_up(cluster, stream)
        writer.observe("note", "Lost")
        new_host()
        with Board.open(url, agent="reader") as reader:
            assert texts(reader) == ["Kept", "Lost"]
            new_host()
            if loss == "made again":
                delete(cluster, stream, f"OBJ_{stream}")
                cluster.create(name)
            else:
                restore()
            with Board.open(url, agent="newcomer") as newcomer:
                assert texts(newcomer) == ([] if loss == "made again" else ["Kept"])
                for number in range(0 if loss == "restored" else 5):
                    newcomer.observe("note", f"Another history, {number}")
            with pytest.raises(Corrupt):
                texts(reader)
        with pytest.raises(Corrupt):
            writer.observe("note", "On top of what was lost")


def test_a_cluster_with_tls_serves_only_those_who_trust_it(tmp_path):
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    run(tool("openssl"), "req", "-x509", *key, *subject, "-out", "cert.pem", cwd=tmp_path)
    shutil.copy(tmp_path / "cert.pem", tmp_path / "ca.pem")
    with Cluster(tmp_path, tls=tmp_path) as cluster:
        url = cluster.create("ops")
        with Board.open(url, agent="writer") as board:
            board.observe("note", "Private")
            assert texts(board) == ["Private"]
        with pytest.raises(Denied, match="not trusted"):
            Board.open(url.partition("?")[0])


@pytest.mark.parametrize("missing", PASSWORDS)
def test_no_password_has_a_default(cluster, missing):
    check, environment = (cluster.binary, "-t", "-c", cluster.config), cluster.environment(0)
    assert run(*check, env=environment).returncode == 0
    del environment[missing]
    checked = run(*check, env=environment)
    assert checked.returncode != 0
    assert missing in checked.stderr


def test_compose_is_valid_and_publishes_on_loopback_alone(tmp_path):
    (empty := tmp_path / "env").touch()
    command = tool("docker-compose"), "--env-file", empty, "-f", DEPLOY / "compose.yaml"
    environment = {"PATH": os.defpath, **dict.fromkeys(PASSWORDS, "secret")}
    checked = run(*command, "config", env=environment)
    assert checked.returncode == 0, checked.stderr
    assert run(*command, "config", env=environment | {PASSWORDS[0]: ""}).returncode != 0
    ports = re.findall(r"^ +ports: (.*)", (DEPLOY / "compose.yaml").read_text(), re.MULTILINE)
    assert {port.split(":")[0] for each in ports for port in json.loads(each)} == {"127.0.0.1"}


def test_the_systemd_units_are_valid(cluster, tmp_path):
    for unit in (DEPLOY / "systemd").glob("blackboard-*"):
        text = unit.read_text().replace("/opt/blackboard/bin", str(PROGRAMS))
        text = text.replace("/usr/local/bin/nats-server", str(cluster.binary))
        (tmp_path / unit.name).write_text(text.replace("/usr/local/bin/traefik", "/bin/true"))
    checked = run(tool("systemd-analyze"), "verify", *tmp_path.glob("blackboard-*"))
    assert (checked.returncode, "blackboard-" in checked.stderr) == (0, False), checked.stderr


def test_the_workers_team_runs(cluster, name):
    command = PROGRAMS / "blackboard", "run", f"{DEPLOY}/team.py:team", "--until-idle"
    ran = run(*command, env=os.environ | {"BLACKBOARD": cluster.create(name)})
    assert ran.returncode == 0, ran.stderr


@pytest.mark.slow
def test_a_node_that_lost_its_disk_is_filled_again(tmp_path):
    with Cluster(tmp_path) as cluster, Board.open(cluster.create("ops"), agent="writer") as board:
        board.observe("note", "Before")
        lost = cluster.leader("ops")
        cluster.kill(lost)
        shutil.rmtree(cluster.store(lost))
        board.observe("note", "During")
        cluster.start(lost)
        cluster.ready()
        cluster.kill(next(node for node in NODES if node != lost))
        board.observe("note", "After")  # a majority now needs the node that was lost
        assert texts(board) == ["Before", "During", "After"]
        assert board.verify().ok
