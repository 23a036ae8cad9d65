"""The faults that are trims. Each trimmer is a process, on the host that holds the owner's key."""

import os
import shutil
import signal
import subprocess
import sys
import time

from faults.clients import PYTHONPATH, Stuck, wait, writing

FAULTS = ("trim", "kill_trimmer", "trim_past_client", "rival_trims", "hide_trimmed_history")
_FEWEST_STEPS = 14


class Trims:
    """Part of a nemesis, which gives it `clients`, `random`, `folder`, and `owners_location`."""

    def trim(self):
        self._finish(self._trimmer())
        writing(self.clients, time.monotonic())

    def kill_trimmer(self):
        """Half of the time, the trim stays unfinished until a later fault trims."""
        self._finish(self._trimmer(self.random.randint(1, self._steps)), killed=True)
        writing(self.clients, time.monotonic())
        if self.random.random() < 0.5:
            self.trim()

    def rival_trims(self):
        rivals = [self._trimmer(), self._trimmer()]
        if not any([self._finish(each, "Conflict") for each in rivals]):  # noqa: C419
            raise Stuck("neither of two trims finished")
        writing(self.clients, time.monotonic())

    def trim_past_client(self):
        """A host comes back to a log that begins after all it has seen, and must load the base."""
        home = self.random.choice(self.clients).home
        away = [client for client in self.clients if client.home == home]
        derived = self.folder / "board" / "derived"
        # On the embedded log, a paused client could hold the lock that all writers need.
        paused = not derived.exists() and self.random.random() < 0.5
        for client in away:
            client.process.send_signal(signal.SIGSTOP) if paused else client.kill()
        present = [client for client in self.clients if client not in away]
        writing(present, time.monotonic())
        self._finish(self._trimmer(), clients=present)
        for index in derived.glob("*/index-*.db"):  # its clients share one
            shutil.rmtree(index.parent, ignore_errors=True)
        for client in away:
            client.process.send_signal(signal.SIGCONT) if paused else client.start()
        writing(self.clients, time.monotonic())

    def hide_trimmed_history(self):
        """Cold storage is away. A call that needs it is refused, and is made again."""
        cold, hidden = self.folder / "cold", self.folder / "unmounted"
        if not cold.exists():
            self.trim()
        cold.rename(hidden)
        cold.touch()  # so that nothing can be made in its place
        if self._finish(self._trimmer(), "ColdAway", "Unavailable", "Invalid"):
            raise Stuck("a trim finished without its cold storage")
        cold.unlink()
        hidden.rename(cold)
        writing(self.clients, time.monotonic())

    _steps = _FEWEST_STEPS
    """How many the last whole trim took."""

    def _archived(self):
        return set(self.folder.glob("cold/*/*"))

    def _trimmer(self, stop=0):
        arguments = [self.owners_location, str(self.folder / "cold"), str(stop)]
        with (self.folder / "trimmer.stderr").open("a") as errors:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "support.trimmer", *arguments],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | {"PYTHONPATH": PYTHONPATH},
            )

    def _finish(self, trimmer, *excuses, killed=False, clients=None):
        """Wait for a trimmer, and say whether it trimmed."""
        with trimmer:
            try:
                watched = self.clients if clients is None else clients
                wait(watched, "a trim", lambda: trimmer.poll() is not None, self._archived)
            finally:
                trimmer.kill()
            *steps, last = ["", *trimmer.stdout.read().splitlines()]
        if last == "done":
            self._steps = len(steps)
        elif not (last.startswith(excuses) or (killed and trimmer.returncode == -signal.SIGKILL)):
            raise Stuck(f"a trim ended with status {trimmer.returncode}, after: {last}")
        return last == "done"
