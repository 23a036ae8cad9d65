"""What setup puts in each kind of file, and how it recognises those entries later."""

import json
import re
import tomllib
from typing import Any

from . import launcher
from .clients import Client, Hooks
from .launcher import NAME
from .user_file import UserFile
from .variables import is_reference, passed

_HOOK = re.compile(r"blackboard'? hook --client=\w+ '?--agent=")
_TAKEN = f'it already has a server called "{NAME}", which setup did not write'
_TABLE_LEAD = "# Added by `blackboard setup codex`; `--remove` takes it out."
_TABLE = re.compile(
    re.escape(_TABLE_LEAD)
    + r"\s+\[mcp_servers\.blackboard\]"
    + r"(?:\r?\n(?:env_vars = \[[^\]]*\]|(?:command|args|env) = )[^\r\n]*)*"
)


def server(client: Client, agent: str, location: str | None) -> dict[str, Any]:
    command, *arguments = launcher.server(moving=client.workspace is not None)
    names = {"BLACKBOARD_AGENT": agent} | ({"BLACKBOARD": location} if location else {})
    if client.workspace:
        names[launcher.PROJECT] = client.workspace
    if client.reference:
        names |= {
            name: client.reference.format(name) for name in passed(location) if name not in names
        }
    return {**client.entry, "command": command, "args": arguments, "env": names}


def choices(file: UserFile, key: str) -> tuple[str | None, str | None]:
    """The agent and the board in our server's entry. A reference to a variable counts as None."""
    if not has_server(file, key):
        return None, None
    toml = file.path.suffix == ".toml"
    entry = (
        _mapping(tomllib.loads(file.text).get(key)).get(NAME) if toml else file.value((key, NAME))
    )
    names = _mapping(_mapping(entry).get("env"))
    agent, board = (
        value if isinstance(value := names.get(name), str) and "$" not in value[:1] else None
        for name in ("BLACKBOARD_AGENT", "BLACKBOARD")
    )
    return agent, board


def has_server(file: UserFile, key: str) -> bool:
    if file.path.suffix == ".toml":
        return _TABLE.search(file.text) is not None
    entry = file.value((key, NAME))
    names = entry.get("env") if isinstance(entry, dict) else None
    return isinstance(names, dict) and "BLACKBOARD_AGENT" in names


def add_server(file: UserFile, key: str, entry: dict[str, Any]) -> None:
    if file.path.suffix == ".toml":
        return _add_table(file, entry)
    if has_server(file, key):
        old = file.value((key, NAME))
        entry = old | entry | {"env": _environment(old, entry)}
        if entry == old:
            return None
        remove_server(file, key)
    elif NAME in _mapping(file.value((key,))):
        raise ValueError(_TAKEN)
    return file.put((key,), NAME, entry)


def remove_server(file: UserFile, key: str) -> None:
    if file.path.suffix == ".toml":
        expected = _toml(file.text, without=NAME)
        file.take_block(_TABLE)
        if file.changed and _toml(file.text) != expected:
            raise ValueError(f"[{key}.{NAME}] has settings that setup did not write")
    elif has_server(file, key):
        file.take((key,), lambda item: item.key == NAME)


def add_hooks(file: UserFile, hooks: Hooks, flags: list[str]) -> None:
    command = launcher.hook(flags, hooks.project)
    if hooks.version:
        _add_version(file, hooks.version)
    for event in hooks.events:
        entry = {**hooks.entry, **hooks.exceptions.get(event, {}), "command": command}
        listed = file.value(("hooks", event))
        if not isinstance(listed, list) or command not in map(_our_command, listed):
            _take_hooks(file, event)
            file.put(("hooks", event), None, {"hooks": [entry]} if hooks.grouped else entry)
    for event in _mapping(file.value(("hooks",))).keys() - hooks.events:
        _take_hooks(file, event)


def remove_hooks(file: UserFile, hooks: Hooks) -> None:
    before = file.text
    for event in _mapping(file.value(("hooks",))):
        _take_hooks(file, event)
    if hooks.version and file.text != before:
        _remove_version(file)


def _take_hooks(file: UserFile, event: str) -> None:
    file.take(("hooks", event), lambda item: bool(_our_command(item.value)))


def _add_version(file: UserFile, version: int) -> None:
    """Add the `version` that the hooks file needs.

    Removal takes out a version only if nothing else is left. That would be wrong for a file that
    had other settings and no version, or only a version, so those two cases are noted.
    """
    settings = _mapping(file.value(()))
    if "version" not in settings:
        file.put((), "version", version)
        if settings:
            file.blanks["no version"] = ""
    elif len(settings) == 1:
        file.blanks["only a version"] = ""


def _remove_version(file: UserFile) -> None:
    alone = list(_mapping(file.value(()))) == ["version"]
    added, theirs = (file.blanks.pop(note, None) == "" for note in ("no version", "only a version"))
    if added or (alone and not theirs):
        file.take((), lambda item: item.key == "version")


def _our_command(listed: object) -> str | None:
    """The command of a hook or group that setup wrote. None once the user has added to a group."""
    match listed:
        case {"hooks": [{"command": str(command)}]} | {"command": str(command)}:
            return command if _HOOK.search(command) else None
    return None


def _add_table(file: UserFile, entry: dict[str, Any]) -> None:
    def written(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    servers = _mapping(tomllib.loads(file.text).get("mcp_servers"))
    if NAME in servers and not _TABLE.search(file.text):
        raise ValueError(_TAKEN)
    old = _mapping(servers.get(NAME))
    env, listed = _environment(old, entry), old.get("env_vars")
    ours = passed(env.get("BLACKBOARD"))
    added = [name for name in listed if name not in ours] if isinstance(listed, list) else []
    names = ", ".join(f"{written(k)} = {written(v)}" for k, v in env.items())
    lines = [_TABLE_LEAD, f"[mcp_servers.{NAME}]"]
    lines += [f"{key} = {written(entry[key])}" for key in ("command", "args")]
    lines += [f"env = {{ {names} }}", f"env_vars = {written([*ours, *added])}"]
    file.put_block(_TABLE, "\n".join(lines))
    tomllib.loads(file.text)


def _environment(old: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """Variables that the user added to our server stay when setup runs again."""
    added = {k: v for k, v in _mapping(old.get("env")).items() if k != "BLACKBOARD"}
    ours = {k: v for k, v in entry["env"].items() if not (k in added and is_reference(k, v))}
    return added | ours


def _toml(text: str, *, without: str | None = None) -> dict[str, Any]:
    settings = tomllib.loads(text)
    servers = _mapping(settings.get("mcp_servers"))
    return settings | {"mcp_servers": {k: v for k, v in servers.items() if k != without}}


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
