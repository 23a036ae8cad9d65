"""One process for each agent. None outlives its parent, however the parent ends.

A child's standard input is a pipe that only the parent holds, and the child ends when it closes.
"""

import os
import subprocess
import sys
import threading
import time
from typing import Self

from blackboard import BlackboardError, Board, Team, Unavailable

from .responders import ROLES

_STOP_SECONDS = 5


def agent_name(role: str, case: str) -> str:
    """An agent keeps its place on a board by name, so each case has names of its own."""
    return f"{role}@{case}"


def role_of(agent: str) -> str:
    return agent.partition("@")[0]


class Crew:
    def __init__(self, location: str, case: str) -> None:
        self._case = case
        self._environment = {**os.environ, "BLACKBOARD": location}  # a URL may hold a password
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, role: str) -> None:
        self.launch(role, __name__, role, self._case)

    def launch(self, role: str, module: str, *arguments: str) -> None:
        self.processes[role] = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill(self, role: str) -> int:
        """End a process with SIGKILL, and give the id that it had."""
        with self.processes.pop(role) as process:
            process.kill()
        return process.pid

    def check(self) -> None:
        for role, process in self.processes.items():
            if (status := process.poll()) is not None:
                raise Unavailable(
                    f"The demo's {role} ended with status {status}.", "Run the demo again."
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes.values():
            assert process.stdin is not None
            process.stdin.close()
        for process in self.processes.values():
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _serve(role: str, case: str) -> None:
    handler, on, options = ROLES[role]
    name, team = agent_name(role, case), Team(case)
    team.agent(on=f"{case}.{on}", name=name, **options)(lambda wake: handler(wake, case))
    threading.Thread(target=_end_with_parent, args=[team], daemon=True).start()
    with Board.open(agent=name, run=f"{name}-{os.getpid()}") as board:
        team.run(board)


def _end_with_parent(team: Team) -> None:
    """Stop the team once the parent has gone, and exit regardless if that takes too long.

    `stop` ends only a run that has begun, so it is repeated.
    """
    os.read(sys.stdin.fileno(), 1)
    for _ in range(_STOP_SECONDS * 20):
        team.stop()
        time.sleep(0.05)
    os._exit(1)


if __name__ == "__main__":
    try:
        _serve(*sys.argv[1:])
    except BlackboardError as error:
        sys.exit(str(error))
