"""Real NATS servers for tests, on free loopback ports."""

import asyncio
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "nats-server.sh"


@cache
def _search():
    return subprocess.run(["bash", SCRIPT], capture_output=True, text=True)


def server_binary():
    """The path of a nats-server. Without one the test is skipped, or in CI fails."""
    found = _search()
    if found.returncode == 0 and found.stdout.strip():
        return Path(found.stdout.strip())
    advice = f"Install nats-server 2.10.27 or later, or set NATS_SERVER. {found.stderr.strip()}"
    return pytest.fail(advice) if os.environ.get("CI") else pytest.skip(advice)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def as_operator(url, action):
    """Await `action(jetstream)` on a plain connection, as someone with the NATS tools might."""
    import nats

    async def run():
        async with await nats.connect(url) as client:
            return await action(client.jetstream())

    return asyncio.run(run())


def until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)  # on a busy machine it runs on for a moment
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)
