"""What a hook and its worker agree on. Like the hook, it imports only what is built into Python.

The worker sends one line, which is empty if it has nothing to say. It counts the line as shown only
when it gets `AGREED` back.
"""

# ruff: noqa: PTH116
import os
import stat

AGREED = b"y"
PATIENCE_SECONDS = 3
"""How long a worker waits for a hook's next word."""


def identity() -> list[str]:
    """What a hook and a server must share, or the server would not do as the hook would."""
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
    """How the names of the sockets of servers in the current folder begin."""
    return f"{os.stat('.').st_ino}-"
