"""Which copies of a mirror folder a sync takes changes from, and which one it writes to.

It takes from the shared branch: origin's, the local one, and the files where that is checked out.
Any other branch only proposes. It writes to the caller's checkout.
"""

from pathlib import Path

from blackboard.common.checkout import (
    ask_git,
    branch_tips,
    checkout,
    default_branch,
    is_busy,
    working_folder,
    worktree,
    worktrees,
)
from blackboard.common.errors import Unavailable
from blackboard.features.mirror import queries
from blackboard.features.mirror.model.outcome import MirrorSync
from blackboard.kernel.model.quoting import escaped
from blackboard.kernel.write.session import Session

from .committed import CommittedFolder, folders_in
from .folder import Folder
from .last_sync import LastSync
from .place import Place, is_main_checkout
from .terms import Terms


class CheckoutSync:
    """One sync from a checkout: first the shared branch's copies, and then the caller's own."""

    def __init__(self, session: Session, place: Place, folder: Folder) -> None:
        self._session, self._place, self._folder = session, place, folder
        self._done = MirrorSync(file=str(folder.path))
        self._own = Terms(takes=False, writes=True)
        self._found_elsewhere = False

    def run(self, *, asked: bool, named: bool, force: bool) -> MirrorSync:
        folder, done, root = self._folder, self._done, worktree(self._folder.path)
        shared = root is not None and self._take_from_shared(root)
        terms = self._terms(root, shared=shared, asked=asked, named=named, force=force)
        if named and terms.marks:
            folder.mark()
        kept = self._place.last_sync(folder.path)
        last, digest = LastSync.load(kept), folder.digest()
        state = (digest, digest * terms.takes, queries.last_changes(self._session.view()))
        if named or (asked and last.differs) or (last.folder, last.taken, last.board) != state:
            last = self._sync(folder, last, terms)
            last.save(kept)
        done.clashes += [*last.clashes, *queries.rivalries(self._session.view())]
        done.clashes = [*dict.fromkeys(done.clashes)]
        done.warnings = [*dict.fromkeys([*last.warnings, *done.warnings])]
        return done

    def _terms(
        self, root: Path | None, *, shared: bool, asked: bool, named: bool, force: bool
    ) -> Terms:
        """The terms for the caller's copy. It is taken in if no shared branch has the folder."""
        marks = (asked or named or not root) and not self._found_elsewhere
        terms = self._own._replace(asked=asked, force=force, marks=marks)
        if root and not asked:
            tops = {escaped(str(each)) for each in (root, worktree(working_folder())) if each}
            of_no_run = [None] * (terms.takes or is_main_checkout(root))
            terms = terms._replace(recorded_in=frozenset([*tops, *of_no_run]))
        if root and is_busy(root) and not force:
            return terms._replace(takes=False, writes=False)
        return terms._replace(takes=terms.takes or force or not shared)

    def _take_from_shared(self, root: Path) -> bool:
        """Take in the other copies. False if no shared branch has the folder.

        The branch that the folder was set up on counts until the default branch has it.
        """
        for branch in dict.fromkeys([default_branch(root), self._place.folder_setup()[1]]):
            if branch:
                self._own = self._own._replace(branch=branch)
                self._take_from(root, branch)
                if self._found_elsewhere or (self._own.takes and self._folder.is_marked):
                    return True
        return False

    def _take_from(self, root: Path, branch: str) -> None:
        """Take in a branch: origin's tip, the local tip, and its files if it is checked out."""
        tips, local = branch_tips(root, branch), f"refs/heads/{branch}"
        older = None
        if len(tips) == 2:
            theirs, ours = tips.values()
            older = ours if ours == theirs else ask_git(root, "merge-base", theirs, ours)
            if older == theirs:
                tips = {local: ours}
        behind = len(tips) == 2 and older == tips[local]
        folder = self._checked_out(root, branch)
        if folder or behind:
            tips.pop(local, None)
        for ref, commit in tips.items():
            self._take_commit(root, ref, commit)
        if folder is self._folder:
            self._own = self._own._replace(takes=True, behind=behind)
        elif folder:
            last = LastSync.load(kept := self._place.last_sync(folder.path))
            if last.clashes or last.taken != folder.digest():
                last = self._sync(folder, last, Terms(behind=behind))
                last.save(kept)
            self._tell(last, folder.is_marked)

    def _checked_out(self, root: Path, branch: str) -> Folder | None:
        """A branch's folder in the worktree that has it, unless git is changing that."""
        for top in worktrees(root):
            path = top / self._folder.path.relative_to(root)
            if (was := checkout(top)).branch == branch and path.resolve() == path:
                if is_busy(top):
                    return None
                folder = self._folder if top == root else Folder(path)
                usable = top == root or folder.is_marked
                return folder if usable and not is_busy(top) and checkout(top) == was else None
        return None

    def _take_commit(self, root: Path, ref: str, commit: str) -> None:
        last = LastSync.load(kept := self._place.last_sync(self._folder.path, ref))
        if last.clashes or last.taken != commit:
            try:
                folder = CommittedFolder(root, self._folder.path, commit)
            except Unavailable as error:
                self._tell(LastSync(warnings=[str(error)]), last.marked)
                return
            last = self._sync(folder, last, Terms()) if folder.is_marked else LastSync(taken=commit)
            last.taken, last.synced = last.taken and commit, {}
            last.save(kept)
        self._tell(last, last.marked)

    def _tell(self, last: LastSync, marked: bool) -> None:
        self._done.clashes += last.clashes
        self._done.warnings += last.warnings
        self._found_elsewhere |= marked

    def _sync(self, folder: Folder, last: LastSync, terms: Terms) -> LastSync:
        from . import folder_sync

        return folder_sync.sync(self._session, folder, last, terms, self._done)


def is_unmerged(folder: Path) -> bool:
    """Whether the folder is on a side branch, and the default branch has no mirror."""
    root, own, _ = checkout(folder)
    if not root or (branch := default_branch(root)) in (None, own):
        return False
    return not any(folders_in(root, each) for each in branch_tips(root, branch or "").values())


def signs_of_change(session: Session, place: Place) -> list[object]:
    """Values that change whenever a sync becomes due. They cost a few small reads and one query."""
    is_folder, set_up_on = place.folder_setup()
    signs: list[object] = [queries.last_changes(session.view())] if is_folder else []
    root, *head = checkout()
    if root:
        branches = filter(None, dict.fromkeys([default_branch(root), set_up_on]))
        signs += [root, head, is_busy(root), *(branch_tips(root, each) for each in branches)]
    return signs
