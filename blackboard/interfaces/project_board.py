"""Opening a coding agent's board, which a fresh clone has yet to make, and syncing its mirror."""

from pathlib import Path
from typing import TYPE_CHECKING

from blackboard.common.checkout import working_folder, worktree
from blackboard.common.errors import BlackboardError, NotFound
from blackboard.log import locate

if TYPE_CHECKING:
    from blackboard import Board, MirrorSync


def open_board(location: str | None, *, agent: str | None, run: str | None = None) -> "Board":
    """Open a board. Make the project's board if the checkout's settings or mirror expect one.

    Any other missing board is `NotFound`, so that a mistyped location makes nothing.
    """
    from blackboard import Board

    try:
        return Board.open(location, agent=agent, run=run)
    except NotFound:
        from blackboard.interfaces.setup import expects_board

        if not (_has_a_mirror(location) or expects_board(location)):
            raise
    return Board.open(location, agent=agent, run=run, create=True)


def sync_mirror(board: "Board") -> list[str]:
    """Sync the mirror, if there is one, and say how that went. A failure is only reported."""
    if locate.is_served(board.location):
        skipped = "The mirror in {} is not synced here: a thin client has none."
        return [skipped.format(each) for each in _committed_folders()]
    done = _synced(board)
    return str(done).splitlines() if done.file else done.warnings


def mirror_troubles(board: "Board") -> dict[str, bool]:
    """Sync the mirror. Gives a line for each trouble, and whether a briefing also tells of it."""
    from blackboard.features.mirror.verbs.sync import rival_decisions
    from blackboard.kernel.model.quoting import visible

    if locate.is_served(board.location):
        return {}
    done = _synced(board)
    rivals = rival_decisions(board) if done.clashes else []
    clashes = {visible(f"Clash: {each}"): each in rivals for each in done.clashes}
    return clashes | dict.fromkeys(map(visible, done.warnings), False)


def mirror_mark(board: "Board") -> str:
    """A cheap sign of change. A sync is due if it differs from its value before the last sync."""
    from blackboard.features.mirror.verbs.sync import sync_mark

    if locate.is_served(board.location):
        return ""
    try:
        return sync_mark(board)
    except (BlackboardError, OSError):
        return ""


def _synced(board: "Board") -> "MirrorSync":
    from blackboard.features.mirror.model.outcome import MirrorSync

    try:
        return mirror(board)
    except BlackboardError as error:
        return MirrorSync(warnings=[f"The mirror was not synced. {error}"])


def mirror(board: "Board") -> "MirrorSync":
    """Sync the mirror.

    A board that has no mirror yet, and that the project's settings name, adopts the mirror folder
    that is committed in the repository.
    """
    from blackboard.features.mirror.verbs.sync import keep_up

    done = keep_up(board)
    resolved = board.location
    if done.file or locate.portable(resolved) in (None, locate.GLOBAL):
        return done
    from blackboard.interfaces.setup import names_board

    folders = _committed_folders() if names_board(resolved) else []
    return keep_up(board, f"{folders[0]}/") if len(folders) == 1 else done


def _has_a_mirror(location: str | None) -> bool:
    return locate.portable(locate.resolve(location)) is None and bool(_committed_folders())


def _committed_folders() -> list[Path]:
    from blackboard.features.mirror.verbs.place import committed_folders

    top = worktree(working_folder())
    return committed_folders(top) if top else []
