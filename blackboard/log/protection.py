"""Keeping a board's folder out of git's way, and out of the reach of `git clean -fdx`.

git spares a folder that looks like a repository, so the board gets a stub `.git`. But a stub that
git does not ignore makes `git add -A` fail, so it is made only once git says that it is ignored.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from blackboard.common import checkout
from blackboard.common.errors import Invalid

_EVERYTHING = b"*\n"
_WHY = "This is no repository. It keeps `git clean -fdx` from deleting the board beside it.\n"


def ignore_contents(folder: Path) -> None:
    """Mark a folder as a board's alone. Only such a folder is protected."""
    with suppress(FileExistsError), (folder / ".gitignore").open("xb") as file:
        file.write(_EVERYTHING)


def protect(folder: Path) -> None:
    """Protect the folder if it is in a worktree. Once that is done, this only reads two files.

    A board works without it, so a repository that is broken or read-only is left as it is.
    """
    with suppress(OSError, Invalid):
        root = checkout.worktree(folder.parent)
        if root is None or (folder / ".gitignore").read_bytes() != _EVERYTHING:
            return
        repository, path = checkout.repository(root), folder.relative_to(root)
        if repository is None or not (repository / "HEAD").exists() or ".git" in path.parts:
            return
        if "\n" in str(path):  # no pattern can name it
            return
        _exclude(repository / "info" / "exclude", path)
        stub = folder / ".git"
        unfinished = (stub / checkout.STUB_MARK).exists() and not (stub / "HEAD").exists()
        if (unfinished or not stub.exists()) and _ignored(root, path):
            stub.mkdir(exist_ok=True)
            (stub / checkout.STUB_MARK).write_text(_WHY)
            for part in ("objects", "refs"):
                (stub / part).mkdir(exist_ok=True)
            (stub / "HEAD").write_text("ref: refs/heads/none\n")


def _exclude(file: Path, path: Path) -> None:
    pattern = b"/" + re.sub(rb"[\\*?\[]", rb"\\\g<0>", os.fsencode(path)) + b"/"
    listed = file.read_bytes() if file.exists() else b""
    if pattern not in listed.splitlines():
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as lines:
            lines.write((b"\n" if listed[-1:].strip(b"\n") else b"") + pattern + b"\n")


def _ignored(root: Path, path: Path) -> bool:
    """False if a rule such as `!*/` outranks ours, or if git tracks a file of the board."""
    settings = ("--no-literal-pathspecs", "-c", "core.fsmonitor=false")
    return checkout.git_bytes(root, *settings, "check-ignore", "-q", f"./{path}") is not None
