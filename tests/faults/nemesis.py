"""The faults. Each method injects one, sees that it bit, and returns once all clients write again.

A method may return the seconds that writes took to resume.
"""

import resource
import shutil
import time

from faults.clients import wait, writing

BOARD = "faults"


class ClusterNemesis:
    FAULTS = ("kill_leader", "drop_replies", "pause_node", "kill_leader", "cut_replies")
    FAULTS += ("restart_all", "pause_leader", "kill_client")
    FAILOVERS = ("kill_leader", "pause_node", "pause_leader", "restart_all")

    def __init__(self, clients, random, cluster, proxies):
        self.clients, self.random, self.cluster, self.proxies = clients, random, cluster, proxies

    def kill_leader(self):
        node = self.cluster.leader(BOARD)
        self.cluster.kill(node)
        seconds = writing(self.clients, time.monotonic())
        self.cluster.start(node)
        self.cluster.ready()
        return seconds

    def pause_node(self):
        self._pause(self.random.randrange(3), self.random.uniform(0.5, 3))

    def pause_leader(self):
        """Long enough, as a rule, for it to wake up deposed."""
        self._pause(self.cluster.leader(BOARD), self.random.uniform(6, 10))

    def restart_all(self):
        for node in range(3):
            self.cluster.kill(node)
        killed = time.monotonic()
        for node in self.random.sample(range(3), 3):
            self.cluster.start(node)
        seconds = writing(self.clients, killed)
        self.cluster.ready()
        return seconds

    def drop_replies(self):
        self._lose("drop", self.random.randint(1, 3))

    def cut_replies(self):
        self._lose("cut", self.random.randint(3, 10))

    def kill_client(self):
        _kill_one(self.clients, self.random)

    def _pause(self, node, seconds):
        self.cluster.pause(node)
        time.sleep(seconds)
        self.cluster.resume(node)
        writing(self.clients, time.monotonic())
        self.cluster.ready()

    def _lose(self, mode, replies):
        for proxy in self.proxies:
            proxy.mode, proxy.dropped = mode, 0
        wait(self.clients, "lost replies", lambda: sum(p.dropped for p in self.proxies) >= replies)
        for proxy in self.proxies:
            proxy.mode = None
        writing(self.clients, time.monotonic())


class EmbeddedNemesis:
    FAULTS = ("kill_client", "fill_disk", "damage_index", "read_only", "delete_derived")
    FAILOVERS = ()

    def __init__(self, clients, random, board):
        self.clients, self.random, self.derived = clients, random, board / "derived"

    def kill_client(self):
        _kill_one(self.clients, self.random)

    def fill_disk(self):
        """No client may write past a seeded offset in any file."""
        since, size = time.monotonic(), self.random.choice([0, 4096, 65536])
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        for client in self.clients:
            resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
        self._refused(self.clients, since)
        for client in self.clients:
            resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, before)
        writing(self.clients, time.monotonic())

    def read_only(self):
        client = self.random.choice(self.clients)
        client.kill()
        since = time.monotonic()
        client.start(read_only=True)
        self._refused([client], since)
        writing(self.clients, time.monotonic())

    def damage_index(self):
        """All are killed, and come back to an index that is cut short or overwritten."""
        for client in self.clients:
            client.kill()
        [index] = self.derived.glob("*/index-*.db")
        index.with_name(f"{index.name}-wal").unlink(missing_ok=True)
        with index.open("r+b") as file:
            if self.random.random() < 0.5:
                file.truncate(index.stat().st_size // 2)
            else:
                file.write(self.random.randbytes(8192))
        for client in self.clients:
            client.start()
        writing(self.clients, time.monotonic())

    def delete_derived(self):
        """The index goes from under running clients."""
        [index] = self.derived.glob("*/index-*.db")
        shutil.rmtree(index.parent, ignore_errors=True)
        writing(self.clients, time.monotonic())

    def _refused(self, clients, since):
        def all_told():
            return all(c.latest.get("error", {}).get("time", 0) > since for c in clients)

        wait(self.clients, "writes to be refused", all_told)


def _kill_one(clients, random):
    client = random.choice(clients)
    client.kill()
    client.start()
    writing(clients, time.monotonic())
