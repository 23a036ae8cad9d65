"""The client processes of a run. Their histories come by pipe, out of a full disk's reach."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

WRITES = ("observe", "bulk", "update", "claim", "release")
PATIENCE_SECONDS = 90
PYTHONPATH = os.pathsep.join(
    filter(None, [str(Path(__file__).parents[1]), os.getenv("PYTHONPATH")])
)


class Stuck(Exception):
    """Something that a run waits for did not happen."""


class Client:
    def __init__(self, folder, name, home, plan):
        self.name, self._folder, self.home, self._plan = name, folder, home, plan
        self.latest = {}
        """The last entry of each kind."""
        self.written = 0
        self.wrote = (0, 0)
        """When the last acknowledged write began and ended."""
        self._pending = None
        self._lives = 0

    def start(self, read_only=False):
        self._lives += 1
        plan = self._plan | {
            "name": self.name,
            "life": f"{self.name}.{self._lives}",
            "parent": os.getpid(),
            "pending": self._pending,
            "seen": self.latest.get("saw", {}).get("position", 0),
            "written": self.written,
            "read_only": read_only,
        }
        with (self._folder / f"{self.name}.stderr").open("a") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "faults.workload", json.dumps(plan)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                process_group=0,
                env=os.environ | {"BLACKBOARD_HOME": str(self.home), "PYTHONPATH": PYTHONPATH},
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def replace(self, **terms):
        """By one whose agents have other terms."""
        self.kill()
        self._plan = self._plan | {"terms": self.terms | terms}
        self.start()

    @property
    def terms(self):
        return self._plan["terms"]

    def kill(self):
        """With its children: one that compacts would go on writing in the run's folder."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._reader.join()
        self.process.stdin.close()
        self.process.stdout.close()

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def _read(self):
        with (self._folder / f"{self.name}.jsonl").open("a") as history:
            for line in self.process.stdout:
                if line.endswith("\n"):
                    history.write(line)
                    self._note(json.loads(line))

    def _note(self, entry):
        if entry["kind"] == "call":
            self._pending = entry["call"]
        elif entry["kind"] in ("ok", "refused"):
            self._pending = None
        if entry["kind"] == "ok" and entry["call"]["verb"] in WRITES:
            self.written += entry["call"].get("size", 0)
            self.wrote = self.latest["call"]["time"], entry["time"]
        self.latest[entry["kind"]] = entry


def wait(clients, what, condition, progress=lambda: None, seconds=PATIENCE_SECONDS):
    """Patience starts afresh whenever `progress` gives something new."""
    deadline, reached = time.monotonic() + seconds, progress()
    while not condition():
        if (now := progress()) != reached:
            deadline, reached = time.monotonic() + seconds, now
        for client in clients:
            if crash := client.latest.get("crash"):
                raise Stuck(f"{client.name} failed: {crash['error']}")
            if status := client.process.poll():
                raise Stuck(f"{client.name} died with status {status}")
        if time.monotonic() > deadline:
            for client in clients:
                client.process.send_signal(signal.SIGUSR1)  # it writes its threads' stacks
            time.sleep(1)
            raise Stuck(f"waited {seconds} s for {what}; the .stderr files hold stacks")
        time.sleep(0.02)


def ask(clients, errand, *arguments):
    """Have each client run one of `errands`, and wait until all have."""
    for client in clients:
        client.latest.pop("errand", None)
        client.tell(json.dumps([errand, *arguments]))
    wait(clients, errand, lambda: all("errand" in client.latest for client in clients))


def writing(clients, since):
    """Wait until each client has had a write acknowledged that it began after `since`."""
    wait(clients, "writes to resume", lambda: all(c.wrote[0] > since for c in clients))
    return time.monotonic() - since
