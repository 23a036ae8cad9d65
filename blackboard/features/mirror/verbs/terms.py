"""What a sync may do with one copy of a mirror folder."""

from typing import NamedTuple


class Terms(NamedTuple):
    takes: bool = True
    """Whether the board takes in this copy's changes. If not, they are only proposals."""
    writes: bool = False
    """Whether the board's changes are written to this copy."""
    recorded_in: frozenset[str | None] | None = None
    """If given, only changes made in these worktrees are written. None in it means "in no run"."""
    marks: bool = False
    """Whether the sync may add the folder's marker file. It may not if another copy has one."""
    behind: bool = False
    """Whether origin is ahead of this copy's commit. Its committed files then cannot clash."""
    branch: str = ""
    """The name of the shared branch."""
    asked: bool = False
    """Whether someone asked for the sync, and so is told how the copy and the board differ."""
    force: bool = False
