"""Keeping a board's time moving when a clock jumps ahead.

A board's time never runs backwards. After one write with a clock that is a day ahead it would stand
still for a day, and no lease would lapse. So an embedded board's time runs on from there instead, a
little slowly, until the machine's clock has caught up. A note in a file keeps the host's processes
in step.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from blackboard.common.errors import Unavailable

PACE = 0.95
_HOUR = 3600 * 10**6
_USUAL_SKEW = _HOUR // 12
_MOST_SKEW = 15 * _HOUR
"""More than any time zone's offset, by which a wrongly set machine is often out."""


def machine_time() -> int:
    return time.time_ns() // 1000


def check_server(server_time: int, board_time: int, location: str) -> None:
    """Refuse a write that a server would stamp far ahead: on JetStream it would freeze leases.

    If the board's own time is ahead of this machine's, then it is this machine that is behind.
    """
    here = machine_time()
    if server_time - here > _MOST_SKEW and board_time <= here + _USUAL_SKEW:
        raise Unavailable(
            f"The clock of the server at {location} is {(server_time - here) // _HOUR} hours ahead "
            "of this machine's and of the board's last write.",
            "Correct whichever clock is wrong. Nothing was written.",
        )


class RunningClock:
    """The machine's time in microseconds, or the board's own while the machine is behind it."""

    def __init__(self, machine: Callable[[], int], note: Path) -> None:
        self.board_time: Callable[[], int] = lambda: 0
        """The time of the board's last commit."""
        self._machine, self._note = machine, note
        self._last = self._read()
        """What the machine's clock said at the last look, and what this one said."""

    def __call__(self) -> int:
        reached, machine = self.board_time(), self._machine()
        if machine >= reached:
            if self._last and reached:
                self._forget()
            return machine
        now = reached
        if (last := self._read() or self._last) and last[1] >= reached:
            # A step that closes most of the gap is the clock being corrected, not time passing.
            now = last[1] + int(min(max(0, machine - last[0]), reached - machine) * PACE)
        self._write(machine, now)
        return now

    def _read(self) -> tuple[int, int] | None:
        try:
            machine, ours = map(int, self._note.read_bytes().split())
        except (OSError, ValueError):
            return None
        return machine, ours

    def _write(self, machine: int, ours: int) -> None:
        self._last = machine, ours
        draft = self._note.with_suffix(f".{os.urandom(8).hex()}")
        with suppress(OSError):
            try:
                draft.write_bytes(b"%d %d" % (machine, ours))
                draft.replace(self._note)
            finally:
                draft.unlink(missing_ok=True)

    def _forget(self) -> None:
        self._last = None
        with suppress(OSError):
            self._note.unlink()


class SharedClock:
    """A clock that its owner sets, and that every process which opens the folder's board goes by.

    Without it, a child of a replay would stamp its write with the real time.
    """

    _FILE = "replay-clock"

    def __init__(self, folder: Path, micros: int) -> None:
        self._path = folder / self._FILE
        self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o644)
        self.set(micros)

    def __call__(self) -> int:
        return self._micros

    def set(self, micros: int) -> None:
        self._micros = micros
        os.pwrite(self._descriptor, b"%020d" % micros, 0)

    def close(self) -> None:
        os.close(self._descriptor)
        self._path.unlink(missing_ok=True)

    @classmethod
    def reader(cls, folder: Path) -> Callable[[], int] | None:
        """A function that reads the folder's clock. None if the folder has no clock."""
        path = os.fspath(folder / cls._FILE)

        def read() -> int:
            try:
                with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                    return int(file.read(20))
            except (OSError, ValueError):
                return machine_time()

        return read if os.path.exists(path) else None  # noqa: PTH110
