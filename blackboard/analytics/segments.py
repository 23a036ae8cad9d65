"""A table's segments: immutable Parquet files, each with the versions of a range of positions.

A file's name holds its range, size and checksum, and the file appears by an atomic rename. So no
list of files has to be kept in step. If one is missing or damaged, its range is projected again.
"""

import re
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

GRACE_SECONDS = 10.0
"""How long a replaced file is kept, for queries that picked it just before it was replaced."""
ABANDONED_SECONDS = 3600.0
"""An unfinished file of this age is taken to have been left by a killed process."""
_NAME = re.compile(r"(\d+)-(\d+)-(\d+-[0-9a-f]{8})\.parquet")


class Range(Protocol):
    @property
    def after(self) -> int: ...

    @property
    def through(self) -> int: ...


R = TypeVar("R", bound=Range)


class Segment(NamedTuple):
    after: int
    through: int
    checksum: str
    path: Path

    def covers(self, other: "Segment") -> bool:
        wider = self.through - self.after > other.through - other.after
        return wider and self.after <= other.after and other.through <= self.through

    def is_intact(self, *, recheck: bool = False) -> bool:
        """Whether the file matches its checksum. `recheck` rereads a file that looks unchanged."""
        try:
            status = self.path.stat()
            if recheck:
                return _checksum(self.path) == self.checksum
            return _cached_checksum(self.path, status.st_size, status.st_ctime_ns) == self.checksum
        except OSError:
            return False


class Segments:
    """One table's folder, which has the rows after the position `start`."""

    def __init__(self, folder: Path, start: int = 0) -> None:
        self.folder, self._start = folder, start

    def chain(self) -> list[Segment]:
        """The fewest intact segments that cover the longest unbroken range from the start."""
        while True:
            found = self._listed()
            chain = longest_route(found, self._start)
            damaged = [segment for segment in chain if not segment.is_intact()]
            if not damaged:
                self._prune(found, chain)
                return chain
            for segment in damaged:
                segment.path.unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary path in the table's folder, deleted afterwards."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{uuid.uuid4().hex}.tmp"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def adopt(self, path: Path, after: int, through: int) -> Segment:
        """Turn a finished temporary file into a segment."""
        checksum = _checksum(path)
        placed = path.replace(self.folder / f"{after:012}-{through:012}-{checksum}.parquet")
        return Segment(after, through, checksum, placed)

    def stretched(self, segment: Segment, through: int) -> Segment:
        """Copy a segment to a wider range whose extra positions have no rows. Needs no DuckDB."""
        with self.scratch() as path:
            path.write_bytes(segment.path.read_bytes())
            if _checksum(path) != segment.checksum:
                raise OSError(f"{segment.path.name} changed while it was being copied")
            return self.adopt(path, segment.after, through)

    def sweep(self) -> None:
        """Delete the temporary files that killed projectors left."""
        for path in self.folder.glob("*.tmp"):
            if is_older(path, ABANDONED_SECONDS):
                path.unlink(missing_ok=True)

    def _listed(self) -> list[Segment]:
        names: list[str] = []
        with suppress(FileNotFoundError):
            names = [path.name for path in self.folder.iterdir()]
        matches = filter(None, map(_NAME.fullmatch, names))
        return sorted(Segment(int(m[1]), int(m[2]), m[3], self.folder / m[0]) for m in matches)

    def _prune(self, found: list[Segment], chain: list[Segment]) -> None:
        """Delete the segments outside the chain that were replaced over a grace period ago."""
        if not (spare := set(found).difference(chain)):
            return
        settled = [each for each in found if is_older(each.path, GRACE_SECONDS)]
        for segment in spare:
            if any(each.covers(segment) for each in settled) or any(
                each in chain and each.through >= segment.through for each in settled
            ):
                with suppress(OSError):
                    segment.path.unlink()


def longest_route(ranges: Iterable[R], start: int) -> list[R]:
    """The fewest of these sorted ranges that lead furthest from a position."""
    routes: dict[int, list[R]] = {start: []}
    for each in ranges:
        if each.after in routes:
            route = [*routes[each.after], each]
            routes[each.through] = min(routes.get(each.through, route), route, key=len)
    return routes[max(routes)]


def end_of(chain: Sequence[Range], start: int = 0) -> int:
    return chain[-1].through if chain else start


def merge_from(chain: Sequence[Range]) -> int:
    """Where to start merging, so that each segment spans more than all later ones together.

    That keeps their number, and how often a row is rewritten, logarithmic in the log's length.
    """
    end = end_of(chain)
    short = (n for n, each in enumerate(chain) if each.through - each.after <= end - each.through)
    return next(short, len(chain))


def is_older(path: Path, seconds: float) -> bool:
    try:
        return time.time() - path.stat().st_mtime >= seconds
    except FileNotFoundError:
        return False


def checksum_of(blocks: Iterable[bytes]) -> str:
    size = crc = 0
    for block in blocks:
        size, crc = size + len(block), zlib.crc32(block, crc)
    return f"{size}-{crc:08x}"


def _checksum(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return checksum_of(iter(partial(file.read, 2**20), b""))


@lru_cache(maxsize=4096)
def _cached_checksum(path: Path, size: int, changed_ns: int) -> str:
    return _checksum(path)
