"""The variables that a client must pass on to the MCP server. Settings hold only their names."""

import os

from blackboard.log.address import OPTIONS
from blackboard.log.locate import is_served

PASSED = (
    "BLACKBOARD",
    "BLACKBOARD_HOME",
    "BLACKBOARD_KEYS",
    "BLACKBOARD_RUN",
    "BLACKBOARD_CAUSE",
    "BLACKBOARD_EMBEDDER",
    "BLACKBOARD_PROJECTIONS",
    "BLACKBOARD_COMPACT_AGE",
    "BLACKBOARD_COMPACT_EVENTS",
    "NATS_USER",
    "NATS_PASSWORD",
    "NATS_TOKEN",
    *OPTIONS.values(),
    "XDG_DATA_HOME",  # the server and the hooks must agree on the default of BLACKBOARD_HOME
)
_FOR_A_SERVER = ("BLACKBOARD_TOKEN", "SSL_CERT_FILE", "HTTPS_PROXY", "NO_PROXY")


def passed(location: str | None) -> tuple[str, ...]:
    return (*PASSED, *_FOR_A_SERVER) if is_served(location or "") else PASSED


def is_reference(name: str, value: object) -> bool:
    return value in (f"${name}", f"${{{name}}}", f"${{env:{name}}}")


def drop_unset() -> None:
    """Unset what a client passed on for an unset variable: empty text, or the reference itself."""
    for name in (*PASSED, *_FOR_A_SERVER):
        if (value := os.environ.get(name)) == "" or is_reference(name, value):
            del os.environ[name]
