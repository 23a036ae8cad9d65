"""Naming a file the same way in every worktree and clone: by its path from the checkout's root."""

import os
from contextlib import suppress
from pathlib import Path

from .checkout import BOARD_FOLDER, repository, worktree
from .errors import Invalid


def relative_to_checkout(path: str, folder: str | os.PathLike[str] | None) -> str | None:
    """Make a path that was given in `folder` relative to the checkout's root; None if outside.

    The path need not exist, and the root itself is ".". Any worktree of the folder's repository is
    inside, and another repository is not. Links are followed, unless that leads outside.
    Outside git, the root is the folder that holds `.blackboard`, or `folder`.
    With no folder, as for a caller on another host, the path must begin at the root already.
    """
    if folder is None:
        path = os.path.normpath(path)
        return None if path.partition("/")[0] in ("", "..", "~") else path
    here = Path(os.path.realpath(folder))
    given = Path.home() / path[2:] if path.startswith("~/") else here / path
    home = _git_root(here) or _board_root(here) or here
    for full in map(Path, (os.path.realpath(given), os.path.normpath(given))):
        theirs = _git_root(full)
        root = theirs if theirs and _belongs(theirs, home) else home
        if full.is_relative_to(root):
            return full.relative_to(root).as_posix()
    return None


def _belongs(root: Path, home: Path) -> bool:
    """Whether a worktree belongs to `home`'s repository or, if there is none, is inside `home`."""
    with suppress(Invalid):
        return repository(root) == own if (own := repository(home)) else root.is_relative_to(home)
    return False


def _git_root(path: Path) -> Path | None:
    """A submodule's files belong to the checkout around it."""
    root = worktree(path)
    if root and root != root.parent and _is_submodule(root):
        return _git_root(root.parent) or root
    return root


def _board_root(folder: Path) -> Path | None:
    return next((x for x in (folder, *folder.parents) if os.access(x / BOARD_FOLDER, 0)), None)


def _is_submodule(root: Path) -> bool:
    """A submodule's `.git` is a file, like a linked worktree's, but leads to no `commondir`."""
    try:
        target = os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        return not (root / target / "commondir").exists()
    except OSError:
        return False
