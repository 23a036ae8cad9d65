"""What a hook and its worker agree on. Like the hook, it imports only what is built into Python.

The worker sends one line, which is empty if it has nothing to say. It counts the line as shown only
when it gets `AGREED` back.
"""

# ruff: noqa: PTH116
import os
import stat

AGREED = b"y"
PATIENCE_SECONDS = 3
"""How long a worker waits for the hook's next message."""


def identity() -> list[str]:
    """The installation and settings, which must be equal for a server to do a hook's work."""
    homes = ["BLACKBOARD_HOME"] if os.environ.get("BLACKBOARD_HOME") else ["HOME", "XDG_DATA_HOME"]
    settings = [
        os.environ.get(name, "") for name in ("BLACKBOARD_KEYS", "BLACKBOARD_TOKEN", *homes)
    ]
    return [os.path.realpath(__file__), str(os.stat(__file__).st_mtime_ns), *settings]


def sockets_folder() -> str:
    """Where servers listen. It is not under TMPDIR, which hosts change or withhold."""
    return f"/tmp/blackboard-{os.getuid()}"


def is_private(folder: str) -> bool:
    found = os.lstat(folder)
    return found.st_uid == os.getuid() and found.st_mode & 0o170077 == stat.S_IFDIR


def socket_prefix() -> str:
    """The start of a socket's name, for any server that began in the current folder."""
    return f"{os.stat('.').st_ino}-"
