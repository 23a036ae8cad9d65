"""Snapshots of the working index, kept beside the log so that a new host need not replay it.

A snapshot is the whole index, history and all, in compressed parts under a signed manifest. The
manifest is written last and deleted first, so a killed publisher leaves only parts that the next
one sweeps. A snapshot that is untrusted, damaged or of another fold is passed over.
"""

import logging
import os
import re
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from blackboard.common.errors import Corrupt, Denied, Unavailable
from blackboard.log import database
from blackboard.log.contents import SNAPSHOT_BLOBS
from blackboard.log.contract import Cut, Log
from blackboard.log.keys import Signer, verify

from . import snapshot_signers
from .replica import Replica
from .revision import revision
from .tables import Progress, Tables

PART_BYTES = 4 * 2**20
KEPT = 2
OTHER_REVISIONS_KEPT = 3
_DOMAIN = b"agent-blackboard snapshot\n"
_MANIFEST = "-manifest"
_NAME = re.compile(rf"{SNAPSHOT_BLOBS}(\w+)-([0-9]{{16}})-")
_logger = logging.getLogger("blackboard.snapshots")


class Manifest(msgspec.Struct, frozen=True):
    name: str
    """What its blobs' names begin with. Names sort by how much of the log they cover."""
    instance: str
    progress: Progress
    parts: list[str]
    key: str


def _prefix() -> str:
    return f"{SNAPSHOT_BLOBS}{revision()}-"


def manifests(log: Log) -> list[Manifest]:
    """The signed manifests for this log and this version of the fold, newest first."""
    found = []
    for name in reversed(log.blobs.names(_prefix())):
        if not name.endswith(_MANIFEST):
            continue
        with suppress(msgspec.DecodeError, ValueError, Corrupt):
            stored = log.blobs.get(name) or b""
            manifest = msgspec.msgpack.decode(stored[64:], type=Manifest)
            ours = (manifest.name + _MANIFEST, manifest.instance) == (name, log.instance)
            if ours and verify(manifest.key, _DOMAIN + stored[64:], stored[:64]):
                found.append(manifest)
    return found


def useful(log: Log) -> list[Manifest]:
    """The snapshots that a new host could start from. On a cut log, they are past its base."""
    found = manifests(log)
    if not (found and log.start().sequence):
        return found
    from .trimming import base

    reached = header.reached.sequence if (header := base.current(log)) else 0
    return [each for each in found if each.progress.sequence > reached]


def publish(replica: Replica, signer: Signer) -> Manifest:
    log = replica.log
    with _scratch(replica) as path:
        progress = _image(replica.tables.path, path)
        name = f"{_prefix()}{progress.sequence:016}-{os.urandom(4).hex()}"
        parts: list[str] = []
        try:
            with path.open("rb") as image:
                while chunk := image.read(PART_BYTES):
                    part = zlib.compress(chunk, 1)
                    log.blobs.put(f"{name}-{len(parts)}", part)
                    parts.append(sha256(part).hexdigest())
        except Unavailable:  # the parts of a snapshot that does not fit would keep the store full
            for number in range(len(parts)):
                log.blobs.delete(f"{name}-{number}")
            raise
    manifest = Manifest(name, log.instance, progress, parts, signer.public_key)
    signed = msgspec.msgpack.encode(manifest)
    log.blobs.put(name + _MANIFEST, signer.sign(_DOMAIN + signed) + signed)
    prune(replica)
    return manifest


def prune(replica: Replica) -> None:
    """Keep the newest few snapshots since the last erasure or trim, and delete the others.

    The snapshots of revisions that are no longer in use go too.
    """
    log, view = replica.log, replica.current()
    found = [each for each in manifests(log) if snapshot_signers.may_publish(view, each.key)]
    stale = tuple(e.name for e in found if e.progress.swept_at < replica.progress.swept_at)
    oldest_kept = min([e.name for e in found if e.name not in stale][:KEPT], default="")
    every = log.blobs.names(SNAPSHOT_BLOBS)
    ours = [name for name in every if name.startswith(_prefix())]
    names = [name for name in ours if name < oldest_kept or name.startswith(stale)]
    names += _of_idle_revisions({*every}.difference(ours), replica.progress.sequence)
    for name in sorted(names, key=lambda name: not name.endswith(_MANIFEST)):
        log.blobs.delete(name)


def _of_idle_revisions(names: set[str], sequence: int) -> list[str]:
    """Among the blobs of other releases and other sets of plug-ins, those to delete.

    A revision that is in use renews its snapshot as the log grows. So the few that have come
    furthest stay, for as long as they cover half of the log.
    """
    parsed = sorted((int(found[2]), found[1], n) for n in names if (found := _NAME.match(n)))
    reached = {revision: covered for covered, revision, _ in parsed}
    furthest = sorted(reached, key=reached.__getitem__)[-OTHER_REVISIONS_KEPT:]
    kept = {revision for revision in furthest if 2 * reached[revision] >= sequence}
    return [name for _, revision, name in parsed if revision not in kept]


def seed(replica: Replica) -> None:
    """Give an empty index the newest snapshot that can be believed, if there is one."""
    log = replica.log
    if replica.tables.progress().sequence:
        return
    try:
        found = useful(log)
        keys = {each.key for each in found}
        keys = snapshot_signers.trusted(log, keys, replica.folder) if found else set()
    except (Denied, Cut):  # credentials for the stream alone are enough to replay it
        return
    for manifest in found:
        if manifest.key not in keys:
            continue
        try:
            _check_against(log, manifest.progress)
            with fetched(replica, manifest) as tables:
                tables.close()
                replica.tables.replace_with(tables.path)
            return
        except (Corrupt, Cut) as error:
            _logger.warning("Passing over %s. %s", manifest.name, error.message)


@contextmanager
def fetched(replica: Replica, manifest: Manifest) -> Iterator[Tables]:
    with _scratch(replica) as path, closing(Tables(path)) as tables:
        with path.open("wb") as image:
            for number, digest in enumerate(manifest.parts):
                part = replica.log.blobs.get(f"{manifest.name}-{number}") or b""
                if sha256(part).hexdigest() != digest:
                    raise Corrupt(f"Its part {number} is missing or altered.")
                image.write(zlib.decompress(part))
        tables.open()
        if tables.progress() != manifest.progress:
            raise Corrupt("It is not what its manifest says.")
        yield tables


def _check_against(log: Log, progress: Progress) -> None:
    sequence = progress.sequence
    if (
        log.head().sequence < sequence
        or next(log.read(sequence - 1, sequence)).time != progress.stamp
    ):
        raise Corrupt(f"The log no longer holds what it did at position {progress.position}.")


def _image(index: Path, path: Path) -> Progress:
    """Copy the index as of one moment, without holding up its writers."""
    with database.reading(index) as db:
        db.execute("VACUUM INTO ?", [str(path)])
    with closing(Tables(path)) as tables:
        tables.open()
        return tables.progress()


@contextmanager
def _scratch(replica: Replica) -> Iterator[Path]:
    """A temporary file beside the index, so that a purge deletes it if this process dies."""
    try:
        with TemporaryDirectory(
            "", "replay-", replica.folder, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder) / "index.db"
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(
            f"Cannot hold a snapshot in {replica.folder}: {error}.", "Check that the disk has room."
        ) from error
