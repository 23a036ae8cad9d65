"""What deploy/ describes, as processes: servers, a proxy, a thin worker, a trim."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.cluster import CONFIGS, Cluster, _free_ports

from blackboard import BlackboardError, Board

BLACKBOARD = Path(sys.executable).with_name("blackboard")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_thin_clients_work_through_the_proxy_past_a_trim_and_a_lost_server(tmp_path, monkeypatch):
    traefik = shutil.which("traefik") or pytest.skip("traefik is not installed")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    names = ["-subj", "/CN=board", "-addext", "subjectAltName=DNS:localhost,DNS:proxy"]
    subprocess.run(["openssl", "req", "-x509", *key, *names, "-out", "cert.pem"], cwd=tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))

    def start(*command, **variables):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def output(*words, **variables):
        process = start(BLACKBOARD, *words, **variables)
        said = process.stdout.read().strip()
        assert process.wait() == 0
        return said

    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(tmp_path / "nats"))
        shared = {"BLACKBOARD": cluster.create("ops"), "BLACKBOARD_KEYS": tmp_path / "keys"}
        hosts = [shared | {"BLACKBOARD_HOME": tmp_path / f"http{n}"} for n in (1, 2)]
        servers = [start(BLACKBOARD, "serve", "--port", "0", **each) for each in hosts]
        token = output("tokens", "add", "--agent", "worker", "--agent", "curator", **hosts[0])
        addresses = ",".join(each.stdout.readline().split()[-1] for each in servers)
        [port] = _free_ports(1)
        start(
            traefik,
            f"--entryPoints.board.address=127.0.0.1:{port}",
            f"--providers.file.filename={CONFIGS.parent}/proxy.yaml",
            "--global.checkNewVersion=false",
            PROXY_SERVERS=addresses,
            PROXY_TLS=tmp_path,
        )
        thin = {"BLACKBOARD": f"https://localhost:{port}", "BLACKBOARD_TOKEN": token}
        board = stack.enter_context(cluster._until(lambda: opened(*thin.values()), "the proxy"))
        for number in range(4):
            board.state.put("n", number, expect=number)
        output("run", f"{CONFIGS.parent}/team.py:team", "--until-idle", **thin)
        owner = {"BLACKBOARD": cluster.url("ops", "admin"), "BLACKBOARD_AGENT": "owner"}
        output("trim", "0s ago", "--to", tmp_path / "cold", **owner)
        servers[0].kill()
        assert board.status().trimmed_through
        assert board.sql("select count(*) from events where type = 'state.put'").fetchone() == (4,)
        assert board.state.put("n", 4, expect=4).version == 5


def opened(address, token):
    try:
        return Board.open(address, token=token)
    except BlackboardError:
        return None
