"""The command that starts `blackboard` from settings which a whole team shares.

It is a few lines of `sh`, which run no other program. They look in the current folder and each one
above it, going from a linked worktree to its repository, and last on the PATH. Folders of other
users are passed over. What is particular to one machine is a link that git does not track.

Clients expand variables in their settings. So the script has no `${...}`, and its own variables
have names that no environment holds.
"""

import shlex
import sys
from contextlib import suppress
from pathlib import Path

from blackboard.common.checkout import repository
from blackboard.log import disk, locate, protection

NAME = "blackboard"
PROJECT = "BLACKBOARD_PROJECT"
"""The folder to start the server in, for a client that may start it anywhere."""

_LINK = "blackboard-program"
_PLACES = (
    _LINK,
    f".git/{_LINK}",
    f"{locate.FOLDER}/{_LINK}",
    f".venv/bin/{NAME}",
    f"venv/bin/{NAME}",
)
_SEARCH = (
    f"while :; do for bb_ in {' '.join(_PLACES)}; do"
    ' [ -O . ] && [ -x $bb_ ] && echo "$(pwd)/$bb_" && exit; done;'
    ' if [ -f .git ] && [ -z "$bb_git" ]; then read -r bb_ bb_git <.git; cd -P "$bb_git/";'
    " else [ ! . -ef / ] && cd -P ..; fi || break; done"
)
_MISSING = "blackboard is not installed. Install it, and run blackboard setup in this project."


def server(*, moving: bool) -> list[str]:
    """The MCP server's command. With `moving`, it first goes to the folder in `PROJECT`."""
    script = _script("", f"echo {_MISSING} >&2; exit 127")
    return ["sh", "-c", f'cd "${PROJECT}" 2>/dev/null; ' * moving + script, NAME, "mcp"]


def hook(flags: list[str], project: str | None) -> str:
    """A hook's command. If `blackboard` is missing, it reads the event and succeeds silently."""
    script = _script(f'cd "${project}"; ' if project else "", "cat >/dev/null 2>&1; exit 0")
    return shlex.join(["sh", "-c", script, NAME, "hook", *flags])


def link(folder: Path) -> None:
    """Make the project's settings start this installation, on this machine."""
    path, program = _link_path(folder), Path(sys.executable).with_name(NAME)
    with disk.explained(path.parent):
        if disk.make_folder(path.parent):
            protection.ignore_contents(path.parent)
        path.unlink(missing_ok=True)
        if program.exists():
            path.symlink_to(program)
        else:
            path.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {NAME} "$@"\n')
            path.chmod(0o755)


def unlink(folder: Path) -> None:
    with suppress(OSError):
        _link_path(folder).unlink()


def _link_path(folder: Path) -> Path:
    repositories = filter(None, map(repository, (folder, *folder.parents)))
    return (next(repositories, None) or locate.discover(folder)) / _LINK


def _script(first: str, otherwise: str) -> str:
    found = f"$(exec 2>/dev/null; {first}{_SEARCH}; command -v {NAME})"
    return f'bb_={found} && exec "$bb_" "$@"; {otherwise}'
