"""A board's snapshots on this host: taking one for a turn, rewinding to one, and pruning."""

import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from blackboard.common.checkout import expand_home, repository, working_folder, worktree
from blackboard.common.errors import Conflict, Corrupt, Invalid, NotFound
from blackboard.features.turns.model import Rewind, Turn
from blackboard.kernel.index.view import View
from blackboard.kernel.model.quoting import escaped
from blackboard.log import disk, locate

from . import capture, restore
from .capture import Tree, TreeEntry
from .store import SnapshotStore, TurnSnapshot

MAX_SNAPSHOTS = 300
KEPT_SNAPSHOTS = 250
"""How many are kept when the limit is passed. The gap makes pruning rare."""


class SnapshotManager:
    """Takes, restores and prunes snapshots. Call its methods only while `store` is locked."""

    def __init__(self, root: Path) -> None:
        self.store = SnapshotStore(root)
        private = [root.parent, locate.home(), os.environ.get("BLACKBOARD_KEYS")]
        self._private = {str(expand_home(path).resolve()) for path in private if path}

    def take(self, folder: Path | None, transcript: Path | None) -> tuple[TurnSnapshot, list[str]]:
        """Take a snapshot, which the caller must save. Also returns what was skipped, and why."""
        snapshot, skipped = TurnSnapshot(), []
        if folder:
            if not folder.is_dir():
                raise Invalid(f"{folder} is not a folder.", "Give the folder of working files.")
            if ".git" in folder.parts or str(folder) in self._private:
                raise Invalid(f"{folder} is git's or a board's.", "Give the working folder.")
            with disk.explained(folder):
                tree = capture.capture(self.store, folder, {*self._private, str(transcript)})
            snapshot, skipped = TurnSnapshot(str(folder), tree.stored(self.store)), tree.skipped()
        if transcript:
            pieces = capture.capture_transcript(self.store, transcript)
            snapshot = snapshot._replace(transcript=str(transcript))
            if isinstance(pieces, str):
                skipped.insert(0, f"{transcript}: {pieces}")
            else:
                snapshot = snapshot._replace(pieces=pieces)
        return snapshot, skipped

    def check_meant(self, turn: str, named: Path | None) -> None:
        """Refuse to rewind one of the project's worktrees from another, unless it is named."""
        snapshot = self.store.load(turn) if turn in self.store.turns() else None
        if not (snapshot and snapshot.folder):
            return
        folder = Path(snapshot.folder)
        there, here = worktree(folder), worktree(working_folder())
        remedy = f"Run it there, or add --folder {escaped(shlex.quote(snapshot.folder))}"
        if named and named not in (folder, there):
            raise Invalid(
                escaped(f"That turn was taken in {folder}, and cannot be restored to {named}."),
                remedy,
            )
        if named or not (here and there) or here == there:
            return
        if repository(here) == repository(there) or here in map(worktree, self._folders()):
            raise Conflict(
                escaped(f"You are in the worktree {here}, and this would rewrite {folder}."),
                f"Nothing was changed. {remedy}",
            )

    def _folders(self) -> set[Path]:
        """The folders that have snapshots, such as other clones that share the board."""
        folders = set()
        for turn in self.store.turns():
            with suppress(Corrupt):
                if (snapshot := self.store.load(turn)) and snapshot.folder:
                    folders.add(Path(snapshot.folder))
        return folders

    def rewind(
        self, turn: str, undo: str | None, announce: Callable[[Rewind, list[str]], object]
    ) -> Rewind:
        """Rewind to a turn, or only preview that if `undo` is None.

        The present files are first saved as the snapshot of the turn `undo`. Then `announce` is
        called to record that turn, and then the files are restored.
        """
        store = self.store
        then = store.load(turn) if turn in store.turns() else None
        if then is None:
            raise NotFound(
                f"This host has no snapshot of the turn {turn}.",
                "None was taken, it was taken on another host, or it has been pruned or erased.",
            )
        folder, transcript = _unmoved(then.folder), _unmoved(then.transcript)
        if folder and not folder.is_dir():
            raise Invalid(
                escaped(f"That turn was taken in {folder}, which is no longer there."),
                "Move the folder back, or make an empty one there to restore into.",
            )
        now, skipped = self.take(folder, transcript)
        present, steps = Tree({}, {}), restore.RestorePlan({}, {}, {})
        if now.tree and then.tree:
            present = Tree.load(store, now.tree)
            steps = restore.plan(store, present, Tree.load(store, then.tree))
        pieces = None if _same_text(store, then.pieces, now.pieces) else then.pieces
        if transcript and now.pieces is None and os.path.lexists(transcript):
            steps.kept[str(transcript)], pieces = "cannot be saved first", None
        result = Rewind(
            turn=turn,
            folder=then.folder and escaped(then.folder),
            restored=[escaped(path) for path in steps.write],
            removed=[escaped(path) for path in sorted(steps.remove.keys() - steps.write.keys())],
            kept=[escaped(f"{path}: {why}") for path, why in sorted(steps.kept.items())],
            conversation=None if pieces is None else escaped(str(transcript)),
        )
        if undo is None or not result.changes:
            return result.model_copy(update={"applied": undo is not None})
        for digest in (*_digests(steps.write.values()), *(pieces or ())):
            store.get(digest)
        lost = _digests(present.entries.get(path) for path in (*steps.remove, *steps.write))
        store.save(undo, now)
        store.secure(undo, [*lost, *filter(None, [now.tree]), *(now.pieces or ())])
        announce(result, skipped)
        if folder:
            restore.apply(store, folder, steps)
        if transcript and pieces is not None:
            with disk.explained(transcript):
                restore.apply_transcript(store, transcript, pieces)
        return result.model_copy(update={"applied": True, "undo": undo})

    def prune(self, view: View, keep: int | None = None) -> int:
        """Drop erased turns' snapshots, and the oldest beyond `keep` or the limit."""
        held = self.store.turns()
        turns = [turn for id in held if (turn := view.record(Turn, id)) and not turn.erased]
        turns.sort(key=lambda turn: -turn.position)
        most = KEPT_SNAPSHOTS if keep is None and len(turns) > MAX_SNAPSHOTS else keep
        dropped = set(held) - {turn.id for turn in turns[:most]}
        if dropped or keep is not None:
            self.store.drop(dropped)
        return len(dropped)


def _unmoved(saved: str | None) -> Path | None:
    """A saved path. Refuses one that now passes through a symbolic link."""
    if saved and os.path.realpath(saved) != saved:
        raise Conflict(
            f"{saved} now leads elsewhere, through a symbolic link.",
            "A snapshot is restored only to where it was taken. Put the real one back there.",
        )
    return Path(saved) if saved else None


def _same_text(store: SnapshotStore, one: list[str] | None, other: list[str] | None) -> bool:
    """Compare two transcripts by content, since a restored one may split into different pieces."""
    if one == other or one is None or other is None:
        return one == other
    return b"".join(map(store.get, one)) == b"".join(map(store.get, other))


def _digests(entries: Iterable[TreeEntry | None]) -> set[str]:
    return {entry.content for entry in entries if entry and entry.kind == "file"}
