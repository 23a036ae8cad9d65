"""Storing snapshots on disk. Content is kept once, under its digest, while any turn needs it.

A snapshot is written after all the content that it names, and content is checked against its digest
whenever it is read.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from blackboard.common.errors import Corrupt
from blackboard.log import disk
from blackboard.log.locate import FOLDER

_PATIENCE_SECONDS = 30


class TurnSnapshot(NamedTuple):
    folder: str | None = None
    tree: str | None = None
    """The digest of the folder's listing."""
    transcript: str | None = None
    pieces: list[str] | None = None
    """The digests of the transcript's parts, in order."""


class SnapshotStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._objects = root / "objects"
        self._snapshots = root / "snapshots"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the store, so that pruning cannot delete what a snapshot or a rewind is using."""
        with disk.explained(self.root):
            self.root.parent.mkdir(parents=True, exist_ok=True)
            for folder in (self.root, self._objects, self._snapshots):
                folder.mkdir(0o700, exist_ok=True)
        with disk.explained(self.root), disk.locked(self.root, _PATIENCE_SECONDS):
            self._follow_project()
            yield

    def _follow_project(self) -> None:
        """If the project was moved or copied with its board, point the snapshots at it here."""
        board, noted = self.root.resolve().parent, self.root / "project"
        here = board.parent
        was = Path(os.fsdecode(noted.read_bytes())) if noted.exists() else None
        if board.name != FOLDER or was == here:
            return
        # A project that is still there without its board has not moved: only the board has.
        if was and (not was.is_dir() or (was / board.name).exists()):

            def moved(path: str | None) -> str | None:
                inside = path and Path(path).is_relative_to(was)
                return str(here / Path(path).relative_to(was)) if path and inside else path

            for turn in self.turns():
                with suppress(Corrupt):
                    if old := self.load(turn):
                        folder, transcript = moved(old.folder), moved(old.transcript)
                        self.save(turn, old._replace(folder=folder, transcript=transcript))
        self._write(noted, bytes(here))

    def put(self, data: bytes) -> str:
        digest = sha256(data).hexdigest()
        path = self._objects / digest
        with suppress(FileNotFoundError):
            if path.stat().st_size == len(data):
                return digest
        self._write(path, data)
        return digest

    def get(self, digest: str) -> bytes:
        path = self._objects / digest
        with suppress(FileNotFoundError):
            data = path.read_bytes()
            if sha256(data).hexdigest() == digest:
                return data
            path.unlink()  # so that the next snapshot stores it afresh
        self._forget_stamps()
        raise self._damaged()

    def secure(self, turn: str, digests: Iterable[str]) -> None:
        """Verify a snapshot and the given content, and sync them to disk to survive a power cut."""
        files = [self._snapshots / turn]
        for digest in set(digests):
            self.get(digest)
            files.append(self._objects / digest)
        for path in files:
            with path.open("rb") as file:
                disk.flush(file.fileno())
        for folder in (self._objects, self._snapshots, self.root, self.root.parent):
            disk.sync(folder)

    def save(self, turn: str, snapshot: TurnSnapshot) -> None:
        self._write(self._snapshots / turn, json.dumps(snapshot._asdict()).encode())

    def load(self, turn: str) -> TurnSnapshot | None:
        try:
            return TurnSnapshot(**json.loads((self._snapshots / turn).read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise self._damaged() from None

    def turns(self) -> list[str]:
        """The turns that have a snapshot here."""
        return [path.name for path in self._snapshots.iterdir()]

    def drop(self, turns: Iterable[str]) -> None:
        """Delete these snapshots, and all content that no other needs."""
        dropped = set(turns)
        needed: set[str] = set()
        for turn in set(self.turns()) - dropped:
            with suppress(Corrupt):
                snapshot = self.load(turn) or TurnSnapshot()
                needed.update(snapshot.pieces or ())
                if snapshot.tree and snapshot.tree not in needed:
                    entries = json.loads(self.get(snapshot.tree))["entries"]
                    needed.update([snapshot.tree], (entry[2] for entry in entries.values()))
        self._forget_stamps()
        (self.root / "incoming").unlink(missing_ok=True)
        for path in list(self._objects.iterdir()):
            if path.name not in needed:
                path.unlink()
        for turn in dropped:  # last, so that an interrupted prune is finished by the next
            (self._snapshots / turn).unlink(missing_ok=True)

    def stamps(self, folder: Path) -> dict[str, Any]:
        """A cache of digests: by size and times for a folder's files, by hash for a transcript."""
        try:
            return dict(json.loads(self._stamps(folder).read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def save_stamps(self, folder: Path, stamps: dict[str, Any]) -> None:
        self._stamps(folder).parent.mkdir(0o700, exist_ok=True)
        self._write(self._stamps(folder), json.dumps(stamps).encode())

    def _stamps(self, folder: Path) -> Path:
        return self.root / "stamps" / sha256(bytes(folder)).hexdigest()[:32]

    def _forget_stamps(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / "stamps")

    def _write(self, path: Path, data: bytes) -> None:
        incoming = self.root / "incoming"
        descriptor = os.open(incoming, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        incoming.replace(path)

    def _damaged(self) -> Corrupt:
        return Corrupt(
            f"A snapshot in {self.root} is damaged.", "Try again, or rewind to another turn."
        )
