"""The catalog: a small DuckDB file of views, which any client can open read-only.

It is written under another name and then renamed, so clients never see it open for writing. Each
edition of the catalog has a folder of hard links to its own file and to the segments that it reads.
That folder is kept while any process has the file open, so a merge cannot take segments away from a
client.

Every process on a host publishes `catalog.duckdb`, with the tables that it knows. One that has
plug-ins also publishes under a name that only processes with the same plug-ins use.
"""

import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Mapping
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from blackboard.kernel import installed
from blackboard.log import disk

from . import schema, segments, sqlgen
from .definitions import Projection, StoredTable
from .projector import PATIENCE_SECONDS, Projector

FILE = "catalog.duckdb"
_LAYOUT = "BLOCK_SIZE 16384, STORAGE_VERSION 'v1.2.0'"
"""Keeps the file small, and readable by clients older than our own DuckDB."""
_PROBE = """
import fcntl, sys
for number, path in enumerate(sys.argv[1:]):
    try:
        with open(path, "r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        pass
    except OSError:
        continue
    print(number)
"""
"""A program that prints the number of each file that no process has locked."""


def own_file() -> str:
    """The name of the catalog that is sure to have this process's plug-ins' tables."""
    packages = sorted(feature.package for feature in installed.plug_ins().features)
    return f"catalog_{sha256(repr(packages).encode()).hexdigest()[:8]}.duckdb" if packages else FILE


def _editions(folder: Path, catalog: Path) -> Path:
    """The folder of this catalog's editions.

    Each catalog has its own, because the first release prunes all but one edition in `editions`.
    """
    return folder / catalog.stem.replace("catalog", "editions")


def publish(
    projector: Projector, needed: Mapping[Projection, set[str]], catalog: Path
) -> tuple[int, dict[Projection, str]]:
    """Replace the catalog. Returns its position, and why each missing read model was left out."""
    position, editions = projector.view.position, _editions(projector.folder, catalog)
    edition = editions / f"{position}-{uuid.uuid4().hex}"

    def stored(table: StoredTable) -> str:
        chain = projector.complete(table)
        links = [edition / f"{table.name}-{segment.path.name}" for segment in chain]
        for segment, link in zip(chain, links, strict=True):
            link.hardlink_to(segment.path)
        return projector.versions(table, links)

    edition.mkdir(parents=True)
    # DuckDB cannot create a database under some folder names, so it is built in a temporary folder.
    # That leaks nothing, because a catalog holds only view definitions.
    with TemporaryDirectory() as scratch, closing(projector.database.cursor()) as cursor:
        path = Path(scratch) / FILE
        cursor.execute(f"ATTACH {sqlgen.text(path)} AS edition ({_LAYOUT}); USE edition")
        problems = schema.define(cursor, needed, stored, temporary=False, commented=True)
        cursor.execute("CHECKPOINT; USE memory; DETACH edition")
        shutil.copyfile(path, edition / "draft")
    if problems and projector.was_disturbed():
        raise OSError("a segment changed while the catalog was being written")
    (edition / FILE).hardlink_to(edition / "draft")
    os.utime(edition)
    # Without the lock, a newer edition could come between the check and the replacement.
    with disk.locked(projector.folder, PATIENCE_SECONDS):
        if (ahead := _superseding(projector.folder, catalog)) > position:
            return ahead, problems
        (edition / "draft").replace(catalog)
        shared = catalog.with_name(FILE)
        if shared != catalog and _superseding(projector.folder, shared) <= position:
            (edition / "draft").hardlink_to(edition / FILE)
            (edition / "draft").replace(shared)
    prune(projector.folder, catalog)
    return position, problems


def _superseding(folder: Path, catalog: Path) -> int:
    """Start the grace period of the catalog's published edition, and give that one's position."""
    for edition in folder.glob("editions*/*"):
        if _is_published(edition, catalog):
            os.utime(edition)
            return int(edition.name.partition("-")[0])
    return 0


def stamp(folder: Path, catalog: Path) -> object:
    """The sizes and times of the published edition's files, or None if there is no edition."""
    for edition in _editions(folder, catalog).glob("*"):
        if _is_published(edition, catalog):
            found = {path: path.stat() for path in edition.iterdir()}
            return {path: (each.st_size, each.st_mtime_ns) for path, each in found.items()}
    return None


def _is_published(edition: Path, catalog: Path) -> bool:
    try:
        return (edition / FILE).samefile(catalog)
    except OSError:
        return False


def prune(folder: Path, catalog: Path) -> None:
    """Delete old editions whose grace period is over and that no process has open."""

    def is_due(edition: Path) -> bool:
        finished = (edition / FILE).exists()
        wait = segments.GRACE_SECONDS if finished else segments.ABANDONED_SECONDS
        published = any(_is_published(edition, each) for each in (catalog, catalog.with_name(FILE)))
        return segments.is_older(edition, wait) and not published

    for edition in _unheld(list(filter(is_due, _editions(folder, catalog).glob("*")))):
        shutil.rmtree(edition, ignore_errors=True)


def _unheld(editions: list[Path]) -> list[Path]:
    """The editions that no DuckDB client has open, judged by DuckDB's lock on the file.

    A child process tests the locks, because a process cannot see its own POSIX locks, and would
    release them by opening and closing the file.
    """
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        if editions:
            probe = [sys.executable, "-I", "-S", "-c", _PROBE, *(str(e / FILE) for e in editions)]
            free = subprocess.check_output(probe, stdin=subprocess.DEVNULL, timeout=30)
            return [editions[int(number)] for number in free.split()]
    return []
