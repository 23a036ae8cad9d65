"""What this host remembers of a conversation between its hooks. All of it may be deleted."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from blackboard.interfaces import host_notes
from blackboard.kernel.model.secrets import scrub

KEPT_SECONDS = 30 * 24 * 3600
EDITED = "edited"
"""The note of the files that this turn has edited."""
OWED = "briefing-owed"
"""The note that a briefing is owed. It lasts from a start or a compaction until one is shown."""
REST_OWED = "opening-owed"
"""The note that the MCP server gave that briefing. A hook must still give what comes with it:
the preferences, the mirror's troubles and the shell's flags.

The note is not empty if the server gave the preferences too.
"""
RENEWED = "renewed"
"""The note that hooks keep this run alive."""
LEASE_SECONDS = 30 * 60
"""The lease of such a run and of its claims, whoever makes or renews them."""


class Notes:
    """A small file for each note, so that hooks that run at once need no lock."""

    def __init__(self, location: str, run: str) -> None:
        self._folder = host_notes.folder() / host_notes.digest(location, run)

    def has(self, name: str, *, within: float = KEPT_SECONDS) -> bool:
        try:
            return 0 <= time.time() - (self._folder / name).stat().st_mtime < within
        except OSError:
            return False

    def read(self, name: str) -> str:
        try:
            return (self._folder / name).read_text("utf-8", "replace")
        except OSError:
            return ""

    def write(self, name: str, text: str = "", *, mode: str = "w") -> None:
        with noting_trouble():
            if not self._folder.is_dir():
                host_notes.folder(make=True)
                self._folder.mkdir(exist_ok=True)
            with (self._folder / name).open(mode, encoding="utf-8", errors="replace") as file:
                file.write(text)

    def add(self, name: str, items: Iterable[str]) -> None:
        """Add to a list. An item is one line."""
        if lines := "".join(f"{time.time():.0f} {item}\n" for item in items):
            self.write(name, lines, mode="a")

    def items(self, name: str, *, within: float = KEPT_SECONDS) -> list[str]:
        """The items added to a list in the last `within` seconds, without repeats."""
        since = time.time() - within
        lines = (line.partition(" ") for line in self.read(name).split("\n"))
        return [*dict.fromkeys(x for at, _, x in lines if at.isdigit() and int(at) > since)]

    def drop(self, *names: str) -> None:
        for name in names:
            with suppress(OSError):
                (self._folder / name).unlink()

    def drop_all(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def lease_in(location: str, run: str | None, otherwise: float) -> float:
    """The lease to use in a run: the hooks' own if they keep it alive, or else `otherwise`."""
    return LEASE_SECONDS if run and Notes(location, run).has(RENEWED) else otherwise


def drop_old_notes() -> None:
    for note in host_notes.folder(make=True).iterdir():
        with suppress(OSError):
            if time.time() - note.stat().st_mtime > KEPT_SECONDS:
                if note.is_dir():
                    shutil.rmtree(note)
                else:
                    note.unlink()


@contextmanager
def noting_trouble() -> Iterator[None]:
    """Go on after a step that fails, and leave its error where a person can find it."""
    try:
        yield
    except Exception as error:
        with suppress(OSError):
            said = scrub(f"{time.ctime()} {type(error).__name__}: {error}")[:2000]
            (host_notes.folder(make=True) / "last-error.txt").write_text(
                f"{said}\n", "utf-8", "replace"
            )
