"""Where a board's mirror is: the place that this host has noted, or a folder that git has brought.

A place in a project is noted relative to it, so it holds in every worktree and after a move.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from blackboard.common.checkout import (
    branch_tips,
    checkout,
    default_branch,
    git_bytes,
    repository,
    working_folder,
    worktree,
)
from blackboard.common.errors import Invalid
from blackboard.features.mirror.model import document
from blackboard.log import locate

from . import mirror_file
from .committed import folders_in
from .folder import MARKER


class _Noted(msgspec.Struct):
    path: bytes
    is_folder: bool
    relative: bytes | None = None
    """The path from the top of its worktree or project."""
    project: bytes | None = None
    branch: str | None = None
    """The branch that a folder was set up on."""


def folder_lock(folder: Path) -> Path:
    """The lock that boards with one folder take in turn, lest one delete another's drafts."""
    return locate.home() / "mirrors" / f"{sha256(bytes(folder)).hexdigest()[:32]}.lock"


class Place:
    """The mirror of one board, as one caller finds it."""

    def __init__(self, board: str, location: str) -> None:
        self._board = board
        name = sha256(os.fsencode(f"{board} {location}")).hexdigest()[:32]
        self._pointer = locate.home() / "mirrors" / name
        """Holds a single file's absolute path. The first release knows only this."""
        self.lock = self._pointer.with_suffix(".lock")
        embedded = not locate.is_url(location)
        self._own = Path(location, "mirror") if embedded else self._pointer.with_suffix(".d")
        self._is_global = location == locate.resolve(locate.GLOBAL)
        self._home = _project_of_board(Path(location)) if embedded else None
        """The project that the board lies in."""
        self._caller = working_folder()
        self._location = location

    def noted(self) -> tuple[Path, bool] | None:
        """The mirror's path, and whether it is a folder."""
        pointed, noted = mirror_file.read(self._pointer), self._load()
        if pointed and not (noted and (noted.is_folder or noted.path == pointed)):
            return Path(os.fsdecode(pointed)), False
        if noted is None:
            return self._moved_since_pointed()
        path = Path(os.fsdecode(noted.path))
        if noted.relative and (top := self._top_for(noted, path)):
            path = top / os.fsdecode(noted.relative)
            if noted.is_folder and not path.resolve().is_relative_to(top):
                raise Invalid(f"{path} is a link that leaves {top}.", "Make it a real folder.")
            if noted.is_folder and not (path / MARKER).exists():
                found = committed_folders(top)  # a commit may have moved it
                path = found[0] if len(found) == 1 else path
        return path.resolve(), noted.is_folder

    def is_at(self, file: Path) -> bool:
        with suppress(Invalid):
            return self.noted() == (file, False)
        return False

    def committed(self) -> list[Path]:
        """The mirror folders in the checkout, if this is its default board."""
        top = self._top()
        return committed_folders(top) if top and str(locate.discover(top)) == self._location else []

    def note(self, path: Path, is_folder: bool) -> None:
        noted, top = _Noted(os.fsencode(path), is_folder), worktree(path) or self._home
        project = top and _project(top)
        travels = self._home in (None, project) and (is_folder or top == project)
        if top and project and travels and path.is_relative_to(top):
            noted.relative = os.fsencode(path.relative_to(top))
            noted.project = os.fsencode(project)
        noted.branch = checkout(path).branch if is_folder else None
        _keep(self._own / "place.json", msgspec.json.encode(noted))
        if is_folder:
            self._pointer.unlink(missing_ok=True)
        else:
            _keep(self._pointer, noted.path)

    def folder_setup(self) -> tuple[bool, str | None]:
        """Whether a folder has been noted, and the branch that it was set up on."""
        noted = self._load()
        return (noted.is_folder, noted.branch) if noted else (False, None)

    def last_sync(self, folder: Path, ref: str = "") -> Path:
        """Where to keep what is remembered of one checkout's folder, or of a branch's."""
        top = worktree(folder) or self._home
        if ref and top:
            folder, top = _project(top) / folder.relative_to(top) / ref, _project(top)
        is_main = top and top == self._home and folder.is_relative_to(top)
        name = os.fsencode(folder.relative_to(top) if top and is_main else folder)
        return self._own / f"{sha256(name + self._board.encode()).hexdigest()[:32]}.json"

    def _load(self) -> _Noted | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((self._own / "place.json").read_bytes(), type=_Noted)
        return None

    def _top(self) -> Path | None:
        """The caller's worktree, unless the board lies in another project."""
        top = worktree(self._caller)
        if top and self._home in (None, _project(top)):
            return top
        return self._home

    def _top_for(self, noted: _Noted, path: Path) -> Path | None:
        """The folder that `noted.relative` starts from, or None to use the path as it was noted."""
        top, project = self._top(), Path(os.fsdecode(noted.project or b""))
        if self._home:
            return top if noted.is_folder else self._home
        if top and _project(top) == project:
            return top if noted.is_folder else None
        there = top / os.fsdecode(noted.relative or b"") if top else None
        marked = noted.is_folder and there and (there / MARKER).is_file() and not self._is_global
        if there and marked and (not project.exists() or _share_a_record(there, path)):
            return top  # the project under a new name, or another clone that shares the board
        if not project.exists():
            if there and self._mirrors_this_board(there):
                return top
            raise Invalid(f"The mirror {path} has moved.", "Sync from its project, or name it.")
        return None

    def _moved_since_pointed(self) -> tuple[Path, bool] | None:
        """Find a file that the first release noted before its project was moved."""
        if self._home is None:
            return None
        for pointer in self._pointer.parent.glob("?" * 32):
            was = Path(os.fsdecode(pointer.read_bytes()))
            for start in range(1, len(was.parts)) if not was.exists() else ():
                if self._mirrors_this_board(file := self._home.joinpath(*was.parts[start:])):
                    return file, False
        return None

    def _mirrors_this_board(self, file: Path) -> bool:
        with suppress(Invalid):
            text = mirror_file.decoded(mirror_file.read(file) or b"", file)
            return document.parse(text).board == self._board
        return False


def committed_folders(top: Path) -> list[Path]:
    """The mirror folders of a checkout, or else of the default branch. The tree is not walked."""
    found = [each for each in top.glob(f"*/{MARKER}") if not each.parent.name.startswith(".git")]
    if not found and (top / ".git").exists():
        listed = git_bytes(top, "ls-files", "-z", "--", f"*/{MARKER}") or b""
        found = [top / os.fsdecode(each) for each in listed.split(b"\0") if each]
    folders = {each.parent.resolve() for each in found if each.is_file()}
    if not folders and (branch := default_branch(top)):
        tips = {*branch_tips(top, branch).values()} - {checkout(top).commit}
        folders = {each for commit in tips for each in folders_in(top, commit)}
    return sorted(
        each for each in folders if worktree(each) == worktree(top) and top in each.parents
    )


def _share_a_record(folder: Path, other: Path) -> bool:
    files = (each for each in folder.glob("*.md") if each.stem.casefold() != "readme")
    return any((other / each.name).exists() for each in files)


def is_main_checkout(top: Path) -> bool:
    return top == _project(top)


def _project(top: Path) -> Path:
    """The main checkout of a worktree's repository, or a repository that has none."""
    shared = repository(top)
    return top if shared is None else shared.parent if shared.name == ".git" else shared


def _project_of_board(location: Path) -> Path | None:
    if top := worktree(location.parent):
        return _project(top)
    return location.parent if location.name == locate.FOLDER else None


def _keep(file: Path, data: bytes) -> None:
    if (was := mirror_file.read(file)) != data:
        mirror_file.replace(file, was, data)
