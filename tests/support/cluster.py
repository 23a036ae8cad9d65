"""Three real NATS servers on loopback, started from the files in deploy/nats."""

import asyncio
import json
import secrets
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

import nats
from support.servers import server_binary

CONFIGS = Path(__file__).parents[2] / "deploy" / "nats"
NODES = range(3)
USERS = ("admin", "worker", "reader", "system", "route")
PATIENCE_SECONDS = 40


class Cluster:
    """Nodes are 0, 1 and 2. Each keeps its ports and its store under `folder` across restarts.

        with Cluster(tmp_path) as cluster:
            url = cluster.create("ops")  # three replicas; the worker's URL
            cluster.kill(cluster.leader("ops"))

    `tls` is a folder that holds ca.pem, cert.pem and key.pem.
    """

    def __init__(self, folder, *, binary=None, tls=None):
        self.folder = Path(folder)
        self.binary = binary or server_binary()
        self.tls = tls
        self.config = CONFIGS / ("node-tls.conf" if tls else "node.conf")
        self.passwords = {user: f"p{secrets.token_hex(16)}" for user in USERS}
        ports = _free_ports(9)
        self.ports, self._routes, self._monitors = ports[:3], ports[3:6], ports[6:]
        self.processes = {}
        self._paused = set()

    def __enter__(self):
        try:
            for node in NODES:
                self.start(node)
            self.ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for node in self.processes:
            self.kill(node)

    @property
    def urls(self):
        """Each server's URL, without credentials."""
        return [f"nats://127.0.0.1:{port}" for port in self.ports]

    def url(self, board, user="worker", *, ports=None):
        """A board's URL, with credentials. `ports` may name proxies in front of the nodes."""
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports or self.ports)
        rest = f"{user}:{self.passwords[user]}@{hosts}/{board}"
        return f"tls://{rest}?tlsca={self.tls / 'ca.pem'}" if self.tls else f"nats://{rest}"

    def create(self, board):
        """Make a board of three replicas as the admin, and give the worker's URL for it."""
        from blackboard import Board

        Board.open(self.url(board, "admin"), create=True, replicas=3).close()
        return self.url(board)

    def store(self, node):
        return self.folder / f"node{node}"

    def environment(self, node):
        login = f"route:{self.passwords['route']}"
        variables = {
            "NATS_NODE": f"node{node}",
            "NATS_LISTEN": f'"127.0.0.1:{self.ports[node]}"',
            "NATS_CLUSTER_LISTEN": f'"127.0.0.1:{self._routes[node]}"',
            "NATS_MONITOR": f'"127.0.0.1:{self._monitors[node]}"',
            "NATS_ROUTES": json.dumps([f"nats://{login}@127.0.0.1:{p}" for p in self._routes]),
            "NATS_STORE": f'"{self.store(node)}"',
        }
        for user, password in self.passwords.items():
            variables[f"NATS_{user.upper()}_PASSWORD"] = password
        for part in ("ca", "cert", "key") if self.tls else ():
            variables[f"NATS_TLS_{part.upper()}"] = f'"{self.tls / part}.pem"'
        return variables

    def start(self, node):
        """Start a node unless it runs. It may not have caught up yet: `ready` waits for that."""
        if node in self._alive():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / f"node{node}.log").open("ab") as output:
            self.processes[node] = subprocess.Popen(
                [self.binary, "--config", self.config],
                env=self.environment(node),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._until(lambda: self._monitor(node, "/varz"), f"node {node} to listen")

    def kill(self, node):
        self.processes[node].kill()
        self.processes[node].wait()
        self._paused.discard(node)

    def pause(self, node):
        self.processes[node].send_signal(signal.SIGSTOP)
        self._paused.add(node)

    def resume(self, node):
        self.processes[node].send_signal(signal.SIGCONT)
        self._paused.discard(node)

    def ready(self):
        """Wait until every node that is awake has a leader and has caught up."""
        self._until(lambda: all(self._monitor(n, "/healthz") for n in self._awake()), "health")

    def leader(self, board):
        """The node that leads a board's log, once one that is awake does."""

        def leaders():
            return [n for n in self._awake() if self._log(n, board).get("leader") == f"node{n}"]

        return self._until(leaders, f"a leader of {board}")[0]

    def connected(self, user, action, **options):
        """Await `action(client)` on a plain connection, as someone with the NATS tools might."""
        if self.tls:
            options["tls"] = ssl.create_default_context(cafile=self.tls / "ca.pem")

        async def run():
            url = self.urls[self._awake()[0]]
            login = {"user": user, "password": self.passwords[user]}
            async with await nats.connect(url, **login, **options) as client:
                return await action(client)

        return asyncio.run(run())

    def _alive(self):
        return [node for node, process in self.processes.items() if process.poll() is None]

    def _awake(self):
        return [node for node in self._alive() if node not in self._paused]

    def _log(self, node, board):
        """Of the board's streams, the oldest that takes entries: a trim closes one for another."""
        report = self._monitor(node, "/jsz?acc=BOARDS&streams=true&config=true") or {}
        taking = [
            stream
            for account in report.get("account_details", ())
            for stream in account.get("stream_detail", ())
            if stream["name"].partition("+")[0] == f"blackboard_{board}"
            and any(subject.endswith(">") for subject in stream["config"]["subjects"])
        ]
        return min(taking, key=lambda each: each["created"], default={}).get("cluster", {})

    def _monitor(self, node, path):
        connection = HTTPConnection("127.0.0.1", self._monitors[node], timeout=2)
        try:
            with suppress(OSError):
                connection.request("GET", path)
                reply = connection.getresponse()
                return json.load(reply) if reply.status == 200 else None
        finally:
            connection.close()

    def _until(self, look, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := look()):
            if time.monotonic() > deadline:
                logs = [log.read_text()[-600:] for log in sorted(self.folder.glob("node*.log"))]
                raise TimeoutError("\n".join([f"Waited in vain for {what}.", *logs]))
            time.sleep(0.03)
        return found


def _free_ports(count):
    """All are held until the last is chosen, so no two are the same."""
    with ExitStack() as held:
        probes = [held.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]
