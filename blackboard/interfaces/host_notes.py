"""Notes by which a hook tells an MCP server which run their conversation is in.

The host is the coding agent, such as Claude Code, that started both processes. The hook leaves a
note under the host's process id, and the server looks for the host among its own ancestors. A
server that finds no note starts a run of its own.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, flock
from pathlib import Path
from typing import NamedTuple

from blackboard.common.checkout import working_folder, worktree
from blackboard.log.locate import home

_MAX_ANCESTORS = 6
_TELLING_WAIT_SECONDS = 0.5
_LAUNCHERS = {"sh", "bash", "dash", "zsh", "fish", "env", "uv", "uvx", "timeout", "blackboard"}


class _Process(NamedTuple):
    pid: int
    parent: int
    name: str
    began: str
    """The start time, which tells this process from an earlier one with the same id."""


def host_process(parent: int) -> str | None:
    """An id for the host: `parent`, or its nearest ancestor that is not a shell or a launcher."""
    hosts = (process for process in _ancestors(parent) if process.name not in _LAUNCHERS)
    return next((f"{host.pid}-{host.began}" for host in hosts), None)


def current_run(location: str, agent: str) -> str | None:
    """The run that a hook began for this process's host and agent, unless it has ended.

    `location` is `Board.location`. Ask before each call: a host can change conversations.
    """
    if host := host_process(os.getppid()):
        for note in _run_notes(host, location, agent, working_folder()):
            with suppress(OSError, ValueError):
                return note.read_text()
    return None


def note_run(host: str, location: str, agent: str, project: Path | None, run: str) -> None:
    for note in _run_notes(host, location, agent, project):
        _write(note, run.encode())


def note_worktree(location: str, run: str, project: Path) -> None:
    """Say where a run works, for a server that serves several worktrees."""
    if top := worktree(project):
        _write(folder() / digest(location, run, "worktree"), os.fsencode(top))


def worktree_of(location: str, run: str) -> Path | None:
    with suppress(OSError):
        return Path(os.fsdecode((folder() / digest(location, run, "worktree")).read_bytes()))
    return None


def note_caller(location: str, run: str, subagent: str) -> None:
    """Say who is about to call the server: a subagent of the run, or with "" the run itself."""
    _write(folder() / digest(location, run, "caller"), subagent.encode(errors="replace"))


def subagent_is_calling(location: str, run: str) -> bool:
    with suppress(OSError):
        return bool((folder() / digest(location, run, "caller")).read_bytes())
    return False


def forget_run(host: str, run: str) -> None:
    for note in folder().glob(f"{host}-*.run"):
        with suppress(OSError, ValueError):
            if note.read_text() == run:
                note.unlink()


def _write(note: Path, content: bytes) -> None:
    with suppress(OSError):
        if note.read_bytes() == content:
            return
    draft = folder(make=True) / os.urandom(8).hex()
    draft.write_bytes(content)
    draft.replace(note)


def _run_notes(host: str, location: str, agent: str, project: Path | None) -> list[Path]:
    """The notes to try in order: the host's run in this worktree, then its latest anywhere."""
    places = [str(worktree(project) or project), ""] if project else [""]
    return [folder() / f"{host}-{digest(location, agent, each)}.run" for each in places]


@contextmanager
def telling(location: str, run: str) -> Iterator[bool]:
    """Take this host's turn to tell a run its news, so that parallel calls do not both tell it.

    Gives False if another call holds the turn for too long. The news then waits for a later reply.
    """
    deadline, our_turn = time.monotonic() + _TELLING_WAIT_SECONDS, False
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(
                (folder(make=True) / digest(location, run, "lock")).open("w")
            )
        except OSError:
            our_turn = True  # with no lock, it is better to tell twice than never
        while not our_turn and time.monotonic() < deadline:
            try:
                flock(lock, LOCK_EX | LOCK_NB)
                our_turn = True
            except BlockingIOError:
                time.sleep(0.002)
        yield our_turn


def digest(*words: str) -> str:
    """A short hash of these words, which is safe as a file's name."""
    return hashlib.sha256("\n".join(words).encode(errors="replace")).hexdigest()[:24]


def folder(*, make: bool = False) -> Path:
    """Where notes on conversations are kept. All of it may be deleted."""
    path = home() / "sessions"
    if make:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def _ancestors(pid: int) -> Iterator[_Process]:
    for _ in range(_MAX_ANCESTORS):
        try:
            process = _process(pid)
        except (OSError, ValueError, IndexError):
            return
        yield process
        pid = process.parent


def _process(pid: int) -> _Process:
    if Path("/proc/self/stat").exists():
        stat = Path(f"/proc/{pid}/stat").read_text(errors="replace")
        name, _, rest = stat.partition("(")[2].rpartition(")")
        fields = rest.split()
        return _Process(pid, int(fields[1]), name, fields[19])
    import subprocess

    asking = ["ps", "-o", "ppid=,lstart=,comm=", "-p", str(pid)]
    try:
        said = subprocess.run(asking, capture_output=True, text=True, timeout=1, check=True).stdout
    except subprocess.SubprocessError as error:
        raise ProcessLookupError(pid) from error
    parent, *began, command = said.strip().split(maxsplit=6)
    return _Process(pid, int(parent), Path(command).name.lstrip("-"), "".join(began))
