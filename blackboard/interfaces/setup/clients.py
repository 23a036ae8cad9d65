"""The coding agents that setup knows: where each keeps its settings, and in what shape."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Hooks(NamedTuple):
    file: str
    events: tuple[str, ...]
    entry: Mapping[str, Any] = {"type": "command", "timeout": 5}
    """What each hook has besides its command."""
    exceptions: Mapping[str, Mapping[str, Any]] = {}
    """For some events, fields that replace those in `entry`."""
    grouped: bool = True
    """Whether an event lists groups of hooks, and not the hooks themselves."""
    version: int | None = None
    project: str | None = None
    """The variable that names the project, if hooks may start outside it."""


class Client(NamedTuple):
    settings: str
    key: str = "mcpServers"
    hooks: Hooks | None = None
    reference: str | None = None
    """How a server's `env` refers to a variable of the client's own environment."""
    workspace: str | None = None
    """How settings refer to the project's folder, if the server may start outside it."""
    entry: Mapping[str, Any] = {}
    """What else the server's entry needs."""


_COMMON = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd")

CLIENTS = {
    "claude": Client(
        ".mcp.json",
        hooks=Hooks(
            ".claude/settings.json",
            (*_COMMON, "PostToolUseFailure", "SubagentStart"),
            project="CLAUDE_PROJECT_DIR",
        ),
    ),
    "codex": Client(
        ".codex/config.toml",
        "mcp_servers",
        Hooks(".codex/hooks.json", _COMMON, exceptions={"SessionEnd": {"timeout": 3}}),
    ),
    "cursor": Client(
        ".cursor/mcp.json",
        hooks=Hooks(
            ".cursor/hooks.json",
            (
                "sessionStart",
                "beforeSubmitPrompt",
                "preToolUse",
                "postToolUse",
                "postToolUseFailure",
                "preCompact",
                "afterAgentResponse",
                "stop",
                "sessionEnd",
            ),
            {"timeout": 5},
            grouped=False,
            version=1,
        ),
        reference="${{env:{}}}",
        workspace="${workspaceFolder}",
    ),
    "gemini": Client(
        ".gemini/settings.json",
        hooks=Hooks(
            ".gemini/settings.json",
            (
                "SessionStart",
                "BeforeAgent",
                "BeforeTool",
                "AfterTool",
                "AfterAgent",
                "PreCompress",
                "SessionEnd",
            ),
            {"name": "blackboard", "type": "command", "timeout": 5000},  # milliseconds
        ),
        reference="${}",
    ),
    "vscode": Client(
        ".vscode/mcp.json",
        "servers",
        reference="${{env:{}}}",
        workspace="${workspaceFolder}",
        entry={"type": "stdio"},
    ),
}
