"""The faults. Each method injects one, sees that it bit, and returns once all clients write again.

A method may return the seconds that writes took to resume.
"""

import resource
import shutil
import signal
import time
from contextlib import contextmanager

from faults import trims
from faults.clients import ask, wait, writing
from faults.history import LEASE_SECONDS

BOARD = "faults"


class Nemesis(trims.Trims):
    """The faults that either log can have."""

    def __init__(self, clients, random, folder, owners_location):
        self.clients, self.random = clients, random
        self.folder, self.owners_location = folder, owners_location

    def kill_client(self):
        client = self.random.choice(self.clients)
        client.kill()
        client.start()
        writing(self.clients, time.monotonic())

    def change_concurrency(self):
        client = self.random.choice(self.clients)
        others = [most for most in (1, 2, 3, 5) if most != client.terms["concurrency"]]
        self._replace(client, concurrency=self.random.choice(others))

    def change_partitions(self):
        client = self.random.choice(self.clients)
        following = {"data.left": "data.right", "data.right": None, None: "data.left"}
        self._replace(client, partition_by=following[client.terms["partition_by"]])

    def cancel_calls(self):
        ask([self.random.choice(self.clients)], "cancel_calls")
        writing(self.clients, time.monotonic())

    def fork_while_writing(self):
        with self._alone() as (client, _):
            ask([client], "fork_while_writing")

    def _replace(self, client, **terms):
        """The other clients keep their terms, and declare them again when they reopen the board."""
        client.replace(**terms)
        writing(self.clients, time.monotonic())

    @contextmanager
    def _alone(self):
        """One client, and the others, who close the board: their locks would hide the fault."""
        client, *others = self.random.sample(self.clients, len(self.clients))
        ask(others, "step_aside")
        yield client, others
        ask(others, "come_back")
        writing(self.clients, time.monotonic())


class ClusterNemesis(Nemesis):
    FAULTS = ("kill_leader", "change_partitions", "drop_replies", "pause_client", "pause_node")
    FAULTS += ("change_concurrency", "cut_replies", "kill_leader")
    FAULTS += ("restart_all", "pause_leader", "kill_client", "cancel_calls", "fork_while_writing")
    FAULTS += (*trims.FAULTS, "kill_leader_in_trim")
    FAILOVERS = ("kill_leader", "pause_node", "pause_leader", "restart_all", "kill_leader_in_trim")

    def __init__(self, clients, random, folder, cluster, proxies):
        super().__init__(clients, random, folder, cluster.url(BOARD, "admin"))
        self.cluster, self.proxies = cluster, proxies

    def kill_leader(self):
        node = self.cluster.leader(BOARD)
        self.cluster.kill(node)
        seconds = writing(self.clients, time.monotonic())
        self.cluster.start(node)
        self.cluster.ready()
        return seconds

    def kill_leader_in_trim(self):
        trimmer = self._trimmer()
        for _ in range(self.random.randint(1, self._steps - 1)):
            if trimmer.stdout.readline() == "done\n":
                trimmer.communicate()
                trimmer = self._trimmer()
        self.kill_leader()
        if not self._finish(trimmer, "Unavailable"):
            self.trim()

    def pause_node(self):
        self._pause(self.random.randrange(3), self.random.uniform(0.5, 3))

    def pause_leader(self):
        """Long enough, as a rule, for it to wake up deposed."""
        self._pause(self.cluster.leader(BOARD), self.random.uniform(6, 10))

    def pause_client(self):
        """Until its leases have ended, so that it wakes up with calls that are in other hands."""
        process = self.random.choice(self.clients).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(LEASE_SECONDS + self.random.uniform(0, 1.5))
        process.send_signal(signal.SIGCONT)
        writing(self.clients, time.monotonic())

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


class EmbeddedNemesis(Nemesis):
    FAULTS = ("kill_client", "fill_disk", "damage_index", "read_only", "delete_derived")
    FAULTS += ("change_partitions", "change_concurrency")
    FAULTS += ("fork_and_close", "fork_while_writing", "copy_folder", "read_files", "cancel_calls")
    FAULTS += ("clock_ahead_once", "clock_ahead_a_while", *trims.FAULTS)
    FAILOVERS = ()

    def __init__(self, clients, random, folder):
        super().__init__(clients, random, folder, str(folder / "board"))
        self.derived = folder / "board" / "derived"
        self._days = 0

    def fork_and_close(self):
        with self._alone() as (client, _):
            ask([client], "fork_and_close")

    def copy_folder(self):
        self._open_files("copy_folder")

    def read_files(self):
        self._open_files("read_files")

    def clock_ahead_once(self):
        self._jump([self.random.choice(self.clients)], 0)

    def clock_ahead_a_while(self):
        self._jump(self.clients, self.random.uniform(0.3, 0.8))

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
        index = self._index()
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
        shutil.rmtree(self._index().parent, ignore_errors=True)
        writing(self.clients, time.monotonic())

    def _index(self):
        """The one that clients write through, and not that of the whole history."""
        [index] = (
            each for each in self.derived.glob("*/index-*.db") if "-" not in each.parent.name
        )
        return index

    def _open_files(self, errand):
        """A process that has the board open opens its files too. Another comes and goes."""
        with self._alone() as (client, others):
            ask([client], errand)
            ask(others[:1], "visit")
            writing([client], time.monotonic())

    def _jump(self, clients, seconds):
        """A day ahead of the board, whose time may still be ahead from the last jump."""
        self._days += 1
        ask(clients, "run_ahead", self._days, seconds)
        time.sleep(seconds)
        ask([self.random.choice(self.clients)], "let_lapse")
        writing(self.clients, time.monotonic())

    def _refused(self, clients, since):
        def all_told():
            return all(c.latest.get("error", {}).get("time", 0) > since for c in clients)

        wait(self.clients, "writes to be refused", all_told)
