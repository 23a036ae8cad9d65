"""Each host's events, read into one shape, and our replies, written in each host's own."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

Moment = Literal[
    "start", "subagent", "prompt", "before", "after", "failed", "compact", "answer", "stop", "end"
]
"""Our name for a kind of event. "before", "after" and "failed" are about a tool call."""
Json = dict[str, Any]

_PATH_FIELDS = ("file_path", "notebook_path", "path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.M)
_EDITORS = {"Edit", "MultiEdit", "Write", "NotebookEdit", "Delete", "replace", "write_file"}
_SHELLS = {"Bash", "Shell", "run_shell_command"}
_GEMINI_OUTPUT = re.compile(r"Output: (.*)\n(Exit Code: -?[1-9]\d*)$", re.S | re.M)


@dataclass(frozen=True)
class Event:
    """What a host has sent. Text that it did not send is empty."""

    name: str
    moment: Moment
    session: str
    subagent: str
    folder: str
    """Where the conversation, or its tool, is working."""
    transcript: str
    prompt: str
    answer: str
    tool: str
    command: str
    paths: list[str]
    """The files that the tool works on."""
    edits: bool
    response: Any
    error: str
    """What the tool reported, if it failed."""
    automatic: bool
    """Whether the host compacts of its own accord."""
    may_go_on: bool
    """Whether an agent that has stopped may be asked to do more."""


class Claude:
    """Claude Code. The other hosts are written as their differences from it."""

    name = "claude"
    moments: Mapping[str, Moment] = {
        "SessionStart": "start",
        "SubagentStart": "subagent",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "failed",
        "Stop": "stop",
        "SessionEnd": "end",
    }
    hears: Collection[Moment] = {"start", "subagent", "prompt", "before", "after", "failed"}
    """The moments at which it passes our reply to the model."""
    shares_server = False
    """Whether conversations in other worktrees use the same MCP server."""
    shares_variables = True
    """Whether a hook can set environment variables for the model's shell."""
    marks_going_on = True
    """Whether its stop event says that the previous stop made the agent go on."""

    def read(self, sent: Json) -> Event | None:
        """None for an event that we have no use for."""
        name, given = text_in(sent, "hook_event_name"), sent.get("tool_input")
        session = text_in(sent, "conversation_id", "session_id")
        if not (name and session):
            raise ValueError("The input is not an object with a hook_event_name and a session_id.")
        if name not in self.moments:
            return None
        tool, command = text_in(sent, "tool_name"), text_in(given, "command")
        patched = _PATCHED.findall(command) if "*** Begin Patch" in command else []
        event = Event(
            name=name,
            moment=self.moments[name],
            session=session,
            subagent=text_in(sent, "agent_id"),
            folder=text_in(sent, "cwd"),
            transcript=text_in(sent, "transcript_path"),
            prompt=text_in(sent, "prompt"),
            answer=text_in(sent, "last_assistant_message", "prompt_response", "text"),
            tool=tool,
            command="" if patched else command,
            paths=[*dict.fromkeys(patched or filter(None, [text_in(given, *_PATH_FIELDS)]))],
            edits=bool(patched) or tool in _EDITORS,
            response=sent.get("tool_response"),
            error="" if sent.get("is_interrupt") else text_in(sent, "error", "error_message"),
            automatic=sent.get("trigger") == "auto",
            may_go_on=not sent.get("stop_hook_active"),
        )
        return self._completed(event, sent)

    def telling(self, event: Event, text: str, **more: Any) -> Json:
        """The reply that puts `text` before the model."""
        said = {"additionalContext": text} if text else {}
        return {"hookSpecificOutput": {"hookEventName": event.name, **more, **said}}

    def going_on(self, text: str) -> Json:
        """The reply that gives more to do to an agent that has stopped."""
        return {"decision": "block", "reason": text}

    def _completed(self, event: Event, sent: Json) -> Event:
        return event


class Codex(Claude):
    """It has no event for a failure, and gives a command's output with no exit code."""

    name = "codex"
    shares_variables = False

    def _completed(self, event: Event, sent: Json) -> Event:
        if event.moment != "after":
            return event
        return replace(event, error=self._error_in(event))

    def _error_in(self, event: Event) -> str:
        from blackboard.features.lessons.model.outputs import looks_failed

        if not isinstance(event.response, str):
            return _with_status(event.response, "exit_code")
        output = text_in(vars(event), "response")
        ran = event.tool in _SHELLS or output.startswith("Exit code")
        return output if ran and looks_failed(output, event.command) else ""


class Gemini(Claude):
    """Gemini CLI. A command that fails is a tool that succeeds, with the exit code in its text."""

    name = "gemini"
    shares_variables = False
    moments: Mapping[str, Moment] = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before",
        "AfterTool": "after",
        "PreCompress": "compact",
        "AfterAgent": "stop",
        "SessionEnd": "end",
    }
    hears: Collection[Moment] = {"start", "prompt", "after"}

    def going_on(self, text: str) -> Json:
        return {"decision": "deny", "reason": text}

    def _completed(self, event: Event, sent: Json) -> Event:
        if not isinstance(response := event.response, dict):
            return event
        error = text_in(response.get("error"), "message") or text_in(response, "error")
        output = text_in(response, "llmContent") if event.tool in _SHELLS else ""
        if (at := output.find("Output: ")) >= 0 and (found := _GEMINI_OUTPUT.match(output, at)):
            error = f"{found[2]}\n{found[1]}"
        return replace(event, error=error)


class Cursor(Claude):
    name = "cursor"
    shares_variables = False
    moments: Mapping[str, Moment] = {
        "sessionStart": "start",
        "beforeSubmitPrompt": "prompt",
        "preToolUse": "before",
        "postToolUse": "after",
        "postToolUseFailure": "failed",
        "preCompact": "compact",
        "afterAgentResponse": "answer",
        "stop": "stop",
        "sessionEnd": "end",
    }
    hears: Collection[Moment] = {"start", "after", "failed"}
    shares_server = True
    marks_going_on = False

    def telling(self, event: Event, text: str, **more: Any) -> Json:
        return {"additional_context": text}

    def going_on(self, text: str) -> Json:
        return {"followup_message": text}

    def _completed(self, event: Event, sent: Json) -> Event:
        error = "" if sent.get("failure_type") == "permission_denied" else event.error
        if event.moment == "after" and event.tool in _SHELLS:
            with suppress(ValueError, RecursionError):
                error = _with_status(json.loads(text_in(sent, "tool_output")), "exitCode")
        roots = sent.get("workspace_roots")
        root = roots[0] if isinstance(roots, list) and roots and isinstance(roots[0], str) else ""
        return replace(
            event,
            folder=event.folder or root,
            error=error,
            may_go_on=sent.get("status", "completed") == "completed",
        )


HOSTS = {host.name: host for host in (Claude(), Codex(), Gemini(), Cursor())}


def text_in(fields: object, *keys: str) -> str:
    """The text under the first of these keys that has any, or "".

    NULs are replaced, because the board refuses them.
    """
    values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
    return next((x.replace("\0", "\ufffd") for x in values if x and isinstance(x, str)), "")


def _with_status(result: object, key: str) -> str:
    """A command's exit status and output, if the status under `key` says that it failed."""
    if not (isinstance(result, dict) and (status := result.get(key))):
        return ""
    said = (text_in(result, stream) for stream in ("stdout", "output", "stderr"))
    return "\n".join([f"Exit code {status}", *filter(None, said)])
