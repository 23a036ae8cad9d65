"""Restoring a snapshot.

A file is replaced or deleted only if a snapshot of the present holds it, so a rewind can always be
undone. Folders are opened without following links, and each file is replaced atomically.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from blackboard.log import disk

from . import gitignore
from .capture import IGNORED, Tree, TreeEntry
from .store import SnapshotStore

_INCOMING = ".blackboard-restoring"


class RestorePlan(NamedTuple):
    remove: dict[str, TreeEntry]
    """Children before their folders."""
    write: dict[str, TreeEntry]
    """Folders before their children."""
    kept: dict[str, str]


def plan(store: SnapshotStore, now: Tree, then: Tree) -> RestorePlan:
    """What to remove, write and leave alone, to turn the tree `now` back into `then`."""
    gone = {
        path: entry
        for path, entry in now.entries.items()
        if path not in then.entries or _is_folder(entry) != _is_folder(then.entries[path])
    }
    spared = dict.fromkeys(_ignored_then(store, now, then, gone), IGNORED) | then.left_out
    kept = {
        path: f"{why} at that turn"
        for path in gone
        if path not in then.entries and (why := _covering(spared, path))
    }
    staying = (*now.left_out, *kept)
    occupied = {folder for path in staying for folder in _ancestry(path)[:-1]}
    kept |= dict.fromkeys(gone.keys() & occupied, "holds files that are left alone")
    write = {}
    for path, entry in sorted(then.entries.items()):
        if now.entries.get(path) == entry:
            continue
        if why := _covering(now.left_out, path):
            kept[path] = f"{why} now"
        elif not _covering(kept, path):
            write[path] = entry
    kept |= {path: why for path, why in now.left_out.items() if why != IGNORED}
    remove = {path: gone[path] for path in sorted(gone.keys() - kept.keys(), reverse=True)}
    return RestorePlan(remove, write, kept)


def apply(store: SnapshotStore, folder: Path, steps: RestorePlan) -> None:
    for path, entry in steps.remove.items():
        with _beside(folder, path) as (parent, name), suppress(FileNotFoundError):
            (os.rmdir if _is_folder(entry) else os.unlink)(name, dir_fd=parent)
    for path, entry in steps.write.items():
        with _beside(folder, path) as (parent, name):
            if entry.kind == "file":
                _replace(parent, name, [store.get(entry.content)], entry.mode)
            elif entry.kind == "link":
                _clear(parent)
                os.symlink(entry.content, _INCOMING, dir_fd=parent)
                os.replace(_INCOMING, name, src_dir_fd=parent, dst_dir_fd=parent)
            else:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=parent)
                with _entered(parent, name) as made:
                    os.fchmod(made, entry.mode)


def apply_transcript(store: SnapshotStore, path: Path, pieces: list[str]) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    with disk.opened(path.parent) as parent:
        _replace(parent, path.name, map(store.get, pieces), mode)


def _is_folder(entry: TreeEntry) -> bool:
    return entry.kind == "folder"


def _ancestry(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[: end + 1]) for end in range(len(parts))]


def _covering(reasons: dict[str, str], path: str) -> str | None:
    """The reason given for a path, or for a folder above it."""
    return next((reasons[each] for each in _ancestry(path) if each in reasons), None)


def _ignored_then(
    store: SnapshotStore, now: Tree, then: Tree, paths: dict[str, TreeEntry]
) -> set[str]:
    """The new files that the snapshot's own .gitignore files would ignore."""
    rules = _rules(then)
    if not paths or rules == _rules(now):
        return set()
    return gitignore.ignored_by(
        {path: store.get(digest) for path, digest in rules.items()},
        (f"{path}/" if _is_folder(entry) else path for path, entry in paths.items()),
    )


def _rules(tree: Tree) -> dict[str, str]:
    return {
        path: entry.content
        for path, entry in tree.entries.items()
        if entry.kind == "file" and path.rpartition("/")[2] == ".gitignore"
    }


@contextmanager
def _entered(parent: int | None, name: str | Path) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _beside(folder: Path, path: str) -> Iterator[tuple[int, str]]:
    """Open a path's parent folder, made writable for the block. Yields it and the path's name."""
    *above, name = path.split("/")
    with disk.explained(folder / path), ExitStack() as stack:
        parent = stack.enter_context(_entered(None, folder))
        for part in above:
            parent = stack.enter_context(_entered(parent, part))
        mode = stat.S_IMODE(os.fstat(parent).st_mode)
        if not mode & stat.S_IWUSR:
            os.fchmod(parent, mode | stat.S_IWUSR)
            stack.callback(os.fchmod, parent, mode)
        yield parent, name


def _clear(parent: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(_INCOMING, dir_fd=parent)


def _replace(parent: int, name: str, pieces: Iterable[bytes], mode: int) -> None:
    _clear(parent)
    descriptor = os.open(_INCOMING, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fchmod(descriptor, mode)
        os.replace(_INCOMING, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        _clear(parent)
