"""A real S3 server for tests: SeaweedFS, on free loopback ports, with its telemetry off."""

import json
import os
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.servers import free_port

SCRIPT = Path(__file__).parents[2] / "scripts" / "seaweedfs.sh"
BUCKET = "archive"
WRITER = {"AWS_ACCESS_KEY_ID": "writer-key", "AWS_SECRET_ACCESS_KEY": "writer-secret"}
READER = {"AWS_ACCESS_KEY_ID": "reader-key", "AWS_SECRET_ACCESS_KEY": "reader-secret"}


def configure(monkeypatch, endpoint, keys=WRITER):
    """With keys and an endpoint given, no library looks anywhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {**keys, "AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}.items():
        monkeypatch.setenv(name, value)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")


def _identity(keys, *actions):
    key, secret = keys.values()
    credentials = [{"accessKey": key, "secretKey": secret}]
    return {"name": key, "credentials": credentials, "actions": actions}


@contextmanager
def serving(folder):
    """Gives the endpoint of a server that has `BUCKET`. Without SeaweedFS, the test is skipped."""
    found = subprocess.run(["bash", SCRIPT], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(f"Install SeaweedFS, or set WEED. {found.stderr.strip()}")
    identities = [_identity(WRITER, "Read", "List", "Write"), _identity(READER, "Read", "List")]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = [
        f"{part}.port{end}" for part in ("master", "volume", "filer", "s3") for end in ("", ".grpc")
    ]
    ports = {part: free_port() for part in parts}
    flags = [
        *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
        *("-volume.minFreeSpace=1MiB", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-s3", "-s3.config=s3.json", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *(f"-{part}={port}" for part, port in ports.items()),
    ]
    command = [found.stdout.strip(), "-logtostderr", "server", *flags]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log) as server,
    ):
        try:
            _await(server, f"{ports['s3.port']}/healthz", "GET")
            _await(server, f"{ports['filer.port']}/buckets/{BUCKET}/", "POST")
            yield f"http://127.0.0.1:{ports['s3.port']}"
        finally:
            server.kill()
            for port in ports.values():  # it makes these whatever it is told
                for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    socket.unlink(missing_ok=True)


def _await(server, path, method):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"http://127.0.0.1:{path}", method=method)
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(request, timeout=5):
            return
        time.sleep(0.1)
    pytest.fail("SeaweedFS did not start.")
