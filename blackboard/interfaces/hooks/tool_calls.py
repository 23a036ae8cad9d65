"""The host's events before and after a tool call.

Secrets are masked before text is shortened, because half a secret would not be recognised.
"""

import re
from typing import Any

from blackboard.interfaces import host_notes
from blackboard.kernel.model.quoting import both_ends, short
from blackboard.kernel.model.secrets import scrub

from . import files
from .context import Context, telling
from .conversation import Conversation
from .notes import EDITED, noting_trouble

LARGE_CHARS = 12_000
RENEW_SECONDS = 60
LAST_EDIT = "last-edit"
"""The note of the board's position at the latest edit."""
PROMPT_OWED = "prompt-owed"
"""The note that the prompt's lessons and memories are owed, since this host takes no reply then."""
_ERROR_CHARS = 4000
_COMMAND_CHARS = 1000
_BULKY_TOOLS = re.compile(r"Bash|Grep|WebFetch|mcp__(?!blackboard__).*")
"""Tools whose long output is replaced by a summary. Not Read: edits must quote a file exactly."""
_BULKY_FIELDS = {"stdout", "stderr", "output", "content", "result", "text"}
_OURS = re.compile(r"mcp_+blackboard_")
_CLAIMING = re.compile(r"\btasks\s+claim")
"""A command that may have claimed a task. Renewing at once gives the claim the run's lease."""


def before(talk: Conversation) -> None:
    talk.keep_alive(unless_within=RENEW_SECONDS)
    if _OURS.match(talk.event.tool):
        with noting_trouble():
            host_notes.note_caller(talk.board.location, talk.run, talk.event.subagent)
    if "before" in talk.host.hears:
        with telling(talk) as context:
            _advise(talk, context)


def after(talk: Conversation) -> None:
    """A tool has ended, well or badly."""
    event = talk.event
    talk.keep_alive(unless_within=0 if _CLAIMING.search(event.command) else RENEW_SECONDS)
    with noting_trouble():
        if files.edits_checkout(talk):
            talk.notes.write(LAST_EDIT, str(talk.board.head()))
    if event.edits and not event.error:
        talk.notes.add(EDITED, files.named(talk))
    shorter = event.response
    if _replaceable(talk):
        with noting_trouble():
            shorter = _shortened(talk, event.response)
    with telling(talk) as context:
        if shorter != event.response:
            context.more["updatedToolOutput"] = shorter
        if event.error.strip() and not _OURS.match(event.tool):
            with noting_trouble():
                _capture(talk, context)
        if "before" not in talk.host.hears:
            _advise(talk, context)
        if talk.notes.has(PROMPT_OWED):
            context.add_for_prompt(talk.notes.read("prompt"))
            context.once_sent(lambda: talk.notes.drop(PROMPT_OWED))


def _advise(talk: Conversation, context: Context) -> None:
    """Say who else has reserved the files, and give the rules for this call."""
    with noting_trouble():
        for key, warning in files.warnings(talk):
            context.add_once(key, warning)
    tool, command = talk.event.tool or None, talk.event.command or None
    context.add_lessons(
        tool=tool, command=command, path=next(iter(paths := files.named(talk)), None)
    )
    for path in paths[1:]:
        context.add_lessons(tool=tool, path=path)


def _capture(talk: Conversation, context: Context) -> None:
    error = both_ends(scrub(talk.event.error), _ERROR_CHARS)
    occasion = {
        "tool": talk.event.tool or None,
        "command": scrub(talk.event.command)[:_COMMAND_CHARS] or None,
        "path": next(iter(files.named(talk)), None),
    }
    failure = talk.board.lessons.capture(error, **occasion)
    context.add_lessons(error=error, again=True, most=3000, **occasion)
    id = short(failure.id)
    fix = talk.command(f'lessons fix {id} "THE CURE"')
    context.add_once(
        failure.signature,
        f"The blackboard has this failure as {id}. If you find a cure that others will need, "
        f"record it: {fix}, or the lessons tool's fix action.",
    )


def _replaceable(talk: Conversation) -> bool:
    event = talk.event
    if talk.host.name != "claude" or not _BULKY_TOOLS.fullmatch(event.tool):
        return False
    image = isinstance(event.response, dict) and event.response.get("isImage")
    return not image and not re.search(r"\bblackboard\s+results\b", event.command)


def _shortened(talk: Conversation, value: Any) -> Any:
    if isinstance(value, list):
        return [_shortened(talk, item) for item in value]
    if isinstance(value, dict):
        return {k: _shortened(talk, v) if k in _BULKY_FIELDS else v for k, v in value.items()}
    if not isinstance(value, str) or len(value) <= LARGE_CHARS:
        return value
    result = talk.board.results.put(value, tool=talk.event.tool)
    return (
        f"{result.summary}\n[All {len(value):,} characters are on the blackboard: "
        f"`blackboard results get {result.ref}`, with --lines or --search for a part.]"
    )
