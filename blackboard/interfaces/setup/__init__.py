"""Connecting a coding agent to a project's board.

Every file is read and edited in memory before any is written, so one that cannot be understood
leaves them all untouched. Nothing is written outside the project's folder and repository.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from blackboard.common.checkout import repository
from blackboard.common.errors import Invalid
from blackboard.log import locate

from . import entries, guidance, launcher
from .clients import CLIENTS, Client
from .user_file import UserFile

__all__ = ["CLIENTS", "Project", "expects_board"]

RECEIPT = ".blackboard-setup.json"
"""Lists files, folders and JSON objects that were empty before setup, so removal keeps them."""


def expects_board(location: str | None) -> bool:
    """Whether a hook or server should create its board, as the first one in a fresh clone does.

    True if the board is missing, lies in the project, and is the one that the project's settings
    name. So a mistyped location, or a hook registered for every project, makes no board.
    """
    with suppress(Invalid):
        resolved = locate.resolve(location)
        if locate.is_url(resolved) or Path(resolved, "log.db").exists():
            return False
        wanted = locate.portable(resolved)
        return (wanted is None or wanted.startswith(locate.PROJECT)) and names_board(resolved)
    return False


def names_board(resolved: str) -> bool:
    """Whether the project's settings name the board at this location."""
    with suppress(Invalid):
        wanted, here = locate.portable(resolved), locate.here()
        for folder in (here, *here.parents):
            project = Project(folder)
            if any(project.choices(name)[1] == wanted for name in project.clients()):
                return True
            if repository(folder):
                break
    return False


class Project:
    """The settings in a folder, with changes that `save` writes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._files: dict[str, UserFile] = {}
        self._blanks: dict[str, dict[str, str]] = {}
        with self._editing(RECEIPT) as receipt:
            for name, blanks in (receipt.value(()) or {}).items():
                if not isinstance(blanks, dict) or any(str(b).strip() for b in blanks.values()):
                    raise ValueError("it is not as setup wrote it")
                self._blanks[name] = blanks

    def clients(self) -> list[str]:
        """The names of the clients that are set up in this folder."""
        return [name for name, client in CLIENTS.items() if self._uses(client)]

    def choices(self, name: str) -> tuple[str | None, str | None]:
        """The agent and the board that a client's settings name."""
        with self._editing(CLIENTS[name].settings) as file:
            return entries.choices(file, CLIENTS[name].key)

    def add(self, name: str, agent: str, location: str | None) -> None:
        client = CLIENTS[name]
        with self._editing(client.settings) as file:
            entries.add_server(file, client.key, entries.server(client, agent, location))
        if client.hooks:
            board = [f"--board={location}"] if location else []
            with self._editing(client.hooks.file) as file:
                entries.add_hooks(
                    file, client.hooks, [f"--client={name}", f"--agent={agent}", *board]
                )
        self._guide()

    def remove(self, name: str) -> None:
        client = CLIENTS[name]
        if client.hooks:
            with self._editing(client.hooks.file) as file:
                entries.remove_hooks(file, client.hooks)
        with self._editing(client.settings) as file:
            entries.remove_server(file, client.key)
        self._guide()

    def changed(self) -> list[str]:
        return [name for name, file in self._files.items() if file.changed and name != RECEIPT]

    def save(self, *, linking: bool = False) -> list[str]:
        """Write the changes. `linking` makes the settings start this installation."""
        names = self.changed()
        for name in names:
            path = self._files[name].path
            if not os.access(next(p for p in (path, *path.parents) if p.exists()), os.W_OK):
                raise Invalid(f"{name} is read-only. Nothing was changed.", "Make it writable.")
        if linking:
            launcher.link(self._folder)
        for name in names:
            file = self._files[name]
            folder = file.path.parent
            blanks = self._blanks.setdefault(f"{folder.name}/", {})
            if folder != self._folder and folder.is_dir() and not any(folder.iterdir()):
                blanks["folder"] = ""
            file.save()
            if not any(folder.iterdir()) and blanks.pop("folder", None) is None:
                with suppress(OSError):
                    if folder != self._folder:
                        folder.rmdir()
        receipt, kept = self._files[RECEIPT], {k: v for k, v in self._blanks.items() if v}
        receipt.text = f"{json.dumps(kept, indent=2)}\n" if kept else ""
        if receipt.changed:
            receipt.save()
        # From a linked worktree or a subfolder the link stays, since other folders may use it.
        if names and not self.clients() and (self._folder / ".git").is_dir():
            launcher.unlink(self._folder)
        return names

    def _guide(self) -> None:
        for name, section in guidance.Guides(self._readable).plan(self.clients()).items():
            with self._editing(name) as file:
                guidance.write(file, section)

    def _readable(self, name: str) -> UserFile | None:
        with suppress(Invalid), self._editing(name) as file:
            return file
        return None

    def _uses(self, client: Client) -> bool:
        with suppress(Invalid), self._editing(client.settings) as file:
            return entries.has_server(file, client.key)
        return False

    @contextmanager
    def _editing(self, name: str) -> Iterator[UserFile]:
        try:
            path = (self._folder / name).resolve()
            if not path.is_relative_to(self._folder):
                raise ValueError("it links to a place outside this folder")
            known = next((file for file in self._files.values() if file.path == path), None)
            if known is None:
                known = self._files[name] = UserFile(path, self._blanks.setdefault(name, {}))
            yield known
        except (ValueError, OSError, RuntimeError) as error:
            raise Invalid(
                f"Cannot edit {name}: {error}. Nothing was changed.",
                "Put that right, and run setup again.",
            ) from error
