"""The folder that a caller works in, and the branch and commit that git has checked out there.

A server's current folder is not its callers', so it says whose work it is doing with `working_in`.
Reading a checkout opens a few small files, and starts no process unless the refs are in a reftable.
"""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from .errors import Invalid

BOARD_FOLDER = ".blackboard"
STUB_MARK = "blackboard-stub"
"""The file that tells a board's stub `.git` from a repository."""
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MOST_LINKS = 5
"""How many symbolic refs are followed, as in git."""
_PATIENCE_SECONDS = 10
_CALLERS_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")
"""Within a git hook, these variables would point git at the repository that runs the hook."""
_ORIGIN = "refs/remotes/origin/"
_UNDER_WAY = ("index.lock", "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")
_folder = ContextVar[Path | None]("working_folder")
_join = lru_cache(256)(Path.joinpath)
"""Cached: each finished task reads its checkout, and joining paths costs more than the reads."""


class Checkout(NamedTuple):
    """Each part is None outside a repository."""

    root: Path | None = None
    """The top folder of the worktree."""
    branch: str | None = None
    """None if the head is detached."""
    commit: str | None = None
    """The whole hash. None before the first commit."""


@contextmanager
def working_in(folder: str | os.PathLike[str] | None) -> Iterator[None]:
    """Say where this thread's or task's caller works. None is for a caller on another host."""
    token = _folder.set(None if folder is None else Path(os.path.realpath(folder)))
    try:
        yield
    finally:
        _folder.reset(token)


def working_folder() -> Path | None:
    """Where the caller works. None for a remote caller, or if the current folder was deleted."""
    with suppress(LookupError):
        return _folder.get()
    with suppress(OSError):
        return Path.cwd()
    return None


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand `~` or `~user`. The name of a file that exists, such as `~draft.md`, is left alone."""
    given = Path(path)
    try:
        return given.expanduser()
    except (RuntimeError, ValueError):
        if os.path.lexists((working_folder() or Path()) / given):
            return given
    raise Invalid(
        f"The path {given} names an unknown user's home folder.",
        "Give the full path, or begin with ./ if the ~ is part of a name.",
    )


def checkout(folder: Path | None = None) -> Checkout:
    """What is checked out in a folder, by default the working folder. It never raises."""
    root = worktree(folder or working_folder())
    if root is None:
        return Checkout()
    try:
        return Checkout(root, *_head(root))
    except (OSError, ValueError):
        return Checkout(root)


def is_busy(root: Path) -> bool:
    """Whether git is changing a worktree's files, or has stopped in a merge or a rebase."""
    own = _git_folders(root)[0]
    return any((own / each).exists() for each in _UNDER_WAY)


def is_shallow(root: Path) -> bool:
    return (_git_folders(root)[1] / "shallow").exists()


def worktrees(root: Path) -> list[Path]:
    """The top folders of all the worktrees that share a repository with `root`."""
    shared = _git_folders(root)[1].resolve()
    linked = (each.parent / _line(each) for each in shared.glob("worktrees/*/gitdir"))
    entries = (root / ".git", *[shared] * (shared.name == ".git"), *linked)
    return [*dict.fromkeys(each.parent.resolve() for each in entries if each.exists())]


def branch_tips(root: Path, branch: str) -> dict[str, str]:
    """The commits at `origin/BRANCH` and at the local `BRANCH`, by ref, where those exist."""
    refs = (f"{_ORIGIN}{branch}", f"refs/heads/{branch}")
    return {ref: commit for ref in refs if _HASH.fullmatch(commit := _ref(root, ref))}


def default_branch(root: Path) -> str | None:
    """Origin's default branch, or else `main` or `master`, if there is one."""
    named = _ref(root, f"{_ORIGIN}HEAD").partition(f"ref: {_ORIGIN}")[2]
    return next((x for x in (named, "main", "master") if x and branch_tips(root, x)), None)


def worktree(folder: Path | None) -> Path | None:
    """The top of the worktree that holds a folder."""
    above = chain([folder], folder.parents) if folder else ()
    tops = (each for each in above if os.path.lexists(_join(each, ".git")))
    return next(
        (each for each in tops if not os.path.lexists(_join(each, ".git", STUB_MARK))), None
    )


def repository(folder: Path) -> Path | None:
    """The git directory that all worktrees share, if `folder` is a worktree's root or bare."""
    git = folder / ".git"
    if git.is_file():
        own, shared = _git_folders(folder)
        if not own.is_dir():
            raise Invalid(
                f"The git repository of {folder} is missing, so its board cannot be found.",
                "Run `git worktree repair`, or give the board's location.",
            )
        return shared.resolve()
    if git.is_dir():
        return None if (git / STUB_MARK).exists() else git
    return folder if all((folder / part).exists() for part in ("HEAD", "objects", "refs")) else None


def ask_git(root: Path, *words: str) -> str | None:
    """What a git command prints in a worktree, or None if it fails."""
    said = git_bytes(root, *words)
    return None if said is None else said.decode(errors="replace").strip()


def git_bytes(root: Path, *words: str, given: bytes = b"") -> bytes | None:
    """Like `ask_git`, but it gives the output as bytes. `given` is the command's standard input."""
    import subprocess

    environment = {k: v for k, v in os.environ.items() if k not in _CALLERS_REPOSITORY}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            ["git", *words],
            cwd=root,
            env=environment | {"GIT_NO_LAZY_FETCH": "1"},
            input=given,
            stderr=subprocess.DEVNULL,
            timeout=_PATIENCE_SECONDS,
        )
    return None


def _git_folders(root: Path) -> tuple[Path, Path]:
    """A worktree's own git folder, which holds its HEAD, and the shared one with the branches."""
    own = _join(root, ".git")
    if own.is_file():
        own = _join(root, _line(own).removeprefix("gitdir: "))
    return own, _join(own, _line(_join(own, "commondir")))


def _head(root: Path) -> tuple[str | None, str | None]:
    own, shared = _git_folders(root)
    if _join(shared, "reftable").is_dir():
        return _reftable_head(root, *(_line(x / "reftable/tables.list") for x in (own, shared)))
    ref, value = "", _line(_join(own, "HEAD"))
    for _ in range(_MOST_LINKS):
        if value.startswith("ref: refs/"):
            ref = value.removeprefix("ref: ")
            value = _line(_join(shared, ref)) or _packed(shared, ref)
    branch = os.fsencode(ref.removeprefix("refs/heads/")).decode(errors="replace")
    return branch or None, value if _HASH.fullmatch(value) else None


def _ref(root: Path, ref: str) -> str:
    """A ref's value: a hash, or `ref: ` and another ref. It is empty if there is no such ref."""
    with suppress(OSError):
        shared = _git_folders(root)[1]
        if tables := _line(shared / "reftable/tables.list"):
            return _reftable_ref(root, ref, tables)
        return _line(shared / ref) or _packed(shared, ref)
    return ""


def _line(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return ""


def _packed(shared: Path, ref: str) -> str:
    with (
        suppress(FileNotFoundError, ValueError),  # an empty file cannot be mapped
        (shared / "packed-refs").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as refs,
    ):
        if (end := refs.find(b" %b\n" % os.fsencode(ref))) > 0:
            return refs[refs.rfind(b"\n", 0, end) + 1 : end].decode()
    return ""


@lru_cache(64)
def _reftable_head(root: Path, *tables: str) -> tuple[str | None, str | None]:
    """Git is asked again only when the lists of tables change, as they do whenever a ref moves."""
    branch = ask_git(root, "branch", "--show-current")
    return branch or None, ask_git(root, "rev-parse", "--verify", "--quiet", "HEAD")


@lru_cache(64)
def _reftable_ref(root: Path, ref: str, tables: str) -> str:
    value = "%(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
    said = ask_git(root, "for-each-ref", f"--format=%(refname) {value}", ref) or ""
    return said.removeprefix(f"{ref} ") if said.startswith(f"{ref} ") else ""
