"""Where a board is. Finding one reads a few files, runs nothing and creates nothing.

All the worktrees of a git repository share one board, kept where removing a linked worktree
cannot lose it: in the main checkout, or in the repository itself when it has no such checkout.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from blackboard.common.checkout import BOARD_FOLDER, expand_home, repository, working_folder
from blackboard.common.errors import Invalid
from blackboard.log.contract import Log

FOLDER = BOARD_FOLDER
GLOBAL = "@global"
"""The location of the user's own board, which belongs to no project."""
PROJECT = "@project/"
"""The prefix of a path from the default board's parent folder, which suits every clone."""

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
_HINT = "Give a folder, or a URL such as nats://127.0.0.1:4222/NAME or https://host:8000."


def resolve(location: str | os.PathLike[str] | None) -> str:
    """A NATS URL as given, a server's address, or a folder's absolute path."""
    if location is None:
        location = os.environ.get("BLACKBOARD") or None
    try:
        return str(discover(here())) if location is None else _explicit(location)
    except (OSError, RuntimeError) as error:
        raise Invalid(f"Cannot work out where the board is: {error}.", _HINT) from error


def here() -> Path:
    """The folder that locations are found from: the caller's, or else this process's."""
    return working_folder() or Path.cwd()


def is_url(resolved: str) -> bool:
    """Whether it is a NATS URL or a server's address, and not a folder."""
    return _SCHEME.match(resolved) is not None


def is_served(location: str) -> bool:
    """Whether it is the address of `blackboard serve`, and not of a log."""
    return location[:8].lower().startswith(("https://", "http://"))


def is_loopback(host: str | None) -> bool:
    from ipaddress import ip_address

    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def shown(resolved: str) -> str:
    """The location without credentials or options."""
    if is_served(resolved) or not is_url(resolved):
        return resolved
    from . import address

    return str(address.parse(resolved))


def portable(resolved: str) -> str | None:
    """The location as shared settings name it, with no credentials. None for the default board."""
    if is_url(resolved):
        return shown(resolved)
    path, default = Path(resolved), discover(here())
    if path == default:
        return None
    if resolved == resolve(GLOBAL):
        return GLOBAL
    for prefix, base in ((PROJECT, default.parent), ("~/", Path.home().resolve())):
        if path.is_relative_to(base):
            return f"{prefix}{path.relative_to(base)}"
    return resolved


def home() -> Path:
    """Where this host keeps the global board, and keys and read models for NATS boards."""
    if chosen := os.environ.get("BLACKBOARD_HOME"):
        return expand_home(chosen).absolute()
    from platformdirs import user_data_path

    return user_data_path("blackboard")


def open_log(
    resolved: str,
    *,
    create: bool,
    replicas: int = 1,
    nats_options: Mapping[str, Any] | None = None,
    clock: Callable[[], int] | None = None,
) -> Log:
    """Open the log there. `clock` replaces the embedded log's own, and gives microseconds."""
    if is_url(resolved):
        from . import address
        from .jetstream.log import JetStreamLog

        return JetStreamLog(
            address.parse(resolved), create=create, replicas=replicas, options=nats_options or {}
        )
    from blackboard.log.sqlite import SQLiteLog

    return SQLiteLog(Path(resolved), create=create, clock=clock)


def _explicit(location: str | os.PathLike[str]) -> str:
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str):
        raise Invalid(f"A board's location cannot be a {type(text).__name__}.", _HINT)
    if not text.strip() or "\0" in text:
        raise Invalid("The board's location is empty or holds a NUL.", _HINT)
    if location == GLOBAL:
        return str((home() / "global").resolve())
    if isinstance(location, str) and text.startswith(PROJECT):
        return str((discover(here()).parent / text.removeprefix(PROJECT)).resolve())
    if is_served(text):
        return _server(text)
    if scheme := _SCHEME.match(text):
        if scheme[1].lower() not in ("nats", "tls"):
            raise Invalid(f"A board cannot be at a {scheme[1]}:// URL.", _HINT)
        from . import address

        address.parse(text)
        return text
    # pathlib turns "nats://host" into "nats:/host", which would pass for a folder.
    if re.match(r"\s*(nats|tls|https?):", text, re.IGNORECASE):
        raise Invalid("The board's URL is malformed.", _HINT)
    path = expand_home(text)
    return str((path if path.is_absolute() else here() / path).resolve())


def _server(text: str) -> str:
    """Check a server's address. No error quotes it, in case a token was put in it."""
    from urllib.parse import urlsplit

    hint = "Give one such as https://host:8000, and its token as BLACKBOARD_TOKEN or `token`."
    try:
        parts = urlsplit(text := text.strip())
        is_whole = parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", text)
    except ValueError:
        is_whole = None
    if not is_whole:
        raise Invalid("The server's address is malformed.", hint)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise Invalid("A server's address holds no login, token or options.", hint)
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise Invalid("Plain http:// would show the token to the network.", "Use https://.")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def discover(start: Path) -> Path:
    """The folder of the board that belongs to `start`, whether or not it exists."""
    for folder in (start, *start.parents):
        if (folder / FOLDER).is_dir():
            return (folder / FOLDER).resolve()
        if git := repository(folder):
            root = git.parent if git.name == ".git" else git
            return (root / FOLDER).resolve()
    return start / FOLDER
