"""What each of a host's events does. The reply comes first, and slow work after it."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from blackboard.common.checkout import expand_home
from blackboard.common.errors import Conflict, Invalid, NotFound
from blackboard.features.runs.verbs import title_from_prompt
from blackboard.features.tasks.model.tasks import Task, titled
from blackboard.features.turns.verbs.turns import record_opening
from blackboard.interfaces import host_notes
from blackboard.kernel.model.quoting import both_ends
from blackboard.kernel.model.secrets import scrub

from . import compaction, mirror, tool_calls
from .context import Context, telling
from .conversation import Conversation
from .hosts import Moment
from .notes import EDITED, LEASE_SECONDS, OWED, drop_old_notes, noting_trouble

_PROMPT_CHARS = 2000
_MOST_ASKED = 10
_WENT_ON = "went-on"
"""The note that the last stop gave the agent more to do."""


def start(talk: Conversation) -> None:
    """Give the briefing. Claude Code and Codex also send this event after they compact."""
    with noting_trouble():
        talk.begin()
    with noting_trouble():
        _share_identity(talk)
    with telling(talk):
        pass
    drop_old_notes()


def subagent(talk: Conversation) -> None:
    with telling(talk):
        pass


def prompt(talk: Conversation) -> None:
    talk.keep_alive()
    asked = scrub(talk.event.prompt)[:_PROMPT_CHARS]
    talk.notes.write("prompt", asked)
    if "prompt" in talk.host.hears:
        with telling(talk) as context:
            context.add_for_prompt(asked)
    else:
        talk.notes.write(tool_calls.PROMPT_OWED)
    with noting_trouble():
        title_from_prompt(talk.board, talk.event.prompt, LEASE_SECONDS)
    record_opening(talk.board, talk.folder, _transcript(talk))


def compact(talk: Conversation) -> None:
    if compaction.has_happened(talk):
        talk.notes.write(OWED)


def answer(talk: Conversation) -> None:
    talk.notes.write("answer", _outcome(talk.event.answer))


def stop(talk: Conversation) -> None:
    talk.keep_alive()
    going_on = False
    if talk.event.may_go_on and (talk.host.marks_going_on or not talk.notes.has(_WENT_ON)):
        with noting_trouble():
            with telling(talk) as context, noting_trouble():
                _ask_for_summaries(talk, context)
            going_on = context.heard
    else:
        talk.reply({})
    if going_on:
        talk.notes.write(_WENT_ON)
    else:
        talk.notes.drop(_WENT_ON)
    with noting_trouble():
        _record_turn(talk)
    talk.notes.drop("answer", EDITED)
    if not going_on:
        talk.notes.drop("prompt")
    mirror.sync(talk)


def end(talk: Conversation) -> None:
    if talk.process:
        host_notes.forget_run(talk.process, talk.run)
    talk.notes.drop_all()
    with suppress(Conflict, NotFound):
        talk.board.runs.end()
    mirror.sync(talk)


def _record_turn(talk: Conversation) -> None:
    turns, transcript = talk.board.turns, _transcript(talk)
    if transcript and talk.host.name == "claude":
        with noting_trouble():
            turns.from_transcript(transcript, folder=talk.folder)
            return
    asked = talk.notes.read("prompt") or scrub(talk.event.prompt)[:_PROMPT_CHARS]
    turns.record(
        asked.strip() or f"A turn in {talk.host.name}",
        outcome=_outcome(talk.event.answer) or talk.notes.read("answer"),
        files=talk.notes.items(EDITED),
        transcript=transcript,
        folder=talk.folder,
    )


def _outcome(said: str) -> str:
    return both_ends(scrub(said), _PROMPT_CHARS)


def _transcript(talk: Conversation) -> Path | None:
    try:
        path = talk.folder / expand_home(talk.event.transcript)
    except Invalid:
        return None
    return path if path.is_file() else None


def _ask_for_summaries(talk: Conversation, context: Context) -> None:
    """Remind the agent of the tasks that it holds and has not checkpointed, once for each claim."""
    held = talk.board.tasks.list(status="claimed", holder=talk.board.agent, limit=200)
    asked = talk.notes.items("claims")
    owing = [task for task in held if task.holder_run == talk.run and task.token not in asked]
    if not (owing := [task for task in owing if not _is_saved(talk, task)][:_MOST_ASKED]):
        return
    named = ", ".join(f"{task.id[:8]} {titled(task, 100)}" for task in owing)
    reason = (
        f"On the blackboard you still hold {named}. If the work is finished, mark it done "
        f"with a summary for whoever comes next ({talk.command('tasks done ID SUMMARY')}). "
        "If it is not, save a checkpoint of where it stands."
    )
    context.add(lambda chars: reason)
    context.once_sent(lambda: talk.notes.add("claims", (f"{task.token}" for task in owing)))


def _is_saved(talk: Conversation, task: Task) -> bool:
    """Whether this run has saved a checkpoint of the task since its last edit."""
    noted = talk.notes.read(tool_calls.LAST_EDIT)
    edited = int(noted) if noted.isdigit() else 0
    heads = talk.board.checkpoints.heads(task.id, limit=1)
    return any(head.run == talk.run and head.position > edited for head in heads)


def _share_identity(talk: Conversation) -> None:
    """Put the agent and run in CLAUDE_ENV_FILE, so that Claude Code's shell commands use them."""
    if file := talk.variables.get("CLAUDE_ENV_FILE"):
        names = {"BLACKBOARD_AGENT": talk.board.agent, "BLACKBOARD_RUN": talk.run}
        if not talk.variables.get("BLACKBOARD"):
            names["BLACKBOARD"] = talk.board.location
        with Path(file).open("a", encoding="utf-8") as script:
            script.writelines(f"export {name}={shlex.quote(v)}\n" for name, v in names.items())


HANDLERS: dict[Moment, Callable[[Conversation], None]] = {
    "start": start,
    "subagent": subagent,
    "prompt": prompt,
    "before": tool_calls.before,
    "after": tool_calls.after,
    "failed": tool_calls.after,
    "compact": compact,
    "answer": answer,
    "stop": stop,
    "end": end,
}
