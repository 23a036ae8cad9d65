"""The verb, which finds the mirror and syncs it as a file or as a folder."""

import os
from pathlib import Path

from blackboard.common.checkout import expand_home, working_folder
from blackboard.common.errors import Denied, Invalid
from blackboard.features.mirror import queries
from blackboard.features.mirror.model.outcome import MirrorSync
from blackboard.kernel.write.session import Session
from blackboard.kernel.write.verbs import Verbs, verb
from blackboard.log import disk
from blackboard.log.lock import HostLock

from .folder import Folder
from .place import Place, folder_lock
from .shared_branch import CheckoutSync, is_unmerged, signs_of_change

_HINT = "Name a Markdown file, or a folder with a `/` at its end."


class MirrorVerbs(Verbs):
    @verb(writes=True, local=True)
    def mirror(self, file: Path | str | None = None, *, force: bool = False) -> MirrorSync:
        """Sync rules, decisions and pinned notes with a Markdown file or a folder, both ways.

        Args:
            file: Where to keep the mirror from now on. A folder, or a new path that ends in `/`,
                gets one file for each record, to commit. Without it: the mirror set up before, or
                for a project's default board the folder that its repository holds.
            force: Accept the deletion of most of a file's items at once. For a folder: take in what
                this branch proposes and files with no front matter, and write every record's file.

        Example:
            blackboard mirror MEMORY.md
            blackboard mirror memory/
        """
        return _sync(self._session, file, asked=True, force=force)


def keep_up(board: Verbs, folder: str | None = None) -> MirrorSync:
    """A sync that nobody asked for. It writes to a folder only what was recorded from there."""
    return _sync(board._session, folder, asked=False, force=False)


def sync_mark(board: Verbs) -> str:
    """Changes when the checkout or the shared branch moves, or a mirror folder's records change."""
    return ascii(signs_of_change(board._session, _place(board._session)))


def _place(session: Session) -> Place:
    return Place(session.replica.progress.board, session.replica.log.location)


def _sync(session: Session, file: Path | str | None, *, asked: bool, force: bool) -> MirrorSync:
    if session.past is not None:
        raise Denied("A view of the past has no mirror.", "Sync through the board itself.")
    place, named = _place(session), file is not None
    with disk.explained(place.lock.parent):
        noted = None if named else place.noted()
        chosen = noted if file is None else _named(file)
        found = [] if chosen else place.committed()
        if found and not asked and _is_only_proposed(session, found[0]):
            found = []
    if not chosen and len(found) != 1:
        several = f"The repository has several mirrors: {', '.join(map(str, found))}. Name one."
        return MirrorSync(warnings=[several] * bool(found))
    path, is_folder = chosen or (found[0], True)
    with disk.explained(path), HostLock(place.lock, patience=30):
        if is_folder:
            with HostLock(folder_lock(path), patience=30):
                folder = Folder(path)
                if named:
                    _check_suitable(folder, force)
                done = CheckoutSync(session, place, folder).run(
                    asked=asked, named=named, force=force
                )
        else:
            from . import file_sync

            board, known = session.replica.progress.board, noted is not None or place.is_at(path)
            done = file_sync.sync(session.outside_runs(), path, board, force, known=known)
        if named or not is_folder or not noted:
            place.note(path, is_folder)
    return done


def _is_only_proposed(session: Session, folder: Path) -> bool:
    """Whether a board that is in use has met the folder on a branch that would introduce it."""
    return is_unmerged(folder) and next(queries.standing(session.view()), None) is not None


def rival_decisions(board: Verbs) -> list[str]:
    """The clashes between rival decisions. A sync reports these, and so does a briefing."""
    return queries.rivalries(board._session.view())


def _named(file: Path | str) -> tuple[Path, bool]:
    if "\0" in str(file) or not str(file).strip():
        raise Invalid("`file` is empty or holds a NUL.", _HINT)
    path = Path(os.path.realpath((working_folder() or Path()) / expand_home(file)))
    is_folder = str(file).endswith("/") or path.is_dir()
    if is_folder and path.exists() and not path.is_dir():
        raise Invalid(f"{path} is a file, not a folder.", _HINT)
    if is_folder and os.path.lexists(path / ".git"):
        raise Invalid(f"{path} is a whole repository.", "Name a folder in it, such as memory/.")
    return path, is_folder


def _check_suitable(folder: Folder, force: bool) -> None:
    """Refuse to turn a folder of documents into rules by mistake."""
    others = [name for name, raw in folder.files.items() if b"kind:" not in raw[:200].lower()]
    if others and not force and not folder.is_marked:
        raise Invalid(
            f"{folder.path} holds other Markdown files, such as {min(others)}.",
            "Name a new folder, or sync with --force to make each of them a rule.",
        )
